//! The sequence numbers between us and one peer, which count each communicator's messages.

use crate::ompi::{Context, Dialect, Envelope};
use crate::support::{KeyedMap, keyed_map};

/// A sequence number this far ahead cannot be told from one that is behind.
pub(super) const HALF_THE_SEQUENCE: u16 = 1 << 15;

/// A link is not read beyond half the sequence, so no wrap can explain a 0 that is this far ahead.
const TOO_FAR_FOR_A_WRAP: u16 = 3 << 14;

pub(super) struct Sequences {
    first: u16,
    world: Counters,
    others: KeyedMap<Context, Counters>,
}

#[derive(Clone, Copy)]
struct Counters {
    outgoing: u16,
    incoming: u16,
    /// The peer has set `mpi_assert_allow_overtaking`, and no longer numbers its messages.
    overtaking: bool,
}

impl Sequences {
    pub(super) fn new(dialect: Dialect, hash_key: u64) -> Self {
        let first = dialect.first_sequence();
        Self { first, world: Counters::new(first), others: keyed_map(hash_key) }
    }

    /// Gives `send` the number for a message of ours. It says whether it has used it, as we do.
    #[inline]
    pub(super) fn number(&mut self, to: Envelope, send: impl FnOnce(u16) -> bool) -> bool {
        let counters = self.counters_mut(to.context);
        // Under the hint, Open MPI 5.0 counts only the messages of collectives.
        let counts = !counters.overtaking || to.tag.0 < 0;
        let is_used = send(if counts { counters.outgoing } else { 0 });
        counters.outgoing = counters.outgoing.wrapping_add((counts && is_used).into());
        is_used
    }

    /// How far ahead of its turn a message is.
    #[inline]
    pub(super) fn ahead(&self, context: Context, sequence: u16) -> u16 {
        let counters = match context {
            Context::WORLD => self.world,
            _ => self.others.get(&context).copied().unwrap_or(Counters::new(self.first)),
        };
        if counters.overtaking { 0 } else { sequence.wrapping_sub(counters.incoming) }
    }

    /// Takes a 0 that is out of turn for the overtaking hint, unless another link could explain it.
    /// Nothing else on the wire shows the hint. The PTL, which counts from 0, had none.
    pub(super) fn detect_overtaking(&mut self, context: Context, has_other_links: bool) {
        let least = if has_other_links { TOO_FAR_FOR_A_WRAP } else { 1 };
        if self.first != 0 && self.ahead(context, 0) >= least {
            self.counters_mut(context).overtaking = true;
        }
    }

    #[inline]
    pub(super) fn expect(&mut self, context: Context, sequence: u16) {
        self.counters_mut(context).incoming = sequence;
    }

    pub(super) fn restart(&mut self, context: Context) {
        if context == Context::WORLD {
            self.world = Counters::new(self.first);
        }
        self.others.remove(&context);
    }

    #[inline]
    fn counters_mut(&mut self, context: Context) -> &mut Counters {
        match context {
            Context::WORLD => &mut self.world,
            _ => self.others.entry(context).or_insert(Counters::new(self.first)),
        }
    }
}

impl Counters {
    const fn new(first: u16) -> Self {
        Self { outgoing: first, incoming: first, overtaking: false }
    }
}
