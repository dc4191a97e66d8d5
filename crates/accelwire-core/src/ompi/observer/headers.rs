//! Finds hellos and headers in a stream that is cut at arbitrary places.

use crate::ompi::wire::Error;
use crate::ompi::wire::ob1::{Frame, Header, Layout};

/// The start of a header whose rest has not come yet.
#[derive(Debug)]
pub(super) struct Partial {
    bytes: [u8; Frame::MAX_LEN],
    len: usize,
}

impl Partial {
    pub(super) const EMPTY: Self = Self { bytes: [0; Frame::MAX_LEN], len: 0 };

    /// Takes one header off the front of `input`, or keeps all of `input` if that is too short.
    #[inline]
    pub(super) fn take<T>(
        &mut self,
        input: &mut &[u8],
        decode: impl Fn(&[u8]) -> Result<Option<(T, usize)>, Error>,
    ) -> Result<Option<T>, Error> {
        let held = self.len;
        let added = input.len().min(Frame::MAX_LEN - held);
        if held > 0 {
            self.bytes[held..][..added].copy_from_slice(&input[..added]);
        }
        match decode(if held > 0 { &self.bytes[..held + added] } else { input })? {
            Some((header, used)) => {
                (*input, self.len) = (&input[used - held..], 0);
                Ok(Some(header))
            }
            None => {
                self.bytes[held..][..added].copy_from_slice(&input[..added]);
                (*input, self.len) = (&input[added..], held + added);
                Ok(None)
            }
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets what is held, and says how much that was.
    pub(super) fn clear(&mut self) -> u64 {
        core::mem::take(&mut self.len) as u64
    }
}

/// Whether `bytes` starts with an ob1 header. One repeats its type, so other bytes seldom pass.
pub(super) fn starts_with_header(bytes: &[u8], layout: Layout) -> bool {
    let Ok(Some((frame, _))) = Frame::decode(bytes, layout) else { return false };
    !matches!(frame.header, Header::Other { .. } | Header::Goodbye)
}

/// Whether `bytes` starts with an ob1 frame and ends where one ends. A piece of some payload all
/// but never does, so this is where a stream can be picked up again.
pub(super) fn is_whole_frames(mut bytes: &[u8], layout: Layout) -> bool {
    while let Ok(Some((frame, used))) = Frame::decode(bytes, layout) {
        // These two are told by a single byte, which is too little to go by.
        if matches!(frame.header, Header::Other { .. } | Header::Goodbye) {
            return false;
        }
        match bytes[used..].get(frame.payload_len as usize..) {
            Some([]) => return true,
            Some(rest) => bytes = rest,
            None => return false,
        }
    }
    false
}
