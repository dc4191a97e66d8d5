//! A link's limits, and the frames that a sender writes to a TCP stream, in both dialects.

use alloc::vec::Vec;

use super::Config;
use crate::ompi::wire::{Handle, ob1, ptl};
use crate::ompi::{Dialect, Envelope, Rank};

/// Open MPI takes its largest header off the eager limit. This is 5.0's, which is above 4.1's.
const OB1_LARGEST_HEADER: usize = 80;
const OB1_FRAG_HEADER: usize = 32;
/// A frame's size must fit its 32-bit field.
const OB1_LARGEST_FRAME: usize = 1 << 30;
const PTL_EAGER_LEN: usize = 65_536;
/// The PTL has no limit. This one lets our replies pass between fragments.
const PTL_FRAGMENT_LEN: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Encoder {
    dialect: Dialect,
    use_put: bool,
    /// Only TCP has a frame for the data of a PUT.
    serves_put: bool,
    eager_len: usize,
    /// How much of a longer message goes with its header, if it is not offered as a PUT.
    rendezvous_len: usize,
    fragment_len: usize,
}

/// The start of a message.
pub(super) struct First {
    pub envelope: Envelope,
    pub source: Rank,
    pub sequence: u16,
    pub send: Handle,
    pub len: usize,
    pub wants_answer: bool,
}

impl Encoder {
    pub(super) fn new(config: &Config) -> Self {
        let (dialect, use_put) = (config.dialect, config.reassembly.use_put);
        let frame = config.max_send_size.min(OB1_LARGEST_FRAME);
        let (eager_len, rendezvous_len, fragment_len) = match dialect {
            Dialect::Ob1(_) => {
                let eager = config.eager_limit.min(frame).saturating_sub(OB1_LARGEST_HEADER);
                let fragment = frame.saturating_sub(OB1_FRAG_HEADER).max(1);
                (eager, eager.min(config.rndv_eager_limit), fragment)
            }
            Dialect::Ptl(_) => (PTL_EAGER_LEN, PTL_EAGER_LEN, PTL_FRAGMENT_LEN),
        };
        Self { dialect, use_put, serves_put: true, eager_len, rendezvous_len, fragment_len }
    }

    /// The limits include the headers.
    pub(super) fn for_shared_memory(layout: ob1::Layout, [eager, fragment]: [usize; 2]) -> Self {
        Self {
            dialect: Dialect::Ob1(layout),
            use_put: false,
            serves_put: false,
            eager_len: eager - OB1_LARGEST_HEADER,
            rendezvous_len: 0,
            fragment_len: fragment - OB1_FRAG_HEADER,
        }
    }

    pub(super) fn serves_put(self) -> bool {
        self.serves_put
    }

    /// The longest message that goes without waiting for its receive.
    #[inline]
    pub(super) fn eager_len(self) -> usize {
        self.eager_len
    }

    /// How much of a message goes with its header.
    #[inline]
    pub(super) fn first_len(self, len: usize) -> usize {
        match len {
            _ if len <= self.eager_len => len,
            _ if self.offers_put(len) => 0,
            _ => self.rendezvous_len,
        }
    }

    pub(super) fn fragment_len(self) -> usize {
        self.fragment_len
    }

    /// Appends the header of a message. [`first_len`](Self::first_len) bytes of it must follow.
    #[inline]
    pub(super) fn first(self, first: First, out: &mut Vec<u8>) {
        let First { envelope: Envelope { context, rank, tag }, sequence, send, len, .. } = first;
        let (source, first_len) = (first.source, self.first_len(len));
        let message_len = len as u64;
        match self.dialect {
            Dialect::Ob1(layout) => {
                let envelope = ob1::Envelope { context, source, tag, sequence };
                if first.wants_answer {
                    let put = self.offers_put(len);
                    let flags = if put { ob1::PIN | ob1::CONTIGUOUS } else { 0 };
                    let header = ob1::Header::Rendezvous { envelope, flags, message_len, send };
                    self.ob1(header, first_len, out);
                } else {
                    ob1::match_headers(envelope, first_len as u32, layout, out);
                }
            }
            Dialect::Ptl(order) => {
                let kind =
                    if first.wants_answer { ptl::Header::Match } else { ptl::Header::Rendezvous };
                let fields = ptl::First {
                    ack_wanted: first.wants_answer,
                    context,
                    source,
                    destination: rank,
                    tag,
                    message_len,
                    sequence,
                    payload_len: first_len as u64,
                    send,
                };
                kind(fields).encode(order, out);
            }
        }
    }

    /// Appends the header of a later fragment.
    pub(super) fn fragment(
        self,
        (send, receive): (Handle, Handle),
        offset: usize,
        len: usize,
        out: &mut Vec<u8>,
    ) {
        let offset = offset as u64;
        match self.dialect {
            Dialect::Ob1(_) => self.ob1(ob1::Header::Frag { offset, send, receive }, len, out),
            Dialect::Ptl(order) => {
                ptl::Header::Frag { payload_len: len as u64, offset, send, receive }
                    .encode(order, out);
            }
        }
    }

    pub(super) fn put_data(self, address: Handle, len: usize, out: &mut Vec<u8>) {
        self.ob1(ob1::Header::PutData { address }, len, out);
    }

    pub(super) fn put_done(self, transfer: Handle, len: usize, out: &mut Vec<u8>) {
        self.ob1(ob1::Header::Fin { size: len as i64, transfer }, 0, out);
    }

    #[inline]
    fn offers_put(self, len: usize) -> bool {
        len > self.eager_len && self.use_put && matches!(self.dialect, Dialect::Ob1(_))
    }

    /// Only an ob1 peer can ask for a PUT.
    fn ob1(self, header: ob1::Header, payload_len: usize, out: &mut Vec<u8>) {
        if let Dialect::Ob1(layout) = self.dialect {
            ob1::Frame::new(header, payload_len as u32).encode(layout, out);
        }
    }
}
