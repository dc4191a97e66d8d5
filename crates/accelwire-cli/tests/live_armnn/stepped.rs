//! An application that turns profiling on itself, and that the test steps through its work.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use accelwire_testkit::process::{Finished, Running};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::applications::{self, ACCELWIRE};
use crate::more_applications::TINY_DEVICE;

struct Application {
    record: Running,
    folder: TempDir,
}

impl Application {
    fn start(record_flags: &[&str], device_flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut record = applications::record(folder.path(), record_flags);
        record.arg(&*TINY_DEVICE).args(device_flags);
        let mut record = Running::start(record.stdin(Stdio::piped()));
        assert!(record.line().unwrap().starts_with("ready"));
        Self { record, folder }
    }

    /// Gives when the step began and ended, by the application's own clock.
    fn step(&mut self, step: &str) -> (u64, u64) {
        // The runtime has 15 buffers and throws when its sending thread falls that far behind.
        std::thread::sleep(Duration::from_millis(3));
        writeln!(self.record.child.stdin.as_ref().unwrap(), "{step}").unwrap();
        let answer = self.record.line().expect("the application lives");
        let words = Vec::from_iter(answer.split(' '));
        assert_eq!(words[0], step, "{answer}");
        (words[1].parse().unwrap(), words[2].parse().unwrap())
    }

    fn report(mut self) -> Finished {
        self.record.child.stdin.take();
        assert_eq!(self.record.wait(Duration::from_secs(60)).code(), Some(0));
        let mut report = Command::new(ACCELWIRE);
        report.args(["--json", "armnn", "report", "armnn.bin"]).current_dir(&self.folder);
        let report = Finished::run(&mut report, b"");
        assert_eq!((report.code, &*report.stderr), (Some(0), ""));
        report
    }
}

fn assert_timed_by_layer(inference: &Value, (start, end): (u64, u64)) {
    let span = |of: &Value| {
        let start = of["start_ns"].as_u64().unwrap();
        (start, start + of["duration_ns"].as_u64().unwrap())
    };
    let workloads = inference["workloads"].as_array().unwrap();
    let layers = workloads.iter().map(|workload| workload["layer"].as_str().unwrap());
    assert_eq!(Vec::from_iter(layers), ["in", "fc", "relu", "softmax", "out"]);
    let mut times = vec![start, span(inference).0];
    times.extend(workloads.iter().map(span).flat_map(<[u64; 2]>::from));
    times.extend([span(inference).1, end]);
    assert!(times.is_sorted(), "{inference}");
}

#[test]
#[ignore = "needs g++, libarmnn-dev and libarmnn-cpuref-backend22"]
fn a_thousand_of_a_thousand_inferences_arrive() {
    let mut application = Application::start(&[], &[]);
    application.step("load");
    let calls: Vec<_> = (0..1000).map(|_| application.step("run")).collect();
    let inferences = application.report().objects("inference");
    assert_eq!(inferences.len(), 1000);
    inferences
        .iter()
        .zip(calls)
        .for_each(|(inference, call)| assert_timed_by_layer(inference, call));
}

#[test]
#[ignore = "needs g++, libarmnn-dev and libarmnn-cpuref-backend22"]
fn the_timeline_and_counters_come_on_when_asked_for() {
    let mut application = Application::start(&["--counters", "all"], &["no-timeline"]);
    // The runtime gives no sign of having handled the activation, or of having sampled.
    let settle = || std::thread::sleep(Duration::from_millis(500));
    settle();
    application.step("load");
    let call = application.step("run");
    settle();
    let report = application.report();
    assert_timed_by_layer(&report.objects("inference")[0], call);
    let runs = &report.objects("summary")[0]["counters"][4];
    assert_eq!((&runs["name"], &runs["value"]), (&"Inferences run".into(), &1.0.into()));
}

#[test]
#[ignore = "needs g++, libarmnn-dev and libarmnn-cpuref-backend22"]
fn the_application_outlives_an_interrupted_recording() {
    let mut application = Application::start(&[], &[]);
    application.step("load");
    application.step("run");
    kill(Pid::from_raw(application.record.child.id() as i32), Signal::SIGINT).unwrap();
    (0..500).for_each(|_| _ = application.step("run"));
    assert!((1..500).contains(&application.report().objects("inference").len()));
}
