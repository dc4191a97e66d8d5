//! Endpoints talking to each other.

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::{Cause, Error, Event, Stage, Step};
use accelwire_core::ompi::wire::ByteOrder;
use accelwire_core::ompi::{Dialect, Pattern, Rank};
use accelwire_testkit::ompi::{DIALECTS, Network, OB1, payload};
use proptest::prelude::*;

use crate::script::*;

const LENGTHS: [usize; 9] = [0, 1, 100, 65_456, 65_457, 65_536, 65_537, 200_000, 1_200_000];

#[derive(Clone, Debug)]
struct Message {
    from: usize,
    to: usize,
    len: usize,
    capacity: usize,
    synchronous: bool,
    /// Whether the network gets a turn before the receive is posted.
    late: bool,
}

fn message() -> impl Strategy<Value = Message> {
    let length = || prop::sample::select(&LENGTHS[..]);
    (0..3_usize, 0..3_usize, length(), prop::option::weighted(0.3, length()), any::<[bool; 2]>())
        .prop_map(|(from, to, len, capacity, [synchronous, late])| Message {
            from,
            to,
            len,
            capacity: capacity.unwrap_or(len),
            synchronous,
            late,
        })
}

proptest! {
    #![proptest_config(accelwire_testkit::seeded(150))]

    #[test]
    fn every_message_arrives_whole_and_in_order(
        messages in prop::collection::vec(message(), 1..12),
        dialect in prop::sample::select(&DIALECTS[..]),
        (use_put, max_links, budget) in (any::<bool>(), 1..3_usize, prop::sample::select(&[0, 70_000, 1 << 26][..])),
        (window, seed) in (4000..300_000_usize, any::<u64>()),
    ) {
        let mut config = config(dialect);
        (config.reassembly.use_put, config.max_links, config.max_unexpected_bytes) = (use_put, max_links, budget);
        exchange(Network::new(3, &config, seed), window, &messages);
    }
}

fn exchange(mut network: Network, window: usize, messages: &[Message]) {
    network.ranks.iter_mut().for_each(|rank| rank.window = window);
    let mut requests = Vec::new();
    for (n, message) in messages.iter().enumerate() {
        let (envelope, buf) = (to(message.to as u32, 1), payload(message.len, n as u64));
        let sender = &mut network.ranks[message.from].endpoint;
        let send = if message.synchronous {
            sender.send_synchronous(envelope, buf)
        } else {
            sender.send(envelope, buf)
        };
        if message.late {
            network.step();
        }
        let pattern = from(message.from as u32, 1);
        requests.push((
            send,
            network.ranks[message.to].endpoint.receive(pattern, vec![0; message.capacity]),
        ));
    }
    network.settle();
    for (n, (message, (send, receive))) in messages.iter().zip(requests).enumerate() {
        let mut sent = payload(message.len, n as u64);
        assert!(network.ranks[message.from].sent(send) == Some((sent.clone(), Ok(()))));
        let (buf, result) = network.ranks[message.to].received(receive).unwrap();
        let (Ok(status) | Err(Error::Truncated { status, .. })) = result else {
            panic!("{result:?}")
        };
        assert_eq!(
            (status.len, result.is_err()),
            (message.len as u64, message.capacity < message.len)
        );
        sent.resize(message.capacity, 0);
        assert!(buf == sent);
    }
    network.ranks.iter_mut().for_each(|rank| rank.endpoint.shutdown());
    network.settle();
    for rank in &network.ranks {
        assert_eq!(
            (rank.events.last(), rank.closed.len()),
            (Some(&Event::Finished), rank.wires.len())
        );
    }
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    for dialect in DIALECTS {
        let mut network = Network::new(2, &config(dialect), 1);
        network.ranks.iter_mut().for_each(|rank| rank.piece = 1);
        let send = network.ranks[0].endpoint.send_synchronous(to(1, 4), b"abc".to_vec());
        assert!(matches!(network.ranks[0].stage(send), Some(Stage::Connecting { .. })));
        network.settle();
        let stage = network.ranks[0].stage(send).unwrap();
        assert_eq!(stage.to_string(), "rank 1 has posted no matching receive");
        assert_eq!(network.ranks[1].endpoint.probe(Pattern::ANY).unwrap().unwrap().len, 3);
        network.ranks[1].endpoint.receive(Pattern::ANY, vec![0; 3]);
        network.settle();
        assert_eq!(network.ranks[0].sent(send), Some((b"abc".to_vec(), Ok(()))));
        assert_eq!(network.ranks[0].stage(send), None);
    }
}

