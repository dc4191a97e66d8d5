//! Cutting and reassembly.

use accelwire_core::Time;
use accelwire_core::cdi::payload::{Config, Cutter, Error, Event, Payload, Reassembler, Step};
use accelwire_core::cdi::wire::{self, Layout, Metadata, Packet, PacketKind, Position};
use accelwire_testkit::cdi::recording::transmitted;
use accelwire_testkit::cdi::{pattern, tagged};

use crate::ms;

pub fn cut(cutter: &mut Cutter, metadata: Metadata, data: &[u8]) -> Vec<Vec<u8>> {
    cutter.start(metadata, data.len()).unwrap();
    let next = || cutter.next_packet().map(|(header, range)| [header, &data[range]].concat());
    std::iter::from_fn(next).collect()
}

fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    config.max_message_bytes = 147;
    change(&mut config);
    config
}

/// `count` payloads of 300 bytes, each in three packets.
fn packets(layout: Layout, count: u64) -> Vec<Vec<Vec<u8>>> {
    let mut cutter = Cutter::new(layout, config(|_| {}));
    (0..count).map(|n| cut(&mut cutter, tagged(n), &pattern(n, 300))).collect()
}

fn later(payload_number: u16, offset: u32, data: &[u8]) -> Vec<u8> {
    let (kind, position) = (PacketKind::DataWithOffset, Position::Offset(offset));
    let mut bytes = Vec::new();
    let packet = Packet { kind, sequence: 1, payload_number, id: 0, position, data };
    packet.encode(Layout::V2, &mut bytes).unwrap();
    bytes
}

fn events(reassembler: &mut Reassembler, now: Time) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || match reassembler.poll(now) {
        Step::Event(event) => Some(event),
        Step::Wait(_) => None,
    })
}

fn payloads(reassembler: &mut Reassembler) -> Vec<Payload> {
    let whole = |event| match event {
        Event::Payload { payload, .. } => payload,
        other => panic!("{other:?}"),
    };
    events(reassembler, Time(0)).map(whole).collect()
}

/// The events in brief. A payload has to have the test pattern.
fn fates(reassembler: &mut Reassembler, now: Time) -> String {
    let brief = |event| match event {
        Event::Payload { payload, .. } => {
            assert_eq!(payload.data, pattern(payload.number, payload.data.len()));
            payload.number.to_string()
        }
        Event::Lost { loss, .. } => format!("{}+{} {:?}", loss.number, loss.count, loss.error),
        other => panic!("{other:?}"),
    };
    events(reassembler, now).map(brief).collect::<Vec<_>>().join(", ")
}

fn push_all<'a>(reassembler: &mut Reassembler, packets: impl IntoIterator<Item = &'a Vec<u8>>) {
    packets.into_iter().for_each(|packet| reassembler.push(packet).unwrap());
}

#[test]
fn the_sdks_packets_are_reassembled_and_we_cut_the_same_ones() {
    for (name, layout, count) in
        [("data-v2", Layout::V2, 3), ("data-v1", Layout::V1, 2), ("data-v2-avm", Layout::V2, 2)]
    {
        let lines = transmitted(name, "fabric");
        let is_data = |packet: &serde_json::Value| packet["type"] == 0 || packet["type"] == 1;
        let data = lines.iter().filter(|line| is_data(&line.0["decoded"]["packet"]));
        let recorded: Vec<Vec<u8>> = data.map(|line| line.bytes()[24..].to_vec()).collect();

        let mut reassembler = Reassembler::new(layout, Config::default());
        push_all(&mut reassembler, recorded.iter().rev());
        let (mut cutter, mut ours) = (Cutter::new(layout, Config::default()), Vec::new());
        let payloads = payloads(&mut reassembler);
        assert_eq!(payloads.len(), count);
        for Payload { metadata, data, .. } in payloads {
            assert_eq!(data, pattern(metadata.user_data, 20_000));
            ours.extend(cut(&mut cutter, metadata, &data));
        }
        assert_eq!(ours, recorded);
    }
}

