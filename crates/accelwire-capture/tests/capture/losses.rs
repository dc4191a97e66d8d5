//! What a capture lacks is named, and is never taken for a message or a stall.

use accelwire_capture::{Capture, Config, Flaw};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{ack, eager, hello, rendezvous};
use accelwire_testkit::capture::{self, ACK, Container, Conversation, Format, LinkType, Packet};

use crate::{read, read_packets, read_with};

const JOBS: [&str; 5] =
    ["v41-matching", "v50-frags", "v41-links-equal", "v50-links-reordered", "v50-excid"];

fn without(packets: &[Packet], lost: impl Fn(usize) -> bool) -> impl Iterator<Item = &Packet> {
    packets.iter().enumerate().filter(move |&(i, _)| !lost(i)).map(|(_, packet)| packet)
}

#[test]
fn any_one_packet_may_be_dropped() {
    for name in JOBS {
        let (packets, listed) = (capture::packets(name), capture::listed(name));
        for lost in (0..packets.len()).filter(|&i| !packets[i].payload.is_empty()).take(60) {
            let outcome = read_packets(without(&packets, |i| i == lost));
            outcome.assert_within(&listed);
            let len = packets[lost].payload.len() as u64;
            match outcome.flaws[..] {
                [Flaw::DroppedPackets { bytes, .. }] => assert_eq!(bytes, len, "{name} {lost}"),
                // It was sent again, or was a last goodbye.
                _ => outcome.assert_exactly(&listed),
            }
        }
    }
}

#[test]
fn bursts_of_packets_may_be_dropped() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in JOBS.into_iter().chain(["v41-mixed-mtu1500", "v41-links"]) {
        let (packets, listed) = (capture::packets(name), capture::listed(name));
        for _ in 0..20 {
            // Nothing can show that the very end of a connection is missing.
            let starts = [(); 4].map(|()| rng.usize(..packets.len()));
            let lost = |i: usize| {
                starts.iter().any(|&start| (start..start + 8).contains(&i))
                    && packets[i].flags & (capture::FIN | capture::RST) == 0
            };
            let outcome = read_packets(without(&packets, lost));
            outcome.assert_within(&listed);
            let is_told = !outcome.flaws.is_empty() || outcome.stats.dropped_late_connections > 0;
            assert!(is_told || outcome.log.sent() == listed, "{name} {starts:?}");
        }
    }
}

#[test]
fn decoding_resumes_after_a_gap_and_still_finds_a_later_stall() {
    let mut job = Conversation::greeted(5000, 1);
    job.send(A, &rendezvous(1, 1, 4, b"sync")).send(B, &ack(1, 1, 4)).send(A, &eager(2, b"later"));
    job.send(A, &rendezvous(3, 1, 1 << 20, &[])).close();
    let outcome = read_packets(without(&job.packets, |i| i == 6));
    assert_eq!(outcome.log.tags(), (vec![2], vec![3], vec![1]));
    let text = outcome.flaws[0].to_string();
    assert!(text.contains("dropped") && text.contains("48 bytes") && text.contains("-B"), "{text}");
}

#[test]
fn a_gap_is_given_up_once_its_acknowledgement_is_old() {
    let mut job = Conversation::greeted(5000, 1);
    job.send(A, &eager(1, b"lost")).send(A, &eager(2, b"held")).packet(B, ACK, &[]);
    for (delay, messages) in [(1000, 0), (2_000_000_000, 1)] {
        job.time += delay;
        job.packet(B, ACK, &[]);
        let file = Format::default().file(without(&job.packets, |i| i == 5));
        let mut capture = Capture::new(&file[..], Config::default()).unwrap();
        assert!(capture.read(|_| {}).unwrap());
        assert_eq!(capture.stats().observer.messages, messages);
    }
}

#[test]
fn a_retransmission_is_awaited_while_there_is_room() {
    let mut job = Conversation::greeted(5000, 1);
    (1..=20).for_each(|sequence| _ = job.send(A, &eager(sequence, &[0; 1000])));
    let resent = job.packets.remove(5);
    job.packets.push(Packet { time: job.time + 9_000_000_000, ..resent });
    let file = Format::default().file(&job.packets);
    read(&file).assert_flawless();
    assert_eq!(read(&file).log.messages.len(), 20);

    let mut config = Config::default();
    config.max_reorder_bytes = 10_000;
    let outcome = read_with(config, &file[..]);
    assert_eq!(outcome.log.messages.len(), 19);
    assert!(outcome.flaws.contains(&Flaw::ReorderLimit));
}

#[test]
fn a_snap_length_is_named() {
    for name in JOBS {
        let (packets, listed) = (capture::packets(name), capture::listed(name));
        for snap_len in [40, 68, 96, 128, 1500, 9000] {
            for zero_ip_length in [false, true] {
                let format =
                    Format { snap_len: Some(snap_len), zero_ip_length, ..Format::default() };
                let outcome = read(&format.file(&packets));
                outcome.assert_within(&listed);
                let named = match outcome.flaws[..] {
                    [Flaw::SnapLength { len, .. }] if snap_len > 68 => len,
                    [Flaw::SnapLength { len, .. }, Flaw::NoHello] if snap_len <= 68 => len,
                    _ => panic!("{name} at {snap_len}: {:?}", outcome.flaws),
                };
                assert_eq!(named, snap_len as u64);
            }
        }
    }
}