#[test]
fn ranks_that_flood_each_other_do_not_deadlock() {
    let mut network = Network::new(2, &config(OB1), 1);
    for (rank, other) in network.ranks.iter_mut().zip([1, 0]) {
        rank.window = 4096;
        (0..2000).for_each(|_| _ = rank.endpoint.send(to(other, 1), vec![0; 1000]));
    }
    network.settle();
    for rank in &network.ranks {
        let stats = rank.endpoint.stats();
        assert_eq!((stats.messages_sent, stats.unexpected_messages), (2000, 2000));
    }
}

#[test]
fn shutting_down_finishes_sends_and_refuses_what_was_never_received() {
    let mut network = Network::new(2, &config(Dialect::Ptl(ByteOrder::Big)), 1);
    let unwanted = network.ranks[0].endpoint.send_synchronous(to(1, 1), vec![1]);
    let unmatched = network.ranks[1].endpoint.receive(from(0, 2), vec![2]);
    network.settle();
    let leaving = &mut network.ranks[1];
    let last = leaving.endpoint.send(to(0, 3), vec![3; 100_000]);
    leaving.endpoint.shutdown();
    let (send, receive) =
        (leaving.endpoint.send(to(0, 4), vec![4]), leaving.endpoint.receive(Pattern::ANY, vec![5]));
    assert_eq!(leaving.sent(send), Some((vec![4], Err(Error::ShutDown))));
    assert_eq!(leaving.received(receive), Some((vec![5], Err(Error::ShutDown))));
    assert_eq!(leaving.received(unmatched), Some((vec![2], Err(Error::Cancelled))));
    network.settle();
    let refusal = network.ranks[0].sent(unwanted).unwrap().1;
    assert!(matches!(refusal, Err(Error::Refused { peer: Rank(1), .. })));
    assert!(!network.ranks[1].events.contains(&Event::Finished));

    network.ranks[0].endpoint.receive(Pattern::ANY, vec![0; 100_000]);
    network.settle();
    assert_eq!(network.ranks[1].sent(last).unwrap().1, Ok(()));
    assert_eq!(network.ranks[1].events.last(), Some(&Event::Finished));
    assert_eq!(network.ranks[1].endpoint.stats().dropped_unreceived_messages, 1);
    assert_eq!(gone(&network.ranks[0], 1), Some(Cause::Closed));
}

#[test]
fn small_sends_share_one_write() {
    let (mut us, link) = connected();
    (0..1000).for_each(|_| _ = us.endpoint.send(to(1, 1), vec![0; 8]));
    assert_eq!(us.endpoint.poll(Time(0)), Step::Write(link));
    assert_eq!(us.endpoint.poll(Time(0)), Step::Wait(None));
    // What has been offered stays as it is.
    us.endpoint.send(to(1, 1), vec![0; 8]);
    assert_eq!(us.endpoint.poll(Time(0)), Step::Wait(None));
    assert_eq!(us.endpoint.write_buf(link).len(), 30_000);
}

#[test]
fn eager_traffic_into_posted_receives_allocates_nothing_once_warm() {
    let (mut us, link) = connected();
    let rounds: Vec<Vec<u8>> = (0..60)
        .map(|round| {
            (1..=32)
                .flat_map(|n| eager(round * 32 + n, (round * 32 + n).into(), b"12345678"))
                .collect()
        })
        .collect();
    let (endpoint, mut bufs, mut tags) = (&mut us.endpoint, vec![vec![0; 8]; 64], 1..);
    let mut round = |input: &Vec<u8>| {
        for tag in tags.by_ref().take(32) {
            endpoint.receive(from(1, tag), bufs.pop().unwrap());
            endpoint.send(to(1, tag), bufs.pop().unwrap());
        }
        endpoint.read_buf(link).unwrap()[..input.len()].copy_from_slice(input);
        endpoint.read_done(link, input.len());
        while bufs.len() < 64 {
            match endpoint.poll(Time(0)) {
                Step::Event(Event::Sent { buf, .. } | Event::Received { buf, .. }) => {
                    bufs.push(buf)
                }
                Step::Write(link) => endpoint.write_done(link, endpoint.write_buf(link).len()),
                other => panic!("{other:?}"),
            }
        }
    };
    rounds[..30].iter().for_each(&mut round);
    assert_eq!(allocation_counter::measure(|| rounds[30..].iter().for_each(round)).count_total, 0);
}
