//! Open MPI's shared-memory transport, `vader` in 4.1 and `sm` in 5.0, as rules over lent memory.
//!
//! Each rank of a host owns a segment, which all of them map. It writes what it sends into its own,
//! and tells the receiver through that rank's FIFO or a fast box. There is no hello. Between two of
//! our ranks there are also a goodbye, a doorbell, larger boxes and direct copies.
//!
//! Give the segments to [`Endpoint::share_memory`]. From then on `poll` reads and writes them, so
//! their links appear in no [`Step`](super::Step). `accelwire-shm` has an example.

mod config;
mod direct;
mod fast_box;
mod fifo;
mod input;
mod layout;
mod memory;
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod model;
mod output;
mod straight;
mod transport;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

pub use self::config::{Config, Neighbour};
pub(super) use self::direct::Offer;
use self::direct::Tickets;
use self::input::Reading;
use self::memory::Corrupt;
pub use self::memory::{Location, Memory};
pub(super) use self::output::Outlet;
use self::transport::{Farewell, Transport};
use super::encoder::Encoder;
use super::link::End;
use super::{Cause, Endpoint, Link};
use crate::Time;
use crate::ompi::wire::ob1::Layout;
use crate::ompi::{Dialect, Rank};

/// Where nothing can wake us, we look again after an eighth of the time that we have been idle.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// After a death, a push that stays half done for this long was the dead rank's.
const HALF_PUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The links to the other ranks of this host.
pub(super) struct Shared {
    transport: Transport,
    layout: Layout,
    single_copy: bool,
    /// By local index.
    locals: Vec<Local>,
    tickets: Tickets,
    all_ring: bool,
    /// The neighbours whose processes have ended. Their last fragments may still be in the FIFO.
    ended: Vec<u32>,
    /// Our FIFO is of no more use.
    is_broken: bool,
    /// `poll` looks once before each `Wait`, so that a flood cannot keep it from returning.
    has_looked: bool,
    is_asleep: bool,
    was_active: bool,
    last_active: Time,
}

#[derive(Default)]
struct Local {
    /// `None` once it is closed. We still return that neighbour's fragments, for which it may wait.
    link: Option<Link>,
    reading: Option<Reading>,
    /// How much we have copied of the message that we are fetching.
    fetched: usize,
}

impl Endpoint {
    /// Reaches the ranks of this host through `memory` from now on. `neighbours` is in the order of
    /// their local indexes, and includes this rank, whose segment is as [`Config::new_segment`] says.
    ///
    /// It is all or nothing: if one rank of the host cannot take part, none may call this.
    ///
    /// # Panics
    /// Unless the neighbours are different ranks of the job, of which none has been sent to or has
    /// connected, the segments are long enough, and the dialect is ob1.
    #[track_caller]
    pub fn share_memory(
        &mut self,
        memory: Arc<dyn Memory>,
        neighbours: &[Neighbour],
        config: Config,
    ) {
        let Dialect::Ob1(layout) = self.peers.dialect() else { panic!("only ob1 shares memory") };
        let own = neighbours.iter().position(|neighbour| neighbour.rank == self.name.rank);
        let own = own.expect("this rank is among the neighbours") as u32;
        assert!(self.links.shared.is_none(), "this rank shares memory already");
        let (limits, single_copy) = (config.limits(), config.single_copy);
        let transport = Transport::new(memory, neighbours, own, config);
        let (mut locals, mut all_ring) = (Vec::new(), true);
        for (index, &Neighbour { rank, is_ours, rings }) in (0..).zip(neighbours) {
            let link = (index != own).then(|| {
                let is_new = self.refusal(Some(rank)).is_none() && self.peers.get(rank).is_none();
                assert!(is_new && rank != self.name.rank, "rank {rank} cannot become a neighbour");
                all_ring &= rings;
                let link = self.links.open_local(rank, index);
                let encoder = Encoder::for_shared_memory(layout, limits);
                self.peers.add_link(rank, link).use_shared_memory(index, is_ours, encoder);
                link
            });
            locals.push(Local { link, ..Local::default() });
        }
        self.links.shared = Some(Box::new(Shared {
            transport,
            layout,
            single_copy,
            locals,
            tickets: Tickets::default(),
            all_ring,
            ended: Vec::new(),
            is_broken: false,
            has_looked: false,
            is_asleep: false,
            was_active: true,
            last_active: self.now,
        }));
    }

    /// Whether `poll` would find input or room in shared memory. It is cheap enough to spin on.
    #[inline]
    pub fn has_shared_news(&self) -> bool {
        self.links.shared.as_ref().is_some_and(|s| !s.is_broken && s.transport.has_news())
    }

    /// Call this between a `Step::Wait` and a sleep, if your memory [has a
    /// doorbell](Memory::has_doorbell). It asks our other ranks to ring until the next `poll`.
    ///
    /// It gives a further deadline: `now` if there is news already, or the time to look for input
    /// from real ranks, which never ring.
    pub fn doze(&mut self, now: Time) -> Option<Time> {
        let shared = self.links.shared.as_mut().filter(|shared| !shared.is_broken)?;
        shared.is_asleep = true;
        if !shared.transport.fall_asleep() {
            return Some(now);
        }
        (!shared.all_ring || !shared.ended.is_empty()).then(|| shared.next_look(now))
    }

