//! The fence set, against the kernel's answers and against a simple model.

mod model;

use core::task::Poll;

use accelwire_core::Time;
use accelwire_core::fence::{Error, Need, Readiness, Set, State};
use proptest::prelude::*;

const NOW: Time = Time(1000);

fn errno(state: State) -> Option<i32> {
    match state {
        State::Failed { errno, .. } => Some(errno),
        State::Signalled => Some(0),
        _ => None,
    }
}

fn error<T: core::fmt::Debug>(verdict: Poll<Result<T, Error>>) -> Error {
    match verdict {
        Poll::Ready(Err(error)) => error,
        other => panic!("{other:?}"),
    }
}

/// What Linux 6.1 and 6.12 answered: the case, whether it polled readable, and its members'
/// statuses. Then the errno that is right, with 0 for signalled and `None` for pending.
const KERNEL_ANSWERS: [(&str, bool, &[i32], Option<i32>); 12] = [
    ("pending", false, &[0], None),
    ("signalled", true, &[1], Some(0)),
    ("signalled with EIO", true, &[-5], Some(5)),
    ("exported from an idle buffer", true, &[1], Some(0)),
    ("left to expire by vgem", true, &[1], Some(0)),
    ("merged, A signalled, B pending", false, &[1, 0], None),
    ("merged, both signalled", true, &[1, 1], Some(0)),
    ("merged, A failed, B pending", false, &[-5, 0], None),
    ("merged, B failed, A pending", false, &[0, -125], None),
    ("merged, A failed, B signalled, whatever the short status", true, &[-5, 1], Some(5)),
    ("merged, A signalled, B failed", true, &[1, -125], Some(125)),
    ("merged after A failed, so that the kernel left A out", true, &[1], Some(0)),
];

#[test]
fn the_kernels_answers_give_the_right_states() {
    for (case, readable, members, expected) in KERNEL_ANSWERS {
        let mut set = Set::new(1);
        let need = set.ready(0, Readiness(readable.into()));
        assert_eq!(need, if readable { Need::Status } else { Need::Nothing }, "{case}");
        assert_eq!(set.all(NOW, None), Poll::Pending, "{case}: readable alone is not success");
        if readable {
            set.status(0, members.iter().copied());
        }
        assert_eq!(errno(set.state(0).unwrap()), expected, "{case}");
        assert_eq!(errno(State::from_statuses(members.iter().copied())), expected, "{case}");
    }
}

#[test]
fn the_first_error_counts_and_any_errno_is_positive() {
    assert_eq!(errno(State::from_statuses([1, -125, -5])), Some(125));
    assert_eq!(errno(State::from_statuses([i32::MIN])), Some(i32::MAX));
}

#[test]
fn an_eventfd_or_a_closed_pipe_needs_no_status() {
    for extra in [Readiness::WRITABLE, Readiness::HANGUP] {
        let mut set = Set::new(1);
        assert_eq!(set.ready(0, Readiness::READABLE | extra), Need::Nothing);
        assert_eq!(set.all(NOW, None), Poll::Ready(Ok(())));
    }
}

#[test]
fn a_hang_up_is_abandonment_only_if_a_second_look_agrees() {
    let mut set = Set::new(2);
    assert_eq!(set.ready(0, Readiness::HANGUP), Need::SecondLook);
    assert_eq!(set.ready(1, Readiness::HANGUP), Need::SecondLook);
    assert_eq!(set.ready(0, Readiness::HANGUP | Readiness::READABLE), Need::Nothing);
    assert_eq!(set.ready(1, Readiness::HANGUP), Need::Nothing);
    assert_eq!([set.state(0), set.state(1)], [Some(State::Signalled), Some(State::Abandoned)]);
}

#[test]
fn what_is_known_counts_before_the_deadline() {
    let mut set = Set::new(3);
    set.no_fence(0);
    assert_eq!(set.all(NOW, Some(Time(1001))), Poll::Pending);
    assert!(matches!(error(set.all(NOW, Some(NOW))), Error::TimedOut { index: 1, pending: 2, .. }));
    set.no_fence(1);
    set.no_fence(2);
    assert_eq!(set.all(NOW, Some(Time(0))), Poll::Ready(Ok(())));
}

#[test]
fn errors_name_their_fence() {
    let texts =
        [Readiness::ERROR, Readiness::HANGUP, Readiness::INVALID, Readiness(0)].map(|seen| {
            let mut set = Set::new(2);
            set.no_fence(0);
            _ = set.ready(1, seen);
            _ = set.ready(1, seen);
            error(set.all(NOW, Some(NOW))).to_string()
        });
    let causes = ["(EIO, errno 5)", "went away", "not an open descriptor", "timed out"];
    for (text, cause) in texts.iter().zip(causes) {
        assert!(text.contains("fence 1") && text.contains(cause), "{text}");
    }
}

#[test]
fn a_million_fences_finish_without_allocating() {
    const COUNT: usize = 1_000_000;
    let memory = allocation_counter::measure(|| drop(Set::new(COUNT)));
    assert!(memory.bytes_total <= 16 * COUNT as u64, "{memory:?}");
    let mut set = Set::new(COUNT);
    let allocations = allocation_counter::measure(|| {
        for index in 0..COUNT {
            assert_eq!(set.pending().next(), Some(index));
            assert_eq!(set.all(NOW, None), Poll::Pending);
            set.no_fence(index);
        }
    });
    assert_eq!(allocations.count_total, 0);
    assert_eq!(set.stats().signalled, COUNT as u64);
}

proptest! {
    #![proptest_config(accelwire_testkit::seeded(500))]

    #[test]
    fn any_facts_give_the_models_verdicts(script in prop::collection::vec(any::<u8>(), 0..300)) {
        model::check(&script);
    }
}

#[test]
fn the_bits_that_prove_success_alone_agree_with_the_set() {
    for bits in (0..0x80).map(Readiness) {
        let mut set = Set::new(1);
        let need = set.ready(0, bits);
        assert_eq!(bits.has_finished(), need != Need::Nothing || set.pending().count() == 0);
        if need == Need::Status && !bits.may_be_sync_file() {
            set.status(0, []);
        }
        let signalled = set.state(0) == Some(State::Signalled);
        assert_eq!(bits.is_success(), signalled && !bits.may_be_unpollable(), "{bits:?}");
    }
}
