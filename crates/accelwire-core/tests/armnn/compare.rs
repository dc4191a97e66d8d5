//! Comparing two summaries.

use accelwire_core::armnn::compare::Verdict::{self, *};
use accelwire_core::armnn::compare::{Change, Comparison, Gate, NetworkChanges};
use accelwire_core::armnn::summary::{Summarizer, Summary};
use accelwire_core::armnn::timeline::Inference;
use accelwire_testkit::armnn::{Model, device_stream, join, run_host};

fn compare(base: &Summary, new: &Summary) -> Vec<NetworkChanges> {
    Comparison::new(base, new, &Default::default()).networks
}

fn rows(changes: &[Change]) -> Vec<(&str, i64, Verdict)> {
    changes.iter().map(|it| (&*it.label, it.difference_ns(), it.verdict)).collect()
}

#[test]
fn changes_come_largest_first_with_what_was_added_removed_and_moved() {
    let base = Model::new(&[("in", 10), ("Conv:0", 1000), ("Pad:1", 50), ("Conv:2", 900)]);
    let mut new = Model::new(&[("in", 10), ("Cast:9", 70), ("Conv:0", 400), ("Conv:2", 1900)]);
    new.layers[3].1 = "CpuAcc".into();
    let network = &compare(&base.summary(10), &new.summary(10))[0];
    assert_eq!(
        rows(&network.layers),
        [
            ("Conv:2", 1000, Slower),
            ("Conv:0", -600, Faster),
            ("Cast:9", 70, Added),
            ("Pad:1", -50, Removed),
            ("in", 0, Noise)
        ]
    );
    let moved = network.layers.iter().filter(|layer| layer.has_moved());
    assert_eq!(Vec::from_iter(moved.map(|layer| &layer.label)), ["Conv:2"]);
    assert_eq!(rows(&network.kinds)[..2], [("Conv", 400, Slower), ("Cast", 70, Added)]);
    assert_eq!(rows(&network.backends), [("CpuAcc", 1900, Added), ("CpuRef", -1480, Faster)]);
    assert_eq!(network.inference.difference_ns(), 420);
    assert!(network.inference.is_slower_by_more_than(0.21));
    assert!(!network.inference.is_slower_by_more_than(0.22));
}

#[test]
fn an_added_layer_does_not_shift_later_ones_of_its_name() {
    let base = Model::new(&[("a", 1), ("Add", 100), ("b", 1), ("Add", 900)]);
    let new = Model::new(&[("a", 1), ("Add", 100), ("Add", 30), ("b", 1), ("Add", 900)]);
    let network = &compare(&base.summary(5), &new.summary(5))[0];
    assert_eq!(rows(&network.layers)[0], ("Add #3", 30, Added));
    assert!(network.layers[1..].iter().all(|layer| layer.verdict == Noise));
}

#[test]
fn networks_are_matched_by_their_layers_and_not_their_order() {
    let [detector, slower] = [100, 200].map(|ns| Model::new(&[("image", 1), ("boxes", ns)]));
    let [a, b, c] = ["a", "b", "c"].map(|name| Model::new(&[(name, 5000)]));
    let base = Model::summary_of(&[&a, &detector, &b], 5);
    let networks = compare(&base, &Model::summary_of(&[&slower, &c], 5));
    let wholes = Vec::from_iter(networks.into_iter().map(|network| network.inference));
    assert_eq!(rows(&wholes)[..2], [("image -> boxes", 100, Slower), ("c -> c", 5005, Added)]);
    assert!(wholes[2..].iter().all(|whole| whole.verdict == Removed) && wholes.len() == 4);

    // Converted models may share no name at all.
    assert_eq!(compare(&a.summary(5), &c.summary(5))[0].inference.verdict, Noise);
}

/// Each run is a recording of its own.
fn summary_of(runs: &[&[Inference]]) -> Summary {
    let mut summarizer = Summarizer::default();
    for run in runs {
        run.iter().for_each(|inference| summarizer.add(inference));
        summarizer.next_recording();
    }
    summarizer.finish()
}

