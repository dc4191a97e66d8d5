//! What Open MPI 4.1 and 5.0 send: the headers of the ob1 messaging layer.
//!
//! A transport (a "BTL") carries each with its payload. Over TCP, each direction of a connection is
//! one [`Hello`], then [`Frame`]s, each followed by its payload. See also [`shm`](super::shm).
//!
//! ```
//! use accelwire_core::ompi::wire::Handle;
//! use accelwire_core::ompi::wire::ob1::{Frame, Header, Layout};
//!
//! let frame = Frame::new(Header::Frag { offset: 9, send: Handle(1), receive: Handle(2) }, 100);
//! let mut bytes = Vec::new();
//! frame.encode(Layout::LITTLE, &mut bytes);
//! assert_eq!(Frame::decode(&bytes, Layout::LITTLE), Ok(Some((frame, 40))));
//! assert_eq!(Frame::decode(&bytes[..39], Layout::LITTLE), Ok(None));
//! ```

mod decode;
mod encode;

pub(in crate::ompi) use self::decode::{Decoded, decode_fragment, split_match};
pub(in crate::ompi) use self::encode::{Encoded, match_header};
pub use super::tcp::Hello;
pub(in crate::ompi) use super::tcp::{match_headers, whole_match};
use super::{ByteOrder, Handle};
use crate::ompi::{Context, Rank, Tag};

/// How a build of Open MPI lays out its headers. Nothing on the wire announces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Layout {
    /// That of the job's hosts.
    pub byte_order: ByteOrder,
    /// Whether [`Header::Match`] has 2 more bytes and [`Header::Rget`] 8, as in 5.0's debug builds.
    pub padded: bool,
}

/// All of a frame but its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Frame {
    /// What the frame is.
    pub header: Header,
    /// In 5.0, what precedes a `Match`, `Rendezvous` or `Rget` whose sender does not yet know the
    /// receiver's number for the communicator. The envelope's `context` then means nothing.
    pub extended: Option<ExtendedId>,
    /// How many bytes follow. With the headers, it must fit in 32 bits.
    pub payload_len: u32,
}

/// What a receive is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Envelope {
    /// The receiver's number for the communicator.
    pub context: Context,
    /// The sender's rank in that communicator.
    pub source: Rank,
    /// The message's tag.
    pub tag: Tag,
    /// Counts messages from 1 for each communicator, sender and receiver, and wraps.
    pub sequence: u16,
}

/// A 5.0 communicator for which each process has its own [`Context`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct ExtendedId {
    /// The first half of the id on which all agree.
    pub base: u64,
    /// Its second half.
    pub sub: u64,
    /// The sender's number for it, to be used in messages to the sender.
    pub context: Context,
    /// The sender's rank in it.
    pub source: Rank,
}

