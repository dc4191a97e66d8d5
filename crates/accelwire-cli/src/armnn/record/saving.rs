//! Writes one runtime's stream to a file, and decodes it on the way to see what it holds.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Write};

use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::timeline::{Inference, Timeline};

use super::spool::Drain;
use crate::armnn::{playback, warnings};

#[derive(Default)]
pub struct Contents {
    pub bytes: u64,
    pub inferences: u64,
    pub has_finished_inference: bool,
    pub has_samples: bool,
    pub warnings: Vec<String>,
    pub may_have_run_out_of_buffers: bool,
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

/// Writes all of `stream`.
pub fn save(stream: Drain, file: File, may_close: bool, host: Host) -> io::Result<Contents> {
    let mut saving = Saving { stream, file, may_close, piece: Cursor::default(), written: Ok(0) };
    let (mut timeline, mut contents) = (playback::new_timeline(), Contents::default());
    // The session has told of any fault in the stream.
    _ = playback::play(&mut saving, host, |event| {
        if let Some(event) = event {
            contents.has_finished_inference |= finishes_inference(&mut timeline, &event);
            contents.has_samples |=
                matches!(event, Event::Capture { .. } | Event::JobCapture { .. });
        }
        Ok(())
    });
    io::copy(&mut saving, &mut io::sink())?;
    contents.has_finished_inference |= any_is_finished(timeline.finish());
    Ok(Contents {
        bytes: saving.written?,
        inferences: timeline.stats().inferences,
        warnings: warnings::of(&timeline),
        may_have_run_out_of_buffers: timeline.may_have_run_out_of_buffers(),
        ..contents
    })
}

/// Gives `timeline` the event, and says whether an inference has run to its end with it.
pub fn finishes_inference(timeline: &mut Timeline, event: &Event) -> bool {
    let Event::Timeline { packet, .. } = event else { return false };
    any_is_finished(timeline.push(packet.records()))
}

/// Takes them all, as the timeline works only while it is asked.
fn any_is_finished(inferences: impl Iterator<Item = Inference>) -> bool {
    inferences.filter(|inference| inference.duration_ns.is_some()).count() > 0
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
