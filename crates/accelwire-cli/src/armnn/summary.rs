//! The totals of a recording: time per layer, and counters.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::armnn::timeline::Inference;
use accelwire_core::armnn::wire::{Counter, CounterClass, CounterId, Directory, Guid, Metadata};
use anyhow::Result;
use serde_json::{Value, json};

use crate::output::Output;

#[derive(Default)]
pub struct Summary {
    pub metadata: Option<Metadata>,
    unfinished: u64,
    networks: BTreeMap<Option<Guid>, Network>,
    /// By first id.
    directory: BTreeMap<CounterId, Counter>,
    counters: BTreeMap<CounterId, Tally>,
}

/// What the totals lack.
pub struct Losses {
    pub missing_guids: u64,
    pub skipped_packets: u64,
    pub unused_records: u64,
}

#[derive(Default)]
struct Network {
    inferences: Durations,
    layers: Vec<Layer>,
    /// Names can repeat, so a layer is known by its GUID, or else by its place in the inference.
    rows: HashMap<Result<Guid, usize>, usize>,
}

struct Layer {
    name: Option<Arc<str>>,
    backend: Option<Arc<str>>,
    durations: Durations,
}

#[derive(Default)]
struct Durations(Vec<u64>);

struct Tally {
    name: String,
    counter: Counter,
    samples: u64,
    /// The sum of a counter of changes, or the last value of any other.
    raw: u64,
}

impl Summary {
    pub fn set_directory(&mut self, directory: &Directory) {
        self.directory = directory.counters().map(|c| (c.uid, c.clone())).collect();
    }

    /// Gives the counter's name and the scaled value.
    pub fn add_sample(&mut self, id: CounterId, raw: u32) -> (&str, f64) {
        let tally = self.counters.entry(id).or_insert_with(|| {
            let listed = self.directory.range(..=id).next_back().map(|(_, counter)| counter);
            Tally::new(id, listed.filter(|counter| id <= counter.max_uid))
        });
        let earlier = if tally.counter.class == CounterClass::DELTA { tally.raw } else { 0 };
        (tally.samples, tally.raw) = (tally.samples + 1, earlier.saturating_add(raw.into()));
        (&tally.name, f64::from(raw) * tally.counter.multiplier)
    }

    pub fn add_inference(&mut self, inference: &Inference) {
        let network = self.networks.entry(inference.network).or_default();
        self.unfinished += u64::from(inference.duration_ns.is_none());
        network.inferences.0.extend(inference.duration_ns);
        for (place, workload) in inference.workloads.iter().enumerate() {
            let row = *network.rows.entry(workload.layer_guid.ok_or(place)).or_insert_with(|| {
                let (name, backend) = (workload.layer.clone(), workload.backend.clone());
                network.layers.push(Layer { name, backend, durations: Durations::default() });
                network.layers.len() - 1
            });
            network.layers[row].durations.0.extend(workload.duration_ns);
        }
    }

    pub fn print(mut self, losses: Losses, output: &mut Output) -> Result<()> {
        for network in self.networks.values_mut() {
            network.inferences.0.sort_unstable();
            network.layers.iter_mut().for_each(|layer| layer.durations.0.sort_unstable());
        }
        let Metadata { process_name, pid, software_version, .. } =
            self.metadata.take().unwrap_or_default();
        let finished: usize = self.networks.values().map(|n| n.inferences.0.len()).sum();
        let (inferences, unfinished) = (finished as u64 + self.unfinished, self.unfinished);
        output.json(|| {
            let layers = self.networks.iter().flat_map(|(guid, network)| network.to_json(*guid));
            let counters = self.counters.iter().map(|(id, tally)| tally.to_json(*id));
            json!({
                "type": "summary", "process_name": process_name, "pid": pid,
                "software_version": software_version, "inferences": inferences,
                "unfinished": unfinished, "missing_guids": losses.missing_guids,
                "skipped_packets": losses.skipped_packets, "unused_records": losses.unused_records,
                "layers": layers.collect::<Value>(), "counters": counters.collect::<Value>(),
            })
        })?;

        let cut = if unfinished > 0 { format!(", {unfinished} unfinished") } else { String::new() };
        let noun = if inferences == 1 { "inference" } else { "inferences" };
        output.text(format_args!(
            "{process_name} (pid {pid}, {software_version}): {inferences} {noun}{cut}"
        ))?;
        for (guid, network) in &self.networks {
            output.text("")?;
            if self.networks.len() > 1 {
                output.text(format!("network {}", guid.map_or("?".into(), |g| g.0.to_string())))?;
            }
            let headings = ["layer", "backend", ">count", ">mean", ">p50", ">p99", ">share"];
            output.table(headings, network.table_rows())?;
        }
        if !self.counters.is_empty() {
            output.text("")?;
            let rows = self.counters.values().map(Tally::table_row);
            output.table(["counter", ">samples", ">value", "", "units"], rows)?;
        }
        Ok(())
    }
}

