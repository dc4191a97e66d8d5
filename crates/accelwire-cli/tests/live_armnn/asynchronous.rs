//! The library's hosts, under tokio and blocking, against a real application.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_socket::armnn as blocking;
use accelwire_testkit::process::Running;
use accelwire_tokio::armnn::{Listener, SOCKET_NAME};

use crate::more_applications::TINY_DEVICE;

const IN_NAMESPACE: &str = "ACCELWIRE_TEST_IN_NAMESPACE";
const TIMEOUT: Duration = Duration::from_secs(60);

fn step(application: &mut Running, step: &str) {
    // The runtime has 15 buffers and throws when its sending thread falls that far behind.
    thread::sleep(Duration::from_millis(10));
    writeln!(application.child.stdin.as_ref().unwrap(), "{step}").unwrap();
    assert!(application.line().expect("the application lives").starts_with(step));
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn an_application_is_profiled_and_outlives_a_dropped_profiler() {
    // Arm NN's socket has a fixed name, so the test runs itself again in a namespace of its own.
    if env::var_os(IN_NAMESPACE).is_none() {
        let mut again = Command::new("unshare");
        again.arg("-Urn").arg(env::current_exe().unwrap()).env(IN_NAMESPACE, "1");
        let run = again.args(["--ignored", "asynchronous::"]).output().unwrap();
        assert!(String::from_utf8_lossy(&run.stdout).contains("ok. 1 passed"), "{run:?}");
        return;
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let context = runtime.enter();
    let listener = Listener::bind(SOCKET_NAME).unwrap();
    let mut application = Running::start(Command::new(&*TINY_DEVICE).stdin(Stdio::piped()));
    let profiler = runtime.block_on(tokio::time::timeout(TIMEOUT, listener.accept()));
    let profiler = profiler.unwrap().unwrap();
    assert!(application.line().unwrap().starts_with("ready"));
    ["load", "run"].into_iter().for_each(|name| step(&mut application, name));

    let mut timeline = Timeline::new(1, Default::default());
    let inference = loop {
        let event = runtime.block_on(tokio::time::timeout(TIMEOUT, profiler.next_event()));
        if let Event::Timeline { packet, .. } = event.unwrap().unwrap().unwrap()
            && let Some(inference) = timeline.push(packet.records()).next()
        {
            break inference;
        }
    };
    let layers = inference.workloads.iter().map(|workload| workload.layer.as_deref().unwrap());
    assert_eq!(Vec::from_iter(layers), ["in", "fc", "relu", "softmax", "out"]);

    drop((profiler, listener));
    run_to_the_end(application);

    drop(context);
    drop(runtime);
    let listener = blocking::Listener::bind(SOCKET_NAME).unwrap();
    let mut application = Running::start(Command::new(&*TINY_DEVICE).stdin(Stdio::piped()));
    let socket = listener.accept(Some(TIMEOUT)).unwrap();
    let mut profiler = blocking::Profiler::new(socket, Host::new(Default::default()));
    while !matches!(profiler.next_event(Some(TIMEOUT)).unwrap().unwrap(), Event::Directory { .. }) {
    }
    assert!(application.line().unwrap().starts_with("ready"));
    step(&mut application, "load");
    drop(profiler);
    run_to_the_end(application);
}

fn run_to_the_end(mut application: Running) {
    (0..100).for_each(|_| step(&mut application, "run"));
    application.child.stdin.take();
    assert_eq!(application.wait(TIMEOUT).code(), Some(0));
}
