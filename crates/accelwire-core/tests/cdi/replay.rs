//! Each recorded scenario, with one of our machines in place of one of the SDK's ends.

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Config, Event, Receiver, Transmitter};
use accelwire_core::cdi::wire::{Body, Command, Datagram, Gid, Version};
use accelwire_testkit::cdi::RX;
use accelwire_testkit::cdi::recording::{Line, names, scenario};
use accelwire_testkit::cdi::rig::{Machine, Rig};
use accelwire_testkit::cdi::script::encoded;

use crate::{ms, said};

/// A scenario, the SDK's Ups and Downs, and ours. The SDK never tells that the first transmitter
/// has gone.
const BETTER_RECEIVER: &[(&str, &str, &str)] = &[("tx-restart", "UU", "UUD")];

/// The SDK never notices that its receiver has restarted.
const BETTER_TRANSMITTER: &[(&str, &str, &str)] = &[("rx-restart-idle", "U", "UD")];

/// What one side's processes did, one after the other.
struct Replay<M> {
    rig: Option<Rig<M>>,
    outcome: String,
    sent: Vec<Datagram>,
}

impl<M: Machine> Replay<M> {
    /// `start` makes the machine, and `act` passes each line on to it.
    fn run(
        lines: &[Line],
        side: &str,
        start: impl Fn(usize) -> M,
        mut act: impl FnMut(&mut Rig<M>, &Line),
    ) -> Self {
        let mut replay = Self { rig: None, outcome: String::new(), sent: Vec::new() };
        for (index, line) in lines.iter().enumerate() {
            if let Some(rig) = &mut replay.rig {
                rig.wait(line.time().since(rig.now));
                act(rig, line);
            }
            let is_ours = |event| line.is("side", side) && line.is("event", event);
            if is_ours("created") {
                replay.rig = Some(Rig::new(start(index), line.time()));
            } else if is_ours("process_killed") || is_ours("closing") {
                replay.stop();
            }
        }
        replay.stop();
        replay
    }

    fn stop(&mut self) {
        let Some(rig) = self.rig.take() else { return };
        self.outcome.extend(rig.events.iter().filter_map(|event| match event {
            Event::Up { .. } => Some('U'),
            Event::Down { .. } => Some('D'),
            _ => None,
        }));
        self.sent.extend(rig.sent.into_iter().map(|(_, datagram)| datagram));
    }
}

fn arrives(line: &Line, direction: &str) -> bool {
    line.is("kind", "control") && line.is("direction", direction) && line.0["dropped"] == false
}

fn is_connected(line: &Line) -> bool {
    line.is("direction", "rx->tx") && line.0["decoded"]["command"] == "Connected"
}

fn recorded(lines: &[Line], direction: &str) -> Vec<Datagram> {
    let lines =
        lines.iter().filter(|line| line.is("kind", "control") && line.is("direction", direction));
    lines.filter_map(|line| Datagram::decode(&line.bytes()).ok()).collect()
}

fn replay_receiver(lines: &[Line]) -> Replay<Receiver> {
    // The recorded transmitter cannot adapt to us, so we have to be as old as its receiver was.
    let mut config = Config::default();
    if lines.iter().any(|line| line.is("side", "rx") && line.is("sdk", "v1.0.0")) {
        (config.version, config.silence_timeout) = (Version::new(1, 0, 0), ms(5500));
    }
    let start = |_| Receiver::new(RX, config.clone());
    Replay::run(lines, "rx", start, |rig, line| {
        if arrives(line, "tx->rx") {
            rig.deliver(&line.bytes(), line.source());
        } else if is_connected(line) {
            rig.act(|receiver, link| receiver.probes_received(link, 1000));
        }
    })
}

fn replay_transmitter(name: &str, lines: &[Line]) -> Replay<Transmitter> {
    let start = |index: usize| {
        let first = lines[index..].iter().find(|line| line.is("direction", "tx->rx")).unwrap();
        Transmitter::new(first.source(), RX, Config::default())
    };
    Replay::run(lines, "tx", start, |rig, line| {
        if is_connected(line) && name != "foreign-rx-udp-only" {
            rig.act(|transmitter, link| transmitter.probes_completed(link, 1000));
        }
        if name == "rx-restart-sending" && line.is("event", "disconnected") {
            rig.act(Transmitter::failed);
        }
        if arrives(line, "rx->tx") {
            // Our timers differ, and so our numbers do. An Ack is for our latest such command.
            let mut datagram = Datagram::decode(&line.bytes()).unwrap();
            if let Body::Ack { command, number } = &mut datagram.body
                && matches!(rig.last_sent().body, Body::Command { command: ours, .. } if ours == *command)
            {
                *number = rig.last_sent().number;
            }
            rig.deliver(&encoded(&datagram), line.source());
        }
    })
}

