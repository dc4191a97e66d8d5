//! The first finding names the fault that was put in, and a healthy job has none.

use std::net::SocketAddr;
use std::time::Duration;

use accelwire_capture::{Capture, Config};
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::Ending;
use accelwire_core::ompi::observer::FindingKind::{self, *};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{eager, hello, rendezvous};
use accelwire_testkit::capture::{
    self, ACK, Conversation, FIN, Format, LinkType, Packet, Pcap, RST, SYN,
};
use accelwire_testkit::{recording, recording_json};

use crate::{Outcome, merge, read, read_packets, read_with};

const SECOND: u64 = 1_000_000_000;

impl Outcome {
    fn kinds(&self) -> Vec<FindingKind> {
        self.findings.iter().map(|finding| finding.kind).collect()
    }
}

/// A SYN that is sent once a second, `tries` times.
fn syns(from: &str, to: &str, time: u64, tries: u64) -> Vec<Packet> {
    let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
    let syn =
        Packet { time, from, to, sequence: 7, acknowledged: 0, flags: SYN, payload: Vec::new() };
    (0..tries).map(|n| Packet { time: time + n * SECOND, ..syn.clone() }).collect()
}

fn refused(from: &str, to: &str, time: u64) -> Vec<Packet> {
    let syn = syns(from, to, time, 1).remove(0);
    let (from, to, flags) = (syn.to, syn.from, RST | ACK);
    vec![syn.clone(), Packet { from, to, flags, sequence: 0, acknowledged: 8, ..syn }]
}

#[test]
fn every_recorded_fault_is_named_first() {
    let expected = recording_json("hangs/expected.json");
    for (name, fault) in expected.as_object().unwrap() {
        let files = match fault["hosts"].as_u64() {
            Some(hosts) => {
                (0..hosts).map(|host| Pcap::hang(&format!("{name}.host{host}")).file()).collect()
            }
            None => vec![Pcap::hang(name).file()],
        };
        let outcome = merge(&files);
        outcome.assert_flawless();
        let kinds = fault["kinds"].as_array().unwrap();
        if kinds.is_empty() {
            assert_eq!(outcome.findings, [], "{name}");
            continue;
        }
        let first = outcome.findings.iter().chain(&outcome.suspects).next().expect(name);
        assert!(kinds.contains(&first.kind.to_string().into()), "{name}: {first}");
        assert!(first.ranks.len() <= 2 && !first.advice.is_empty());
        if let Some(rank) = fault["rank"].as_u64() {
            assert!(first.ranks.contains(&Rank(rank as u32)), "{name}: {first}");
        }
        if let Some(host) = fault["host"].as_str() {
            assert_eq!(first.address.unwrap().ip().to_string(), host, "{name}");
        }
    }
}

#[test]
fn the_evidence_names_the_cause() {
    for (name, words) in [
        ("v41-mtu", "MTU"),
        ("v41-send-send", "each have a send that waits"),
        ("v41-firewall-rejects", "administratively prohibited"),
        ("v41-nat", "NAT"),
        ("v41-docker0", "btl_tcp_if_include"),
        ("v41-mismatch", "ranks 0, 1, 3 called, and has called MPI_Bcast"),
    ] {
        let Outcome { findings, suspects, .. } = read(&Pcap::hang(name).file());
        let first = [findings, suspects].concat().remove(0);
        assert!(format!("{first} {}", first.advice).contains(words), "{first:?}");
    }
}

#[test]
fn no_healthy_recording_has_a_finding() {
    for name in capture::names() {
        assert_eq!(read(&recording(&capture::file_name(&name))).findings, [], "{name}");
    }
}

#[test]
fn nor_would_it_have_after_computing_for_a_minute() {
    let healthy = [
        "v41-every-collective.host0",
        "v41-every-collective.host1",
        "v50-one-sided",
        "v41-slow-rank",
    ];
    let others =
        ["v41-comms", "v50-comms", "v50-collectives-any", "v50-excid"].map(capture::file_name);
    for name in healthy.map(|name| format!("hangs/{name}.pcap.gz")).into_iter().chain(others) {
        let file = recording(&name);
        let mut capture = Capture::new(&file[..], Config::default()).unwrap();
        while capture.read(|_| {}).unwrap() {}
        let job = capture.jobs().next().unwrap();
        assert_eq!(
            job.findings(capture.end() + Duration::from_secs(60), Ending::Closed),
            [],
            "{name}"
        );
    }
}

