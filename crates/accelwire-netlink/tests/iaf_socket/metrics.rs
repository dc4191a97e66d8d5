//! The metrics example: its page, its file, and a restart of the emulator.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use accelwire_core::iaf::device::{PortFault, Topology};
use accelwire_testkit::process::{Finished, Running, example};
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::emulated::{Emulated, TIMEOUT, unused_port_id};
use crate::sysfs::tree;

fn page_with(exporter: &mut Running, wanted: &str) -> Vec<String> {
    let start = Instant::now();
    loop {
        let lines = std::iter::repeat_with(|| exporter.line().expect("it keeps running"));
        let page: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        if page.iter().any(|line| line == wanted) {
            return page;
        }
        assert!(start.elapsed() < TIMEOUT, "no {wanted} in {page:?}");
    }
}

fn count(page: &[String], metric: &str) -> usize {
    page.iter().filter(|line| line.starts_with(metric)).count()
}

/// A sysfs with every error counter of the first emulated device.
fn counters() -> TempDir {
    let mut names = Vec::new();
    for folder in ["0000:18:00.0/i915.iaf.0/sd.0", "0000:18:00.0/i915.iaf.0/sd.1"] {
        names.extend(["fw_error", "fw_comm_errors"].map(|file| format!("{folder}/{file}")));
        for port in 1..=8 {
            let files = ["link_failures", "link_degrades"];
            names.extend(files.map(|file| format!("{folder}/port.{port}/{file}")));
        }
    }
    tree(&names.iter().map(|name| (name.as_str(), "1\n")).collect::<Vec<_>>())
}

#[test]
fn the_exporter_outlives_its_emulator() {
    let (sysfs, port_id) = (counters(), unused_port_id());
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

/// A node with each kind of fault.
fn ailing_fabric() -> Emulated {
    let mut topology = Topology::mesh(2);
    let [first, second] = &mut topology.devices[..] else { unreachable!() };
    let ports = &mut first.subdevices[0].ports;
    (ports[0].fault, ports[1].fault) = (Some(PortFault::Degraded), Some(PortFault::Failed));
    ports[2].set_barred(true);
    ports[3].mailbox_fails = true;
    second.subdevices[1].firmware_stopped = true;
    Emulated::start(topology, unused_port_id(), 32)
}

/// Has the example write `xelink.prom` in `folder`, and gives the page.
fn export(emulated: &Emulated, folder: &Path) -> String {
    let (sysfs, path) = (counters(), folder.join("xelink.prom"));
    let mut command = Command::new(example("fabric_metrics"));
    command.args(["1", &emulated.port_id.to_string()]).arg(sysfs.path());
    let finished = Finished::run(command.args(["--once", "--output"]).arg(&path), b"");
    assert_eq!((finished.code, &*finished.stdout), (Some(0), ""), "{finished:?}");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "no temporary file is left");
    fs::read_to_string(path).unwrap()
}

#[test]
fn one_subdevice_that_fails_does_not_blank_the_page() {
    let page = export(&ailing_fabric(), tree(&[]).path());
    let page = Vec::from_iter(page.lines().map(String::from));
    for line in [
        "xelink_up 1",
        "xelink_faults 4",
        r#"xelink_unavailable{subdevice="0x10001.1"} 1"#,
        r#"xelink_rx_speed_bytes{port="0x10000.0.1"} 13281250000"#,
        r#"xelink_health{port="0x10000.0.2"} 1"#,
        r#"xelink_routed{port="0x10000.0.3"} 0"#,
    ] {
        assert!(page.contains(&line.into()), "no {line} in {page:#?}");
    }
    let metrics = ["xelink_health", "xelink_rx_bytes", "xelink_link_failures"];
    assert_eq!(metrics.map(|metric| count(&page, metric)), [24, 23, 16]);
}

#[test]
#[ignore = "needs root, promtool and node_exporter"]
fn live_prometheus_and_its_textfile_collector_take_the_page_whole() {
    let folder = tree(&[]);
    let page = export(&ailing_fabric(), folder.path());
    let lint = Finished::run(Command::new("promtool").args(["check", "metrics"]), page.as_bytes());
    assert_eq!((lint.code, &*lint.stderr), (Some(0), ""));

    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    let mut collector = Command::new("prometheus-node-exporter");
    collector.args(["--collector.disable-defaults", "--collector.textfile", "--log.level=warn"]);
    collector.args(["--web.listen-address=127.0.0.1:9100", "--collector.textfile.directory"]);
    let _collector = Running::start(collector.arg(folder.path()));
    let mut scrape = Command::new("curl");
    scrape.args(["--silent", "--noproxy", "*", "--retry-connrefused", "--retry", "60"]);
    let scraped = Finished::run(scrape.args(["--retry-delay", "1", "127.0.0.1:9100/metrics"]), b"");
    assert!(scraped.stdout.contains("\nnode_textfile_scrape_error 0\n"), "{scraped:?}");
    let samples = |text: &str| text.lines().filter(|line| line.starts_with("xelink_")).count();
    assert_eq!(samples(&scraped.stdout), samples(&page));
}
