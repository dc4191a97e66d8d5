//! The bytes of single ob1 frames. Handles are plain numbers, and the context is the world's.

use accelwire_core::ompi::wire::ob1::{Envelope, Frame, Header, Hello, Layout};
use accelwire_core::ompi::wire::{ByteOrder, Handle};
use accelwire_core::ompi::{Context, Name, Rank, Tag};

/// A process's hello.
pub fn hello(job: u32, rank: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    Hello { name: Name { job, rank: Rank(rank) } }.encode(ByteOrder::Little, &mut bytes);
    bytes
}

/// Any frame, and then `payload`.
pub fn frame(header: Header, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame::new(header, payload.len() as u32).encode(Layout::LITTLE, &mut bytes);
    bytes.extend(payload);
    bytes
}

/// The envelope of message number `sequence`, whose tag is the same number.
pub fn envelope(sequence: u16) -> Envelope {
    Envelope { context: Context::WORLD, source: Rank(0), tag: Tag(sequence.into()), sequence }
}

/// A whole message.
pub fn eager(sequence: u16, payload: &[u8]) -> Vec<u8> {
    frame(Header::Match { envelope: envelope(sequence) }, payload)
}

/// The start of a message.
pub fn rendezvous(sequence: u16, send: u64, message_len: u64, leading: &[u8]) -> Vec<u8> {
    let (envelope, send) = (envelope(sequence), Handle(send));
    frame(Header::Rendezvous { envelope, flags: 0, message_len, send }, leading)
}

/// Asks for the rest as fragments.
pub fn ack(send: u64, receive: u64, offset: u64) -> Vec<u8> {
    let (send, receive) = (Handle(send), Handle(receive));
    frame(Header::Ack { flags: 0, send, receive, offset, size: 0 }, &[])
}

/// A fragment.
pub fn frag(send: u64, receive: u64, offset: u64, payload: &[u8]) -> Vec<u8> {
    frame(Header::Frag { offset, send: Handle(send), receive: Handle(receive) }, payload)
}

/// Asks for a range at `address`. The receiver's handle for the message is the sender's.
pub fn put(send: u64, transfer: u64, address: u64, range: std::ops::Range<u64>) -> Vec<u8> {
    let (send, transfer, address) = (Handle(send), Handle(transfer), Handle(address));
    let (offset, size) = (range.start, range.end - range.start);
    frame(Header::Put { flags: 0, send, transfer, receive: send, offset, address, size }, &[])
}

/// The data that a [`put`] asked for.
pub fn put_data(address: u64, payload: &[u8]) -> Vec<u8> {
    frame(Header::PutData { address: Handle(address) }, payload)
}

/// The end of a [`put`].
pub fn fin(transfer: u64, size: i64) -> Vec<u8> {
    frame(Header::Fin { size, transfer: Handle(transfer) }, &[])
}
