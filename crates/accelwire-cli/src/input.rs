//! Opens the files that a command reads, with a progress bar, and keeps outputs off them.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::{NamedTempFile, TempPath};

/// Opens `path`, or standard input for `-`. Reading a file shows progress on a terminal.
pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if is_standard(path) {
        return Ok(Box::new(io::stdin()));
    }
    let file = open_file(path)?;
    Ok(Box::new(progress_bar(file.metadata().map_or(0, |file| file.len()))?.wrap_read(file)))
}

/// Files that are each read several times, under one progress bar.
pub struct Rereadable {
    paths: Vec<PathBuf>,
    bar: ProgressBar,
    /// What came through pipes, which can be read only once.
    _copies: Vec<TempPath>,
}

impl Rereadable {
    pub fn new(given: &[PathBuf], readings: u64) -> Result<Self> {
        let (mut paths, mut copies, mut len) = (Vec::new(), Vec::new(), 0);
        for mut path in given.iter().cloned() {
            if is_standard(&path) || !path.is_file() {
                let mut copy = NamedTempFile::new().context("cannot create a temporary file")?;
                io::copy(&mut open(&path)?, &mut copy).with_context(|| {
                    format!("cannot copy {} to a temporary file", path.display())
                })?;
                path = copy.path().into();
                copies.push(copy.into_temp_path());
            }
            len += open_file(&path)?.metadata()?.len();
            paths.push(path);
        }
        Ok(Self { paths, bar: progress_bar(len * readings)?, _copies: copies })
    }

    pub fn open(&self, index: usize) -> io::Result<impl Read + use<>> {
        Ok(self.bar.wrap_read(File::open(&self.paths[index])?))
    }
}

fn open_file(path: &Path) -> Result<File> {
    ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

fn progress_bar(len: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    Ok(ProgressBar::new(len).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Whether `path` stands for standard input.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Fails if writing `output` would destroy `input`, under whatever names the two go: a link, or
/// `-` with the file on standard input.
pub fn refuse_to_overwrite(output: &Path, input: &Path) -> Result<()> {
    let input = if is_standard(input) { metadata_of(io::stdin()) } else { input.metadata() };
    // A terminal, a socket or `/dev/null` can be both, and loses nothing by it.
    let is_stored =
        |file: &Metadata| !file.file_type().is_char_device() && !file.file_type().is_socket();
    let is_input = output.metadata().ok().filter(is_stored).zip(input.ok());
    ensure!(
        !is_input.is_some_and(|(output, input)| is_same_file(&output, &input)),
        "writing {} would overwrite the input; name another file",
        output.display()
    );
    Ok(())
}

/// What an open descriptor refers to.
pub fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}
