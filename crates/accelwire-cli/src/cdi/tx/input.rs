//! Opens a file or a pipe, tells containers from raw samples, and advises on those it cannot send.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::input::is_standard;

const SIGNATURE_BYTES: u64 = 12;

/// Raw samples can look like anything, so only long signatures count.
const CONTAINERS: [(usize, &[u8], &str); 11] = [
    (8, b"AIFF", "an AIFF file"),
    (8, b"AIFC", "an AIFF file"),
    (8, b"AVI ", "an AVI file"),
    (4, b"ftyp", "an MP4 or QuickTime file"),
    (0, b"\x1a\x45\xdf\xa3", "a Matroska file"),
    (0, b"\x06\x0e\x2b\x34\x02\x05", "an MXF file"),
    (0, b"fLaC", "a FLAC file"),
    (0, b"ID3\x03\0", "an MP3 file"),
    (0, b"ID3\x04\0", "an MP3 file"),
    (0, b"OggS\0", "an Ogg file"),
    (0, b"caff\0\x01", "a CAF file"),
];

pub struct Input {
    pub path: PathBuf,
    /// A pipe has none.
    pub length: Option<u64>,
    pub start: Vec<u8>,
    /// All of it, `start` included.
    pub reader: Box<dyn BufRead>,
}

impl Input {
    /// On a pipe, this waits for the first bytes.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = match is_standard(path) {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open(path).context("it cannot be opened")?,
        };
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder; name a file");
        let mut start = Vec::new();
        file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start)?;
        ensure!(!start.is_empty(), "it is empty");
        let is_gzipped = start.starts_with(b"\x1f\x8b") && path.extension() == Some("gz".as_ref());
        ensure!(!is_gzipped, "it is gzipped; pipe it through zcat, and name `-`");
        Ok(Self {
            path: path.into(),
            length: (metadata.is_file() && !is_standard(path)).then_some(metadata.len()),
            reader: Box::new(BufReader::new(Cursor::new(start.clone()).chain(file))),
            start,
        })
    }

    /// What it is, if ffmpeg has to convert it.
    pub fn container(&self) -> Option<&'static str> {
        let has =
            |offset, tag: &[u8]| self.start.get(offset..).is_some_and(|it| it.starts_with(tag));
        CONTAINERS.iter().find(|&&(offset, tag, _)| has(offset, tag)).map(|&(.., name)| name)
    }

    /// Fails unless a file of raw samples is whole units.
    pub fn check_length(&self, unit_bytes: usize, units: &str) -> Result<()> {
        let length = self.length.unwrap_or(0);
        let is_whole = length.is_multiple_of(unit_bytes as u64);
        ensure!(
            is_whole,
            "it has {length} bytes, which is not whole {units} of {unit_bytes} bytes"
        );
        Ok(())
    }
}

/// A refusal that ends in a command, with which ffmpeg makes a file that can be sent.
pub fn advise(path: &Path, problem: &str, flags: &str, extension: &str) -> anyhow::Error {
    if !path.is_file() || is_standard(path) {
        let muxer = if extension == "y4m" { "yuv4mpegpipe" } else { extension };
        return anyhow!("{problem}; pipe it through: ffmpeg -i - {flags} -f {muxer} -");
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let [from, to] =
        [path.to_string_lossy().into_owned(), format!("{stem}-cdi.{extension}")].map(|name| {
            // ffmpeg would take these for an option or a protocol.
            let prefix = if name.starts_with('-') || name.contains(':') { "file:" } else { "" };
            shlex::try_quote(&format!("{prefix}{name}")).expect("a path has no NUL").into_owned()
        });
    anyhow!("{problem}; convert it with: ffmpeg -i {from} {flags} {to}")
}

/// Reads until `buf` has `length` bytes or the input ends.
pub fn fill(input: &mut impl Read, length: usize, buf: &mut Vec<u8>) -> io::Result<()> {
    buf.clear();
    buf.reserve_exact(length);
    input.take(length as u64).read_to_end(buf).map(drop)
}