#[test]
fn a_capture_may_stop_anywhere_in_a_healthy_job() {
    let hangs = ["hangs/v41-clean", "hangs/v50-clean", "hangs/v41-clean-two-hosts"];
    for name in hangs.into_iter().chain(["capture/v50-matching", "capture/v41-large"]) {
        let pcap = Pcap::parse(&recording(&format!("{name}.pcap.gz")));
        for len in 0..pcap.records.len() {
            assert_eq!(read(&pcap.file_of(&pcap.records[..len])).findings, [], "{name} {len}");
        }
    }
}

#[test]
fn a_rank_that_is_a_little_late_is_only_a_suspect() {
    let pcap = Pcap::hang("v41-slow-rank");
    let is_pause = |&len: &usize| {
        Pcap::time(&pcap.records[len]) - Pcap::time(&pcap.records[len - 1]) > 60_000_000
    };
    let pauses: Vec<_> = (1..pcap.records.len()).filter(is_pause).collect();
    assert!(pauses.len() >= 8);
    for &len in &pauses {
        let outcome = read(&pcap.file_of(&pcap.records[..len]));
        assert!(outcome.findings.is_empty() && outcome.suspects.iter().all(|it| it.is_suspect));
    }
}

#[test]
fn other_programs_failures_are_not_the_jobs() {
    let mut packets = capture::packets("v41-matching");
    let time = packets[0].time;
    let mut web = Conversation::connect(40_000);
    web.send(A, b"GET / HTTP/1.1\r\n\r\n").send(A, &[0; 9000]);
    let repeat = web.packets.last().unwrap().clone();
    web.packets.extend((1..5).map(|n| Packet { time: repeat.time + n * SECOND, ..repeat.clone() }));
    let noise = [
        syns("127.0.0.1:40001", "10.0.0.9:443", time, 4),
        refused("127.0.0.1:40002", "127.0.0.1:6000", time),
        refused("127.0.0.1:40004", "127.0.0.1:1030", time),
        web.packets,
    ];
    let alone = read_packets(noise.iter().flatten());
    assert!(alone.findings.is_empty() && !alone.flaws.is_empty());
    packets.extend(noise.concat());
    packets.extend(syns("127.0.0.1:40003", "127.0.0.1:5432", time, 4));
    assert_eq!(read_packets(&packets).findings, []);
}

#[test]
fn a_failed_dial_is_found_on_any_port_and_ip_version() {
    for (from, to) in [("10.0.0.1:50001", "10.0.0.2:31000"), ("[fd00::1]:50001", "[fd00::2]:1024")]
    {
        for packets in [syns(from, to, SECOND, 3), refused(from, to, SECOND)] {
            let outcome = read_packets(&packets);
            outcome.assert_flawless();
            assert_eq!(outcome.kinds(), [ConnectFailed]);
            assert_eq!(outcome.findings[0].address, Some(to.parse::<SocketAddr>().unwrap()));
        }
        assert_eq!(read_packets(&syns(from, to, SECOND, 2)).suspects[0].kind, ConnectFailed);
        // One SYN may yet be answered, and a copy from a second interface is no repeat.
        assert_eq!(
            read_packets(&[syns(from, to, SECOND, 1), syns(from, to, SECOND, 1)].concat()).findings,
            []
        );
    }
}

#[test]
fn the_ranks_ports_can_be_given() {
    let file = Format::default().file(&refused("10.0.0.1:50000", "10.0.0.2:700", SECOND));
    assert_eq!(read(&file).findings, []);
    let mut config = Config::default();
    config.listen_ports = Some(600..=700);
    assert_eq!(read_with(config, &file[..]).kinds(), [ConnectFailed]);
}

