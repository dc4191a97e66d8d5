//! Dials, hellos, and the race when two ranks dial each other.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::{Cause, Link, Rejection};
use accelwire_core::ompi::{Name, Rank};
use accelwire_testkit::ompi::{DIALECTS, Harness, Network, OB1, frames, hello};

use crate::script::*;

/// Rank `ours` with a send queued for `theirs`, and the link that it has dialed.
fn dialing(ours: u32, theirs: u32, max_links: usize) -> (Harness, Link) {
    let mut config = config(OB1);
    config.max_links = max_links;
    let mut us = Harness::new(ours, 3, config);
    us.endpoint.send(to(theirs, 1), b"queued".to_vec());
    us.run();
    let (link, ..) = us.dials[0];
    assert_eq!(us.output(link)[..21], us.hello(ours)[..21]);
    (us, link)
}

fn carries_the_send(us: &mut Harness, link: Link) -> bool {
    frames(&us.output(link)).iter().any(|(_, payload)| payload == b"queued")
}

#[test]
fn the_lower_rank_sends_on_its_own_dial() {
    let (mut us, ours) = dialing(0, 1, 1);
    let theirs = us.accept();
    us.feed(theirs, &us.hello(1));
    assert_eq!(us.output(theirs), b"");
    us.feed(ours, &us.hello(1));
    assert!(carries_the_send(&mut us, ours));
    assert_eq!(
        (us.output(theirs), rejection(&us, theirs)),
        (vec![], Some(Rejection::TooManyLinks))
    );
}

#[test]
fn a_loser_that_is_taken_for_a_second_link_closes_harmlessly() {
    let (mut us, ours) = dialing(0, 1, 2);
    us.feed(ours, &us.hello(1));
    let late = us.connect(1);
    us.reset(late);
    assert!(carries_the_send(&mut us, ours));
    assert_eq!((gone(&us, 1), &us.closed[..]), (None, &[late][..]));
}

#[test]
fn the_higher_rank_keeps_its_sends_through_a_lost_race() {
    for refused_first in [false, true] {
        let (mut us, ours) = dialing(2, 1, 1);
        if refused_first {
            us.end(ours);
        }
        let theirs = us.accept();
        us.feed(theirs, &us.hello(1));
        us.end(ours);
        us.wait(Duration::from_secs(3600));
        us.wire(theirs).output.drain(..24);
        assert!(carries_the_send(&mut us, theirs));
        assert_eq!((gone(&us, 1), us.dials.len()), (None, 1));
    }
}

#[test]
fn the_higher_ranks_dial_serves_if_ours_fails() {
    let (mut us, ours) = dialing(0, 1, 1);
    let theirs = us.accept();
    us.feed(theirs, &us.hello(1));
    us.reset(ours);
    assert!(us.output(theirs).ends_with(b"queued"));
}

#[test]
fn both_ends_agree_on_a_link_whatever_the_order() {
    for (seed, dialect) in (0..40).zip(DIALECTS.into_iter().cycle()) {
        let mut config = config(dialect);
        config.max_links = 1;
        let mut network = Network::new(2, &config, seed);
        network.ranks[0].endpoint.send(to(1, 1), vec![0]);
        network.ranks[1].endpoint.send(to(0, 1), vec![1]);
        network.ranks[1].run();
        network.settle();
        for rank in &network.ranks {
            assert_eq!((rank.wires.len(), rank.closed.len()), (2, 1));
            assert_eq!(rank.endpoint.stats().unexpected_messages, 1);
        }
    }
}

#[test]
fn failed_dials_are_repeated_for_a_while() {
    let (mut us, _) = dialing(0, 1, 1);
    let receive = us.endpoint.receive(from(1, 1), vec![5]);
    while gone(&us, 1).is_none() {
        let (link, _, attempt) = *us.dials.last().unwrap();
        assert_eq!(attempt + 1, us.dials.len());
        // The first address leads to some other rank.
        if attempt == 0 {
            us.feed(link, &us.hello(2))
        } else {
            us.end(link)
        }
        us.wait(Duration::from_secs(10));
    }
    assert_eq!((us.dials.len(), us.deadline), (4, None));
    assert_eq!(blame(us.received(receive).unwrap().1), (1, Cause::Unreachable));
}

