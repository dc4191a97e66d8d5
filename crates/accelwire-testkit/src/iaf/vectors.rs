//! Reads the recorded exchanges with the Xe Link driver's netlink code.

use std::sync::LazyLock;

use accelwire_core::iaf::device::{Device, Port, Subdevice, Topology};
use accelwire_core::iaf::wire::{FabricId, PortProperties, PortStatus};
use serde_json::Value;

static RECORDING: LazyLock<Value> = LazyLock::new(|| crate::recording_json("iaf/vectors.json.gz"));

/// One recorded call.
#[derive(Debug)]
pub struct Vector {
    /// Its name.
    pub name: &'static str,
    /// All that the recording says about it.
    pub json: &'static Value,
    /// Its datagrams, in the host's byte order.
    pub exchanges: Vec<Exchange>,
}

/// A recorded datagram and those that answered it.
#[derive(Debug)]
pub struct Exchange {
    /// What was sent.
    pub request: Vec<u8>,
    /// What came back.
    pub answers: Vec<Vec<u8>>,
    /// The recording's reading of each message of the answers.
    pub listed: Vec<&'static Value>,
}

/// The calls that Intel's client made.
pub fn client_vectors() -> Vec<Vector> {
    list(&RECORDING["client_vectors"]).map(vector).collect()
}

/// The requests that Intel's client never sends.
pub fn raw_vectors() -> Vec<Vector> {
    list(&RECORDING["raw_vectors"]).map(vector).collect()
}

/// A number of the recording, which writes 64-bit ones as `0x` strings.
pub fn number<T: TryFrom<u64>>(value: &Value) -> T {
    let hex = || u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok();
    let number = value.as_u64().or_else(hex).and_then(|number| number.try_into().ok());
    number.unwrap_or_else(|| panic!("{value} is not a number in range"))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().expect("a list").iter()
}

fn vector(json: &'static Value) -> Vector {
    let mut exchanges = Vec::<Exchange>::new();
    for datagram in list(&json["datagrams"]) {
        let mut bytes = hex::decode(datagram["hex"].as_str().expect("text")).expect("hex");
        if cfg!(target_endian = "big") {
            super::byte_order::swap_datagram(&mut bytes);
        }
        match exchanges.last_mut().filter(|_| datagram["direction"] == "reply") {
            Some(exchange) => {
                exchange.answers.push(bytes);
                exchange.listed.extend(list(&datagram["messages"]));
            }
            None => exchanges.push(Exchange { request: bytes, answers: vec![], listed: vec![] }),
        }
    }
    Vector { name: json["name"].as_str().expect("text"), json, exchanges }
}

/// The invented hardware that both lists of vectors start from.
pub fn recorded_topology() -> Topology {
    let json = &RECORDING["topology"];
    let mut topology = Topology::default();
    topology.generation.start = number(&json["routing_generation"][0]);
    topology.generation.end = number(&json["routing_generation"][1]);
    topology.devices = list(&json["devices"]).map(device).collect();
    topology
}

fn device(json: &Value) -> Device {
    let mut device = Device::default();
    device.id = FabricId(number(&json["fabric_id"]));
    device.initialising = json["all_subdevices_initialised"] == false;
    device.memory_mapped = json["memory_mapped_by_peers"] == true;
    let firmware_stopped = json["firmware_running"] == false;
    device.subdevices = list(&json["subdevices"]).map(|s| subdevice(s, firmware_stopped)).collect();
    let properties = &mut device.properties;
    properties.name = json["name"].as_str().expect("text").into();
    properties.pci_address = json["parent"].as_str().expect("text").into();
    properties.pci_slot = number(&json["slot"]);
    properties.socket_id = number(&json["socket_id"]);
    properties.version = number(&json["version"]);
    properties.product = number::<u8>(&json["product"]).into();
    device
}

