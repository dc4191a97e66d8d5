//! How one connection began and ended. When it is over, this becomes a record for the findings.

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::wire::ob1::Hello;

use super::half::Half;
use super::key::Key;
use crate::findings::{Close, Dial, End, Link, Trouble};
use crate::packet::{IcmpError, Segment};

pub(super) struct History {
    opened: Time,
    /// The side that sent the SYN, or else the first packet.
    dialer: usize,
    last_syn: Option<Time>,
    /// Whether the dialer has gone beyond its SYN.
    is_established: bool,
    /// When each side sent its first byte.
    pub first_bytes: [Option<Time>; 2],
    /// The first FIN or reset, by which side.
    closed: Option<(usize, Close)>,
    /// Each side's own first.
    closes: [Option<Close>; 2],
    /// What stood in the way of each side's bytes at that time.
    troubles_at_close: [Option<Trouble>; 2],
    pub icmp: Option<IcmpError>,
    /// Whether the capture was taken on each side's host.
    pub is_watched: [bool; 2],
}

impl History {
    pub(super) fn new(from: usize, first: &Segment<'_>, now: Time) -> Self {
        let is_answer = first.syn && first.acknowledged.is_some();
        Self {
            opened: now,
            dialer: if is_answer { 1 - from } else { from },
            last_syn: None,
            is_established: false,
            first_bytes: [None; 2],
            closed: None,
            closes: [None; 2],
            troubles_at_close: [None; 2],
            icmp: None,
            is_watched: [false; 2],
        }
    }

    /// Call it before `halves` have taken the segment.
    #[inline]
    pub(super) fn note(
        &mut self,
        from: usize,
        segment: &Segment<'_>,
        now: Time,
        halves: &[Half; 2],
    ) {
        if segment.syn {
            self.last_syn = Some(now);
            return;
        }
        self.is_established |= from == self.dialer && !segment.reset;
        if segment.fin || segment.reset {
            let close = Close { time: now, is_reset: segment.reset };
            self.closes[from].get_or_insert(close);
            if self.closed.is_none() {
                self.closed = Some((from, close));
                self.troubles_at_close = halves.each_ref().map(Half::trouble);
            }
        } else if self.closed.is_some_and(|(by, close)| close.is_reset && by == from)
            && segment.len() > 0
        {
            // A third party sent that reset, and it did no harm.
            (self.closed, self.closes) = (None, [None; 2]);
        }
    }

    /// Whether it is established, and has seen no FIN or reset.
    pub(super) fn is_open(&self) -> bool {
        self.is_established && self.closed.is_none()
    }

    /// The record of a connection on which no byte passed, unless it was closed in good order.
    pub(super) fn dial(&self, key: Key) -> Option<Dial> {
        let is_idle =
            self.first_bytes == [None; 2] && !(self.is_established && self.closed.is_some());
        Some(Dial {
            from: key.address(self.dialer),
            to: key.address(1 - self.dialer),
            first_syn: self.opened,
            last_syn: self.last_syn.filter(|_| is_idle)?,
            is_established: self.is_established,
            was_reset: self.closed.is_some_and(|(by, _)| by != self.dialer),
            icmp: self.icmp,
        })
    }

    /// The record of a connection with a hello.
    pub(super) fn link(&self, key: Key, names: [Option<Name>; 2], halves: &[Half; 2]) -> Link {
        let end = |side: usize| {
            let half = &halves[side];
            End {
                address: key.address(side),
                name: names[side],
                hello: self.first_bytes[side],
                last_data: half.delivery.last_data,
                sent_frames: half.sent() > Hello::LEN as u64,
                is_acknowledged: half.is_acknowledged(),
                closed_first: self.closed.filter(|&(by, _)| by == side).map(|(_, close)| close),
                closed: self.closes[side],
                trouble: if self.closed.is_some() {
                    self.troubles_at_close[side]
                } else {
                    half.trouble()
                },
            }
        };
        Link {
            dialer: end(self.dialer),
            listener: end(1 - self.dialer),
            opened: self.opened,
            first_sequence: halves[self.dialer].origin,
            is_whole: halves.iter().all(|half| half.saw_packet && !half.had_gap),
            icmp: self.icmp,
        }
    }
}