/// Compares the outcome of every scenario in which the SDK was `side`.
fn compare(
    side: &str,
    better: &[(&str, &str, &str)],
    replay: impl Fn(&str, &[Line]) -> String,
) -> usize {
    let (mut count, mut differences) = (0, Vec::new());
    for name in names().iter().filter(|name| !name.starts_with("socket-adapter")) {
        let lines = scenario(name);
        let events: Vec<&Line> = lines.iter().filter(|line| line.is("side", side)).collect();
        if !events.iter().any(|line| line.is("event", "created")) {
            continue;
        }
        let letter = |line: &&Line| match line.0["event"].as_str()? {
            "connected" => Some('U'),
            "disconnected" => Some('D'),
            _ => None,
        };
        let (sdk, ours): (String, _) =
            (events.iter().filter_map(letter).collect(), replay(name, &lines));
        if ours != sdk {
            differences.push((name.clone(), sdk, ours));
        }
        count += 1;
    }
    let expected = better.iter().map(|&(name, sdk, ours)| (name.into(), sdk.into(), ours.into()));
    assert_eq!(differences, expected.collect::<Vec<_>>());
    count
}

#[test]
fn our_receiver_goes_up_and_down_as_the_sdk_did_or_better() {
    assert_eq!(compare("rx", BETTER_RECEIVER, |_, lines| replay_receiver(lines).outcome), 27);
}

#[test]
fn our_transmitter_goes_up_and_down_as_the_sdk_did_or_better() {
    let replay = |name: &str, lines: &[Line]| replay_transmitter(name, lines).outcome;
    assert_eq!(compare("tx", BETTER_TRANSMITTER, replay), 28);
}

/// A GID is a local matter.
fn assert_same_but_for_gids(ours: &[Datagram], sdk: &[Datagram]) {
    let blank =
        |datagram: &Datagram| encoded(&Datagram { gid: Gid::default(), ..datagram.clone() });
    assert_eq!(said(ours), said(sdk));
    ours.iter()
        .zip(sdk)
        .for_each(|(ours, sdk)| assert_eq!(blank(ours), blank(sdk), "{ours:?} {sdk:?}"));
}

#[test]
fn our_receiver_sends_the_sdks_bytes_to_every_release() {
    for name in
        ["clean", "drop-version-ack", "tx1.0.0-rx3.0.2", "tx2.0.2-rx3.0.2", "tx2.2.0-rx3.0.2"]
    {
        let lines = scenario(name);
        assert_same_but_for_gids(&replay_receiver(&lines).sent, &recorded(&lines, "rx->tx"));
    }
}

#[test]
fn our_transmitter_sends_the_sdks_bytes_to_every_release() {
    for name in ["clean", "tx3.0.2-rx1.0.0", "tx3.0.2-rx2.2.0", "tx3.0.2-rx2.4.1"] {
        let lines = scenario(name);
        assert_same_but_for_gids(
            &replay_transmitter(name, &lines).sent,
            &recorded(&lines, "tx->rx"),
        );
    }
}

#[test]
fn our_receiver_answers_version_offers_as_the_sdk_did_but_never_claims_a_newer_probe() {
    let lines = scenario("foreign-versions");
    let versions = |datagrams: &[Datagram]| -> Vec<String> {
        let acks = datagrams.iter().filter(|datagram| matches!(datagram.body, Body::Ack { .. }));
        acks.map(|ack| ack.version.to_string()).collect()
    };
    let sdk = versions(&recorded(&lines, "rx->tx")).join(" ").replace("2.3.9", "2.3.5");
    assert_eq!(versions(&replay_receiver(&lines).sent).join(" "), sdk);
}

#[test]
fn a_restarted_receiver_of_ours_answers_pings_with_reset() {
    let sent = replay_receiver(&scenario("rx-restart-idle")).sent;
    assert_eq!(said(&sent[4..]), ["Reset"; 11].join(", "));
}

#[test]
fn our_transmitter_calls_a_restarted_sdk_receiver_at_its_first_ack() {
    let mut lines = scenario("rx-restart-idle");
    lines.retain(|line| line.time() < Time(6_600_000_000));
    let sent = replay_transmitter("", &lines).sent;
    assert!(matches!(sent.last().unwrap().body, Body::Command { command: Command::Reset, .. }));
}