fn gate(base: &[&[Inference]], new: &[&[Inference]]) -> Gate {
    Comparison::new(&summary_of(base), &summary_of(new), &Default::default()).gate(0.05)
}

/// Three runs each of 30 and of 36 equal layers, on a machine with a load of 10.
fn busy_runs() -> [[Vec<Inference>; 3]; 2] {
    [30, 36].map(|layers| {
        [1, 2, 3].map(|run| {
            let stream = device_stream(&format!("busy-{layers}-layers-{run}"));
            join(Default::default(), &run_host(Default::default(), [&stream[..]]).events).0
        })
    })
}

fn pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    let all = items.iter().flat_map(move |a| items.iter().map(move |b| (a, b)));
    all.filter(|(a, b)| !std::ptr::eq(*a, *b))
}

#[test]
fn on_a_busy_machine_twins_pass_and_a_fifth_more_work_fails() {
    let [short, long] = busy_runs();
    for (base, new) in pairs(&short).chain(pairs(&long)) {
        assert_eq!(gate(&[base], &[new]), Gate::Pass);
        let network = compare(&summary_of(&[base]), &summary_of(&[new])).remove(0);
        let parts = [network.layers, network.kinds, network.backends].concat();
        assert!(parts.iter().all(|part| matches!(part.verdict, Noise | CannotTell)));
    }
    for (base, new) in short.iter().flat_map(|base| long.iter().map(move |new| (base, new))) {
        assert_eq!([gate(&[base], &[new]), gate(&[new], &[base])], [Gate::Fail, Gate::Pass]);
    }
}

#[test]
fn with_few_inferences_on_that_machine_it_cannot_always_tell_and_is_never_wrong() {
    let runs = busy_runs();
    for count in [5, 10, 20] {
        let [short, long] =
            runs.each_ref().map(|runs| Vec::from_iter(runs.iter().flat_map(|it| it.chunks(count))));
        assert!(pairs(&short).all(|(base, new)| gate(&[base], &[new]) != Gate::Fail), "{count}");
        let gates = short.iter().flat_map(|base| long.iter().map(|new| gate(&[base], &[new])));
        let gates = Vec::from_iter(gates);
        assert!(gates.contains(&Gate::Fail) && !gates.contains(&Gate::Pass), "{count}");
    }
}

/// A run of one layer, with these durations.
fn run_of(durations: &[u64]) -> Vec<Inference> {
    let inference = |&ns| Model::inferences(&[&Model::new(&[("x", ns)])], 1).remove(0);
    durations.iter().map(inference).collect()
}

#[test]
fn a_layer_that_was_never_left_alone_bounds_the_change_on_one_side_only() {
    let quiet = run_of(&[10_000, 10_010, 10_020, 10_030, 90_000]);
    let disturbed = run_of(&[15_000, 19_000, 21_000, 26_000, 30_000]);
    let doubled = run_of(&[20_000; 5]);
    assert_eq!(gate(&[&quiet], &[&disturbed]), Gate::CannotTell);
    assert_eq!(gate(&[&disturbed], &[&quiet]), Gate::CannotTell);
    assert_eq!(gate(&[&doubled], &[&disturbed]), Gate::Pass);
    assert_eq!(gate(&[&disturbed], &[&doubled]), Gate::Fail);
    assert_eq!(gate(&[&quiet], &[&disturbed, &quiet]), Gate::Pass);
}

#[test]
fn a_layer_that_outlasts_a_time_slice_needs_more_than_three_close_times() {
    let run = |milliseconds: [u64; 8]| run_of(&milliseconds.map(|ms| ms * 1_000_000));
    let [quiet, held_up] =
        [[90, 50, 50, 50, 50, 50, 50, 50], [70, 70, 71, 80, 85, 90, 95, 99]].map(run);
    assert_eq!(gate(&[&quiet], &[&held_up]), Gate::CannotTell);
    assert_eq!(gate(&[&quiet], &[&quiet]), Gate::Pass);
    assert_eq!(gate(&[&quiet], &[&run([60; 8])]), Gate::Fail);
}

