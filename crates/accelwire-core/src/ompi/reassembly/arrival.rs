//! The start of a message, and our answer to it.

use alloc::vec::Vec;

use crate::ompi::wire::{ByteOrder, Handle, ob1, ptl};
use crate::ompi::{Dialect, Envelope};

/// A message whose header has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub(super) envelope: Envelope,
    pub(super) sequence: u16,
    pub(super) len: u64,
    pub(super) first_len: u64,
    pub(super) send: Handle,
    pub(super) flow: Flow,
    /// Of an RGET: the name of the offer, and where the sender's data lies. Otherwise zeros.
    pub(super) offer: [Handle; 2],
}

/// How the rest of a message comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// There is no rest, and the sender wants no answer.
    Eager,
    Fragments,
    Put,
}

/// A frame that the sender waits for. Write it to any of that sender's connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack(Encoding);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Ob1(ob1::Header, ob1::Layout),
    Ptl(ptl::Header, ByteOrder),
}

impl Arrival {
    /// What to match it by. The rank is the sender's own claim, within that communicator.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        self.envelope
    }

    /// Its place among the sender's messages in that communicator. Match them in this order, which
    /// over several connections is not that of arrival. It starts at 1 (in the PTL, 0) and wraps.
    #[inline]
    pub fn sequence(&self) -> u16 {
        self.sequence
    }

    /// The length of the whole message.
    #[inline]
    pub fn message_len(&self) -> u64 {
        self.len
    }

    /// How much of it follows the header. The rest waits for our [`Ack`].
    #[inline]
    pub fn first_len(&self) -> u64 {
        self.first_len
    }

    /// The sender's handle for it, if the sender waits for an answer.
    pub(in crate::ompi) fn waiting_send(&self) -> Option<Handle> {
        (self.flow != Flow::Eager).then_some(self.send)
    }
}

impl Ack {
    /// Appends it to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self.0 {
            Encoding::Ob1(header, layout) => ob1::Frame::new(header, 0).encode(layout, out),
            Encoding::Ptl(header, order) => header.encode(order, out),
        }
    }

    /// `None` in the PTL.
    pub(in crate::ompi) fn header(&self) -> Option<ob1::Header> {
        if let Encoding::Ob1(header, _) = self.0 { Some(header) } else { None }
    }

    /// Makes it ask for nothing below `end`.
    pub(super) fn skip_to(&mut self, end: u64) {
        if let Encoding::Ob1(ob1::Header::Ack { offset, .. }, _) = &mut self.0 {
            *offset = end;
        }
    }

    pub(super) fn accepting(dialect: Dialect, arrival: Arrival, flow: Flow, ours: Handle) -> Self {
        let Arrival { send, len, first_len: offset, .. } = arrival;
        let layout = match dialect {
            Dialect::Ob1(layout) => layout,
            Dialect::Ptl(order) => {
                let reply = ptl::Reply { send, receive: ours, address: Handle(0), size: len };
                return Self(Encoding::Ptl(ptl::Header::Ack(reply), order));
            }
        };
        let header = match flow {
            Flow::Put => ob1::Header::Put {
                flags: ob1::PUT_WITHOUT_ACK,
                send,
                transfer: ours,
                receive: ours,
                offset,
                address: ours,
                size: len,
            },
            _ => ob1::Header::Ack { flags: ob1::NO_RDMA, send, receive: ours, offset, size: 0 },
        };
        Self(Encoding::Ob1(header, layout))
    }

    /// What 5.0 answers in a revoked communicator, which is ob1's only refusal.
    pub(in crate::ompi) fn revoking(dialect: Dialect, send: Handle) -> Option<Self> {
        let Dialect::Ob1(layout) = dialect else { return None };
        let header = ob1::Header::Ack { flags: 0, send, receive: Handle(0), offset: 0, size: 0 };
        Some(Self(Encoding::Ob1(header, layout)))
    }

    pub(super) fn refusing(dialect: Dialect, arrival: Arrival) -> Option<Self> {
        let Dialect::Ptl(order) = dialect else { return None };
        let none = Handle(0);
        let reply = ptl::Reply { send: arrival.send, receive: none, address: none, size: 0 };
        (arrival.flow != Flow::Eager)
            .then_some(Self(Encoding::Ptl(ptl::Header::Nack(reply), order)))
    }
}
