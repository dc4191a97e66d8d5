//! What an observer remembers of one job: its ranks, their traffic, and enough to explain a hang.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::time::Duration;

use super::counts::{Count, Counts};
use super::{Ending, Finding, Message, hang};
use crate::Time;
use crate::ompi::{Context, Rank, Tag};

/// One run of `mpirun`. Its size goes by its ranks and communicators, not by its messages.
#[derive(Debug)]
pub struct Job {
    pub(super) id: u32,
    pub(super) started: Time,
    pub(super) last_bytes: Time,
    pub(super) members: Vec<Member>,
    pub(super) by_rank: BTreeMap<Rank, usize>,
    /// Two for each pair of ranks that has had a link.
    pub(super) channels: Vec<Channel>,
    /// By sender and receiver.
    pub(super) by_ends: BTreeMap<(Rank, Rank), usize>,
    pub(super) stalled: Vec<Message>,
    /// Whether a send may have passed unseen, so that the counts cannot be trusted.
    pub(super) has_gap: bool,
    /// The tag of the first non-blocking collective in `MPI_COMM_WORLD`, which differs by release.
    pub(super) first_non_blocking_tag: Option<Tag>,
    /// Whether a link that was not fed may be this job's.
    pub(super) lacks_link: bool,
    /// How often each tag has been used outside collectives, by its lowest byte. It saturates.
    pub(super) tag_uses: [u8; 256],
}

#[derive(Debug, Default)]
pub(super) struct Member {
    pub rank: Rank,
    pub host: Option<IpAddr>,
    pub said_goodbye: bool,
    /// When it last sent anything.
    pub last_bytes: Time,
    /// The position of its last message, and of its last in a collective that is followed.
    pub last_send: u64,
    pub last_collective: u64,
    /// Whether it has left bytes unread for as long as a wait must last.
    pub is_outside_mpi: bool,
    /// Its hellos that nobody has answered, and that have lost no dial race.
    pub dials: u32,
    /// Whether all that its host sends to other hosts, and gets from them, is fed.
    pub is_watched: bool,
}

/// All that one rank has sent to another, on any link.
#[derive(Debug)]
pub(super) struct Channel {
    pub traffic: Traffic,
    /// The sender's index in `members`, and the receiver's.
    pub member: usize,
    pub receiver: usize,
    /// Whether the sender answered a hello on it while it was dialing. If it now sends here, its own
    /// dial was for the same frame, and has lost the race.
    pub may_have_raced: bool,
    /// With its position in the order of all sends.
    pub last_send: Option<(u64, LastSend)>,
    /// The point-to-point messages, and those of collectives that are not followed.
    pub direct: Count,
    /// In order of context. A sorted list, as most channels have only one or two.
    pub counts: Vec<(Context, Counts)>,
}

/// The totals from one rank to another. They need only headers, so a short snap length will do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The sender.
    pub source: Rank,
    /// The receiver.
    pub destination: Rank,
    /// Sends whose first header was seen, whatever became of them.
    pub sends: u64,
    /// The sum of their lengths.
    pub bytes: u64,
    /// All bytes after the hellos, headers and gaps included.
    pub stream_bytes: u64,
    /// The bodies of one-sided frames, as from `MPI_Put` and `MPI_Get` in 5.0.
    pub one_sided_bytes: u64,
}

/// What one rank did last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: Rank,
    /// Its address, if [`locate`](super::Observer::locate) gave one.
    pub host: Option<IpAddr>,
    /// Its last send.
    pub sent: Option<LastSend>,
    /// The last send to it. The wire does not show whether a receive took a small message.
    pub received: Option<LastSend>,
    /// Whether it announced that it was closing, as 5.0 does in `MPI_Finalize`.
    pub said_goodbye: bool,
}

/// The last send from or to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LastSend {
    /// The world rank at the other end.
    pub peer: Rank,
    /// Negative for the messages of collectives.
    pub tag: Tag,
    /// The length of the payload.
    pub length: u64,
    /// When its first frame passed.
    pub time: Time,
}

impl Job {
    /// Open MPI's id for it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// When its first hello passed.
    pub fn started(&self) -> Time {
        self.started
    }

