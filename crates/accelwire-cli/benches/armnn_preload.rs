//! What `armnn record --preload` adds to each inference of a real Arm NN application, by the
//! application's own clock. It needs g++, libarmnn-dev and libarmnn-cpuref-backend22.

#[path = "../tests/live_armnn/applications.rs"]
mod applications;

use std::process::Command;

use accelwire_testkit::process::Finished;
use accelwire_testkit::ratio::{Samples, Target, figure, report, rounds};
use applications::{DEEP_NETWORK, record};

/// The median microseconds of an inference, with 2 ms between two of them.
fn inference_us(command: &mut Command, layers: usize) -> f64 {
    command.arg(&*DEEP_NETWORK).args([&layers.to_string(), "50"]).env("PAUSE_US", "2000");
    let run = Finished::run(command, b"");
    assert!(run.code == Some(0) && !run.stderr.contains("warning"), "{run:?}");
    run.stdout.trim().parse::<f64>().expect("it prints nanoseconds") / 1e3
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    for layers in [10, 450] {
        let [recorded, alone] = rounds(
            11,
            [&mut || inference_us(&mut record(folder.path(), &["--preload"]), layers), &mut || {
                inference_us(&mut Command::new("env"), layers)
            }],
        );
        let name = format!("armnn: --preload, {layers} layers, time of an inference to unrecorded");
        report(&name, &recorded, &alone, "us", Target::None);
        let added = Samples(recorded.0.iter().zip(&alone.0).map(|(a, b)| a - b).collect());
        let name = format!("armnn: --preload, {layers} layers, microseconds added to an inference");
        figure(&name, added.median(), Target::None);
    }
}
