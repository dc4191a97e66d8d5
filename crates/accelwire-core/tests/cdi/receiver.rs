//! The receiver's control machine, against scripted transmitters.

use std::net::SocketAddrV4;

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Config, Receiver, State};
use accelwire_core::cdi::wire::{Body, Command, Gid, Version};
use accelwire_testkit::cdi::rig::Rig;
use accelwire_testkit::cdi::script::Script;
use accelwire_testkit::cdi::{RX, TX};

use crate::{ms, said, told};

struct Test {
    rig: Rig<Receiver>,
    transmitter: Script,
}

impl Test {
    fn new(config: Config) -> Self {
        Self { rig: Rig::new(Receiver::new(RX, config), Time(0)), transmitter: Script::new(TX) }
    }

    fn in_state(state: State) -> Self {
        let mut test = Self::new(Config::default());
        test.reach(state);
        test
    }

    /// Takes the present transmitter to `state`, the shortest way.
    fn reach(&mut self, state: State) {
        while self.state() != state {
            self.rig.slow_fabric = matches!(state, State::Opening | State::Resetting);
            match self.state() {
                State::Idle => _ = self.say(Command::Reset),
                State::Negotiating => _ = self.say(Command::ProtocolVersion),
                State::Probing => _ = self.rig.act(|rx, link| rx.probes_received(link, 1000)),
                _ => _ = self.rig.act(Receiver::failed),
            }
        }
        self.rig.events.clear();
    }

    fn switch_to(&mut self, port: u16) {
        self.transmitter = Script::new(SocketAddrV4::new(*TX.ip(), port));
    }

    fn state(&self) -> State {
        self.rig.machine.state(self.transmitter.address)
    }

    fn say(&mut self, command: Command) -> String {
        said(&self.rig.deliver(&self.transmitter.command(command), self.transmitter.address))
    }

    fn wait(&mut self, milliseconds: u64) -> String {
        said(&self.rig.wait(ms(milliseconds)))
    }

    fn told(&mut self) -> String {
        told(&mut self.rig.events)
    }
}

#[test]
fn says_connected_once_at_the_thousandth_probe() {
    let mut test = Test::in_state(State::Probing);
    let mut probes = |count| said(&test.rig.act(|rx, link| rx.probes_received(link, count)));
    assert_eq!([probes(999), probes(1), probes(1000)], ["", "Connected", ""]);
    assert_eq!(test.told(), "Up");
}

#[test]
fn a_ping_from_a_peer_that_is_not_up_gets_reset_and_moves_nothing() {
    for state in [State::Idle, State::Negotiating, State::Probing, State::Calling] {
        let mut test = Test::in_state(state);
        assert_eq!((test.say(Command::Ping).as_str(), test.state()), ("Reset", state));
        assert_eq!(test.rig.last_sent().version, Version::new(1, 0, 5));
    }
}

#[test]
fn acks_wait_for_a_slow_fabric_and_answer_the_latest_try() {
    let mut test = Test::in_state(State::Opening);
    assert_eq!(test.say(Command::ProtocolVersion), "");
    test.rig.act(|rx, link| rx.opened(link, Gid([3; 32])));
    let ack = test.rig.last_sent();
    assert_eq!(
        (ack.body, ack.gid),
        (Body::Ack { command: Command::ProtocolVersion, number: 3 }, Gid([3; 32]))
    );

    assert_eq!([test.say(Command::Reset), test.say(Command::Reset)], ["", ""]);
    test.rig.act(Receiver::closed);
    assert_eq!(test.rig.last_sent().body, Body::Ack { command: Command::Reset, number: 5 });
    assert_eq!(test.told(), "Failed(PeerReset in Probing)");
}

#[test]
fn a_repeated_offer_keeps_the_link_and_its_count() {
    let mut test = Test::in_state(State::Probing);
    test.rig.act(|rx, link| rx.probes_received(link, 500));
    assert_eq!(test.say(Command::ProtocolVersion), "Ack(ProtocolVersion)");
    assert_eq!(said(&test.rig.act(|rx, link| rx.probes_received(link, 500))), "Connected");
}

#[test]
fn late_copies_of_the_handshake_do_not_break_a_connection() {
    let mut test = Test::new(Config::default());
    test.transmitter.number = 10;
    test.reach(State::Connected);
    assert_eq!([test.say(Command::ProtocolVersion), test.say(Command::Ping)], ["", "Ack(Ping)"]);
    for _ in 0..3 {
        test.transmitter.number = 9;
        let late = [Command::Reset, Command::Reset, Command::ProtocolVersion].map(|c| test.say(c));
        assert_eq!(late, ["", "", ""]);
        test.wait(3000);
        test.rig.act(Receiver::data_received);
    }
    assert_eq!((test.state(), test.told().as_str()), (State::Connected, ""));
    assert_eq!(test.rig.machine.stats().dropped_stale, 10);
}

#[test]
fn a_transmitter_that_restarts_on_the_same_port_gets_in_at_its_second_call() {
    let mut test = Test::in_state(State::Connected);
    test.say(Command::Ping);
    test.transmitter.number = 0;
    assert_eq!(
        [test.say(Command::Reset), test.wait(1000), test.say(Command::Reset)],
        ["", "", "Ack(Reset)"]
    );
    assert_eq!(test.told(), "Down(PeerRestarted in Connected)");
}

