//! `fabric check`, `topology` and `watch`, and the true state in `ports`, `enable` and `disable`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use accelwire_testkit::process::{Finished, Running};
use serde_json::{Value, json};

use crate::{accelwire, emulate, failure, objects, text};

fn finished(arguments: &str) -> Finished {
    Finished::run(&mut accelwire(arguments), b"")
}

/// Types a line into an emulator that was started with `--stdin`, and waits for its effect.
fn apply(emulator: &mut Running, line: &str) {
    writeln!(emulator.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    while !emulator.line().unwrap().contains(r#""type":"applied""#) {}
}

#[test]
fn check_passes_only_a_node_with_no_fault() {
    let (mut emulator, fabric) = emulate("--stdin");
    let check = format!("{fabric} check --expect-ports 32");
    for (fault, kinds) in [
        ("degraded 0x10000.0.1", &["port"][..]),
        ("failed 0x10000.0.1", &["port"]),
        ("unrouted 0x10001.1.8", &["port"]),
        ("disconnected 0x10000.0.1", &["port_count"]),
        ("stopped 0x10000.1", &["subdevice", "port_count"]),
        ("initialising 0x10001", &["subdevice", "subdevice", "port_count"]),
        ("unloaded", &["driver"]),
    ] {
        apply(&mut emulator, fault);
        let (lines, json) = (finished(&check), finished(&format!("{check} --json")));
        assert_eq!((lines.code, json.code), (Some(1), Some(1)), "{fault}");
        let faults = json.objects("fault");
        assert_eq!(
            Vec::from_iter(faults.iter().map(|fault| &fault["kind"])),
            Vec::from_iter(kinds)
        );
        assert!(
            lines.stdout.lines().eq(faults.iter().map(|fault| fault["reason"].as_str().unwrap()))
        );
        assert_eq!(json.objects("check")[0]["fit"], false);

        apply(&mut emulator, &format!("clear {fault}"));
        assert_eq!(objects(&check), [json!({ "type": "check", "fit": true, "faults": 0 })]);
    }
    assert!(failure(&format!("{fabric} check --expect-ports 31"), 1).contains("1 fault"));

    let (_emulator, empty) = emulate("--devices 0");
    assert!(failure(&format!("{empty} check"), 1).contains("not fit"));
}

#[test]
fn a_mistyped_line_does_not_end_the_emulator() {
    let (mut emulator, fabric) = emulate("--stdin");
    apply(&mut emulator, "broken\nclear\n\nfailed 0x10007.0.1\n\u{feff} --failed  0x10000.0.1\r");
    assert_eq!(finished(&format!("{fabric} check")).stdout.lines().count(), 1);
}

#[test]
fn the_emulators_help_lists_its_faults() {
    assert!(text("fabric emulate --help").contains("--failing-sweeps"));
}

#[test]
fn watch_prints_a_line_for_each_change() {
    let (mut emulator, fabric) = emulate("--stdin --degraded 0x10000.0.2");
    let watch = format!("{fabric} watch --interval 0.01 --count 5 --json");
    let mut watch = Running::start(accelwire(&watch).stderr(Stdio::null()));
    let mut next = || serde_json::from_str::<Value>(&watch.line().unwrap()).unwrap();
    let at_first = next();
    assert_eq!((&at_first["port"], &at_first["to"]["health"]), (&json!(2), &json!("degraded")));
    for (line, reason) in [
        ("failed 0x10000.0.1", "port 0x10000.0.1 is failed (training timeout); it was healthy"),
        ("unloaded", "the fabric cannot be read"),
        ("clear unloaded", "the fabric can be read again"),
        ("clear failed 0x10000.0.1", "port 0x10000.0.1 is healthy; it was failed"),
    ] {
        apply(&mut emulator, line);
        let change = next();
        assert!(change["reason"].as_str().unwrap().starts_with(reason), "{change}");
    }
    assert_eq!(watch.line(), None);
}

#[test]
fn topology_has_the_bandwidth_between_each_pair_of_tiles() {
    let (_emulator, fabric) = emulate("--degraded 0x10000.1.1");
    let matrix = text(&format!("{fabric} topology"));
    let rows = Vec::from_iter(matrix.lines().map(|row| Vec::from_iter(row.split_whitespace())));
    assert_eq!(rows[0], ["GB/s", "0x10000.0", "0x10000.1", "0x10001.0", "0x10001.1"]);
    assert_eq!(rows[1], ["0x10000.0", "-", "-", "212.5", "-"]);
    assert_eq!(rows[4], ["0x10001.1", "-", "*199.2", "-", "-"]);

    let first = &objects(&format!("{fabric} topology"))[0];
    assert_eq!(json!([first["links"], first["bytes_per_second"]]), json!([8, 212_500_000_000_u64]));
    let graph = text(&format!("{fabric} topology --dot"));
    assert!(graph.contains(r#""0x10000.1" -> "0x10001.1" [label="199.2 GB/s", color=red"#));
}

#[test]
fn a_half_done_disable_says_what_it_left_and_ports_shows_it() {
    let (mut emulator, fabric) = emulate("--stdin --failing-sweeps");
    let hasty = fabric.replace("--timeout 60", "--timeout 2");
    let message = failure(&format!("{hasty} disable 0x10000.0.1"), 1);
    let parts = ["is partly disabled", "left enabled and barred from routing"];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");

    assert!(text(&format!("{fabric} ports")).contains("barred from routing"));

    // Any later sweep takes it out of routing.
    apply(&mut emulator, "clear failing-sweeps");
    text(&format!("{fabric} enable 0x10000.0.2"));
    let row = text(&format!("{fabric} ports")).lines().nth(1).unwrap().to_owned();
    assert!(row.contains("not routed") && !row.contains("healthy"), "{row}");
    assert_eq!(objects(&format!("{fabric} ports"))[0]["causes"], json!(["not routed"]));
    text(&format!("{fabric} enable 0x10000.0.1"));
    text(&format!("{fabric} check"));
}

#[test]
fn enable_fails_on_a_port_that_stays_down() {
    let (_emulator, fabric) =
        emulate("--failed 0x10000.0.1 --disconnected 0x10000.0.2 --degraded 0x10000.0.3");
    let failed = finished(&format!("{fabric} enable 0x10000.0.1 --json"));
    assert_eq!((failed.code, failed.objects("enabled").len()), (Some(1), 0));
    assert_eq!(failed.objects("port_state")[0]["health"], "failed");
    assert!(failure(&format!("{fabric} enable 0x10000.0.2"), 1).contains("nothing is connected"));
    assert!(text(&format!("{fabric} enable 0x10000.0.3")).ends_with("is degraded (speed)\n"));
}

#[test]
fn ports_shows_the_error_counters_that_sysfs_has() {
    let sysfs = tempfile::tempdir().unwrap();
    let tile = sysfs.path().join("0000:18:00.0/i915.iaf.0/sd.0");
    fs::create_dir_all(tile.join("port.1")).unwrap();
    let files = ["port.1/link_failures", "port.1/link_degrades", "fw_error", "fw_comm_errors"];
    for (name, count) in files.iter().zip([31, 42, 0, 7]) {
        fs::write(tile.join(name), format!("{count}\n")).unwrap();
    }
    let (_emulator, fabric) = emulate("--devices 1");
    let ports = format!("{fabric} ports --sysfs {}", sysfs.path().display());
    let (table, listed) = (text(&ports), objects(&ports));
    assert!(table.lines().nth(1).unwrap().split_whitespace().rev().take(2).eq(["42", "31"]));
    assert!(table.contains("fw_comm_errors 7") && table.contains("error counters are missing"));
    assert_eq!(json!([listed[0]["link_failures"], listed[1]["link_failures"]]), json!([31, null]));
    assert_eq!(listed[16]["firmware_comm_errors"], 7);
}

#[test]
fn monitor_names_the_groups_that_a_family_has() {
    assert!(failure("netlink monitor nlctrl nothing", 1).ends_with("it has notify\n"));
    assert!(failure("netlink monitor nlctrl notify second", 1).contains("group second of nlctrl"));
    assert!(failure("netlink monitor accelwire_none any", 1).contains("no such netlink family"));
}