#[test]
fn one_run_on_a_faster_machine_decides_nothing_if_its_twins_disagree() {
    let [lucky, usual, slow] = [9_000, 10_000, 13_000].map(|ns| run_of(&[ns; 5]));
    assert_eq!(gate(&[&lucky], &[&usual]), Gate::Fail);
    assert_eq!(gate(&[&lucky, &usual], &[&usual, &usual]), Gate::CannotTell);
    assert_eq!(gate(&[&usual, &usual], &[&slow, &usual, &usual]), Gate::Pass);
    assert_eq!(gate(&[&lucky, &usual], &[&slow, &slow]), Gate::Fail);
}

#[test]
fn jitter_is_rarely_called_a_change_and_never_hides_one() {
    let run = |ns, seed, count| {
        Model::inferences(&[&Model { jitter_percent: 30, seed, ..Model::new(&[("x", ns)]) }], count)
    };
    let times = |wanted, new_ns, count| {
        let gate = |seed| gate(&[&run(10_000, seed, count)], &[&run(new_ns, seed + 1000, count)]);
        (0..100).filter(|&seed| gate(seed) == wanted).count()
    };
    for count in [5, 8, 40] {
        assert!(times(Gate::Fail, 10_000, count) <= 3, "with {count} inferences");
        assert_eq!(times(Gate::Pass, 12_000, count), 0, "with {count} inferences");
    }
    assert!(times(Gate::Fail, 12_000, 40) >= 90);
}

#[test]
fn a_small_steady_change_is_noise_and_four_inferences_are_too_few() {
    let summary = |ns, count| Model::new(&[("x", ns)]).summary(count);
    let inference = |new| compare(&summary(10_000, 50), &new).remove(0).inference;
    let small = inference(summary(10_300, 50));
    assert_eq!(
        (small.verdict, small.gate(0.02), small.gate(0.04)),
        (Noise, Gate::Fail, Gate::Pass)
    );
    assert_eq!(inference(summary(10_600, 5)).verdict, Slower);
    for ns in [10_000, 20_000] {
        let short = inference(summary(ns, 4));
        assert_eq!((short.verdict, short.gate(0.5)), (TooFew, Gate::CannotTell));
    }
}

#[test]
fn a_network_that_only_one_side_has_is_no_pass() {
    let [a, b] = ["a", "b"].map(|name| Model::new(&[(name, 5000)]));
    let sides = [Model::summary_of(&[&a, &b], 5), a.summary(5), Summary::default()];
    for (base, new) in pairs(&sides).chain([(&sides[2], &sides[2])]) {
        assert_eq!(Comparison::new(base, new, &Default::default()).gate(0.05), Gate::CannotTell);
    }
}

/// Five inferences of these layers, on a machine on which everything takes `percent` of its time.
fn run_at(percent: u64, layers: &[(&str, u64)]) -> Vec<Inference> {
    let mut run = Model::inferences(&[&Model::new(layers)], 5);
    for inference in &mut run {
        let layers = inference.workloads.iter_mut().map(|workload| &mut workload.duration_ns);
        layers
            .chain([&mut inference.duration_ns])
            .flatten()
            .for_each(|ns| *ns = *ns * percent / 100);
    }
    run
}

#[test]
fn a_machine_that_was_slower_for_a_whole_run_neither_fails_a_twin_nor_hides_more_work() {
    let layers = [("a", 1000), ("b", 1000), ("c", 1000), ("d", 1000)];
    let [usual, slow] = [100, 140].map(|percent| run_at(percent, &layers[..3]));
    assert_eq!(gate(&[&usual], &[&slow]), Gate::CannotTell);
    let network = compare(&summary_of(&[&usual]), &summary_of(&[&slow])).remove(0);
    assert!(network.layers.iter().all(|layer| layer.verdict == CannotTell));
    assert_eq!(gate(&[&slow], &[&usual]), Gate::Pass);
    assert_eq!(gate(&[&slow], &[&run_at(100, &layers)]), Gate::CannotTell);
    assert_eq!(gate(&[&usual], &[&run_at(140, &layers)]), Gate::Fail);
    // If every run shows it, it is the program.
    assert_eq!(gate(&[&usual, &usual], &[&slow, &slow]), Gate::Fail);
}
