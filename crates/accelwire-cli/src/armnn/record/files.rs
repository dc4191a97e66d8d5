//! The files of one `record` run. Only the one that the user named is ever replaced, and only by a
//! stream that is worth it. Other streams get new files, with numbers that are free.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use accelwire_core::armnn::wire::Metadata;
use anyhow::{Context, Result};
use nix::errno::Errno;
use serde_json::json;

use super::saving::{Contents, finishes_inference, save};
use super::spool::Drain;
use crate::armnn::{Limits, playback};
use crate::input::is_standard;
use crate::output::{Output, note};

pub const DEFAULT_NAME: &str = "armnn.bin";

/// How often a writer tries again to create its file, while descriptors are short.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_AFTER_THE_RUN: Duration = Duration::from_secs(30);

pub struct Files {
    named_path: PathBuf,
    /// Opened early to fail early, and emptied only when a stream takes it.
    named: Option<File>,
    named_is_new: bool,
    /// It is a pipe or a device, which holds nothing that could be lost.
    named_is_stream: bool,
    numbered: Arc<Numbered>,
    limits: Limits,
    writers: Vec<JoinHandle<Recording>>,
    ended: Vec<Recording>,
}

/// What became of all files.
pub struct Saved {
    pub count: usize,
    /// Every file was written, and the named one is this run's and has something to show.
    pub is_good: bool,
    pub may_have_run_out_of_buffers: bool,
}

/// Gives out the names beside `run.bin`: `run.2.bin`, `run.3.bin` and so on.
struct Numbered {
    beside: PathBuf,
    last: Mutex<u64>,
    run_ended: OnceLock<Instant>,
}

struct Recording {
    order: usize,
    path: PathBuf,
    /// Its name and id.
    process: Option<(String, u32)>,
    contents: io::Result<Contents>,
}

impl Files {
    pub fn open(path: &Path, limits: Limits) -> Result<Self> {
        let named_is_new = !is_standard(path) && path.symlink_metadata().is_err();
        let named = match is_standard(path) {
            true => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            false => File::options().write(true).create(true).truncate(false).open(path),
        };
        let named = named.with_context(|| format!("cannot create {}", path.display()))?;
        let named_is_stream = is_standard(path) || !named.metadata()?.is_file();
        let has_no_folder = named_is_stream || path.starts_with("/dev/fd") || path == "/dev/stdout";
        let beside = if has_no_folder { DEFAULT_NAME.into() } else { path.into() };
        Ok(Self {
            named_path: path.into(),
            named: Some(named),
            named_is_new,
            named_is_stream,
            numbered: Arc::new(Numbered { beside, last: 1.into(), run_ended: OnceLock::new() }),
            limits,
            writers: Vec::new(),
            ended: Vec::new(),
        })
    }

    /// Whether the next stream's file depends on its having an inference.
    pub fn waits_for_inference(&self) -> bool {
        self.named.is_some() && !self.named_is_stream
    }

    /// Saves one device's stream, from a thread of its own.
    pub fn add(&mut self, stream: Drain, metadata: Option<Metadata>, has_inference: bool) {
        self.join_writers(JoinHandle::is_finished);
        let named = self.named.take_if(|_| has_inference || self.named_is_stream);
        let mut path = if named.is_some() { self.named_path.clone() } else { self.numbered.next() };
        let (order, host) = (self.writers.len() + self.ended.len(), self.limits.host());
        let process = metadata.map(|metadata| (metadata.process_name, metadata.pid));
        let (numbered, named_is_stream) = (Arc::clone(&self.numbered), self.named_is_stream);
        self.writers.push(thread::spawn(move || {
            let file = match named {
                Some(named) if named_is_stream => Ok(named),
                Some(named) => named.set_len(0).map(|()| named),
                None => numbered.create(&mut path),
            };
            let contents = file.and_then(|file| save(stream, file, is_standard(&path), host));
            Recording { order, path, process, contents }
        }));
    }

    /// Waits until all is on disk, and lists the files with what each lacks.
    pub fn finish(mut self, output: &mut Output) -> Result<Saved> {
        self.numbered.run_ended.get_or_init(Instant::now);
        self.join_writers(|_| true);
        self.ended.sort_by_key(|recording| recording.order);
        let filled = self.fill_named();
        self.ended.iter().try_for_each(|recording| recording.print(output))?;
        filled.with_context(|| format!("cannot write {}", self.named_path.display()))?;
        self.tell_of_older_files();
        let contents = || self.ended.iter().flat_map(|recording| &recording.contents);
        Ok(Saved {
            count: self.ended.len(),
            is_good: self.named.is_none()
                && contents().count() == self.ended.len()
                && contents().any(|it| it.has_finished_inference || it.has_samples),
            may_have_run_out_of_buffers: contents().any(|it| it.may_have_run_out_of_buffers),
        })
    }

