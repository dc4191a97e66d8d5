//! Every recorded reply against the values listed for it, and every recorded request rebuilt.

use std::collections::BTreeSet;

use accelwire_core::iaf::wire::{
    Counters, DeviceProperties, PortProperties, PortStatus, Refusal, Reply, Request,
    SubdeviceProperties,
};
use accelwire_core::netlink::wire::{Attributes, Generic, Message, control, write_attributes};
use accelwire_testkit::iaf::{client_vectors, messages, raw_vectors};
use serde_json::{Value, json};

const CONTEXT: u16 = 2;

/// The driver's attribute names, each with the field that should hold its value.
macro_rules! named {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$(json!([stringify!($name), $value])),*] };
}

fn hex(value: u64) -> String {
    format!("{value:#018x}")
}

fn byte(value: impl Into<u8>) -> u8 {
    value.into()
}

fn nests<T>(name: &str, items: &[T], fields: impl Fn(&T) -> Vec<Value>) -> Vec<Value> {
    items.iter().map(|item| json!([name, fields(item)])).collect()
}

fn device(d: &DeviceProperties) -> Vec<Value> {
    named!(DEV_NAME: d.name, PARENT_DEV_NAME: d.pci_address, PCI_SLOT_NUM: d.pci_slot,
        SOCKET_ID: d.socket_id, VERSION: d.version, PRODUCT_TYPE: byte(d.product),
        SUBDEVICE_COUNT: d.subdevice_count)
}

fn subdevice(s: &SubdeviceProperties) -> Vec<Value> {
    let mut all = named!(GUID: hex(s.guid), EXTENDED_PORT_COUNT: s.extended_port_count,
        FABRIC_PORT_COUNT: s.fabric_port_count, SWITCH_LIFETIME: s.switch_lifetime,
        ROUTING_MODE_SUPPORTED: s.routing_mode_supported,
        ROUTING_MODE_ENABLED: s.routing_mode_enabled,
        EHHANCED_PORT_0_PRESENT: byte(s.enhanced_port_0));
    all.extend(nests(
        "FABRIC_PORT",
        &s.ports,
        |port| named!(FABRIC_PORT_NUMBER: port.number, FABRIC_PORT_TYPE: byte(port.port_type)),
    ));
    all.extend(s.bridge_ports.iter().flat_map(|number| named!(BRIDGE_PORT_NUMBER: number)));
    all
}

fn status(s: &PortStatus) -> Vec<Value> {
    let flags = named!(FPORT_ISSUE_LQI: s.low_quality, FPORT_ISSUE_LWD: s.reduced_width,
        FPORT_ISSUE_RATE: s.reduced_rate, FPORT_ERROR_FAILED: s.failed,
        FPORT_ERROR_ISOLATED: s.isolated, FPORT_ERROR_FLAPPING: s.flapping,
        FPORT_ERROR_LINK_DOWN: s.link_down, FPORT_ERROR_DID_NOT_TRAIN: s.did_not_train);
    let mut all = named!(FABRIC_PORT_NUMBER: s.number, FPORT_HEALTH: byte(s.health));
    all.extend(flags.iter().filter(|flag| flag[1] == true).map(|flag| json!([flag[0], 1])));
    all
}

