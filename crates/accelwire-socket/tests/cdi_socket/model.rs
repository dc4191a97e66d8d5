//! Random programs of blocking calls, against a ledger of what was promised and what arrived.

use std::thread;
use std::time::Duration;

use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::payload::Payload;
use accelwire_socket::cdi::{Error, Receiver, Transmitter};
use accelwire_testkit::cdi::ledger::Ledger;
use fastrand::Rng;

use crate::connected::config;
use crate::{ANY_PORT, TIMEOUT};

const LIMIT: usize = 3_000_000;

fn moment(rng: &mut Rng) -> Option<Duration> {
    Some(Duration::from_micros(rng.u64(..4) * 300))
}

/// Pauses and dawdles, and closes when it has had `enough` or is told to.
fn receive(
    mut receiver: Receiver,
    enough: usize,
    is_over: impl Fn() -> bool,
    mut rng: Rng,
) -> Vec<Payload> {
    let mut payloads = Vec::new();
    loop {
        if payloads.len() >= enough || is_over() {
            receiver.close(TIMEOUT).unwrap();
        } else {
            receiver.set_paused(rng.u8(..4) == 0);
        }
        match receiver.next_event(moment(&mut rng)) {
            Ok(Some(Event::Payload { payload, .. })) => payloads.push(payload),
            Ok(_) => thread::sleep(Duration::from_micros(100)),
            Err(Error::Closed) => return payloads,
            Err(error) => panic!("{error}"),
        }
    }
}

/// With `is_calm`, nothing is too large and the receiver stays, so nothing may fail.
fn transmit(mut transmitter: Transmitter, ledger: &mut Ledger, is_calm: bool, rng: &mut Rng) {
    transmitter.wait_connected(TIMEOUT).unwrap();
    // The sends that gave `Ok` since the last call that told of a failure.
    let mut untold = Vec::new();
    for _ in 0..20 {
        let largest = if is_calm { LIMIT } else { LIMIT * 11 / 10 };
        let (metadata, buf) =
            ledger.make(if rng.bool() { rng.usize(..100) } else { rng.usize(..largest) });
        let number = metadata.user_data;
        let result = match rng.u8(..8) {
            0..=2 => transmitter.send(metadata, buf).map(|_| untold.push(number)),
            3 => {
                untold.extend(transmitter.try_send(metadata, buf).map(|_| number));
                Ok(())
            }
            4 => loop {
                match transmitter.send_slice(metadata.clone(), &buf, moment(rng)) {
                    Err(Error::TimedOut) => {}
                    result => break result.map(|()| ledger.promise(number)),
                }
            },
            5 => transmitter
                .flush(moment(rng))
                .map(|()| untold.drain(..).for_each(|n| ledger.promise(n))),
            _ => match transmitter.next_event(moment(rng)).unwrap() {
                Some(Event::Sent { result, .. }) => result.map_err(Error::from),
                _ => Ok(()),
            },
        };
        match result {
            Ok(()) | Err(Error::TimedOut) => {}
            Err(Error::Send { .. }) if !is_calm => untold.clear(),
            Err(error) => panic!("{error:?}"),
        }
    }
    let is_promised = match rng.u8(..5) {
        0 => {
            transmitter.abort();
            false
        }
        1 | 2 => transmitter.close().inspect_err(|error| assert!(!is_calm, "{error:?}")).is_ok(),
        _ => is_calm,
    };
    untold.into_iter().filter(|_| is_promised).for_each(|number| ledger.promise(number));
}

#[test]
fn every_program_keeps_the_contract() {
    let mut delivered = 0;
    for seed in 0..std::env::var("CDI_PROGRAMS").map_or(24, |count| count.parse().unwrap()) {
        let (mut rng, mut ledger) = (Rng::with_seed(seed), Ledger::default());
        let (mut sending, mut receiving, is_calm) = (config(), config(), seed % 2 == 0);
        (sending.max_queued_bytes, receiving.payload.max_payload_bytes) = (2 * LIMIT, LIMIT);
        let receiver = Receiver::bind(ANY_PORT, receiving).unwrap();
        let transmitter = Transmitter::new(receiver.local_addr(), sending).unwrap();
        let (enough, other) = (if is_calm { usize::MAX } else { rng.usize(1..20) }, rng.fork());
        let payloads = thread::scope(|scope| {
            let sender = scope.spawn(|| transmit(transmitter, &mut ledger, is_calm, &mut rng));
            receive(receiver, enough, || sender.is_finished(), other)
        });
        payloads.iter().for_each(|payload| ledger.deliver(payload));
        assert_eq!(ledger.broken(), [0; 0], "seed {seed}");
        delivered += ledger.delivered_count();
    }
    assert!(delivered > 100, "{delivered}");
}
