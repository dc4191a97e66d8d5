//! The CDI transmitter and receiver.

use std::sync::Arc;

use accelwire_core::SendBuf;
use accelwire_core::cdi::endpoint::{self, Config, Event};
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::wire::Metadata;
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
