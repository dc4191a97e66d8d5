//! The handshake and the framer, alone.

use accelwire_core::armnn::framing::{Config, Error, Framer};
use accelwire_core::armnn::handshake::{self, Handshake};
use accelwire_core::armnn::wire::{ByteOrder, Header, Kind, Message, Metadata, Packet, Version};
use accelwire_testkit::armnn::{RECORDINGS, device_stream, expected, stream_of};
use accelwire_testkit::{Pieces, seeded, split};
use proptest::prelude::*;
use serde_json::json;

fn handshake<'a>(
    stream: &mut Pieces<'a, impl Iterator<Item = &'a [u8]>>,
) -> Result<(Metadata, Framer), handshake::Error> {
    let mut handshake = Handshake::new(Config::default());
    loop {
        let n = stream.read(handshake.read_buf().unwrap());
        handshake.read_done(n);
        if let Some(outcome) = handshake.try_finish().transpose() {
            assert!(handshake.read_buf().is_none());
            assert_eq!(handshake.try_finish().err(), outcome.as_ref().err().cloned());
            return outcome;
        }
    }
}

fn frame<'a>(
    framer: &mut Framer,
    stream: &mut Pieces<'a, impl Iterator<Item = &'a [u8]>>,
    mut each: impl FnMut(Packet<'_>),
) -> Result<(), Error> {
    loop {
        while let Some(packet) = framer.next_packet()? {
            each(packet);
        }
        let Some(buffer) = framer.read_buf() else { return Ok(()) };
        let n = stream.read(buffer);
        framer.read_done(n);
    }
}

#[test]
fn the_handshake_hands_over_with_no_byte_lost() {
    for (name, longest) in RECORDINGS.into_iter().zip([1, 100, 100_000].into_iter().cycle()) {
        let bytes = device_stream(name);
        let stream = &mut Pieces::new(split(&bytes, longest, 2));
        let (_, mut framer) = handshake(stream).unwrap();
        let (mut position, mut seen) = (framer.stats().bytes as usize, Vec::new());
        frame(&mut framer, stream, |Packet { kind, body }| {
            seen.push(json!([position, kind.family(), kind.id(), body.len()]));
            assert_eq!(body, &bytes[position + 8..][..body.len()]);
            position += 8 + body.len();
        })
        .unwrap();
        assert!(framer.is_finished());
        assert_eq!(seen, expected(name)["device_packets"].as_array().unwrap()[1..]);
    }
}

#[test]
fn a_wrong_start_is_a_typed_error() {
    use handshake::Error::*;
    let fault = |bytes: &[u8]| handshake(&mut Pieces::new([bytes])).unwrap_err();
    let good = stream_of(&[Message::Metadata(Metadata::default())]);
    let with_length = |length: u32| [&good[..4], &length.to_le_bytes(), &good[8..]].concat();
    assert_eq!(fault(b""), Empty);
    assert_eq!(fault(b"GET / HTTP/1.1\r\n"), BadMagic);
    assert_eq!(fault(b"hi\n"), BadMagic);
    assert_eq!(fault(&[&[1], &good[1..]].concat()), BadMagic);
    for cut in 1..good.len() {
        let Framing { error: Error::Cut { position: 0, end, .. }, .. } = fault(&good[..cut]) else {
            panic!("cut at {cut}");
        };
        assert_eq!(end, cut as u64);
    }
    assert!(matches!(fault(&with_length(u32::MAX)), Framing { error: Error::TooLong { .. }, .. }));
    assert!((0..40).all(|length| matches!(fault(&with_length(length)), BadMetadata { .. })));
    let future = Message::Metadata(Metadata { version: Version(2 << 22), ..Metadata::default() });
    assert!(fault(&stream_of(&[future])).to_string().contains("version 2.0.0"));
}

#[test]
fn a_bad_header_is_named_with_its_position_for_ever() {
    let fault = |kind, length| {
        let mut bytes = stream_of(&[Message::Acknowledge]);
        Header { kind, length }.encode(ByteOrder::Little, &mut bytes);
        let mut framer = Framer::new(ByteOrder::Little, Config::default());
        let error = frame(&mut framer, &mut Pieces::new([&bytes[..]]), |_| {}).unwrap_err();
        assert_eq!(framer.next_packet(), Err(error.clone()));
        error
    };
    let too_long = fault(Kind::CAPTURE, (1 << 20) + 1);
    assert!(matches!(too_long, Error::TooLong { position: 8, limit: 0x10_0000, .. }));
    assert!(matches!(fault(Kind::TIMELINE, 1 << 24), Error::SequenceNumber { position: 8, .. }));
    assert!(matches!(fault(Kind::CAPTURE, 1 << 20), Error::Cut { position: 8, end: 16, .. }));
}

#[test]
fn neither_a_packet_nor_a_claimed_length_allocates() {
    let mut config = Config::default();
    (config.buffer_bytes, config.max_body_bytes) = (4096, u32::MAX);
    let mut bytes = stream_of(&vec![Message::Timeline(vec![7; 256]); 10_000]);
    Header { kind: Kind::CAPTURE, length: u32::MAX }.encode(ByteOrder::Little, &mut bytes);
    let mut framer = Framer::new(ByteOrder::Little, config);
    let allocations = allocation_counter::measure(|| {
        frame(&mut framer, &mut Pieces::new(split(&bytes, 3000, 3)), |_| {}).unwrap_err();
    });
    assert_eq!(framer.stats().packets, 10_000);
    assert_eq!((allocations.count_total, allocations.bytes_total), (1, 4096));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_packets_survive_any_split(
        shapes in prop::collection::vec((0..64_u8, 0..1024_u16, prop_oneof![0..40_usize, 0..70_000_usize]), 0..8),
        big_endian: bool,
        buffer_bytes in prop_oneof![0..64_usize, 0..200_000_usize],
        longest in prop_oneof![20..100_usize, 1..200_000_usize],
    ) {
        let order = if big_endian { ByteOrder::Big } else { ByteOrder::Little };
        let sent: Vec<_> = (1..).zip(shapes).map(|(fill, (family, id, length))| {
            (Kind::new(family, id).unwrap(), vec![fill; length])
        }).collect();
        let (mut bytes, mut received, mut config) = (Vec::new(), Vec::new(), Config::default());
        for (kind, body) in &sent {
            Packet { kind: *kind, body }.encode(order, &mut bytes).unwrap();
        }
        config.buffer_bytes = buffer_bytes;
        let stream = &mut Pieces::new(split(&bytes, longest, 4));
        frame(&mut Framer::new(order, config), stream, |p| received.push((p.kind, p.body.to_vec()))).unwrap();
        prop_assert!(received == sent);
    }
}
