//! The table of jobs. It brings each [`Job`] up to date as bytes pass, and forgets the oldest.

use alloc::collections::{BTreeMap, VecDeque};
use core::net::IpAddr;
use core::time::Duration;

use slab::Slab;

use super::counts::{Followed, position};
use super::job::Member;
use super::{Config, Job, LastSend, Message};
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
    /// Whether some link of an unknown job was not fed.
    lacks_link: bool,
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

    pub(super) fn note_hello(&mut self, name: Name, is_dial: bool, now: Time) {
        let new = || Entry {
            job: Job::new(name.job, now, self.lacks_link),
            open_hellos: 0,
            is_in_ended: false,
        };
        let slot = *self.by_id.entry(name.job).or_insert_with(|| self.slots.insert(new()));
        let Entry { job, open_hellos, .. } = &mut self.slots[slot];
        if *open_hellos == 0 && !job.channels.is_empty() && job.still_for(now) >= BETWEEN_RUNS {
            *job = Job::new(name.job, now, self.lacks_link);
        }
        *open_hellos += 1;
        let member = job.admit(name.rank);
        job.members[member].dials += u32::from(is_dial);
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
    pub(super) fn connect(&mut self, from: Name, to: Name, has_dialed: bool) -> Option<ChannelId> {
        let slot = *self.by_id.get(&from.job)?;
        let job = &mut self.slots[slot].job;
        let member = job.admit(from.rank);
        let dials = &mut job.members[member].dials;
        *dials = dials.saturating_sub(has_dialed.into());
        let may_have_raced = !has_dialed && *dials > 0;
        let channel = (from.job == to.job).then(|| job.connect(from.rank, to.rank))?;
        job.channels[channel].may_have_raced |= may_have_raced;
        Some(ChannelId { job: slot, channel })
    }

    /// A host has several addresses. Keeping the lowest that is not loopback gives all its ranks the
    /// same one.
    pub(super) fn locate(&mut self, name: Name, address: IpAddr) {
        let Some(member) = self.member_mut(name) else { return };
        let host = member.host.get_or_insert(address);
        if (address.is_loopback(), address) < (host.is_loopback(), *host) {
            *host = address;
        }
    }

    pub(super) fn member_mut(&mut self, name: Name) -> Option<&mut Member> {
        let job = self.get_mut(name.job)?;
        let member = job.admit(name.rank);
        Some(&mut job.members[member])
    }

    /// A link was not fed. With no `job`, it may be any job's.
    pub(super) fn note_missed_link(&mut self, job: Option<u32>) {
        if let Some(id) = job {
            self.get_mut(id).into_iter().for_each(|job| job.lacks_link = true);
        } else if !core::mem::replace(&mut self.lacks_link, true) {
            self.slots.iter_mut().for_each(|(_, entry)| entry.job.lacks_link = true);
        }
    }

    #[inline]
    pub(super) fn note_bytes(&mut self, id: ChannelId, now: Time, len: u64) {
        let job = &mut self.slots[id.job].job;
        job.last_bytes = job.last_bytes.max(now);
        let channel = &mut job.channels[id.channel];
        channel.traffic.stream_bytes = channel.traffic.stream_bytes.saturating_add(len);
        let sender = &mut job.members[channel.member];
        sender.last_bytes = now;
        if channel.may_have_raced && len > 0 {
            (channel.may_have_raced, sender.dials) = (false, sender.dials.saturating_sub(1));
        }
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

        let sender = &mut job.members[channel.member];
        sender.last_send = position(message);
        // The ranks of a communicator with an extended id share no context to count it under.
        let context = message.context.filter(|_| message.extended_id.is_none());
        let kind = context.and(Kind::of_tag(tag));
        let followed = kind.and_then(Followed::new);
        if followed.is_some() {
            sender.last_collective = position(message);
        } else {
            channel.direct.add(message);
            let uses = &mut job.tag_uses[usize::from(tag.0 as u8)];
            *uses = uses.saturating_add(1);
        }
        match context {
            Some(Context::WORLD) if followed.is_some() => {
                if kind == Some(Kind::NonBlocking) {
                    job.first_non_blocking_tag.get_or_insert(tag);
                }
                channel.counts_mut(Context::WORLD).add(message, followed);
            }
            Some(Context::WORLD) | None => {}
            Some(context) => {
                let counts = channel.counts_mut(context);
                counts.restart_if_reused(message);
                counts.add(message, followed);
            }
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
