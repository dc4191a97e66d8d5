//! The byte formats: today's [`ob1`] with its [`modex`] and [`shm`] keys, and the 2005 [`ptl`].
//!
//! Both are C structs written to a socket. Their padding holds leftover memory, so decoders ignore
//! it and encoders write zeros. A decoder gives `Ok(None)` while it needs more bytes. It reads
//! headers only: the payload follows in the stream, and is the caller's to place.
//!
//! ```
//! use accelwire_core::ompi::Tag;
//! use accelwire_core::ompi::wire::ob1::{Frame, Header, Layout};
//!
//! let stream = b"\x41\x01\0\0\x0f\0\0\0\x41\0\0\0\0\0\0\0\x38\x02\0\0\x02\0!";
//! let (frame, used) = Frame::decode(stream, Layout::LITTLE)?.expect("a whole header");
//! assert!(matches!(frame.header, Header::Match { envelope } if envelope.tag == Tag(568)));
//! assert_eq!(&stream[used..][..frame.payload_len as usize], b"!");
//! # Ok::<(), accelwire_core::ompi::wire::Error>(())
//! ```

mod fields;
pub mod modex;
pub mod ob1;
pub mod ptl;
pub mod shm;
mod tcp;

/// The order of the bytes in an integer field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum ByteOrder {
    /// Least significant first, as on x86-64 and Arm.
    Little,
    /// Most significant first: network order.
    Big,
}

impl ByteOrder {
    /// This machine's.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// Eight bytes that mean something only to the process that issued them. Others echo them.
///
/// Open MPI's are pointers, and it reuses them at once. They are never byte-swapped: the number
/// is the bytes read as little-endian, whatever the connection's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Handle(pub u64);

/// Bytes that no Open MPI process would send. The stream cannot be followed past them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An ob1 connection began with something other than a hello.
    #[error("the peer did not begin with Open MPI's hello, so it is some other program")]
    NotAHello,
    /// A frame's type is not one that is used over TCP.
    #[error("the peer sent a frame of unknown type {kind:#04x}; check the dialect and byte order")]
    #[non_exhaustive]
    UnknownType {
        /// The type byte.
        kind: u8,
    },
    /// An ob1 frame's size is less than its own header.
    #[error("the peer sent a frame of type {kind:#04x} that is too short, at {size} bytes")]
    #[non_exhaustive]
    ShortFrame {
        /// The ob1 type.
        kind: u8,
        /// The size that the frame states.
        size: u32,
    },
    /// The outer and inner headers of an ob1 frame do not fit together.
    #[error("the peer sent a header of type {inner:#04x} inside a frame of type {outer:#04x}")]
    #[non_exhaustive]
    WrongInnerType {
        /// The type that the frame announced.
        outer: u8,
        /// The type inside it.
        inner: u8,
    },
    /// An ob1 data frame has other than one descriptor, of the frame's own size.
    #[error("the peer sent a data frame that does not describe exactly one range of its own size")]
    BadDescriptor,
    /// A frame's payload goes past the end of its message, or past 2^64.
    #[error("the peer sent a fragment that ends beyond its message")]
    FragmentTooLong,
    /// A published address is cut short or of an unknown family.
    #[error("the peer published an address in a form other than that of Open MPI 4.1 or 5.0")]
    BadAddress,
}
