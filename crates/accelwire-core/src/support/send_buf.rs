//! The payload of a send, which stays where the caller put it until it has been written.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

use bytes::Bytes;

use super::{AnyVec, Element, bytes_as};

/// What a send reads. No kind is copied to get it there.
///
/// | Made by | When the send ends |
/// |---|---|
/// | Passing a `Vec<u8>` | It comes back |
/// | [`SendBuf::values`] | It comes back |
/// | [`SendBuf::shared`] | It is dropped, and an empty `Vec` comes back |
///
/// `Vec<u8>` is the only `Vec` that converts by itself, so that `vec![0; 8]` is eight bytes.
pub struct SendBuf<T = u8> {
    pub(crate) kind: SendKind,
    element: PhantomData<fn() -> T>,
}

pub(crate) enum SendKind {
    Owned(Vec<u8>),
    Values(AnyVec),
    Shared(Bytes),
}

impl SendBuf {
    /// Any owner of bytes: an `Arc<[u8]>`, a `Bytes`, a mapped file, a pool's guard.
    pub fn shared(owner: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { kind: SendKind::Shared(Bytes::from_owner(owner)), element: PhantomData }
    }
}

impl<T: Element> SendBuf<T> {
    /// Numbers, or values of any other [`Element`].
    pub fn values(values: Vec<T>) -> Self {
        let kind = AnyVec::unless_bytes(values).map_or_else(SendKind::Owned, SendKind::Values);
        Self { kind, element: PhantomData }
    }
}

impl<T> SendBuf<T> {
    /// What comes back when the send ends.
    #[inline]
    pub fn into_vec(self) -> Vec<T>
    where
        T: 'static,
    {
        match self.kind {
            SendKind::Owned(buf) => bytes_as(buf),
            SendKind::Values(values) => values.into_vec(),
            SendKind::Shared(_) => Vec::new(),
        }
    }

    /// Passes a [shared](SendBuf::shared) buffer through `wrap`, and leaves any other as it is. An
    /// adapter that holds a lock uses this to choose where the owner's `Drop` runs.
    pub fn wrap_shared<O>(self, wrap: impl FnOnce(SendBuf) -> O) -> Self
    where
        O: AsRef<[u8]> + Send + 'static,
    {
        let kind = match self.kind {
            kind @ SendKind::Shared(_) => {
                SendBuf::shared(wrap(SendBuf { kind, element: PhantomData })).kind
            }
            kind => kind,
        };
        Self { kind, element: PhantomData }
    }
}

impl From<Vec<u8>> for SendBuf {
    #[inline]
    fn from(buf: Vec<u8>) -> Self {
        Self { kind: SendKind::Owned(buf), element: PhantomData }
    }
}

impl Deref for SendKind {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(buf) => buf,
            Self::Values(values) => values.bytes(),
            Self::Shared(buf) => buf,
        }
    }
}

impl<T> Deref for SendBuf<T> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.kind
    }
}

impl<T> AsRef<[u8]> for SendBuf<T> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T> fmt::Debug for SendBuf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Len(self).fmt(f)
    }
}

/// Stands for a buffer in `Debug` output, since it can be megabytes long.
pub(crate) struct Len<'a>(pub(crate) &'a [u8]);

impl fmt::Debug for Len<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes]", self.0.len())
    }
}