/// The kinds of frame. A `send` handle is the sender's, and the others are the receiver's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Header {
    /// A whole message, which is not answered.
    Match {
        /// Whom it is for.
        envelope: Envelope,
    },
    /// The start of a message, with none, some or all of it as payload. Once it is matched, the
    /// receiver answers with an `Ack`, a `Put` or both.
    Rendezvous {
        /// Whom it is for.
        envelope: Envelope,
        /// [`PIN`], [`CONTIGUOUS`] and others.
        flags: u8,
        /// The length of the whole message.
        message_len: u64,
        /// Names the message in the answer.
        send: Handle,
    },
    /// As `Rendezvous`, from a sender that offers its memory to be read. An `Ack` declines that.
    Rget {
        /// Whom it is for.
        envelope: Envelope,
        /// [`PIN`], [`CONTIGUOUS`] and others.
        flags: u8,
        /// The length of the whole message.
        message_len: u64,
        /// Names the message in the answer.
        send: Handle,
        /// Names the offer.
        transfer: Handle,
        /// Where the sender's data lies.
        address: Handle,
    },
    /// The message is matched, and the receiver wants a range of it as `Frag`s.
    Ack {
        /// [`NO_RDMA`] if no `Put` will follow.
        flags: u8,
        /// From the `Rendezvous`.
        send: Handle,
        /// Names the message in each `Frag`. To 5.0, zero says that the communicator is revoked.
        receive: Handle,
        /// Where the range starts.
        offset: u64,
        /// Its length. Zero means "to the end".
        size: u64,
    },
    /// A piece of a message.
    Frag {
        /// Where in the message the payload belongs.
        offset: u64,
        /// From the `Rendezvous`. The sender may have reused it by now.
        send: Handle,
        /// From the `Ack`.
        receive: Handle,
    },
    /// The receiver wants a range of the message as one `PutData` and a `Fin`.
    Put {
        /// [`PUT_WITHOUT_ACK`] or 0.
        flags: u8,
        /// From the `Rendezvous`.
        send: Handle,
        /// Names this request in the `Fin`.
        transfer: Handle,
        /// Names the message.
        receive: Handle,
        /// Where the range starts.
        offset: u64,
        /// Names this request in the `PutData`.
        address: Handle,
        /// The range's length.
        size: u64,
    },
    /// TCP's own PUT, whose payload is the range that a `Put` asked for.
    PutData {
        /// From the `Put`.
        address: Handle,
    },
    /// TCP's own GET. No release sends or serves it.
    GetData {
        /// From an `Rget`.
        address: Handle,
        /// How much to read.
        size: u64,
    },
    /// Follows a `PutData` on the same connection.
    Fin {
        /// How much was sent, or a negative error number.
        size: i64,
        /// From the `Put`.
        transfer: Handle,
    },
    /// In 5.0, tells a peer the sender's number for a communicator.
    Cid {
        /// The communicator.
        id: ExtendedId,
    },
    /// TCP's own FIN: the sender is closing this connection on purpose.
    Goodbye,
    /// A frame for some layer other than ob1. All of its body counts as payload.
    Other {
        /// The layer's number, outside `0x41..=0x4a`.
        tag: u8,
    },
}

/// The BTL tags with which 5.0 emulates RDMA for one-sided communication: transfers, atomic
/// operations, and their responses.
pub(in crate::ompi) const ONE_SIDED: core::ops::RangeInclusive<u8> = 0x10..=0x12;

/// In a `Rendezvous`: the sender's memory is ready for a `Put` of any size.
pub const PIN: u8 = 0x04;
/// In a `Rendezvous`: the sender's data is in one piece, so it can serve a `Put`.
pub const CONTIGUOUS: u8 = 0x08;
/// In an `Ack`: all that remains is to come as `Frag`s.
pub const NO_RDMA: u8 = 0x10;
/// The flags of a message's first `Put` if it had no `Ack`. Upstream stores a type number there.
pub const PUT_WITHOUT_ACK: u8 = ACK;

// The ob1 types, which also serve as the transport's tags.
pub(in crate::ompi) const MATCH: u8 = 0x41;
const RENDEZVOUS: u8 = 0x42;
const RGET: u8 = 0x43;
const ACK: u8 = 0x44;
const FRAG: u8 = 0x46;
const PUT: u8 = 0x48;
const FIN: u8 = 0x49;
const CID: u8 = 0x4a;

const CID_LEN: usize = 32;
/// Without padding.
pub(super) const MATCH_LEN: usize = 14;

impl Frame {
    /// The most bytes that [`decode`](Self::decode) needs.
    pub const MAX_LEN: usize = 96;

    /// A frame without an extended id.
    #[inline]
    pub fn new(header: Header, payload_len: u32) -> Self {
        Self { header, extended: None, payload_len }
    }
}

impl Layout {
    /// An ordinary build on x86-64 or Arm.
    pub const LITTLE: Self = Self { byte_order: ByteOrder::Little, padded: false };
    /// An ordinary build on this machine.
    pub const NATIVE: Self = Self { byte_order: ByteOrder::NATIVE, padded: false };

    #[inline]
    pub(in crate::ompi) fn match_len(self) -> usize {
        MATCH_LEN + 2 * usize::from(self.padded)
    }

    /// The length of an ob1 header, if Open MPI has one of that type.
    #[inline]
    fn header_len(self, kind: u8) -> Option<usize> {
        Some(match kind {
            MATCH => self.match_len(),
            RENDEZVOUS | FRAG => 32,
            RGET => self.rget_offset() + 16,
            ACK => 40,
            PUT => 56,
            FIN => 24,
            CID => CID_LEN,
            _ => return None,
        })
    }

    /// Where the fields start that an `Rget` has beyond a `Rendezvous`.
    fn rget_offset(self) -> usize {
        32 + 8 * usize::from(self.padded)
    }
}
