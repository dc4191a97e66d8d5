//! Which receive of an endpoint gets which message.

use accelwire_core::ompi::endpoint::{Error, Stage};
use accelwire_core::ompi::wire::ob1::{self, Header};
use accelwire_core::ompi::{Context, Envelope, Pattern, Rank};
use accelwire_testkit::ompi::{check_matcher, frame};
use proptest::prelude::*;

use crate::script::*;

proptest! {
    #![proptest_config(accelwire_testkit::seeded(200))]

    #[test]
    fn agrees_with_two_plain_lists(script in prop::collection::vec(any::<u8>(), 0..1000)) {
        check_matcher(&script);
    }
}

#[test]
fn only_an_unmatched_receive_can_be_cancelled() {
    let (mut us, link) = connected();
    let [cancelled, matched] = [7, 8].map(|fill| us.endpoint.receive(from(1, 1), vec![fill; 4]));
    let send = us.endpoint.send_synchronous(to(1, 1), Vec::new());
    assert!(us.endpoint.cancel(cancelled));
    assert_eq!(us.received(cancelled), Some((vec![7; 4], Err(Error::Cancelled))));
    // This one takes the cancelled one's slot.
    let later = us.endpoint.receive(from(1, 2), Vec::new());
    us.feed(link, &rendezvous(1, 0, 4, b""));
    assert!(![cancelled, matched, send].into_iter().any(|request| us.endpoint.cancel(request)));
    assert_eq!(us.stage(later), Some(Stage::AwaitingMessage));
}

#[test]
fn each_context_has_its_own_sequence_and_names_senders_by_world_rank() {
    let (mut us, link) = connected();
    let context = Context(3);
    let in_other = ob1::Envelope { context, source: Rank(0), ..envelope(1, 5) };
    us.feed(
        link,
        &[eager(1, 5, b"world"), frame(Header::Match { envelope: in_other }, b"other")].concat(),
    );
    let request = us.endpoint.receive(Pattern { context, ..Pattern::ANY }, vec![0; 5]);
    let (buf, status) = us.received(request).unwrap();
    assert_eq!(
        (&buf[..], status.unwrap().envelope),
        (&b"other"[..], Envelope { context, ..to(1, 5) })
    );
}

#[test]
fn a_message_that_is_half_here_still_goes_to_a_receive_posted_meanwhile() {
    let (mut us, link) = connected();
    let message = eager(1, 1, b"abcdef");
    us.feed(link, &message[..25]);
    assert_eq!(us.endpoint.probe(Pattern::ANY), Ok(None));
    let request = us.endpoint.receive(Pattern::ANY, vec![0; 6]);
    us.feed(link, &message[25..]);
    assert_eq!(us.received(request).unwrap().0, b"abcdef");
}
