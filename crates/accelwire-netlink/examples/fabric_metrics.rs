//! Polls every Xe Link port as a metrics exporter would, and prints Prometheus text.
//!
//! ```text
//! fabric_metrics [SECONDS [EMULATOR_PORT_ID [PCI_DEVICES_DIRECTORY]]]
//! ```
//!
//! It keeps one socket for its whole life. While the driver or the emulator is away it reports
//! `xelink_up 0`, and it carries on by itself when that is back.

use std::error::Error;
use std::fmt::Display;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use accelwire_core::iaf::client::Listing;
use accelwire_core::iaf::wire::{Ports, Reply, Request};
use accelwire_netlink::{Fabric, sysfs};

/// Listing ports holds up routing in the driver, so it is done far less often than polling.
const LISTING_LIFETIME: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let interval = Duration::try_from_secs_f64(arguments.next().map_or(Ok(5.0), |s| s.parse())?)?;
    let mut fabric = match arguments.next() {
        Some(port_id) => Fabric::open_usersock(port_id.parse()?)?,
        None => Fabric::open()?,
    };
    let pci_devices = PathBuf::from(arguments.next().unwrap_or("/sys/bus/pci/devices".into()));

    let mut known = None;
    loop {
        let mut page = Page::default();
        match poll(&mut fabric, &mut known, &pci_devices, &mut page) {
            Ok(()) => page.0.sort(),
            Err(error) => {
                eprintln!("{error}");
                page.0.clear();
            }
        }
        page.0.push(format!("xelink_up {}", u8::from(known.is_some())));
        writeln!(stdout(), "{}\n", page.0.join("\n"))?;
        std::thread::sleep(interval);
    }
}

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn add(&mut self, metric: &str, label: &str, of: impl Display, value: u64) {
        self.0.push(format!("xelink_{metric}{{{label}=\"{of}\"}} {value}"));
    }
}

/// A failure leaves `known` empty, since a driver that comes back may have other ports.
fn poll(
    fabric: &mut Fabric,
    known: &mut Option<(Instant, Listing)>,
    pci_devices: &Path,
    page: &mut Page,
) -> Result<(), accelwire_netlink::Error> {
    let (listed_at, listing) = match known.take() {
        Some((at, listing)) if at.elapsed() < LISTING_LIFETIME => (at, listing),
        _ => (Instant::now(), fabric.list_ports(None)?),
    };
    for unavailable in &listing.unavailable {
        page.add("unavailable", "subdevice", unavailable.subdevice, 1);
    }
    let ports: Vec<_> = listing.ports.iter().map(|port| port.id).collect();
    for siblings in ports.chunk_by(|a, b| a.subdevice_id() == b.subdevice_id()) {
        let id = siblings[0].subdevice_id();
        if let Reply::Status(all) = fabric.request(Request::Status(id, Ports::All))? {
            for status in all.iter().filter(|status| siblings.contains(&id.port(status.number))) {
                page.add("health", "port", id.port(status.number), u8::from(status.health).into());
            }
        }
    }
    for sample in fabric.throughput(&ports)? {
        match sample.counters {
            Ok(counters) => {
                page.add("rx_bytes_total", "port", sample.port, counters.rx_bytes);
                page.add("tx_bytes_total", "port", sample.port, counters.tx_bytes);
            }
            Err(error) => eprintln!("{}: {error}", sample.port),
        }
    }
    // These need root, and an emulator has none.
    let readable = add_errors(&listing, pci_devices, page).is_ok();
    page.0.push(format!("xelink_error_counters_readable {}", u8::from(readable)));
    *known = Some((listed_at, listing));
    Ok(())
}

fn add_errors(listing: &Listing, pci_devices: &Path, page: &mut Page) -> Result<(), sysfs::Error> {
    for device in &listing.devices {
        let directory = sysfs::Device::find(pci_devices.join(&device.properties.pci_address))?;
        for id in device.subdevices() {
            let errors = directory.subdevice_errors(id.index)?;
            page.add("firmware_error", "subdevice", id, errors.firmware_errors);
            page.add("firmware_comm_errors_total", "subdevice", id, errors.firmware_comm_errors);
        }
        for id in listing.ports.iter().map(|port| port.id).filter(|id| id.fabric_id == device.id) {
            let errors = directory.port_errors(id.subdevice, id.number)?;
            page.add("link_failures_total", "port", id, errors.link_failures);
            page.add("link_degrades_total", "port", id, errors.link_degrades);
        }
    }
    Ok(())
}