#[test]
fn any_order_with_duplicates_gives_each_payload_once_and_in_order() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let layout = if rng.bool() { Layout::V1 } else { Layout::V2 };
        let config = config(|config| config.prefix_bytes = rng.usize(..30));
        let (mut cutter, mut reassembler) =
            (Cutter::new(layout, config), Reassembler::new(layout, config));
        // Enough batches for the numbers of layout 1 to wrap.
        for batch in 0..10 {
            let (mut sent, mut packets) = (Vec::new(), Vec::new());
            for n in batch * 30..(batch + 1) * 30 {
                let metadata = Metadata { extra: vec![1; rng.usize(..3) * 35], ..tagged(n) };
                let data = pattern(n, rng.usize(..5) * rng.usize(..150));
                packets.extend(cut(&mut cutter, metadata.clone(), &data));
                sent.push((n, metadata, data));
            }
            assert!(packets.iter().all(|packet| packet.len() <= config.max_message_bytes));
            packets.extend_from_within(..20);
            rng.shuffle(&mut packets);
            let refused = packets.iter().filter_map(|packet| reassembler.push(packet).err());
            assert!(
                refused.into_iter().all(|error| matches!(error, Error::Duplicate | Error::Late))
            );
            let delivered =
                payloads(&mut reassembler).into_iter().map(|p| (p.number, p.metadata, p.data));
            assert_eq!(delivered.collect::<Vec<_>>(), sent);
        }
    }
}

#[test]
fn sixteen_bit_numbers_wrap() {
    let (mut cutter, mut reassembler) = (
        Cutter::new(Layout::V2, Config::default()),
        Reassembler::new(Layout::V2, Config::default()),
    );
    for n in 0..66_000 {
        push_all(&mut reassembler, &cut(&mut cutter, tagged(n), &[]));
        assert_eq!(payloads(&mut reassembler)[0].number, n);
    }
}

#[test]
fn a_duplicate_does_not_fill_a_hole() {
    let (packets, mut reassembler) =
        (packets(Layout::V2, 1), Reassembler::new(Layout::V2, Config::default()));
    push_all(&mut reassembler, &packets[0][..2]);
    assert_eq!(reassembler.push(&packets[0][1]), Err(Error::Duplicate));
    assert_eq!(reassembler.push(&later(0, 233, &[0; 66])), Err(Error::Duplicate));
    assert_eq!(fates(&mut reassembler, Time(0)), "");
    reassembler.finish();
    assert_eq!(fates(&mut reassembler, Time(0)), "0+1 Incomplete");
}

#[test]
fn a_complete_payload_waits_only_so_long_for_earlier_ones() {
    let (packets, mut reassembler) =
        (packets(Layout::V1, 6), Reassembler::new(Layout::V1, Config::default()));
    push_all(&mut reassembler, &packets[0][1..]);
    assert_eq!(reassembler.poll(Time(0)), Step::Wait(None));
    push_all(&mut reassembler, packets[3].iter().chain(&packets[4][..1]).chain(&packets[5]));
    assert_eq!(reassembler.poll(Time(0)), Step::Wait(Some(Time(0) + ms(500))));
    let expected = "0+1 Incomplete, 1+2 Incomplete, 3, 4+1 Incomplete, 5";
    assert_eq!(fates(&mut reassembler, Time(0) + ms(500)), expected);
    assert_eq!(reassembler.push(&packets[0][0]), Err(Error::Late));
}

#[test]
fn the_end_withholds_nothing() {
    let (packets, mut reassembler) =
        (packets(Layout::V2, 4), Reassembler::new(Layout::V2, Config::default()));
    push_all(&mut reassembler, packets[1].iter().chain(&packets[2]).chain(&packets[3][..1]));
    reassembler.finish();
    assert_eq!(fates(&mut reassembler, Time(0)), "0+1 Incomplete, 1, 2, 3+1 Incomplete");
}

#[test]
fn the_oldest_payload_gives_way_at_either_limit() {
    let packets = packets(Layout::V2, 3);
    for config in [config(|c| c.max_open_payloads = 2), config(|c| c.max_buffered_bytes = 450)] {
        let mut reassembler = Reassembler::new(Layout::V2, config);
        push_all(&mut reassembler, packets[0][..1].iter().chain(&packets[1]));
        assert_eq!(fates(&mut reassembler, Time(0)), "");
        push_all(&mut reassembler, &packets[2]);
        assert_eq!(fates(&mut reassembler, Time(0)), "0+1 Crowded, 1, 2");
    }
}

#[test]
fn a_payload_over_the_limit_is_reported_once_and_the_next_is_delivered() {
    let mut cutter = Cutter::new(Layout::V2, config(|_| {}));
    let (large, small) =
        (cut(&mut cutter, tagged(0), &[0; 400]), cut(&mut cutter, tagged(1), &pattern(1, 300)));
    for large in [large.clone(), large.into_iter().rev().collect()] {
        let mut reassembler = Reassembler::new(Layout::V2, config(|c| c.max_payload_bytes = 300));
        large.iter().chain(&small).for_each(|packet| _ = reassembler.push(packet));
        assert_eq!(fates(&mut reassembler, Time(0)), "0+1 TooLarge { size: 400, limit: 300 }, 1");
    }
}

