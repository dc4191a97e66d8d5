//! The SDK's recorded scenarios.

use std::net::{Ipv4Addr, SocketAddrV4};

use accelwire_core::Time;
use serde_json::Value;

/// One line of a scenario.
#[derive(Clone, Debug)]
pub struct Line(pub Value);

impl Line {
    /// When it happened.
    pub fn time(&self) -> Time {
        Time((self.0["t_ms"].as_f64().expect("every line has a time") * 1e6) as u64)
    }

    /// Whether the field `key` holds the text `value`.
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.0[key] == value
    }

    /// The datagram or frame.
    pub fn bytes(&self) -> Vec<u8> {
        hex::decode(self.0["hex"].as_str().expect("the line is traffic")).expect("it is hex")
    }

    /// Where that came from.
    pub fn source(&self) -> SocketAddrV4 {
        let port = self.0["src_port"].as_u64().expect("the line is traffic");
        SocketAddrV4::new(Ipv4Addr::LOCALHOST, port as u16)
    }
}

/// The names of all scenarios, in order.
pub fn names() -> Vec<String> {
    let files = std::fs::read_dir(crate::recording_path("cdi")).expect("the recordings are there");
    let name = |file: std::fs::DirEntry| {
        Some(file.file_name().to_str()?.strip_suffix(".jsonl.gz")?.to_owned())
    };
    let mut names: Vec<String> = files.flatten().filter_map(name).collect();
    names.sort();
    names
}

/// A scenario's lines.
pub fn scenario(name: &str) -> Vec<Line> {
    let bytes = crate::recording(&format!("cdi/{name}.jsonl.gz"));
    let lines = serde_json::Deserializer::from_slice(&bytes).into_iter();
    lines.map(|line| Line(line.expect("it is JSON"))).collect()
}

/// Its lines of one `kind` that went from the transmitter to the receiver.
pub fn transmitted(name: &str, kind: &str) -> Vec<Line> {
    let mut lines = scenario(name);
    lines.retain(|line| line.is("kind", kind) && line.is("direction", "tx->rx"));
    lines
}