#[test]
fn an_icmpv6_error_fails_a_dial() {
    let format = Format { link_type: LinkType::Raw, ..Format::default() };
    let syn = syns("[fd00::1]:50001", "[fd00::2]:1024", SECOND, 1);
    let quoted = format.wire(LinkType::Raw, &syn[0]);
    let mut icmp = [&quoted[..40], &[1, 1, 0, 0, 0, 0, 0, 0], &quoted].concat();
    (icmp[5], icmp[6]) = (8 + quoted.len() as u8, 58);
    let header = [1, 0, icmp.len() as u32, icmp.len() as u32].map(u32::to_le_bytes).concat();
    let outcome = read(&[format.file(&syn), header, icmp].concat());
    assert!(outcome.findings[0].evidence.contains("administratively prohibited"));
}

#[test]
fn the_wrong_rank_answers() {
    let mut job = Conversation::connect(5001);
    job.send(A, &hello(1, 0)).send(B, &hello(1, 1)).close();
    let outcome = read_packets(&job.packets);
    assert_eq!(outcome.kinds(), [HelloRefused]);
    assert_eq!(outcome.findings[0].ranks, [Rank(0), Rank(1)]);
}

#[test]
fn a_host_that_vanishes_is_not_taken_for_a_wrong_mtu() {
    let mut job = Conversation::greeted(5001, 1);
    job.send(A, &eager(1, &[0; 9000])).packet(B, ACK, &[]).send(A, &eager(2, &[0; 9000]));
    let lost = job.packets.last().unwrap().clone();
    for (repeats, kinds) in [(1, &[][..]), (2, &[Unacknowledged])] {
        job.packets.push(Packet { time: lost.time + repeats * SECOND, ..lost.clone() });
        let outcome = read_packets(&job.packets);
        assert_eq!(outcome.kinds(), kinds);
        assert!(outcome.findings.iter().all(|finding| !finding.evidence.contains("MTU")));
    }
}

#[test]
fn a_wrong_mtu_shows_at_the_receiver_too() {
    let mut job = Conversation::greeted(5001, 1);
    job.send(A, &eager(1, &[0; 9000])).send(A, &eager(2, b"small")).packet(B, ACK, &[]);
    let lost = job.packets.remove(5);
    job.packets[6].acknowledged = lost.sequence;
    let outcome = read_packets(&job.packets);
    outcome.assert_flawless();
    assert!(
        outcome.suspects[0].kind == Unacknowledged && outcome.suspects[0].evidence.contains("MTU")
    );
}

#[test]
fn a_stall_is_a_suspect_until_it_has_lasted_two_seconds() {
    let mut job = Conversation::greeted(5001, 1);
    job.send(A, &rendezvous(1, 1, 1 << 20, &[]));
    job.time += 2 * SECOND - 1_000_000;
    let outcome = read_packets(&job.packet(B, ACK, &[]).packets);
    assert!(outcome.findings.is_empty() && outcome.suspects[0].kind == StalledSend);
    job.time += 1_000_000;
    let outcome = read_packets(&job.packet(B, ACK, &[]).packets);
    assert!(outcome.suspects.is_empty() && outcome.kinds() == [StalledSend]);
    assert!(outcome.findings[0].evidence.contains("slow or stuck"));
    assert_eq!(outcome.findings[0].ranks, [Rank(1), Rank(0)]);
}

#[test]
fn a_reset_at_the_end_shows_which_rank_was_outside_mpi() {
    let ended = |frame: &[u8], after, flags| {
        let mut job = Conversation::greeted(5001, 1);
        job.send(A, frame).packet(B, ACK, &[]);
        job.time += after;
        read_packets(&job.packet(A, FIN | ACK, &[]).packet(B, flags | ACK, &[]).packets)
    };
    let (large, small) = (rendezvous(1, 1, 1 << 20, &[]), eager(1, b"small"));
    assert_eq!(ended(&large, 3 * SECOND, FIN).findings[0].ranks, [Rank(1), Rank(0)]);
    assert_eq!(ended(&large, 3 * SECOND, RST).findings[0].ranks, [Rank(1)]);

    // Nobody is seen to wait for a small message to be read.
    let outcome = ended(&small, 3 * SECOND, RST);
    assert_eq!(outcome.findings, []);
    assert_eq!(
        (outcome.suspects[0].kind, &outcome.suspects[0].ranks[..]),
        (NotReading, &[Rank(1)][..])
    );
    assert!(ended(&small, SECOND, RST).suspects.iter().all(|suspect| suspect.kind != NotReading));
}
