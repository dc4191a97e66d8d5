//! Maps context numbers to extended ids (upstream's "exCID"). In 5.0, each process has its own number
//! for a communicator made from a group, and tells its peer with a CID header.

use alloc::collections::BTreeMap;

use crate::ompi::Context;
use crate::ompi::wire::ob1::{Envelope, ExtendedId};

/// Each entry holds at least one 16-bit context, which bounds their number.
#[derive(Debug, Default)]
pub(super) struct Communicators {
    by_id: BTreeMap<u128, Communicator>,
    by_context: [BTreeMap<Context, u128>; 2],
}

#[derive(Debug, Default)]
struct Communicator {
    contexts: [Option<Context>; 2],
    /// How many messages each process has sent since its last one with sequence number 1.
    since_first: [Option<u16>; 2],
}

pub(super) fn id_of(extended: ExtendedId) -> u128 {
    u128::from(extended.base) << 64 | u128::from(extended.sub)
}

impl Communicators {
    pub(super) fn announce(&mut self, sender: usize, extended: ExtendedId) -> u128 {
        let (id, context) = (id_of(extended), extended.context);
        if let Some(&freed) = self.by_context[sender].get(&context).filter(|&&old| old != id) {
            self.forget(freed);
        }
        if let Some(old) = self.by_id.entry(id).or_default().contexts[sender].replace(context) {
            self.by_context[sender].remove(&old);
        }
        self.by_context[sender].insert(context, id);
        id
    }

    #[inline]
    pub(super) fn resolve(
        &mut self,
        sender: usize,
        envelope: Envelope,
        prefix: Option<ExtendedId>,
    ) -> Option<u128> {
        let id = match prefix {
            Some(extended) => self.announce(sender, extended),
            None => *self.by_context[1 - sender].get(&envelope.context)?,
        };
        let since_first = &mut self.by_id.get_mut(&id)?.since_first[sender];
        if envelope.sequence != 1 {
            *since_first = since_first.map(|count| count.saturating_add(1));
        } else if since_first.replace(0).is_some_and(|count| count < 0x8000) && prefix.is_none() {
            // Too soon for a wrap: an ordinary communicator has taken over the freed context.
            self.forget(id);
            return None;
        }
        Some(id)
    }

    fn forget(&mut self, id: u128) {
        let contexts = self.by_id.remove(&id).unwrap_or_default().contexts;
        for (by_context, context) in self.by_context.iter_mut().zip(contexts) {
            if let Some(context) = context {
                by_context.remove(&context);
            }
        }
    }
}
