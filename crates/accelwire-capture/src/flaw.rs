//! Flaws: why a readable capture does not show all of a job, and how to take a better one.

use accelwire_core::ompi::wire::ob1::Hello;
use accelwire_core::ompi::{Name, observer};

use crate::Stats;

/// A fault in how a capture was taken. Its text names the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// Packets were stored only in part.
    #[error(
        "the capture's snap length cut packets short at {len} bytes; capture again with \
         `tcpdump -s 0`"
    )]
    #[non_exhaustive]
    SnapLength {
        /// The shortest that a packet was cut to.
        len: u64,
    },
    /// TCP's numbers show bytes that are not in the file.
    #[error(
        "packets were dropped from the capture: {bytes} bytes of MPI traffic are missing; \
         capture again with a larger buffer, such as `tcpdump -B 524288`, and to a fast disk"
    )]
    #[non_exhaustive]
    DroppedPackets {
        /// How many.
        bytes: u64,
    },
    /// The file itself says that packets were dropped, so open sends may have been completed.
    #[error(
        "the capturing program dropped {packets} packets, so unfinished sends may not be stalled; \
         capture again with a larger buffer (`-B`)"
    )]
    #[non_exhaustive]
    ReportedDrops {
        /// How many, of any kind of traffic.
        packets: u64,
    },
    /// Segments waited for earlier ones until `max_reorder_bytes` was reached.
    #[error("a missing segment was given up before it could be resent; raise `max_reorder_bytes`")]
    ReorderLimit,
    /// Connections were seen from one end only.
    #[error(
        "only one direction was captured of {connections} of the connections, such as one from \
         {from}; capture both directions: no `src`, `dst` or `-Q` filter, and `-i any` if replies \
         take another interface"
    )]
    #[non_exhaustive]
    OneDirection {
        /// How many.
        connections: u64,
        /// The end that was seen of the first.
        from: Name,
    },
    /// Sends lack frames, or frames their sends, and no gap explains it.
    #[error(
        "a connection of the job is missing from the capture; if the job used several \
         interfaces, capture them all with `-i any`, or put the file in time order with `reordercap`"
    )]
    MissingLink,
    /// The observer could not follow a connection. Only the first such fault is kept.
    #[error("cannot follow what {from} sent: {error}")]
    #[non_exhaustive]
    Undecodable {
        /// The sender.
        from: Name,
        /// The fault.
        error: observer::Error,
    },
    /// Packets have no time stamps, or all the same.
    #[error(
        "the capture has no time stamps, so it cannot show how long a wait lasted; capture again with \
         `tcpdump -w`"
    )]
    NoTimes,
    /// No connection was found, and there are packets of a link type that is not supported.
    #[error("the capture's link type {link_type} is not supported; capture with `-i any`")]
    #[non_exhaustive]
    LinkType {
        /// Its `LINKTYPE_` number.
        link_type: u16,
    },
    /// No connection was found but those of a release whose hello lacks the words `OPAL-TCP-BTL`.
    #[error(
        "the capture is of an old Open MPI, such as 1.8: {connections} of its connections begin \
         with the short hello of those releases. Only Open MPI 4.1 and 5.0 can be read"
    )]
    #[non_exhaustive]
    OldRelease {
        /// How many.
        connections: u64,
    },
    /// No connection was found.
    #[error(
        "the capture has no Open MPI hello in it. Perhaps the job did not use TCP (run it with \
         `--mca pml ob1 --mca btl tcp,self`), or had connected before the capture began (start the \
         capture first), or its packets were filtered out or lie in a tunnel that cannot be read"
    )]
    NoHello,
}

/// What has been noticed that may amount to a [`Flaw`].
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// Of any TCP packet, or any whose headers are cut.
    pub shortest_snap: Option<u64>,
    pub unknown_link_type: Option<u16>,
    /// Of Open MPI's connections only.
    pub losses: Losses,
    pub reported_drops: u64,
    pub is_broken: bool,
    pub lacks_times: bool,
    pub old_connections: u64,
    pub one_direction: Option<(Name, u64)>,
    pub undecodable: Option<(Name, observer::Error)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Losses {
    pub shortest_snap: Option<u64>,
    pub dropped_bytes: u64,
    pub hit_reorder_limit: bool,
}

/// Room for a hello behind the longest usual link, IP and TCP headers.
const HELLO_PACKET_LEN: u64 = 22 + 40 + 60 + Hello::LEN as u64;

pub(crate) fn lower(shortest: &mut Option<u64>, len: u64) {
    *shortest = Some(shortest.map_or(len, |shortest| shortest.min(len)));
}

impl Losses {
    pub(crate) fn add(&mut self, other: Self) {
        other.shortest_snap.inspect(|&len| lower(&mut self.shortest_snap, len));
        self.dropped_bytes += other.dropped_bytes;
        self.hit_reorder_limit |= other.hit_reorder_limit;
    }
}

impl Evidence {
    pub(crate) fn flaws(&self, stats: &Stats) -> Vec<Flaw> {
        let Losses { shortest_snap, dropped_bytes: bytes, hit_reorder_limit } = self.losses;
        let dropped = (bytes > 0).then_some(Flaw::DroppedPackets { bytes });
        if stats.connections == 0 && self.old_connections > 0 {
            return vec![Flaw::OldRelease { connections: self.old_connections }];
        }
        if stats.connections == 0 {
            let snap = self.shortest_snap.filter(|&len| len < HELLO_PACKET_LEN);
            let snap = snap.map(|len| Flaw::SnapLength { len });
            let link_type = self.unknown_link_type.map(|link_type| Flaw::LinkType { link_type });
            // The hello may have been in the part of the file that is lost, or cannot be read.
            let is_all_read = !self.is_broken && link_type.is_none();
            let no_hello =
                (is_all_read || stats.dropped_late_connections > 0).then_some(Flaw::NoHello);
            return [snap, dropped, link_type, no_hello].into_iter().flatten().collect();
        }
        let packets = self.reported_drops;
        let flaws = [
            shortest_snap.map(|len| Flaw::SnapLength { len }),
            dropped,
            hit_reorder_limit.then_some(Flaw::ReorderLimit),
            (packets > 0).then_some(Flaw::ReportedDrops { packets }),
            self.one_direction.map(|(from, connections)| Flaw::OneDirection { connections, from }),
            self.undecodable.map(|(from, error)| Flaw::Undecodable { from, error }),
        ];
        let mut flaws: Vec<_> = flaws.into_iter().flatten().collect();
        let observer::Stats { dropped_orphan_frames, incomplete, revoked, .. } = stats.observer;
        if flaws.is_empty()
            && (dropped_orphan_frames > 0 || (incomplete > revoked && !self.is_broken))
        {
            flaws.push(Flaw::MissingLink);
        }
        flaws.extend(self.lacks_times.then_some(Flaw::NoTimes));
        flaws
    }
}
