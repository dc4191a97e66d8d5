//! Devices and ports, as they are typed and as they stand in JSON.

use std::time::Duration;

use accelwire_core::iaf::health::PortCondition;
use accelwire_core::iaf::wire::{FabricId, PortId, SubdeviceId};
use serde_json::{Value, json};

/// In hexadecimal as tables show it, or in decimal as JSON does.
pub fn fabric_id(text: &str) -> Result<FabricId, &'static str> {
    let parsed = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.map(FabricId).map_err(|_| "a fabric id is a 32-bit number, such as 0x10000 or 65536")
}

pub fn port(text: &str) -> Result<PortId, &'static str> {
    const FORM: &str = "a port is FABRIC_ID.SUBDEVICE.PORT, such as 0x10000.0.1";
    let [id, subdevice, number] = text.split('.').collect::<Vec<_>>()[..] else { return Err(FORM) };
    Ok(fabric_id(id)?.subdevice(byte(subdevice)?).port(byte(number)?))
}

pub fn subdevice(text: &str) -> Result<SubdeviceId, &'static str> {
    let (id, index) =
        text.split_once('.').ok_or("a subdevice is FABRIC_ID.INDEX, such as 0x10000.1")?;
    Ok(fabric_id(id)?.subdevice(byte(index)?))
}

fn byte(text: &str) -> Result<u8, &'static str> {
    text.parse().map_err(|_| "subdevices and ports count from 0 to 255")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

pub fn port_json(port: PortId) -> Value {
    json!({ "fabric_id": port.fabric_id.0, "subdevice": port.subdevice, "port": port.number })
}

pub fn subdevice_json(subdevice: SubdeviceId) -> Value {
    json!({ "fabric_id": subdevice.fabric_id.0, "subdevice": subdevice.index })
}

pub fn condition_json(condition: PortCondition) -> Value {
    let causes = Vec::from_iter(condition.causes());
    json!({ "health": condition.status.health.name(), "causes": causes, "routed": condition.routed })
}

/// An object of this type about a port, with the fields of the object `details`.
pub fn about(kind: &str, port: PortId, details: Value) -> Value {
    merged([json!({ "type": kind }), port_json(port), details])
}

/// One object with the fields of those parts that are objects.
pub fn merged<const N: usize>(parts: [Value; N]) -> Value {
    parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}
