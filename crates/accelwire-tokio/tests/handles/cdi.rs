//! The CDI transmitter and receiver.

use std::sync::Arc;

use accelwire_core::SendBuf;
use accelwire_core::cdi::endpoint::{self, Config, Event};
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::wire::Metadata;
use accelwire_testkit::cdi::ledger::Ledger;
use accelwire_tokio::cdi::{Error, Receiver, SendError, Transmitter};
use futures_util::{StreamExt, TryStreamExt};

use crate::{cancel_after, eventually, soon};

async fn connected(config: Config) -> (Transmitter, Receiver) {
    let receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), config.clone()).unwrap();
    let transmitter = Transmitter::new(receiver.local_addr(), config).unwrap();
    cancel_after(2, transmitter.wait_connected()).await.transpose().unwrap();
    soon(transmitter.wait_connected()).await.unwrap();
    (transmitter, receiver)
}

fn numbered(user_data: u64) -> Metadata {
    Metadata { user_data, ..Metadata::default() }
}

/// The number of each payload until the connection goes down, and why it did.
async fn until_down(receiver: &mut Receiver) -> (Vec<u64>, Reason) {
    let mut numbers = Vec::new();
    loop {
        match soon(receiver.next()).await.unwrap().unwrap() {
            Event::Payload { payload, .. } => {
                assert!(payload.data.iter().all(|&byte| byte == payload.metadata.user_data as u8));
                numbers.push(payload.metadata.user_data);
            }
            Event::Down { reason, .. } => return (numbers, reason),
            event => assert!(matches!(event, Event::Up { .. }), "{event:?}"),
        }
    }
}

