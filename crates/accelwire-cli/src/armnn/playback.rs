//! Opens a recording, and plays it into a host as if it were live.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use accelwire_core::Time;
use accelwire_core::armnn::host::{Event, Host, Step};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_core::armnn::wire::ByteOrder;
use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::input;

/// The bytes that mark a device's stream.
const SIGNATURE_BYTES: u64 = 12;

/// Arm NN prints a line for each event, and its log, before its JSON profile.
const MAX_BYTES_TO_CLASSIFY: u64 = 64 << 20;

/// Opens a recording, which may be compressed. Any other file is refused, by what it is if we can tell.
pub fn open(path: &Path) -> Result<impl Read + use<>> {
    let name = path.display();
    let cannot_read = || format!("cannot read {name} as an Arm NN recording");
    let mut stream = accelwire_os::unpack(input::open(path)?).with_context(cannot_read)?;
    let mut start = Vec::new();
    (&mut stream).take(SIGNATURE_BYTES).read_to_end(&mut start).with_context(cannot_read)?;
    ensure!(!start.is_empty(), "{name} is empty, and not an Arm NN recording");
    // The host says more exactly what is wrong with a file that starts as a recording does.
    if !start.starts_with(&[0; 4]) {
        _ = (&mut stream).take(MAX_BYTES_TO_CLASSIFY).read_to_end(&mut start);
        let text = String::from_utf8_lossy(&start);
        if text.contains("\"traceEvents\"") {
            bail!("{name} is a trace, for Perfetto to open, and not an Arm NN recording");
        }
        if text.contains("\"ArmNN\"") || text.contains("Event Sequence - Name") {
            bail!(
                "{name} is the JSON profile that Arm NN's own profiler prints (IProfiler::Print, \
                 ExecuteNetwork -e), and not a recording. To make one, run \
                 `accelwire armnn record --preload -- APPLICATION`"
            );
        }
    }
    Ok(Cursor::new(start).chain(stream))
}

/// Whether `path` is a regular file that starts as a recording does.
pub fn is_recording(path: &Path) -> bool {
    let start = || -> Result<_> {
        let mut start = [0; SIGNATURE_BYTES as usize];
        accelwire_os::unpack(File::open(path)?)?.read_exact(&mut start)?;
        Ok(start)
    };
    path.is_file() && start().is_ok_and(|start| ByteOrder::detect(&start).is_some())
}

pub fn new_timeline() -> Timeline {
    Timeline::new(accelwire_os::random_key(), Default::default())
}

/// Gives `handle` each event, and `None` before each read, which may wait. The result is the fault
/// that ended the stream early, if any; an error is one of `handle`'s own.
pub fn play(
    mut stream: impl Read,
    mut host: Host,
    mut handle: impl FnMut(Option<Event>) -> Result<()>,
) -> Result<Option<anyhow::Error>> {
    let mut position = 0;
    loop {
        match host.poll(Time(0)) {
            Step::Event(Event::Failed { error, .. }) | Step::Close(Err(error)) => {
                return Ok(Some(anyhow!(error)));
            }
            Step::Event(event) => handle(Some(event))?,
            Step::Write => host.write_done(host.write_buf().len()),
            Step::Wait(_) => {
                handle(None)?;
                match stream.read(host.read_buf().context("the host reads while it waits")?) {
                    Ok(n) => {
                        position += n as u64;
                        host.read_done(n);
                    }
                    Err(e) => return Ok(Some(anyhow!("cut or damaged at byte {position}: {e}"))),
                }
            }
            Step::Close(Ok(())) => return Ok(None),
        }
    }
}
