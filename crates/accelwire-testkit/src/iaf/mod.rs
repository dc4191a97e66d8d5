//! Recorded exchanges with the Xe Link driver, and a client joined to an emulator.

mod byte_order;
mod pair;
mod vectors;

pub use pair::Pair;
pub use vectors::{Exchange, Vector, client_vectors, number, raw_vectors, recorded_topology};

use accelwire_core::iaf::device::{Emulator, Step};
use accelwire_core::netlink::wire::{Generic, Message, Messages};
use accelwire_core::{Failure, FailureKind, Operation, Time};

/// Gives `emulator` a datagram from the port id `sender`, and returns the datagrams that answer it.
pub fn exchange(emulator: &mut Emulator, now: Time, sender: u32, datagram: &[u8]) -> Vec<Vec<u8>> {
    emulator.read_buf().expect("it was polled")[..datagram.len()].copy_from_slice(datagram);
    emulator.read_done(datagram.len(), sender);
    let mut answers = Vec::new();
    loop {
        match emulator.poll(now) {
            Step::Event(_) => {}
            Step::Write => {
                assert_eq!(emulator.write_to(), Some(sender));
                answers.push(emulator.write_buf().to_vec());
                emulator.write_done(emulator.write_buf().len());
            }
            Step::Wait(deadline) => {
                assert!(deadline.is_none_or(|deadline| deadline > now));
                return answers;
            }
        }
    }
}

/// The messages of a datagram that is known to be sound.
pub fn messages(datagram: &[u8]) -> Vec<Message<'_>> {
    Messages::new(datagram).collect::<Result<_, _>>().expect("the datagram is sound")
}

/// The generic part of a sound datagram's first message.
pub fn generic(datagram: &[u8]) -> Generic<'_> {
    Generic::decode(messages(datagram)[0].payload).expect("the message is a family's")
}

/// What a read gives after the socket has overflowed.
pub const OVERRUN: Failure = Failure::new(Operation::Read, FailureKind::OutOfBuffers);
/// What a write gives when the peer has gone.
pub const PEER_GONE: Failure = Failure::new(Operation::Write, FailureKind::Refused);
