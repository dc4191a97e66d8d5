//! What TCP and the network do to a stream, and what else is on the wire.

use accelwire_capture::{Config, Error};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_core::ompi::observer::Stage;
use accelwire_testkit::capture::frames::{eager, hello, rendezvous};
use accelwire_testkit::capture::{self, ACK, Conversation, FIN, Format, Packet, RST, SYN};

use crate::{read, read_packets, read_with};

fn job(port: u16, number: u32) -> Conversation {
    let mut job = Conversation::greeted(port, number);
    job.send(A, &eager(1, b"ping")).send(B, &eager(1, b"pong"));
    job
}

#[test]
fn segments_may_be_cut_repeated_and_reordered() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, longest) in [("v41-comms", 7), ("v50-frags", 9000), ("v41-mixed-mtu1500", 1000)] {
        for _ in 0..4 {
            let mut packets = Vec::new();
            for packet in capture::packets(name) {
                packets.extend(packet.resegment(longest));
                if rng.u8(..4) == 0 {
                    packets.extend(packet.resegment(rng.usize(longest / 2..longest * 2)));
                }
            }
            // A handshake stays put: no byte has a place before its SYN has come.
            for run in packets.split_mut(|packet| packet.flags & SYN != 0) {
                run.chunks_mut(rng.usize(2..12)).for_each(|window| rng.shuffle(window));
            }
            read_packets(&packets).assert_exactly(&capture::listed(name));
        }
    }
}

#[test]
fn a_packet_seen_on_two_interfaces_counts_once() {
    let packets = capture::packets("v50-links-equal");
    let outcome = read_packets(packets.iter().flat_map(|packet| [packet, packet]));
    outcome.assert_exactly(&capture::listed("v50-links-equal"));
    let with_data = packets.iter().filter(|packet| !packet.payload.is_empty()).count();
    assert_eq!(outcome.stats.dropped_duplicate_packets, with_data as u64);
}

#[test]
fn the_captures_of_both_hosts_may_be_joined() {
    for name in ["v41-comms", "v50-links"] {
        let packets = capture::packets(name);
        read_packets(packets.iter().chain(&packets)).assert_exactly(&capture::listed(name));
    }
}

#[test]
fn sequence_numbers_wrap() {
    let mut packets = capture::packets("v41-frags");
    let shift = packets[0].sequence.wrapping_add(400_000);
    for packet in &mut packets {
        packet.sequence = packet.sequence.wrapping_sub(shift);
        packet.acknowledged = packet.acknowledged.wrapping_sub(shift);
    }
    read_packets(&packets).assert_exactly(&capture::listed("v41-frags"));
}

#[test]
fn packets_without_data_may_have_been_filtered_out() {
    let name = "v41-mixed-mtu1500";
    let packets = capture::packets(name);
    let with_data = packets.iter().filter(|packet| !packet.payload.is_empty());
    read_packets(with_data).assert_exactly(&capture::listed(name));
}

#[test]
fn ports_are_reused() {
    let shifted = |packet: &Packet| Packet {
        sequence: packet.sequence.wrapping_sub(5000),
        acknowledged: packet.acknowledged.wrapping_sub(5000),
        ..packet.clone()
    };
    let later = |packet: &Packet| Packet { time: packet.time + 5_000_000_000, ..packet.clone() };
    let (open, closed) = (job(5000, 1).packets, job(5000, 1).close().packets.clone());
    let second = job(5000, 2).packets;
    let cases: [(_, Vec<_>); 4] = [
        (&closed, second.iter().map(shifted).collect()),
        (&open, second.iter().map(shifted).collect()),
        (&closed, second[3..].iter().map(shifted).collect()),
        (&closed, second.iter().map(later).collect()),
    ];
    for (first, second) in cases {
        let outcome = read_packets(first.iter().chain(&second));
        outcome.assert_flawless();
        let jobs = outcome.log.messages.iter().map(|(message, _)| message.source.job);
        assert_eq!(jobs.collect::<Vec<_>>(), [1, 1, 2, 2]);
    }
}