    /// Reports that the process of a rank of this host has ended. Its messages are still received.
    pub fn process_ended(&mut self, rank: Rank) {
        let index = self.peers.get(rank).and_then(|peer| peer.local);
        if let (Some(shared), Some(index)) = (&mut self.links.shared, index) {
            shared.ended.push(index);
            (shared.was_active, shared.has_looked) = (true, false);
        }
    }

    /// Rings for what we have written, and looks for input. It says whether it has looked.
    #[inline]
    pub(super) fn look_at_shared_memory(&mut self) -> bool {
        let Some(shared) = &mut self.links.shared else { return false };
        shared.transport.ring();
        if mem::replace(&mut shared.has_looked, true) || shared.is_broken {
            return false;
        } else if mem::take(&mut shared.is_asleep) {
            shared.transport.wake_up();
        }
        if shared.transport.look().is_err() {
            self.lose_shared_memory();
        } else if !shared.ended.is_empty() {
            self.end_links_of_the_dead();
        }
        while let Some(shared) = self.links.shared.as_mut().filter(|shared| !shared.is_broken)
            && let Some(index) = shared.transport.next_ready()
        {
            shared.was_active = true;
            match shared.locals[index as usize].link {
                Some(link) => self.links.queue_read(link),
                None => self.mailbox.stats.dropped_late_bytes += shared.discard_input(index),
            }
        }
        true
    }

    /// For a `Step::Wait`.
    #[inline]
    pub(super) fn next_look_at_shared_memory(&mut self) -> Option<Time> {
        let shared = self.links.shared.as_mut().filter(|shared| !shared.is_broken)?;
        shared.has_looked = false;
        (!shared.transport.memory().has_doorbell()).then(|| shared.next_look(self.now))
    }

    #[cold]
    fn end_links_of_the_dead(&mut self) {
        let Some(shared) = &mut self.links.shared else { return };
        if !shared.transport.is_fifo_empty() {
            if shared.idle_time(self.now) >= HALF_PUSH_TIMEOUT {
                self.lose_shared_memory();
            }
            return;
        }
        let end = |index: u32| {
            let channel = &shared.transport.channels[index as usize];
            // A real rank has no goodbye, so as over TCP its death looks like its leaving.
            let has_died = channel.neighbour.is_ours && channel.farewell != Some(Farewell::Goodbye);
            Some((
                shared.locals[index as usize].link?,
                if has_died { End::Died } else { End::Closed },
            ))
        };
        let ends: Vec<_> = shared.ended.iter().copied().filter_map(end).collect();
        shared.ended.clear();
        for (link, end) in ends {
            self.links.state(link).end.get_or_insert(end);
            self.links.queue_read(link);
        }
    }

    /// Any rank of the host may have spoilt our FIFO, and none can reach us without it.
    #[cold]
    fn lose_shared_memory(&mut self) {
        let Some(shared) = &mut self.links.shared else { return };
        shared.is_broken = true;
        let open = shared.transport.channels.iter().zip(&shared.locals);
        let open = open.filter_map(|(channel, local)| local.link.and(Some(channel.neighbour.rank)));
        for rank in open.collect::<Vec<_>>() {
            let (connector, mut parts) = self.connecting();
            connector.fail_peer(rank, Cause::Corrupt, &mut parts);
        }
    }
}

impl Shared {
    /// Ends a link, and says whether all that we sent on it counts as delivered. What a live rank
    /// has mapped does, as what its kernel has acknowledged does over TCP.
    pub(super) fn close(&mut self, index: u32, cause: Cause) -> bool {
        let (transport, local) = (&mut self.transport, &mut self.locals[index as usize]);
        local.link = None;
        // A goodbye may be waiting there.
        transport.drain_fifo();
        let channel = &mut transport.channels[index as usize];
        channel.paused = false;
        let has_gone = channel.farewell.is_some() || transport.memory().has_ended(index);
        transport
            .say(index, if cause == Cause::Closed { Farewell::Goodbye } else { Farewell::Abort });
        transport.postpone(index);
        (cause == Cause::Closed && !has_gone) || transport.has_taken_all(index)
    }

    /// How many neighbours may have to be woken at the next `poll`.
    #[inline]
    pub(super) fn rings_owed(&self) -> usize {
        self.transport.rings_owed()
    }

    fn idle_time(&mut self, now: Time) -> Duration {
        if mem::take(&mut self.was_active) {
            self.last_active = now;
        }
        now.since(self.last_active)
    }

    fn next_look(&mut self, now: Time) -> Time {
        let nap = if self.transport.has_news() { Duration::ZERO } else { self.idle_time(now) / 8 };
        now + nap.clamp(SHORTEST_NAP, LONGEST_NAP)
    }
}

/// A thread that panics ends no process, so nothing else would tell the others.
impl Drop for Shared {
    fn drop(&mut self) {
        for index in
            (0..).zip(&self.locals).filter_map(|(index, local)| local.link.and(Some(index)))
        {
            self.transport.say(index, Farewell::Abort);
        }
        self.transport.ring();
    }
}

impl From<Corrupt> for Cause {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}