#[test]
fn a_bad_packet_changes_nothing() {
    let (packets, mut reassembler) =
        (packets(Layout::V2, 1), Reassembler::new(Layout::V2, Config::default()));
    let (mut probe, mut unplaced, mut overfull) =
        (Vec::new(), packets[0][1].clone(), packets[0][0].clone());
    wire::encode_probe(0, Layout::V2, &mut probe);
    unplaced[0] = 0;
    overfull.resize(500, 0);
    push_all(&mut reassembler, &packets[0][..1]);
    for (packet, error) in [
        (vec![1], wire::Error::Truncated.into()),
        (probe, Error::NotData),
        (unplaced, Error::NotData),
        (overfull, Error::OutOfBounds),
        (later(0, 299, &[0; 2]), Error::OutOfBounds),
        (later(9000, u32::MAX, &[0]), Error::OutOfBounds),
    ] {
        assert_eq!(reassembler.push(&packet), Err(error));
    }
    push_all(&mut reassembler, &packets[0][1..]);
    assert_eq!(fates(&mut reassembler, Time(0)), "0");
    assert_eq!((reassembler.stats().payloads, reassembler.stats().dropped_packets), (1, 6));
}

#[test]
fn an_early_packet_beyond_the_end_spoils_its_payload() {
    let mut reassembler = Reassembler::new(Layout::V2, Config::default());
    push_all(&mut reassembler, [&later(0, 299, &[0; 2]), &packets(Layout::V2, 1)[0][0]]);
    assert_eq!(fates(&mut reassembler, Time(0)), "0+1 OutOfBounds");
    assert_eq!(reassembler.stats().dropped_payloads, 1);
}

#[test]
fn claimed_sizes_and_offsets_cost_no_memory() {
    let mut cutter = Cutter::new(Layout::V2, Config::default());
    let mut reassembler = Reassembler::new(Layout::V2, Config::default());
    let allocated = allocation_counter::measure(|| {
        for number in 0..100 {
            cutter.start(tagged(0), 256 << 20).unwrap();
            reassembler.push(cutter.next_packet().unwrap().0).unwrap();
            reassembler.push(&later(number, 200 << 20, &[0])).unwrap();
        }
    });
    assert!(allocated.bytes_max < 200_000, "{allocated:?}");
}

#[test]
fn a_recycled_buffer_is_used_again() {
    let (packets, mut reassembler) =
        (packets(Layout::V2, 2), Reassembler::new(Layout::V2, Config::default()));
    push_all(&mut reassembler, &packets[0]);
    let buf = payloads(&mut reassembler).remove(0).data;
    reassembler.recycle(buf);
    assert_eq!(
        allocation_counter::measure(|| push_all(&mut reassembler, &packets[1])).count_total,
        0
    );
    assert_eq!(fates(&mut reassembler, Time(0)), "1");
}

#[test]
fn an_8k_frame_fits() {
    let frame = pattern(0, 7680 * 4320 * 5 / 2);
    let (mut cutter, mut reassembler) = (
        Cutter::new(Layout::V2, Config::default()),
        Reassembler::new(Layout::V2, Config::default()),
    );
    cutter.start(tagged(0), frame.len()).unwrap();
    while let Some((header, range)) = cutter.next_packet() {
        reassembler.push(&[header, &frame[range]].concat()).unwrap();
    }
    assert!(payloads(&mut reassembler)[0].data == frame);
    assert_eq!(cutter.start(tagged(1), 7680 * 4320 * 8), Ok(()));
}

#[test]
fn the_cutter_refuses_what_cannot_be_sent_and_uses_no_number() {
    let mut cutter = Cutter::new(Layout::V2, config(|_| {}));
    let extra = |size| Metadata { extra: vec![0; size], ..tagged(0) };
    let most = 100 + 134 * 65535;
    assert!(matches!(cutter.start(tagged(0), most + 1), Err(Error::TooLarge { .. })));
    assert_eq!(cutter.start(extra(101), 0), Err(Error::NoRoom));
    assert!(matches!(cutter.start(extra(1291), 0), Err(Error::Malformed { .. })));
    assert_eq!(cutter.next_packet(), None);

    let last = cut(&mut cutter, tagged(0), &vec![0; most]).pop().unwrap();
    let last = Packet::decode(&last, Layout::V2).unwrap();
    assert_eq!((last.payload_number, last.sequence), (0, 65535));
}
