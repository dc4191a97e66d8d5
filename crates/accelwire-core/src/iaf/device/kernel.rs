//! The kernel's part, as in Linux 6.1: `nlctrl`, and what is refused before the driver sees it.
//! The texts are the kernel's, since clients may show or match them.

use alloc::vec;
use alloc::vec::Vec;

use super::Faults;
use crate::iaf::wire::numbers::{self, command};
use crate::iaf::wire::{FAMILY, VERSION};
use crate::netlink::wire::control::{self, Family, Operation};
use crate::netlink::wire::{Attribute, Generic, Message, errno, write_attributes};

/// The flags of an operation: it can be run, dumped, and has a policy.
const CAN_DO: u32 = 0x2;
const CAN_DUMP: u32 = 0x4;
const HAS_POLICY: u32 = 0x8;

/// A request's failure, and what an extended ACK says about it.
#[derive(Debug, Default)]
pub(super) struct Rejection {
    pub(super) errno: i32,
    pub(super) text: Option<&'static str>,
    pub(super) offset: Option<u32>,
    pub(super) policy: Option<Vec<u8>>,
}

impl Rejection {
    pub(super) fn plain(errno: i32) -> Self {
        Self { errno, ..Self::default() }
    }

    fn invalid(text: &'static str) -> Self {
        Self { text: Some(text), ..Self::plain(errno::EINVAL) }
    }
}

/// What an attribute must be.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    Integer { bytes: usize },
    Nest,
}

pub(super) fn is_dump(message: &Message<'_>) -> bool {
    message.flags & Message::DUMP == Message::DUMP
}

/// The checks that every family's requests get.
pub(super) fn check_header<'a>(message: &Message<'a>) -> Result<Generic<'a>, Rejection> {
    let generic = Generic::decode(message.payload).map_err(|_| Rejection::plain(errno::EINVAL))?;
    if generic.reserved != 0 {
        return Err(Rejection::invalid("genlmsghdr.reserved field is not 0"));
    }
    let dump = if is_dump(message) { Message::DUMP } else { 0 };
    if message.flags & !(Message::REQUEST | Message::ACK | Message::ECHO | dump) != 0 {
        return Err(Rejection::invalid("ambiguous or reserved bits set in nlmsg_flags"));
    }
    Ok(generic)
}

/// The checks of a request to `iaf_ze`.
pub(super) fn check_request<'a>(
    message: &Message<'a>,
    faults: &Faults,
) -> Result<Generic<'a>, Rejection> {
    let generic = check_header(message)?;
    let operation = operation(generic.command, faults);
    if operation.is_some_and(|operation| operation.is_privileged()) && faults.unprivileged {
        return Err(Rejection::plain(errno::EPERM));
    }
    if operation.is_none() || is_dump(message) {
        return Err(Rejection::plain(errno::EOPNOTSUPP));
    }
    let mut attributes = generic.attributes();
    loop {
        let offset = Message::HEADER_BYTES + message.payload.len() - attributes.as_bytes().len();
        let Some(attribute) = attributes.next() else { return Ok(generic) };
        let attribute =
            attribute.map_err(|_| Rejection::invalid("bytes leftover after parsing attributes"))?;
        check_attribute(generic.command, &attribute)
            .map_err(|rejection| Rejection { offset: offset.try_into().ok(), ..rejection })?;
    }
}

fn check_attribute(command: u8, attribute: &Attribute<'_>) -> Result<(), Rejection> {
    if !(1..=numbers::MAX_ATTRIBUTE).contains(&attribute.kind) {
        return Err(Rejection::invalid("Unknown attribute type"));
    }
    let policy = policy(command, attribute.kind);
    let policy = policy.ok_or_else(|| Rejection::invalid("Unsupported attribute"))?;
    let (errno, text) = match (policy, attribute.nested, attribute.payload.len()) {
        (Policy::Integer { bytes }, _, length) if length != bytes => {
            (errno::EINVAL, "invalid attribute length")
        }
        (Policy::Integer { .. }, true, _) => (errno::EINVAL, "NLA_F_NESTED not expected"),
        (Policy::Nest, false, _) => (errno::EINVAL, "NLA_F_NESTED is missing"),
        (Policy::Nest, true, 1..4) => (errno::ERANGE, "Attribute failed policy validation"),
        _ => return Ok(()),
    };
    Err(Rejection { errno, text: Some(text), offset: None, policy: Some(policy.describe()) })
}

