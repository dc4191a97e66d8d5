//! Both endpoints under seeded loss, duplication, delay, reordering and restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_testkit::cdi::network::{Faults, Network, Side, connection_times};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::ms;

/// Payload `n` has a size of its own, so that a cut one shows.
fn size_of(n: u64) -> usize {
    (n * 7919 % 30_000) as usize
}

/// Follows both ends' events and checks each.
#[derive(Default)]
struct Ledger {
    sent: u64,
    delivered: BTreeSet<u64>,
    confirmed: BTreeSet<u64>,
    /// What the running transmitter has not given back, by its own id.
    pending: BTreeMap<u64, u64>,
    /// For each peer that an end says is up, the latest payload from it.
    up: BTreeMap<(Side, u16), Option<u64>>,
}

impl Ledger {
    fn send(&mut self, network: &mut Network) {
        let Some(tx) = &mut network.tx else { return };
        let id = tx.send(tagged(self.sent), pattern(self.sent, size_of(self.sent)));
        self.pending.insert(id.0, self.sent);
        self.sent += 1;
    }

    fn forget(&mut self, side: Side) {
        self.up.retain(|&(owner, _), _| owner != side);
        self.pending.retain(|_, _| side != Side::Tx);
    }

    fn check(&mut self, network: &mut Network) {
        for (_, side, event) in network.events.drain(..) {
            match event {
                Event::Up { peer, .. } => {
                    assert!(self.up.insert((side, peer.port()), None).is_none())
                }
                Event::Down { peer, .. } => assert!(self.up.remove(&(side, peer.port())).is_some()),
                Event::Payload { peer, payload, .. } => {
                    let n = payload.metadata.user_data;
                    assert!(payload.data == pattern(n, size_of(n)) && self.delivered.insert(n));
                    let previous = self.up.get_mut(&(side, peer.port())).unwrap().replace(n);
                    assert!(previous.is_none_or(|previous| previous + 1 == n));
                }
                Event::Sent { id, result, .. } => {
                    let (oldest, n) = self.pending.pop_first().unwrap();
                    assert_eq!(id.0, oldest);
                    self.confirmed.extend(result.ok().map(|()| n));
                }
                Event::Dropped { error, .. } => panic!("{error}"),
                _ => {}
            }
        }
        assert!(self.confirmed.is_subset(&self.delivered));
    }
}

fn storm(config: &Config, seed: u64) {
    let timers = &config.probe;
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut network, mut ledger) = (Network::new(config.clone(), seed), Ledger::default());
    let jitter = timers.retry_interval.mul_f64([0.0, 0.1, 1.0, 6.0][rng.usize(..4)]);
    network.faults = Faults { loss: rng.f64() * 0.6, duplication: rng.f64() * 0.5, jitter };

    // Either end may be the first, or both together, or one may stay away for the whole storm.
    for _ in 0..30 {
        let side = if rng.bool() { Side::Tx } else { Side::Rx };
        match rng.u8(..14) {
            0..=2 => network.start(side),
            3 if side == Side::Tx => network.start_tx_elsewhere(),
            4 => network.kill(side),
            5 => network.vanish(side),
            _ => {
                (0..rng.u8(..4)).for_each(|_| ledger.send(&mut network));
                network.run(timers.ping_interval.mul_f64(rng.f64().powi(6) * 2.0));
                ledger.check(&mut network);
                continue;
            }
        }
        ledger.forget(side);
    }
    network.faults = Faults::default();
    for (side, is_away) in [(Side::Tx, network.tx.is_none()), (Side::Rx, network.rx.is_none())] {
        if is_away {
            network.start(side);
        }
    }

    // The slowest thing is a receiver's noticing that a transmitter on another port has gone.
    network.run(jitter + timers.silence_timeout + timers.reset_interval);
    assert!(network.is_agreed(), "seed {seed}: {:#?}", network.events);
    ledger.check(&mut network);
    ledger.send(&mut network);
    network.run(timers.silence_timeout * 2);
    assert!(
        network.events.iter().all(|(.., event)| !matches!(event, Event::Down { .. })),
        "seed {seed}"
    );
    ledger.check(&mut network);
    assert!(ledger.pending.is_empty() && ledger.confirmed.contains(&(ledger.sent - 1)));
}

/// Set `CDI_STORMS` for a longer run.
fn storms() -> std::ops::Range<u64> {
    0..std::env::var("CDI_STORMS").map_or(50, |count| count.parse().unwrap())
}

#[test]
fn both_ends_agree_after_a_storm_with_the_default_timers() {
    storms().for_each(|seed| storm(&Config::default(), seed));
}

#[test]
fn both_ends_agree_after_a_storm_with_the_fast_timers() {
    storms().for_each(|seed| storm(&Config::fast(), seed));
}

#[test]
fn with_30_percent_loss_99_percent_of_fast_pairs_connect_within_3_seconds() {
    let mut config = Config::fast();
    // The fabric loses nothing, so the length of its probe changes no time.
    config.probe.probe_count = 2;
    let times = connection_times(&config, 0.3, 1000);
    assert!(times[989] <= ms(3000), "{:?}", times[989]);
}

fn connected(config: Config, seed: u64) -> Network {
    let mut network = Network::new(config, seed);
    network.start(Side::Rx);
    network.start(Side::Tx);
    network.run_until(ms(1), Network::is_agreed).unwrap();
    network.events.clear();
    network
}

#[test]
fn an_idle_transmitter_finds_a_silently_restarted_receiver_within_a_ping_and_a_second() {
    for config in [Config::default(), Config::fast()] {
        let interval = config.probe.ping_interval;
        for phase in [0.001, 0.5, 0.999, 7.01] {
            let mut network = connected(config.clone(), 0);
            network.run(interval.mul_f64(phase));
            network.start(Side::Rx);
            assert!(network.run_until(interval + ms(1000), Network::is_agreed).is_some());
        }
    }
}

#[test]
fn duplicated_and_reordered_datagrams_never_break_a_connection() {
    for seed in 0..50 {
        let mut network = Network::new(Config::default(), seed);
        network.faults = Faults { loss: 0.0, duplication: 1.0, jitter: ms(450) };
        network.start(Side::Rx);
        network.start(Side::Tx);
        network.run(Duration::from_secs(120));
        assert!(network.is_agreed() && network.events.len() == 2, "{:?}", network.events);
    }
}
