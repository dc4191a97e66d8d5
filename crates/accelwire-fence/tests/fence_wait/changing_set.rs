//! A `FenceSet`, as a compositor uses it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelwire_fence::{Error, Fence, FenceSet, Finished};
use accelwire_testkit::process::open_descriptors;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::{BRIEFLY, TIMEOUT, alone, eventfd, pairs, signal, while_asleep};

fn drain<K: Clone + Eq + std::hash::Hash>(set: &mut FenceSet<K>) -> Vec<Finished<K>> {
    std::iter::from_fn(|| set.next_finished(Some(Duration::ZERO)).unwrap()).collect()
}

fn keys(set: &mut FenceSet<usize>) -> Vec<usize> {
    drain(set).into_iter().map(|done| done.result.map(|()| done.key).unwrap()).collect()
}

/// Gives a function that tells whether `fd` has signalled an edge-triggered loop since last asked.
fn edges(fd: BorrowedFd<'_>) -> impl Fn() -> bool + use<> {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0)).unwrap();
    move || epoll.wait(&mut [EpollEvent::empty()], EpollTimeout::ZERO).unwrap() == 1
}

#[test]
fn fences_come_back_in_the_order_in_which_they_finish() {
    let (mut set, (fences, producers)) = (FenceSet::new().unwrap(), pairs(200));
    for (key, fence) in fences.into_iter().enumerate() {
        assert!(set.insert(key, fence).unwrap().is_none());
    }
    assert!(set.next_finished(BRIEFLY).unwrap().is_none());
    producers.into_iter().rev().for_each(|producer| producer.signal().unwrap());
    assert_eq!(keys(&mut set), Vec::from_iter((0..200).rev()));
    assert!(set.next_finished(None).unwrap().is_none(), "an empty set does not wait");

    let last = Fence::from(eventfd(0));
    set.insert(7, last.clone()).unwrap();
    let done = while_asleep(|| signal(&last), || set.next_finished(TIMEOUT));
    assert_eq!((done.unwrap().unwrap().key, set.stats().signalled), (7, 201));
}

#[test]
fn a_removed_or_replaced_fence_is_never_given() {
    let mut set = FenceSet::new().unwrap();
    for key in ["first", "removed", "replaced"] {
        set.insert(key.to_string(), eventfd(1)).unwrap();
    }
    // The kernel has now reported all three.
    assert_eq!(set.next_finished(None).unwrap().unwrap().key, "first");
    assert!(set.remove("removed").is_some() && set.remove("removed").is_none());
    assert!(set.insert("replaced".into(), eventfd(0)).unwrap().is_some());
    assert_eq!((drain(&mut set).len(), set.len()), (0, 1));
    signal(set.get("replaced").unwrap());
    assert_eq!(drain(&mut set)[0].key, "replaced");
}

#[test]
fn each_way_to_finish_comes_with_its_key() {
    alone(|| {
        let mut set = FenceSet::new().unwrap();
        set.insert("none", Fence::NONE).unwrap();
        set.insert("file", OwnedFd::from(tempfile::tempfile().unwrap())).unwrap();
        set.insert("abandoned", Fence::pair().unwrap().0).unwrap();
        assert!(matches!(
            drain(&mut set)[..],
            [
                Finished { key: "none", result: Ok(()), .. },
                Finished { key: "file", result: Err(Error::NotAFence { .. }), .. },
                Finished { key: "abandoned", result: Err(Error::Abandoned { .. }), .. },
            ]
        ));
    });
}

#[test]
fn the_lent_descriptor_wakes_an_edge_triggered_loop_for_every_fence() {
    let mut set = FenceSet::new().unwrap();
    let has_signalled = edges(set.as_fd());
    for key in 0..3 {
        set.insert(key, eventfd(0)).unwrap();
        assert!(!has_signalled());
        signal(set.get(&key).unwrap());
        assert_eq!((has_signalled(), keys(&mut set)), (true, vec![key]));
        set.insert(key, Fence::NONE).unwrap();
        assert_eq!((has_signalled(), keys(&mut set)), (true, vec![key]));
    }
}

#[test]
fn a_fence_lends_its_descriptor_and_no_fence_lends_a_readable_one() {
    let (fence, producer) = Fence::pair().unwrap();
    let has_signalled = edges(fence.as_fd());
    assert!(!has_signalled());
    producer.signal().unwrap();
    assert!(has_signalled());
    nix::unistd::read(Fence::NONE, &mut [0; 8]).unwrap();
    assert!(edges(Fence::NONE.as_fd())());
}

#[test]
fn any_changes_agree_with_a_model_and_leave_no_descriptor() {
    alone(|| {
        let (before, mut rng) = (open_descriptors("self"), fastrand::Rng::with_seed(1));
        let (mut set, mut held) = (FenceSet::new().unwrap(), BTreeSet::new());
        // Several keys share this fence, as the planes of one buffer do.
        let (mut shared, mut sharers) = (Fence::from(eventfd(0)), BTreeSet::new());
        for _ in 0..3000 {
            let key = rng.usize(..40);
            sharers.remove(&key);
            match rng.u8(..8) {
                0..3 => {
                    assert_eq!(set.insert(key, eventfd(0)).unwrap().is_none(), held.insert(key))
                }
                3..6 => {
                    assert_eq!(
                        set.insert(key, shared.clone()).unwrap().is_none(),
                        held.insert(key)
                    );
                    sharers.insert(key);
                }
                _ => assert_eq!(set.remove(&key).is_some(), held.remove(&key)),
            }
            if rng.u8(..10) == 0 {
                signal(std::mem::replace(&mut shared, eventfd(0).into()));
                held.retain(|key| !sharers.contains(key));
                assert_eq!(BTreeSet::from_iter(keys(&mut set)), std::mem::take(&mut sharers));
            }
            assert_eq!(set.len(), held.len());
        }
        drop((set, shared));
        assert_eq!(open_descriptors("self"), before);
    });
}
