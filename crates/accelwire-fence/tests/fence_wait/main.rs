//! Waiting on real eventfds, pipes and files. Real sync files are in `live_fence`.

mod changing_set;
mod defects;
mod kinds;
mod order;
mod ownership;
mod waiting;

use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use accelwire_fence::{Fence, Producer};
use nix::sys::eventfd::{EfdFlags, EventFd};

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));
const BRIEFLY: Option<Duration> = Some(Duration::from_millis(10));

/// Sets on either side of the size at which the way of waiting changes.
const SIZES: [usize; 4] = [2, 16, 17, 50];

fn eventfd(count: u32) -> OwnedFd {
    EventFd::from_value_and_flags(count, EfdFlags::EFD_CLOEXEC).unwrap().into()
}

fn signal(eventfd: impl AsFd) {
    nix::unistd::write(eventfd, &1_u64.to_ne_bytes()).unwrap();
}

fn pairs(count: usize) -> (Vec<Fence>, Vec<Producer>) {
    (0..count).map(|_| Fence::pair().unwrap()).unzip()
}

/// Runs `wait` on this thread, and `act` on another once this one has gone to sleep.
fn while_asleep<T>(act: impl FnOnce() + Send, wait: impl FnOnce() -> T) -> T {
    let stat = format!("/proc/self/task/{}/stat", nix::unistd::gettid());
    thread::scope(|scope| {
        scope.spawn(move || {
            while !fs::read_to_string(&stat).unwrap().contains(") S ") {
                thread::yield_now();
            }
            act();
        });
        wait()
    })
}

/// Runs the calling test again in a process of its own, and `body` there.
fn alone(body: impl FnOnce()) {
    if env::var_os("ACCELWIRE_TEST_ALONE").is_some() {
        return body();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env("ACCELWIRE_TEST_ALONE", "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("ok. 1 passed"), "{}: {text}", output.status);
}

#[expect(unsafe_code, reason = "nix is built without its resource limits")]
fn limit_descriptors(count: nix::libc::rlim_t) {
    let limit = nix::libc::rlimit { rlim_cur: count, rlim_max: count };
    // SAFETY: the kernel only reads `limit`.
    assert_eq!(unsafe { nix::libc::setrlimit(nix::libc::RLIMIT_NOFILE, &raw const limit) }, 0);
}
