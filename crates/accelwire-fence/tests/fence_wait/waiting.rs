//! `wait_all`, `all_signalled` and `wait_any`.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use accelwire_fence::{Error, Fence, Plain, all_signalled, wait_all, wait_any};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::{BRIEFLY, SIZES, TIMEOUT, alone, eventfd, pairs, signal, while_asleep};

#[test]
fn slices_arrays_and_vectors_of_every_kind_are_taken() {
    let fd = eventfd(1);
    let borrowed: Vec<BorrowedFd<'_>> = vec![fd.as_fd(), fd.as_fd()];
    let optional: Vec<Option<BorrowedFd<'_>>> = vec![None, Some(fd.as_fd())];
    let owned: Vec<Fence> = vec![Fence::NONE, eventfd(1).into(), None.into()];
    let verdicts = [
        all_signalled(&borrowed),
        all_signalled(&borrowed[..0]),
        all_signalled(&[fd.as_fd()]),
        all_signalled(&optional),
        all_signalled(&optional[..]),
        all_signalled(&owned),
        all_signalled(&[&owned[0], &owned[1]]),
        all_signalled(&[Some(Plain(&fd)), None]),
    ];
    assert!(verdicts.into_iter().all(Result::unwrap));
}

#[test]
fn all_waits_for_the_last_fence_wherever_it_is() {
    for count in SIZES {
        let (fences, mut producers) = pairs(count);
        let last = producers.remove(count / 2);
        let others = || producers.into_iter().rev().for_each(|other| other.signal().unwrap());
        let verdict = while_asleep(others, || wait_all(&fences, BRIEFLY));
        assert!(matches!(verdict, Err(Error::TimedOut { .. })));
        assert_eq!(wait_all(&fences, BRIEFLY).unwrap_err().index(), Some(count / 2));
        while_asleep(|| last.signal().unwrap(), || wait_all(&fences, Some(Duration::MAX))).unwrap();
    }
}

#[test]
fn all_notices_a_failure_behind_fences_that_never_signal() {
    alone(|| {
        for (count, timeout) in SIZES.into_iter().flat_map(|n| [(n, None), (n, TIMEOUT)]) {
            let (fences, mut producers) = pairs(count);
            let (last, start) = (producers.pop(), Instant::now());
            let verdict = while_asleep(|| drop(last), || wait_all(&fences, timeout));
            assert!(matches!(verdict, Err(Error::Abandoned { index, .. }) if index == count - 1));
            assert!(Some(start.elapsed()) < TIMEOUT);
        }
    });
}

#[test]
fn any_gives_the_fence_that_signals() {
    for count in SIZES {
        let fences: Vec<_> = (0..count).map(|_| eventfd(0)).collect();
        let verdict = wait_any(&fences, BRIEFLY);
        assert!(matches!(verdict, Err(Error::TimedOut { pending, .. }) if pending == count));
        let wait = || wait_any(&fences, Some(Duration::MAX));
        assert_eq!(while_asleep(|| signal(&fences[count - 1]), wait).unwrap(), count - 1);
        signal(&fences[0]);
        assert_eq!(wait_any(&fences, None).unwrap(), 0);
    }
}

#[test]
fn any_reports_a_failure_unless_a_fence_has_signalled() {
    alone(|| {
        for count in SIZES {
            let (fences, mut producers) = pairs(count);
            let first = producers.remove(0);
            let verdict = while_asleep(|| drop(first), || wait_any(&fences, TIMEOUT));
            assert!(matches!(verdict, Err(Error::Abandoned { index: 0, .. })));
            producers.pop().unwrap().signal().unwrap();
            assert_eq!(wait_any(&fences, None).unwrap(), count - 1);
        }
        assert!(matches!(wait_any::<Fence>(&[], None), Err(Error::Empty)));
    });
}

#[test]
fn pollerr_is_a_failure_with_an_errno() {
    alone(|| {
        let (_, writer) = io::pipe().unwrap();
        let error = wait_all(&[writer.as_fd()], None).unwrap_err();
        assert!(matches!(error, Error::Failed { index: 0, errno: 5, .. }));
        assert!(error.to_string().contains("fence 0 failed: input/output error"), "{error}");
    });
}

#[test]
fn a_descriptor_that_refuses_the_status_call_in_its_own_way_has_signalled() {
    let (socket, mut peer) = UnixStream::pair().unwrap();
    peer.write_all(b"x").unwrap();
    // Since Linux 6.9 an epoll descriptor answers `EINVAL`, and `/dev/random` always has.
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
    let random = std::fs::File::open("/dev/random").unwrap();
    assert!(all_signalled::<OwnedFd>(&[epoll.0, random.into()]).is_ok_and(|all| all));
}

#[test]
fn a_fence_is_neither_read_nor_closed() {
    let fences = [eventfd(7)];
    wait_all(&fences, None).unwrap();
    wait_any(&fences, None).unwrap();
    let mut count = [0; 8];
    nix::unistd::read(&fences[0], &mut count).unwrap();
    assert_eq!(u64::from_ne_bytes(count), 7);
}
