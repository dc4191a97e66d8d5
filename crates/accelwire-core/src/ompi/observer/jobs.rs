//! The table of jobs. It brings each [`Job`] up to date as bytes pass, and forgets the oldest.

use alloc::collections::{BTreeMap, VecDeque};
use core::net::IpAddr;
use core::time::Duration;

use slab::Slab;

use super::counts::position;
use super::{Config, Job, LastSend, Message, hang};
use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::{Context, Name};

/// A hello this long after a job's last link closed is from a new run under the same id.
const BETWEEN_RUNS: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Jobs {
    slots: Slab<Entry>,
    by_id: BTreeMap<u32, usize>,
    /// The slots of jobs whose links have all been closed at some time, the earliest first.
    ended: VecDeque<usize>,
}

#[derive(Debug)]
struct Entry {
    job: Job,
    /// Hellos on links that are still open. While there are any, the job keeps its slot.
    open_hellos: usize,
    is_in_ended: bool,
}

/// Where the sends of one direction of a link are recorded.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChannelId {
    job: usize,
    channel: usize,
}

impl Jobs {
    pub(super) fn get(&self, id: u32) -> Option<&Job> {
        self.by_id.get(&id).map(|&slot| &self.slots[slot].job)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Job> {
        self.by_id.values().map(|&slot| &self.slots[slot].job)
    }

    pub(super) fn note_hello(&mut self, name: Name, now: Time) {
        let new = || Entry { job: Job::new(name.job, now), open_hellos: 0, is_in_ended: false };
        let slot = *self.by_id.entry(name.job).or_insert_with(|| self.slots.insert(new()));
        let Entry { job, open_hellos, .. } = &mut self.slots[slot];
        if *open_hellos == 0 && !job.channels.is_empty() && job.still_for(now) >= BETWEEN_RUNS {
            *job = Job::new(name.job, now);
        }
        *open_hellos += 1;
        job.admit(name.rank);
    }

    /// A link on which `name` sent a hello has closed. It gives how many jobs that made us forget.
    pub(super) fn note_close(&mut self, name: Name, config: &Config) -> u64 {
        let Some(&slot) = self.by_id.get(&name.job) else { return 0 };
        let entry = &mut self.slots[slot];
        entry.open_hellos -= 1;
        if entry.open_hellos == 0 && !core::mem::replace(&mut entry.is_in_ended, true) {
            self.ended.push_back(slot);
        }
        let mut forgotten = 0;
        while self.ended.len() > config.max_ended_jobs
            && let Some(oldest) = self.ended.pop_front()
        {
            self.slots[oldest].is_in_ended = false;
            if self.slots[oldest].open_hellos == 0 {
                self.by_id.remove(&self.slots.remove(oldest).job.id);
                forgotten += 1;
            }
        }
        forgotten
    }

    /// Links between two jobs, as after `MPI_Comm_spawn`, belong to neither.
    pub(super) fn connect(&mut self, from: Name, to: Name) -> Option<ChannelId> {
        let job = *self.by_id.get(&from.job).filter(|_| from.job == to.job)?;
        Some(ChannelId { job, channel: self.slots[job].job.connect(from.rank, to.rank) })
    }

    /// A host has several addresses. Keeping the lowest that is not loopback gives all its ranks the
    /// same one.
    pub(super) fn locate(&mut self, name: Name, address: IpAddr) {
        let Some(job) = self.get_mut(name.job) else { return };
        let member = job.admit(name.rank);
        let host = job.members[member].host.get_or_insert(address);
        if (address.is_loopback(), address) < (host.is_loopback(), *host) {
            *host = address;
        }
    }

    /// Call it before the bytes are decoded, so that a pause which they end is seen as it was.
    #[inline]
    pub(super) fn note_bytes(&mut self, id: ChannelId, now: Time, len: u64) {
        let job = &mut self.slots[id.job].job;
        if now.0.saturating_sub(job.last_bytes.0) >= hang::PAUSE.as_nanos() as u64 {
            hang::note_pause(job, now);
        }
        job.last_bytes = job.last_bytes.max(now);
        let channel = &mut job.channels[id.channel];
        channel.traffic.stream_bytes = channel.traffic.stream_bytes.saturating_add(len);
        job.members[channel.member].last_bytes = now;
    }

    pub(super) fn note_missed_bytes(&mut self, id: ChannelId, len: u64) {
        let traffic = &mut self.slots[id.job].job.channels[id.channel].traffic;
        traffic.stream_bytes = traffic.stream_bytes.saturating_add(len);
    }

    #[inline]
    pub(super) fn note_send(&mut self, id: ChannelId, message: &Message) {
        let job = &mut self.slots[id.job].job;
        let channel = &mut job.channels[id.channel];
        let Message { tag, length, started: time, .. } = *message;
        channel.traffic.sends += 1;
        channel.traffic.bytes = channel.traffic.bytes.saturating_add(length);
        let peer = channel.traffic.destination;
        channel.last_send = Some((position(message), LastSend { peer, tag, length, time }));

        // The ranks of a communicator with an extended id share no context to count it under.
        let Some(context) = message.context.filter(|_| message.extended_id.is_none()) else {
            return;
        };
        if context != Context::WORLD || tag.0 < 0 {
            let sender = &mut job.members[channel.member];
            let counts = channel.counts_mut(context);
            if context != Context::WORLD {
                counts.restart_if_reused(message);
            } else if job.first_non_blocking_tag.is_none()
                && Kind::of_tag(tag) == Some(Kind::NonBlocking)
            {
                job.first_non_blocking_tag = Some(tag);
            }
            counts.add(message, &mut sender.last_sync);
        }
    }

    pub(super) fn note_one_sided(&mut self, id: ChannelId, len: u64) {
        self.slots[id.job].job.channels[id.channel].traffic.one_sided_bytes += len;
    }

    pub(super) fn note_goodbye(&mut self, id: ChannelId) {
        let job = &mut self.slots[id.job].job;
        job.members[job.channels[id.channel].member].said_goodbye = true;
    }

    /// A header that `name` sent or received may have been missed.
    pub(super) fn note_gap(&mut self, name: Name) {
        if let Some(job) = self.get_mut(name.job) {
            job.has_gap = true;
        }
    }

    /// `message` has completed, after its receiver kept it waiting for `waited`.
    pub(super) fn note_long_wait(&mut self, message: &Message, waited: Duration) {
        if let (Some(job), Some(to)) = (self.get_mut(message.source.job), message.destination) {
            job.habits.note_wait(&[to.rank], waited);
        }
    }

    pub(super) fn note_stall(&mut self, message: &Message, config: &Config) {
        if let Some(job) = self.get_mut(message.source.job)
            && job.stalled.len() < config.max_open_sends
            && message.destination.is_some_and(|to| to.job == job.id)
        {
            job.stalled.push(message.clone());
        }
    }

    fn get_mut(&mut self, id: u32) -> Option<&mut Job> {
        self.by_id.get(&id).map(|&slot| &mut self.slots[slot].job)
    }
}
