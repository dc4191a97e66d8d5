//! Completion order, from `Completions` and from a loop of the user's own.

use std::os::fd::AsFd;
use std::task::Poll;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::fence::{Readiness, Set};
use accelwire_fence::{AsFence, Completions, Error, Plain, all_signalled, feed};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::{BRIEFLY, TIMEOUT, alone, eventfd, pairs, signal, while_asleep};

/// Each index, and whether it signalled, until nothing more has finished.
fn drain<F: AsFence>(completions: &mut Completions<'_, F>) -> Vec<(usize, bool)> {
    let next = || completions.wait(Some(Duration::ZERO)).ok()?;
    std::iter::from_fn(next).map(|done| (done.index, done.result.is_ok())).collect()
}

#[test]
fn fences_come_in_the_order_in_which_they_finished() {
    let fences: Vec<_> = (0..150).map(|_| eventfd(0)).collect();
    let mut order: Vec<_> = (0..150).map(|index| (index, true)).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let mut completions = Completions::new(&fences).unwrap();
    order.iter().for_each(|&(index, _)| signal(&fences[index]));
    assert_eq!(drain(&mut completions), order);
    assert!(completions.wait(None).unwrap().is_none());
    assert_eq!(completions.stats().signalled, 150);
}

#[test]
fn a_timeout_loses_nothing_and_the_descriptor_shows_news() {
    let fences = [eventfd(0), eventfd(0)];
    let mut completions = Completions::new(&fences).unwrap();
    assert!(matches!(completions.wait(BRIEFLY), Err(Error::TimedOut { pending: 2, .. })));
    let next = while_asleep(|| signal(&fences[1]), || completions.wait(TIMEOUT));
    assert_eq!(next.unwrap().unwrap().index, 1);

    assert!(!all_signalled(&[Plain(&completions)]).unwrap());
    signal(&fences[0]);
    assert!(all_signalled(&[Plain(&completions)]).unwrap());
    assert_eq!(drain(&mut completions), [(0, true)]);
}

#[test]
fn duplicates_regular_files_and_no_fence_each_come_once() {
    let (fd, file) = (eventfd(0), tempfile::tempfile().unwrap());
    let fences = [Some(fd.as_fd()), None, Some(file.as_fd()), Some(fd.as_fd()), Some(fd.as_fd())];
    let mut completions = Completions::new(&fences).unwrap();
    assert_eq!(drain(&mut completions), [(1, true), (2, false)]);
    signal(&fd);
    assert_eq!(drain(&mut completions), [(0, true), (3, true), (4, true)]);
}

#[test]
fn a_users_own_epoll_loop_reaches_the_same_verdicts() {
    alone(|| {
        let (fences, producers) = pairs(6);
        let mut completions = Completions::new(&fences).unwrap();
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        for (index, fence) in (0..).zip(&fences) {
            let event = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, index);
            epoll.add(fence.as_fence().unwrap(), event).unwrap();
        }
        for (index, producer) in producers.into_iter().enumerate().rev() {
            if index % 3 != 0 {
                producer.signal().unwrap();
            }
        }

        let (mut set, mut events) = (Set::new(6), [EpollEvent::empty(); 6]);
        assert_eq!(epoll.wait(&mut events, EpollTimeout::ZERO), Ok(6));
        for event in events {
            let (index, bits) = (event.data() as usize, event.events().bits().cast_unsigned());
            feed(&mut set, index, &fences[index], Readiness(bits));
        }
        let mut own = Vec::new();
        while let Poll::Ready(Ok(Some(done))) = set.next_finished(Time(0), None) {
            own.push((done.index, done.result.is_ok()));
        }
        assert_eq!(own, [(5, true), (4, true), (3, false), (2, true), (1, true), (0, false)]);
        assert_eq!(drain(&mut completions), own);
    });
}

#[test]
fn the_lent_descriptor_signals_whenever_a_completion_waits() {
    let fences = [eventfd(1), eventfd(0), eventfd(0)];
    let mut completions = Completions::new(&fences).unwrap();
    let signals = |completions: &Completions<'_, _>| {
        let clock = accelwire_os::Clock::new();
        let mut watch = [accelwire_os::Watch::new(completions.as_fd(), true, false)];
        accelwire_os::poll(&mut watch, &clock, Some(Time(0))).unwrap() == 1
    };
    assert!(signals(&completions), "one had finished from the start");
    assert_eq!((drain(&mut completions), signals(&completions)), (vec![(0, true)], false));

    fences[1..].iter().for_each(signal);
    completions.wait(TIMEOUT).unwrap();
    assert!(signals(&completions), "that call saw both");
    assert_eq!((drain(&mut completions).len(), signals(&completions)), (1, false));
}
