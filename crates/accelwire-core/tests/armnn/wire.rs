//! Formats that no recording has, and damaged bodies.

use accelwire_core::armnn::wire::*;
use accelwire_testkit::armnn::{device_stream, packets, stream_of};

const LITTLE: ByteOrder = ByteOrder::Little;

fn body_of(recording: &str, kind: Kind) -> Vec<u8> {
    let stream = device_stream(recording);
    packets(&stream, LITTLE).find(|packet| packet.kind == kind).unwrap().body.into()
}

fn decode(kind: Kind, body: &[u8]) -> Result<Message, Error> {
    Message::decode(Packet { kind, body }, LITTLE)
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[test]
fn job_packets_have_their_layout() {
    let selection = JobSelection { object: 9, counters: vec![CounterId(1), CounterId(2)] };
    let capture = Capture { timestamp_ns: 5, values: vec![(CounterId(1), 2), (CounterId(3), 4)] };
    let job =
        |after| Message::JobCapture(JobCapture { object: 9, after, capture: capture.clone() });
    for (message, bytes) in [
        (Message::JobSelection(Some(selection)), words(&[0x5_0000, 12, 9, 0, 0x2_0001])),
        (job(false), words(&[0x0c08_0000, 28, 5, 0, 9, 0, 0x2_0001, 0x3_0000, 4])),
        (job(true), words(&[0x0c09_0000, 28, 5, 0, 9, 0, 0x2_0001, 0x3_0000, 4])),
    ] {
        assert_eq!(stream_of(std::slice::from_ref(&message)), bytes);
        assert_eq!(decode(message.kind(), &bytes[8..]), Ok(message));
    }
}

#[test]
fn family_and_id_are_range_checked() {
    assert_eq!(Kind::new(3, 8), Some(Kind::CAPTURE_BEFORE_JOB));
    assert_eq!(format!("{:?}", Kind::new(63, 1023).unwrap()), "Kind(63/1023)");
    assert_eq!((Kind::new(64, 0), Kind::new(0, 1024)), (None, None));
}

#[test]
fn the_timeline_directory_is_accepted_whole_or_cut_short_and_no_shorter() {
    let mut body = body_of("basic", Kind::TIMELINE_DIRECTORY);
    let decoded = |body: &[u8]| decode(Kind::TIMELINE_DIRECTORY, body);
    assert_eq!(decoded(&body), Ok(Message::TimelineDirectory(TimelineDirectory::default())));
    assert!(matches!(decoded(&body[..442]), Err(Error::Truncated { at: 415, .. })));
    body.extend([0; 4]);
    let whole = TimelineDirectory { cut_short: false, ..TimelineDirectory::default() };
    assert_eq!(decoded(&body), Ok(Message::TimelineDirectory(whole)));
    body[1] = 4;
    assert!(matches!(decoded(&body), Err(Error::FieldSizes { guid: 4, thread_id: 4, .. })));
}

#[test]
fn a_body_cut_anywhere_is_an_error() {
    for kind in [Kind::METADATA, Kind::DIRECTORY] {
        let body = body_of("backend-counters", kind);
        assert!((0..body.len()).all(|length| decode(kind, &body[..length]).is_err()));
    }
    assert!(matches!(decode(Kind::CAPTURE, &[0; 13]), Err(Error::Truncated { at: 10, .. })));
}

#[test]
fn an_offset_outside_the_packet_is_named() {
    for (kind, at) in [(Kind::METADATA, 28), (Kind::DIRECTORY, 20)] {
        let mut body = body_of("basic", kind);
        body[at..at + 4].fill(0xff);
        assert!(
            matches!(decode(kind, &body), Err(Error::BadOffset { at: said, .. }) if said == at)
        );
    }
    assert_eq!(decode(Kind::METADATA, &[0; 200]), Err(Error::BadMagic));
}

#[test]
fn a_directory_of_shared_records_cannot_explode() {
    // A thousand categories, all one record, whose thousand counters are all one record too.
    let mut body = words(&[0, 24, 0, 24, 1000 << 16, 24]);
    body.extend(words(&[4000; 1000]));
    body.extend(words(&[1000 << 16, 12, 4044]));
    body.extend(words(&[4000; 1000]));
    body.extend(words(&[0, 0, 0, 0, 0, 32, 32, 0, 2, u32::from(b'x')]));
    assert!(matches!(decode(Kind::DIRECTORY, &body), Err(Error::Overlap { .. })));
}

#[test]
fn records_round_trip_in_every_layout() {
    let (guid, name) = (Guid(0), Guid(u64::MAX));
    let link =
        Relationship { relation: Relation::DATA, guid, head: name, tail: guid, attribute: name };
    let records = [
        Record::Label { guid, text: b"name" },
        Record::Label { guid, text: b"" },
        Record::Entity { guid },
        Record::EventClass { guid, name },
        Record::Relationship(link),
        Record::Event { guid, timestamp_ns: 1 << 40, thread_id: 7 },
    ];
    for order in [LITTLE, ByteOrder::Big] {
        for size in [ThreadIdSize::Four, ThreadIdSize::Eight] {
            let mut body = Vec::new();
            records.iter().for_each(|record| record.encode(order, size, &mut body).unwrap());
            assert_eq!(body.len(), 24 + 20 + 12 + 20 + 40 + 20 + size as usize);
            assert_eq!(Records::new(&body, order, size).collect::<Vec<_>>(), records.map(Ok));
        }
    }
}

#[test]
fn a_bad_record_is_the_last_item() {
    let read = |body: &[u8]| {
        Records::new(body, LITTLE, ThreadIdSize::Four).map(Result::err).collect::<Vec<_>>()
    };
    let unknown = read(&words(&[1, 0, 0, 99, 1, 0, 0]));
    assert!(matches!(unknown[..], [None, Some(Error::UnknownRecord { at: 12, id: 99, .. })]));
    let huge_label = read(&words(&[0, 0, 0, u32::MAX, 0]));
    assert!(matches!(huge_label[..], [Some(Error::Truncated { at: 16, .. })]));
}

#[test]
fn what_does_not_fit_is_refused_and_leaves_nothing() {
    let mut out = vec![1];
    let nul = Message::Metadata(Metadata { info: "a\0b".into(), ..Metadata::default() });
    assert_eq!(nul.encode(LITTLE, &mut out), Err(Error::NulInText));
    let packet_versions = vec![(Kind::METADATA, Version::V1); 1 << 16];
    let long = Message::Metadata(Metadata { packet_versions, ..Metadata::default() });
    assert_eq!(long.encode(LITTLE, &mut out), Err(Error::TooLarge));
    assert_eq!(Message::Timeline(vec![0; 1 << 24]).encode(LITTLE, &mut out), Err(Error::TooLarge));
    let event = Record::Event { guid: Guid(0), timestamp_ns: 0, thread_id: 1 << 32 };
    assert_eq!(event.encode(LITTLE, ThreadIdSize::Four, &mut out), Err(Error::TooLarge));
    assert_eq!(out, [1]);
}
