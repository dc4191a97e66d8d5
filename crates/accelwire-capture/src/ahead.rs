//! Reads a capture file on a second thread, which also finds each packet's headers. The caller's
//! thread is left with TCP and Open MPI. The buffers go round between the two, and are not copied.

use std::io::Read;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use accelwire_core::Time;

use crate::file::{Reader, Record, Remarks};
use crate::tcp::Ordinary;
use crate::{Error, packet};

/// One for each thread, and two to even out their speeds. This is what bounds the memory.
const BATCHES: usize = 4;

pub(crate) struct Ahead {
    full: Receiver<Batch>,
    spare: Sender<Batch>,
    /// It gives how the file ended.
    thread: Option<JoinHandle<(Result<(), Error>, Remarks)>>,
    remarks: Remarks,
}

#[derive(Default)]
struct Batch {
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
    /// Also gives the time of the first packet.
    pub(crate) fn start(
        source: impl Read + Send + 'static,
        max_record_bytes: usize,
    ) -> Result<(Self, Option<Time>), Error> {
        let ((fill, full), (spare, spares)) = (mpsc::channel(), mpsc::channel());
        let (opened, first) = mpsc::channel();
        (0..BATCHES).for_each(|_| _ = spare.send(Batch::default()));
        let unreadable = |source| Error::Read { offset: 0, source };
        let work = move || {
            let mut reader = match accelwire_os::unpack(source) {
                Ok(source) => Reader::new(source, max_record_bytes),
                Err(error) => return (Err(unreadable(error)), Remarks::default()),
            };
            let ended = reader.first_time().and_then(|time| {
                _ = opened.send(time);
                fill_batches(&mut reader, &spares, &fill)
            });
            (ended, reader.remarks())
        };
        let thread =
            thread::Builder::new().name("capture".into()).spawn(work).map_err(unreadable)?;
        let mut ahead = Self { full, spare, thread: Some(thread), remarks: Remarks::default() };
        let first = first.recv().or_else(|_| ahead.join().map(|()| None))?;
        Ok((ahead, first))
    }

    /// Gives the packets of one batch, each with the batch's bytes, and says whether there may be more.
    #[inline]
    pub(crate) fn read(
        &mut self,
        mut each: impl FnMut(&Packet, &[u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let Ok(batch) = self.full.recv() else { return self.join().map(|()| false) };
        batch.packets.iter().try_for_each(|packet| each(packet, &batch.bytes))?;
        _ = self.spare.send(batch);
        Ok(true)
    }

    /// Closes the file, and gives its remarks if it was read to its end.
    pub(crate) fn close(&mut self) -> Remarks {
        let remarks = self.remarks;
        // The thread stops when it finds that no spare batch can come.
        self.spare = mpsc::channel().0;
        _ = self.join();
        remarks
    }

    fn join(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        let ended;
        (ended, self.remarks) =
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        ended
    }
}

fn fill_batches(
    reader: &mut Reader<impl Read>,
    spares: &Receiver<Batch>,
    fill: &Sender<Batch>,
) -> Result<(), Error> {
    for mut batch in spares {
        batch.packets.clear();
        let more = reader.read_into(&mut batch.bytes, |record, start| {
            batch.packets.push(Packet::new(record, start));
        });
        if fill.send(batch).is_err() || !more? {
            break;
        }
    }
    Ok(())
}

impl Packet {
    /// `start` is the address of the buffer in which the record lies.
    #[inline]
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
