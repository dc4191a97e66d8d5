//! A receiver confirms only what it delivers: it admits a payload, waits for room, or refuses.

use accelwire_core::Time;
use accelwire_core::cdi::connection::{Event, Receiver, Step};
use accelwire_core::cdi::endpoint::{self, Channel, Config};
use accelwire_core::cdi::payload::Cutter;
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::transport::MessageSize;
use accelwire_core::cdi::wire::{Body, Command, Datagram, Layout, Version};
use accelwire_testkit::cdi::network::{Network, Side};
use accelwire_testkit::cdi::script::{Dialled, Script, framed};
use accelwire_testkit::cdi::{RX, TX, pattern, short_probe, tagged};

use crate::endpoint::{brief, send, told};
use crate::ms;
use crate::payload::cut;

#[test]
fn a_payload_over_the_limit_is_refused_and_the_third_time_its_sender_knows() {
    let mut strict = short_probe();
    strict.payload.max_payload_bytes = 1000;
    let mut network = Network::new(short_probe(), 0);
    network.rx = Some(endpoint::Receiver::new(RX, strict));
    network.start(Side::Tx);
    assert_eq!(told(&mut network, Side::Tx), "Up");
    let results = [0, 2, 4].map(|n| {
        send(&mut network, n, 1000);
        send(&mut network, n + 1, 1001);
        told(&mut network, Side::Tx)
    });
    let refused = "5 Err(Refused { length: 1001, connections: 3 })";
    let expected = ["0 Ok(()), 1 Err(Interrupted)", "2 Ok(()), 3 Err(Interrupted)"];
    assert_eq!(results[..2], expected.map(|it| format!("{it}, Down(Fabric), Up")));
    assert_eq!(results[2], format!("4 Ok(()), {refused}, Down(Fabric), Up"));
    assert!(told(&mut network, Side::Rx).starts_with("Up, 0, lost 1, Payload { source: TooLarge"));
}

#[test]
fn nothing_past_the_payload_limit_is_confirmed() {
    let mut network = crate::endpoint::connected(short_probe());
    network.rx.as_mut().unwrap().set_payload_limit(Some(1));
    (0..4).for_each(|n| send(&mut network, n, 10));
    assert_eq!([told(&mut network, Side::Tx), told(&mut network, Side::Rx)], ["0 Ok(())", "0"]);
    network.rx.as_mut().unwrap().set_payload_limit(Some(2));
    assert_eq!([told(&mut network, Side::Tx), told(&mut network, Side::Rx)], ["1 Ok(())", "1"]);
    network.rx.as_mut().unwrap().shutdown(ms(1000));
    network.run(ms(500));
    assert!(told(&mut network, Side::Tx).starts_with("2 Err(Interrupted), 3 Err(Interrupted)"));
    assert_eq!(network.rx.unwrap().stats().payloads, 2);
}

#[test]
fn a_network_that_stalls_again_and_again_is_no_refusal() {
    let mut network = crate::endpoint::connected(short_probe());
    for n in 0..4 {
        network.streams_blocked = true;
        send(&mut network, n, 10);
        network.run(ms(19_900));
        network.streams_blocked = false;
        network.run(ms(200));
        assert_eq!(told(&mut network, Side::Tx), format!("{n} Err(Interrupted), Down(Fabric), Up"));
    }
}

/// A receiver on a fabric that confirms by itself, and transmitters that the test plays.
struct Crowd {
    receiver: Receiver,
    now: Time,
    scripts: Vec<Script>,
    events: Vec<Event>,
}

impl Crowd {
    fn new(config: Config, count: u16) -> Self {
        let script = |n| Script::new(std::net::SocketAddrV4::new(*TX.ip(), TX.port() + n));
        let (receiver, scripts) = (Receiver::new(RX, config), (0..count).map(script).collect());
        let mut crowd = Self { receiver, now: Time(0), scripts, events: Vec::new() };
        for n in 0..count.into() {
            for command in [Command::Reset, Command::ProtocolVersion] {
                crowd.say(n, Body::Command { command, requires_ack: true });
            }
            crowd.give(n, &[vec![], vec![]]);
        }
        crowd.events.clear();
        crowd
    }

    fn say(&mut self, n: usize, body: Body) {
        let datagram = self.scripts[n].say(body);
        self.receiver.read_buf().unwrap()[..datagram.len()].copy_from_slice(&datagram);
        self.receiver.read_done(datagram.len(), self.scripts[n].address);
        self.wait(0);
    }

    fn give(&mut self, n: usize, messages: &[Vec<u8>]) {
        assert!(messages.iter().all(|it| self.receiver.receive(link(n), it, self.now)));
        self.wait(0);
    }

