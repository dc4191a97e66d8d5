//! The files of one `record` run: the one that was named, then numbered ones beside it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use accelwire_core::armnn::wire::Metadata;
use anyhow::{Context, Result};
use serde_json::json;

use super::spool::Drain;
use crate::output::{Output, note};

pub struct Files {
    first_path: PathBuf,
    /// Opened early to fail early, and emptied only when a device connects.
    first: Option<File>,
    first_is_new: bool,
    writers: Vec<JoinHandle<Recording>>,
    ended: Vec<Recording>,
}

struct Recording {
    number: usize,
    path: PathBuf,
    /// Its name and id.
    process: Option<(String, u32)>,
    bytes: io::Result<u64>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let first_is_new = path.symlink_metadata().is_err();
        let first = File::options().write(true).create(true).truncate(false).open(path);
        let first = Some(first.with_context(|| format!("cannot create {}", path.display()))?);
        let (writers, ended) = Default::default();
        Ok(Self { first_path: path.into(), first, first_is_new, writers, ended })
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_some()
    }

    /// Saves one device's stream in the next file, from a thread of its own.
    pub fn add(&mut self, stream: Drain, metadata: Option<Metadata>) {
        self.join_writers(JoinHandle::is_finished);
        let (first, number) = (self.first.take(), self.writers.len() + self.ended.len() + 1);
        let path = numbered(&self.first_path, number);
        let process = metadata.map(|metadata| (metadata.process_name, metadata.pid));
        self.writers.push(thread::spawn(move || {
            let file = first.map_or_else(|| File::create(&path), emptied);
            Recording { number, process, bytes: file.and_then(|file| stream.feed(file)), path }
        }));
    }

    /// Waits until all is on disk, lists the files, and says whether all were written.
    pub fn finish(mut self, output: &mut Output) -> Result<bool> {
        self.join_writers(|_| true);
        self.ended.sort_by_key(|recording| recording.number);
        for Recording { path, process, bytes, .. } in &self.ended {
            let file = path.display().to_string();
            let bytes = match bytes {
                Ok(bytes) => bytes,
                Err(error) => {
                    note(format_args!("cannot write {file}: {error}"));
                    continue;
                }
            };
            let from = process.as_ref().map(|(name, pid)| format!(" from {name} (pid {pid})"));
            note(format_args!("saved {bytes} bytes{} in {file}", from.unwrap_or_default()));
            let (process_name, pid) = process.clone().unzip();
            output.json(|| {
                json!({ "type": "recording", "file": file, "bytes": bytes,
                        "process_name": process_name, "pid": pid })
            })?;
        }
        Ok(self.ended.iter().all(|recording| recording.bytes.is_ok()))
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

fn emptied(file: File) -> io::Result<File> {
    // A pipe or a device has no length.
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

/// The second file beside `run.bin` is `run.2.bin`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    if number == 1 {
        return path.into();
    }
    let numbered = path.with_extension(number.to_string());
    numbered.with_added_extension(path.extension().unwrap_or_default())
}
