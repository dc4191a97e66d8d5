//! The transmitter's control machine, against a scripted receiver.

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Config, Link, State, Step, Transmitter};
use accelwire_core::cdi::wire::{Command, Datagram, Gid, Version};
use accelwire_testkit::cdi::rig::Rig;
use accelwire_testkit::cdi::script::Script;
use accelwire_testkit::cdi::{RX, TX};

use crate::{ms, said, told};

struct Test {
    rig: Rig<Transmitter>,
    receiver: Script,
}

impl Test {
    fn new(version: Version) -> Self {
        let rig = Rig::new(Transmitter::new(TX, RX, Config::default()), Time(0));
        Self { rig, receiver: Script { version, ..Script::new(RX) } }
    }

    /// Takes a transmitter of the latest version to `state`, the shortest way.
    fn in_state(state: State) -> Self {
        Self::new(Version::LATEST).reach(state)
    }

    fn reach(mut self, state: State) -> Self {
        while self.state() != state {
            self.rig.slow_fabric = matches!(state, State::Opening | State::Resetting);
            match (self.state(), state) {
                (State::Opening, _) => _ = self.rig.act(Transmitter::failed),
                (State::Probing, State::Idle) => _ = self.rig.act(Transmitter::failed),
                (State::Probing, State::Draining) | (State::Confirming, _) => {
                    _ = self.say(Command::Connected)
                }
                (State::Probing, _) => _ = self.rig.act(|tx, link| tx.probes_completed(link, 1000)),
                _ => _ = self.answer(),
            }
        }
        self.rig.events.clear();
        self
    }

    fn state(&self) -> State {
        self.rig.machine.state()
    }

    fn answer(&mut self) -> String {
        self.answer_to(&self.rig.last_sent().clone())
    }

    fn answer_to(&mut self, asked: &Datagram) -> String {
        said(&self.rig.deliver(&self.receiver.ack(asked), RX))
    }

    fn say(&mut self, command: Command) -> String {
        said(&self.rig.deliver(&self.receiver.command(command), RX))
    }

    fn wait(&mut self, milliseconds: u64) -> String {
        said(&self.rig.wait(ms(milliseconds)))
    }

    fn told(&mut self) -> String {
        told(&mut self.rig.events)
    }
}

#[test]
fn is_up_only_with_connected_and_all_completions_and_pings_at_once() {
    let mut test = Test::in_state(State::Draining);
    assert_eq!(test.rig.act(|tx, link| tx.probes_completed(link, 999)), []);
    assert_eq!(said(&test.rig.act(|tx, link| tx.probes_completed(link, 1))), "Ping");
    assert_eq!(test.told(), "Up");
}

#[test]
fn takes_the_gid_from_the_last_ack_of_the_handshake() {
    let mut test = Test::in_state(State::Negotiating);
    test.receiver.gid = Gid([9; 32]);
    test.answer();
    assert_eq!(test.rig.links[&test.rig.link].gid, Gid([9; 32]));
}

#[test]
fn accepts_the_ack_of_any_try_and_of_nothing_else() {
    let mut test = Test::in_state(State::Negotiating);
    let (reset, first_try) = (test.rig.sent[0].1.clone(), test.rig.last_sent().clone());
    assert_eq!(test.wait(1200), "ProtocolVersion, ProtocolVersion");
    test.answer_to(&reset);
    test.answer_to(&Datagram { number: 77, ..first_try.clone() });
    assert_eq!((test.state(), test.rig.machine.stats().dropped_stale), (State::Negotiating, 2));
    test.answer_to(&first_try);
    test.answer();
    assert_eq!((test.state(), test.rig.link), (State::Probing, Link(1)));
}

#[test]
fn follows_an_old_receiver_that_reopens_for_a_later_try() {
    let mut test = Test::new(Version::new(1, 0, 0));
    let first_try = test.rig.last_sent().clone();
    assert_eq!(test.wait(1000), "Reset");
    test.answer_to(&first_try);
    test.receiver.gid = Gid([9; 32]);
    test.answer();
    assert_eq!((test.state(), test.rig.links.len()), (State::Probing, 1));
    assert_eq!(test.rig.links[&Link(2)].gid, Gid([9; 32]));
}

