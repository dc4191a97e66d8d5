//! The headers of both dialects, against recorded bytes.

use accelwire_core::ompi::wire::modex::{Address, Release};
use accelwire_core::ompi::wire::ob1::{self, Frame, Header, Layout};
use accelwire_core::ompi::wire::{ByteOrder, Error, Handle, ptl};
use accelwire_core::ompi::{Context, Name, Rank, Tag};
use accelwire_testkit::ompi::frames;
use accelwire_testkit::{recording, recording_json};
use serde_json::Value;

use crate::script::envelope;

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn ptl_header(fields: &Value) -> ptl::Header {
    let number = |name| fields[name].as_i64().unwrap();
    let handle = |name| {
        Handle(u64::from_le_bytes(bytes(fields[name].as_str().unwrap()).try_into().unwrap()))
    };
    let first = || ptl::First {
        ack_wanted: number("flags") == 1,
        context: Context::from(number("context") as u16),
        source: Rank(number("src") as u32),
        destination: Rank(number("dst") as u32),
        tag: Tag(number("tag") as i32),
        message_len: number("msg_length") as u64,
        sequence: number("seq") as u16,
        payload_len: number("frag_length") as u64,
        send: handle("src_ptr"),
    };
    let reply = || ptl::Reply {
        send: handle("src_ptr"),
        receive: handle("dst_match"),
        address: handle("dst_addr"),
        size: number("dst_size") as u64,
    };
    match number("type") {
        1 => ptl::Header::Match(first()),
        2 => ptl::Header::Rendezvous(first()),
        3 => ptl::Header::Frag {
            payload_len: number("frag_length") as u64,
            offset: number("frag_offset") as u64,
            send: handle("src_ptr"),
            receive: handle("dst_ptr"),
        },
        4 => ptl::Header::Ack(reply()),
        _ => ptl::Header::Nack(reply()),
    }
}

#[test]
fn the_ptl_agrees_with_the_2005_structs() {
    let vectors = recording_json("ompi/ptl-vectors.json");
    let headers = vectors["headers"].as_array().unwrap();
    assert_eq!(headers.len(), 16);
    for vector in headers {
        let order = if vector["byte_order"] == "big" { ByteOrder::Big } else { ByteOrder::Little };
        let (wire, header) =
            (bytes(vector["header_hex"].as_str().unwrap()), ptl_header(&vector["fields"]));
        assert_eq!(ptl::Header::decode(&wire, order), Ok(Some(header)), "{}", vector["name"]);
        assert_eq!(ptl::Header::decode(&wire[..47], order), Ok(None));
        let mut out = Vec::new();
        header.encode(order, &mut out);
        assert_eq!(out == wire, !vector["name"].as_str().unwrap().starts_with("dirty"));
    }
    let (hello, mut out) = (ptl::Hello { cell: 0, job: 1, rank: 2 }, Vec::new());
    hello.encode(ByteOrder::Little, &mut out);
    assert_eq!(out, bytes(vectors["handshake"]["hex"].as_str().unwrap()));
    assert_eq!(ptl::Hello::decode(&out, ByteOrder::Little), Some(hello));
}

#[test]
fn a_hello_is_known_by_its_twelve_letters() {
    let mut wire = bytes("0100078e 01000000 4f50414c2d5443502d42544c00 550000");
    let name = Name { job: 0x8e07_0001, rank: Rank(1) };
    assert_eq!(ob1::Hello::decode(&wire, ByteOrder::Little), Ok(Some(ob1::Hello { name })));
    assert_eq!(ob1::Hello::decode(&wire[..23], ByteOrder::Little), Ok(None));
    wire[9] = b'p';
    assert_eq!(ob1::Hello::decode(&wire[..10], ByteOrder::Little), Err(Error::NotAHello));
}

#[test]
fn real_extended_ids_decode() {
    let all = frames(&recording("ompi/v50-excid-1-to-2.bin.gz")[ob1::Hello::LEN..]);
    let (prefixed, _) = all.iter().find(|(frame, _)| frame.extended.is_some()).unwrap();
    assert!(
        matches!(prefixed.header, Header::Match { envelope } if envelope.context == Context(0xffff))
    );
    assert!(all.iter().any(|(frame, _)| matches!(frame.header, Header::Cid { .. })));
    assert_eq!(all.last().unwrap().0.header, Header::Goodbye);
}

