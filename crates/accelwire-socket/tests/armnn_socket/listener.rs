//! Whom the listener admits. The live tests have a real application of another user.

use std::io::{ErrorKind, Read};
use std::process;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use accelwire_socket::armnn::{Credentials, Error, Listener, connect};
use nix::unistd::{getegid, geteuid};

use crate::{AT_ONCE, TIMEOUT};

/// A listener that refuses so many connections, and admits all later ones.
fn refusing(count: usize) -> (Listener, String) {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    let (mut listener, seen) = (Listener::bind(&name).unwrap(), AtomicUsize::new(0));
    listener.admit(move |_| seen.fetch_add(1, Relaxed) >= count);
    (listener, name)
}

#[test]
fn the_kernel_says_who_connected() {
    let (listener, name) = refusing(0);
    let _device = connect(&name).unwrap();
    let peer = Credentials::of(listener.accept(TIMEOUT).unwrap()).unwrap();
    assert_eq!(
        (peer.pid, peer.uid, peer.gid),
        (Some(process::id()), geteuid().as_raw(), getegid().as_raw())
    );
    assert!(peer.is_own_user());
}

#[test]
fn a_refused_peer_is_neither_answered_nor_closed() {
    let (listener, name) = refusing(2);
    let (mut stranger, gone) = (connect(&name).unwrap(), connect(&name).unwrap());
    assert!(matches!(listener.accept(AT_ONCE), Err(Error::TimedOut)));
    drop(gone);
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);

    let kept = listener.take_refused();
    drop(listener);
    assert_eq!(stranger.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(kept.len(), 1);
}

#[test]
fn a_crowd_of_strangers_neither_holds_a_call_nor_hides_a_device() {
    let (listener, name) = refusing(200);
    let _peers = Vec::from_iter((0..201).map(|_| connect(&name).unwrap()));
    assert!(matches!(listener.accept(AT_ONCE), Err(Error::TimedOut)));
    assert_eq!(listener.next_wake().timeout, Some(Duration::ZERO));
    listener.accept(TIMEOUT).unwrap();
    assert_eq!((listener.next_wake().timeout, listener.take_refused().len()), (None, 128));
}
