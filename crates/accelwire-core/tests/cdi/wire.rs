//! The formats, against the SDK's own bytes.

use accelwire_core::cdi::wire::{
    self, Avm, AvmConfig, Body, Command, Datagram, Error, Frame, Gid, Layout, Metadata, Packet,
    PacketKind, Position, Version,
};
use accelwire_testkit::cdi::recording::{Line, names, scenario, transmitted};
use accelwire_testkit::cdi::script::{Script, encoded, framed};
use accelwire_testkit::cdi::{RX, TX};
use serde_json::{Value, json};

fn lines_of_kind(kind: &str) -> Vec<Line> {
    names().iter().flat_map(|name| scenario(name)).filter(|line| line.is("kind", kind)).collect()
}

/// Each field that the recording lists, but for those in `skipped`, has the value in `ours`.
fn assert_fields(listed: &Value, ours: &Value, skipped: &[&str]) {
    for (key, value) in listed.as_object().unwrap() {
        assert!(skipped.contains(&key.as_str()) || ours[key] == *value, "{key}: {listed} {ours}");
    }
}

#[test]
fn every_recorded_datagram_decodes_to_its_fields_and_encodes_back() {
    let (mut valid, mut refused) = (0, Vec::new());
    for line in lines_of_kind("control") {
        let bytes = line.bytes();
        let datagram = match Datagram::decode(&bytes) {
            Ok(datagram) => datagram,
            Err(error) => {
                refused.push(format!("{error:?}"));
                continue;
            }
        };
        let Version { version, major, probe } = datagram.version;
        let mut ours = json!({
            "layout": if datagram.version.layout() == Layout::V1 { 1 } else { 2 },
            "version": [version, major, probe],
            "senders_ip": str::from_utf8(&datagram.senders_ip).unwrap(),
            "gid": hex::encode(datagram.gid.0),
            "stream_name": str::from_utf8(&datagram.stream_name).unwrap(),
            "stream_id": datagram.stream_id,
            "control_port": datagram.control_port,
            "packet_num": datagram.number,
            "checksum_ok": true,
        });
        match datagram.body {
            Body::Command { command, requires_ack } => {
                (ours["command"], ours["requires_ack"]) =
                    (format!("{command:?}").into(), requires_ack.into());
            }
            Body::Ack { command, number } => {
                (ours["command"], ours["ack_packet_num"]) = ("Ack".into(), number.into());
                ours["ack_command"] = format!("{command:?}").into();
            }
        }
        assert_fields(&line.0["decoded"], &ours, &["checksum"]);
        assert_eq!(encoded(&datagram), bytes);
        valid += 1;
    }
    assert_eq!(valid, 759);
    let unknown = r#"Unknown { field: "command", value: 6 }"#;
    let too_long = "Length { length: 249 }";
    let expected =
        ["Checksum", too_long, "Truncated", "Truncated", unknown, unknown, "RefusedVersion"];
    assert_eq!(refused, expected);
}

fn check_packet(bytes: &[u8], listed: &Value) {
    let layout = if listed["layout"] == 1 { Layout::V1 } else { Layout::V2 };
    let packet = Packet::decode(bytes, layout).unwrap();
    let mut ours = match &packet.position {
        Position::First { total_size, metadata } => json!({
            "total_size": total_size,
            "max_latency_us": metadata.max_latency_us,
            "ptp_seconds": metadata.ptp_seconds,
            "ptp_nanoseconds": metadata.ptp_nanoseconds,
            "user_data": metadata.user_data,
            "extra_size": metadata.extra.len(),
            "tx_start_us": metadata.tx_start_us,
        }),
        Position::Offset(offset) => json!({ "offset": offset }),
        Position::Unstated => json!({}),
    };
    (ours["type"], ours["sequence"]) = ((packet.kind as u8).into(), packet.sequence.into());
    (ours["payload_num"], ours["packet_id"]) = (packet.payload_number.into(), packet.id.into());
    ours["data_len"] = packet.data.len().into();
    ours["data_start"] = (bytes.len() - packet.data.len()).into();
    assert_fields(listed, &ours, &["layout"]);

    let mut again = Vec::new();
    packet.encode(layout, &mut again).unwrap();
    assert_eq!(again, bytes);
    assert_eq!(wire::is_probe(bytes), packet.kind == PacketKind::Probe);
    if packet.kind == PacketKind::Probe && packet.sequence > 0 {
        again.clear();
        wire::encode_probe(packet.sequence, layout, &mut again);
        assert_eq!(again, bytes);
    }
}

