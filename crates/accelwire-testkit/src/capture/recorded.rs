//! The real captures. They are read here with none of the code under test.

use std::net::{IpAddr, SocketAddr};

use super::{Packet, Sent};
use crate::{recording, recording_json, recording_path};

const LISTING: &str = ".expected.json.gz";
const COOKED_V2: u32 = 276;

/// The name of every capture, such as `v41-large`.
pub fn names() -> Vec<String> {
    let files = recording_path("capture").read_dir().expect("the recordings are there").flatten();
    let mut names: Vec<_> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(LISTING)?.to_owned()))
        .collect();
    names.sort();
    names
}

/// What [`recording`] calls a capture.
pub fn file_name(name: &str) -> String {
    format!("capture/{name}.{}.gz", if name == "v50-comms" { "pcapng" } else { "pcap" })
}

/// What the program says that it sent, sorted.
pub fn listed(name: &str) -> Vec<Sent> {
    let listing = recording_json(&format!("capture/{name}{LISTING}"));
    let entries = listing["messages"].as_array().expect("it lists messages");
    let mut sent: Vec<_> = entries.iter().map(Sent::from_json).collect();
    sent.sort_unstable();
    sent
}

/// The packets of a capture that is in the pcap format.
pub fn packets(name: &str) -> Vec<Packet> {
    let file = recording(&file_name(name));
    let word = |at: usize| u32::from_le_bytes(array(&file[at..]));
    assert_eq!(word(0), 0xa1b2_c3d4);
    let link_header_len = if word(20) == COOKED_V2 { 20 } else { 14 };
    let (mut at, mut packets) = (24, Vec::new());
    while at < file.len() {
        let time = u64::from(word(at)) * 1_000_000_000 + u64::from(word(at + 4)) * 1000;
        let end = at + 16 + word(at + 8) as usize;
        packets.push(packet(time, &file[at + 16 + link_header_len..end]));
        at = end;
    }
    packets
}

fn packet(time: u64, ip: &[u8]) -> Packet {
    let (from, to, tcp): (IpAddr, IpAddr, _) = match ip[0] {
        0x45 => (array::<4>(&ip[12..]).into(), array::<4>(&ip[16..]).into(), &ip[20..]),
        _ => (array::<16>(&ip[8..]).into(), array::<16>(&ip[24..]).into(), &ip[40..]),
    };
    Packet {
        time,
        from: SocketAddr::new(from, u16::from_be_bytes(array(tcp))),
        to: SocketAddr::new(to, u16::from_be_bytes(array(&tcp[2..]))),
        sequence: u32::from_be_bytes(array(&tcp[4..])),
        acknowledged: u32::from_be_bytes(array(&tcp[8..])),
        flags: tcp[13],
        payload: tcp[usize::from(tcp[12] >> 4) * 4..].to_vec(),
    }
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the recording is whole")
}
