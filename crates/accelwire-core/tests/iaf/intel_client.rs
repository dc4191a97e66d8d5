//! Our client makes the calls that Intel's made, and must return what it returned.

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::{Error, Event};
use accelwire_core::iaf::wire::{
    Counters, FabricId, PortId, PortSet, Ports, Refusal, Reply, Request, Speed,
};
use accelwire_testkit::iaf::{Pair, client_vectors, number, recorded_topology};
use serde_json::{Value, json};

use crate::{FIRST, ask, list};

#[test]
fn every_call_gives_what_intels_client_gave() {
    let mut pair = Pair::new(recorded_topology());
    for vector in client_vectors() {
        // Our types cannot name subdevice 256, which Intel's client takes for subdevice 0.
        if vector.name == "quirk_attach_id_truncated" {
            continue;
        }
        pair.emulator.faults_mut().unprivileged = vector.json["privileged"] == false;
        let args = vector.json["args"].as_array().unwrap();
        let ours = call(&mut pair, vector.json["method"].as_str().unwrap(), args);
        let expected = match vector.json["client_result"].as_str().unwrap() {
            "ZE_RESULT_SUCCESS" => Ok(vector.json["client_output"].clone()),
            "ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS" => Err(Error::PermissionDenied),
            _ => Err(error_behind_unknown(vector.name)),
        };
        assert_eq!(ours, expected, "{}", vector.name);
    }
}

fn error_behind_unknown(vector: &str) -> Error {
    Error::from(match vector {
        "err_firmware_not_running" => return Error::NotReady,
        "err_unknown_fabric_id" => Refusal::UnknownFabricId,
        "err_sd_out_of_range" => Refusal::SubdeviceRange,
        "err_bridge_port" | "err_port_zero" => Refusal::PortRange,
        "err_mailbox" | "multi_throughput_one_bad" => Refusal::Mailbox,
        "err_again_initialising" | "err_again_disable_while_mapped" => Refusal::Again,
        other => panic!("{other}"),
    })
}

fn port(args: &[Value]) -> PortId {
    let byte = |index: usize| args.get(index).map_or(0, number);
    FabricId(args.first().map_or(0, number)).subdevice(byte(1)).port(byte(2))
}

fn call(pair: &mut Pair, method: &str, args: &[Value]) -> Result<Value, Error> {
    match method {
        "getPorts" => return get_ports(pair),
        "getMultiPortThroughPut" => return multi_throughput(pair, args),
        _ => {}
    }
    let port = port(args);
    let (id, set, ports) =
        (port.subdevice_id(), PortSet::one(port.number), Ports::one(port.number));
    let request = match method {
        "deviceEnum" => Request::Devices,
        "routingGenQuery" => Request::Generation,
        "remRequest" => Request::Sweep,
        "fabricDeviceProperties" => Request::DeviceProperties(port.fabric_id),
        "subdevicePropertiesGet" => Request::SubdeviceProperties(id),
        "fPortStatusQuery" => Request::Status(id, ports),
        "fportProperties" => Request::PortProperties(id, ports),
        "getThroughput" => Request::Counters(port),
        "portStateQuery" => Request::Enabled(id, ports),
        "portEnable" => Request::Enable(id, set),
        "portDisable" => Request::Disable(id, set),
        "portUsageEnable" => Request::UsageEnable(id, set),
        "portUsageDisable" => Request::UsageDisable(id, set),
        "portBeaconStateQuery" => Request::Beacon(id, ports),
        "portBeaconEnable" => Request::BeaconEnable(id, ports),
        "portBeaconDisable" => Request::BeaconDisable(id, ports),
        other => panic!("{other}"),
    };
    ask(pair, request).map(output)
}

fn output(reply: Reply) -> Value {
    match reply {
        Reply::Accepted => json!({}),
        Reply::Devices(all) => {
            json!({ "fabricIds": all.iter().map(|d| d.id.0).collect::<Vec<_>>() })
        }
        Reply::Generation(g) => json!({ "start": g.start, "end": g.end }),
        Reply::DeviceProperties(d) => json!({ "numSubdevices": d.subdevice_count }),
        Reply::SubdeviceProperties(s) => {
            json!({ "guid": hex(s.guid), "ports": s.connected_ports().collect::<Vec<_>>() })
        }
        Reply::States(ports) => json!({ "enabled": ports[0].on }),
        Reply::Counters(c) => counters(c),
        Reply::Status(ports) => {
            let (s, n) = (ports[0], u8::from);
            json!({
                "healthStatus": u8::from(s.health), "lqi": n(s.low_quality),
                "lwd": n(s.reduced_width), "rate": n(s.reduced_rate), "failed": n(s.failed),
                "isolated": n(s.isolated), "flapping": n(s.flapping), "linkDown": n(s.link_down),
                "didNotTrain": n(s.did_not_train),
            })
        }
        Reply::PortProperties(ports) => {
            let p = &ports[0];
            json!({
                "neighborGuid": hex(p.neighbor_guid), "neighborPortNumber": p.neighbor_port,
                "maxRxSpeed": speed(p.max_speed()), "maxTxSpeed": speed(p.max_speed()),
                "rxSpeed": speed(p.rx_speed()), "txSpeed": speed(p.tx_speed()),
            })
        }
        other => panic!("{other:?}"),
    }
}

fn get_ports(pair: &mut Pair) -> Result<Value, Error> {
    let listing = list(pair, Some(FIRST))?;
    let ports = listing.ports.iter().map(|port| {
        let max = speed(port.properties.max_speed());
        json!({
            "portId": port_id(port.id), "model": "XeLink", "maxRxSpeed": max, "maxTxSpeed": max,
            "onSubdevice": listing.devices[0].properties.subdevice_count > 1,
        })
    });
    Ok(json!({ "ports": ports.collect::<Vec<_>>() }))
}

fn multi_throughput(pair: &mut Pair, args: &[Value]) -> Result<Value, Error> {
    pair.client.submit(Call::throughput(&args.chunks(3).map(port).collect::<Vec<_>>()));
    let Some(Event::Throughput { result, .. }) = pair.next_event() else { panic!() };
    let ports = result?.into_iter().map(|sample| {
        let mut entry = counters(sample.counters?);
        entry["portId"] = port_id(sample.port);
        Ok(entry)
    });
    Ok(json!({ "ports": ports.collect::<Result<Vec<_>, Error>>()? }))
}

fn counters(c: Counters) -> Value {
    assert_ne!(c.ticks, 0, "we keep the timestamp that Intel's client drops");
    json!({ "timestamp": hex(0), "rxCounter": hex(c.rx_bytes), "txCounter": hex(c.tx_bytes) })
}

fn speed(speed: Speed) -> Value {
    let or_minus_one = |value: Option<u64>| value.map_or(-1, u64::cast_signed);
    let width = or_minus_one(speed.width.map(Into::into));
    json!({ "bitRate": or_minus_one(speed.bit_rate), "width": width })
}

fn port_id(port: PortId) -> Value {
    json!([port.fabric_id.0, port.subdevice, port.number])
}

fn hex(value: u64) -> String {
    format!("{value:#018x}")
}
