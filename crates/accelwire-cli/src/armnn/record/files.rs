//! The files of one `record` run: the one that was named, then numbered ones beside it.

use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_core::armnn::wire::Metadata;
use anyhow::{Context, Result};
use nix::errno::Errno;
use serde_json::json;

use super::spool::Drain;
use crate::armnn::{Limits, playback, warnings};
use crate::input::is_standard;
use crate::output::{Output, note};

pub const DEFAULT_NAME: &str = "armnn.bin";

/// How often a writer tries again to create its file, while descriptors are short.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_AFTER_THE_RUN: Duration = Duration::from_secs(30);

pub struct Files {
    first_path: PathBuf,
    /// Opened early to fail early, and emptied only when a device connects.
    first: Option<File>,
    first_is_new: bool,
    limits: Limits,
    run_ended: Arc<OnceLock<Instant>>,
    writers: Vec<JoinHandle<Recording>>,
    ended: Vec<Recording>,
}

/// What became of all files.
pub struct Saved {
    pub count: usize,
    pub is_whole: bool,
    pub may_have_run_out_of_buffers: bool,
}

struct Recording {
    number: usize,
    path: PathBuf,
    /// Its name and id.
    process: Option<(String, u32)>,
    contents: io::Result<Contents>,
}

struct Contents {
    bytes: u64,
    inferences: u64,
    warnings: Vec<String>,
    may_have_run_out_of_buffers: bool,
}

impl Files {
    pub fn open(path: &Path, limits: Limits) -> Result<Self> {
        let first_is_new = !is_standard(path) && path.symlink_metadata().is_err();
        let first = match is_standard(path) {
            true => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            false => File::options().write(true).create(true).truncate(false).open(path),
        };
        let first = Some(first.with_context(|| format!("cannot create {}", path.display()))?);
        let (run_ended, writers, ended) = Default::default();
        Ok(Self { first_path: path.into(), first, first_is_new, limits, run_ended, writers, ended })
    }

    /// Saves one device's stream in the next file, from a thread of its own.
    pub fn add(&mut self, stream: Drain, metadata: Option<Metadata>) {
        self.join_writers(JoinHandle::is_finished);
        let (first, number) = (self.first.take(), self.writers.len() + self.ended.len() + 1);
        let (path, host) = (numbered(&self.first_path, number), self.limits.host());
        let process = metadata.map(|metadata| (metadata.process_name, metadata.pid));
        let run_ended = Arc::clone(&self.run_ended);
        self.writers.push(thread::spawn(move || {
            let file = match first {
                Some(stdout) if is_standard(&path) => Ok(stdout),
                Some(first) => emptied(first),
                None => create_when_possible(&path, &run_ended),
            };
            let contents = file.and_then(|file| save(stream, file, is_standard(&path), host));
            Recording { number, path, process, contents }
        }));
    }

    /// Waits until all is on disk, and lists the files with what each lacks.
    pub fn finish(mut self, output: &mut Output) -> Result<Saved> {
        self.run_ended.get_or_init(Instant::now);
        self.join_writers(|_| true);
        self.ended.sort_by_key(|recording| recording.number);
        self.ended.iter().try_for_each(|recording| recording.print(output))?;
        self.set_aside_stale_files();
        let mut contents = self.ended.iter().flat_map(|recording| &recording.contents);
        Ok(Saved {
            count: self.ended.len(),
            is_whole: self.ended.iter().all(|recording| recording.contents.is_ok()),
            may_have_run_out_of_buffers: contents.any(|it| it.may_have_run_out_of_buffers),
        })
    }

    /// Renames what an earlier run with more runtimes left, lest `run*.bin` mix the two runs.
    fn set_aside_stale_files(&self) {
        if self.ended.is_empty() || is_standard(&self.first_path) {
            return;
        }
        let later = (self.ended.len() + 1..).map(|number| numbered(&self.first_path, number));
        for stale in later.take_while(|path| playback::is_recording(path)) {
            let aside = stale.with_added_extension("old");
            let (name, new_name) = (stale.display(), aside.display());
            match fs::rename(&stale, &aside) {
                Ok(()) => {
                    note(format_args!("{name} was from an earlier run, and is now {new_name}"))
                }
                Err(error) => note(format_args!("warning: {name} is from an earlier run: {error}")),
            }
        }
    }

