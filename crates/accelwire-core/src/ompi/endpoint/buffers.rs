//! The kinds of memory that a send reads and a receive fills.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use super::collectives::Loan;
use crate::SendBuf;
use crate::ompi::collective::Values;
use crate::support::{AnyVec, Element, Len, SendKind, bytes_as, set_len};

/// What a receive fills. A large message goes from the socket straight into any kind.
///
/// | Made by | Takes | When the receive ends |
/// |---|---|---|
/// | Passing a `Vec<u8>`, or [`RecvBuf::values`] | A message of up to its length | It comes back at that length, with the message at the front |
/// | [`RecvBuf::resizing`] | Any message | It comes back with exactly the message |
/// | [`RecvBuf::shared`] | A message of up to its length | It is dropped, and an empty `Vec` comes back |
///
/// `Vec<u8>` is the only `Vec` that converts by itself, so that `vec![0; 8]` is eight bytes.
pub struct RecvBuf<T = u8> {
    pub(super) memory: Memory,
    element: PhantomData<fn() -> T>,
}

pub(super) struct Memory {
    kind: Kind,
    /// It takes the length of the message that it matches.
    pub resizes: bool,
}

enum Kind {
    Bytes(Vec<u8>),
    Values(AnyVec),
    Shared(Box<dyn AsMut<[u8]> + Send + Sync>),
}

/// What a send reads.
pub(super) enum Payload {
    Caller(SendKind),
    Collective(Loan),
}

/// What a receive fills.
pub(super) enum Target {
    Caller(Memory),
    Collective(Loan),
    /// It only waits for a message, and leaves it.
    Probe,
}

impl RecvBuf {
    /// Memory that you can reach by other means, such as a slot of a pool.
    pub fn shared(owner: impl AsMut<[u8]> + Send + Sync + 'static) -> Self {
        Self::new(Kind::Shared(Box::new(owner)), false)
    }
}

impl<T: Element> RecvBuf<T> {
    /// Values of any [`Element`]. [`Status::count`](super::Status::count) says how many came.
    #[inline]
    pub fn values(values: Vec<T>) -> Self {
        Self::new(AnyVec::unless_bytes(values).map_or_else(Kind::Bytes, Kind::Values), false)
    }

    /// As many values as the message has, up to
    /// [`max_resized_bytes`](super::Config::max_resized_bytes). The memory of `values` is used if
    /// there is enough. A message that is not a whole number of them is left for another receive.
    #[inline]
    pub fn resizing(values: Vec<T>) -> Self {
        Self::new(Self::values(values).memory.kind, true)
    }
}

impl<T> RecvBuf<T> {
    /// For [`receive_now`](super::Endpoint::receive_now): the place of a message of `len` bytes, if
    /// that fits and needs no unpacking.
    #[inline]
    pub fn room_for(&mut self, len: usize) -> Option<&mut [u8]> {
        match &self.memory.kind {
            Kind::Values(values) if values.needs_packing() => None,
            _ => self.memory.room_for(len as u64, u64::MAX).get_mut(..len),
        }
    }

    /// What comes back when the receive ends.
    #[inline]
    pub fn into_vec(self) -> Vec<T>
    where
        T: 'static,
    {
        match self.memory.kind {
            Kind::Bytes(buf) => bytes_as(buf),
            Kind::Values(values) => values.into_vec(),
            Kind::Shared(_) => Vec::new(),
        }
    }

    /// As [`SendBuf::wrap_shared`].
    pub fn wrap_shared<O>(self, wrap: impl FnOnce(RecvBuf) -> O) -> Self
    where
        O: AsMut<[u8]> + Send + Sync + 'static,
    {
        match self.memory.kind {
            kind @ Kind::Shared(_) => {
                Self::new(Kind::Shared(Box::new(wrap(RecvBuf::new(kind, false)))), false)
            }
            kind => Self::new(kind, self.memory.resizes),
        }
    }