    /// If no stream has taken the named file, moves the best one there, unless that would be a loss.
    fn fill_named(&mut self) -> io::Result<()> {
        let Some(named) = &mut self.named else { return Ok(()) };
        let lacks_inference =
            |it: &Recording| !it.contents.as_ref().is_ok_and(|it| it.has_finished_inference);
        let written = self.ended.iter_mut().filter(|recording| recording.contents.is_ok());
        let Some(best) = written.min_by_key(|it| lacks_inference(it)) else { return Ok(()) };
        if lacks_inference(best) && !holds_nothing_to_keep(&self.named_path, self.limits) {
            return Ok(());
        }
        let mut source = File::open(&best.path)?;
        named.set_len(0)?;
        io::copy(&mut source, named)?;
        self.named = None;
        fs::remove_file(std::mem::replace(&mut best.path, self.named_path.clone()))
    }

    /// Lest `run.bin` or `run*.bin` be taken for this run's.
    fn tell_of_older_files(&self) {
        if self.waits_for_inference() && !self.named_is_new {
            let name = self.named_path.display();
            note(format_args!("this run has no inference, so {name} is left as it was"));
        }
        if self.ended.is_empty() {
            return;
        }
        let last = *self.numbered.last.lock().expect("nothing panics with it");
        let names = (2..).map(|number| (number, self.numbered.name(number)));
        let names = names.take_while(|(number, path)| *number <= last || path.exists());
        let mut older = names.map(|(_, path)| path).filter(|path| {
            playback::is_recording(path) && self.ended.iter().all(|ours| ours.path != *path)
        });
        if let Some(first) = older.next() {
            let others = Some(older.count()).filter(|&count| count > 0);
            let verb = others.map_or("is".into(), |count| format!("and {count} more are"));
            note(format_args!("warning: {} {verb} not from this run", first.display()));
        }
    }

    fn join_writers(&mut self, which: fn(&JoinHandle<Recording>) -> bool) {
        let chosen = self.writers.extract_if(.., |writer| which(writer));
        self.ended.extend(chosen.map(|writer| writer.join().expect("a writer does not panic")));
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        // Another program may have written to it meanwhile.
        let is_empty = || self.named_path.metadata().is_ok_and(|file| file.len() == 0);
        if self.named.is_some() && self.named_is_new && is_empty() {
            _ = fs::remove_file(&self.named_path);
        }
    }
}

impl Numbered {
    /// The next name that nothing has, not even a dangling link.
    fn next(&self) -> PathBuf {
        let mut last = self.last.lock().expect("nothing panics with it");
        loop {
            *last += 1;
            let path = self.name(*last);
            if path.symlink_metadata().is_err() {
                return path;
            }
        }
    }

    fn name(&self, number: u64) -> PathBuf {
        let numbered = self.beside.with_extension(number.to_string());
        numbered.with_added_extension(self.beside.extension().unwrap_or_default())
    }

    /// Moves on to another name if `path` has been taken. It waits for a free descriptor, while the
    /// stream waits in its spool. The end of the run frees those of all sockets, so soon after that
    /// it gives up.
    fn create(&self, path: &mut PathBuf) -> io::Result<File> {
        let may_wait =
            || self.run_ended.get().is_none_or(|end| end.elapsed() < RETRY_AFTER_THE_RUN);
        loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => *path = self.next(),
                Err(error) if error.raw_os_error() == Some(Errno::EMFILE as i32) && may_wait() => {
                    thread::sleep(RETRY_INTERVAL)
                }
                file => return file,
            }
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

/// Whether `path` is empty, or a whole recording with no finished inference.
fn holds_nothing_to_keep(path: &Path, limits: Limits) -> bool {
    let read = || {
        let mut timeline = playback::new_timeline();
        playback::play(playback::open(path)?, limits.host(), |event| {
            let is_finished = event.is_some_and(|event| finishes_inference(&mut timeline, &event));
            anyhow::ensure!(!is_finished, "it has an inference");
            Ok(())
        })
    };
    path.metadata().is_ok_and(|file| file.len() == 0) || matches!(read(), Ok(None))
}
