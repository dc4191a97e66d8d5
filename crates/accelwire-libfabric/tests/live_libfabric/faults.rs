//! What happens when an end is slow, gone or set up differently.

use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Error, Event};
use accelwire_core::cdi::probe::Reason;
use accelwire_testkit::cdi::{pattern, tagged};

use crate::pair::{Pair, any_port, receiver, transmitter};

crate::on_each_provider!(
    a_paused_receiver_holds_its_sender_back,
    every_buffer_comes_back_when_the_receiver_closes,
    a_goodbye_does_not_overtake_confirmed_payloads,
    a_receiver_that_closes_in_mid_stream_delivers_all_that_was_confirmed,
    a_payload_over_the_limit_is_never_confirmed,
    a_small_payload_over_the_limit_is_delivered_if_it_is_confirmed,
    a_message_that_is_too_long_ends_the_link
);

fn a_paused_receiver_holds_its_sender_back(provider: &str) {
    let mut pair = Pair::connect(provider, provider, Config::default());
    pair.rx.set_paused(true);
    (0..8).for_each(|n| _ = pair.tx.send(tagged(n), pattern(n, 4 << 20)).unwrap());
    pair.run_for(Duration::from_millis(500));
    assert!(pair.tx.pending() > 0 && pair.rx.stats().payloads == 0);
    pair.rx.set_paused(false);
    (0..8).for_each(|n| assert!(pair.payload().data == pattern(n, 4 << 20)));
}

fn every_buffer_comes_back_when_the_receiver_closes(provider: &str) {
    let mut pair = Pair::connect(provider, provider, Config::default());
    pair.rx.set_paused(true);
    (0..2).for_each(|n| _ = pair.tx.send(tagged(n), vec![0; 32 << 20]).unwrap());
    pair.rx.start_close(Some(Duration::ZERO));
    assert!(pair.rx.is_closed());
    for _ in 0..2 {
        let sent = pair.tx_event(|event| match event {
            Event::Sent { buf, result, .. } => Some((buf.len(), result)),
            _ => None,
        });
        assert_eq!(sent, (32 << 20, Err(Error::Interrupted)));
    }
}

/// `tcp;ofi_rxm` confirms what is still in a socket, so there all of this lies unread.
fn a_goodbye_does_not_overtake_confirmed_payloads(provider: &str) {
    let mut pair = Pair::connect(provider, provider, Config::default());
    pair.rx.set_paused(provider.starts_with("tcp"));
    (0..300).for_each(|n| _ = pair.tx.send(tagged(n), pattern(n, 10)).unwrap());
    pair.run_until(|pair| (pair.tx.pending() == 0).then_some(()));
    pair.tx.close().unwrap();
    (0..300).for_each(|n| assert_eq!(pair.payload().data, pattern(n, 10)));
}

fn a_receiver_that_closes_in_mid_stream_delivers_all_that_was_confirmed(provider: &str) {
    let mut pair = Pair::connect(provider, provider, Config::default());
    assert_eq!(pair.tx.confirms(), !provider.starts_with("tcp"));
    let mut sent = 0;
    pair.run_until(|pair| {
        while pair.tx.is_up() && pair.tx.pending() < 4 {
            pair.tx.send(tagged(sent), pattern(sent, 20_000)).unwrap();
            sent += 1;
        }
        if pair.rx.stats().payloads >= 30 {
            pair.rx.start_close(None);
        }
        (pair.rx.is_closed() && !pair.tx.is_up()).then_some(())
    });
    let confirmed = pair.tx.stats().payloads;
    assert!((30..=pair.rx.stats().payloads).contains(&confirmed), "{:?}", pair.rx.stats());
    (0..confirmed).for_each(|n| assert!(pair.payload().data == pattern(n, 20_000)));
}

fn a_payload_over_the_limit_is_never_confirmed(provider: &str) {
    let mut strict = Config::default();
    strict.payload.max_payload_bytes = 1 << 20;
    let rx = receiver(provider, any_port(), strict);
    let mut pair = Pair::new(transmitter(provider, rx.local_addr(), Config::default()), rx);
    pair.wait_up();
    pair.tx.send(tagged(0), vec![0; 60 << 20]).unwrap();
    let result = pair.tx_event(|event| match event {
        Event::Sent { result, .. } => Some(result),
        _ => None,
    });
    assert_eq!((result, pair.rx.stats().dropped_payloads), (Err(Error::Interrupted), 1));
}

fn a_small_payload_over_the_limit_is_delivered_if_it_is_confirmed(provider: &str) {
    let mut strict = Config::default();
    strict.payload.max_payload_bytes = 500;
    let rx = receiver(provider, any_port(), strict);
    let mut pair = Pair::new(transmitter(provider, rx.local_addr(), Config::default()), rx);
    pair.wait_up();
    pair.tx.send(tagged(0), pattern(0, 1000)).unwrap();
    let delivered = pair.rx_event(|event| match event {
        Event::Payload { payload, .. } => Some(Some(payload.data)),
        Event::Lost { .. } => Some(None),
        _ => None,
    });
    assert_eq!(delivered, pair.tx.confirms().then(|| pattern(0, 1000)));
}

fn a_message_that_is_too_long_ends_the_link(provider: &str) {
    let mut short = Config::default();
    short.payload.max_message_bytes = 4000;
    let rx = receiver(provider, any_port(), short);
    let mut pair = Pair::new(transmitter(provider, rx.local_addr(), Config::default()), rx);
    pair.wait_up();
    pair.tx.send(tagged(0), pattern(0, 8000)).unwrap();
    let reason = pair.rx_event(|event| match event {
        Event::Down { reason, .. } => Some(reason),
        _ => None,
    });
    assert_eq!((reason, pair.rx.stats().payloads), (Reason::Fabric, 0));
}

#[test]
#[ignore = "needs libfabric"]
fn ends_with_different_providers_fail_their_handshake() {
    let rx = receiver("udp;ofi_rxd", any_port(), Config::fast());
    let mut pair = Pair::new(transmitter("sockets", rx.local_addr(), Config::fast()), rx);
    pair.tx_event(|event| matches!(event, Event::Failed { .. }).then_some(()));
    assert_eq!(pair.tx.stats().connections, 0);
}