#[tokio::test]
async fn an_idle_link_stays_up_while_the_user_awaits_something_else() {
    let config = Config::fast();
    let (transmitter, receiver) = connected(config.clone()).await;
    tokio::time::sleep(config.probe.silence_timeout * 2).await;
    let sent = soon(transmitter.send(numbered(1), vec![1; 1000])).await.unwrap();
    assert_eq!(sent.buf, [1; 1000]);
    assert_eq!((transmitter.stats().connections, receiver.stats().connections), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_send_and_a_drop_closes_in_good_order() {
    let (transmitter, mut receiver) = connected(Config::default()).await;
    let frame: Arc<[u8]> = vec![7; 300_000].into();
    for _ in 0..8 {
        let (transmitter, frame) = (transmitter.clone(), frame.clone());
        tokio::spawn(async move {
            transmitter.send_shared(numbered(7), frame.clone()).await.unwrap();
            drop(transmitter.start_send(numbered(7), SendBuf::shared(frame)).await.unwrap());
        });
    }
    drop(transmitter);
    assert_eq!(until_down(&mut receiver).await, (vec![7; 16], Reason::PeerClosed));
    eventually(|| Arc::strong_count(&frame) == 1).await;
}

#[tokio::test]
async fn dropped_futures_lose_and_repeat_no_payload() {
    let (transmitter, mut receiver) = connected(Config::default()).await;
    let mut numbers = Vec::new();
    for n in 0..24 {
        let payload = vec![n as u8; [10, 1_000_000][n % 2]];
        let send = cancel_after(1 + n % 3, transmitter.send(numbered(n as u64), payload));
        if let (_, Some(event)) = tokio::join!(send, cancel_after(n % 4, receiver.next_event()))
            && let Some(Event::Payload { payload, .. }) = event.unwrap()
        {
            numbers.push(payload.metadata.user_data);
        }
    }
    assert!(cancel_after(2, transmitter.close()).await.is_none());
    numbers.extend(until_down(&mut receiver).await.0);
    assert_eq!(numbers, Vec::from_iter(0..24));
}

#[tokio::test]
async fn a_slow_consumer_holds_the_transmitter_back_and_loses_nothing() {
    let mut config = Config::default();
    config.max_queued_bytes = 2_000_000;
    let (transmitter, mut receiver) = connected(config).await;
    receiver.set_max_queued_bytes(1_500_000);
    let send = |n: u64| transmitter.start_send(numbered(n), vec![n as u8; 1_000_000]);
    let mut queued = 0;
    while let Some(pending) = cancel_after(300, send(queued)).await {
        drop(pending.unwrap());
        queued += 1;
        assert!(queued < 30, "nothing holds it back");
    }
    assert!(receiver.stats().payloads < 5);
    drop(transmitter);
    assert_eq!(until_down(&mut receiver).await.0, Vec::from_iter(0..queued));
}

#[tokio::test]
async fn after_a_close_the_stream_ends_and_a_send_gives_its_buffer_back() {
    let (transmitter, receiver) = connected(Config::default()).await;
    cancel_after(1, receiver.close()).await.transpose().unwrap();
    let events: Vec<Event> = soon(receiver.try_collect()).await.unwrap();
    assert!(matches!(events[..], [Event::Up { .. }, Event::Down { .. }]), "{events:?}");
    soon(transmitter.close()).await.unwrap();
    let SendError { error, buf, .. } =
        soon(transmitter.send(numbered(1), vec![1])).await.unwrap_err();
    assert!(matches!(error, Error::Send { source: endpoint::Error::NotConnected, .. }));
    assert_eq!(buf, [1]);
}

#[tokio::test]
async fn a_consumer_that_takes_one_payload_lets_the_next_be_confirmed() {
    let (transmitter, receiver) = connected(Config::default()).await;
    receiver.set_max_queued_bytes(8_000_000);
    for n in 0..30 {
        drop(soon(transmitter.start_send(numbered(n), vec![0; 1_000_000])).await.unwrap());
    }
    eventually(|| transmitter.stats().payloads >= 8).await;
    for taken in 0..12 {
        soon(receiver.next_event()).await.unwrap();
        eventually(|| transmitter.stats().payloads >= 8 + taken).await;
    }
    transmitter.abort();
}

#[tokio::test]
async fn a_close_tells_of_a_failure_that_no_future_has_and_frees_the_port() {
    for is_dropped in [true, false] {
        let (transmitter, receiver) = connected(Config::default()).await;
        let too_long = Metadata { extra: vec![0; 5000], ..numbered(0) };
        let pending = soon(transmitter.start_send(too_long, vec![])).await.unwrap();
        let _kept = (!is_dropped).then_some(pending);
        assert!(matches!(soon(transmitter.close()).await, Err(Error::Send { .. })));
        soon(receiver.close()).await.unwrap();
        for address in [transmitter.local_addr(), receiver.local_addr()] {
            std::net::UdpSocket::bind(address).expect("the port is free");
        }
    }
}

/// Random programs that drop their futures, against a ledger of what was promised and what arrived.
#[tokio::test]
async fn every_program_keeps_the_contract() {
    const LIMIT: usize = 1_000_000;
    for seed in 0..std::env::var("CDI_PROGRAMS").map_or(24, |count| count.parse().unwrap()) {
        let (mut rng, mut ledger) = (fastrand::Rng::with_seed(seed), Ledger::default());
        let (mut config, is_calm) = (Config::default(), seed % 2 == 0);
        (config.close_pause, config.max_queued_bytes) = (Default::default(), 2 * LIMIT);
        config.payload.max_payload_bytes = LIMIT;
        let (transmitter, receiver) = connected(config).await;
        let (mut queued, mut payloads) = (Vec::new(), Vec::new());
        let mut keep = |event| {
            if let Event::Payload { payload, .. } = event {
                payloads.push(payload);
            }
        };
        for _ in 0..30 {
            let (metadata, buf) =
                ledger.make(rng.usize(..LIMIT + usize::from(!is_calm) * LIMIT / 20));
            let (number, polls) = (metadata.user_data, rng.usize(1..6));
            match rng.u8(..12) {
                0..=2 => match cancel_after(polls, transmitter.send(metadata, buf)).await {
                    Some(Ok(_)) => ledger.promise(number),
                    failed => assert!(failed.is_none() || !is_calm, "{failed:?}"),
                },
                3..=6 => {
                    let pending = cancel_after(polls, transmitter.start_send(metadata, buf)).await;
                    queued.extend(pending.map(|pending| pending.map(|_| number).unwrap()));
                }
                7 if !is_calm && rng.bool() => _ = cancel_after(polls, receiver.close()).await,
                _ => {
                    let event = cancel_after(polls, receiver.next_event()).await;
                    event.and_then(Result::unwrap).map(&mut keep);
                }
            }
        }
        let is_promised = match rng.bool() {
            true => soon(transmitter.close()).await.inspect_err(|_| assert!(!is_calm)).is_ok(),
            false => is_calm,
        };
        queued.into_iter().filter(|_| is_promised).for_each(|number| ledger.promise(number));
        drop(transmitter);
        while let Some(event) = soon(receiver.next_event()).await.unwrap() {
            if matches!(event, Event::Down { .. }) {
                soon(receiver.close()).await.unwrap();
            }
            keep(event);
        }
        payloads.iter().for_each(|payload| ledger.deliver(payload));
        assert_eq!(ledger.broken(), [0; 0], "seed {seed}");
    }
}

#[tokio::test]
async fn a_shared_buffer_may_call_the_handle_as_it_is_dropped() {
    struct Guard(Transmitter);
    impl AsRef<[u8]> for Guard {
        fn as_ref(&self) -> &[u8] {
            &[0; 10]
        }
    }
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.stats();
        }
    }
    let (transmitter, _receiver) = connected(Config::default()).await;
    soon(transmitter.send_shared(numbered(0), Guard(transmitter.clone()))).await.unwrap();
}
