//! One payload while its packets arrive.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::{Error, Payload};
use crate::Time;
use crate::cdi::wire::Metadata;
use crate::support::Ranges;

/// What keeping one early packet costs besides its bytes.
const PACKET_OVERHEAD: usize = 96;

/// A payload that has not been delivered.
///
/// Packets that come early are set aside rather than placed, so memory and time follow the bytes
/// that really arrive and not the offsets that a peer claims.
#[derive(Default)]
pub(super) struct Partial {
    /// The total size and the metadata, from the first packet.
    head: Option<(usize, Metadata)>,
    /// The first `filled` bytes are the payload's, as far as there is no hole. The rest are left
    /// from the buffer's last use, so that packets can be read into it without its being zeroed.
    data: Vec<u8>,
    filled: usize,
    /// The length of the second packet, which later ones are likely to have. 0 if they do not.
    stride: Option<usize>,
    early: BTreeMap<usize, Vec<u8>>,
    arrived: Ranges,
    /// What it counts for in the budget.
    pub(super) cost: usize,
    /// Why it will never be complete.
    pub(super) doomed: Option<Error>,
    /// When its first packet came, if the caller has said.
    pub(super) began: Option<Time>,
}

impl Partial {
    pub(super) fn doomed_by(error: Error) -> Self {
        Self { doomed: Some(error), ..Self::default() }
    }

    /// The memory that it holds, with the room that is reserved and not yet filled.
    pub(super) fn footprint(&self) -> usize {
        self.cost + (self.data.capacity() - self.filled)
    }

    /// The memory that it will hold when it is complete, as far as that is known.
    pub(super) fn claim(&self) -> usize {
        let size = self.head.as_ref().map_or(0, |(size, _)| *size);
        self.footprint() + size.saturating_sub(self.data.capacity())
    }

    pub(super) fn is_in_order(&self) -> bool {
        self.has_head() && self.early.is_empty()
    }

    pub(super) fn has_head(&self) -> bool {
        self.head.is_some()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.head.as_ref().is_some_and(|(size, _)| *size == self.filled)
    }

    /// Takes the first packet, whose `data` is within `size`. The payload is built in `buf`.
    pub(super) fn begin(
        &mut self,
        size: usize,
        metadata: Metadata,
        data: &[u8],
        buf: Vec<u8>,
    ) -> Result<(), Error> {
        if self.early.last_key_value().is_some_and(|(offset, data)| offset + data.len() > size) {
            *self = Self::doomed_by(Error::OutOfBounds);
            return Ok(());
        }
        self.mark_arrived(0, data)?;
        self.cost += metadata.extra.len();
        (self.head, self.data) = (Some((size, metadata)), buf);
        self.append(size, data);
        Ok(())
    }

    /// Takes any later packet.
    pub(super) fn place(&mut self, offset: usize, data: &[u8]) -> Result<(), Error> {
        let size = self.head.as_ref().map(|(size, _)| *size);
        if size.is_some_and(|size| offset + data.len() > size) {
            return Err(Error::OutOfBounds);
        }
        self.mark_arrived(offset, data)?;
        match size {
            _ if data.is_empty() => {}
            Some(size) if offset == self.filled => {
                self.stride.get_or_insert(data.len());
                self.append(size, data);
            }
            _ => {
                self.cost += PACKET_OVERHEAD;
                self.early.insert(offset, data.to_vec());
            }
        }
        Ok(())
    }

    /// Where the next `count` packets go if they come in order: their offset, their length and the
    /// place itself. It allocates nothing, so it may hold fewer.
    pub(super) fn next_place(&mut self, count: usize) -> Option<(usize, usize, &mut [u8])> {
        let stride = self.stride.filter(|&stride| stride > 0 && self.early.is_empty())?;
        let (size, _) = *self.head.as_ref()?;
        let room = self.data.capacity() - self.filled;
        let length = match size - self.filled {
            left if left <= room => left,
            _ => room - room % stride,
        };
        let end = self.filled + length.min(stride.saturating_mul(count));
        if self.data.len() < end {
            self.data.resize(end, 0);
        }
        Some((self.filled, stride, &mut self.data[self.filled..end]))
    }

    /// `length` bytes are in that place. Unless the packets were `regular`, it is offered no more.
    pub(super) fn placed(&mut self, length: usize, regular: bool) {
        let range = self.filled as u64..(self.filled + length) as u64;
        self.arrived.insert(range).expect("nothing beyond the filled bytes has arrived");
        self.filled += length;
        self.cost += length;
        if !regular {
            self.stride = Some(0);
        }
    }

    /// Gives the payload, or else its own error and its buffer.
    pub(super) fn finish(mut self, number: u64) -> Result<Payload, (Option<Error>, Vec<u8>)> {
        match self.head {
            Some((size, metadata)) if size == self.filled => {
                self.data.truncate(size);
                let (data, transfer_time) = (self.data, Duration::ZERO);
                Ok(Payload { number, metadata, data, stream: None, transfer_time, repeated: false })
            }
            _ => Err((self.doomed, self.data)),
        }
    }

    fn mark_arrived(&mut self, offset: usize, data: &[u8]) -> Result<(), Error> {
        let range = offset as u64..(offset + data.len()) as u64;
        self.arrived.insert(range).map_err(|_| Error::Duplicate)?;
        self.cost += data.len();
        Ok(())
    }

    /// Appends `data`, and the early packets that now follow on.
    fn append(&mut self, size: usize, data: &[u8]) {
        let needed = self.arrived.prefix() as usize;
        if needed > self.data.capacity() {
            self.data.truncate(self.filled);
            self.data.reserve_exact(needed.saturating_mul(2).min(size) - self.data.len());
        }
        self.fill(data);
        while let Some(next) = self.early.first_entry().filter(|next| *next.key() < needed) {
            let packet = next.remove();
            self.fill(&packet);
            self.cost -= PACKET_OVERHEAD;
        }
    }

    fn fill(&mut self, bytes: &[u8]) {
        match self.data.get_mut(self.filled..self.filled + bytes.len()) {
            Some(place) => place.copy_from_slice(bytes),
            None => {
                self.data.truncate(self.filled);
                self.data.extend_from_slice(bytes);
            }
        }
        self.filled += bytes.len();
    }
}

impl fmt::Debug for Partial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Partial({} bytes and {} early packets)", self.filled, self.early.len())
    }
}