fn properties(p: &PortProperties) -> Vec<Value> {
    named!(FABRIC_PORT_NUMBER: p.number, FABRIC_PORT_TYPE: byte(p.port_type),
        FPORT_PM_PORT_STATE: byte(p.manager_state), FPORT_ROUTED: byte(p.routed),
        FPORT_LOGICAL_STATE: byte(p.logical_state), FPORT_PHYSICAL_STATE: byte(p.physical_state),
        FPORT_FID: p.fid, FPORT_LINK_DOWN_COUNT: p.link_down_count,
        FPORT_NEIGHBOR_GUID: hex(p.neighbor_guid), FPORT_PORT_ERROR_ACTION: p.error_action,
        FPORT_NEIGHBOR_PORT_NUMBER: p.neighbor_port, FPORT_PORT_LINK_MODE_ACTIVE: byte(p.link_mode),
        FPORT_NEIGHBOR_LINK_DOWN_REASON: p.neighbor_link_down_reason,
        FPORT_H_O_Q_LIFETIME: p.head_of_queue_lifetime, FPORT_VL_CAP: p.virtual_lane_capability,
        FPORT_OPERATIONAL_VLS: p.operational_virtual_lanes, FPORT_NEIGHBOR_MTU: p.neighbor_mtu,
        FPORT_LTP_CRC_MODE_SUPPORTED: p.crc_mode_supported,
        FPORT_LTP_CRC_MODE_ENABLED: p.crc_mode_enabled,
        FPORT_LTP_CRC_MODE_ACTIVE: p.crc_mode_active,
        FPORT_LINK_WIDTH_SUPPORTED: p.width_supported, FPORT_LINK_WIDTH_ENABLED: p.width_enabled,
        FPORT_LINK_WIDTH_ACTIVE: p.width_active, FPORT_LINK_SPEED_SUPPORTED: p.speed_supported,
        FPORT_LINK_SPEED_ENABLED: p.speed_enabled, FPORT_LINK_SPEED_ACTIVE: p.speed_active,
        FPORT_LINK_WIDTH_DOWNGRADE_RX_ACTIVE: p.width_downgrade_rx,
        FPORT_LINK_WIDTH_DOWNGRADE_TX_ACTIVE: p.width_downgrade_tx,
        FPORT_LINK_INIT_REASON: p.link_init_reason, FPORT_LINK_DOWN_REASON: p.link_down_reason,
        FPORT_LQI_OFFLINE_DISABLED_REASON: p.offline_disabled_reason,
        FPORT_LQI_NEIGHBOR_NORMAL: byte(p.neighbor_normal),
        FPORT_LINK_QUALITY_INDICATOR: p.link_quality, FPORT_BPS_LINK_SPEED_MAX: hex(p.max_bit_rate),
        FPORT_BPS_LINK_SPEED_ACTIVE: hex(p.active_bit_rate),
        FPORT_LQI_CHANGE_COUNT: p.link_quality_change_count)
}

fn counters(c: &Counters) -> Vec<Value> {
    named!(TIMESTAMP: hex(c.ticks), FPORT_RX_BYTES: hex(c.rx_bytes),
        FPORT_TX_BYTES: hex(c.tx_bytes))
}

fn data(reply: &Reply) -> Vec<Value> {
    match reply {
        Reply::Devices(devices) => {
            let entries = nests("FABRIC_DEVICE", devices, |d| {
                [named!(FABRIC_ID: d.id.0), device(&d.properties)].concat()
            });
            [entries, named!(ENTRIES: devices.len())].concat()
        }
        Reply::States(ports) => nests(
            "FABRIC_PORT",
            ports,
            |port| named!(FABRIC_PORT_NUMBER: port.number, ENABLED_STATE: byte(port.on)),
        ),
        Reply::Generation(g) => named!(ROUTING_GEN_START: g.start, ROUTING_GEN_END: g.end),
        Reply::DeviceProperties(d) => device(d),
        Reply::SubdeviceProperties(s) => subdevice(s),
        Reply::Status(ports) => nests("FABRIC_PORT", ports, status),
        Reply::TrapCounts(t) => named!(SUB_DEVICE_TRAP_COUNT: hex(t.total),
            SUB_DEVICE_PORT_STATE_CHANGE_TRAP_COUNT: hex(t.port_state_change),
            SUB_DEVICE_PORT_LWD_TRAP_COUNT: hex(t.link_width_degrade),
            SUB_DEVICE_PORT_LQI_TRAP_COUNT: hex(t.link_quality),
            SUB_DEVICE_QSFP_MGR_FAULT_TRAP_COUNT: hex(t.qsfp_fault),
            SUB_DEVICE_QSFP_MGR_PORT_PRESENT_TRAP_COUNT: hex(t.qsfp_present)),
        Reply::PortProperties(ports) => nests("FABRIC_PORT", ports, properties),
        Reply::Counters(c) => counters(c),
        Reply::Throughput(entries) => nests("FABRIC_PORT_THROUGHPUT", entries, |e| {
            let port = named!(FABRIC_ID: e.port.fabric_id.0, SD_INDEX: e.port.subdevice,
                FABRIC_PORT_NUMBER: e.port.number);
            [port, counters(&e.counters)].concat()
        }),
        _ => vec![],
    }
}