    fn wait(&mut self, milliseconds: u64) {
        let end = self.now + ms(milliseconds);
        loop {
            match self.receiver.poll(self.now) {
                Step::Event(event) => self.events.push(event),
                Step::Write => self.receiver.write_done(1),
                Step::Open { link, .. } => {
                    self.receiver.opened(link, RX.into(), MessageSize::new(8961, 0))
                }
                Step::Close(_) => {}
                Step::Wait(_) if self.now == end => return,
                Step::Wait(deadline) => self.now = deadline.unwrap_or(end).min(end),
            }
        }
    }
}

fn link(n: usize) -> Link {
    Link(n as u64 + 1)
}

fn packets(n: u64, size: usize) -> Vec<Vec<u8>> {
    cut(&mut Cutter::new(Layout::V2, Default::default()), tagged(n), &pattern(n, size))
}

#[test]
fn payloads_wait_in_turn_for_room_and_one_that_stalls_makes_way() {
    let mut config = short_probe();
    config.payload.max_total_buffered_bytes = 100_000;
    let (mut crowd, all) = (Crowd::new(config, 3), [0, 1, 2].map(|n| packets(n, 60_000)));
    (0..3).for_each(|n| crowd.give(n, &all[n][..1]));
    let wanted = |crowd: &Crowd| [0, 1, 2].map(|n| crowd.receiver.wants_messages(link(n)));
    assert_eq!(wanted(&crowd), [true, false, false]);
    crowd.give(0, &all[0][1..]);
    assert_eq!(wanted(&crowd), [true, true, false]);
    crowd.wait(10_000);
    assert_eq!(wanted(&crowd), [true, false, true]);
    crowd.give(2, &all[2][1..]);
    assert_eq!(brief(crowd.events), "0, lost 0, Payload { source: Crowded }, Down(Fabric), 2");
}

#[test]
fn a_goodbye_waits_until_the_link_is_drained_even_in_a_pause() {
    let (mut crowd, packets) = (Crowd::new(short_probe(), 1), packets(0, 30_000));
    crowd.receiver.set_paused(true);
    crowd.wait(60_000);
    (0..3)
        .for_each(|_| crowd.say(0, Body::Command { command: Command::Reset, requires_ack: false }));
    for packet in packets.chunks(1) {
        crowd.wait(200);
        assert!(crowd.receiver.wants_messages(link(0)) && crowd.receiver.is_draining(link(0)));
        crowd.give(0, packet);
    }
    crowd.wait(250);
    assert_eq!(crowd.receiver.stats().dropped_datagrams, 0);
    assert_eq!(brief(crowd.events), "0, Down(PeerClosed)");
}

#[test]
fn a_shutdown_finishes_what_had_begun_and_counts_no_later_piece_as_lost() {
    let mut cutter = Cutter::new(Layout::V2, Default::default());
    let [first, second] = [0, 1].map(|n| cut(&mut cutter, tagged(n), &pattern(n, 30_000)));
    let mut crowd = Crowd::new(short_probe(), 1);
    crowd.give(0, &first[..1]);
    crowd.receiver.shutdown(ms(30_000));
    crowd.wait(2000);
    assert!(!crowd.receiver.is_draining(link(0)));
    crowd.give(0, &first[1..]);
    assert!(crowd.receiver.is_draining(link(0)));
    crowd.give(0, &second[..1]);
    crowd.wait(250);
    assert_eq!(brief(crowd.events), "0, Down(Closed)");
}

#[test]
fn connected_follows_the_last_completion_and_an_old_peer_gets_20_ms_more() {
    for (version, delay) in [(Version::LATEST, 0), (Version::new(2, 1, 4), 20)] {
        let mut dialled = Dialled::new(short_probe(), version);
        dialled.reads = false;
        dialled.stream(&framed([[]; 2]));
        let (receiver, link) = (&mut dialled.receiver, Channel::Link(dialled.link));
        assert!(matches!(receiver.poll(Time(0)), endpoint::Step::Wait(_)));
        assert_eq!((receiver.stats().connections, receiver.write_to()), (1, None));
        receiver.write_done(link, 80);
        if delay > 0 {
            assert_eq!(receiver.poll(Time(0)), endpoint::Step::Wait(Some(Time(0) + ms(delay))));
        }
        assert_eq!(receiver.poll(Time(0) + ms(delay)), endpoint::Step::Write(Channel::Control));
        let said = Datagram::decode(receiver.write_buf(Channel::Control)).unwrap();
        assert!(matches!(said.body, Body::Command { command: Command::Connected, .. }));
    }
}
