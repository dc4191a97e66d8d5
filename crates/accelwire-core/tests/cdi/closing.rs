//! How an endpoint's connection ends: the pause, the goodbye, and what the other end makes of it.

use accelwire_core::cdi::endpoint::{Channel, Config, Event};
use accelwire_core::cdi::wire::Version;
use accelwire_core::{Failure, FailureKind, Operation};
use accelwire_testkit::cdi::network::{Network, Side};
use accelwire_testkit::cdi::script::{Dialled, framed, probe_stream};
use accelwire_testkit::cdi::{TX, short_probe, tagged};

use crate::endpoint::{brief, connected, send, told};
use crate::ms;

#[test]
fn a_receiver_can_tell_a_close_from_a_crash() {
    for version in [Version::LATEST, Version::new(1, 0, 0)] {
        for (closes, expected) in [(true, "Down(PeerClosed)"), (false, "Down(Fabric)")] {
            let mut config = short_probe();
            config.probe.version = version;
            let mut network = connected(config);
            // The goodbye trails the end of the stream.
            network.faults.jitter = ms(20);
            match closes {
                true => network.tx.as_mut().unwrap().abort(),
                false => network.kill(Side::Tx),
            }
            network.run(ms(60_000));
            assert_eq!(told(&mut network, Side::Rx), expected);
            let receiver = network.rx.unwrap();
            assert_eq!((receiver.stats().failed_handshakes, receiver.peers().count()), (0, 0));
        }
    }
}

#[test]
fn either_end_pauses_from_the_last_payload_to_its_goodbye() {
    for (side, idle, expected) in [
        (Side::Tx, 0, 250),
        (Side::Tx, 100, 150),
        (Side::Tx, 900, 0),
        (Side::Rx, 0, 250),
        (Side::Rx, 900, 0),
    ] {
        let mut network = connected(short_probe());
        send(&mut network, 0, 100);
        network.run_until(ms(10), |it| it.tx.as_ref().unwrap().pending() == 0).unwrap();
        network.run(ms(idle));
        match side {
            Side::Tx => network.tx.as_mut().unwrap().shutdown(),
            Side::Rx => network.rx.as_mut().unwrap().shutdown(ms(5000)),
        }
        let is_down = |it: &Network| it.events.iter().any(|it| matches!(it.2, Event::Down { .. }));
        let pause = network.run_until(ms(1000), is_down).unwrap();
        assert!(pause.abs_diff(ms(expected)) < ms(1), "{side:?}: {pause:?}");
    }
}

#[test]
fn a_receiver_that_shuts_down_confirms_just_what_it_delivered() {
    let mut network = connected(short_probe());
    send(&mut network, 0, 20_000);
    network.run_until(ms(10), |it| it.rx.as_ref().unwrap().stats().payloads == 1).unwrap();
    network.rx.as_mut().unwrap().shutdown(ms(5000));
    send(&mut network, 1, 20_000);
    network.run(ms(300));
    assert_eq!(told(&mut network, Side::Rx), "0, Down(Closed)");
    assert_eq!(told(&mut network, Side::Tx), "0 Ok(()), 1 Err(Interrupted), Down(Fabric)");
}

#[test]
fn a_receiver_that_shuts_down_finishes_the_payload_that_has_begun() {
    let mut network = connected(short_probe());
    (0..2).for_each(|n| send(&mut network, n, 500_000));
    let has_begun = |it: &Network| it.rx.as_ref().unwrap().peer_stats(TX).unwrap().queued_bytes > 0;
    network.run_until(ms(10), has_begun).unwrap();
    network.rx.as_mut().unwrap().shutdown(ms(5000));
    network.run(ms(300));
    assert_eq!(told(&mut network, Side::Rx), "0, Down(Closed)");
    assert_eq!(told(&mut network, Side::Tx), "0 Ok(()), 1 Err(Interrupted), Down(Fabric)");
}

#[test]
fn a_transmitter_that_shuts_down_finishes_its_queue_and_takes_no_more() {
    let mut network = connected(short_probe());
    (0..2).for_each(|n| send(&mut network, n, 500_000));
    network.tx.as_mut().unwrap().shutdown();
    send(&mut network, 2, 10);
    network.run(ms(300));
    assert_eq!(told(&mut network, Side::Rx), "0, 1, Down(PeerClosed)");
    let expected = "0 Ok(()), 1 Ok(()), 2 Err(NotConnected), Down(Closed)";
    assert_eq!(told(&mut network, Side::Tx), expected);
}

#[test]
fn a_transmitter_that_has_vanished_holds_a_shutdown_no_longer_than_its_linger() {
    let mut network = connected(short_probe());
    network.vanish(Side::Tx);
    for linger in [9000, 700, 9000] {
        network.rx.as_mut().unwrap().shutdown(ms(linger));
        network.run(ms(0));
    }
    assert_eq!(
        network.run_until(ms(5000), |it| it.rx.as_ref().unwrap().is_closed()),
        Some(ms(700))
    );
}

#[test]
fn after_a_failed_write_a_receiver_still_delivers_what_was_sent() {
    let mut dialled = Dialled::new(Config::default(), Version::LATEST);
    dialled.stream(&probe_stream());
    let channel = Channel::Link(dialled.link);
    dialled.receiver.failed(channel, Failure::new(Operation::Write, FailureKind::Reset));
    let mut cutter =
        accelwire_core::cdi::payload::Cutter::new(Version::LATEST.layout(), Default::default());
    dialled.stream(&framed(crate::payload::cut(&mut cutter, tagged(0), &[0, 1, 2])));
    dialled.receiver.failed(channel, Failure::new(Operation::Read, FailureKind::Reset));
    dialled.now = dialled.settle().unwrap();
    dialled.settle();
    assert_eq!(brief(dialled.events), "Up, 0, Down(Fabric)");
}

#[test]
fn our_own_lack_of_descriptors_is_named() {
    let mut dialled = Dialled::new(Config::default(), Version::LATEST);
    let failure = Failure::new(Operation::Accept, FailureKind::OutOfDescriptors);
    dialled.receiver.failed(Channel::Link(dialled.link), failure);
    dialled.settle();
    let [Event::Dropped { error, .. }, Event::Failed { .. }] = &dialled.events[..] else {
        panic!("{:?}", dialled.events)
    };
    assert!(error.to_string().contains("raise `ulimit -n`"));
}
