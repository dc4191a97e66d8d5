//! `armnn report` on models with many layers, loads and files.

use accelwire_testkit::armnn::{Model, device_stream};
use accelwire_testkit::process::Finished;
use serde_json::{Value, json};

use crate::{folder_with, run_in};

fn model() -> Model {
    let layers = [("Add:0:0", 100), ("Conv2D:0:1", 600), ("Add:0:0", 50), ("Conv2D:0:3", 250)];
    Model { cold_factor: 9, ..Model::new(&layers) }
}

fn report(recording: &[u8], flags: &[&str]) -> Finished {
    run_in(&folder_with(&[("run.bin", recording)]), &[&["report", "run.bin"], flags].concat())
}

fn first_cells(run: &Finished) -> Vec<&str> {
    let table = run.stdout.lines().skip_while(|line| !line.starts_with("layer")).skip(1);
    table.take_while(|line| !line.is_empty()).map(|line| line.split("  ").next().unwrap()).collect()
}

#[test]
fn the_table_opens_with_what_costs_most_unless_told_otherwise() {
    let recording = Model::recording(&[&model()], 2);
    let cells = |flags| first_cells(&report(&recording, flags)).join(", ");
    let totals = "(between layers), (inference)";
    assert_eq!(cells(&[]), format!("Conv2D:0:1, Conv2D:0:3, Add:0:0 #1, Add:0:0 #3, {totals}"));
    assert_eq!(cells(&["--top", "1"]), format!("Conv2D:0:1, (3 other layers), {totals}"));
    assert!(cells(&["--sort", "order"]).starts_with("Add:0:0 #1, Conv2D:0:1, Add:0:0 #3"));
    assert!(cells(&["--sort", "name"]).starts_with("Add:0:0 #1, Add:0:0 #3, Conv2D:0:1"));
}

#[test]
fn the_summary_has_kinds_and_backends_and_leaves_out_the_warm_up() {
    let run = report(&Model::recording(&[&model()], 3), &["--json", "--skip", "1"]);
    let summary = &run.objects("summary")[0];
    assert_eq!((run.objects("inference").len(), &*run.stderr), (3, ""));
    assert_eq!([&summary["inferences"], &summary["warm_up"]], [2, 1]);
    assert_eq!(
        summary["kinds"],
        json!([{ "kind": "Conv2D", "layers": 2, "total_ns": 1700, "share": 0.85 },
               { "kind": "Add", "layers": 2, "total_ns": 300, "share": 0.15 }])
    );
    assert_eq!(summary["backends"][0]["backend"], "CpuRef");
    assert_eq!(summary["networks"][0]["between_layers"]["mean_ns"], 4 * Model::PAUSE_NS);
    let means = summary["layers"].as_array().unwrap().iter().map(|layer| &layer["mean_ns"]);
    assert_eq!(Vec::from_iter(means), [100, 600, 50, 250]);

    let all_skipped = report(&Model::recording(&[&model()], 3), &["--skip", "3"]);
    assert!(all_skipped.stderr.contains("--skip leaves no inference"));
}

#[test]
fn forty_loads_in_two_files_give_one_table() {
    let recording = Model::recording(&[&model(); 20], 1);
    let folder = folder_with(&[("a.bin", &recording), ("b.bin", &recording)]);
    let shown = run_in(&folder, &["report", "a.bin", "b.bin"]).stdout;
    assert_eq!(shown.matches("(inference)").count(), 1, "{shown}");
    assert!(shown.contains("2 recordings: 40 inferences") && shown.contains("loaded 40 times"));
    let json = run_in(&folder, &["report", "--json", "a.bin", "b.bin"]);
    let files: Value =
        json.objects("inference")[19..21].iter().map(|i| i["file"].clone()).collect();
    assert_eq!(files, json!(["a.bin", "b.bin"]));
}

#[test]
fn networks_that_the_timeline_has_forgotten_are_no_loss() {
    let names = Vec::from_iter((0..1000).map(|n| format!("Add:0:{n}")));
    let wide = Model::new(&Vec::from_iter(names.iter().map(|name| (&**name, 1))));
    let run = report(&Model::recording(&[&wide; 140], 0), &["--json"]);
    assert_eq!(run.objects("summary")[0]["unused_records"], 0);
    assert!(!run.stderr.contains("left out") && run.stderr.contains("holds no inference"));
}

#[test]
fn a_loss_is_blamed_on_its_cause() {
    let [slow, starved] =
        ["stalled-host", "no-buffers"].map(|n| report(&device_stream(n), &[]).stderr);
    assert!(slow.contains("reads too slowly") && !slow.contains("buffers"), "{slow}");
    assert!(
        starved.contains("ran out of send buffers") && !starved.contains("slowly"),
        "{starved}"
    );
    assert!(slow.contains("--preload") && starved.contains("--preload"));
}

#[test]
fn arm_nns_own_json_profile_is_named() {
    let profile = b"Info: ArmNN v22.0.0\n{\n\t\"ArmNN\": {\n\t\t\"inference_measurements_#1\": {";
    let run = report(profile, &[]);
    assert!(run.code == Some(1) && run.stderr.contains("is the JSON profile"), "{run:?}");
}
