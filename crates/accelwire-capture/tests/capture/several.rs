//! Captures as users bring them: several files, NAT, tunnels and odd records.

use accelwire_capture::{Capture, Config, Error, Flaw};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{eager, hello};
use accelwire_testkit::capture::{
    self, Container, Conversation, Format, LinkType, Packet, Pcap, Sent,
};
use accelwire_testkit::recording_path;

use crate::{Outcome, merge, read, read_packets};

fn hosts() -> [Pcap; 2] {
    [0, 1].map(|host| Pcap::hang(&format!("v41-every-collective.host{host}")))
}

/// All messages, those of collectives too.
#[track_caller]
fn messages(outcome: &Outcome) -> Vec<Sent> {
    outcome.assert_flawless();
    assert_eq!((&outcome.findings[..], &outcome.log.stalled[..]), (&[][..], &[][..]));
    let all = outcome.log.messages.iter().map(|(message, payload)| Sent::of(message, payload));
    let mut all: Vec<_> = all.collect();
    all.sort();
    all
}

/// Both hosts had one clock, so this is what one file of the whole job would hold.
fn whole_job() -> Vec<Sent> {
    let [first, second] = hosts();
    let mut records = [first.records.clone(), second.records].concat();
    records.sort_by_key(|record| Pcap::time(record));
    let all = messages(&read(&first.file_of(&records)));
    assert_eq!(all.len(), 535);
    all
}

#[test]
fn the_hosts_clocks_may_be_minutes_apart() {
    let expected = whole_job();
    for seconds in [0, 1, -240] {
        let [first, second] = hosts();
        let files = [first.file(), second.shifted(seconds).file()];
        assert!(messages(&merge(&files)) == expected, "{seconds}");
        let open = files.iter().map(|file| move || Ok(&file[..]));
        let mut capture = Capture::merge(open, Config::default()).unwrap();
        while capture.read(|_| {}).unwrap() {}
        let times = capture.times().unwrap();
        assert!(times.end().since(*times.start()).as_millis() < 900);
    }
}

#[test]
fn the_pieces_of_several_hosts_may_come_in_any_order() {
    let (expected, mut rng) = (whole_job(), fastrand::Rng::with_seed(1));
    for (len, seconds) in [(400, 90), (97, -3), (11, 0), (11, 200)] {
        let [first, second] = hosts();
        let pieces = |pcap: Pcap| {
            pcap.records.chunks(len).map(|piece| pcap.file_of(piece)).collect::<Vec<_>>()
        };
        let mut files =
            [pieces(second.shifted(seconds)), vec![first.file_of(&[])], pieces(first)].concat();
        rng.shuffle(&mut files);
        assert!(messages(&merge(&files)) == expected, "{len} {seconds}");
    }
}

#[test]
fn the_pieces_of_one_capture_keep_their_clock() {
    for name in ["v41-firewall-drops", "v41-mtu", "v41-flood", "v41-killed"] {
        let pcap = Pcap::hang(name);
        let whole = read(&pcap.file());
        for len in [2, 13, 40] {
            let files: Vec<_> =
                pcap.records.chunks(len).rev().map(|piece| pcap.file_of(piece)).collect();
            let pieces = merge(&files);
            assert_eq!(pieces.findings, whole.findings, "{name} {len}");
            assert!(pieces.log == whole.log, "{name} {len}");
        }
    }
}

#[test]
fn hosts_may_see_different_addresses() {
    let [first, second] = hosts();
    let translated = second.shifted(75).rewritten(|ip| {
        for (address, port) in [(12, 20), (16, 22)] {
            if ip[address..][..4] == [10, 1, 0, 1] {
                ip[address] = 192;
                ip[port] ^= 0x20;
            }
        }
    });
    assert!(messages(&merge(&[first.file(), translated.file()])) == whole_job());
}

#[test]
fn two_hosts_may_each_have_a_connection_on_the_same_loopback_ports() {
    let files = [0u32, 1].map(|host| {
        let mut job = Conversation::connect(5001);
        job.send(A, &hello(1, 2 * host)).send(B, &hello(1, 2 * host + 1));
        job.send(A, &eager(1, b"ping")).send(B, &eager(1, b"pong")).close();
        for packet in &mut job.packets {
            packet.from.set_ip([127, 0, 0, 1].into());
            packet.to.set_ip([127, 0, 0, 1].into());
            packet.sequence = packet.sequence.wrapping_add(host << 28);
            packet.acknowledged = packet.acknowledged.wrapping_add(host << 28);
        }
        Format::default().file(&job.packets)
    });
    assert_eq!(messages(&merge(&files)).len(), 4);
}

#[test]
fn a_fault_in_one_file_is_located_and_the_others_are_read() {
    let [first, second] = hosts().map(|host| host.file());
    let outcome = merge(&[first.clone(), second[..999].to_vec()]);
    assert!(matches!(outcome.error, Some(Error::InFile { index: 1, .. })));
    assert!(outcome.log.messages.len() >= read(&first).log.messages.len());
    let outcome = merge(&[b"not a capture".to_vec(), first]);
    assert!(matches!(outcome.error, Some(Error::InFile { index: 0, .. })));
}