fn typed(message: &Message<'_>) -> Option<Request> {
    let generic = Generic::decode(message.payload).unwrap();
    Request::decode(generic.command, generic.attributes()).ok()
}

#[test]
fn every_recorded_reply_decodes_to_its_listed_values() {
    let vectors: Vec<_> = client_vectors().into_iter().chain(raw_vectors()).collect();
    let mut commands = BTreeSet::new();
    for vector in &vectors {
        for exchange in &vector.exchanges {
            let requests = messages(&exchange.request);
            let answers = exchange.answers.iter().flat_map(|answer| messages(answer));
            for (answer, listed) in
                answers.zip(&exchange.listed).filter(|(a, _)| a.kind > control::ID)
            {
                let request = requests.iter().find(|request| request.seq == answer.seq).unwrap();
                // What our types cannot ask got a reply with no data.
                let request = typed(request).unwrap_or(Request::Sweep);
                let generic = Generic::decode(answer.payload).unwrap();
                let reply = Reply::decode(&request, generic.attributes()).unwrap();
                let result = if let Reply::Refused(refusal) = reply { byte(refusal) } else { 0 };
                let ours =
                    [data(&reply), named!(CMD_OP_RESULT: result, CMD_OP_MSG_TYPE: 1)].concat();
                let listed = listed["attrs"].as_array().unwrap().iter();
                let listed: Vec<_> = listed.filter(|a| a[0] != "CMD_OP_CONTEXT").cloned().collect();
                assert_eq!(ours, listed, "{}", vector.name);
                commands.insert(generic.command);
            }
        }
    }
    assert_eq!((vectors.len(), commands.len()), (106, 20));
}

#[test]
fn intels_requests_are_rebuilt_byte_for_byte_but_for_the_context() {
    for exchange in client_vectors().iter().flat_map(|vector| &vector.exchanges) {
        let message = messages(&exchange.request)[0];
        let generic = Generic::decode(message.payload).unwrap();
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let request = typed(&message).unwrap();
        request.encode(&mut ours);
        let kept = generic.attributes().flatten().filter(|attribute| attribute.kind != CONTEXT);
        write_attributes(&mut theirs, |w| kept.for_each(|a| w.attribute(a))).unwrap();
        assert_eq!((request.command(), ours), (generic.command, theirs));
    }
}

#[test]
fn the_other_requests_are_rebuilt_unless_they_are_wrong_or_do_nothing() {
    let attributes = |bytes: &[u8]| -> BTreeSet<_> {
        let kept = Attributes::new(bytes).flatten().filter(|attribute| attribute.kind != CONTEXT);
        kept.map(|a| (a.kind, a.nested, a.payload.to_vec())).collect()
    };
    let mut left_out = Vec::new();
    for vector in raw_vectors().iter().filter(|vector| !vector.name.starts_with("err_")) {
        for message in
            messages(&vector.exchanges[0].request).iter().filter(|m| m.kind > control::ID)
        {
            let mut ours = Vec::new();
            typed(message).inspect(|request| request.encode(&mut ours));
            if attributes(&ours) != attributes(&message.payload[4..]) {
                left_out.push(vector.name);
            }
        }
    }
    // The batch has one request with an unknown command.
    assert_eq!(left_out, ["routed_no_ports", "disable_no_ports", "counts_two_ports", "batch"]);
}

#[test]
fn each_result_code_is_its_own_error() {
    let texts: BTreeSet<_> = (1..=15).map(|code| Refusal::from(code).to_string()).collect();
    assert_eq!(texts.len(), 15);
    assert!((1..=255).all(|code| byte(Refusal::from(code)) == code));
    assert!((1..=255).filter(|code| Refusal::from(*code).is_retryable()).eq([2, 3, 5]));
}
