//! Replays a real Arm NN application over the abstract socket, and profiles it.

use std::io::{self, Write};
use std::net::Shutdown;
use std::time::Duration;

use accelwire_core::armnn::host::Host;
use accelwire_socket::armnn::{Listener, Profiler, connect};
use anyhow::Result;

use crate::armnn::Report;
use crate::output::Output;

/// What Debian's Arm NN 20.08 sent while it ran a five-layer network three times.
const RECORDING: &[u8] = include_bytes!("../../assets/armnn-basic.bin");

pub fn run(output: &mut Output) -> Result<()> {
    let name = format!("accelwire-demo-{:x}", accelwire_os::random_key());
    let listener = Listener::bind(&name)?;
    let mut device = connect(&name)?;
    let application = std::thread::spawn(move || {
        device.write_all(RECORDING)?;
        device.shutdown(Shutdown::Write)?;
        io::copy(&mut device, &mut io::sink())
    });
    output.text("A recording of a real Arm NN application, played into our host's socket:")?;

    let timeout = Some(Duration::from_secs(30));
    let mut profiler = Profiler::new(listener.accept(timeout)?, Host::new(Default::default()));
    let mut report = Report::new();
    while let Some(event) = profiler.next_event(timeout)? {
        report.add(event, output)?;
    }
    drop(profiler);
    application.join().expect("the replay does not panic")?;
    report.finish(output)
}
