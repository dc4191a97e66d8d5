//! Opens the files that the user names, as one capture.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use accelwire_capture::{Capture, Config, Error};
use anyhow::{Result, anyhow, ensure};
use signal_hook::consts::SIGINT;

use crate::input::{self, Rereadable};

pub fn open(paths: &[PathBuf], config: Config) -> Result<Capture<Box<dyn Read>>> {
    let opened = if let [path] = paths {
        let source = input::open(path)?;
        if input::is_standard(path) {
            outlive_one_interrupt()?;
        }
        if is_live(paths) || thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
            Capture::unpack(source, config)
        } else {
            Capture::read_ahead(source, config)
        }
    } else {
        let files = Rc::new(Rereadable::new(paths, 2)?);
        let opener = |index| {
            let files = Rc::clone(&files);
            move || files.open(index)
        };
        Capture::merge((0..paths.len()).map(opener), config)
    };
    opened.map_err(|error| match error {
        Error::InFile { .. } => anyhow!(explain(error, paths)),
        _ => anyhow::Error::new(error).context(name(paths)),
    })
}

/// Fails if `output` holds a capture, as when `--trace *.pcap` takes the first of them for its name.
pub fn refuse_a_capture(output: &Path, inputs: &[&Path]) -> Result<()> {
    inputs.iter().try_for_each(|path| input::refuse_to_overwrite(output, path))?;
    let is_capture = |file| Capture::unpack(file, Config::default()).is_ok();
    ensure!(
        !(output.is_file() && File::open(output).is_ok_and(is_capture)),
        "{} is a capture, and the trace would replace it; name another file",
        output.display()
    );
    Ok(())
}

/// What to call the capture in a message.
pub fn name(paths: &[PathBuf]) -> String {
    match paths {
        [path] => path.display().to_string(),
        _ => format!("the {} files", paths.len()),
    }
}

/// An error with its causes, and the name of its file if there are several.
pub fn explain(error: Error, paths: &[PathBuf]) -> String {
    match error {
        Error::InFile { index, source, .. } => {
            format!("{}: {}", paths[index].display(), explain(*source, paths))
        }
        _ => format!("{:#}", anyhow::Error::new(error)),
    }
}

/// Whether the capture comes through a pipe, and so may still be running.
pub fn is_live(paths: &[PathBuf]) -> bool {
    matches!(paths, [path] if input::is_standard(path) || !Path::is_file(path))
}

/// Ctrl-C reaches all of `tcpdump -w - | accelwire`. It should end tcpdump, and so bring the report.
fn outlive_one_interrupt() -> io::Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))?;
    signal_hook::flag::register(SIGINT, interrupted).map(drop)
}
