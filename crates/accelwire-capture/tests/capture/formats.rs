//! The same traffic gives the same messages, however it was written down.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};

use accelwire_capture::{Capture, Config, Flaw};
use accelwire_core::Time;
use accelwire_core::ompi::Context;
use accelwire_testkit::capture::{self, Container, Format, LinkType, Sent};
use accelwire_testkit::{recording, recording_json, recording_path};

use crate::{read, read_packets, read_with};

#[test]
fn every_recording_gives_exactly_its_listed_messages() {
    let mut total = 0;
    for name in capture::names() {
        let gzipped = std::fs::File::open(recording_path(&capture::file_name(&name))).unwrap();
        let (outcome, listed) = (read_with(Config::default(), gzipped), capture::listed(&name));
        outcome.assert_exactly(&listed);
        assert_eq!(outcome.stats.observer.unseen_sends, 0);
        total += listed.len();
    }
    assert_eq!(total, 69_316);
}

#[test]
fn sequence_numbers_give_the_order_in_which_the_program_sent() {
    let mut log = read(&recording(&capture::file_name("v50-links-reordered"))).log;
    log.messages
        .retain(|(message, _)| message.context == Some(Context::WORLD) && message.tag.0 >= 0);
    log.messages.sort_by_key(|(message, _)| (message.source, message.sequence));
    let listing = recording_json("capture/v50-links-reordered.expected.json.gz");
    let listed = listing["messages"].as_array().unwrap().iter().map(Sent::from_json);
    assert!(listed.eq(log.messages.iter().map(|(message, payload)| Sent::of(message, payload))));
}

#[test]
fn all_ranks_agree_on_each_extended_id() {
    let log = read(&recording(&capture::file_name("v50-excid"))).log;
    let listing = recording_json("capture/v50-excid.expected.json.gz");
    let mut ids = HashMap::new();
    for entry in listing["messages"].as_array().unwrap() {
        let same = |(message, payload): &&(_, Vec<u8>)| {
            Sent::of(message, payload) == Sent::from_json(entry)
        };
        let id = log.messages.iter().find(same).unwrap().0.extended_id.unwrap();
        assert_eq!(*ids.entry(id).or_insert(&entry["comm"]), &entry["comm"]);
    }
    assert_eq!(ids.len(), 3);
}

#[test]
fn containers_byte_orders_and_link_types_make_no_difference() {
    use LinkType::*;
    for name in ["v41-matching", "v50-collectives-ipv6"] {
        let packets = capture::packets(name);
        let original = read(&recording(&capture::file_name(name))).log;
        for container in [Container::Pcap, Container::PcapNano, Container::PcapNg] {
            let links = [Ethernet, Cooked, CookedV2].map(|link| [(link, 0), (link, 1), (link, 2)]);
            for &(link_type, vlan_tags) in links.as_flattened().iter().chain(&[(Raw, 0), (Null, 0)])
            {
                for (big_endian, zero_ip_length) in [(false, true), (true, false)] {
                    let snap_len = None;
                    let format = Format {
                        container,
                        big_endian,
                        link_type,
                        vlan_tags,
                        zero_ip_length,
                        snap_len,
                    };
                    let outcome = read(&format.file(&packets));
                    outcome.assert_flawless();
                    assert!(outcome.log == original, "{name} as {format:?}");
                }
            }
        }
    }
}

#[test]
fn an_offloaded_segment_may_be_longer_than_ip_can_say() {
    use accelwire_core::ompi::observer::Side;
    for ipv6 in [false, true] {
        let mut job = capture::Conversation::greeted(5000, 1);
        job.segment_len = 400_000;
        job.send(Side::A, &capture::frames::eager(1, &[7; 300_000]));
        for packet in job.packets.iter_mut().filter(|_| ipv6) {
            packet.from.set_ip(std::net::Ipv6Addr::LOCALHOST.into());
            packet.to.set_ip(std::net::Ipv6Addr::LOCALHOST.into());
        }
        let outcome =
            read(&Format { zero_ip_length: true, ..Format::default() }.file(&job.packets));
        outcome.assert_flawless();
        assert_eq!(outcome.log.messages[0].1, [7; 300_000]);
    }
}

