//! Exports the health and traffic of every Xe Link port, in Prometheus's text format.
//!
//! For node_exporter's textfile collector:
//!
//! ```text
//! fabric_metrics 15 --output /var/lib/prometheus/node-exporter/xelink.prom
//! ```
//!
//! It keeps one socket for its whole life. While the driver is away it reports `xelink_up 0`, and
//! it carries on by itself when that is back.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Display};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use accelwire_core::iaf::client::Listing;
use accelwire_core::iaf::health;
use accelwire_core::iaf::wire::Device;
use accelwire_netlink::Fabric;
use accelwire_netlink::sysfs::{ErrorCounters, PCI_DEVICES};
use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// The time between two pages
    #[arg(default_value_t = 5.0)]
    seconds: f64,
    /// Ask the emulator that has this port id, instead of the driver
    emulator_port_id: Option<u32>,
    /// Where sysfs has its PCI devices
    #[arg(default_value = PCI_DEVICES)]
    pci_devices: PathBuf,
    /// Replace this file with each page, instead of printing pages with an empty line after each
    #[arg(long)]
    output: Option<PathBuf>,
    /// Make one page and exit, as from cron
    #[arg(long)]
    once: bool,
}

/// A metric's name after `xelink_`, its type and its help text.
type Metric = (&'static str, &'static str, &'static str);

const UP: Metric = ("up", "gauge", "Whether the driver answers.");
const FAULTS: Metric =
    ("faults", "gauge", "How many faults keep the node from being fit for a job.");
const UNAVAILABLE: Metric = ("unavailable", "gauge", "Whether the subdevice cannot be read.");
const HEALTH: Metric = ("health", "gauge", "0 is off, 1 failed, 2 degraded and 3 healthy.");
const ROUTED: Metric = ("routed", "gauge", "Whether routing uses the port.");
const RX_SPEED: Metric = ("rx_speed_bytes", "gauge", "What the link can receive in a second.");
const TX_SPEED: Metric = ("tx_speed_bytes", "gauge", "What the link can send in a second.");
const MAX_SPEED: Metric = ("max_speed_bytes", "gauge", "What a healthy link carries in a second.");
const RX_BYTES: Metric = ("rx_bytes_total", "counter", "What the port has received.");
const TX_BYTES: Metric = ("tx_bytes_total", "counter", "What the port has sent.");
const FAILURES: Metric = ("link_failures_total", "counter", "How often the link has failed.");
const DEGRADES: Metric = ("link_degrades_total", "counter", "How often the link has degraded.");
const FIRMWARE: Metric = ("firmware_error", "gauge", "Whether the firmware has failed.");
const CALLS: Metric = ("firmware_comm_errors_total", "counter", "Failed calls to the firmware.");
const READABLE: Metric = ("error_counters_readable", "gauge", "Whether sysfs gave every counter.");

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Arguments::parse();
    let interval = Duration::try_from_secs_f64(arguments.seconds)?;
    let mut fabric = arguments.emulator_port_id.map_or_else(Fabric::open, Fabric::open_usersock)?;
    loop {
        let mut page = Page::default();
        let listing = fabric.read_health(None).inspect_err(|error| eprintln!("{error}"));
        page.add(UP, "", listing.is_ok());
        if let Ok(listing) = listing {
            add_health(&listing, &mut page);
            add_traffic(&listing, &mut fabric, &mut page);
            add_errors(&ErrorCounters::read(&listing, &arguments.pci_devices), &mut page);
        }
        match &arguments.output {
            Some(path) => {
                replace(path, &page).map_err(|e| format!("cannot write {path:?}: {e}"))?
            }
            None => io::stdout().write_all(format!("{page}\n").as_bytes())?,
        }
        if arguments.once {
            return Ok(());
        }
        std::thread::sleep(interval);
    }
}

fn add_health(listing: &Listing, page: &mut Page) {
    page.add(FAULTS, "", health::faults(listing, None).len() as u64);
    for id in listing.devices.iter().flat_map(Device::subdevices) {
        let is_out = listing.unavailable.iter().any(|out| out.subdevice == id);
        page.add(UNAVAILABLE, &label("subdevice", id), is_out);
    }
    for port in &listing.ports {
        let (label, link) = (label("port", port.id), &port.properties);
        page.add(HEALTH, &label, u8::from(port.status.health));
        page.add(ROUTED, &label, link.routed);
        let speeds = [
            (RX_SPEED, link.rx_speed()),
            (TX_SPEED, link.tx_speed()),
            (MAX_SPEED, link.max_speed()),
        ];
        for (metric, speed) in speeds {
            // A link that is down has no speed.
            if let Some(bytes) = speed.bytes_per_second() {
                page.add(metric, &label, bytes);
            }
        }
    }
}

fn add_traffic(listing: &Listing, fabric: &mut Fabric, page: &mut Page) {
    let ports = Vec::from_iter(listing.ports.iter().map(|port| port.id));
    let samples = fabric.throughput(&ports).inspect_err(|error| eprintln!("{error}"));
    for sample in samples.unwrap_or_default() {
        match sample.counters {
            Ok(counters) => {
                page.add(RX_BYTES, &label("port", sample.port), counters.rx_bytes);
                page.add(TX_BYTES, &label("port", sample.port), counters.tx_bytes);
            }
            Err(error) => eprintln!("{}: {error}", sample.port),
        }
    }
}

/// These need root, and an emulator has none.
fn add_errors(errors: &ErrorCounters, page: &mut Page) {
    page.add(READABLE, "", errors.first_failure.is_none());
    for (id, errors) in &errors.subdevices {
        page.add(FIRMWARE, &label("subdevice", id), errors.firmware_errors);
        page.add(CALLS, &label("subdevice", id), errors.firmware_comm_errors);
    }
    for (id, errors) in &errors.ports {
        page.add(FAILURES, &label("port", id), errors.link_failures);
        page.add(DEGRADES, &label("port", id), errors.link_degrades);
    }
}

/// A collector never sees half a page. It reads only names that end in `.prom`.
fn replace(path: &Path, page: &Page) -> io::Result<()> {
    let temporary = path.with_added_extension(std::process::id().to_string());
    fs::write(&temporary, page.to_string())?;
    fs::rename(&temporary, path)
}

/// Ids are made of numbers, so they need no escaping.
fn label(name: &str, id: impl Display) -> String {
    format!("{{{name}=\"{id}\"}}")
}

/// The format wants all the samples of a metric together.
#[derive(Default)]
struct Page(BTreeMap<Metric, Vec<String>>);

impl Page {
    fn add(&mut self, metric: Metric, label: &str, value: impl Into<u64>) {
        self.0.entry(metric).or_default().push(format!("{label} {}", value.into()));
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((name, kind, help), samples) in &self.0 {
            writeln!(f, "# HELP xelink_{name} {help}\n# TYPE xelink_{name} {kind}")?;
            samples.iter().try_for_each(|sample| writeln!(f, "xelink_{name}{sample}"))?;
        }
        Ok(())
    }
}