fn policy(command: u8, attribute: u16) -> Option<Policy> {
    use numbers::{CONTEXT, FABRIC_ID, MESSAGE_TYPE, PORT, PORT_NUMBER, SUBDEVICE};
    // Each command takes the attributes of the simpler ones, and one more.
    let level = match command {
        command::DEVICES | command::SWEEP | command::GENERATION => 0,
        command::DEVICE_PROPERTIES => 1,
        command::SUBDEVICE_PROPERTIES | command::TRAP_COUNTS => 2,
        command::THROUGHPUT => 4,
        _ => 3,
    };
    match (attribute, level) {
        (MESSAGE_TYPE, _) | (SUBDEVICE, 2..) | (PORT_NUMBER, 3..) => {
            Some(Policy::Integer { bytes: 1 })
        }
        (FABRIC_ID, 1..) => Some(Policy::Integer { bytes: 4 }),
        (CONTEXT, _) => Some(Policy::Integer { bytes: 8 }),
        (PORT, 4) => Some(Policy::Nest),
        _ => None,
    }
}

impl Policy {
    /// As `NL_POLICY_TYPE_ATTR_*` attributes.
    fn describe(self) -> Vec<u8> {
        const TYPE: u16 = 1;
        const MIN_UNSIGNED: u16 = 4;
        const MAX_UNSIGNED: u16 = 5;
        const TYPE_U8: u32 = 2;
        const TYPE_NESTED: u32 = 13;
        let mut description = Vec::new();
        _ = write_attributes(&mut description, |w| match self {
            Self::Integer { bytes } => {
                w.u64(MIN_UNSIGNED, 0);
                w.u64(MAX_UNSIGNED, u64::MAX >> (64 - 8 * bytes));
                w.u32(TYPE, TYPE_U8 + bytes.ilog2());
            }
            Self::Nest => w.u32(TYPE, TYPE_NESTED),
        });
        description
    }
}

fn operation(number: u8, faults: &Faults) -> Option<Operation> {
    use command::*;
    let flags = match number {
        THROUGHPUT if faults.no_throughput_command => return None,
        ENABLE | DISABLE | USAGE_ENABLE | USAGE_DISABLE | BEACON_ENABLE | BEACON_DISABLE
        | SWEEP => Operation::NAMESPACE_ADMIN,
        DEVICES..=THROUGHPUT => 0,
        _ => return None,
    };
    Some(Operation { command: number.into(), flags: flags | CAN_DO | HAS_POLICY })
}

/// The families that a request to `nlctrl` asks about.
pub(super) fn look_up(
    message: &Message<'_>,
    family_id: u16,
    faults: &Faults,
) -> Result<Vec<Family>, Rejection> {
    let generic = check_header(message)?;
    if generic.command != control::GET_FAMILY {
        return Err(Rejection::plain(errno::EOPNOTSUPP));
    }
    let mut families = families(family_id, faults);
    if !is_dump(message) {
        let invalid = |_| Rejection::plain(errno::EINVAL);
        let attributes = generic.attributes();
        if let Some(name) = attributes.get(control::FAMILY_NAME).map_err(invalid)? {
            let name = name.text().map_err(invalid)?;
            families.retain(|family| family.name == name);
        } else {
            let id = attributes.require(control::FAMILY_ID).and_then(|id| id.u16());
            let id = id.map_err(invalid)?;
            families.retain(|family| family.id == id);
        }
    }
    if families.is_empty() { Err(Rejection::plain(errno::ENOENT)) } else { Ok(families) }
}

fn families(family_id: u16, faults: &Faults) -> Vec<Family> {
    let flags = CAN_DO | CAN_DUMP | HAS_POLICY;
    let controller = Family {
        name: control::NAME.into(),
        id: control::ID,
        version: control::VERSION.into(),
        operations: vec![Operation { command: control::GET_FAMILY.into(), flags }],
        ..Family::default()
    };
    let driver = Family {
        name: FAMILY.into(),
        id: family_id,
        version: VERSION.into(),
        max_attribute: numbers::MAX_ATTRIBUTE.into(),
        operations: (0..=command::THROUGHPUT).filter_map(|n| operation(n, faults)).collect(),
        ..Family::default()
    };
    if faults.unloaded { vec![controller] } else { vec![controller, driver] }
}