impl Network {
    /// Each layer with its fraction of the time that all layers took.
    fn shares(&self) -> impl Iterator<Item = (&Layer, f64)> {
        let total: u128 = self.layers.iter().map(|layer| layer.durations.total()).sum();
        self.layers.iter().map(move |l| (l, l.durations.total() as f64 / total.max(1) as f64))
    }

    fn table_rows(&self) -> impl Iterator<Item = [String; 7]> {
        let row = |name: &str, backend: &str, durations: &Durations, share: String| {
            let [mean, p50, p99] = durations.statistics().map(|nanoseconds| {
                nanoseconds.map_or("-".into(), |ns| format!("{:.1?}", Duration::from_nanos(ns)))
            });
            [name.into(), backend.into(), durations.0.len().to_string(), mean, p50, p99, share]
        };
        let layers = self.shares().map(move |(Layer { name, backend, durations }, share)| {
            let (name, backend) = (name.as_deref(), backend.as_deref());
            let share = format!("{:.1}%", 100.0 * share);
            row(name.unwrap_or("(undescribed)"), backend.unwrap_or("?"), durations, share)
        });
        layers.chain([row("(inference)", "", &self.inferences, String::new())])
    }

    fn to_json(&self, guid: Option<Guid>) -> impl Iterator<Item = Value> {
        self.shares().map(move |(Layer { name, backend, durations }, share)| {
            let [mean, p50, p99] = durations.statistics();
            json!({
                "network": guid.map(|guid| guid.0), "layer": name.as_deref(),
                "backend": backend.as_deref(), "count": durations.0.len(),
                "mean_ns": mean, "p50_ns": p50, "p99_ns": p99, "share": share,
            })
        })
    }
}

impl Durations {
    fn total(&self) -> u128 {
        self.0.iter().map(|&nanoseconds| u128::from(nanoseconds)).sum()
    }

    /// The mean, and the 50th and 99th percentile by nearest rank, once sorted.
    fn statistics(&self) -> [Option<u64>; 3] {
        let count = self.0.len();
        let percentile = |p: usize| Some(self.0[(count * p).div_ceil(100).checked_sub(1)?]);
        let mean = self.total().checked_div(count as u128).map(|mean| mean as u64);
        [mean, percentile(50), percentile(99)]
    }
}

impl Tally {
    fn new(id: CounterId, listed: Option<&Counter>) -> Self {
        let unlisted = || Counter::new(id, &format!("counter {}", id.0), "");
        let counter = listed.cloned().unwrap_or_else(unlisted);
        let name = match counter.ids().len() {
            1 => counter.name.clone(),
            _ => format!("{} (core {})", counter.name, id.0 - counter.uid.0),
        };
        Self { name, counter, samples: 0, raw: 0 }
    }

    fn value(&self) -> f64 {
        self.raw as f64 * self.counter.multiplier
    }

    fn meaning(&self) -> &'static str {
        if self.counter.class == CounterClass::DELTA { "total" } else { "last" }
    }

    fn table_row(&self) -> [String; 5] {
        let (samples, value) = (self.samples.to_string(), self.value().to_string());
        let units = self.counter.units.clone().unwrap_or_default();
        [self.name.clone(), samples, value, self.meaning().into(), units]
    }

    fn to_json(&self, id: CounterId) -> Value {
        json!({
            "uid": id.0, "name": self.name, "samples": self.samples, "value": self.value(),
            "value_is": self.meaning(), "units": self.counter.units,
        })
    }
}
