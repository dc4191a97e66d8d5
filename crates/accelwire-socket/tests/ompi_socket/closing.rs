//! What was sent before `close` arrives, whatever the peer does meanwhile.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::Pattern;
use accelwire_socket::ompi::{Config, Endpoint};

use crate::{PATIENCE, pair, to};

/// Small enough to need no receive.
const SIZE: usize = 60_000;

fn connected() -> [Endpoint; 2] {
    let [mut first, mut second] = pair(&Config::default());
    thread::scope(|scope| {
        scope.spawn(|| first.send(to(1, 0), Vec::new(), PATIENCE).unwrap());
        second.receive(Pattern::ANY, Vec::new(), PATIENCE).unwrap();
    });
    [first, second]
}

#[test]
fn a_message_to_a_closing_rank_does_not_cost_the_end_of_what_it_sent() {
    let ([mut leaving, mut staying], (has_closed, closed)) = (connected(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            // More than the peer's kernel takes unread, and less than ours queues.
            (0..16).for_each(|_| _ = leaving.send(to(1, 1), vec![7; SIZE], PATIENCE).unwrap());
            leaving.close(PATIENCE).unwrap();
            drop(leaving);
            has_closed.send(()).unwrap();
        });
        _ = closed.recv_timeout(Duration::from_millis(300));
        staying.start_send(to(0, 2), b"too late".to_vec());
        for _ in 0..16 {
            let (message, _) = staying.receive(Pattern::ANY, vec![0; SIZE], PATIENCE).unwrap();
            assert!(message == [7; SIZE]);
        }
    });
}

#[test]
fn a_busy_peer_does_not_hold_up_a_close() {
    let [mut leaving, mut busy] = connected();
    leaving.send(to(1, 1), b"last".to_vec(), PATIENCE).unwrap();
    leaving.close(PATIENCE).unwrap();
    drop(leaving);
    assert_eq!(busy.receive(Pattern::ANY, vec![0; 4], PATIENCE).unwrap().0, b"last");
}
