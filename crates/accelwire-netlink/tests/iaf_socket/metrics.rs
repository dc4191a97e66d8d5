//! The metrics example, across a restart of the emulator.

use std::process::{Command, Stdio};
use std::time::Instant;

use accelwire_core::iaf::device::Topology;
use accelwire_testkit::process::{Running, example};

use crate::emulated::{Emulated, PATIENCE, unused_port_id};
use crate::sysfs::tree;

fn page_with(exporter: &mut Running, wanted: &str) -> Vec<String> {
    let start = Instant::now();
    loop {
        let lines = std::iter::repeat_with(|| exporter.line().expect("it keeps running"));
        let page: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        if page.iter().any(|line| line == wanted) {
            return page;
        }
        assert!(start.elapsed() < PATIENCE, "no {wanted} in {page:?}");
    }
}

fn count(page: &[String], metric: &str) -> usize {
    page.iter().filter(|line| line.starts_with(metric)).count()
}

#[test]
fn the_exporter_outlives_its_emulator() {
    let mut names = Vec::new();
    for folder in ["0000:18:00.0/i915.iaf.0/sd.0", "0000:18:00.0/i915.iaf.0/sd.1"] {
        names.extend(["fw_error", "fw_comm_errors"].map(|file| format!("{folder}/{file}")));
        for port in 1..=8 {
            let files = ["link_failures", "link_degrades"];
            names.extend(files.map(|file| format!("{folder}/port.{port}/{file}")));
        }
    }
    let sysfs = tree(&names.iter().map(|name| (name.as_str(), "1\n")).collect::<Vec<_>>());
    let port_id = unused_port_id();
    let first = Emulated::start(Topology::mesh(1), port_id, 32);
    let mut command = Command::new(example("fabric_metrics"));
    command.args(["0.02", &port_id.to_string()]).arg(sysfs.path()).stderr(Stdio::null());
    let mut exporter = Running::start(&mut command);

    let page = page_with(&mut exporter, "xelink_up 1");
    assert!(page.contains(&r#"xelink_health{port="0x10000.1.8"} 3"#.into()));
    let metrics = ["xelink_rx_bytes", "xelink_link_failures", "xelink_firmware_comm_errors"];
    assert_eq!(metrics.map(|metric| count(&page, metric)), [16, 16, 2]);

    drop(first);
    let page = page_with(&mut exporter, "xelink_up 0");
    assert_eq!((page.len(), page[1].as_str()), (3, "# TYPE xelink_up gauge"));
    let _second = Emulated::start(Topology::mesh(2), port_id, 33);
    assert_eq!(count(&page_with(&mut exporter, "xelink_up 1"), "xelink_rx_bytes"), 32);
}
