//! The async handles over the real libfabric, with both ends on one thread.

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_testkit::cdi::{pattern, tagged};
use accelwire_tokio::cdi::{Receiver, Transmitter};

use crate::pair::{PATIENCE, any_port, receiver, transmitter};

crate::on_each_provider!(payloads_arrive);

#[tokio::main(flavor = "current_thread")]
async fn payloads_arrive(provider: &str) {
    let rx = Receiver::from_blocking(receiver(provider, any_port(), Config::default())).unwrap();
    let tx = transmitter(provider, rx.local_addr(), Config::default());
    let tx = Transmitter::from_blocking(tx).unwrap();
    let exchange = async {
        tx.wait_connected().await.unwrap();
        for n in 0..5 {
            tx.send(tagged(n), pattern(n, 1 << 20)).await.unwrap();
        }
        tx.close().await.unwrap();
        assert!(matches!(rx.next_event().await.unwrap(), Some(Event::Up { .. })));
        for n in 0..5 {
            let Some(Event::Payload { payload, .. }) = rx.next_event().await.unwrap() else {
                panic!()
            };
            assert!(payload.data == pattern(n, 1 << 20));
        }
    };
    tokio::time::timeout(PATIENCE, exchange).await.unwrap();
}