#[test]
fn a_dial_that_is_never_answered_fails_the_peer_only_with_a_hello_timeout() {
    let mut patient = Harness::new(0, 2, Default::default());
    patient.endpoint.send(to(1, 1), vec![]);
    patient.wait(Duration::from_secs(1));
    assert_eq!((patient.dials.len(), patient.deadline), (1, None));

    let (mut us, link) = dialing(0, 1, 1);
    assert_eq!(us.deadline, Some(Time(0) + Duration::from_secs(600)));
    us.wait(Duration::from_secs(600));
    assert_eq!((gone(&us, 1), &us.closed[..]), (Some(Cause::Silent), &[link][..]));
}

#[test]
fn strangers_affect_only_their_own_links() {
    let mut config = config(OB1);
    config.max_pending_links = Some(2);
    let (mut us, good) = connected_with(config);
    let mut visit = |bytes: &[u8]| {
        let link = us.accept();
        us.feed(link, bytes);
        (link, rejection(&us, link))
    };
    assert_eq!(visit(b"GET / HTTP/1.1\r\n").1, Some(Rejection::NotAHello));
    for (job, rank) in [(2, 1), (1, 0), (1, 3)] {
        let reason = visit(&hello(OB1, Name { job, rank: Rank(rank) })).1.unwrap();
        assert!(reason.to_string().contains(&format!("rank {rank} of job {job}")));
    }
    let half = &hello(OB1, Name { job: 1, rank: Rank(2) })[..12];
    let [oldest, leaving, silent] = [half, half, b""].map(|bytes| visit(bytes).0);
    us.end(leaving);
    us.wait(Duration::from_secs(600));
    let reasons = [oldest, leaving, silent].map(|link| rejection(&us, link).unwrap());
    assert_eq!(reasons, [Rejection::Crowded, Rejection::Ended, Rejection::Silent]);
    assert_eq!((us.closed.len(), us.endpoint.stats().dropped_links), (7, 7));

    // A hello alone does not use a rank up.
    let brief = us.connect(2);
    us.end(brief);
    us.connect(2);
    us.feed(good, &eager(1, 1, b"x"));
    assert!(us.endpoint.probe(from(1, 1)).unwrap().is_some());
}

#[test]
fn nobody_connects_to_an_endpoint_that_has_shut_down() {
    let mut us = Harness::new(0, 2, config(OB1));
    let before = us.accept();
    us.endpoint.shutdown();
    let after = us.accept();
    assert_eq!([before, after].map(|link| rejection(&us, link)), [Some(Rejection::TooLate); 2]);
}

/// Otherwise two ranks could refuse each other's dials until one gave up.
#[test]
fn while_it_shuts_down_only_a_rank_that_is_owed_a_message_connects() {
    let (mut us, own_dial) = dialing(1, 0, 2);
    us.endpoint.shutdown();
    us.end(own_dial);
    let [owed, other, silent] = [(); 3].map(|()| us.accept());
    us.feed(other, &us.hello(2));
    us.feed(owed, &us.hello(0));
    assert!(us.output(owed).windows(6).any(|bytes| bytes == b"queued"));
    assert_eq!([other, silent].map(|link| rejection(&us, link)), [Some(Rejection::TooLate); 2]);
}

#[test]
fn a_dialer_that_does_not_wait_for_our_answer_is_dropped() {
    let (mut us, _) = dialing(0, 1, 2);
    let hasty = us.accept();
    us.feed(hasty, &[us.hello(1), eager(1, 1, b"")].concat());
    assert_eq!((rejection(&us, hasty), gone(&us, 1)), (Some(Rejection::NotAHello), None));
}

/// `hubs` exchange a message with every other rank, and all dial at once. It gives each rank's links.
fn links_after_exchange(size: u32, hubs: std::ops::Range<u32>) -> Vec<usize> {
    let mut network = Network::new(size, &config(OB1), 1);
    let pairs = hubs.clone().flat_map(|hub| (0..size).map(move |other| (hub, other)));
    for (hub, other) in pairs.filter(|(hub, other)| hub < other || !hubs.contains(other)) {
        for (from, peer) in [(hub, other), (other, hub)] {
            _ = network.ranks[from as usize].endpoint.send(to(peer, 1), vec![1]);
        }
    }
    network.settle();
    let open = |rank: &Harness| {
        let links = rank.wires.len() - rank.closed.len();
        assert_eq!(rank.endpoint.stats().unexpected_messages, links as u64);
        links
    };
    network.ranks.iter().map(open).collect()
}

#[test]
fn an_alltoall_leaves_one_link_for_each_peer() {
    assert_eq!(links_after_exchange(24, 0..24), [23; 24]);
    let links = links_after_exchange(1000, 500..501);
    assert_eq!((links[500], links.iter().sum::<usize>()), (999, 2 * 999));
}
