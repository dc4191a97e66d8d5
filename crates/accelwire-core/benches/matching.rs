//! The cost of a match, and of an unexpected message, as more are outstanding.

use std::hint::black_box;

use accelwire_core::ompi::endpoint::Config;
use accelwire_core::ompi::matching::Matcher;
use accelwire_core::ompi::wire::ob1;
use accelwire_core::ompi::{Context, Envelope, Pattern, Rank, Tag};
use accelwire_testkit::ompi::{Harness, OB1, frame};
use accelwire_testkit::ratio::{Target, figure, report, rounds, seconds};

const MATCHES: usize = 20_000;

fn main() {
    for (side, queue) in
        [("posted receives", receives as fn(_) -> _), ("unexpected messages", messages)]
    {
        let [mut few, mut many, mut most] = [10, 100_000, 1_000_000].map(queue);
        let [few, many, most] = rounds(31, [&mut few, &mut many, &mut most]);
        report(&format!("matching: 100,000 {side} / 10"), &many, &few, "ns", Target::AtMost(10.0));
        report(&format!("matching: 1,000,000 {side} / 10"), &most, &few, "ns", Target::None);
    }
    for count in [100_000, 1_000_000] {
        let name = format!("matching: heap bytes for each of {count} unexpected 8 B messages");
        figure(&name, unexpected_bytes(count), Target::AtMost(283.0));
    }
}

/// Entry `n` has its own tag, or for one in four its own source. Half use a wildcard.
fn entry(n: u32) -> (Envelope, Pattern) {
    let exact = Envelope::new(Rank(n % 64), Tag(n as i32));
    match n % 4 {
        0 => (exact, Pattern { source: None, ..exact.into() }),
        1 => {
            let alone = Envelope { rank: Rank(64 + n), ..exact };
            (alone, Pattern { tag: None, ..alone.into() })
        }
        _ => (exact, exact.into()),
    }
}

fn receives(count: u32) -> Box<dyn FnMut() -> f64> {
    let mut matcher = Matcher::<u32, u32>::new(1);
    (0..count).for_each(|n| _ = matcher.queue_receive(entry(n).1, n));
    at_random(count, move |n| {
        assert_eq!(matcher.match_message(entry(n).0), Some(n));
        matcher.queue_receive(entry(n).1, n);
    })
}

fn messages(count: u32) -> Box<dyn FnMut() -> f64> {
    let mut matcher = Matcher::<u32, u32>::new(1);
    (0..count).for_each(|n| matcher.queue_message(entry(n).0, n));
    at_random(count, move |n| {
        assert_eq!(matcher.match_receive(entry(n).1), Some((entry(n).0, n)));
        matcher.queue_message(entry(n).0, n);
    })
}

/// Nanoseconds to match an entry anywhere in the queue, and to queue it again.
fn at_random(count: u32, mut cycle: impl FnMut(u32) + 'static) -> Box<dyn FnMut() -> f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    Box::new(move || {
        seconds(|| (0..MATCHES).for_each(|_| cycle(black_box(rng.u32(..count))))) * 1e9
            / MATCHES as f64
    })
}

fn unexpected_bytes(count: u32) -> f64 {
    let mut config = Config::default();
    (config.dialect, config.max_unexpected_bytes) = (OB1, usize::MAX);
    let mut harness = Harness::new(0, 2, config);
    let link = harness.connect(1);
    let heap = allocation_counter::measure(|| {
        for n in 1..=count {
            let (context, source, tag) = (Context::WORLD, Rank(1), Tag(n as i32));
            let envelope = ob1::Envelope { context, source, tag, sequence: n as u16 };
            harness.feed(link, &frame(ob1::Header::Match { envelope }, &[0; 8]));
        }
    });
    assert_eq!(harness.endpoint.stats().unexpected_messages, u64::from(count));
    heap.bytes_current as f64 / f64::from(count)
}
