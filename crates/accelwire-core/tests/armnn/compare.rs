//! Comparing two summaries.

use accelwire_core::armnn::compare::Verdict::{self, *};
use accelwire_core::armnn::compare::{Change, Comparison, NetworkChanges};
use accelwire_core::armnn::summary::Summary;
use accelwire_testkit::armnn::Model;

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

#[test]
fn noise_is_rarely_called_a_change_and_a_change_rarely_noise() {
    let run = |ns, seed, count| {
        Model { jitter_percent: 30, seed, ..Model::new(&[("x", ns)]) }.summary(count)
    };
    let called_changed = |new_ns, count| {
        let verdict = |seed| {
            compare(&run(10_000, seed, count), &run(new_ns, seed + 1000, count))[0]
                .inference
                .verdict
        };
        (0..100).filter(|&seed| verdict(seed) != Noise).count()
    };
    for count in [5, 8, 40] {
        assert!(called_changed(10_000, count) <= 3, "with {count} inferences");
    }
    assert!(called_changed(12_000, 40) >= 97);
}

#[test]
fn a_tiny_steady_change_is_noise_and_four_inferences_are_too_few() {
    let summary = |ns, count| Model::new(&[("x", ns)]).summary(count);
    let inference = |new| compare(&summary(10_000, 50), &new).remove(0).inference;
    assert_eq!(inference(summary(10_100, 50)).verdict, Noise);
    assert_eq!(inference(summary(10_300, 5)).verdict, Slower);
    let short = inference(summary(20_000, 4));
    assert!(short.verdict == TooFew && short.is_slower_by_more_than(0.5));
}
