//! The `efa` path against a stand-in for each kind of release. No card is involved.

use std::process::Command;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Version;

use crate::pair::{Pair, any_port, receiver, transmitter};

/// A process loads one libfabric, so each release runs `test` in a process of its own. Gives the
/// last one's log, or `None` in such a process.
fn with_stand_in(test: &str, releases: &[&str], fault: &str, body: fn(&str)) -> Option<String> {
    if let Ok(release) = std::env::var("STAND_IN_RELEASE") {
        env_logger::init();
        body(&release);
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live_libfabric/efa_stand_in.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-std=gnu2x", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", source, "-o"]);
    assert!(compiler.arg(folder.path().join("libfabric.so.1")).status().unwrap().success());
    let run = |release| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "--exact", &format!("efa::{test}")]);
        child.env("LD_LIBRARY_PATH", folder.path()).env("RUST_LOG", "warn");
        // Freed buffers are then unmapped, so that a use of them shows.
        child.env("MALLOC_MMAP_THRESHOLD_", "65536");
        let output = child.env("STAND_IN_RELEASE", release).env("STAND_IN_FAULT", fault).output();
        let output = output.unwrap();
        let [out, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success() && out.contains("1 passed"), "{release}: {out}{log}");
        log
    };
    releases.iter().map(run).collect::<Vec<_>>().pop()
}

#[test]
#[ignore = "needs a C compiler and libfabric's headers"]
fn payloads_arrive_on_every_release() {
    let releases = ["1.9", "1.11", "1.13", "1.15", "1.22", "2.6"];
    with_stand_in("payloads_arrive_on_every_release", &releases, "", |release| {
        let mut pair = Pair::connect("efa", "efa", Config::default());
        let agreed = pair.rx_event(|event| match event {
            Event::Up { version, .. } => Some(version),
            _ => None,
        });
        assert_eq!(agreed, if release == "1.9" { Version::new(2, 2, 5) } else { Version::LATEST });
        pair.carry(&[0, 1, 175, 177, 8500, 8600, 8900, 5_184_000]);
    });
}

#[test]
#[ignore = "needs a C compiler and libfabric's headers"]
fn a_failed_transfer_names_its_cause() {
    let log = with_stand_in("a_failed_transfer_names_its_cause", &["2.6"], "blocked", |_| {
        let rx = receiver("efa", any_port(), Config::default());
        let mut pair = Pair::new(transmitter("efa", rx.local_addr(), Config::default()), rx);
        pair.tx_event(|event| matches!(event, Event::Failed { .. }).then_some(()));
    });
    let is_helpful = |log: &String| log.contains("unresponsive") && log.contains("security group");
    assert!(log.as_ref().is_none_or(is_helpful), "{log:?}");
}

#[test]
#[ignore = "needs a C compiler and libfabric's headers"]
fn an_endpoint_that_cannot_be_closed_keeps_its_memory() {
    let name = "an_endpoint_that_cannot_be_closed_keeps_its_memory";
    let log = with_stand_in(name, &["2.6"], "close", |_| {
        Pair::connect("efa", "efa", Config::default()).carry(&[100]);
    });
    assert!(log.as_ref().is_none_or(|log| log.contains("fi_close failed")), "{log:?}");
}