#[test]
fn a_job_of_a_hundred_ranks_is_counted_once() {
    let mut packets = Vec::new();
    for (port, (a, b)) in (10_000..).zip((0..100).flat_map(|b| (0..b).map(move |a| (a, b)))) {
        let mut link = Conversation::connect(port);
        link.send(A, &hello(1, a)).send(B, &hello(1, b)).send(A, &eager(1, b"x")).close();
        packets.append(&mut link.packets);
    }
    // The second host's clock is a minute ahead, so `mergecap` puts all its copies last.
    let later = packets
        .iter()
        .map(|packet| Packet { time: packet.time + 60_000_000_000, ..packet.clone() });
    let outcome = read_packets(&[packets.clone(), later.collect()].concat());
    assert_eq!((messages(&outcome).len(), outcome.stats.connections), (4950, 4950));
}

#[test]
fn tunnels_are_opened() {
    let ethernet = [&[0; 12][..], &[8, 0]].concat();
    let udp = |port: u16, header: &[u8]| {
        [&[9, 9], &port.to_be_bytes(), &[0; 4][..], header, &ethernet].concat()
    };
    let tunnels = [
        (17, udp(4789, &[8, 0, 0, 0, 0, 0, 1, 0])),
        (17, udp(8472, &[0x88, 0, 1, 2, 0, 0, 1, 0])),
        (17, udp(9999, &[8, 0, 0, 0, 0, 0, 1, 0])),
        (17, udp(6081, &[2, 0, 0x65, 0x58, 0, 0, 1, 0, 1, 2, 3, 1, 5, 6, 7, 8])),
        (47, vec![0, 0, 8, 0]),
        (47, [&[0xb0, 0, 0x65, 0x58][..], &[0; 12], &ethernet].concat()),
        (4, vec![]),
    ];
    let pcap = Pcap::hang("v41-clean");
    let expected = messages(&read(&pcap.file()));
    for (protocol, header) in tunnels {
        let wrapped = pcap.clone().rewritten(|ip| {
            let [high, low] = ((20 + header.len() + ip.len()) as u16).to_be_bytes();
            let outer =
                [0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2];
            *ip = [&outer, &header[..], ip].concat();
        });
        assert!(messages(&read(&wrapped.file())) == expected, "{header:?}");
    }
}

#[test]
fn every_compression_is_read_also_when_joined() {
    let pcap = Pcap::hang("v41-clean");
    let expected = messages(&read(&pcap.file()));
    for extension in ["zst", "lz4", "xz"] {
        // Each is the two halves of that capture, packed by the format's own command and joined.
        let path = recording_path(&format!("hangs/v41-clean.pcap.{extension}"));
        let file = std::fs::read(path).unwrap();
        assert!(messages(&read(&file)) == expected, "{extension}");
    }
}

#[test]
fn a_record_may_be_empty() {
    let mut pcap = Pcap::hang("v41-clean");
    let expected = read(&pcap.file());
    let timed = [&pcap.records[9][..8], &[0; 8]].concat();
    pcap.records.splice(9..9, [timed, vec![0; 16]]);
    pcap.records.push(vec![0; 16]);
    let outcome = read(&pcap.file());
    outcome.assert_flawless();
    assert!(outcome.log == expected.log);
}

#[test]
fn obsolete_packet_blocks_are_read() {
    let packets = capture::packets("v41-matching");
    for big_endian in [false, true] {
        let format = Format { container: Container::PcapNg, big_endian, ..Format::default() };
        let mut file = format.header();
        for packet in &packets {
            let (wire, ticks) = (format.wire(LinkType::Ethernet, packet), packet.time / 1000);
            let (drops, len) = (if big_endian { 0xffff } else { 0xffff << 16 }, wire.len() as u32);
            format.block(
                2,
                &[drops, (ticks >> 32) as u32, ticks as u32, len, len],
                &wire,
                &mut file,
            );
        }
        assert!(read(&file).log == read_packets(&packets).log);
    }
}

#[test]
fn headers_alone_give_each_pairs_totals() {
    let totals = |snap_len| {
        let file = Format { snap_len, ..Format::default() }.file(&capture::packets("v50-frags"));
        let mut capture = Capture::new(&file[..], Config::default()).unwrap();
        while capture.read(|_| {}).unwrap() {}
        capture.jobs().flat_map(|job| job.traffic()).collect::<Vec<_>>()
    };
    assert!(totals(None).iter().any(|pair| pair.bytes > 1 << 20));
    assert_eq!(totals(Some(128)), totals(None));
}

#[test]
fn an_old_release_is_named() {
    let mut job = Conversation::connect(5001);
    job.send(A, &[0x8e, 7, 0, 1, 0, 0, 0, 0]).send(B, &[0x8e, 7, 0, 1, 0, 0, 0, 1]);
    let outcome = read_packets(&job.send(A, &eager(1, b"from 1.8")).close().packets);
    assert!(matches!(outcome.flaws[..], [Flaw::OldRelease { connections: 1, .. }]));
}

#[test]
fn one_sided_traffic_is_counted_as_such() {
    let outcome = read(&Pcap::hang("v50-one-sided").file());
    outcome.assert_flawless();
    // Each of three ranks puts and gets 300,000 bytes. 5.0 pads its requests, so more passes.
    let counted = outcome.stats.observer;
    assert!(counted.one_sided_frames == 54 && counted.one_sided_bytes > 1_800_000, "{counted:?}");
    assert_eq!(counted.one_sided_frames, counted.dropped_other_frames);
}
