//! `armnn report` for a person.

use std::cmp::Reverse;
use std::time::Duration;

use accelwire_core::armnn::counters::Total;
use accelwire_core::armnn::summary::{Group, Network, Summary, Times};
use accelwire_core::armnn::wire::Metadata;
use anyhow::Result;

use super::{Listing, Recording, SortKey};
use crate::output::Output;

pub(super) fn print(
    summary: &Summary,
    recordings: &[Recording],
    listing: Listing,
    output: &mut Output,
) -> Result<()> {
    print_heading(summary, recordings, output)?;
    let mut networks: Vec<_> = summary.networks.iter().zip(1..).collect();
    networks.sort_by_cached_key(|(network, _)| Reverse(network.inference.total_ns()));
    for (network, number) in networks {
        output.text("")?;
        if summary.networks.len() > 1 || network.loads.len() > 1 {
            let (layers, loads) = (network.layers.len() as u64, network.loads.len() as u64);
            let (layers, loads) = (counted(layers, "layer"), counted(loads, "time"));
            output
                .text(format!("network {number}: {}, {layers}, loaded {loads}", network.label()))?;
        }
        print_network(network, listing, output)?;
    }
    for recording in recordings.iter().filter(|it| it.counters.totals().next().is_some()) {
        output.text("")?;
        if let (Some(file), [_, _, ..]) = (&recording.file, recordings) {
            output.text(format!("counters of {file}"))?;
        }
        let rows = recording.counters.totals().map(counter_row);
        output.table(["counter", ">samples", ">value", "", "units"], rows)?;
    }
    Ok(())
}

/// Such as `1 layer` and `2 layers`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `141.4µs`.
pub fn duration(nanoseconds: Option<u64>) -> String {
    nanoseconds.map_or("-".into(), |ns| format!("{:.1?}", Duration::from_nanos(ns)))
}

fn print_heading(summary: &Summary, recordings: &[Recording], output: &mut Output) -> Result<()> {
    let process = |recording: &Recording| {
        let Metadata { process_name, pid, software_version, .. } =
            recording.metadata.clone().unwrap_or_default();
        format!("{process_name} (pid {pid}, {software_version})")
    };
    let mut counts = counted(summary.inferences, "inference");
    for (count, what) in [(summary.unfinished, "unfinished"), (summary.warm_up, "more skipped")] {
        if count > 0 {
            counts += &format!(", {count} {what}");
        }
    }
    if let [only] = recordings {
        return output.text(format!("{}: {counts}", process(only)));
    }
    for recording in recordings {
        let file = recording.file.as_deref().unwrap_or_default();
        output.text(format!("{file}: {}", process(recording)))?;
    }
    output.text(format!("{} recordings: {counts}", recordings.len()))
}

fn print_network(network: &Network, listing: Listing, output: &mut Output) -> Result<()> {
    let layers = listing.layers(network, SortKey::Share);
    let mut rows = Vec::from_iter(layers.iter().map(|layer| {
        let backend = layer.backend.as_deref().unwrap_or("?");
        times_row(layer.label(), backend, &layer.times, percent(layer.share))
    }));
    let hidden = network.layers.len() - layers.len();
    if hidden > 0 {
        let shown: f64 = layers.iter().map(|layer| layer.share).sum();
        let mut row: [String; 7] = Default::default();
        row[0] = format!("({})", counted(hidden as u64, "other layer"));
        row[6] = percent((1.0 - shown).max(0.0));
        rows.push(row);
    }
    rows.push(times_row("(between layers)".into(), "", &network.between_layers, String::new()));
    rows.push(times_row("(inference)".into(), "", &network.inference, String::new()));
    output.table(["layer", "backend", ">count", ">mean", ">p50", ">p99", ">share"], rows)?;

    // If each layer is its own kind, that table would say the same again.
    if network.layers.iter().any(|layer| layer.kind() != layer.name.as_deref())
        || network.kinds.len() < network.layers.len()
    {
        print_groups("kind", &network.kinds, output)?;
    }
    print_groups("backend", &network.backends, output)
}

fn print_groups(heading: &str, groups: &[Group], output: &mut Output) -> Result<()> {
    let rows = groups.iter().map(|group| {
        let mean = duration(group.per_inference.mean_ns());
        [group.label().into(), group.layers.to_string(), mean, percent(group.share)]
    });
    output.text("")?;
    output.table([heading, ">layers", ">per inference", ">share"], rows)
}

fn times_row(name: String, backend: &str, times: &Times, share: String) -> [String; 7] {
    let [mean, p50, p99] =
        [times.mean_ns(), times.median_ns(), times.percentile_ns(99)].map(duration);
    [name, backend.into(), times.count().to_string(), mean, p50, p99, share]
}

fn counter_row(total: &Total) -> [String; 5] {
    let (samples, value) = (total.samples().to_string(), total.value().to_string());
    let meaning = if total.is_sum() { "total" } else { "last" };
    [
        total.name(),
        samples,
        value,
        meaning.into(),
        total.counter().units.clone().unwrap_or_default(),
    ]
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
