//! Crowds of dialers, addresses that do not answer, and a rank that is busy with its own sends.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::{Dialect, Name, Pattern, Rank};
use accelwire_socket::ompi::{Config, Endpoint};
use accelwire_testkit::ompi::hello;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::SockRef;

use crate::{PATIENCE, job, listener, to};

fn name(rank: u32) -> Name {
    Name { job: 1, rank: Rank(rank) }
}

#[test]
fn six_hundred_ranks_dial_while_we_compute() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let ours = listener();
    let address = ours.local_addr().unwrap();
    let mut us = Endpoint::new(name(0), vec![ours], vec![vec![]; 601], Config::default()).unwrap();
    let dial = |_| TcpStream::connect_timeout(&address, PATIENCE.unwrap()).unwrap();
    let mut dialers: Vec<TcpStream> = (0..600).map(dial).collect();
    (0..1000).for_each(|_| us.progress().unwrap());
    let greeting = thread::spawn(move || {
        for (rank, dialer) in (1..).zip(&mut dialers) {
            dialer.write_all(&hello(Dialect::default(), name(rank))).unwrap();
        }
        dialers.iter_mut().for_each(|dialer| dialer.read_exact(&mut [0; 24]).unwrap());
        dialers
    });
    while !greeting.is_finished() {
        us.probe(Pattern::ANY, crate::BRIEFLY).unwrap_err();
    }
    assert_eq!((us.stats().dropped_links, greeting.join().unwrap().len()), (0, 600));
}

/// A listener whose queue is full, so that the kernel drops further SYNs.
fn black_hole() -> (SocketAddr, TcpListener, Vec<TcpStream>) {
    let listener = listener();
    SockRef::from(&listener).listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let dial = || TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    (address, listener, std::iter::from_fn(dial).collect())
}

#[test]
fn a_first_address_that_drops_syns_does_not_hold_up_the_second() {
    let ((dead, _listener, _queued), theirs) = (black_hole(), listener());
    let addresses = vec![vec![], vec![dead, theirs.local_addr().unwrap()]];
    let rank = |n, l| Endpoint::new(name(n), l, addresses.clone(), Config::default()).unwrap();
    let (mut sender, mut receiver) = (rank(0, vec![]), rank(1, vec![theirs]));
    // The kernel would give up on the first after 127 s.
    let timeout = Some(Duration::from_secs(60));
    thread::scope(|scope| {
        scope.spawn(|| sender.send(to(1, 1), vec![7], timeout).unwrap());
        assert_eq!(receiver.receive(Pattern::ANY, vec![0], timeout).unwrap().0, [7]);
    });
}

#[test]
fn a_rank_that_only_sends_still_answers_hellos() {
    let [mut busy, mut dialer] = job([listener(), listener()], &Config::default());
    let dialing = thread::spawn(move || dialer.send(to(0, 1), vec![7], PATIENCE));
    while !dialing.is_finished() {
        busy.send(to(0, 1), vec![], PATIENCE).unwrap();
        thread::sleep(Duration::from_millis(2));
    }
    dialing.join().unwrap().unwrap();
}
