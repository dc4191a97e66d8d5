//! `nlctrl`, the family that knows the others.
//!
//! ```
//! use accelwire_core::netlink::wire::{Attributes, control::Family};
//!
//! let mut family = Family::default();
//! (family.name, family.id) = ("iaf_ze".into(), 34);
//! let mut bytes = Vec::new();
//! family.encode(&mut bytes)?;
//! assert_eq!(Family::decode(Attributes::new(&bytes))?, family);
//! # Ok::<(), accelwire_core::netlink::wire::Error>(())
//! ```

use alloc::string::String;
use alloc::vec::Vec;

use super::{Attributes, Error, Writer, write_attributes};

/// The controller's name.
pub const NAME: &str = "nlctrl";
/// The controller's id, the only one that is the same everywhere. No family has a lower one.
pub const ID: u16 = 16;
/// The version of the controller's interface.
pub const VERSION: u8 = 2;
/// The command in a message that describes a [`Family`].
pub const NEW_FAMILY: u8 = 1;
/// The command in a notification that a family has gone.
pub const DELETE_FAMILY: u8 = 2;
/// The command that asks for one family by [`FAMILY_ID`] or [`FAMILY_NAME`], or dumps them all.
pub const GET_FAMILY: u8 = 3;
/// Attribute: a family's id, a `u16`.
pub const FAMILY_ID: u16 = 1;
/// Attribute: a family's name.
pub const FAMILY_NAME: u16 = 2;

const FAMILY_VERSION: u16 = 3;
const HEADER_SIZE: u16 = 4;
const MAX_ATTRIBUTE: u16 = 5;
const OPERATIONS: u16 = 6;
const GROUPS: u16 = 7;

const OPERATION_COMMAND: u16 = 1;
const OPERATION_FLAGS: u16 = 2;
const GROUP_NAME: u16 = 1;
const GROUP_ID: u16 = 2;

/// What the kernel says about a family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Family {
    /// Its name.
    pub name: String,
    /// The type of its messages. It changes whenever its module is loaded again.
    pub id: u16,
    /// The version of its interface.
    pub version: u32,
    /// The bytes of its own header, between the generic header and the attributes.
    pub header_size: u32,
    /// Its highest attribute number.
    pub max_attribute: u32,
    /// Its commands.
    pub operations: Vec<Operation>,
    /// Its multicast groups.
    pub groups: Vec<Group>,
}

/// A command of a family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Operation {
    /// Its number.
    pub command: u32,
    /// The kernel's `GENL_*` bits.
    pub flags: u32,
}

/// A multicast group of a family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Group {
    /// Its name.
    pub name: String,
    /// The number to subscribe to.
    pub id: u32,
}

impl Family {
    /// Reads the attributes of a [`NEW_FAMILY`] message.
    pub fn decode(attributes: Attributes<'_>) -> Result<Self, Error> {
        let id = attributes.require(FAMILY_ID)?.u16()?;
        if id < ID {
            return Err(Error::Value { attribute: FAMILY_ID });
        }
        Ok(Self {
            name: attributes.require(FAMILY_NAME)?.text()?.into(),
            id,
            version: attributes.require(FAMILY_VERSION)?.u32()?,
            header_size: attributes.require(HEADER_SIZE)?.u32()?,
            max_attribute: attributes.require(MAX_ATTRIBUTE)?.u32()?,
            operations: read_list(&attributes, OPERATIONS, |item| {
                let command = item.require(OPERATION_COMMAND)?.u32()?;
                Ok(Operation { command, flags: item.require(OPERATION_FLAGS)?.u32()? })
            })?,
            groups: read_list(&attributes, GROUPS, |item| {
                let name = item.require(GROUP_NAME)?.text()?.into();
                Ok(Group { name, id: item.require(GROUP_ID)?.u32()? })
            })?,
        })
    }

    /// Appends the attributes as the kernel writes them.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        write_attributes(out, |w| {
            w.text(FAMILY_NAME, &self.name);
            w.u16(FAMILY_ID, self.id);
            w.u32(FAMILY_VERSION, self.version);
            w.u32(HEADER_SIZE, self.header_size);
            w.u32(MAX_ATTRIBUTE, self.max_attribute);
            write_list(w, OPERATIONS, &self.operations, |w, operation| {
                w.u32(OPERATION_COMMAND, operation.command);
                w.u32(OPERATION_FLAGS, operation.flags);
            });
            write_list(w, GROUPS, &self.groups, |w, group| {
                w.u32(GROUP_ID, group.id);
                w.text(GROUP_NAME, &group.name);
            });
        })
    }

    /// The family's entry for `command`, if it has that command.
    pub fn operation(&self, command: u8) -> Option<Operation> {
        self.operations.iter().copied().find(|operation| operation.command == command.into())
    }
}

impl Operation {
    const ADMIN: u32 = 0x01;
    pub(crate) const NAMESPACE_ADMIN: u32 = 0x10;

    /// Whether the command needs `CAP_NET_ADMIN`.
    pub fn is_privileged(&self) -> bool {
        self.flags & (Self::ADMIN | Self::NAMESPACE_ADMIN) != 0
    }
}

/// A list is a nest of nests, numbered by position from 1, none of them flagged as a nest.
fn read_list<T>(
    attributes: &Attributes<'_>,
    kind: u16,
    read: impl Fn(Attributes<'_>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let list = attributes.get(kind)?.unwrap_or_default();
    list.children().map(|item| read(item?.children())).collect()
}

fn write_list<T>(w: &mut Writer<'_>, kind: u16, items: &[T], write: impl Fn(&mut Writer<'_>, &T)) {
    if !items.is_empty() {
        let positions = (1..=u16::MAX).zip(items);
        w.record(kind, 0, |w| positions.for_each(|(n, item)| w.record(n, 0, |w| write(w, item))));
    }
}
