//! The waiting thread's CPU time, beside TFLite's algorithm and beside one bare `poll`.
//!
//! The ordinary case comes first: the 1 to 16 fences of an inference or a frame. An argument picks
//! one part: `few`, `signalled`, `set` or `many`.

#![expect(unsafe_code, reason = "the baseline calls poll() as C does")]

use std::hint::black_box;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use accelwire_fence::{AsFence, Completions, Fence, FenceSet, all_signalled, wait_all};
use accelwire_testkit::ratio::{Samples, Target, report, rounds};
use nix::libc;
use nix::sys::eventfd::EventFd;
use nix::time::ClockId;

/// Between two signals. It lets TFLite's algorithm finish a round over 1,000 fences.
const PAUSE: Duration = Duration::from_micros(200);

fn main() {
    raise_descriptor_limit();
    let part = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let runs = |name| part.as_ref().is_none_or(|part| part == name);
    if runs("few") {
        [1, 2, 4, 16].into_iter().for_each(few_pending);
    }
    if runs("signalled") {
        [1, 16].into_iter().for_each(already_signalled);
    }
    if runs("set") {
        changing_set();
    }
    if runs("many") {
        against_tflite();
        growth();
    }
}

fn few_pending(count: usize) {
    let with_timeout =
        |fences: &[OwnedFd]| wait_all(fences, Some(Duration::from_secs(60))).unwrap();
    let [theirs, in_order, timed, theirs_shuffled, shuffled] = rounds(
        21,
        [
            &mut || frames(count, false, tflite),
            &mut || frames(count, false, ours),
            &mut || frames(count, false, with_timeout),
            &mut || frames(count, true, tflite),
            &mut || frames(count, true, ours),
        ],
    );
    let name = |case| format!("wait_all : TFLite, {count} pending eventfds, {case}");
    let target = Target::AtMost(if count < 16 { 1.05 } else { 1.0 });
    report(&name("in index order"), &in_order, &theirs, "us", target);
    report(&name("in random order"), &shuffled, &theirs_shuffled, "us", target);
    report(&name("with a timeout, which TFLite lacks"), &timed, &theirs, "us", target);
}

/// The median microseconds of CPU that `wait` takes for a frame of `count` eventfds.
fn frames(count: usize, shuffled: bool, wait: fn(&[OwnedFd])) -> f64 {
    let fences = eventfds(count);
    let (next_frame, started) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| started.into_iter().for_each(|()| signal_each(&fences, shuffled)));
        let frame = |_| {
            next_frame.send(()).unwrap();
            let micros = cpu_seconds(|| wait(&fences)) * 1e6;
            fences.iter().for_each(|fence| _ = nix::unistd::read(fence, &mut [0; 8]).unwrap());
            micros
        };
        let micros = Samples((0..(64 / count).max(9)).map(frame).collect());
        drop(next_frame);
        micros.median()
    })
}

/// What a compositor does for one commit, beside others that are pending.
fn changing_set() {
    let commit = |others: usize| {
        let mut set = FenceSet::new().unwrap();
        for (key, fence) in eventfds(others).into_iter().enumerate() {
            set.insert(key, fence).unwrap();
        }
        let done = Fence::from(OwnedFd::from(EventFd::from_value(1).unwrap()));
        let mut once = || {
            set.insert(others, done.clone()).unwrap();
            set.next_finished(Some(Duration::ZERO)).unwrap().unwrap().result.unwrap();
        };
        cpu_seconds(|| (0..2000).for_each(|_| once())) * 1e6 / 2000.0
    };
    let [small, large] = rounds(9, [&mut || commit(10), &mut || commit(10_000)]);
    let name = "FenceSet insert and take, beside 10,000 : beside 10";
    report(name, &large, &small, "us", Target::AtMost(1.5));
}

fn already_signalled(count: usize) {
    let eventfds: Vec<OwnedFd> =
        (0..count).map(|_| EventFd::from_value(1).unwrap().into()).collect();
    let mut pipes: Vec<_> = (0..count).map(|_| io::pipe().unwrap()).collect();
    pipes.iter_mut().for_each(|(_, writer)| writer.write_all(b"x").unwrap());
    let readers: Vec<_> = pipes.iter().map(|(reader, _)| reader.as_fd()).collect();

    against_poll(&format!("{count} eventfds"), &eventfds, Target::AtMost(1.5));
    against_poll(&format!("{count} open pipes"), &readers, Target::AtMost(1.5));
}