#[test]
fn every_recorded_frame_and_packet_decodes_to_its_fields_and_encodes_back() {
    let (frames, datagrams) = (lines_of_kind("fabric"), lines_of_kind("data"));
    assert!(frames.len() > 50 && datagrams.len() > 15);
    for line in frames {
        let (mut bytes, listed) = (line.bytes(), &line.0["decoded"]);
        // "More to come" is only a hint, and is not kept.
        bytes[13] &= !0x04;
        assert_eq!(Frame::length(&bytes, 8961), Ok(Some(bytes.len())));
        let frame = Frame::decode(&bytes).unwrap();
        match frame {
            Frame::Hello { gid } => assert!(listed["op"] == "hello" && gid.socket_addr().is_some()),
            Frame::Complete { id } => assert_eq!(listed["completes_id"], id),
            Frame::Send { id, wants_completion, message } => {
                assert!(listed["id"] == id && wants_completion);
                check_packet(message, &listed["packet"]);
            }
        }
        let mut again = Vec::new();
        frame.encode(&mut again);
        assert_eq!(again, bytes);
    }
    datagrams.iter().for_each(|line| check_packet(&line.bytes(), &line.0["decoded"]));
}

#[test]
fn recorded_avm_extra_data_decodes_and_encodes_back() {
    let mut configs = Vec::new();
    for line in transmitted("socket-adapter-avm", "data") {
        let position = Packet::decode(&line.bytes(), Layout::V1).unwrap().position;
        let Position::First { metadata, .. } = position else { continue };
        let avm = Avm::decode(&metadata.extra).unwrap();
        let mut again = Vec::new();
        avm.encode(&mut again).unwrap();
        assert_eq!((avm.stream_id, again), (7, metadata.extra));
        configs.push(avm.config.map(|config| config.uri));
    }
    assert_eq!(configs, [Some("https://example.org/profile".into()), None, None]);
}

#[test]
fn avm_lengths_and_text_are_checked() {
    let encode = |uri: &str, size| {
        let config = Some(AvmConfig { uri: uri.into(), data: vec![1; size] });
        let mut out = Vec::new();
        Avm { stream_id: 1, config }.encode(&mut out).map(|()| out)
    };
    assert!(matches!(encode("u", 1025), Err(Error::TooLong { limit: 1024, .. })));
    assert!(matches!(encode(&"u".repeat(257), 0), Err(Error::TooLong { limit: 256, .. })));
    assert_eq!(encode("u\0v", 0), Err(Error::Uri));
    assert!(matches!(Avm::decode(&[0; 58]), Err(Error::Length { length: 58, .. })));

    let mut bytes = encode(&"u".repeat(256), 1024).unwrap();
    assert!(Avm::decode(&bytes).is_ok());
    bytes[1289] = 0x80;
    assert!(matches!(Avm::decode(&bytes), Err(Error::TooLong { .. })));
    bytes[2] = 0xff;
    assert_eq!(Avm::decode(&bytes), Err(Error::Uri));
}

#[test]
fn no_flipped_bit_and_no_cut_passes_for_a_datagram() {
    for version in [Version::new(1, 0, 5), Version::LATEST] {
        let bytes = Script { version, ..Script::new(TX) }.command(Command::Reset);
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(
                Datagram::decode(&damaged).is_err() && Datagram::decode(&bytes[..bit / 8]).is_err()
            );
        }
    }
}

