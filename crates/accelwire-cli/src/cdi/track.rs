//! One file of raw video or audio, and the thread that reads it a payload at a time.
//!
//! Reading has a thread of its own so that a pipe that stalls does not stall the connection.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use accelwire_core::cdi::media::{Format, Rate};
use accelwire_core::cdi::stream::StreamId;
use anyhow::{Context, Result, bail, ensure};

use super::formats;
use crate::input::is_standard;

/// A track's next payload, its end (`None`), or why it ends early.
pub type Piece = (StreamId, Result<Option<Vec<u8>>>);

/// Enough to tell the containers that people pass by mistake.
const SIGNATURE_BYTES: usize = 12;

#[derive(Clone)]
pub struct Track {
    pub path: PathBuf,
    pub stream: StreamId,
    pub format: Format,
    /// Payloads a second.
    pub rate: Rate,
    pub payload_bytes: u64,
    /// Where `--count` ends it.
    pub limit_bytes: u64,
}

impl Track {
    /// Refuses what can be seen to be wrong before anything is sent. A pipe shows nothing yet.
    pub fn check(&self) -> Result<()> {
        if is_standard(&self.path) {
            return Ok(());
        }
        let metadata = self.path.metadata().with_context(|| self.cannot("open"))?;
        ensure!(!metadata.is_dir(), "{} is a folder; name a file", self.name());
        if metadata.is_file() {
            let mut start = [0; SIGNATURE_BYTES];
            File::open(&self.path)
                .and_then(|file| file.read_at(&mut start, 0))
                .with_context(|| self.cannot("read"))?;
            self.check_is_raw(&start)?;
            self.check_length(metadata.len())?;
        }
        Ok(())
    }

    /// Fills each buffer that it is sent, and passes it on to `pieces`.
    pub fn start_reading(&self, pieces: mpsc::Sender<Piece>) -> mpsc::Sender<Vec<u8>> {
        let (track, (give_buffer, buffers)) = (self.clone(), mpsc::channel());
        thread::spawn(move || {
            let result = track.read(buffers, |buf| _ = pieces.send((track.stream, Ok(Some(buf)))));
            _ = pieces.send((track.stream, result.map(|()| None)));
        });
        give_buffer
    }

    fn read(&self, buffers: mpsc::Receiver<Vec<u8>>, deliver: impl Fn(Vec<u8>)) -> Result<()> {
        let mut input = self.open().with_context(|| self.cannot("open"))?.take(self.limit_bytes);
        let mut length = 0;
        for mut buf in buffers {
            buf.clear();
            buf.reserve_exact(self.payload_bytes as usize);
            let read = input.by_ref().take(self.payload_bytes).read_to_end(&mut buf);
            let is_last = read.with_context(|| self.cannot("read"))? < self.payload_bytes as usize;
            if length == 0 {
                self.check_is_raw(&buf)?;
            }
            length += buf.len() as u64;
            buf.truncate(buf.len() - buf.len() % self.whole_bytes() as usize);
            if !buf.is_empty() {
                deliver(buf);
            }
            if is_last {
                break;
            }
        }
        if self.limit_bytes == 0 { Ok(()) } else { self.check_length(length) }
    }

    fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(if is_standard(&self.path) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        })
    }

    /// The file has to be a multiple of this: a frame, or one sample of every channel.
    fn whole_bytes(&self) -> u64 {
        match &self.format {
            Format::Audio(audio) => audio.unit_bytes() as u64,
            _ => self.payload_bytes,
        }
    }

    fn check_length(&self, length: u64) -> Result<()> {
        let (name, whole, format) =
            (self.name(), self.whole_bytes(), formats::describe(&self.format));
        let what = if matches!(self.format, Format::Audio(_)) { "samples" } else { "frames" };
        ensure!(
            length > 0 && length.is_multiple_of(whole),
            "{name} has {length} bytes, which is not whole {what} of {whole} bytes ({format})"
        );
        Ok(())
    }

    /// Raw samples can look like anything, so only long signatures count, and gzip's needs its name.
    fn check_is_raw(&self, start: &[u8]) -> Result<()> {
        let has = |offset, signature: &[u8]| {
            start.get(offset..).is_some_and(|s| s.starts_with(signature))
        };
        let container = if has(0, b"RIFF") && has(8, b"WAVE") {
            "a WAV file"
        } else if has(0, b"YUV4MPEG2") {
            "a Y4M file"
        } else if has(0, b"\0\0\0") && has(4, b"ftyp") {
            "an MP4 or QuickTime file"
        } else if has(0, b"\x1f\x8b") && self.path.extension().is_some_and(|end| end == "gz") {
            bail!("{} is gzipped; pipe it through zcat, and name `-`", self.name());
        } else {
            return Ok(());
        };
        let flags = match self.format {
            Format::Audio(_) => "-f s24be",
            _ => "-pix_fmt yuv422p10le -c:v bitpacked -f rawvideo",
        };
        bail!(
            "{} is {container}, not raw samples; convert it with `ffmpeg -i FILE {flags}`",
            self.name()
        )
    }

    fn name(&self) -> impl std::fmt::Display {
        if is_standard(&self.path) { Path::new("standard input") } else { &self.path }.display()
    }

    fn cannot(&self, action: &str) -> String {
        format!("cannot {action} {}", self.name())
    }
}
