//! Reassembly and the plain UDP receiver, given any packets. Each payload number is settled once and
//! in order, every delivered byte came in a packet for that place, and the limits hold.
//!
//! The input is a series of records. Each is an action and a packet.

#![no_main]

use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::payload::{Config, Cutter, Event, Payload, Reassembler, Step};
use accelwire_core::cdi::udp;
use accelwire_core::cdi::wire::{Layout, Packet, Position};
use accelwire_testkit::cdi::TX;
use accelwire_testkit::cdi::script::records;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut config = Config::default();
    (config.max_payload_bytes, config.max_buffered_bytes, config.max_open_payloads) =
        (5000, 6000, 8);
    reassemble(data, Layout::V1, config);
    reassemble(data, Layout::V2, config);
    receive_datagrams(data, config);
});

fn delay(action: u8) -> Duration {
    Duration::from_millis(u64::from(action >> 2) * 40)
}

fn reassemble(data: &[u8], layout: Layout, config: Config) {
    let mut reassembler = Reassembler::new(layout, config);
    let (mut now, mut due, mut accepted) = (Time(0), 0, Vec::new());
    for record in records(data).map(Some).chain([None]) {
        match record {
            Some((action, bytes)) => {
                now = now + delay(action);
                accepted.extend(
                    reassembler.push(bytes).map(|()| Packet::decode(bytes, layout).unwrap()),
                );
            }
            None => reassembler.finish(),
        }
        loop {
            match reassembler.poll(now) {
                Step::Event(Event::Payload { payload, .. }) => {
                    assert!(
                        payload.number == due && payload.data.len() <= config.max_payload_bytes
                    );
                    check_origin(&payload, &accepted);
                    check_round_trip(&payload, layout, config);
                    reassembler.recycle(payload.data);
                    due += 1;
                }
                Step::Event(Event::Lost { loss, .. }) => {
                    assert!(loss.number == due && loss.count > 0);
                    due += loss.count;
                }
                Step::Event(_) => {}
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > now && record.is_some()));
                    break;
                }
            }
        }
    }
}

fn check_origin(payload: &Payload, accepted: &[Packet<'_>]) {
    let mut covered = vec![false; payload.data.len()];
    for packet in
        accepted.iter().filter(|packet| packet.payload_number as u8 == payload.number as u8)
    {
        let start =
            if let Position::Offset(offset) = packet.position { offset as usize } else { 0 };
        let range = start..start + packet.data.len();
        if payload.data.get(range.clone()) == Some(packet.data) {
            covered[range].fill(true);
        }
    }
    assert!(!covered.contains(&false));
}

fn check_round_trip(payload: &Payload, layout: Layout, mut config: Config) {
    (config.max_message_bytes, config.max_buffered_bytes) = (1400, usize::MAX);
    let (mut cutter, mut reassembler) =
        (Cutter::new(layout, config), Reassembler::new(layout, config));
    cutter.start(payload.metadata.clone(), payload.data.len()).unwrap();
    while let Some((header, range)) = cutter.next_packet() {
        reassembler.push(&[header, &payload.data[range]].concat()).unwrap();
    }
    let Step::Event(Event::Payload { payload: again, .. }) = reassembler.poll(Time(0)) else {
        panic!()
    };
    assert_eq!((&again.metadata, &again.data), (&payload.metadata, &payload.data));
}

fn receive_datagrams(data: &[u8], limits: Config) {
    let mut config = udp::Config::default();
    (config.payload, config.max_peers) = (limits, 2);
    let (mut receiver, mut now) = (udp::Receiver::new(config), Time(0));
    for (action, bytes) in records(data) {
        now = now + delay(action);
        receiver.read_buf().unwrap()[..bytes.len()].copy_from_slice(bytes);
        receiver.read_done(bytes.len(), SocketAddrV4::new(*TX.ip(), (action % 4).into()));
        loop {
            if let udp::Step::Wait(deadline) = receiver.poll(now) {
                assert!(deadline.is_none_or(|deadline| deadline > now));
                break;
            }
        }
    }
}
