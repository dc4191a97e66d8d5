//! Each way in which a message can travel, over real sockets.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{self, Event};
use accelwire_core::ompi::wire::ByteOrder;
use accelwire_core::ompi::{Dialect, Name, Pattern, Rank};
use accelwire_socket::ompi::{Config, Endpoint, Error};
use accelwire_testkit::ompi::{DIALECTS, payload};

use crate::{PATIENCE, job, listener, pair, to};

/// Eager and long messages, standard and synchronous, expected and not, whole and truncated.
fn every_flow([mut sender, mut receiver]: [Endpoint; 2]) {
    let lengths = [0, 5, 65_456, 65_537, 3_000_000];
    let cases = lengths.into_iter().flat_map(|len| (0..8).map(move |variant| (len, variant)));
    let to_send = cases.clone();
    let sending = thread::spawn(move || {
        for (len, variant) in to_send {
            let send = if variant & 1 == 0 { Endpoint::send } else { Endpoint::send_synchronous };
            assert_eq!(
                send(&mut sender, to(1, variant), payload(len, 1), PATIENCE).unwrap().len(),
                len
            );
        }
        sender.close(PATIENCE).unwrap();
    });
    for (len, variant) in cases {
        if variant & 2 != 0 {
            assert_eq!(receiver.probe(Pattern::ANY, PATIENCE).unwrap().len, len as u64);
        }
        let capacity = if variant & 4 == 0 { len } else { len / 2 };
        let (buf, status) = match receiver.receive(Pattern::ANY, vec![0; capacity], PATIENCE) {
            Err(Error::Failed {
                error: endpoint::Error::Truncated { status, .. }, buf, ..
            }) if capacity < len => (buf, status),
            result if capacity == len => result.unwrap(),
            other => panic!("{:?}", other.map(|(_, status)| status)),
        };
        assert_eq!((status.envelope, status.len), (to(0, variant), len as u64));
        assert!(buf == payload(len, 1)[..capacity]);
    }
    sending.join().unwrap();
}

#[test]
fn every_flow_of_both_dialects_in_both_byte_orders() {
    for dialect in DIALECTS {
        let mut config = Config::default();
        config.endpoint.dialect = dialect;
        every_flow(pair(&config));
    }
}

#[test]
fn a_ptl_nack_in_both_byte_orders() {
    for order in [ByteOrder::Little, ByteOrder::Big] {
        let mut config = Config::default();
        config.endpoint.dialect = Dialect::Ptl(order);
        let [mut sender, mut receiver] = pair(&config);
        let leaving = thread::spawn(move || {
            receiver.probe(Pattern::ANY, PATIENCE).and_then(|_| receiver.close(PATIENCE))
        });
        let error = sender.send_synchronous(to(1, 1), vec![1], PATIENCE).unwrap_err();
        assert_eq!(error.to_string(), "rank 1 refused the message");
        leaving.join().unwrap().unwrap();
    }
}

#[test]
fn fragments_over_ipv6_while_spinning() {
    let mut config = Config::default();
    config.endpoint.reassembly.use_put = false;
    config.spin_timeout = Duration::from_micros(200);
    every_flow(job([0; 2].map(|_| TcpListener::bind("[::1]:0").unwrap()), &config));
}

#[test]
fn four_ranks_that_all_send_before_they_receive_do_not_deadlock() {
    let ranks = job([0; 4].map(|_| listener()), &Config::default());
    thread::scope(|scope| {
        for mut rank in ranks {
            scope.spawn(move || {
                let messages = (0..200).flat_map(|tag| (0..4).map(move |peer| to(peer, tag)));
                for envelope in messages.clone() {
                    rank.send(envelope, vec![rank.name().rank.0 as u8; 60_000], PATIENCE).unwrap();
                }
                for envelope in messages {
                    let (buf, _) =
                        rank.receive(envelope.into(), vec![9; 60_000], PATIENCE).unwrap();
                    assert!(buf == [envelope.rank.0 as u8; 60_000]);
                }
                rank.close(PATIENCE).unwrap();
                assert_eq!((rank.size(), rank.stats().messages_received), (4, 800));
            });
        }
    });
}

#[test]
fn a_blocking_call_has_written_what_it_staged() {
    let [mut sender, mut receiver] = pair(&Config::default());
    // Each rank is kept, and not called again, while the other finishes.
    let receiving = thread::spawn(move || {
        receiver.receive(Pattern::ANY, vec![0], PATIENCE).unwrap();
        receiver
    });
    sender.send_synchronous(to(1, 1), vec![1], PATIENCE).unwrap();
    let mut receiver = receiving.join().unwrap();
    sender.send(to(1, 2), vec![2], PATIENCE).unwrap();
    assert_eq!(receiver.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [2]);
}