    fn join_writers(&mut self, which: fn(&JoinHandle<Recording>) -> bool) {
        let chosen = self.writers.extract_if(.., |writer| which(writer));
        self.ended.extend(chosen.map(|writer| writer.join().expect("a writer does not panic")));
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if self.first.is_some() && self.first_is_new {
            _ = fs::remove_file(&self.first_path);
        }
    }
}

impl Recording {
    fn print(&self, output: &mut Output) -> Result<()> {
        let path = self.path.display().to_string();
        let file = if is_standard(&self.path) { "standard output" } else { &path };
        let Contents { bytes, inferences, warnings, .. } = match &self.contents {
            Ok(contents) => contents,
            Err(error) => {
                note(format_args!("cannot write {file}: {error}"));
                return Ok(());
            }
        };
        let from = self.process.as_ref().map(|(name, pid)| format!(" from {name} (pid {pid})"));
        note(format_args!("saved {bytes} bytes{} in {file}", from.unwrap_or_default()));
        warnings.iter().for_each(|warning| note(format_args!("warning: {file}: {warning}")));
        let (process_name, pid) = self.process.clone().unzip();
        output.json(|| {
            json!({ "type": "recording", "file": file, "bytes": bytes, "process_name": process_name,
                    "pid": pid, "inferences": inferences, "warnings": warnings })
        })
    }
}

/// Reads a stream, and writes each piece to a file before it gives it out.
struct Saving {
    stream: Drain,
    file: File,
    /// A reader that leaves, as `head` does, is no failure.
    may_close: bool,
    piece: Cursor<Vec<u8>>,
    written: io::Result<u64>,
}

impl Read for Saving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Ok(total) = &mut self.written else { break };
            let Some(piece) = self.stream.next() else { break };
            match self.file.write_all(&piece) {
                Ok(()) => *total += piece.len() as u64,
                Err(error) if self.may_close && error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) => self.written = Err(error),
            }
            self.piece = Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}

/// Writes all of `stream`, and decodes it on the way to see what it lacks.
fn save(stream: Drain, file: File, may_close: bool, host: Host) -> io::Result<Contents> {
    let mut saving = Saving { stream, file, may_close, piece: Cursor::default(), written: Ok(0) };
    let mut timeline = Timeline::new(accelwire_os::random_key(), Default::default());
    // The session has told of any fault in the stream.
    _ = playback::play(&mut saving, host, |event| {
        if let Some(Event::Timeline { packet, .. }) = event {
            timeline.push(packet.records()).for_each(drop);
        }
        Ok(())
    });
    io::copy(&mut saving, &mut io::sink())?;
    timeline.finish().for_each(drop);
    Ok(Contents {
        bytes: saving.written?,
        inferences: timeline.stats().inferences,
        warnings: warnings::of(&timeline),
        may_have_run_out_of_buffers: timeline.may_have_run_out_of_buffers(),
    })
}

fn emptied(file: File) -> io::Result<File> {
    // A pipe or a device has no length.
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

/// Waits for a free descriptor, while the stream waits in its spool. The end of the run frees those
/// of all sockets, so soon after that it gives up.
fn create_when_possible(path: &Path, run_ended: &OnceLock<Instant>) -> io::Result<File> {
    loop {
        let file = File::create(path);
        let is_short = file.as_ref().is_err_and(|e| e.raw_os_error() == Some(Errno::EMFILE as i32));
        if !is_short || run_ended.get().is_some_and(|end| end.elapsed() > RETRY_AFTER_THE_RUN) {
            return file;
        }
        thread::sleep(RETRY_INTERVAL);
    }
}

/// The second file beside `run.bin` is `run.2.bin`. A pipe takes one stream, so the second after
/// `-` is `armnn.2.bin`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    if number == 1 {
        return path.into();
    }
    let path = if is_standard(path) { Path::new(DEFAULT_NAME) } else { path };
    let numbered = path.with_extension(number.to_string());
    numbered.with_added_extension(path.extension().unwrap_or_default())
}