#[test]
fn jobs_stay_apart() {
    let names = ["v41-frags", "v50-frags"];
    let mut packets = Vec::new();
    for name in names {
        packets.extend(capture::packets(name).into_iter().enumerate());
    }
    packets.sort_by_key(|&(turn, _)| turn);
    let outcome = read_packets(packets.iter().map(|(_, packet)| packet));
    let mut listed = names.map(capture::listed).concat();
    listed.sort();
    outcome.assert_exactly(&listed);
    let first = outcome.log.messages[0].0.source.job;
    assert_eq!(outcome.log.messages.iter().filter(|(m, _)| m.source.job == first).count(), 10);
}

#[test]
fn other_traffic_is_ignored_whatever_it_carries() {
    let mut web = Conversation::connect(6000);
    web.send(A, b"GET /job.pcap HTTP/1.1\r\n\r\n").send(B, &hello(9, 0)).send(B, &eager(1, b"x"));
    web.packets.remove(5);
    web.send(B, &eager(2, b"y"));
    let mut file = Format::default().file(web.packets.iter().chain(&job(5000, 1).packets));
    // The last packet again, as UDP, as ARP and as a fragment.
    let last = file[file.len() - (16 + 54 + 26)..].to_vec();
    for (at, byte) in [(23, 17), (13, 6), (20, 0x20)] {
        let mut record = last.clone();
        record[16 + at] = byte;
        file.extend(record);
    }
    let outcome = read(&file);
    outcome.assert_flawless();
    assert_eq!((outcome.log.messages.len(), outcome.stats.connections), (2, 1));
    assert_eq!(
        (outcome.stats.dropped_other_packets, outcome.stats.dropped_unreadable_packets),
        (4, 1)
    );
    assert_eq!(outcome.stats.dropped_late_connections, 0);
}

#[test]
fn a_connection_older_than_the_capture_is_counted() {
    let mut old = job(6000, 9);
    old.send(A, &eager(2, b"more")).send(A, &eager(3, b"more"));
    let outcome = read_packets(old.packets[5..].iter().chain(&job(5000, 1).packets));
    outcome.assert_flawless();
    assert_eq!((outcome.log.messages.len(), outcome.stats.dropped_late_connections), (2, 1));
}

#[test]
fn a_stall_is_found_however_the_connection_ends() {
    for endings in [&[][..], &[(A, FIN | ACK), (B, FIN | ACK)], &[(B, RST | ACK)], &[(B, RST)]] {
        let mut hung = job(5000, 1);
        hung.send(A, &rendezvous(2, 1, 1 << 20, &[]));
        endings.iter().for_each(|&(from, flags)| _ = hung.packet(from, flags, &[]));
        let outcome = read_packets(&hung.packets);
        outcome.assert_flawless();
        assert_eq!(outcome.log.tags(), (vec![1, 1], vec![2], vec![]));
        assert_eq!(outcome.log.stalled[0].stage, Stage::Unmatched);
    }
}

#[test]
fn a_reset_ends_a_connection_unless_it_carries_on() {
    for (carries_on, stalled) in [(false, vec![2]), (true, vec![])] {
        let mut reset = job(5000, 1);
        reset.send(A, &rendezvous(2, 1, 1 << 20, &[])).packet(B, RST, &[]);
        if carries_on {
            reset.send(A, &eager(3, b"unharmed"));
        }
        let mut later = job(6000, 2).packets;
        later.iter_mut().for_each(|packet| packet.time += 5_000_000_000);
        // Cutting the file tells what had been settled before its end.
        let file = Format::default().file(reset.packets.iter().chain(&later));
        assert_eq!(read(&file[..file.len() - 1]).log.tags().1, stalled);
    }
}

#[test]
fn too_many_connections_are_refused() {
    let packets = [job(5000, 1), job(5001, 2), job(5002, 3)].map(|job| job.packets).concat();
    let mut config = Config::default();
    config.max_connections = 2;
    let outcome = read_with(config, &Format::default().file(&packets)[..]);
    assert!(matches!(outcome.error, Some(Error::TooManyConnections)));
    assert_eq!(outcome.log.messages.len(), 4);
}
