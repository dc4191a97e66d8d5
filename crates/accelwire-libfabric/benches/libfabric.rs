//! 1080p frames through this crate, beside a bare libfabric loop in C with the same message size.
//!
//! Each side is two processes on loopback. The bare loop sends one hot buffer and looks at nothing
//! that it receives, and its best settings count. Ours has its defaults, and delivers whole frames.
//! It needs a C compiler and libfabric's headers. Arguments name the providers to measure.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Metadata;
use accelwire_libfabric::Provider;
use accelwire_testkit::process::Running;
use accelwire_testkit::ratio::{Target, figure};

const FRAME_BYTES: usize = 5_184_000;
const FRAMES: usize = 60;
const WARM_UP_FRAMES: usize = 4;
const ROUNDS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(20);

/// How the bare loop may make progress, and how many sends it may keep open.
const BARE_SETTINGS: [(&str, usize); 4] =
    [SAFE_SETTINGS, ("manual", 16), ("manual", 100), ("auto", 7)];
const SAFE_SETTINGS: (&str, usize) = ("manual", 7);

fn main() {
    let mut arguments: Vec<String> =
        std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let [role, provider, address] = &arguments[..]
        && role == "tx"
    {
        return transmit(provider, address);
    }
    if arguments.is_empty() {
        arguments = vec!["sockets".into(), "tcp;ofi_rxm".into()];
    }
    let folder = tempfile::tempdir().unwrap();
    let bare_loop = folder.path().join("bare_loop");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bare_loop.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-O2", "-Wall", "-Wextra", "-Werror", source, "-lfabric", "-o"]).arg(&bare_loop);
    assert!(compiler.status().unwrap().success(), "install libfabric's headers (libfabric-dev)");

    arguments.iter().for_each(|provider| compare(&bare_loop, provider));
}

fn compare(bare_loop: &Path, provider: &str) {
    let tried = BARE_SETTINGS.map(|settings| (bare(bare_loop, provider, settings), settings));
    let (mut theirs, best) = tried.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let (mut safe, mut ours) = (0_f64, 0_f64);
    for _ in 0..ROUNDS {
        theirs = theirs.max(bare(bare_loop, provider, best));
        ours = ours.max(receive(provider));
        if provider == "sockets" {
            safe = safe.max(bare(bare_loop, provider, SAFE_SETTINGS));
        }
    }
    assert!(theirs > 0.0, "the bare loop does not work on {provider}");
    let row = |rate: f64, (progress, window), target| {
        let rates = format!("{:.2} : {:.2} Gb/s", ours * 8e-9, rate * 8e-9);
        let name = format!("{provider}: ours : a bare loop, {progress}, {window} open ({rates})");
        figure(&name, ours / rate, target);
    };
    row(theirs, best, Target::AtLeast(0.9));
    if provider == "sockets" {
        // The widest window that cannot hang, which is ours.
        row(safe, SAFE_SETTINGS, Target::None);
    }
}

/// Bytes a second, or 0 if these settings hang or fail.
fn bare(program: &Path, provider: &str, (progress, window): (&str, usize)) -> f64 {
    let size = Config::default().payload.max_message_bytes;
    let mut command = Command::new(program);
    command.args([provider, progress]).env("FI_SOCKETS_PE_WAITTIME", "0");
    let numbers = [window, size, FRAMES * FRAME_BYTES / size].map(|number| number.to_string());
    let output = command.args(numbers).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap_or(0.0)
}

/// Payload bytes a second.
fn receive(provider: &str) -> f64 {
    let any_port = "127.0.0.1:0".parse().unwrap();
    let mut receiver =
        Provider::load(provider).unwrap().receiver(any_port, Config::default()).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let _sender =
        Running::start(command.args(["tx", provider, &receiver.local_addr().to_string()]));
    let (mut frames, mut start) = (0, Instant::now());
    while frames < WARM_UP_FRAMES + FRAMES {
        let event = receiver.next_event(Some(PATIENCE)).unwrap().expect("the sender is silent");
        let Event::Payload { peer, payload, .. } = event else { continue };
        assert_eq!(payload.data.len(), FRAME_BYTES);
        receiver.recycle(peer, payload.data);
        frames += 1;
        if frames == WARM_UP_FRAMES {
            start = Instant::now();
        }
    }
    (FRAMES * FRAME_BYTES) as f64 / start.elapsed().as_secs_f64()
}

fn transmit(provider: &str, address: &str) {
    let provider = Provider::load(provider).unwrap();
    let mut transmitter =
        provider.transmitter(address.parse().unwrap(), Config::default()).unwrap();
    let frame: Arc<[u8]> = vec![7; FRAME_BYTES].into();
    transmitter.wait_connected(Some(PATIENCE)).unwrap();
    for _ in 0..WARM_UP_FRAMES + FRAMES {
        transmitter.send_shared(Metadata::default(), frame.clone()).unwrap();
    }
    transmitter.flush(Some(PATIENCE)).unwrap();
}
