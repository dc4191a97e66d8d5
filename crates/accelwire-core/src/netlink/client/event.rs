//! What the client tells its user.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::{Error, RequestId};
use crate::netlink::wire::{Attributes, Generic, Message, control};
use crate::support::Len;

/// The kernel's number for a multicast group, as in `NETLINK_ADD_MEMBERSHIP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct GroupId(pub u32);

/// News about a request or a subscription. Without a subscription, only the first two come.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[non_exhaustive]
pub enum Event {
    /// A request has ended.
    #[non_exhaustive]
    Done {
        /// Which one.
        request: RequestId,
        /// Its buffer: on success the replies, for [`Messages`](crate::netlink::wire::Messages);
        /// otherwise as it was given.
        #[debug("{:?}", Len(buf))]
        buf: Vec<u8>,
        /// How it went.
        result: Result<(), Error>,
    },
    /// A request succeeded, but the kernel had a remark.
    #[non_exhaustive]
    Warning {
        /// Which one.
        request: RequestId,
        /// The remark.
        text: String,
    },
    /// The family has sent a message to a group that we subscribe to.
    #[non_exhaustive]
    Notification {
        /// The message.
        notification: Notification,
    },
    /// Some notifications before this are missing, so read the family's state again.
    /// The subscriptions stand.
    #[non_exhaustive]
    #[doc(alias = "Overrun", alias = "ENOBUFS")]
    NotificationsLost {
        /// Why.
        cause: Loss,
    },
    /// A subscription has ended by itself, as when the family came back without the group.
    #[non_exhaustive]
    Unsubscribed {
        /// The group's name.
        group: String,
        /// Why.
        error: Error,
    },
}

/// A message that a family sent to one of its multicast groups.
#[derive(Clone, Default, PartialEq, Eq, derive_more::Debug)]
#[non_exhaustive]
pub struct Notification {
    /// The group's name.
    pub group: String,
    /// What happened, by the family's own numbers.
    pub command: u8,
    /// The version of the family's interface.
    pub version: u8,
    /// The family's own header. Nearly every family has none.
    #[debug("{:?}", Len(header))]
    pub header: Vec<u8>,
    /// The attributes, encoded.
    #[debug("{:?}", Len(body))]
    pub body: Vec<u8>,
}

impl Notification {
    /// Walks the attributes.
    pub fn attributes(&self) -> Attributes<'_> {
        Attributes::new(&self.body)
    }

    pub(super) fn decode(group: &str, message: &Message<'_>, header_bytes: u32) -> Option<Self> {
        let generic = Generic::decode(message.payload).ok().filter(|_| message.kind >= control::ID);
        let Generic { command, version, body, .. } = generic?;
        let header = body.get(..usize::try_from(header_bytes).ok()?)?;
        let body = body.get(header.len().next_multiple_of(4)..).unwrap_or_default();
        Some(Self {
            group: group.into(),
            command,
            version,
            header: header.into(),
            body: body.into(),
        })
    }
}

/// Why notifications are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// They came faster than they were taken.
    Overrun,
    /// The family was registered again, and may have sent some before we had joined its groups.
    FamilyRegistered,
    /// One was malformed, or longer than [`max_datagram_bytes`](super::Config::max_datagram_bytes).
    Unreadable,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Overrun => "overrun",
            Self::FamilyRegistered => "family registered again",
            Self::Unreadable => "unreadable message",
        })
    }
}
