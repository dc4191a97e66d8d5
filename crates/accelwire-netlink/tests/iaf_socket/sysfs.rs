//! Reading a made-up sysfs.

use std::fs;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::device::Topology;
use accelwire_core::iaf::wire::FabricId;
use accelwire_netlink::sysfs::{Device, Error, ErrorCounters};
use accelwire_testkit::iaf::Pair;
use tempfile::TempDir;

pub fn tree(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn fabric_id(entry: &str, text: &str) -> Result<FabricId, Error> {
    // A parent with the driver's name in it misleads Intel's client.
    let root = tree(&[(&format!("iaf.9/{entry}/iaf_fabric_id"), text), ("iaf.9/config", "")]);
    Device::find(root.path().join("iaf.9"))?.fabric_id()
}

#[test]
fn only_the_drivers_entries_match() {
    for entry in ["iaf.0", "i915.iaf.12", "xe.iaf.0"] {
        assert_eq!(fabric_id(entry, "0x1000a\n").unwrap(), FabricId(0x1000a));
    }
    for entry in ["iaf", "iaf.", "iaf.x", "notiaf.0", "iaf.0.bak", "i915.spi.0"] {
        assert!(matches!(fabric_id(entry, "0x1\n"), Err(Error::NoDevice { .. })), "{entry}");
    }
    assert!(matches!(Device::find(tree(&[]).path().join("gone")), Err(Error::Read { .. })));
}

#[test]
fn a_bad_id_is_an_error() {
    for text in ["", "\n", "0x", "banana", "65536", "0x100000000\n", &"0x1".repeat(10_000)] {
        assert!(matches!(fabric_id("iaf.0", text), Err(Error::Value { .. })), "{text}");
    }
}

#[test]
fn a_subdevices_errors_are_apart_from_its_ports() -> Result<(), Error> {
    let gpu = tree(&[
        ("iaf.0/sd.1/fw_error", "1\n"),
        ("iaf.0/sd.1/fw_comm_errors", "20\n"),
        ("iaf.0/sd.1/port.3/link_failures", "300\n"),
        ("iaf.0/sd.1/port.3/link_degrades", "18446744073709551615\n"),
    ]);
    let device = Device::find(gpu.path())?;
    let (subdevice, port) = (device.subdevice_errors(1)?, device.port_errors(1, 3)?);
    assert_eq!((subdevice.firmware_errors, subdevice.firmware_comm_errors), (1, 20));
    assert_eq!((port.link_failures, port.link_degrades), (300, u64::MAX));
    assert!(device.port_errors(0, 3).unwrap_err().to_string().contains("sd.0/port.3"));
    Ok(())
}

#[test]
fn counters_that_cannot_be_read_hide_no_others() {
    let files = [
        ("0000:19:00.0/iaf.1/sd.1/port.3/link_failures", "4\n"),
        ("0000:19:00.0/iaf.1/sd.1/port.3/link_degrades", "5\n"),
    ];
    let (root, mut pair) = (tree(&files), Pair::new(Topology::mesh(2)));
    let job = pair.client.submit(Call::list_ports(None));
    let mut listing = job.result(pair.next_event().unwrap()).unwrap();
    let counters = ErrorCounters::read(&listing, root.path());
    let found = counters.ports.iter().map(|(id, errors)| (id.to_string(), errors.link_failures));
    assert_eq!(Vec::from_iter(found), [("0x10001.1.3".into(), 4)]);
    assert!(counters.first_failure.unwrap().to_string().contains("0000:18:00.0"));

    // An address is one name, and never a path.
    let device = &mut listing.devices[1];
    device.properties.pci_address = root.path().join("0000:19:00.0").display().to_string();
    assert!(matches!(Device::of(device, root.path()), Err(Error::NoDevice { .. })));
}
