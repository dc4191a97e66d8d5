//! How the observer follows a communicator that each rank numbers in its own way.

use accelwire_core::ompi::observer::Side::{self, A, B};
use accelwire_core::ompi::wire::ob1::{Envelope, ExtendedId, Frame, Header, Layout};
use accelwire_core::ompi::{Context, Rank};
use accelwire_testkit::capture::frames::{envelope, frame};

use crate::Bench;

fn id(sub: u64, context: u16) -> ExtendedId {
    ExtendedId { base: 1, sub, context: context.into(), source: Rank(0) }
}

/// Sends a message, and gives the second half of the extended id that it was seen with.
fn send(bench: &mut Bench, from: Side, to: Result<u16, ExtendedId>, sequence: u16) -> Option<u64> {
    let envelope = Envelope { context: to.unwrap_or(0xffff).into(), ..envelope(sequence) };
    let mut bytes = Vec::new();
    Frame { header: Header::Match { envelope }, extended: to.err(), payload_len: 0 }
        .encode(Layout::LITTLE, &mut bytes);
    let (message, _) = bench.feed(from, &bytes).log.messages.pop().unwrap();
    assert_eq!(message.context, to.ok().map(Context::from));
    message.extended_id.map(|id| id as u64)
}

/// Rank 0 calls the communicator 3, and rank 1 calls it 4.
fn introduced() -> Bench {
    let mut bench = Bench::new(1);
    assert_eq!(send(&mut bench, A, Err(id(50, 3)), 1), Some(50));
    bench.feed(B, &frame(Header::Cid { id: id(50, 4) }, b""));
    bench
}

#[test]
fn a_context_is_the_receivers() {
    let mut bench = introduced();
    assert_eq!(send(&mut bench, A, Ok(4), 2), Some(50));
    assert_eq!(send(&mut bench, B, Ok(3), 1), Some(50));
    assert_eq!(send(&mut bench, A, Ok(3), 1), None);
}

#[test]
fn a_freed_context_goes_to_another_communicator() {
    let mut bench = introduced();
    assert_eq!(send(&mut bench, A, Err(id(60, 3)), 1), Some(60));
    assert_eq!(send(&mut bench, B, Ok(3), 1), Some(60));
    assert_eq!(send(&mut bench, A, Ok(4), 7), None);

    let mut bench = introduced();
    assert_eq!(send(&mut bench, A, Ok(4), 1), None);
    assert_eq!(send(&mut bench, B, Ok(3), 1), None);
}

#[test]
fn a_wrap_is_not_taken_for_reuse() {
    let mut bench = introduced();
    for sequence in (2..=u16::MAX).chain(0..3) {
        assert_eq!(send(&mut bench, A, Ok(4), sequence), Some(50));
    }
}
