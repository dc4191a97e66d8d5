//! A source of payloads, and the thread that reads it, so that a pipe that stalls does not stall the
//! connection.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use accelwire_core::cdi::media::playout::Cue;
use accelwire_core::cdi::media::{ProfileVersion, StreamId};
use accelwire_core::cdi::payload::{self, Cutter};
use accelwire_core::cdi::wire::{Layout, Metadata};
use anyhow::{Context, Result, ensure};

use super::input::Input;
use crate::cdi::files::data_lines;
use crate::cdi::pattern;
use crate::cdi::wake::Waker;
use crate::input::is_standard;

pub trait Source {
    /// The next payload, built in `buf` if that helps.
    fn next(&mut self, buf: Vec<u8>) -> Result<Option<Cue>>;
}

/// What the flags say to every source.
#[derive(Clone)]
pub struct Common {
    pub version: ProfileVersion,
    pub limits: payload::Config,
    pub count: Option<u64>,
    /// How long `count` frames last, once the video's rate is known. With no video it is `None`.
    pub length: Arc<OnceLock<Option<Duration>>>,
}

impl Common {
    pub fn check_size(&self, size: usize) -> Result<()> {
        Ok(Cutter::new(Layout::V2, self.limits).start(Metadata::default(), size)?)
    }

    /// With `--count`, this waits for the video's header.
    pub fn video_length(&self) -> Option<Duration> {
        self.count.and_then(|_| *self.length.wait())
    }
}

/// The main thread's end of a source.
pub enum Feed {
    Pattern { size: usize, next: u64, count: u64, spare: Vec<Vec<u8>> },
    File { name: String, cues: mpsc::Receiver<Result<Option<Cue>>>, spare: mpsc::Sender<Vec<u8>> },
}

impl Feed {
    /// Refuses a file whose header or length is wrong. A pipe shows that only later.
    pub fn start(
        path: &Path,
        waker: Waker,
        open: impl Fn(Input) -> Result<Box<dyn Source>> + Send + 'static,
    ) -> Result<Self> {
        let name =
            if is_standard(path) { "standard input".into() } else { path.display().to_string() };
        let (path, context) = (PathBuf::from(path), format!("cannot send {name}"));
        if !is_standard(&path) && !path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            Input::open(&path).and_then(&open).context(context.clone())?;
        }
        let ((give_cue, cues), (spare, buffers)) = (mpsc::sync_channel(1), mpsc::channel());
        thread::spawn(move || {
            let give = |piece| give_cue.send(piece).inspect(|()| waker.wake()).is_ok();
            let read = || {
                let mut source = open(Input::open(&path)?)?;
                while let Some(cue) = source.next(buffers.try_recv().unwrap_or_default())?
                    && give(Ok(Some(cue)))
                {}
                anyhow::Ok(None)
            };
            give(read().context(context));
        });
        Ok(Self::File { name, cues, spare })
    }

    /// The next payload or the end, if either is ready.
    pub fn try_next(&mut self) -> Option<Result<Option<Cue>>> {
        match self {
            Self::Pattern { next, count, .. } if next == count => Some(Ok(None)),
            Self::Pattern { size, next, spare, .. } => {
                let (metadata, data) =
                    pattern::payload(*next, *size, spare.pop().unwrap_or_default());
                *next += 1;
                Some(Ok(Some(Cue::new(metadata, None, data))))
            }
            Self::File { cues, .. } => cues.try_recv().ok(),
        }
    }

    pub fn recycle(&mut self, buf: Vec<u8>) {
        match self {
            Self::Pattern { spare, .. } => spare.push(buf),
            // Its thread is gone once the file has ended.
            Self::File { spare, .. } => _ = spare.send(buf),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Pattern { .. } => "test payloads",
            Self::File { name, .. } => name,
        }
    }
}

/// `--data`.
pub struct DataSource {
    lines: data_lines::Reader<Box<dyn BufRead>>,
    common: Common,
    /// Those of the video and the sound.
    taken_streams: Vec<StreamId>,
    number: u64,
}

impl DataSource {
    /// A file is read through first, so that a mistake in it stops nothing halfway.
    pub fn open(input: Input, common: &Common, taken: &[StreamId]) -> Result<Box<dyn Source>> {
        let new = |input: Input, common: Common| Self {
            lines: data_lines::Reader::new(
                input.reader,
                common.version,
                common.limits.max_payload_bytes,
            ),
            common,
            taken_streams: taken.into(),
            number: 0,
        };
        if input.length.is_some() {
            let mut trial =
                new(Input::open(&input.path)?, Common { count: None, ..common.clone() });
            while trial.next(Vec::new())?.is_some() {}
        }
        Ok(Box::new(new(input, common.clone())))
    }
}

impl Source for DataSource {
    fn next(&mut self, _: Vec<u8>) -> Result<Option<Cue>> {
        let length = self.common.video_length();
        if length.is_none() && self.common.count == Some(self.number) {
            return Ok(None);
        }
        let Some(cue) = self.lines.next()? else { return Ok(None) };
        let stream = cue.metadata.stream().unwrap_or_default();
        ensure!(
            !self.taken_streams.contains(&stream),
            "its stream {} is taken; choose others with --video-stream and --audio-stream",
            stream.0
        );
        self.common.check_size(cue.data.len())?;
        self.number += 1;
        Ok(Some(cue).filter(|cue| length.is_none() || cue.position < length))
    }
}
