//! `accelwire fabric` against `accelwire fabric emulate`, and `accelwire netlink` against the
//! kernel.

mod health;
mod live;

use std::process::{Command, Output, Stdio};
use std::time::Duration;

use accelwire_netlink::Socket;
use accelwire_testkit::process::Running;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

fn accelwire(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.args(arguments.split_whitespace());
    command
}

fn run(arguments: &str) -> Output {
    accelwire(arguments).output().unwrap()
}

fn text(arguments: &str) -> String {
    let output = run(arguments);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn objects(arguments: &str) -> Vec<Value> {
    let text = text(&format!("{arguments} --json"));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn failure(arguments: &str, status: i32) -> String {
    let output = run(arguments);
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The emulator, and the start of a command that reaches it.
fn emulate(arguments: &str) -> (Running, String) {
    let mut command = accelwire(&format!("--json fabric emulate {arguments}"));
    let mut emulator = Running::start(command.stdin(Stdio::piped()));
    let ready: Value = serde_json::from_str(&emulator.line().unwrap()).unwrap();
    (emulator, format!("fabric --timeout 60 --usersock {}", ready["port_id"]))
}

#[test]
fn ports_are_listed_and_an_unready_device_hides_nothing() {
    let (_emulator, fabric) = emulate("--devices 3 --initialising 0x10002 --degraded 65536.0.1");
    let listed = objects(&format!("{fabric} ports"));
    let speed = |width| json!({ "bit_rate": 53_125_000_000_u64, "width": width });
    let first = json!({
        "type": "port", "fabric_id": 0x10000, "subdevice": 0, "port": 1, "health": "degraded",
        "causes": ["speed"], "rx": speed(2), "tx": speed(2), "max": speed(4), "routed": true,
        "far_end": { "fabric_id": 0x10001, "subdevice": 0, "port": 8 },
    });
    assert_eq!((listed.len(), &listed[0]), (33, &first));
    assert_eq!(
        (&listed[32]["type"], &listed[32]["fabric_id"]),
        (&json!("unavailable"), &json!(0x10002))
    );
    assert!(listed[32]["reason"].as_str().unwrap().contains("initialising"));

    let table = text(&format!("{fabric} ports"));
    let row: Vec<_> = table.lines().nth(1).unwrap().split("  ").filter(|c| !c.is_empty()).collect();
    let lanes = "2 x 53.125 Gb/s";
    assert_eq!(row, ["0x10000.0.1", "degraded", lanes, lanes, "0x10001.0.8", "speed"]);
    assert!(table.lines().last().unwrap().starts_with("0x10002 is unavailable"));
    assert_eq!(objects(&format!("{fabric} ports --device 0x10001")).len(), 16);
    assert!(failure(&format!("{fabric} ports --device 7"), 1).contains("no device has"));
}

#[test]
fn a_port_is_disabled_enabled_and_made_to_blink() {
    let (mut emulator, fabric) = emulate("--devices 1");
    text(&format!("{fabric} disable 0x10000.0.1"));
    let port = objects(&format!("{fabric} ports")).remove(0);
    assert_eq!((&port["health"], &port["rx"]["width"]), (&json!("off"), &Value::Null));
    assert_eq!(objects(&format!("{fabric} enable 0x10000.0.1"))[0]["on"], true);
    assert_eq!(objects(&format!("{fabric} ports"))[0]["health"], "healthy");
    for (state, on) in [("", false), ("on", true), ("", true), ("off", false)] {
        assert_eq!(objects(&format!("{fabric} beacon 0x10000.1.8 {state}"))[0]["on"], on);
    }

    kill(Pid::from_raw(emulator.child.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert!(emulator.wait(Duration::from_secs(60)).success());
    assert!(emulator.line().unwrap().contains(r#""enabled":true,"usage":false"#));
}

#[test]
fn throughput_has_a_rate_for_each_port_and_measurement() {
    let (_emulator, fabric) = emulate("--devices 1");
    let rates = objects(&format!("{fabric} throughput --interval 0.05 --count 2"));
    assert_eq!(rates.len(), 32);
    let rate = |name: &str| rates[16][name].as_f64().unwrap();
    // Port 1 receives eight times what it sends, whatever the clocks did.
    assert!((rate("rx_bytes_per_second") / rate("tx_bytes_per_second") - 8.0).abs() < 0.01);
    assert!(text(&format!("{fabric} throughput --interval 0.01")).contains("RX MB/s"));
}

#[test]
fn an_empty_fabric_is_no_failure() {
    let (_emulator, fabric) = emulate("--devices 0");
    assert_eq!(text(&format!("{fabric} ports")), "no connected ports\n");
    assert_eq!(objects(&format!("{fabric} throughput")), [] as [Value; 0]);
}

#[test]
fn failures_name_their_cause() {
    let (_emulator, fabric) = emulate("--unprivileged");
    assert!(failure(&format!("{fabric} disable 0x10000.0.1"), 1).contains("CAP_NET_ADMIN"));
    assert!(failure(&format!("{fabric} beacon 0x10000.0.9"), 1).contains("no such fabric port"));
    assert!(failure("fabric ports --usersock 1073741823", 1).contains("no emulator"));
    assert!(failure("fabric emulate --initialising 5", 1).contains("no emulated device is 0x5"));
    let deaf = Socket::bind_usersock(0).unwrap();
    let hasty = format!("fabric ports --timeout 0.05 --usersock {}", deaf.port_id());
    assert!(failure(&hasty, 1).contains("did not answer in time"));
}

#[test]
fn the_kernel_lists_its_families_and_a_missing_driver_is_explained() {
    let families = objects("netlink families");
    let controller = families.iter().find(|family| family["name"] == "nlctrl").unwrap();
    assert_eq!((&controller["type"], &controller["id"]), (&json!("family"), &json!(16)));
    assert!(text("netlink families").contains("nlctrl"));

    if families.iter().any(|family| family["name"] == "iaf_ze") {
        assert!(!text("fabric ports").is_empty());
    } else {
        let message = failure("fabric ports", 1);
        let parts = ["not loaded", "network namespace", "fabric emulate"];
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn wrong_usage_is_refused_before_anything_is_sent() {
    let ports = ["0x10000.0", "0x10000.256.1", "0x100000000.0.1", "a.b.c"];
    for port in ports {
        assert!(failure(&format!("fabric --usersock 1073741823 disable {port}"), 2).contains(port));
    }
    for flag in ["--interval 0", "--interval nan", "--interval 1e99", "--count 0"] {
        failure(&format!("fabric --usersock 1073741823 throughput {flag}"), 2);
    }
    failure("fabric ports --usersock 0", 2);
}
