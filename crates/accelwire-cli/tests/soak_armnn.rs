//! `armnn record` with peers that stall, vanish and reconnect.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use accelwire_socket::armnn::connect;
use accelwire_testkit::armnn::device_stream;
use accelwire_testkit::process::{Running, open_descriptors, status};

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("accelwire-soak-{:x}", accelwire_os::random_key());
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.args(["armnn", "record", "--from", "me", "--socket", &name]);
    command.args(["--", "sh", "-c", "echo started; cat"]);
    let mut record =
        Running::start(command.current_dir(&folder).stdin(Stdio::piped()).stderr(Stdio::null()));
    record.line().unwrap();
    let (pid, stream) = (record.child.id().to_string(), device_stream("basic"));

    let (mut rng, mut connections) = (fastrand::Rng::with_seed(1), 0);
    let mut churn = |seconds| {
        let (end, mut stalled) = (Instant::now() + Duration::from_secs(seconds), Vec::new());
        while Instant::now() < end {
            let mut peer = connect(&name).unwrap();
            let length = [0, 20, rng.usize(200..stream.len()), stream.len()][rng.usize(..4)];
            peer.write_all(&stream[..length]).unwrap();
            if length >= 200 {
                peer.read_exact(&mut [0; 8]).unwrap();
            }
            stalled.push(peer);
            if stalled.len() > 20 {
                stalled.swap_remove(rng.usize(..20));
            }
            connections += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        drop(stalled);
        std::thread::sleep(Duration::from_secs(1));
        (status(&pid, "VmRSS"), open_descriptors(&pid))
    };
    let (early, late) = (churn(10), churn(50));
    println!("{connections} connections; KiB and descriptors at 10 s {early:?}, at 60 s {late:?}");
    assert!(late.0 < early.0 + 4096 && late.1 == early.1);
}
