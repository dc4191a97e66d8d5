//! `armnn compare`.

use accelwire_testkit::armnn::{Model, device_stream};
use accelwire_testkit::process::Finished;
use serde_json::json;

use crate::{folder_with, run_in};

fn compare(base: &[u8], new: &[u8], flags: &[&str]) -> Finished {
    let folder = folder_with(&[("base.bin", base), ("new.bin", new)]);
    run_in(&folder, &[&["compare", "base.bin", "new.bin"], flags].concat())
}

/// Each inference takes 10 ns more than its convolution.
fn recording(convolution_ns: u64, inferences: usize) -> Vec<u8> {
    Model::recording(&[&Model::new(&[("Conv2D:0:0", convolution_ns), ("out", 0)])], inferences)
}

#[test]
fn the_gate_fails_only_what_is_slower_by_more_than_it_allows() {
    for (new_ns, flags, code) in [
        (1190, &["--fail-over", "19"][..], 1),
        (1190, &["--fail-over", "20%"], 0),
        (1190, &[], 0),
        (500, &["--fail-over", "0"], 0),
        (1000, &["--fail-over", "0.5"], 1),
    ] {
        let run = compare(&recording(990, 10), &recording(new_ns, 10), flags);
        assert_eq!(run.code, Some(code), "{new_ns} {flags:?}: {run:?}");
    }
}

#[test]
fn each_row_is_a_change() {
    let mut new = Model::new(&[("Cast:0:9", 40), ("Conv2D:0:0", 495), ("out", 0)]);
    new.layers[1].1 = "CpuAcc".into();
    let (base, new) = (recording(990, 10), Model::recording(&[&new], 6));
    let run = compare(&base, &new, &["--json"]);
    let changes = run.objects("change");
    assert_eq!(
        (changes.len(), &changes[0]["scope"]),
        (run.stdout.lines().count(), &json!("inference"))
    );
    assert_eq!(
        *changes.iter().find(|change| change["scope"] == "layer").unwrap(),
        json!({ "type": "change", "scope": "layer", "network": "Cast:0:9 -> out",
                "name": "Conv2D:0:0", "base_ns": 990, "new_ns": 495, "difference_ns": -495,
                "percent": -50.0, "percent_low": -50.0, "percent_high": -50.0,
                "verdict": "faster", "base_count": 10, "new_count": 6,
                "base_backend": "CpuRef", "new_backend": "CpuAcc", "moved": true })
    );
    let shown = compare(&base, &new, &[]).stdout;
    assert!(shown.contains("faster, moved from CpuRef to CpuAcc") && shown.contains("added"));
    assert!(shown.ends_with("faster (-45.0%, over 10 and 6 inferences)\n"), "{shown}");
}

#[test]
fn it_says_when_there_are_too_few_inferences() {
    let run = compare(&recording(990, 6), &recording(990, 6), &["--skip", "2", "--fail-over", "5"]);
    assert!(run.code == Some(3) && run.stdout.contains("too few inferences to tell"), "{run:?}");
}

#[test]
fn what_it_cannot_tell_neither_passes_nor_fails() {
    let noisy = Model { jitter_percent: 300, ..Model::new(&[("Conv2D:0:0", 990), ("out", 0)]) };
    let (base, new) = (Model::recording(&[&noisy], 6), recording(990, 10));
    let run = compare(&base, &new, &["--fail-over", "5"]);
    assert!(run.code == Some(3) && run.stderr.contains("cannot tell whether"), "{run:?}");
    assert!(run.stdout.contains("out: cannot tell ("), "{run:?}");
    let run = compare(&base, &new, &["--fail-over", "5", "--json"]);
    assert_eq!(run.objects("change")[0]["verdict"], "cannot_tell");
    assert_eq!((run.code, &run.objects("gate")[0]["result"]), (Some(3), &json!("cannot_tell")));
    assert_eq!(compare(&base, &new, &[]).code, Some(0));
}

#[test]
fn each_side_may_be_several_files() {
    let (usual, slow) = (recording(990, 3), recording(1990, 3));
    let folder = folder_with(&[("a", &usual), ("b", &usual), ("c", &slow), ("d", &slow)]);
    for (files, code, words) in [
        ("--base a b --new c d", 1, "+100.0%"),
        ("--new a b --base c --base d", 0, "over 6 and 6 inferences"),
        ("a c", 3, "five inferences"),
        ("--base a b --new c missing", 2, "cannot open missing"),
        ("a b c", 2, "Usage"),
        ("a", 2, "Usage"),
        ("a --new c d", 2, "Usage"),
        ("--base a b", 2, "--new"),
    ] {
        let arguments = format!("compare {files} --fail-over 5");
        let run = run_in(&folder, &Vec::from_iter(arguments.split(' ')));
        assert_eq!(run.code, Some(code), "{files}: {run:?}");
        assert!(run.stdout.contains(words) || run.stderr.contains(words), "{files}: {run:?}");
    }
}

#[test]
fn a_recording_that_cannot_be_compared_neither_passes_nor_counts_as_slower() {
    let whole = recording(990, 10);
    for new in [&device_stream("backend-counters"), &whole[..whole.len() - 1], b"text"] {
        let run = compare(&whole, new, &["--fail-over", "5"]);
        assert!(run.code == Some(2) && run.stderr.contains("new.bin"), "{run:?}");
    }
}