#[test]
fn files_and_sections_may_be_joined_end_to_end() {
    let packets = capture::packets("v41-matching");
    let formats = [
        (Container::PcapNg, false, LinkType::Ethernet),
        (Container::PcapNg, true, LinkType::Cooked),
        (Container::Pcap, false, LinkType::Raw),
        (Container::PcapNano, true, LinkType::CookedV2),
    ];
    let mut file = Vec::new();
    for (part, &(container, big_endian, link_type)) in packets.chunks(7).zip(formats.iter().cycle())
    {
        file.extend(Format { container, big_endian, link_type, ..Format::default() }.file(part));
    }
    assert!(read(&file).log == read_packets(&packets).log);
}

#[test]
fn simple_packet_blocks_and_binary_resolutions_are_read() {
    let format = Format { container: Container::PcapNg, ..Format::default() };
    let mut file = format.header();
    format.block(1, &[LinkType::Raw as u32, 0, 1 << 16 | 9, 0x80 | 10], &[], &mut file);
    for (i, packet) in capture::packets("v41-matching").iter().enumerate() {
        let wire = format.wire(if i == 0 { LinkType::Raw } else { LinkType::Ethernet }, packet);
        let len = wire.len() as u32;
        match i {
            0 => format.block(6, &[2, 0, 1536, len, len], &wire, &mut file),
            _ => format.block(3, &[len], &wire, &mut file),
        }
    }
    let outcome = read(&file);
    assert!(
        outcome.flaws == [Flaw::NoTimes] && outcome.log.sent() == capture::listed("v41-matching")
    );
    let times = Capture::new(&file[..], Config::default()).unwrap().times();
    assert_eq!(times, Some(Time(1_500_000_000)..=Time(1_500_000_000)));
}

#[test]
fn mpls_labels_and_a_switchs_mirror_are_read() {
    let format = Format { container: Container::PcapNg, ..Format::default() };
    let in_gre = |gre: &[u8], frame: &[u8]| {
        let [high, low] = (20 + gre.len() as u16 + frame.len() as u16).to_be_bytes();
        let ip = [0x45, 0, high, low, 0, 0, 0, 0, 64, 47, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2];
        [&frame[..12], &[8, 0], &ip, gre, frame].concat()
    };
    let erspan = |kind: [u8; 2], header: &[u8]| [&[0x10, 0], &kind[..], &[0; 4], header].concat();
    let mut file = format.header();
    for (i, packet) in capture::packets("v41-matching").iter().enumerate() {
        let frame = format.wire(LinkType::Ethernet, packet);
        let wire = match i % 5 {
            0 => [&frame[..12], &[0x88, 0x47, 0, 1, 0, 64, 0, 2, 1, 64], &frame[14..]].concat(),
            1 => in_gre(&[0, 0, 0x88, 0xbe], &frame),
            2 => in_gre(&erspan([0x88, 0xbe], &[0x10; 8]), &frame),
            3 => in_gre(&erspan([0x22, 0xeb], &[0x20; 12]), &frame),
            _ => in_gre(&erspan([0x22, 0xeb], &[0x21; 20]), &frame),
        };
        let (len, ticks) = (wire.len() as u32, packet.time / 1000);
        format.block(6, &[0, (ticks >> 32) as u32, ticks as u32, len, len], &wire, &mut file);
    }
    read(&file).assert_exactly(&capture::listed("v41-matching"));
}

/// Gives a few bytes at a time, and is often interrupted.
struct Pipe<'a>(&'a [u8], fastrand::Rng);

impl Read for Pipe<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        match self.1.usize(..40).min(buf.len()) {
            0 => Err(ErrorKind::Interrupted.into()),
            len => self.0.read(&mut buf[..len]),
        }
    }
}

#[test]
fn a_pipe_may_give_any_amount_at_a_time() {
    for name in ["v41-comms", "v50-comms"] {
        let file = recording(&capture::file_name(name));
        let outcome = read_with(Config::default(), Pipe(&file, fastrand::Rng::with_seed(1)));
        outcome.assert_exactly(&capture::listed(name));
    }
}

#[test]
fn a_capture_can_move_to_another_thread() {
    let file = io::Cursor::new(recording(&capture::file_name("v41-large")));
    let mut capture = Capture::new(file, Config::default()).unwrap();
    let finished = std::thread::spawn(move || {
        while capture.read(|_| {}).unwrap() {}
        format!("{capture:?}")
    });
    assert!(finished.join().unwrap().contains("messages: 2"));
}
