//! What was sent before `close` arrives, whatever the peer does meanwhile.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::{Pattern, endpoint};
use accelwire_socket::ompi::{Config, Error};

use crate::{BRIEFLY, PATIENCE, connected, to};

/// Small enough to need no receive.
const SIZE: usize = 60_000;

#[test]
fn a_message_to_a_closing_rank_does_not_cost_the_end_of_what_it_sent() {
    let ([mut leaving, mut staying], (has_closed, closed)) =
        (connected(&Config::default()), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            // More than the peer's kernel takes unread, and less than ours queues.
            (0..16).for_each(|_| _ = leaving.send(to(1, 1), vec![7; SIZE], PATIENCE).unwrap());
            leaving.close(PATIENCE).unwrap();
            drop(leaving);
            has_closed.send(()).unwrap();
        });
        _ = closed.recv_timeout(Duration::from_millis(300));
        _ = staying.start_send(to(0, 2), b"too late".to_vec());
        for _ in 0..16 {
            let (message, _) = staying.receive(Pattern::ANY, vec![0; SIZE], PATIENCE).unwrap();
            assert!(message == [7; SIZE]);
        }
    });
}

#[test]
fn a_busy_peer_does_not_hold_up_a_close() {
    let [mut leaving, mut busy] = connected(&Config::default());
    leaving.send(to(1, 1), b"last".to_vec(), PATIENCE).unwrap();
    leaving.close(PATIENCE).unwrap();
    drop(leaving);
    assert_eq!(busy.receive(Pattern::ANY, vec![0; 4], PATIENCE).unwrap().0, b"last");
}

#[test]
fn a_close_names_the_rank_that_holds_it_up_and_can_be_aborted() {
    let [mut leaving, mut busy] = connected(&Config::default());
    let send = leaving.start_send(to(1, 1), vec![7; 1 << 20]);
    let error = leaving.close(BRIEFLY).unwrap_err();
    assert_eq!(error.to_string(), "timed out: rank 1 has posted no matching receive");
    leaving.abort();
    assert!(leaving.is_closed());
    let Err(Error::Failed { error, buf, .. }) = leaving.wait(send, None) else { panic!() };
    assert_eq!((error, buf.len()), (endpoint::Error::Aborted, 1 << 20));
    let error = busy.receive(to(0, 2).into(), vec![], PATIENCE).unwrap_err();
    assert!(error.to_string().starts_with("rank 0 has gone"), "{error}");
}