#[test]
fn every_frame_round_trips_at_its_size_in_every_layout() {
    let [send, receive, transfer, address] = [1, 2, 3, 1 << 63].map(Handle);
    let (envelope, flags, message_len, offset, size) =
        (envelope(9, -16), 0x44, 5 << 32, 1 << 33, 7);
    let id = ob1::ExtendedId { base: 1 << 40, sub: 2, context: Context(3), source: Rank(4) };
    let plain = |header| Frame::new(header, 5);
    let cases = [
        (plain(Header::Match { envelope }), [22, 24]),
        (Frame { extended: Some(id), ..plain(Header::Match { envelope }) }, [54, 56]),
        (plain(Header::Rendezvous { envelope, flags, message_len, send }), [40; 2]),
        (plain(Header::Rget { envelope, flags, message_len, send, transfer, address }), [56, 64]),
        (plain(Header::Ack { flags, send, receive, offset, size }), [48; 2]),
        (plain(Header::Frag { offset, send, receive }), [40; 2]),
        (plain(Header::Put { flags, send, transfer, receive, offset, address, size }), [64; 2]),
        (plain(Header::PutData { address }), [24; 2]),
        (plain(Header::Fin { size: -1, transfer }), [32; 2]),
        (plain(Header::Other { tag: 0x30 }), [8; 2]),
        (Frame::new(Header::GetData { address, size }, 0), [24; 2]),
        (Frame::new(Header::Cid { id }, 0), [40; 2]),
        (Frame::new(Header::Goodbye, 0), [8; 2]),
    ];
    for (frame, lens) in cases {
        for (byte_order, padded) in [(ByteOrder::Little, false), (ByteOrder::Big, true)] {
            let (layout, mut out) = (Layout { byte_order, padded }, Vec::new());
            frame.encode(layout, &mut out);
            assert_eq!(Frame::decode(&out, layout), Ok(Some((frame, lens[usize::from(padded)]))));
            assert!((0..out.len()).all(|cut| Frame::decode(&out[..cut], layout) == Ok(None)));
        }
    }
}

#[test]
fn malformed_frames_say_what_is_wrong() {
    let zeros = |n| "00".repeat(n);
    for (wire, text) in [
        ("41 09 0000 00000000".into(), "unknown type 0x09"),
        ("45 01 0000 40000000".into(), "unknown type 0x45"),
        ("41 01 0000 0d000000".into(), "too short, at 13 bytes"),
        (format!("41 01 0000 0e000000 42 {}", zeros(13)), "type 0x42 inside a frame of type 0x41"),
        (
            format!("4a 01 0000 60000000 4a {} 44", zeros(31)),
            "type 0x44 inside a frame of type 0x4a",
        ),
        ("20 02 0200 00000000".into(), "exactly one range"),
        (format!("20 02 0100 01000000 {}", zeros(16)), "exactly one range"),
        (format!("42 01 0000 21000000 42 {}", zeros(31)), "beyond its message"),
        (format!("46 01 0000 21000000 46 {}", "ff".repeat(31)), "beyond its message"),
    ] {
        let error = Frame::decode(&bytes(&wire), Layout::LITTLE).unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
}

#[test]
fn addresses_are_as_each_release_publishes_them() {
    let socket = "127.0.0.1:20000".parse().unwrap();
    let old = Address { socket, interface: 1, prefix_len: 0, bandwidth: 0 };
    let new = Address { prefix_len: 8, bandwidth: 100, ..old };
    for (release, address, tail) in [
        (Release::V4_1, old, "4e20 0100 0000 00 00"),
        (Release::V5_0, new, "01000000 08000000 64000000 4e20 00 00"),
    ] {
        let mut out = Vec::new();
        address.encode(release, ByteOrder::Little, &mut out);
        assert_eq!(out, bytes(&format!("7f000001 000000000000000000000000 {tail}")));
        let ipv6 = Address { socket: "[fd00::1]:9".parse().unwrap(), ..address };
        ipv6.encode(release, ByteOrder::Little, &mut out);
        assert_eq!(Address::decode_all(&out, release, ByteOrder::Little), Ok(vec![address, ipv6]));
        out.pop();
        assert_eq!(Address::decode_all(&out, release, ByteOrder::Little), Err(Error::BadAddress));
    }
}

#[test]
fn a_namespace_gives_the_job_number() {
    assert_eq!(Release::of_namespace("105119745"), Some((Release::V4_1, 105_119_745)));
    // The one-at-a-time hash of "a" is 0xca2e9442.
    assert_eq!(Release::of_namespace("a@3"), Some((Release::V5_0, (0xca2e ^ 0x9442) << 16 | 3)));
    assert_eq!(Release::of_namespace("slurm.pmix.7.0"), None);
}