#[test]
fn one_thread_can_run_two_ranks_without_waiting() {
    let [mut a, mut b] = pair(&Config::default());
    let [first, second, unwanted] =
        [1, 2, 3].map(|tag| b.start_receive(to(0, tag).into(), vec![0; 100_000]));
    assert_eq!((b.try_wait(first).unwrap(), b.try_probe(Pattern::ANY).unwrap()), (None, None));
    let sends = [
        a.start_send(to(1, 2), vec![2]),
        a.start_send_synchronous(to(1, 1), vec![1; 100_000]),
        a.start_send(to(1, 4), vec![4]),
    ];
    while b.stats().messages_received < 2 || b.try_probe(Pattern::ANY).unwrap().is_none() {
        a.try_probe(Pattern::ANY).unwrap();
        b.try_wait(unwanted).unwrap();
    }
    assert_eq!([0; 2].map(|_| b.wait_any(PATIENCE).unwrap().request), [second, first]);
    assert_eq!((b.cancel(unwanted).map(|buf| buf.len()), b.cancel(first)), (Some(100_000), None));
    assert!(matches!(b.wait(first, None), Err(Error::UnknownRequest)));
    assert_eq!(a.try_wait(sends[1]).unwrap().unwrap().status, None);

    let mut parts = a.into_parts();
    assert_eq!(
        (parts.listeners.len(), parts.links.len(), parts.machine.stats().messages_sent),
        (1, 1, 3)
    );
    let unclaimed = [0; 3].map(|_| parts.machine.take(None));
    assert!(matches!(unclaimed, [Some(Event::Sent { .. }), Some(Event::Sent { .. }), None]));
}

#[test]
fn a_dial_moves_on_to_the_peers_next_address() {
    let (ours, theirs, decoy) = (listener(), listener(), listener());
    let [our_address, their_address, wrong] =
        [&ours, &theirs, &decoy].map(|l| l.local_addr().unwrap());
    let addresses = vec![vec![our_address], vec![wrong, their_address]];
    let rank = |n, l| {
        Endpoint::new(Name { job: 1, rank: Rank(n) }, vec![l], addresses.clone(), Config::default())
            .unwrap()
    };
    let (mut sender, mut receiver) = (rank(0, ours), rank(1, theirs));
    let sending = thread::spawn(move || sender.send(to(1, 1), vec![7], PATIENCE).map(|_| sender));
    drop(decoy.accept().unwrap());
    assert_eq!(receiver.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [7]);
    assert_eq!(sending.join().unwrap().unwrap().stats().dropped_links, 1);
}

#[test]
fn ranks_connect_from_a_plain_list() {
    let theirs = listener();
    let addresses = ["127.0.0.1:0".parse().unwrap(), theirs.local_addr().unwrap()];
    let bind = |rank| Endpoint::bind(Rank(rank), &addresses, Config::default());
    assert!(matches!(bind(1), Err(Error::Bind { .. })));
    assert!(matches!(bind(2), Err(Error::NoAddress { .. })));
    let lists = addresses.map(|address| vec![address]).into();
    let mut receiver =
        Endpoint::new(Name { job: 0, rank: Rank(1) }, vec![theirs], lists, Config::default())
            .unwrap();
    let mut sender = bind(0).unwrap();
    let sending = thread::spawn(move || sender.send(to(1, 1), vec![7], PATIENCE));
    assert_eq!(receiver.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [7]);
    sending.join().unwrap().unwrap();
}

#[test]
fn eager_traffic_into_posted_receives_allocates_nothing_once_warm() {
    let [mut a, mut b] = pair(&Config::default());
    let send = a.start_send(to(1, 1), vec![]);
    while a.try_wait(send).unwrap().is_none() {
        b.try_probe(Pattern::ANY).unwrap();
    }
    b.receive(Pattern::ANY, vec![], PATIENCE).unwrap();
    let mut bufs = Some((vec![1; 8], vec![0; 8]));
    let mut rounds = |count| {
        for _ in 0..count {
            let (out, into) = bufs.take().unwrap();
            let receive = b.start_receive(Pattern::ANY, into);
            bufs = Some((
                a.send(to(1, 1), out, PATIENCE).unwrap(),
                b.wait(receive, PATIENCE).unwrap().buf,
            ));
        }
    };
    rounds(100);
    assert_eq!(allocation_counter::measure(|| rounds(1000)).count_total, 0);
}
