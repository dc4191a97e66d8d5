//! Translates the errors of system calls for the core.

use std::io;

use accelwire_core::{Failure, FailureKind, Operation};
use nix::errno::Errno;

/// Puts a system call's error into the terms of a machine's `failed`.
pub fn failure(operation: Operation, error: &io::Error) -> Failure {
    let kind = match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
        Errno::ECONNREFUSED => FailureKind::Refused,
        Errno::EHOSTUNREACH | Errno::ENETUNREACH | Errno::EHOSTDOWN | Errno::ENETDOWN => {
            FailureKind::Unreachable
        }
        Errno::ETIMEDOUT => FailureKind::TimedOut,
        Errno::ECONNRESET | Errno::ECONNABORTED | Errno::EPIPE => FailureKind::Reset,
        Errno::EMFILE | Errno::ENFILE => FailureKind::OutOfDescriptors,
        Errno::ENOBUFS | Errno::ENOMEM => FailureKind::OutOfBuffers,
        _ => FailureKind::Other,
    };
    Failure::new(operation, kind)
}
