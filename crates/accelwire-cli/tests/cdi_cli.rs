//! `accelwire cdi`, as scripts use it.

use std::net::UdpSocket;
use std::process::{Command, Output};
use std::time::Duration;

use accelwire_testkit::cdi::pattern;
use accelwire_testkit::process::{Running, status};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

fn cdi(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.arg("cdi").args(arguments.split(' '));
    command
}

fn run(arguments: &str) -> Output {
    cdi(arguments).output().unwrap()
}

fn next(process: &mut Running) -> Value {
    serde_json::from_str(&process.line().expect("there is more")).unwrap()
}

fn next_payload(process: &mut Running) -> Value {
    let object = std::iter::repeat_with(|| next(process))
        .find(|object| object["type"] == "payload")
        .unwrap();
    json!([object["user_data"], object["length"], object["crc32"]])
}

fn payload(n: u64, size: usize) -> Value {
    json!([n, size, crc32fast::hash(&pattern(n, size))])
}

/// A receiver on a port of its own, and that port's address.
fn receiver(flags: &str) -> (Running, String) {
    let mut receiver = Running::start(&mut cdi(&format!("rx 127.0.0.1:0 {flags}")));
    let address = next(&mut receiver)["address"].as_str().unwrap().to_owned();
    (receiver, address)
}

#[test]
fn payloads_of_any_size_arrive_and_both_ends_succeed() {
    for (count, size) in [(3, 5_184_000), (300, 1), (2, 0)] {
        let (mut rx, address) = receiver(&format!("--json --count {count}"));
        let mut tx =
            Running::start(&mut cdi(&format!("tx {address} --json --count {count} --size {size}")));
        let connected =
            json!({ "type": "connected", "peer": address, "version": "2.3.5", "stream_name": "" });
        assert_eq!(next(&mut tx), connected);
        (0..count).for_each(|n| assert_eq!(next_payload(&mut rx), payload(n, size)));
        assert!(rx.wait(PATIENCE).success() && tx.wait(PATIENCE).success());
    }
}

#[test]
fn an_idle_transmitter_outlives_its_receiver() {
    let (mut rx, address) = receiver("--json");
    let mut tx = Running::start(&mut cdi(&format!("tx {address} --json --name caméra")));
    assert_eq!(next(&mut rx)["stream_name"], "caméra");
    assert_eq!(next(&mut tx)["type"], "connected");
    assert_eq!(status(&rx.child.id().to_string(), "Threads"), 1);
    drop(rx);
    let lost = next(&mut tx);
    assert_eq!([&lost["type"], &lost["reason"]], ["disconnected", "fabric"]);
    let _rx = Running::start(&mut cdi(&format!("rx {address}")));
    assert_eq!(next(&mut tx)["type"], "connected");
}

#[test]
fn what_one_receiver_did_not_confirm_goes_to_the_next() {
    for size in [100, 3_000_000] {
        let (mut first, address) = receiver("--json --count 2");
        let mut tx = Running::start(&mut cdi(&format!("tx {address} --count 12 --size {size}")));
        (0..2).for_each(|n| assert_eq!(next_payload(&mut first), payload(n, size)));
        assert!(first.wait(PATIENCE).success());
        let mut second = Running::start(&mut cdi(&format!("rx {address} --json")));
        (2..12).for_each(|n| assert_eq!(next_payload(&mut second), payload(n, size)));
        assert!(tx.wait(PATIENCE).success());
    }
}

#[test]
fn a_payload_over_the_receivers_limit_fails_at_both_ends() {
    let (mut rx, address) = receiver("--json --max-payload-bytes 100");
    let sent = run(&format!("tx {address} --count 1 --size 101"));
    let [stdout, stderr] = [sent.stdout, sent.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(sent.status.code() == Some(1) && stderr.contains("max_payload_bytes"), "{stderr}");
    assert!(stdout.contains("1 sent, 0 delivered, 1 lost"), "{stdout}");
    let lost =
        std::iter::repeat_with(|| next(&mut rx)).find(|object| object["type"] == "lost").unwrap();
    assert!(lost["reason"].as_str().unwrap().contains("over the limit of 100"));
}

#[test]
fn plain_udp_never_claims_a_connection() {
    let (mut rx, address) = receiver("--json --udp --count 2");
    let sent = run(&format!("tx {address} --json --udp --count 2 --size 4000"));
    let summary: Value = serde_json::from_slice(&sent.stdout).unwrap();
    assert!(sent.status.success() && summary["written"] == 2 && summary["delivered"].is_null());
    for n in 0..2 {
        assert_eq!(next(&mut rx)["crc32"], payload(n, 4000)[2]);
    }
    assert!(rx.wait(PATIENCE).success() && next(&mut rx)["type"] == "summary");
}

#[test]
fn a_peers_name_cannot_steer_the_terminal() {
    let mut rx = Running::start(&mut cdi("rx 127.0.0.1:0"));
    let address = rx.line().unwrap().replace("listening on ", "");
    let _tx = Running::start(&mut cdi(&format!("tx {address} --name \x1b[2J")));
    let line = std::iter::from_fn(|| rx.line()).find(|line| line.starts_with("connected")).unwrap();
    assert!(line.contains(r"(\u{1b}[2J)"), "{line}");
}

#[test]
fn failures_name_their_cause() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for (arguments, code, cause) in [
        (format!("rx {address}"), 1, format!("port {}", address.port())),
        (
            format!("tx {address} --timeout 0.05"),
            1,
            format!("no connection to {address} (stage: Calling)"),
        ),
        (format!("tx {address} --count 1 --size 4000000000"), 1, "--size is too large".into()),
        (format!("tx {address} --udp"), 2, "--count".into()),
        (format!("rx {address} --fabric-ports 9-1"), 2, "a rising range".into()),
        ("rx [::1]:5000".into(), 2, "IPv4".into()),
        ("tx 127.0.0.1".into(), 2, "invalid socket address".into()),
    ] {
        let output = run(&arguments);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code) && stderr.contains(&cause),
            "{arguments}: {stderr}"
        );
    }
}