fn subdevice(json: &Value, firmware_stopped: bool) -> Subdevice {
    let mut subdevice = Subdevice::default();
    subdevice.firmware_stopped = firmware_stopped;
    subdevice.ports = list(&json["ports"]).map(port).collect();
    let properties = &mut subdevice.properties;
    properties.guid = number(&json["guid"]);
    properties.switch_lifetime = number(&json["switch_lifetime"]);
    properties.enhanced_port_0 = json["enhanced_port_0"] == 1;
    properties.routing_mode_supported = number(&json["routing_mode_supported"]);
    properties.routing_mode_enabled = number(&json["routing_mode_enabled"]);
    properties.bridge_ports = list(&json["bridge_ports"]).map(number).collect();
    let counts: [u64; 5] = std::array::from_fn(|i| number(&json["traps"][i]));
    let t = &mut subdevice.traps;
    t.total = counts.iter().sum();
    [t.port_state_change, t.link_width_degrade, t.link_quality, t.qsfp_fault, t.qsfp_present] =
        counts;
    subdevice
}

fn port(json: &Value) -> Port {
    let mut port = Port::default();
    (port.properties, port.status) = (properties(json), status(json));
    [port.enabled, port.usage, port.beacon, port.mailbox_fails] =
        ["enabled", "usage", "beacon", "mailbox_fails"].map(|name| json[name] == true);
    port.counters.ticks = number(&json["rtc"]);
    [port.counters.rx_bytes, port.counters.tx_bytes] =
        ["rx_flits", "tx_flits"].map(|name| number::<u64>(&json[name]).saturating_mul(8));
    port
}

fn status(json: &Value) -> PortStatus {
    let has = |flag: &str| list(&json["flags"]).any(|listed| listed == flag);
    let mut s = PortStatus::default();
    s.health = number::<u8>(&json["health"]).into();
    [s.low_quality, s.reduced_width, s.reduced_rate] = ["lqi", "lwd", "rate"].map(has);
    [s.failed, s.isolated, s.flapping, s.link_down, s.did_not_train] =
        ["failed", "isolated", "flapping", "link_down", "did_not_train"].map(has);
    s
}

fn properties(json: &Value) -> PortProperties {
    let info = &json["portinfo"];
    let byte = |name: &str| number::<u8>(json.get(name).unwrap_or(&info[name]));
    let choices = |name| ["supported", "enabled", "active"].map(|c| byte(&format!("{name}_{c}")));
    let mut p = PortProperties::default();
    (p.number, p.port_type) = (byte("number"), byte("type").into());
    (p.manager_state, p.routed) = (byte("pm_state").into(), byte("routed") == 1);
    p.logical_state = byte("logical_state").into();
    p.physical_state = byte("physical_state").into();
    p.link_mode = byte("port_link_mode_active").into();
    [p.fid, p.link_down_count, p.error_action, p.link_quality_change_count] =
        ["fid", "link_down_count", "port_error_action", "lqi_change_count"]
            .map(|name| number(&info[name]));
    p.neighbor_guid = number(&info["neighbor_guid"]);
    [p.neighbor_port, p.neighbor_link_down_reason, p.neighbor_mtu] =
        ["neighbor_port_number", "neighbor_link_down_reason", "neighbor_mtu"].map(byte);
    [p.head_of_queue_lifetime, p.virtual_lane_capability, p.operational_virtual_lanes] =
        ["h_o_q_lifetime", "vl_cap", "operational_vls"].map(byte);
    [p.crc_mode_supported, p.crc_mode_enabled, p.crc_mode_active] = choices("crc_mode");
    [p.width_supported, p.width_enabled, p.width_active] = choices("link_width");
    [p.speed_supported, p.speed_enabled, p.speed_active] = choices("link_speed");
    p.width_downgrade_rx = byte("link_width_downgrade_rx_active");
    p.width_downgrade_tx = byte("link_width_downgrade_tx_active");
    [p.link_init_reason, p.link_down_reason, p.offline_disabled_reason] =
        ["link_init_reason", "link_down_reason", "offline_disabled_reason"].map(byte);
    (p.neighbor_normal, p.link_quality) = (byte("neighbor_normal") == 1, byte("link_quality"));
    (p.max_bit_rate, p.active_bit_rate) = (bit_rate(p.speed_enabled), bit_rate(p.speed_active));
    p
}

/// The driver's table, by the highest bit.
fn bit_rate(speeds: u8) -> u64 {
    let rates = [12_500_000_000, 25_781_250_000, 53_125_000_000, 90_000_000_000];
    speeds.checked_ilog2().and_then(|bit| rates.get(bit as usize).copied()).unwrap_or(0)
}