fn against_poll<F: AsFence>(name: &str, fences: &[F], target: Target) {
    fn nanoseconds_each(mut call: impl FnMut()) -> f64 {
        cpu_seconds(|| (0..4000).for_each(|_| call())) * 1e9 / 4000.0
    }
    let mut entries = entries(fences);
    let timeout = Some(Duration::from_secs(1));
    let [bare, wait, check] = rounds(
        31,
        [
            &mut || nanoseconds_each(|| assert_eq!(poll(&mut entries, 0), fences.len())),
            &mut || nanoseconds_each(|| wait_all(black_box(fences), timeout).unwrap()),
            &mut || nanoseconds_each(|| assert!(all_signalled(black_box(fences)).unwrap())),
        ],
    );
    report(&format!("wait_all : poll, {name}"), &wait, &bare, "ns", target);
    report(&format!("all_signalled : poll, {name}"), &check, &bare, "ns", target);
}

fn against_tflite() {
    let [theirs, all, each, theirs_sorted, all_sorted] = rounds(
        3,
        [
            &mut || one_at_a_time(1000, true, tflite),
            &mut || one_at_a_time(1000, true, ours),
            &mut || one_at_a_time(1000, true, completion_order),
            &mut || one_at_a_time(1000, false, tflite),
            &mut || one_at_a_time(1000, false, ours),
        ],
    );
    report(
        "special case: TFLite : wait_all, 1,000 in random order",
        &theirs,
        &all,
        "ms",
        Target::AtLeast(100.0),
    );
    let name = "special case: TFLite : wait_all, 1,000 in index order";
    report(name, &theirs_sorted, &all_sorted, "ms", Target::AtLeast(100.0));
    // This one sleeps and wakes once for each fence, which is most of its cost.
    report(
        "special case: TFLite : Completions, 1,000 in random order",
        &theirs,
        &each,
        "ms",
        Target::None,
    );
}

fn growth() {
    for (name, wait) in [("wait_all", ours as fn(&[OwnedFd])), ("Completions", completion_order)] {
        let small = &mut || one_at_a_time(1000, true, wait);
        let [small, large] = rounds(3, [small, &mut || one_at_a_time(10_000, true, wait)]);
        // Linear is 10 and quadratic is 100.
        report(&format!("{name}, 10,000 : 1,000"), &large, &small, "ms", Target::AtMost(20.0));
    }
}

/// Milliseconds of CPU that `wait` takes while another thread signals `count` eventfds.
fn one_at_a_time(count: usize, shuffled: bool, wait: fn(&[OwnedFd])) -> f64 {
    let fences = eventfds(count);
    thread::scope(|scope| {
        scope.spawn(|| signal_each(&fences, shuffled));
        cpu_seconds(|| wait(&fences)) * 1e3
    })
}

fn eventfds(count: usize) -> Vec<OwnedFd> {
    (0..count).map(|_| EventFd::new().unwrap().into()).collect()
}

fn signal_each(fences: &[OwnedFd], shuffled: bool) {
    let mut order = Vec::from_iter(fences);
    if shuffled {
        fastrand::shuffle(&mut order);
    }
    for fence in order {
        thread::sleep(PAUSE);
        nix::unistd::write(fence, &1_u64.to_ne_bytes()).unwrap();
    }
}

fn ours(fences: &[OwnedFd]) {
    wait_all(fences, None).unwrap();
}

fn completion_order(fences: &[OwnedFd]) {
    let mut completions = Completions::new(fences).unwrap();
    while let Some(done) = completions.wait(None).unwrap() {
        done.result.unwrap();
    }
}

/// Polls the whole array again after each wake-up, with finished entries set to -1.
fn tflite(fences: &[OwnedFd]) {
    let (mut entries, mut pending) = (entries(fences), fences.len());
    while pending > 0 {
        pending -= poll(&mut entries, -1);
        entries.iter_mut().filter(|entry| entry.revents != 0).for_each(|entry| entry.fd = -1);
    }
}

fn entries<F: AsFence>(fences: &[F]) -> Vec<libc::pollfd> {
    let fds = fences.iter().map(|fence| fence.as_fence().unwrap().as_raw_fd());
    fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect()
}

fn poll(entries: &mut [libc::pollfd], timeout: i32) -> usize {
    // SAFETY: the pointer and the length are those of one slice.
    let ready = unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, timeout) };
    ready.try_into().expect("poll succeeds")
}

fn cpu_seconds(work: impl FnOnce()) -> f64 {
    let now = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let start = now();
    work();
    (now() - start).as_secs_f64()
}

fn raise_descriptor_limit() {
    let limit = libc::rlimit { rlim_cur: 10_100, rlim_max: 10_100 };
    // SAFETY: the kernel only reads `limit`.
    let result = unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) };
    assert_eq!(result, 0, "`ulimit -Hn` must allow 10,100 descriptors");
}
