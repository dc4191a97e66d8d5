//! Telling kinds of descriptor apart: those that are no fences, and where ioctls are denied.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use accelwire_core::fence::{Readiness, Set, State};
use accelwire_fence::{Completions, Error, FenceSet, Plain, syncobj};
use accelwire_fence::{all_signalled, feed, refresh, sync_file, wait_all, wait_any};
use nix::libc;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{SIZES, TIMEOUT, alone, eventfd, while_asleep};

#[test]
fn no_wait_takes_a_file_that_is_always_readable_for_a_signalled_fence() {
    let paths = ["/dev/null", "/", "/proc/self/status", "/proc/sys/kernel/ostype"];
    let files = paths.map(|path| File::open(path).unwrap());
    for file in files.iter().chain([&tempfile::tempfile().unwrap()]) {
        let pending = eventfd(0);
        for size in SIZES {
            let mut fences = vec![pending.as_fd(); size];
            fences[size - 1] = file.as_fd();
            let first = Completions::new(&fences).unwrap().wait(TIMEOUT).unwrap().unwrap();
            for result in
                [wait_all(&fences, TIMEOUT), wait_any(&fences, TIMEOUT).map(drop), first.result]
            {
                assert!(
                    matches!(result, Err(Error::NotAFence { index, .. }) if index == size - 1),
                    "{file:?}"
                );
            }
        }
        assert!(matches!(all_signalled(&[Plain(file)]), Err(Error::NotAFence { .. })));

        let mut set = Set::new(2);
        feed(&mut set, 0, file.as_fd(), Readiness::READABLE);
        refresh(&mut set, 1, file.as_fd()).unwrap();
        assert_eq!([set.state(0), set.state(1)], [Some(State::NotAFence); 2]);
    }
}

/// A socket with input polls just as such a file does.
#[test]
fn a_socket_is_a_fence() {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    assert!(!all_signalled(&[ours.as_fd()]).unwrap());
    theirs.write_all(b"x").unwrap();
    assert!(all_signalled(&[ours.as_fd()]).unwrap());
}

#[test]
fn a_device_that_is_no_gpu_is_refused_by_name() {
    let error = syncobj::Device::open("/dev/null").unwrap().create().unwrap_err();
    assert!(error.kind() == io::ErrorKind::Unsupported && error.to_string().contains("no GPU"));
}

#[test]
fn where_ioctls_are_denied_what_is_no_sync_file_still_signals() {
    alone(|| {
        let ((reader, mut writer), event) = (io::pipe().unwrap(), eventfd(1));
        // It polls just as a sync file does.
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::empty()).unwrap();
        let soon = Expiration::OneShot(Duration::from_nanos(1).into());
        timer.set(soon, TimerSetTimeFlags::empty()).unwrap();
        deny_ioctls();

        let fences = [reader.as_fd(), event.as_fd(), timer.as_fd()];
        while_asleep(|| writer.write_all(b"x").unwrap(), || wait_all(&fences, TIMEOUT)).unwrap();
        let mut set = FenceSet::new().unwrap();
        for fence in fences {
            assert!(all_signalled(&[fence]).unwrap());
            assert_eq!(sync_file::info(fence).unwrap(), None);
            assert!(!sync_file::set_deadline(fence, sync_file::now()).unwrap());
            set.insert((), fence.try_clone_to_owned().unwrap()).unwrap();
            set.next_finished(TIMEOUT).unwrap().unwrap().result.unwrap();
        }
    });
}

/// Makes each `ioctl` of this thread fail with `EACCES`, as Android's SELinux policy does.
#[expect(unsafe_code, reason = "nix has no seccomp")]
fn deny_ioctls() {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        // The call's number is the first word that the filter sees.
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_ioctl as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the kernel only reads `filter` and its steps, and the `ioctl` has no argument.
    unsafe {
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter),
            0
        );
        assert_eq!(libc::ioctl(-1, libc::FIOCLEX), -1);
    }
    assert_eq!(io::Error::last_os_error().raw_os_error(), Some(libc::EACCES));
}
