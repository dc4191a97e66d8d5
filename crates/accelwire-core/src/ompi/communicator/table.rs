//! One rank's communicators by context id, and the translation between their ranks and the world's.
//!
//! The rest of the endpoint knows peers only by their ranks in `MPI_COMM_WORLD`, and contexts only
//! by their ids on the wire.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::mem;

use super::{Communicator, Group};
use crate::ompi::collective::{self, Config, Han, Layer};
use crate::ompi::endpoint::{Cause, Error, Status};
use crate::ompi::{Context, Envelope, Pattern, Rank, Tag};

/// Open MPI keeps the ids below this for `MPI_COMM_WORLD`, `MPI_COMM_SELF` and `MPI_COMM_NULL`.
const FIRST_ID: u16 = 3;

/// `pml_max_contextid`. Ids lie below it, and a rank that has none left offers it.
pub(super) const NO_ID: u16 = u16::MAX;

/// Added to a [`Context`] each time that its id is used again.
const GENERATION: u32 = 1 << 16;

/// `MCA_COLL_BASE_TAG_NONBLOCKING_END`, at which those tags start again.
const LAST_NON_BLOCKING_TAG: Tag = Tag(-(i32::MAX / 2) + 1);

pub(in crate::ompi) struct Communicators {
    /// A freed one stays until its id is used again, to translate and to refuse.
    entries: Vec<Option<Box<Entry>>>,
    /// The ids for which we have voted, in agreements that are under way.
    reserved: BTreeSet<u16>,
    /// Those that are freed, and whose requests may not have ended.
    draining: Vec<Context>,
    /// No id below this is free.
    lowest_free: u16,
}

pub(in crate::ompi) struct Entry {
    pub handle: Communicator,
    pub group: Group,
    pub han: Option<Han>,
    /// The communicators that `han` has made behind it, which are freed with it.
    pub hidden: Vec<(Layer, Communicator)>,
    /// The slots of its blocking collective that is running, and of all that were started later.
    pub queue: VecDeque<u32>,
    /// How many of its collectives have not ended.
    pub unfinished: usize,
    /// What its collectives fail with, now that one has failed halfway.
    pub broken: Option<collective::Error>,
    /// The first member to have gone, in `MPI_COMM_WORLD`.
    pub lost: Option<(Rank, Cause)>,
    /// How many non-blocking tags it has taken, since they last started again.
    taken_tags: i32,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Live,
    Draining,
    Free,
}

impl Communicators {
    pub fn new(rank: Rank, size: u32, config: &Config) -> Self {
        let (entries, reserved, draining) = Default::default();
        let mut table = Self { entries, reserved, draining, lowest_free: FIRST_ID };
        table.add(Context::WORLD.id(), Group::world(size), rank, config);
        table
    }

    /// `rank` is ours in `group`.
    pub fn add(&mut self, id: u16, group: Group, rank: Rank, config: &Config) -> Communicator {
        let earlier = self.get(id.into()).map(|entry| entry.handle.context);
        let context = earlier.map_or(id.into(), |earlier| Context(earlier.0 + GENERATION));
        let handle = Communicator { context, rank, size: group.size() };
        let hosts = config.han.then(|| group.hosts(&config.hosts)).flatten();
        self.reserved.remove(&id);
        let index = usize::from(id);
        self.entries.resize_with(self.entries.len().max(index + 1), || None);
        self.entries[index] = Some(Box::new(Entry {
            handle,
            han: hosts.and_then(|hosts| Han::new(&hosts, rank)),
            hidden: Vec::new(),
            unfinished: 0,
            group,
            queue: VecDeque::new(),
            broken: None,
            lost: None,
            taken_tags: 0,
            state: State::Live,
        }));
        handle
    }

    /// The entry for a handle that the caller gave.
    #[inline]
    pub fn live(&mut self, handle: Communicator) -> Result<&mut Entry, collective::Error> {
        let entry =
            self.entries.get_mut(usize::from(handle.context.id())).and_then(Option::as_deref_mut);
        let entry = entry.filter(|entry| entry.handle == handle && entry.state == State::Live);
        entry.ok_or(collective::Error::Freed)
    }

    pub fn group(&self, handle: Communicator) -> Result<Group, collective::Error> {
        let entry = self.get(handle.context);
        let entry = entry.filter(|entry| entry.handle == handle && entry.state == State::Live);
        entry.map(|entry| entry.group.clone()).ok_or(collective::Error::Freed)
    }

    #[inline]
    pub fn get(&self, id: Context) -> Option<&Entry> {
        self.entries.get(usize::from(id.id()))?.as_deref()
    }

    /// The entry of a communicator that is in use.
    #[inline]
    pub fn entry(&mut self, id: Context) -> &mut Entry {
        self.entries[usize::from(id.id())].as_deref_mut().expect("entries are only ever replaced")
    }

    pub fn free(&mut self, handle: Communicator) -> Result<(), collective::Error> {
        let entry = self.live(handle)?;
        if handle.context == Context::WORLD {
            return Err(collective::Error::FreeingWorld);
        }
        entry.state = State::Draining;
        self.draining.push(handle.context.id().into());
        Ok(())
    }

    /// The freed communicators whose ids have not been [reclaimed](Self::reclaim).
    pub fn draining(&self) -> &[Context] {
        &self.draining
    }