#[test]
fn text_fields_end_at_a_nul_or_at_their_size() {
    let mut datagram = Datagram::decode(&Script::new(TX).command(Command::Ping)).unwrap();
    (datagram.senders_ip, datagram.stream_name) = (b"1.2.3.4\0old".to_vec(), vec![b'n'; 200]);
    let decoded = Datagram::decode(&encoded(&datagram)).unwrap();
    assert_eq!((decoded.senders_ip, decoded.stream_name), (b"1.2.3.4".to_vec(), vec![b'n'; 138]));
}

#[test]
fn negotiation_gives_the_true_minimum() {
    let agreed = |a, b, c| Version::LATEST.negotiate(Version::new(a, b, c)).to_string();
    let releases =
        [agreed(1, 0, 0), agreed(1, 0, 2), agreed(2, 0, 3), agreed(2, 1, 4), agreed(2, 2, 5)];
    assert_eq!(releases, ["1.0.0", "1.0.2", "2.0.3", "2.1.4", "2.2.5"]);
    assert_eq!([agreed(2, 3, 9), agreed(2, 9, 1), agreed(3, 0, 0)], ["2.3.5"; 3]);
    assert_eq!(agreed(2, 2, 9), "2.2.5");
}

#[test]
fn packet_lengths_and_types_are_checked() {
    let first = |extra| Packet {
        kind: PacketKind::Data,
        sequence: 0,
        payload_number: 0,
        id: 0,
        position: Position::First {
            total_size: 0,
            metadata: Metadata { extra, ..Metadata::default() },
        },
        data: &[],
    };
    let mut bytes = Vec::new();
    assert!(matches!(
        first(vec![0; 1291]).encode(Layout::V1, &mut bytes),
        Err(Error::TooLong { .. })
    ));
    first(vec![0; 1290]).encode(Layout::V1, &mut bytes).unwrap();
    for length in 0..bytes.len() {
        assert_eq!(Packet::decode(&bytes[..length], Layout::V1), Err(Error::Truncated));
    }
    bytes.resize(70_000, 0);
    bytes[32..34].fill(0xff);
    assert!(matches!(
        Packet::decode(&bytes, Layout::V1),
        Err(Error::TooLong { length: 65535, .. })
    ));
    bytes[0] = 4;
    assert!(matches!(Packet::decode(&bytes, Layout::V1), Err(Error::Unknown { value: 4, .. })));
}

#[test]
fn frames_are_checked() {
    let frame = framed([[0; 100]]);
    assert_eq!(Frame::length(&frame[..23], 100), Ok(None));
    assert!(matches!(Frame::length(&frame, 99), Err(Error::Length { length: 124, .. })));
    assert!(matches!(Frame::decode(&frame[..123]), Err(Error::Length { .. })));
    let changed = |at: usize, byte| [&frame[..at], &[byte], &frame[at + 1..]].concat();
    assert!(matches!(Frame::length(&changed(23, 23), 100), Err(Error::Length { .. })));
    assert!(matches!(Frame::length(&changed(16, 0xff), 100), Err(Error::Length { .. })));
    assert!(matches!(Frame::length(&changed(0, 3), 100), Err(Error::Unknown { value: 3, .. })));
    assert!(matches!(Frame::decode(&changed(1, 9)), Err(Error::Unknown { value: 9, .. })));
}

#[test]
fn probes_of_old_releases_and_of_efa_are_recognised() {
    let mut probe = Vec::new();
    wire::encode_probe(0, Layout::V1, &mut probe);
    assert!(wire::is_probe(&probe) && wire::is_probe(&probe[..1024 - 176]));
    assert!(wire::is_probe(&[&[0, 0], &probe[..]].concat()));
    assert!(wire::is_probe(&[]), "those of SDK 2.2.0 are empty");
    assert!(!wire::is_probe(&probe[..1]) && !wire::is_probe(&[0x41; 1024]));
    probe[1023] = 0;
    assert!(!wire::is_probe(&probe));
}

#[test]
fn only_a_sockets_gid_has_an_address() {
    assert_eq!(Gid::from(RX).0[..8], [2, 0, 0x13, 0x88, 127, 0, 0, 1]);
    assert_eq!(Gid::from(RX).socket_addr(), Some(RX));
    assert_eq!(Gid::default().socket_addr().or(Gid([0xfe; 32]).socket_addr()), None);
}