    /// 4 or 5, if it has made a communicator or called a non-blocking collective. Only the tags of
    /// those tell the releases apart.
    pub fn major_release(&self) -> Option<u16> {
        let tag = self.first_non_blocking_tag.filter(|_| !self.has_gap)?;
        // -27 up to 4.1.8, and -29 after. -33 up to 5.0.10, and -34 after.
        Some(if tag.0 > -33 { 4 } else { 5 })
    }

    /// For how long before `until` none of its ranks sent anything.
    pub fn still_for(&self, until: Time) -> Duration {
        until.since(self.last_bytes)
    }

    /// What each rank did last, in order of rank.
    pub fn activity(&self) -> Vec<Activity> {
        let mut latest = BTreeMap::new();
        for channel in &self.channels {
            let Some((position, send)) = channel.last_send else { continue };
            let Traffic { source, destination, .. } = channel.traffic;
            for (key, peer) in [((source, true), destination), ((destination, false), source)] {
                if latest.get(&key).is_none_or(|&(known, _)| known < position) {
                    latest.insert(key, (position, LastSend { peer, ..send }));
                }
            }
        }
        let last = |rank, is_sender| latest.get(&(rank, is_sender)).map(|&(_, send)| send);
        let members = self.by_rank.values().map(|&index| &self.members[index]);
        let activity = members.map(|&Member { rank, host, said_goodbye, .. }| Activity {
            rank,
            host,
            sent: last(rank, true),
            received: last(rank, false),
            said_goodbye,
        });
        activity.collect()
    }

    /// The totals of each direction that has had a link, in order of sender and receiver.
    pub fn traffic(&self) -> impl Iterator<Item = Traffic> {
        self.by_ends.values().map(|&index| self.channels[index].traffic)
    }

    /// Why the job hangs, as far as its messages show. A wait counts once it has lasted
    /// [`Finding::SHORTEST_WAIT`].
    ///
    /// The watch ended at `until`. Close the links first, as only that tells which sends stalled.
    pub fn findings(&self, until: Time, ending: Ending) -> Vec<Finding> {
        hang::diagnose(self, until, ending).into_iter().filter(|found| !found.is_suspect).collect()
    }

    /// As [`findings`](Self::findings), for a wait that was still too short when the watch ended. A
    /// healthy job has such waits too, so they matter only if this one hung.
    pub fn suspects(&self, until: Time, ending: Ending) -> Vec<Finding> {
        hang::diagnose(self, until, ending).into_iter().filter(|found| found.is_suspect).collect()
    }

    /// If there are signs that some of its traffic was not fed: which, and how to see it.
    pub fn out_of_view(&self) -> Option<String> {
        hang::out_of_view(self)
    }

    pub(super) fn new(id: u32, now: Time, lacks_link: bool) -> Self {
        let (members, by_rank, channels, by_ends, stalled) = Default::default();
        Self {
            id,
            started: now,
            last_bytes: now,
            members,
            by_rank,
            channels,
            by_ends,
            stalled,
            has_gap: false,
            first_non_blocking_tag: None,
            lacks_link,
            tag_uses: [0; 256],
        }
    }

    pub(super) fn member(&self, rank: Rank) -> Option<&Member> {
        self.by_rank.get(&rank).map(|&index| &self.members[index])
    }

    /// The index of a rank in `members`, where it is added if it is new.
    pub(super) fn admit(&mut self, rank: Rank) -> usize {
        *self.by_rank.entry(rank).or_insert_with(|| {
            self.members.push(Member { rank, ..Member::default() });
            self.members.len() - 1
        })
    }

    /// The index of a channel in `channels`, where it is added if it is new.
    pub(super) fn connect(&mut self, source: Rank, destination: Rank) -> usize {
        let (member, receiver) = (self.admit(source), self.admit(destination));
        *self.by_ends.entry((source, destination)).or_insert_with(|| {
            let traffic = Traffic { source, destination, ..Traffic::default() };
            let (may_have_raced, last_send, direct, counts) = Default::default();
            self.channels.push(Channel {
                traffic,
                member,
                receiver,
                may_have_raced,
                last_send,
                direct,
                counts,
            });
            self.channels.len() - 1
        })
    }
}

impl Channel {
    #[inline]
    pub(super) fn counts_mut(&mut self, context: Context) -> &mut Counts {
        let found = self.counts.binary_search_by_key(&context, |&(context, _)| context);
        let index = found.unwrap_or_else(|index| {
            self.counts.insert(index, (context, Counts::default()));
            index
        });
        &mut self.counts[index].1
    }
}