    /// Makes their ids free, except for those that are `receiving` or have collectives under way.
    pub fn reclaim(&mut self, receiving: &BTreeSet<Context>) {
        for id in mem::take(&mut self.draining) {
            let entry = self.entry(id);
            if receiving.contains(&id) || entry.unfinished > 0 {
                self.draining.push(id);
            // Messages of a failed collective may still come, so its ids are never used again.
            } else if entry.broken.is_none() {
                let hidden = mem::take(&mut entry.hidden).into_iter();
                hidden.map(|(_, hidden)| hidden.context).chain([id]).for_each(|id| self.vacate(id));
            }
        }
    }

    /// The lowest free id from `start` on, or [`NO_ID`].
    pub(super) fn free_id_from(&mut self, start: u16) -> u16 {
        let search = |table: &Self, from| (from..NO_ID).find(|&id| table.is_free(id));
        self.lowest_free = search(self, self.lowest_free).unwrap_or(NO_ID);
        search(self, self.lowest_free.max(start)).unwrap_or(NO_ID)
    }

    /// Keeps an id from other agreements, and says whether it was free.
    pub(super) fn reserve(&mut self, id: u16) -> bool {
        self.is_free(id) && self.reserved.insert(id)
    }

    pub(super) fn release(&mut self, id: u16) {
        self.reserved.remove(&id);
        self.lowest_free = self.lowest_free.min(id);
    }

    /// The communicators of which a world rank is a member.
    pub fn with_member(&mut self, rank: Rank) -> impl Iterator<Item = &mut Entry> {
        let entries = self.entries.iter_mut().flatten().map(|entry| &mut **entry);
        entries.filter(move |entry| entry.group.own_rank(rank).is_some())
    }

    /// Gives a send its destination's world rank, and our own rank in its communicator. `None` means
    /// that its context is not one that we made, so ranks are the world's.
    pub fn destination(&self, to: Envelope) -> Result<Option<(Envelope, Rank)>, Error> {
        let Some(entry) = self.usable(to.context)? else { return Ok(None) };
        let (context, rank) = (to.context.id().into(), entry.world_rank(to.rank)?);
        Ok(Some((Envelope { context, rank, ..to }, entry.handle.rank)))
    }

    /// Gives a caller's pattern its source's world rank.
    #[inline]
    pub fn world_pattern(&self, pattern: Pattern) -> Result<Pattern, Error> {
        let Some(entry) = self.usable(pattern.context)? else { return Ok(pattern) };
        let source = pattern.source.map(|source| entry.world_rank(source)).transpose()?;
        Ok(Pattern { context: pattern.context.id().into(), source, ..pattern })
    }

    /// Gives the status of a receive or probe the source's rank in the communicator.
    #[inline]
    pub fn for_caller(&self, mut result: Result<Status, Error>) -> Result<Status, Error> {
        if let Some((envelope, entry)) = self.source_in(&mut result) {
            let (context, peer) = (entry.handle.context, envelope.rank);
            let rank = entry.group.own_rank(peer).ok_or(Error::NotAMember { peer, context })?;
            (envelope.context, envelope.rank) = (context, rank);
        }
        result
    }

    #[inline]
    fn source_in<'a>(
        &self,
        result: &'a mut Result<Status, Error>,
    ) -> Option<(&'a mut Envelope, &Entry)> {
        let (Ok(status)
        | Err(
            Error::Truncated { status, .. }
            | Error::TooLong { status }
            | Error::Uneven { status, .. }
            | Error::InvalidValue { status },
        )) = result
        else {
            return None;
        };
        let context = Some(status.envelope.context).filter(|&id| id != Context::WORLD)?;
        (status.envelope.rank != Rank::NULL).then_some((&mut status.envelope, self.get(context)?))
    }

    #[inline]
    fn usable(&self, context: Context) -> Result<Option<&Entry>, Error> {
        if context == Context::WORLD {
            return Ok(None);
        }
        match self.get(context) {
            Some(entry) if entry.state == State::Live && entry.handle.context == context => {
                Ok(Some(entry))
            }
            None if context.0 < GENERATION => Ok(None),
            _ => Err(Error::Freed { context }),
        }
    }

    /// Lets an id be used again, unless it has run out of generations.
    fn vacate(&mut self, id: Context) {
        let entry = self.entry(id);
        if entry.handle.context.0 <= u32::MAX - GENERATION {
            entry.state = State::Free;
            self.lowest_free = self.lowest_free.min(id.id());
        }
    }

    fn is_free(&self, id: u16) -> bool {
        (FIRST_ID..NO_ID).contains(&id)
            && self.get(id.into()).is_none_or(|entry| entry.state == State::Free)
            && !self.reserved.contains(&id)
    }
}

impl Entry {
    /// The tag of its next non-blocking collective.
    pub fn take_tag(&mut self, config: &Config) -> Tag {
        // No plan takes a tag unless the release is known.
        let first = config.release.first_non_blocking_tag().map_or(0, |tag| tag.0);
        if first - self.taken_tags <= LAST_NON_BLOCKING_TAG.0 {
            self.taken_tags = 0;
        }
        self.taken_tags += 1;
        Tag(first + 1 - self.taken_tags)
    }

    /// The communicator that carries a layer's messages, if it has been made.
    #[inline]
    pub fn carrier(&self, layer: Layer) -> Option<Communicator> {
        if layer == Layer::Own {
            return Some(self.handle);
        }
        self.hidden.iter().find(|hidden| hidden.0 == layer).map(|hidden| hidden.1)
    }

    fn world_rank(&self, rank: Rank) -> Result<Rank, Error> {
        let (context, size) = (self.handle.context, self.handle.size);
        self.group.world_rank(rank).ok_or(Error::NoSuchMember { rank, context, size })
    }
}
