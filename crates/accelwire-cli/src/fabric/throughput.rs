//! `accelwire fabric throughput`.

use std::thread;
use std::time::Duration;

use accelwire_core::iaf::client::Sample;
use accelwire_netlink::Fabric;
use anyhow::Result;
use serde_json::json;

use super::{names, ports};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    ports: ports::Selection,
    /// How long each measurement takes
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = names::seconds)]
    interval: Duration,
    /// How many measurements to make
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
}

pub fn run(fabric: &mut Fabric, arguments: &Arguments, output: &mut Output) -> Result<()> {
    let listing = arguments.ports.list(fabric)?;
    ports::show_unavailable(&listing, output)?;
    let ports: Vec<_> = listing.ports.iter().map(|port| port.id).collect();
    if ports.is_empty() {
        return output.text("no connected ports");
    }
    let mut earlier = fabric.throughput(&ports)?;
    for _ in 0..arguments.count {
        output.flush()?;
        output.stop_if_closed()?;
        thread::sleep(arguments.interval);
        let samples = fabric.throughput(&ports)?;
        show(&earlier, &samples, output)?;
        earlier = samples;
    }
    Ok(())
}

fn show(earlier: &[Sample], samples: &[Sample], output: &mut Output) -> Result<()> {
    let mut rows = Vec::new();
    for (earlier, sample) in earlier.iter().zip(samples) {
        let rate = sample.rate_since(earlier);
        let counters = sample.counters.as_ref().ok();
        let error = sample.counters.as_ref().and(earlier.counters.as_ref()).err();
        let error = error.map(ToString::to_string);
        output.json(|| {
            let details = json!({
                "seconds": sample.time.since(earlier.time).as_secs_f64(),
                "rx_bytes_per_second": rate.rx, "tx_bytes_per_second": rate.tx,
                "rx_bytes": counters.map(|c| c.rx_bytes), "tx_bytes": counters.map(|c| c.tx_bytes),
                "ticks": counters.map(|c| c.ticks), "error": error,
            });
            names::about("throughput", sample.port, details)
        })?;
        let cell = |rate: Option<f64>| rate.map_or("-".into(), |rate| format!("{:.1}", rate / 1e6));
        rows.push([
            sample.port.to_string(),
            cell(rate.rx),
            cell(rate.tx),
            error.unwrap_or_default(),
        ]);
    }
    output.table(["PORT", ">RX MB/s", ">TX MB/s", ""], rows)
}