#[test]
fn keeps_waiting_for_the_ack_behind_a_new_receivers_reset() {
    let mut test = Test::in_state(State::Calling);
    assert_eq!(test.say(Command::Reset), "");
    assert_eq!(test.answer(), "ProtocolVersion");
}

#[test]
fn a_reset_ends_the_offer_only_if_no_ack_follows() {
    let mut test = Test::in_state(State::Negotiating);
    assert_eq!(
        [test.say(Command::Reset), test.told(), test.wait(500)],
        ["", "", "ProtocolVersion"]
    );
    test.say(Command::Reset);
    assert_eq!(test.told(), "Failed(PeerReset in Negotiating)");
}

#[test]
fn answers_a_reset_at_once_and_in_the_oldest_form() {
    let mut test = Test::in_state(State::Connected);
    assert_eq!(test.say(Command::Reset), "Reset");
    assert_eq!(test.rig.last_sent().version, Version::new(1, 0, 5));
    assert_eq!(test.told(), "Down(PeerReset in Connected)");
}

#[test]
fn a_ping_ack_in_another_version_or_with_an_old_number_shows_a_restart() {
    for (version, number) in [(Version::new(1, 0, 5), 50), (Version::LATEST, 0)] {
        let mut test = Test::in_state(State::Connected);
        assert_eq!(test.wait(5000), "Ping");
        (test.receiver.version, test.receiver.number) = (version, number);
        assert_eq!(test.answer(), "Reset");
        assert_eq!(test.told(), "Down(PeerRestarted in Pinging)");
    }
}

#[test]
fn late_copies_of_reset_and_connected_do_not_break_a_connection() {
    let mut test = Test::in_state(State::Connected);
    test.receiver.number = 0;
    assert_eq!(
        [Command::Reset, Command::Reset, Command::Connected].map(|c| test.say(c)),
        ["Ping", "", ""]
    );
    test.receiver.number = 4;
    test.answer();
    assert_eq!((test.state(), test.told().as_str()), (State::Connected, ""));
}

#[test]
fn resets_with_old_numbers_in_place_of_acks_show_a_restart() {
    let mut test = Test::in_state(State::Pinging);
    test.receiver.number = 0;
    assert_eq!(
        [test.say(Command::Reset), test.wait(500), test.say(Command::Reset)],
        ["", "Ping", "Reset"]
    );
    assert_eq!(test.told(), "Down(PeerRestarted in Pinging)");
}

#[test]
fn pings_an_old_receiver_sooner_and_when_it_repeats_connected() {
    for version in [Version::new(1, 0, 0), Version::new(2, 0, 3), Version::new(2, 1, 4)] {
        let mut test = Test::new(version).reach(State::Connected);
        assert_eq!([test.wait(2999), test.wait(1), test.answer()], ["", "Ping", ""]);
        assert_eq!([test.say(Command::Connected), test.told()], ["Ping", ""]);
    }
}

#[test]
fn a_neighbour_cannot_pose_as_a_connected_peer_by_naming_its_port() {
    let mut test = Test::in_state(State::Connected);
    test.receiver.version = Version::new(1, 0, 0);
    test.rig.deliver(&test.receiver.command(Command::Reset), "127.0.0.1:9".parse().unwrap());
    assert_eq!((test.state(), test.told().as_str()), (State::Connected, "Dropped(Stranger)"));
}

#[test]
fn a_version_above_two_is_never_taken_for_an_old_one() {
    assert_eq!(Test::new(Version::new(3, 0, 0)).answer(), "ProtocolVersion");
}

#[test]
fn each_stage_times_out_and_is_named() {
    for (state, after, expected) in [
        (State::Calling, 20_000, "Failed(Timeout in Calling)"),
        (State::Negotiating, 20_000, "Failed(Timeout in Negotiating)"),
        (State::Opening, 10_000, "Failed(Timeout in Opening)"),
        (State::Probing, 10_000, "Failed(Timeout in Probing)"),
        (State::Confirming, 1000, "Failed(Timeout in Confirming)"),
        (State::Draining, 1000, "Failed(Timeout in Draining)"),
        (State::Pinging, 20_000, "Down(Timeout in Pinging)"),
    ] {
        let mut test = Test::in_state(state);
        test.rig.slow_fabric = false;
        test.wait(after - 1);
        assert_eq!(test.state(), state);
        test.wait(1);
        assert_eq!((test.state(), test.told().as_str()), (State::Calling, expected));
    }
}

