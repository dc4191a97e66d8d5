//! Timeouts, failures and strangers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{self, Cause, Stage};
use accelwire_core::ompi::{Name, Pattern, Rank};
use accelwire_socket::ompi::{Config, Endpoint, Error};

use crate::{BRIEFLY, PATIENCE, connected, listener, to};

#[test]
fn a_receive_that_times_out_is_cancelled() {
    let [mut a, mut b] = connected(&Config::default());
    let error = b.receive(Pattern::ANY, vec![5], BRIEFLY).unwrap_err();
    assert_eq!(error.to_string(), "timed out: no matching message has come");
    assert!(matches!(error, Error::TimedOut { request: None, buf: Some(buf), .. } if buf == [5]));
    assert!(matches!(b.probe(Pattern::ANY, BRIEFLY), Err(Error::TimedOut { .. })));
    assert!(matches!(b.wait_any(None), Err(Error::NoRequests)));
    _ = b.start_receive(to(0, 9).into(), vec![]);
    assert!(matches!(b.wait_any(BRIEFLY), Err(Error::TimedOut { stage: None, .. })));
    a.send(to(1, 1), vec![7], PATIENCE).unwrap();
    assert_eq!(b.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [7]);
}

#[test]
fn a_send_that_times_out_goes_on() {
    let [mut a, mut b] = connected(&Config::default());
    let error = a.send_synchronous(to(1, 1), vec![7], BRIEFLY).unwrap_err();
    let Error::TimedOut {
        stage: Some(Stage::AwaitingReceive { .. }), request: Some(request), ..
    } = error
    else {
        panic!("{error:?}")
    };
    assert!(matches!(a.close(BRIEFLY), Err(Error::TimedOut { .. })));
    b.receive(Pattern::ANY, vec![0], PATIENCE).unwrap();
    a.close(PATIENCE).unwrap();
    assert_eq!(a.wait(request, None).unwrap().buf, [7]);
}

#[test]
fn two_ranks_that_flood_each_other_past_the_budget_before_receiving_both_go_on() {
    let mut config = Config::default();
    config.endpoint.max_unexpected_bytes = 100_000;
    let mut ranks = connected(&config);
    let last = [0, 1].map(|n| {
        (0..1000).map(|_| ranks[n].start_send(to(1 - n as u32, 1), vec![1; 60_000])).max().unwrap()
    });
    thread::scope(|scope| {
        for (rank, last) in ranks.iter_mut().zip(last) {
            scope.spawn(move || {
                rank.wait(last, PATIENCE).unwrap();
                (0..1000).for_each(|_| {
                    _ = rank.receive(Pattern::ANY, vec![0; 60_000], PATIENCE).unwrap()
                });
                assert!(rank.stats().pauses > 0);
            });
        }
    });
}

#[test]
fn a_vanished_peer_is_named_and_its_last_message_survives_our_failed_write() {
    let [mut a, mut b] = connected(&Config::default());
    b.send(to(0, 1), vec![7], PATIENCE).unwrap();
    drop(b);
    let error = (0..).find_map(|_| a.send(to(1, 1), vec![3], PATIENCE).err()).unwrap();
    assert!(format!("{error:?}").contains("rank 1 has gone"));
    assert!(matches!(error, Error::Failed { buf, .. } if buf == [3]));
    assert_eq!(a.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [7]);
    assert!(matches!(
        a.try_probe(Pattern::ANY),
        Err(Error::Probe { error: endpoint::Error::NoPeers, .. })
    ));
}

#[test]
fn a_peer_without_an_address_is_unreachable() {
    let mut config = Config::default();
    config.endpoint.redial_timeout = Duration::from_millis(100);
    let name = Name { job: 1, rank: Rank(0) };
    let mut alone = Endpoint::new(name, vec![], vec![vec![]; 2], config).unwrap();
    let Err(Error::Failed { error, .. }) = alone.send(to(1, 1), vec![], PATIENCE) else { panic!() };
    assert!(matches!(
        error,
        endpoint::Error::Peer { peer: Rank(1), cause: Cause::Unreachable, .. }
    ));
}

#[test]
fn scanners_and_half_hellos_are_dropped_while_the_job_goes_on() {
    let mut config = Config::default();
    config.endpoint.max_pending_links = Some(3);
    config.endpoint.hello_timeout = Duration::from_millis(200);
    let (listeners, mut strangers) = ([listener(), listener()], Vec::new());
    let address = listeners[1].local_addr().unwrap();
    let name = |rank| Name { job: 1, rank: Rank(rank) };
    let [ours, theirs] = listeners;
    let addresses = vec![vec![], vec![address]];
    let mut receiver = Endpoint::new(name(1), vec![theirs], addresses.clone(), config).unwrap();
    let receiving = thread::spawn(move || receiver.receive(Pattern::ANY, vec![0], PATIENCE));
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\x01\0\0\0\0\0\0\0OPAL", b""].repeat(3) {
        let mut stranger = TcpStream::connect(address).unwrap();
        stranger.set_read_timeout(PATIENCE).unwrap();
        // It may have been dropped already.
        _ = stranger.write_all(bytes);
        strangers.push(stranger);
    }
    for mut stranger in strangers {
        let end = stranger.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
    let mut sender = Endpoint::new(name(0), vec![ours], addresses, Config::default()).unwrap();
    sender.send(to(1, 1), vec![7], PATIENCE).unwrap();
    assert_eq!(receiving.join().unwrap().unwrap().0, [7]);
}

#[test]
fn sends_to_a_paused_peer_that_has_died_fail_and_its_messages_survive() {
    for synchronous in [false, true] {
        let mut config = Config::default();
        config.endpoint.max_unexpected_bytes = 1000;
        let [mut us, mut dying] = connected(&config);
        (0..30).for_each(|n| _ = dying.send(to(0, 1), vec![n; 500], PATIENCE).unwrap());
        while us.stats().pauses == 0 {
            us.progress().unwrap();
        }
        drop(dying);
        let send = if synchronous { Endpoint::send_synchronous } else { Endpoint::send };
        let error = (0..).find_map(|_| send(&mut us, to(1, 1), vec![3], PATIENCE).err());
        assert!(matches!(error, Some(Error::Failed { .. })), "{error:?}");
        for n in 0..30 {
            assert_eq!(us.receive_vec::<u8>(Pattern::ANY, PATIENCE).unwrap().0, [n; 500]);
        }
    }
}
