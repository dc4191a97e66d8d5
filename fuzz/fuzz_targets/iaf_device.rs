//! The emulator. The input is a byte of faults and a datagram. Its messages must get the same
//! answers together as one by one, and each answer must be one that our decoders accept.

#![no_main]

use std::sync::LazyLock;

use accelwire_core::Time;
use accelwire_core::iaf::device::{Config, Emulator, Topology};
use accelwire_core::iaf::wire::{Reply, Request};
use accelwire_core::netlink::wire::{Ack, Generic, Message, Messages, control};
use accelwire_testkit::iaf::{exchange, generic, messages, recorded_topology};

const MAX_DATAGRAM_BYTES: usize = 16 << 10;

static TOPOLOGY: LazyLock<Topology> = LazyLock::new(recorded_topology);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&faults, datagram)) = data.split_first() else { return };
    let datagram = &datagram[..datagram.len().min(MAX_DATAGRAM_BYTES)];
    let (mut whole, mut split) = (emulator(faults), emulator(faults));
    // The second round comes after any sweep that the first has started.
    for now in [Time(0), Time(1_000_000_000)] {
        let (mut answers, mut rest) = (Vec::new(), datagram);
        loop {
            let before = rest;
            let Ok(request) = Message::decode(&mut rest) else { break };
            let own = exchange(&mut split, now, 7, &before[..before.len() - rest.len()]);
            assert!(own.len() <= 2);
            own.iter().for_each(|answer| check(&request, answer));
            answers.extend(own);
        }
        exchange(&mut split, now, 7, &[]);
        assert_eq!(exchange(&mut whole, now, 7, datagram), answers);
        assert!(whole.topology() == split.topology());
    }
});

fn emulator(bits: u8) -> Emulator {
    let bit = |n: u8| bits >> n & 1 != 0;
    let mut config = Config::default();
    config.max_datagram_bytes = MAX_DATAGRAM_BYTES;
    config.max_output_bytes = usize::MAX / 2;
    (config.capped_ack, config.extended_ack) = (bit(0), !bit(1));
    config.family_id = if bit(2) { 34 } else { 32 };
    if bit(3) {
        config.sweep_interval = std::time::Duration::ZERO;
    }
    let mut emulator = Emulator::new(TOPOLOGY.clone(), config);
    let faults = emulator.faults_mut();
    (faults.unprivileged, faults.no_throughput_command) = (bit(4), bit(5));
    (faults.failing_sweeps, faults.unloaded) = (bit(6), bit(7));
    emulator
}

fn check(request: &Message<'_>, answer: &[u8]) {
    assert!(Messages::new(answer).all(|m| m.is_ok_and(|m| m.seq == request.seq && m.port_id == 7)));
    let first = messages(answer)[0];
    if first.kind == Message::ERROR {
        Ack::decode(&first).unwrap();
    } else if first.kind == control::ID {
        control::Family::decode(generic(answer).attributes()).unwrap();
    } else {
        let asked = Generic::decode(request.payload).unwrap();
        let typed = Request::decode(asked.command, asked.attributes()).unwrap_or(Request::Sweep);
        Reply::decode(&typed, generic(answer).attributes()).unwrap();
        assert!(answer.len() <= 16 << 10);
    }
}
