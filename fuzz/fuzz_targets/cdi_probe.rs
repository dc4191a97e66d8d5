//! Both control machines, given any datagrams, any answers from the fabric and any delays. The rig
//! checks that deadlines lie ahead, that Up and Down take turns, and that each link is closed once.
//!
//! The input is a series of records. Each is an action, and a datagram or an argument.

#![no_main]

use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Config, Event, Link, Reason, Receiver, Transmitter};
use accelwire_core::cdi::wire::{Body, Command, Datagram, Gid, Version};
use accelwire_testkit::cdi::rig::{Machine, Rig};
use accelwire_testkit::cdi::script::{Script, mend_checksum, records};
use accelwire_testkit::cdi::{RX, TX};

const MAX_PEERS: usize = 2;
const COMMANDS: [Command; 4] =
    [Command::Reset, Command::Ping, Command::Connected, Command::ProtocolVersion];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut config = Config::default();
    config.max_peers = MAX_PEERS;
    let mut tx = Rig::new(Transmitter::new(TX, RX, config.clone()), Time(0));
    let mut rx = Rig::new(Receiver::new(RX, config), Time(0));

    for (action, bytes) in records(data) {
        act(&mut tx, RX, action, bytes);
        assert_eq!(tx.machine.state().is_up(), tx.up.contains(&RX));
        assert!(tx.links.len() <= 1);

        act(&mut rx, TX, action, bytes);
        let up = rx.machine.peers().filter(|(_, state)| state.is_up()).map(|(peer, _)| peer);
        assert!(up.eq(rx.up.iter().copied()));
        assert!(rx.machine.peers().count() <= MAX_PEERS && rx.links.len() <= MAX_PEERS);
        assert!(
            !rx.events
                .drain(..)
                .any(|event| matches!(event, Event::Down { reason: Reason::Evicted, .. }))
        );
    }

    tx.act(|machine, _| machine.abort());
    rx.act(|machine, _| machine.abort());
    assert!(tx.links.is_empty() && tx.up.is_empty() && tx.deadline.is_none());
    assert!(rx.links.is_empty() && rx.up.is_empty() && rx.deadline.is_none());
});

fn act<M: Machine>(rig: &mut Rig<M>, peer: SocketAddrV4, action: u8, bytes: &[u8]) {
    let argument = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let from = SocketAddrV4::new(*peer.ip(), peer.port() + u16::from(action >> 6));
    let link = Link(rig.link.0.wrapping_sub((action >> 6).into()));
    let version = match argument(2) {
        0 => Version::LATEST,
        version => Version::new(version - 1, argument(3), argument(4)),
    };
    let gid = Gid([argument(5); 32]);
    let mut script = Script { version, gid, number: argument(1).into(), address: from };
    let command = COMMANDS[usize::from(argument(0) % 4)];
    let latest = rig.sent.last().map_or(0, |(_, Datagram { number, .. })| *number);
    match action % 16 {
        0 => rig.deliver(&mend_checksum(bytes), from),
        1 => rig.act(|machine, _| machine.probed(link, 1000)),
        2 => rig.wait(Duration::from_millis(u64::from(argument(0)) * 100)),
        3..=5 => rig.deliver(&script.command(command), from),
        6..=8 => {
            let number = latest.wrapping_sub((argument(0) >> 2).into());
            rig.deliver(&script.say(Body::Ack { command, number }), from)
        }
        9 => rig.act(|machine, _| machine.probed(link, argument(0).into())),
        10 => rig.act(|machine, _| machine.opened(link, gid)),
        11 => rig.act(|machine, _| machine.closed(link)),
        12 => rig.act(|machine, _| machine.failed(link)),
        13 => rig.deliver(bytes, from),
        14 => {
            rig.slow_fabric ^= true;
            Vec::new()
        }
        _ => rig.act(|machine, _| machine.abort()),
    };
}
