//! The driver's result codes.

/// A result code other than success. It comes in an ordinary reply, not as a netlink error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Code 1.
    #[error("the driver had an internal error; see the kernel log")]
    Failure,
    /// Code 2.
    #[error("a call to the device's firmware failed; try again, and see the kernel log")]
    Mailbox,
    /// Code 3.
    #[error("the driver had no memory for the reply; try again")]
    NoMemory,
    /// Code 4.
    #[error("the reply is too large for the driver; ask for less at once")]
    MessageSize,
    /// Code 5. While a workload has fabric memory mapped, disabling gets this until it ends.
    #[error("the device is initialising, or a workload is using the fabric; try again later")]
    Again,
    /// Code 6.
    #[error("the driver speaks another version of the interface")]
    InterfaceVersion,
    /// Code 7.
    #[error("the request lacks a fabric id")]
    MissingFabricId,
    /// Code 8.
    #[error("the request lacks a subdevice index")]
    MissingSubdevice,
    /// Code 9.
    #[error("no device has this fabric id")]
    UnknownFabricId,
    /// Code 10. The driver also says this of a subdevice whose firmware is not running, which the
    /// client tells apart as [`NotReady`](crate::iaf::client::Error::NotReady).
    #[error("the device has no such subdevice")]
    SubdeviceRange,
    /// Code 11. A status request also gets it for a port that has no status yet.
    #[error("the subdevice has no such fabric port")]
    PortRange,
    /// Code 12.
    #[error("the request lacks a port number")]
    MissingPort,
    /// Code 13.
    #[error("the request lacks its message type")]
    MissingMessageType,
    /// Code 14.
    #[error("the message is not marked as a request")]
    NotARequest,
    /// A code that this library does not know.
    #[error("the driver refused with the unknown code {0}")]
    Other(u8),
}

byte_enum!(Refusal {
    Failure = 1,
    Mailbox = 2,
    NoMemory = 3,
    MessageSize = 4,
    Again = 5,
    InterfaceVersion = 6,
    MissingFabricId = 7,
    MissingSubdevice = 8,
    UnknownFabricId = 9,
    SubdeviceRange = 10,
    PortRange = 11,
    MissingPort = 12,
    MissingMessageType = 13,
    NotARequest = 14,
});

impl Refusal {
    /// Whether the same request could succeed later.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Mailbox | Self::NoMemory | Self::Again)
    }
}
