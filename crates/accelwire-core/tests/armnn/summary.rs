//! Adding inferences up.

use accelwire_core::armnn::summary::{Config, Group, Layer, Summarizer, Times};
use accelwire_testkit::armnn::{Model, host_events, join};

fn model() -> Model {
    let mut model = Model::new(&[("Conv2D:0:0", 500), ("Add:0:1", 200), ("Conv2D:0:2", 300)]);
    model.layers[0].1 = "GpuAcc".into();
    model
}

fn rows(groups: &[Group]) -> Vec<(&str, usize, Option<u64>, f64)> {
    groups.iter().map(|g| (g.label(), g.layers, g.per_inference.median_ns(), g.share)).collect()
}

#[test]
fn time_is_split_by_kind_by_backend_and_between_layers() {
    let network = &model().summary(4).networks[0];
    assert_eq!(rows(&network.kinds), [("Conv2D", 2, Some(800), 0.8), ("Add", 1, Some(200), 0.2)]);
    assert_eq!(
        rows(&network.backends),
        [("CpuRef", 2, Some(500), 0.5), ("GpuAcc", 1, Some(500), 0.5)]
    );
    assert_eq!(network.between_layers.as_slice(), [3 * Model::PAUSE_NS; 4]);
    assert_eq!(network.inference.as_slice(), [1000 + 3 * Model::PAUSE_NS; 4]);
    assert_eq!(network.label(), "Conv2D:0:0 -> Conv2D:0:2");
}

#[test]
fn forty_loads_are_one_network_and_another_model_is_a_second() {
    let (model, other) = (model(), Model::new(&[("Conv2D:0:0", 10_000)]));
    let mut models = vec![&model; 40];
    models.insert(7, &other);
    let summary = Model::summary_of(&models, 2);
    let shape = |n: usize| (summary.networks[n].loads.len(), summary.networks[n].layers.len());
    assert_eq!((summary.networks.len(), shape(0), shape(1)), (2, (40, 3), (1, 1)));
    assert!(summary.networks[0].layers.iter().all(|layer| layer.times.count() == 80));
    assert_eq!(summary.networks[0].kinds[0].per_inference.as_slice(), [800; 80]);
    let shares = Vec::from_iter(summary.kinds().iter().map(|kind| kind.share));
    assert_eq!(shares, [0.84, 0.16]);
}

#[test]
fn the_warm_up_after_each_load_is_skipped() {
    let model = Model { cold_factor: 50, ..model() };
    let mut config = Config::default();
    config.skip = 1;
    let mut summarizer = Summarizer::new(config);
    for _recording in 0..2 {
        Model::inferences(&[&model, &model], 3).iter().for_each(|it| summarizer.add(it));
        summarizer.next_recording();
    }
    let summary = summarizer.finish();
    assert_eq!((summary.inferences, summary.warm_up), (8, 4));
    assert_eq!(summary.networks[0].layers[0].times.as_slice(), [500; 8]);
    let recordings = summary.networks[0].loads.iter().map(|load| load.recording);
    assert_eq!(Vec::from_iter(recordings), [0, 0, 1, 1]);
}

#[test]
fn layers_with_the_same_name_or_none_are_told_apart() {
    let labels = |layers: &[Layer]| Vec::from_iter(layers.iter().map(Layer::label));
    let summary = Model::new(&[("Add", 1), ("Add", 2), ("<Unnamed>", 3), ("Mul", 4)]).summary(1);
    assert_eq!(labels(&summary.networks[0].layers), ["Add #1", "Add #2", "<Unnamed> #3", "Mul"]);

    let mut summarizer = Summarizer::default();
    summarizer.add(&join(Default::default(), &host_events("late-ack")).0[0]);
    assert_eq!(labels(&summarizer.finish().networks[0].layers)[4], "(undescribed) #5");
}

#[test]
fn damaged_inferences_do_not_split_a_network() {
    let mut inferences = Model::inferences(&[&model(), &model(), &model()], 2);
    // The second load's first inference lost a layer, and the third load broke off in its first.
    inferences[2].workloads.remove(1);
    inferences.truncate(5);
    inferences[4].duration_ns = None;
    inferences[4].workloads.truncate(1);
    let mut summarizer = Summarizer::default();
    inferences.iter().for_each(|inference| summarizer.add(inference));
    let summary = summarizer.finish();
    assert_eq!((summary.networks.len(), summary.inferences, summary.unfinished), (1, 5, 1));
    let counts = summary.networks[0].layers.iter().map(|layer| layer.times.count());
    assert_eq!(Vec::from_iter(counts), [5, 3, 4]);
}

#[test]
fn percentiles_are_by_nearest_rank_and_sums_do_not_overflow() {
    let times = Times::new(vec![40, 10, 30, 20]);
    let ranks = [0, 25, 26, 50, 99, 255].map(|percent| times.percentile_ns(percent).unwrap());
    assert_eq!(ranks, [10, 10, 20, 20, 40, 40]);
    assert_eq!((Times::default().median_ns(), Times::default().mean_ns()), (None, None));
    let huge = Times::new(vec![u64::MAX; 3]);
    assert_eq!((huge.total_ns(), huge.mean_ns()), (u64::MAX, Some(u64::MAX)));
}
