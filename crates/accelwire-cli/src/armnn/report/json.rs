//! The JSON objects of `armnn report`. Fields may be added, and none may change.

use accelwire_core::armnn::counters::Total;
use accelwire_core::armnn::summary::{Group, Layer, Network, Summary, Times};
use accelwire_core::armnn::timeline::Inference;
use serde_json::{Value, json};

use super::{Listing, Recording, SortKey};

pub fn inference(inference: &Inference, file: Option<&str>) -> Value {
    let workloads = inference.workloads.iter().map(|workload| {
        json!({
            "layer": workload.layer.as_deref(),
            "backend": workload.backend.as_deref(),
            "start_ns": workload.start_ns,
            "duration_ns": workload.duration_ns,
        })
    });
    json!({
        "type": "inference",
        "file": file,
        "network": inference.network.map(|guid| guid.0),
        "thread_id": inference.thread_id,
        "start_ns": inference.start_ns,
        "duration_ns": inference.duration_ns,
        "workloads": workloads.collect::<Value>(),
    })
}

pub(super) fn summary(summary: &Summary, recordings: &[Recording], listing: Listing) -> Value {
    let layers = summary.networks.iter().enumerate().flat_map(|(index, network)| {
        let layers = listing.layers(network, SortKey::Order).into_iter();
        layers.map(move |it| layer(it, network, index))
    });
    let networks = summary.networks.iter().map(|it| network(it, recordings));
    let counters = recordings.iter().flat_map(|recording| {
        recording.counters.totals().map(|total| counter(total, recording.file.as_deref()))
    });
    let sum =
        |count: fn(&Recording) -> u64| recordings.iter().map(count).fold(0, u64::saturating_add);
    let processes: Value = recordings.iter().map(process).collect();
    let first = &processes[0];
    json!({
        "type": "summary", "process_name": first["process_name"], "pid": first["pid"],
        "software_version": first["software_version"], "inferences": summary.inferences,
        "unfinished": summary.unfinished, "warm_up": summary.warm_up,
        "missing_guids": sum(|recording| recording.stats.missing_guids),
        "skipped_packets": sum(|recording| recording.skipped_packets),
        "unused_records": sum(|recording| recording.stats.dropped_incomplete),
        "layers": layers.collect::<Value>(),
        "kinds": groups("kind", &summary.kinds()),
        "backends": groups("backend", &summary.backends()),
        "networks": networks.collect::<Value>(),
        "counters": counters.collect::<Value>(),
        "recordings": processes,
    })
}

fn process(recording: &Recording) -> Value {
    let metadata = recording.metadata.clone().unwrap_or_default();
    json!({
        "file": recording.file, "process_name": metadata.process_name, "pid": metadata.pid,
        "software_version": metadata.software_version, "warnings": recording.warnings,
    })
}

fn network(network: &Network, recordings: &[Recording]) -> Value {
    let loads = network.loads.iter().map(|load| {
        json!({ "file": recordings[load.recording].file, "network": load.guid.map(|guid| guid.0) })
    });
    json!({
        "name": network.label(), "loads": loads.collect::<Value>(),
        "inference": times(&network.inference), "between_layers": times(&network.between_layers),
        "kinds": groups("kind", &network.kinds), "backends": groups("backend", &network.backends),
    })
}

fn layer(layer: &Layer, network: &Network, network_index: usize) -> Value {
    let (guid, times) = (network.loads[0].guid, times(&layer.times));
    json!({
        "network": guid.map(|guid| guid.0), "layer": layer.name.as_deref(),
        "backend": layer.backend.as_deref(), "count": times["count"], "mean_ns": times["mean_ns"],
        "p50_ns": times["p50_ns"], "p99_ns": times["p99_ns"], "share": layer.share,
        "network_index": network_index, "position": layer.position, "kind": layer.kind(),
    })
}

fn times(times: &Times) -> Value {
    json!({
        "count": times.count(), "mean_ns": times.mean_ns(),
        "p50_ns": times.median_ns(), "p99_ns": times.percentile_ns(99),
    })
}

fn groups(key: &str, groups: &[Group]) -> Value {
    let group = |Group { name, layers, total_ns, share, .. }: &Group| json!({ key: name.as_deref(), "layers": layers, "total_ns": total_ns, "share": share });
    groups.iter().map(group).collect()
}

fn counter(total: &Total, file: Option<&str>) -> Value {
    json!({
        "uid": total.id().0, "name": total.name(), "samples": total.samples(),
        "value": total.value(), "value_is": if total.is_sum() { "total" } else { "last" },
        "units": total.counter().units, "file": file,
    })
}
