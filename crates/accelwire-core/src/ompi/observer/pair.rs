//! The state that all links between two processes share: open sends, sequence numbers and
//! communicators. It also decides whether an unfinished send stalled or was only partly seen.

use alloc::collections::BTreeMap;

use slab::Slab;

use super::communicators::Communicators;
use super::puts::Place;
use super::scope::Scope;
use super::sends::{FrameError, OpenSend, Sends};
use super::{Error, Link, Message, MessageId, Stage};
use crate::Time;
use crate::ompi::wire::ob1::{Envelope, ExtendedId, Frame, Header};
use crate::ompi::{Context, Name};

#[derive(Debug, Default)]
pub(super) struct Pairs {
    slots: Slab<Pair>,
    by_names: BTreeMap<[Name; 2], usize>,
    processes: BTreeMap<Name, Process>,
}

/// A process that has greeted on a link which is still open.
#[derive(Debug, Default)]
struct Process {
    open_links: usize,
    /// Whether it has used a link whose other end is unknown, and so may belong to any of its pairs.
    is_half_seen: bool,
}

/// One direction of a pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    slot: usize,
    /// Which of the pair's names sends.
    sender: usize,
}

#[derive(Debug, Default)]
struct Pair {
    /// The lower one first. The other arrays are by sender, in this order.
    names: [Name; 2],
    sends: [Sends; 2],
    world: [Sequence; 2],
    communicators: Communicators,
    open_links: usize,
    had_several_links: bool,
    had_gap: bool,
    /// The first send to begin after the latest frame that fitted none.
    after_orphans: Option<MessageId>,
}

/// Tells how many sequence numbers were skipped, in whatever order the rest came.
#[derive(Debug, Default)]
struct Sequence {
    highest: u64,
    seen: u64,
}

impl Pairs {
    /// Adds a link between `names`, and gives the route on which each of them sends.
    pub(super) fn join(&mut self, names: [Name; 2]) -> [Route; 2] {
        let first = usize::from(names[0] > names[1]);
        let names = [names[first], names[1 - first]];
        let new = || self.slots.insert(Pair { names, ..Pair::default() });
        let slot = *self.by_names.entry(names).or_insert_with(new);
        let pair = &mut self.slots[slot];
        pair.open_links += 1;
        pair.had_several_links |= pair.open_links > 1;

        [first, 1 - first].map(|sender| Route { slot, sender })
    }

    pub(super) fn leave(&mut self, route: Route, scope: &mut Scope<'_>) {
        let pair = &mut self.slots[route.slot];
        pair.open_links -= 1;
        if pair.open_links > 0 {
            return;
        }
        for sends in &pair.sends {
            let is_stalled = |open: &OpenSend| {
                open.may_have_stalled(pair.had_several_links)
                    && pair.saw_all_of(&open.message, &self.processes)
            };
            sends.report_all(is_stalled, scope);
        }
        if !pair.had_gap && pair.unseen_sends() > 0 {
            scope.stats.unseen_sends += pair.unseen_sends();
            scope.jobs.note_missed_link(Some(pair.names[0].job));
        }
        self.by_names.remove(&self.slots.remove(route.slot).names);
    }

    /// Any handle may have been answered or reused unseen, so none can be trusted.
    pub(super) fn lose(&mut self, route: Route, scope: &mut Scope<'_>) {
        let pair = &mut self.slots[route.slot];
        pair.had_gap = true;
        pair.sends.iter_mut().for_each(|sends| sends.give_up(scope));
    }

    pub(super) fn note_half_seen(&mut self, name: Name) {
        self.processes.entry(name).and_modify(|process| process.is_half_seen = true);
    }

    pub(super) fn note_hello(&mut self, name: Name) {
        self.processes.entry(name).or_default().open_links += 1;
    }

    pub(super) fn note_close(&mut self, name: Name) {
        if let Some(process) = self.processes.get_mut(&name) {
            process.open_links -= 1;
            if process.open_links == 0 {
                self.processes.remove(&name);
            }
        }
    }

    /// Whether it is certain that no frame of an unfinished `message` was missed.
    pub(super) fn saw_all_of(&self, route: Route, message: &Message) -> bool {
        self.slots[route.slot].saw_all_of(message, &self.processes)
    }

    #[inline]
    pub(super) fn sends(&mut self, route: Route) -> &mut Sends {
        &mut self.slots[route.slot].sends[route.sender]
    }

    /// Notes a message's first frame, and gives its communicator's extended id if that has one.
    #[inline(always)]
    pub(super) fn note_send(
        &mut self,
        route: Route,
        envelope: Envelope,
        prefix: Option<ExtendedId>,
    ) -> Option<u128> {
        let pair = &mut self.slots[route.slot];
        let id = pair.communicators.resolve(route.sender, envelope, prefix);
        // No other context is safe from reuse, which restarts the count unannounced.
        if id.is_none() && envelope.context == Context::WORLD {
            pair.world[route.sender].note(envelope.sequence);
        }
        id
    }

    /// Follows a frame that starts no message, and says where its payload belongs.
    pub(super) fn follow(
        &mut self,
        route: Route,
        link: Link,
        now: Time,
        frame: &Frame,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Place>, Error> {
        let pair = &mut self.slots[route.slot];
        let followed = match frame.header {
            Header::Cid { id } => {
                pair.communicators.announce(route.sender, id);
                Ok(None)
            }
            Header::Ack { .. } | Header::Put { .. } => {
                pair.sends[1 - route.sender].follow(link, now, frame, scope)
            }
            _ => pair.sends[route.sender].follow(link, now, frame, scope),
        };
        match followed {
            Ok(place) => Ok(place),
            Err(FrameError::TooManyPieces) => Err(Error::TooManyPieces),
            Err(FrameError::Orphan) => {
                pair.after_orphans = Some(MessageId(scope.stats.sends));
                scope.stats.dropped_orphan_frames += 1;
                Ok(None)
            }
        }
    }
}

impl Pair {
    fn saw_all_of(&self, message: &Message, processes: &BTreeMap<Name, Process>) -> bool {
        if self.names.iter().filter_map(|name| processes.get(name)).any(|found| found.is_half_seen)
        {
            return false;
        }
        if !self.had_gap {
            // Either of these shows that the pair has a link which was not fed.
            return self.after_orphans.is_none() && self.unseen_sends() == 0;
        }
        // The send began after the gap, which explains earlier orphans and skipped numbers. One link
        // keeps it in order with its answer, but a gap on one of several may be reported late.
        !self.had_several_links
            && message.stage == Stage::Unmatched
            && self.after_orphans <= Some(message.id)
    }

    fn unseen_sends(&self) -> u64 {
        self.world.iter().map(|world| world.highest.saturating_sub(world.seen)).sum()
    }
}

impl Sequence {
    #[inline]
    fn note(&mut self, sequence: u16) {
        self.seen += 1;
        let ahead = sequence.wrapping_sub(self.highest as u16);
        // Zero is also what a sender writes when it does not count.
        if ahead < 0x8000 && sequence != 0 {
            self.highest += u64::from(ahead);
        }
    }
}
