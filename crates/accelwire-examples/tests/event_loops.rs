//! The examples that drive the machines from other people's event loops, over real sockets.

use std::process::Command;
use std::time::Duration;

use accelwire_testkit::process::{Running, example};

fn lines_of(name: &str) -> Vec<String> {
    let mut running = Running::start(&mut Command::new(example(name)));
    assert!(running.wait(Duration::from_secs(120)).success());
    std::iter::from_fn(|| running.line()).collect()
}

fn runs_every_protocol_and_a_fence(example: &str) {
    let mut lines = lines_of(example);
    lines.sort();
    let expected = [
        "armnn: timed 2000 inferences",
        "cdi: a frame of 5184000 bytes arrived",
        "fabric: listed 64 ports",
        "fence: signalled, so the frame may leave",
        "ompi: 8388608 bytes came from rank 0",
        "ompi: 8388608 bytes came from rank 1",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn mio_runs_everything() {
    runs_every_protocol_and_a_fence("mio_all");
}

#[test]
fn tokio_runs_everything() {
    runs_every_protocol_and_a_fence("tokio_all");
}

#[test]
fn a_tokio_task_takes_commands_and_gives_events() {
    assert_eq!(lines_of("tokio_profiler"), ["sample 1", "sample 2", "sample 3"]);
}

#[test]
#[ignore = "needs io_uring, which some hosts turn off"]
fn io_uring_carries_small_and_large_messages() {
    let expected = [0, 100, 100_000, 10_000_000].map(|size| format!("{size} bytes came back"));
    assert_eq!(lines_of("io_uring_rank"), expected);
}