#[test]
fn a_fabric_that_never_reports_closed_is_left_behind() {
    let mut test = Test::in_state(State::Resetting);
    assert_eq!([test.wait(10_499), test.wait(1)], ["", "Reset"]);
}

#[test]
fn a_fabric_that_fails_at_once_is_not_tried_in_a_tight_loop() {
    let mut test = Test::in_state(State::Probing);
    assert_eq!(test.rig.act(Transmitter::failed), []);
    assert_eq!(
        [test.told(), test.wait(499), test.wait(1)],
        ["Failed(Fabric in Probing)", "", "Reset"]
    );
}

#[test]
fn answers_about_an_old_link_are_ignored() {
    let mut test = Test::in_state(State::Idle);
    test.wait(500);
    let mut test = test.reach(State::Probing);
    test.rig.act(|tx, _| {
        tx.opened(Link(1), Gid::default());
        tx.probes_completed(Link(1), 1000);
        tx.failed(Link(1));
        tx.closed(Link(1));
    });
    assert_eq!((test.state(), test.told().as_str()), (State::Probing, ""));
}

#[test]
fn closing_is_immediate_in_every_state() {
    use State::*;
    for state in [
        Idle,
        Calling,
        Negotiating,
        Opening,
        Probing,
        Confirming,
        Draining,
        Pinging,
        Connected,
        Resetting,
    ] {
        let mut test = Test::in_state(state);
        let goodbye = said(&test.rig.act(|tx, _| tx.abort()));
        assert_eq!(
            goodbye,
            if matches!(state, Idle | Calling) { "" } else { "Reset, Reset, Reset" }
        );
        assert_eq!(test.told().starts_with("Down(Closed"), state.is_up());
        assert!(test.rig.links.is_empty() && test.rig.deadline.is_none());
        test.rig.act(|tx, _| tx.abort());
        assert_eq!([test.answer(), test.say(Command::Reset), test.told()], ["", "", ""]);
        assert_eq!(test.state(), Closed);
    }
}

#[test]
fn a_bad_datagram_is_an_event_and_changes_nothing() {
    let mut test = Test::in_state(State::Connected);
    let deadline = test.rig.deadline;
    test.rig.deliver(b"hi", RX);
    test.rig.deliver(&test.receiver.command(Command::Reset), TX);
    test.say(Command::Ping);
    assert_eq!(
        test.told(),
        "Dropped(Malformed { source: Truncated }), Dropped(Stranger), Dropped(Misdirected)"
    );
    assert_eq!((test.state(), test.rig.deadline), (State::Connected, deadline));
}

#[test]
fn packet_numbers_wrap() {
    let mut test = Test::new(Version::LATEST);
    test.receiver.number = 65_000;
    let mut test = test.reach(State::Connected);
    for _ in 0..66_000 {
        test.wait(5000);
        test.answer();
        test.rig.sent.clear();
    }
    assert_eq!((test.state(), test.told().as_str()), (State::Connected, ""));
}

#[test]
fn timers_run_and_the_queue_stays_short_while_output_is_blocked() {
    let mut config = Config::default();
    (config.max_peers, config.reset_interval, config.stream_name) = (0, ms(0), "é".repeat(100));
    let mut transmitter = Transmitter::new(TX, RX, config);
    assert_eq!(transmitter.poll(Time(0)), Step::Write);
    for i in 0..100 {
        assert_eq!(transmitter.poll(Time(0) + ms(i)), Step::Wait(Some(Time(0) + ms(i + 1))));
    }
    assert_eq!((transmitter.stats().retries, transmitter.stats().dropped_unsent), (99, 84));
    assert_eq!(Datagram::decode(transmitter.write_buf()).unwrap().stream_name.len(), 136);
}
