//! The input and output buffers of one connection, and what a failed socket call does to them.
//! The host and the device each have one.

use alloc::vec::Vec;

use super::framing::{Config, Framer};
use super::wire::ByteOrder;
use crate::support::{Outbox, check_offered};
use crate::{Failure, FailureKind, Operation};

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) framer: Framer,
    outbox: Outbox,
    can_write: bool,
    /// The first failure that was not simply the peer leaving.
    pub(super) failure: Option<Failure>,
    /// Output that was thrown away, because the connection could no longer take it.
    pub(super) unsent_bytes: u64,
}

impl Stream {
    pub(super) fn new(order: ByteOrder, config: Config) -> Self {
        let (framer, outbox) = (Framer::new(order, config), Outbox::default());
        Self { framer, outbox, can_write: true, failure: None, unsent_bytes: 0 }
    }

    pub(super) fn can_write(&self) -> bool {
        self.can_write
    }

    /// Queues what `encode` appends.
    pub(super) fn queue<T>(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let result = encode(self.outbox.tail());
        if !self.can_write {
            self.stop_writing();
        }
        result
    }

    /// Whether `poll` owes a `Write`.
    pub(super) fn announce(&mut self) -> bool {
        self.outbox.announce()
    }

    #[inline]
    pub(super) fn write_buf(&self) -> &[u8] {
        self.outbox.data()
    }

    #[track_caller]
    pub(super) fn write_done(&mut self, n: usize) {
        // A write that was under way when the output was thrown away may still be reported.
        let thrown_away = usize::try_from(self.unsent_bytes).unwrap_or(usize::MAX);
        check_offered("write_done", n, self.write_buf().len().max(thrown_away));
        self.outbox.advance(n);
    }

    pub(super) fn stop_writing(&mut self) {
        self.unsent_bytes += self.write_buf().len() as u64;
        (self.outbox, self.can_write) = (Outbox::default(), false);
    }

    /// After a failed write, what the peer had sent can still be read. Any other failure ends both
    /// directions.
    pub(super) fn failed(&mut self, failure: Failure) {
        self.stop_writing();
        if failure.operation != Operation::Write {
            self.framer.read_done(0);
        }
        // A peer that closes with our bytes unread resets the connection after its last data.
        if failure.kind != FailureKind::Reset {
            self.failure.get_or_insert(failure);
        }
    }
}

/// Implements [`Driven`](crate::Driven) with the machine's own methods.
macro_rules! driven {
    ($machine:ty, $step:ty) => {
        impl $crate::Driven for $machine {
            type Step = $step;
            type Channel = ();
            type Source = ();

            $crate::support::forward!(
                one_socket: poll, resume, read_buf, read_done, write_buf, write_done, failed
            );
        }
    };
}

pub(super) use driven;