#[test]
fn a_snap_length_that_cuts_only_payloads_hides_no_stall() {
    let mut job = Conversation::greeted(5000, 1);
    job.send(A, &rendezvous(1, 1, 1 << 20, &[])).send(A, &eager(2, &[0; 999]));
    job.send(A, &eager(3, b"short"));
    let outcome = read(&Format { snap_len: Some(128), ..Format::default() }.file(&job.packets));
    assert_eq!(outcome.log.tags(), (vec![3], vec![1], vec![2]));
}

#[test]
fn one_direction_only_is_named() {
    for name in JOBS {
        let (packets, listed) = (capture::packets(name), capture::listed(name));
        for to_listener in [true, false] {
            let kept = |packet: &&Packet| (packet.to.port() < packet.from.port()) == to_listener;
            let outcome = read_packets(packets.iter().filter(kept));
            outcome.assert_within(&listed);
            assert!(
                matches!(outcome.flaws[..], [Flaw::OneDirection { .. }]),
                "{:?}",
                outcome.flaws
            );
            assert!(outcome.log.ended() > 0);
            assert!(outcome.log.messages.iter().all(|(message, _)| message.destination.is_none()));
        }
    }
}

#[test]
fn a_link_on_another_interface_is_named() {
    for name in ["v41-links-equal", "v50-links-equal", "v50-links-reordered"] {
        let packets = capture::packets(name);
        let port = packets[0].from.port();
        let kept = |packet: &&Packet| packet.from.port() != port && packet.to.port() != port;
        let outcome = read_packets(packets.iter().filter(kept));
        outcome.assert_within(&capture::listed(name));
        assert_eq!(outcome.flaws, [Flaw::MissingLink]);
        assert!(outcome.stats.observer.unseen_sends > 0);
    }
}

#[test]
fn a_link_that_carries_only_fragments_is_missed_too() {
    for name in ["v41-links", "v50-links"] {
        let packets = capture::packets(name);
        let port = packets.iter().rfind(|packet| packet.flags == capture::SYN).unwrap().from.port();
        let kept = |packet: &&Packet| packet.from.port() != port && packet.to.port() != port;
        let outcome = read_packets(packets.iter().filter(kept));
        outcome.assert_within(&capture::listed(name));
        assert_eq!(outcome.flaws, [Flaw::MissingLink]);
    }
}

#[test]
fn a_connection_whose_hellos_were_both_dropped_is_not_passed_over() {
    let mut job = Conversation::greeted(5000, 1);
    job.send(A, &eager(1, b"unseen")).close();
    let outcome = read_packets(without(&job.packets, |i| matches!(i, 3 | 4)));
    assert!(matches!(outcome.flaws[..], [Flaw::DroppedPackets { bytes: 48, .. }, Flaw::NoHello]));
}

#[test]
fn drops_that_the_file_reports_cast_doubt_on_open_connections_only() {
    let format = Format { container: Container::PcapNg, big_endian: true, ..Format::default() };
    let mut job = Conversation::greeted(5000, 1);
    job.send(A, &rendezvous(1, 1, 1 << 20, &[]));
    let with_drops = |job: &Conversation, dropped| {
        let mut file = format.file(&job.packets);
        format.statistics(dropped / 2, &mut file);
        format.statistics(dropped, &mut file);
        read(&file)
    };
    assert_eq!(with_drops(&job, 0).log.tags(), (vec![], vec![1], vec![]));
    assert_eq!(with_drops(&job, 6).log.tags(), (vec![], vec![], vec![1]));
    assert!(matches!(with_drops(&job, 6).flaws[..], [Flaw::ReportedDrops { packets: 6, .. }]));
    assert_eq!(with_drops(job.close(), 6).log.tags(), (vec![], vec![1], vec![]));
}

#[test]
fn no_hello_names_both_causes() {
    let packets = capture::packets("v41-large");
    for packets in [&packets[10..], &[]] {
        let outcome = read_packets(packets);
        assert_eq!((outcome.log.ended(), &outcome.flaws[..]), (0, &[Flaw::NoHello][..]));
    }
    let text = Flaw::NoHello.to_string();
    assert!(text.contains("did not use TCP") && text.contains("before the capture began"));
}

#[test]
fn an_unknown_link_type_is_named() {
    let format = Format { link_type: LinkType::Wireless, ..Format::default() };
    let outcome = read(&format.file(&Conversation::greeted(5000, 1).packets));
    assert!(matches!(outcome.flaws[..], [Flaw::LinkType { link_type: 105, .. }]));
}

#[test]
fn bytes_that_are_no_frame_are_blamed_on_their_sender() {
    let mut job = Conversation::greeted(5000, 1);
    job.send(B, &hello(0x7777, 0)).send(B, &eager(1, b"fine"));
    let outcome = read_packets(&job.packets);
    assert_eq!(outcome.log.tags(), (vec![1], vec![], vec![]));
    assert!(outcome.flaws[0].to_string().starts_with("cannot follow what rank 1 of job 1 sent"));
}
