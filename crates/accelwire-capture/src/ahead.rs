//! Reads a capture file on a second thread, which also finds each packet's headers. The caller's
//! thread is left with TCP and Open MPI. The buffers go round between the two, and are not copied.
//!
//! With long packets nearly all the work is the read itself, and waking a thread only adds to it.
//! So the reader moves to a thread where packets are short, and comes back where they are long.

use std::io::Read;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use accelwire_core::Time;

use crate::file::{Next, Reader, Record, Remarks};
use crate::tcp::Ordinary;
use crate::{Error, packet};

/// One for each thread, and two to even out their speeds. This is what bounds the memory.
const BATCHES: usize = 4;

/// Below this mean length, packets are short.
const SHORT_BYTES: usize = 4096;
/// How many reads in a row must speak for the other thread, so that a move is worth its cost.
const READS_BEFORE_A_MOVE: u32 = 16;

type FileReader = Box<Reader<Box<dyn Read + Send>>>;

pub(crate) enum Ahead {
    Here { reader: FileReader, streak: Streak },
    Away { full: Receiver<Batch>, spare: Sender<Batch>, thread: JoinHandle<Option<Return>> },
    Ended,
}

/// The reader, and whether its file may have more.
type Return = (FileReader, Result<bool, Error>);

/// Reads in a row that were on the wrong thread.
#[derive(Default)]
pub(crate) struct Streak(u32);

#[derive(Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    packets: Vec<Packet>,
}

/// A [`Record`] whose bytes are given by their place in a batch.
pub(crate) struct Packet {
    pub time: Time,
    link_type: u16,
    snapped: u32,
    bytes: Range<usize>,
    /// With the place of its payload.
    pub ordinary: Option<(Ordinary, Range<usize>)>,
}

impl Ahead {
    pub(crate) fn new(reader: FileReader) -> Self {
        Self::Here { reader, streak: Streak::default() }
    }

    /// Gives the packets of one read, each with the bytes that it lies in, and says whether there may
    /// be more.
    #[inline]
    pub(crate) fn read(
        &mut self,
        mut each: impl FnMut(&Packet, &[u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        match self {
            Self::Here { reader, streak } => {
                let (mut packets, mut bytes) = (0, 0);
                let next = reader.read(Time(u64::MAX), |record| {
                    (packets, bytes) = (packets + 1, bytes + record.bytes.len());
                    each(&Packet::new(record, record.bytes.as_ptr().addr()), record.bytes)
                })?;
                let more = !matches!(next, Next::End);
                if streak.calls_for_a_move(more && bytes < packets * SHORT_BYTES) {
                    self.leave();
                }
                Ok(more)
            }
            Self::Away { full, spare, .. } => {
                let Ok(batch) = full.recv() else { return self.come_back() };
                for packet in &batch.packets {
                    each(packet, &batch.bytes)?;
                }
                _ = spare.send(batch);
                Ok(true)
            }
            Self::Ended => Ok(false),
        }
    }

    /// Closes the file, and gives its remarks.
    pub(crate) fn close(&mut self) -> Remarks {
        _ = self.come_back();
        let remarks = match self {
            Self::Here { reader, .. } => reader.remarks(),
            _ => Remarks::default(),
        };
        *self = Self::Ended;
        remarks
    }

    /// If no thread can be had, the reader stays.
    fn leave(&mut self) {
        let ((fill, full), (spare, spares)) = (mpsc::channel(), mpsc::channel());
        let (give, given) = mpsc::channel::<FileReader>();
        let work = move || {
            let mut reader = given.recv().ok()?;
            let more = fill_batches(&mut reader, &spares, &fill);
            Some((reader, more))
        };
        let Ok(thread) = thread::Builder::new().name("capture".into()).spawn(work) else { return };
        (0..BATCHES).for_each(|_| _ = spare.send(Batch::default()));
        if let Self::Here { reader, .. } = mem::replace(self, Self::Away { full, spare, thread }) {
            _ = give.send(reader);
        }
    }

    /// Takes the reader back from its thread, and says whether the file may have more.
    fn come_back(&mut self) -> Result<bool, Error> {
        match mem::replace(self, Self::Ended) {
            Self::Away { full, spare, thread } => {
                // That stops a thread which has not stopped by itself.
                drop((full, spare));
                let returned = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
                let (reader, more) = returned.expect("the thread was given the reader");
                *self = Self::new(reader);
                more
            }
            here => {
                *self = here;
                Ok(true)
            }
        }
    }
}

impl Streak {
    fn calls_for_a_move(&mut self, is_on_wrong_thread: bool) -> bool {
        self.0 = if is_on_wrong_thread { self.0 + 1 } else { 0 };
        self.0 == READS_BEFORE_A_MOVE
    }
}

fn fill_batches(
    reader: &mut FileReader,
    spares: &Receiver<Batch>,
    fill: &Sender<Batch>,
) -> Result<bool, Error> {
    let mut streak = Streak::default();
    for mut batch in spares {
        batch.packets.clear();
        let more = reader.read_into(&mut batch.bytes, |record, start| {
            batch.packets.push(Packet::new(record, start));
        });
        let bytes = batch.packets.last().map_or(0, |last| last.bytes.end);
        let is_long = bytes >= batch.packets.len() * SHORT_BYTES;
        if fill.send(batch).is_err() || !more? {
            return Ok(false);
        }
        if streak.calls_for_a_move(is_long) {
            break;
        }
    }
    Ok(true)
}

impl Packet {
    /// `start` is the address of the buffer in which the record lies.
    #[inline(always)]
    fn new(record: &Record<'_>, start: usize) -> Self {
        let place = |part: &[u8]| {
            let offset = if part.is_empty() { 0 } else { part.as_ptr().addr() - start };
            offset..offset + part.len()
        };
        let ordinary = packet::segment(record)
            .ok()
            .and_then(|segment| Some((Ordinary::of(record, &segment)?, place(segment.payload))));
        let Record { time, link_type, snapped, bytes, .. } = *record;
        Self { time, link_type, snapped, bytes: place(bytes), ordinary }
    }

    pub(crate) fn record<'a>(&self, batch: &'a [u8]) -> Record<'a> {
        let Self { time, link_type, snapped, .. } = *self;
        Record { time, link_type, snapped, bytes: &batch[self.bytes.clone()], file: 0 }
    }
}
