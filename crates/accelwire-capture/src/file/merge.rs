//! Gives the packets of one or several files in order of time, as `mergecap` would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Read;

use accelwire_core::Time;

use super::{Next, Reader, Record, Remarks};
use crate::Error;

pub(crate) struct Merge<R> {
    /// A file that has been read to its end is closed.
    files: Vec<Option<Reader<R>>>,
    /// The files by the time of their next packet, or by a time before it.
    queue: BinaryHeap<Reverse<(Time, usize)>>,
    /// A fault in one file is kept until the others have been read.
    error: Option<Error>,
    remarks: Remarks,
}

impl<R: Read> Merge<R> {
    /// Each file comes with the time of its first packet.
    pub(crate) fn new(files: impl IntoIterator<Item = (Reader<R>, Time)>) -> Self {
        let numbered = files.into_iter().enumerate();
        let (files, queue) =
            numbered.map(|(index, (file, first))| (Some(file), Reverse((first, index)))).unzip();
        Self { files, queue, error: None, remarks: Remarks::default() }
    }

    /// Closes the files, and gives the remarks of those that were read to their end.
    pub(crate) fn close(&mut self) -> Remarks {
        self.files.clear();
        self.remarks
    }

    /// Reads one file if it must, gives packets until it would have to again, and says whether
    /// there may be more.
    pub(crate) fn read(
        &mut self,
        mut each: impl FnMut(&Record<'_>) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        while let Some(Reverse((time, index))) = self.queue.pop() {
            let Some(file) = &mut self.files[index] else { continue };
            let until = self.queue.peek().map_or(Time(u64::MAX), |next| next.0.0);
            match file.read(until, &mut each) {
                Ok(Next::Packet(time)) => self.queue.push(Reverse((time, index))),
                Ok(Next::Unread) => {
                    self.queue.push(Reverse((time, index)));
                    return Ok(true);
                }
                Err(error @ Error::TooManyConnections) => return Err(error),
                ended => {
                    self.remarks.add(file.remarks());
                    self.files[index] = None;
                    let is_alone = self.files.len() == 1;
                    let error = ended.err().map(|e| if is_alone { e } else { e.in_file(index) });
                    self.error = self.error.take().or(error);
                }
            }
        }
        self.error.take().map_or(Ok(false), Err)
    }
}