#[test]
fn silence_counts_from_the_last_ping_or_data() {
    let mut test = Test::in_state(State::Connected);
    test.wait(19_000);
    test.say(Command::Ping);
    test.wait(19_000);
    test.rig.act(Receiver::data_received);
    assert_eq!([test.wait(19_999), test.told()], ["", ""]);
    assert_eq!([test.wait(1), test.told()], ["Reset", "Down(Timeout in Connected)"]);
}

#[test]
fn every_stage_times_out_and_leaves_nothing_behind() {
    for (state, expected) in [
        (State::Negotiating, "Failed(Timeout in Negotiating)"),
        (State::Opening, "Failed(Timeout in Opening)"),
        (State::Probing, "Failed(Timeout in Probing)"),
        (State::Resetting, ""),
        (State::Calling, ""),
    ] {
        let mut test = Test::in_state(state);
        test.wait(9999);
        assert_eq!(test.state(), state);
        test.wait(20_001);
        assert_eq!(test.told(), expected);
        assert!(test.rig.machine.peers().count() == 0 && test.rig.deadline.is_none());
    }
}

#[test]
fn an_old_transmitter_is_answered_on_the_port_that_it_names() {
    let mut test = Test::new(Config::default());
    test.transmitter.version = Version::new(1, 0, 2);
    test.rig.deliver(&test.transmitter.command(Command::Reset), SocketAddrV4::new(*TX.ip(), 9));
    let (to, ack) = &test.rig.sent[0];
    assert_eq!((*to, ack.gid, test.state()), (TX, test.rig.gid, State::Probing));
}

#[test]
fn a_neighbour_cannot_pose_as_a_connected_peer_by_naming_its_port() {
    let mut test = Test::in_state(State::Connected);
    test.transmitter.version = Version::new(1, 0, 0);
    test.rig.deliver(&test.transmitter.command(Command::Reset), "127.0.0.1:9".parse().unwrap());
    assert_eq!((test.state(), test.told().as_str()), (State::Connected, "Dropped(Stranger)"));
}

#[test]
fn a_version_above_two_is_never_taken_for_an_old_one() {
    let mut test = Test::new(Config::default());
    test.transmitter.version = Version::new(3, 0, 0);
    test.say(Command::Reset);
    assert_eq!(test.state(), State::Negotiating);
}

#[test]
fn each_peer_is_reported_by_itself() {
    let mut test = Test::in_state(State::Connected);
    test.switch_to(1);
    test.reach(State::Connected);
    test.say(Command::Reset);
    assert_eq!(test.told(), "Down(PeerReset in Connected)");
    assert_eq!(Vec::from_iter(test.rig.up), [TX]);
}

#[test]
fn strangers_push_out_only_each_other() {
    let mut config = Config::default();
    config.max_peers = 3;
    let mut test = Test::new(config);
    test.reach(State::Connected);
    test.switch_to(1);
    test.reach(State::Probing);
    for port in 2..1000 {
        test.switch_to(port);
        assert_eq!(test.say(Command::Reset), "Ack(Reset)");
        assert_eq!(test.told(), if port == 2 { "" } else { "Failed(Evicted in Negotiating)" });
    }
    let states: Vec<State> = test.rig.machine.peers().map(|(_, state)| state).collect();
    assert_eq!(states, [State::Probing, State::Negotiating, State::Connected]);

    for port in [2, 3] {
        test.switch_to(port);
        test.reach(State::Connected);
    }
    test.switch_to(4);
    assert_eq!([test.say(Command::Reset), test.told()], ["", "Dropped(TooManyPeers)"]);
    assert_eq!(test.rig.up.len(), 3);
}

#[test]
fn a_bad_datagram_is_an_event_and_takes_no_room() {
    let mut config = Config::default();
    config.allowed = Some(vec![*TX.ip()]);
    let mut test = Test::new(config);
    test.rig.deliver(&[0; 600], TX);
    test.say(Command::Connected);
    test.rig.deliver(&test.transmitter.say(Body::Ack { command: Command::Reset, number: 1 }), TX);
    test.rig.deliver(&test.transmitter.command(Command::Reset), "127.0.0.2:1".parse().unwrap());
    assert!(test.told().ends_with("Dropped(Misdirected), Dropped(Misdirected), Dropped(Stranger)"));
    assert_eq!(test.rig.machine.stats().dropped_refused, 4);
    assert!(test.rig.sent.is_empty() && test.rig.machine.peers().count() == 0);
}

#[test]
fn closing_is_immediate_in_every_state() {
    use State::*;
    for state in [Idle, Negotiating, Opening, Probing, Connected, Resetting, Calling] {
        let mut test = Test::in_state(state);
        let goodbye = said(&test.rig.act(|rx, _| rx.abort()));
        assert_eq!(goodbye == "Reset", matches!(state, Opening | Probing | Connected));
        assert_eq!(test.told(), if state.is_up() { "Down(Closed in Connected)" } else { "" });
        assert!(test.rig.links.is_empty() && test.rig.deadline.is_none());
        assert_eq!((test.say(Command::Reset).as_str(), test.state()), ("", Closed));
    }
}

#[test]
fn a_thousand_peers_all_get_their_goodbye() {
    let mut config = Config::default();
    config.max_peers = 1000;
    let mut test = Test::new(config);
    for port in 1..=1000 {
        test.switch_to(port);
        test.reach(State::Connected);
    }
    assert_eq!(test.rig.act(|rx, _| rx.abort()).len(), 1000);
}
