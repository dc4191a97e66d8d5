//! Devices and ports, as they are typed and as they stand in JSON.

use std::time::Duration;

use accelwire_core::iaf::wire::{FabricId, PortId};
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
    let byte = |text: &str| text.parse().map_err(|_| "subdevices and ports count from 0 to 255");
    Ok(fabric_id(id)?.subdevice(byte(subdevice)?).port(byte(number)?))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

pub fn port_json(port: PortId) -> Value {
    json!({ "fabric_id": port.fabric_id.0, "subdevice": port.subdevice, "port": port.number })
}

/// An object of this type about a port, with the fields of the object `details`.
pub fn about(kind: &str, port: PortId, details: Value) -> Value {
    let parts = [json!({ "type": kind }), port_json(port), details];
    parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}
