//! Changing a port and waiting for routing.

use std::time::Duration;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::{Config, Error, Event};
use accelwire_core::iaf::device::{self, Topology};
use accelwire_core::iaf::wire::{Health, Refusal};
use accelwire_testkit::iaf::Pair;

use crate::{PORT, commands, list};

/// A driver that starts a sweep 5 s after it is asked and ends it 5 s later.
fn slow_pair(generation: u32) -> Pair {
    let mut topology = Topology::mesh(1);
    (topology.generation.start, topology.generation.end) = (generation, generation);
    let mut device = device::Config::default();
    device.sweep_interval = Duration::from_secs(5);
    Pair::with(topology, Config::default(), device)
}

fn routed(pair: &mut Pair) -> Result<(), Error> {
    let Some(Event::Routed { result, .. }) = pair.next_event() else { panic!() };
    result
}

fn steps(pair: &mut Pair) -> Vec<u8> {
    let mut steps = commands(pair);
    steps.dedup();
    steps
}

#[test]
fn a_port_is_drained_disabled_and_brought_back() {
    let mut pair = slow_pair(0);
    pair.client.submit(Call::take_down(PORT));
    assert_eq!(routed(&mut pair), Ok(()));
    assert_eq!(steps(&mut pair), [6, 13, 12, 13, 3, 13, 12, 13, 5, 13, 12, 13]);
    let port = list(&mut pair, None).unwrap().ports.remove(0);
    assert_eq!((port.status.health, port.properties.routed), (Health::Off, false));
    assert_eq!(
        (port.properties.rx_speed(), port.properties.neighbor()),
        (Default::default(), None)
    );

    pair.commands.clear();
    pair.client.submit(Call::bring_up(PORT));
    assert_eq!(routed(&mut pair), Ok(()));
    assert_eq!(steps(&mut pair), [2, 13, 12, 13, 5, 13, 12, 13]);
    let port = list(&mut pair, None).unwrap().ports.remove(0);
    assert_eq!((port.status.health, port.properties.routed), (Health::Healthy, true));
}

#[test]
fn the_wait_outlasts_a_sweep_that_starts_late_and_survives_the_wrap() {
    for generation in [7, i32::MAX.cast_unsigned(), u32::MAX] {
        let mut pair = slow_pair(generation);
        pair.client.submit(Call::sweep());
        assert_eq!(routed(&mut pair), Ok(()));
        assert_eq!(pair.now.0, 10_000_000_000);
        assert_eq!(pair.commands.len(), 2 + 100, "it sleeps between questions");
    }
}

#[test]
fn a_sweep_that_had_already_begun_does_not_count() {
    let mut pair = slow_pair(0);
    pair.client.submit(Call::request(accelwire_core::iaf::wire::Request::Sweep));
    pair.next_event();
    pair.now = pair.now + Duration::from_secs(6);
    pair.client.submit(Call::sweep());
    assert_eq!(routed(&mut pair), Ok(()));
    assert_eq!(pair.emulator.topology().generation.end, 2);
}

#[test]
fn failing_sweeps_end_at_the_deadline() {
    let mut pair = slow_pair(0);
    pair.emulator.faults_mut().failing_sweeps = true;
    pair.client.submit(Call::take_down(PORT));
    assert_eq!((routed(&mut pair), pair.now.0), (Err(Error::SweepTimedOut), 60_000_000_000));
    assert_eq!((steps(&mut pair), pair.next_event()), (vec![6, 13, 12, 13], None));
}

#[test]
fn a_refused_step_ends_the_job() {
    let mut pair = slow_pair(0);
    pair.emulator.topology_mut().devices[0].memory_mapped = true;
    pair.client.submit(Call::take_down(PORT));
    assert_eq!(routed(&mut pair), Err(Error::from(Refusal::Again)));
    pair.emulator.faults_mut().unprivileged = true;
    pair.client.submit(Call::bring_up(PORT));
    let error = routed(&mut pair).unwrap_err();
    assert!(error.to_string().contains("CAP_NET_ADMIN") && !error.is_retryable());
    assert_eq!(commands(&mut pair), [6, 2]);
}

#[test]
fn other_jobs_run_while_one_waits() {
    let mut pair = slow_pair(0);
    let slow = pair.client.submit(Call::take_down(PORT)).id();
    assert_eq!((list(&mut pair, None).unwrap().ports.len(), pair.now.0), (16, 0));
    assert_eq!(pair.next_event().unwrap().job(), slow);
}
