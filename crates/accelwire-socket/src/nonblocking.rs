//! The socket calls that every protocol's adapter makes in the same way.

use std::io::{self, ErrorKind};

/// Makes a non-blocking call, again if a signal interrupts it. `None` means it would block.
#[inline]
pub(crate) fn attempt<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<Option<T>> {
    loop {
        match call() {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}
