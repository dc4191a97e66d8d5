//! The commands beside other people's programs: `ethtool`, and Graphviz.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use accelwire_testkit::process::{Finished, Running};
use nix::sched::{CloneFlags, unshare};
use serde_json::Value;

use crate::{accelwire, emulate, text};

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// Returns once it has joined the group.
fn monitor(flags: &str) -> Running {
    let mut command = accelwire(&format!("netlink monitor ethtool monitor --count 2 {flags}"));
    let mut monitor = Running::start(command.stderr(Stdio::piped()));
    let first = BufReader::new(monitor.child.stderr.as_mut().unwrap()).lines().next();
    assert!(first.unwrap().unwrap().contains("listening"));
    monitor
}

#[test]
#[ignore = "needs root and ethtool"]
fn monitor_prints_each_notification_of_ethtool_as_it_comes() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    shell("ip link add name left type veth peer name right");
    let (mut json, mut lines) = (monitor("--json"), monitor(""));
    for device in ["left", "right"] {
        shell(&format!("ethtool -K {device} gro on"));
        let object: Value = serde_json::from_str(&json.line().unwrap()).unwrap();
        // `ETHTOOL_MSG_FEATURES_NTF`, whose first nest has the device's index and name.
        assert_eq!((&object["type"], &object["command"]), (&"notification".into(), &13.into()));
        assert_eq!(object["attributes"][0]["attributes"][1]["text"], device);
        let line = lines.line().unwrap();
        let (time, line) = line.split_once(' ').unwrap();
        for time in [time, object["time"].as_str().unwrap()] {
            assert!(humantime::parse_rfc3339(time).unwrap().elapsed().unwrap().as_secs() < 60);
        }
        assert!(
            line.starts_with("monitor command 13: 1={")
                && line.contains(&format!("2=\"{device}\""))
        );
    }
    assert!(json.wait(Duration::from_secs(60)).success());
}

#[test]
#[ignore = "needs Graphviz"]
fn graphviz_draws_the_topology() {
    let (_emulator, fabric) = emulate("--devices 3 --failed 0x10000.0.1 --stopped 0x10002.1");
    let graph = text(&format!("{fabric} topology --dot"));
    let drawn = Finished::run(Command::new("dot").arg("-Tplain"), graph.as_bytes());
    assert_eq!((drawn.code, &*drawn.stderr), (Some(0), ""));
    let count = |kind| drawn.stdout.lines().filter(|line| line.starts_with(kind)).count();
    assert_eq!((count("node"), count("edge")), (6 + 1, 6 + 4));
}