    #[inline]
    fn new(kind: Kind, resizes: bool) -> Self {
        Self { memory: Memory { kind, resizes }, element: PhantomData }
    }
}

impl From<Vec<u8>> for RecvBuf {
    #[inline]
    fn from(buf: Vec<u8>) -> Self {
        Self::new(Kind::Bytes(buf), false)
    }
}

impl<T> AsMut<[u8]> for RecvBuf<T> {
    fn as_mut(&mut self) -> &mut [u8] {
        self.memory.bytes()
    }
}

impl<T> fmt::Debug for RecvBuf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.memory.kind {
            Kind::Bytes(buf) => Len(buf).fmt(f),
            Kind::Values(values) => values.fmt(f),
            Kind::Shared(_) => f.write_str("[shared]"),
        }
    }
}

impl Memory {
    #[inline]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match &mut self.kind {
            Kind::Bytes(buf) => buf,
            Kind::Values(values) => values.bytes_mut(),
            Kind::Shared(owner) => (**owner).as_mut(),
        }
    }

    pub(super) fn element_size(&self) -> usize {
        if let Kind::Values(values) = &self.kind { values.element_size() } else { 1 }
    }

    /// The room for a message of `len` bytes. A buffer that resizes gets that length, or is left
    /// empty if that is uneven or more than `limit` or memory allows.
    #[inline]
    pub(super) fn room_for(&mut self, len: u64, limit: u64) -> &mut [u8] {
        if self.resizes {
            let size = self.element_size();
            let len = usize::try_from(len).ok().filter(|&n| len <= limit && n.is_multiple_of(size));
            if !len.is_some_and(|len| self.set_count(len / size.max(1))) {
                self.set_count(0);
            }
        }
        self.bytes()
    }

    /// Turns a message of `len` bytes into values, if they need that, and says whether it could.
    #[inline]
    pub(super) fn unpack(&mut self, len: usize) -> bool {
        if let Kind::Values(values) = &mut self.kind { values.unpack(len) } else { true }
    }

    /// The buffer for the event, if it is of bytes and holds all of a message of `len`.
    #[inline]
    pub(super) fn take_bytes(&mut self, len: u64) -> Option<Vec<u8>> {
        match &mut self.kind {
            Kind::Bytes(buf) => (len <= buf.len() as u64).then(|| core::mem::take(buf)),
            Kind::Shared(owner) => (len <= (**owner).as_mut().len() as u64).then(Vec::new),
            Kind::Values(_) => None,
        }
    }

    /// The buffer for the event that ends the receive.
    #[inline]
    pub(super) fn into_parts(self) -> (Vec<u8>, Values) {
        match self.kind {
            Kind::Bytes(buf) => (buf, Values::default()),
            Kind::Values(values) => (Vec::new(), Values::from_any(values)),
            Kind::Shared(_) => Default::default(),
        }
    }

    #[inline]
    fn set_count(&mut self, count: usize) -> bool {
        match &mut self.kind {
            Kind::Bytes(buf) => set_len(buf, count),
            Kind::Values(values) => values.set_len(count),
            Kind::Shared(_) => false,
        }
    }
}

impl Payload {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Caller(buf) => buf.len(),
            Self::Collective(loan) => loan.len,
        }
    }

    /// Replaces a shared buffer with a copy, which is dropped in the same way.
    pub(super) fn detach(&mut self) {
        if let Self::Caller(SendKind::Shared(buf)) = self {
            *self = Self::Caller(SendBuf::shared(buf.to_vec()).kind);
        }
    }
}

/// The buffer for the event that ends a send.
#[inline]
pub(super) fn into_parts(buf: SendKind) -> (Vec<u8>, Values) {
    match buf {
        SendKind::Owned(buf) => (buf, Values::default()),
        SendKind::Values(values) => (Vec::new(), Values::from_any(values)),
        SendKind::Shared(_) => Default::default(),
    }
}
