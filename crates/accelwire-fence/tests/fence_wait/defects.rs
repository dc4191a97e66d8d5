//! One test for each input that TFLite's `sync_fence` gets wrong. The sync file that signals with
//! an error is in `live_fence`, and as data in the core's tests.

#![expect(unsafe_code, reason = "bad descriptors and signal handlers cannot be made without it")]

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_fence::{AsFence, Completions, Error, Fence, all_signalled, wait_all, wait_any};
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::{BRIEFLY, TIMEOUT, alone, eventfd, limit_descriptors, signal, while_asleep};

#[test]
fn a_pipe_closed_without_a_write_is_abandoned() {
    alone(|| {
        let (reader, _) = io::pipe().unwrap();
        let fences = [None, Some(reader.as_fd())];
        assert!(matches!(all_signalled(&fences), Err(Error::Abandoned { index: 1, .. })));
        assert!(matches!(wait_all(&fences, None), Err(Error::Abandoned { index: 1, .. })));
    });
}

#[test]
fn a_pipe_closed_after_a_write_has_signalled() {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"x").unwrap();
    assert!(all_signalled(&[reader.as_fd()]).unwrap());
    drop(writer);
    assert!(all_signalled(&[reader.as_fd()]).unwrap());
}

#[test]
fn no_fence_alone_has_signalled() {
    // SAFETY: a negative number is nobody's descriptor.
    let fences = [unsafe { Fence::from_raw(-1) }.unwrap()];
    assert!(all_signalled(&fences).unwrap());
    wait_all(&fences, None).unwrap();
    wait_all(&[None::<BorrowedFd<'_>>], None).unwrap();
}

#[test]
fn no_fence_beside_another_leaves_the_verdict_to_it() {
    let fd = eventfd(0);
    let fences = [None, Some(fd.as_fd())];
    assert!(!all_signalled(&fences).unwrap());
    signal(&fd);
    assert!(all_signalled(&fences).unwrap());
    wait_all(&fences, None).unwrap();
}

#[test]
fn other_negative_numbers_and_closed_ones_are_rejected() {
    // SAFETY: a negative number is nobody's descriptor.
    let refusal = unsafe { Fence::from_raw(-2) }.unwrap_err();
    assert_eq!(refusal.raw_os_error(), Some(libc::EBADF));

    let signalled = eventfd(1);
    for number in [-2, i32::MAX] {
        // SAFETY: neither number can ever be open, so no other file is touched.
        let fences = [signalled.as_fd(), unsafe { BorrowedFd::borrow_raw(number) }];
        assert!(matches!(all_signalled(&fences), Err(Error::BadDescriptor { index: 1, .. })));
        assert!(matches!(wait_all(&fences, None), Err(Error::BadDescriptor { index: 1, .. })));
        let bad = Completions::new(&fences[1..]).unwrap().wait(None).unwrap().unwrap();
        assert!(matches!(bad.result, Err(Error::BadDescriptor { index: 0, .. })));
    }
}

#[test]
fn a_fence_that_never_signals_times_out() {
    let fences = [eventfd(1), eventfd(0), eventfd(0)];
    let start = Instant::now();
    let verdict = wait_all(&fences, BRIEFLY);
    assert!(matches!(verdict, Err(Error::TimedOut { index: 1, pending: 2, .. })));
    assert!(Some(start.elapsed()) >= BRIEFLY);
}

#[test]
fn signals_neither_end_a_wait_nor_restart_its_timeout() {
    static HANDLED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: libc::c_int) {
        HANDLED.fetch_add(1, Relaxed);
    }
    let action = SigAction::new(SigHandler::Handler(count), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler touches one atomic.
    unsafe { sigaction(Signal::SIGUSR1, &action) }.unwrap();
    // SAFETY: it has no preconditions.
    let waiter = unsafe { libc::pthread_self() } as usize;

    let (fd, timeout) = (eventfd(0), Duration::from_millis(120));
    let (few, many) = ([&fd], [&fd; 40]);
    let waits: [&dyn Fn() -> Option<Error>; 5] = [
        &|| wait_all(&few, Some(timeout)).err(),
        &|| wait_all(&many, Some(timeout)).err(),
        &|| wait_any(&few, Some(timeout)).err(),
        &|| wait_any(&many, Some(timeout)).err(),
        &|| Completions::new(&many).unwrap().wait(Some(timeout)).err(),
    ];
    for wait in waits {
        let (done, start, before) = (AtomicBool::new(false), Instant::now(), HANDLED.load(Relaxed));
        let interrupt = || {
            loop {
                // SAFETY: the waiter outlives this thread.
                unsafe { libc::pthread_kill(waiter as libc::pthread_t, libc::SIGUSR1) };
                thread::sleep(Duration::from_millis(1));
                if done.load(Relaxed) {
                    break;
                }
                assert!(Some(start.elapsed()) < TIMEOUT, "each signal restarts the timeout");
            }
        };
        let (error, took) = while_asleep(interrupt, || {
            let result = (wait(), start.elapsed());
            done.store(true, Relaxed);
            result
        });
        assert!(matches!(error, Some(Error::TimedOut { .. })), "{error:?}");
        assert!(took >= timeout && HANDLED.load(Relaxed) > before);
    }
}

#[test]
fn more_fences_than_the_descriptor_limit_are_polled_in_chunks() {
    alone(|| {
        let fd = eventfd(0);
        let fences = vec![fd.as_fd(); 5000];
        limit_descriptors(32);
        assert!(!all_signalled(&fences).unwrap());
        assert!(matches!(wait_any(&fences, BRIEFLY), Err(Error::TimedOut { pending: 5000, .. })));
        while_asleep(|| signal(&fd), || wait_all(&fences, TIMEOUT)).unwrap();
    });
}

#[test]
fn a_failure_of_poll_itself_is_returned() {
    alone(|| {
        let fences = [eventfd(1), eventfd(1)];
        limit_descriptors(1);
        for error in [all_signalled(&fences).unwrap_err(), wait_all(&fences, None).unwrap_err()] {
            assert_eq!(error.index(), None);
            assert!(
                matches!(error, Error::Io { source: e, .. } if e.raw_os_error() == Some(libc::EINVAL))
            );
        }
    });
}

#[test]
fn an_owned_fence_cannot_be_closed_and_reused_as_a_regular_file() {
    let original = Fence::from(eventfd(0));
    let fences = [original.clone()];
    drop(original);
    let files: Vec<_> = (0..8).map(|_| tempfile::tempfile().unwrap()).collect();
    assert!(!all_signalled(&fences).unwrap());
    // One given on purpose is always readable, which says nothing about any work.
    assert!(matches!(all_signalled(&[files[0].as_fd()]), Err(Error::NotAFence { index: 0, .. })));
}

#[test]
fn fences_that_signal_one_at_a_time_are_each_touched_a_few_times() {
    struct Counted<'a>(BorrowedFd<'a>, &'a AtomicU32);
    impl AsFence for Counted<'_> {
        fn as_fence(&self) -> Option<BorrowedFd<'_>> {
            self.1.fetch_add(1, Relaxed);
            Some(self.0)
        }
    }
    alone(|| {
        let (touches, fds) = (AtomicU32::new(0), Vec::from_iter((0..800).map(|_| eventfd(0))));
        let fences: Vec<_> = fds.iter().map(|fd| Counted(fd.as_fd(), &touches)).collect();
        let produce = || {
            for fd in &fds {
                signal(fd);
                thread::sleep(Duration::from_micros(100));
            }
        };
        while_asleep(produce, || wait_all(&fences, TIMEOUT)).unwrap();
        // Index order is the worst case. To poll all after each would be 400 to 800 for each.
        assert!(touches.load(Relaxed) < 800 * 60, "{touches:?}");
    });
}
