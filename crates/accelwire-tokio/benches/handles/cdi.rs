//! A transmitter keeps a few payloads under way, and a receiver recycles their buffers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_tokio::cdi as asynchronous;

use crate::{TARGET, block_on, both, compare};

#[derive(Clone)]
struct Traffic {
    payload: Arc<[u8]>,
    window: usize,
    count: usize,
}

pub fn run() {
    for (name, bytes, window, count) in
        [("CDI 1 ms audio payloads", 288, 64, 30_000), ("CDI 1080p frames", 5_184_000, 3, 100)]
    {
        let traffic = &Traffic { payload: vec![7; bytes].into(), window, count };
        let tokio =
            || rate(traffic, |t| block_on(send(t, traffic)), |r| block_on(receive(r, count)));
        let blocking =
            || rate(traffic, |t| send_blocking(t, traffic), |r| receive_blocking(r, count));
        compare(name, "k/s", TARGET, tokio, blocking);
    }
}

fn rate(
    traffic: &Traffic,
    send: impl FnOnce(Transmitter) -> f64,
    receive: impl FnOnce(Receiver) + Send,
) -> f64 {
    let receiver = Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::default()).unwrap();
    let transmitter = Transmitter::new(receiver.local_addr(), Config::default()).unwrap();
    traffic.count as f64 / 1e3 / both(|| receive(receiver), || send(transmitter))
}

async fn send(transmitter: Transmitter, traffic: &Traffic) -> f64 {
    let transmitter = asynchronous::Transmitter::from_blocking(transmitter).unwrap();
    transmitter.wait_connected().await.unwrap();
    let (start, mut pending) = (Instant::now(), VecDeque::new());
    for n in 1..=traffic.count {
        let queued = transmitter.start_send(
            Default::default(),
            accelwire_core::SendBuf::shared(traffic.payload.clone()),
        );
        pending.push_back(queued.await.unwrap());
        while pending.len() >= if n < traffic.count { traffic.window } else { 1 } {
            pending.pop_front().unwrap().await.unwrap();
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    transmitter.abort();
    seconds
}

fn send_blocking(mut transmitter: Transmitter, traffic: &Traffic) -> f64 {
    transmitter.wait_connected(None).unwrap();
    let (start, mut confirmed) = (Instant::now(), 0);
    for n in 1..=traffic.count {
        transmitter.send_shared(Default::default(), traffic.payload.clone()).unwrap();
        while n - confirmed >= if n < traffic.count { traffic.window } else { 1 } {
            let event = transmitter.next_event(None).unwrap();
            assert!(matches!(event, Some(Event::Sent { result: Ok(()), .. })), "{event:?}");
            confirmed += 1;
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    transmitter.abort();
    seconds
}

async fn receive(receiver: Receiver, count: usize) {
    let receiver = asynchronous::Receiver::from_blocking(receiver).unwrap();
    loop {
        match receiver.next_event().await.unwrap().unwrap() {
            Event::Payload { peer, payload, .. } => receiver.recycle(peer, payload.data),
            Event::Down { .. } => break,
            _ => {}
        }
    }
    assert_eq!(receiver.stats().payloads, count as u64);
    receiver.abort();
}

fn receive_blocking(mut receiver: Receiver, count: usize) {
    loop {
        match receiver.next_event(Some(Duration::from_secs(60))).unwrap().unwrap() {
            Event::Payload { peer, payload, .. } => receiver.recycle(peer, payload.data),
            Event::Down { .. } => break,
            _ => {}
        }
    }
    assert_eq!(receiver.stats().payloads, count as u64);
}
