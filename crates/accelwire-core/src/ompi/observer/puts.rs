//! Tracks PUT transfers. The receiver of a large message asks for byte ranges; each stays here until
//! the sender's `Fin` says that it was written.

use alloc::collections::BTreeMap;

use super::{Link, MessageId};
use crate::ompi::wire::Handle;

/// A position in a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub id: MessageId,
    pub offset: u64,
}

#[derive(Debug, Default)]
pub(super) struct Puts {
    /// Those whose data has not all begun, with their transfer handles.
    awaited: BTreeMap<Target, Handle>,
    by_transfer: BTreeMap<Handle, Put>,
    requests: u64,
}

/// Data names only an address, and several receives may share a buffer, as in benchmarks. Each
/// link serves its requests in order, so among equals the oldest of the same link comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    address: Handle,
    size: u64,
    link: u64,
    request: u64,
}

#[derive(Debug)]
struct Put {
    next: Place,
    remaining: u64,
}

impl Puts {
    /// Fails if `transfer` is still in use.
    pub(super) fn request(
        &mut self,
        link: Link,
        transfer: Handle,
        address: Handle,
        size: u64,
        place: Place,
    ) -> Option<()> {
        if self.by_transfer.contains_key(&transfer) {
            return None;
        }
        self.by_transfer.insert(transfer, Put { next: place, remaining: size });
        self.requests += 1;
        self.wait_for(
            Target { address, size, link: link.serial, request: self.requests },
            transfer,
        );
        Some(())
    }

    /// Where `len` bytes that are sent to `address` belong.
    pub(super) fn data(&mut self, link: Link, address: Handle, len: u64) -> Option<Place> {
        let first_from = |link| {
            let from = Target { address, size: len, link, request: 0 };
            self.awaited.range(from..).next().map(|(&target, &transfer)| (target, transfer))
        };
        let (target, transfer) = first_from(link.serial)
            .filter(|(found, _)| {
                (found.address, found.size, found.link) == (address, len, link.serial)
            })
            .or_else(|| first_from(0).filter(|(found, _)| found.address == address))?;
        self.awaited.remove(&target);
        let put = self.by_transfer.get_mut(&transfer)?;
        let place = put.next;
        put.next.offset += len;
        put.remaining -= len;
        let address = Handle(address.0.wrapping_add(len));
        self.wait_for(Target { address, size: target.size - len, ..target }, transfer);
        Some(place)
    }

    /// Ends a transfer whose data has all come, and names its message.
    pub(super) fn finish(&mut self, transfer: Handle) -> Option<MessageId> {
        self.by_transfer.get(&transfer).filter(|put| put.remaining == 0)?;
        self.by_transfer.remove(&transfer).map(|put| put.next.id)
    }

    fn wait_for(&mut self, target: Target, transfer: Handle) {
        if target.size > 0 {
            self.awaited.insert(target, transfer);
        }
    }
}
