//! Made-up networks whose layers take the times that a test chooses.

use accelwire_core::Time;
use accelwire_core::armnn::device::{Device, Layer};
use accelwire_core::armnn::summary::{Summarizer, Summary};
use accelwire_core::armnn::timeline::Inference;
use accelwire_core::armnn::wire::Message;

use super::{join, run_device, run_host, stream_of};

/// A network, and how it is run.
#[derive(Clone, Debug)]
pub struct Model {
    /// The name, backend and nanoseconds of each layer.
    pub layers: Vec<(String, String, u64)>,
    /// Each execution takes up to this many percent longer, at random.
    pub jitter_percent: u64,
    /// The first inference after each load takes this many times as long.
    pub cold_factor: u64,
    /// Seeds the jitter.
    pub seed: u64,
}

impl Model {
    /// The pause before each layer, in nanoseconds.
    pub const PAUSE_NS: u64 = 5;

    /// A model on `CpuRef`, whose times never vary.
    pub fn new(layers: &[(&str, u64)]) -> Self {
        let layers = layers.iter().map(|&(name, ns)| (name.into(), "CpuRef".into(), ns)).collect();
        Self { layers, jitter_percent: 0, cold_factor: 1, seed: 1 }
    }

    /// What an application sends that loads each of `models` in turn, and runs it so many times.
    pub fn recording(models: &[&Self], inferences: usize) -> Vec<u8> {
        let mut device = Device::new(Default::default(), Default::default(), Default::default())
            .expect("the defaults are valid");
        let mut stream = run_device(&mut device, &stream_of(&[Message::Acknowledge]), Time(0)).1;
        let mut now = 0;
        for model in models {
            let guids: Vec<_> = model.layers.iter().map(|_| device.new_guid()).collect();
            let layers = guids.iter().zip(&model.layers);
            let layers = layers.map(|(&guid, (name, backend, _))| Layer::new(guid, name, backend));
            let network = device.load_network(layers.collect(), 1, now).expect("the names fit");
            stream.extend(run_device(&mut device, &[], Time(0)).1);
            let mut rng = fastrand::Rng::with_seed(model.seed);
            for n in 0..inferences {
                let (start, factor) = (now, if n == 0 { model.cold_factor } else { 1 });
                let spans = guids.iter().zip(&model.layers).map(|(&guid, &(.., ns))| {
                    let start = now + Self::PAUSE_NS;
                    now = start + factor * (ns + rng.u64(..=ns * model.jitter_percent / 100));
                    (guid, start..now)
                });
                let spans: Vec<_> = spans.collect();
                device.report_inference(network, 1, start..now, &spans).expect("it is loaded");
                stream.extend(run_device(&mut device, &[], Time(0)).1);
            }
        }
        stream
    }

    /// The inferences of such a [`recording`](Self::recording).
    pub fn inferences(models: &[&Self], inferences: usize) -> Vec<Inference> {
        let stream = Self::recording(models, inferences);
        join(Default::default(), &run_host(Default::default(), [&stream[..]]).events).0
    }

    /// The summary of one load and so many inferences.
    pub fn summary(&self, inferences: usize) -> Summary {
        Self::summary_of(&[self], inferences)
    }

    /// The summary of such a [`recording`](Self::recording).
    pub fn summary_of(models: &[&Self], inferences: usize) -> Summary {
        let mut summarizer = Summarizer::default();
        Self::inferences(models, inferences).iter().for_each(|it| summarizer.add(it));
        summarizer.finish()
    }
}
