//! One connection that is, or may yet prove to be, Open MPI's.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::{self, Event, Link, Observer, Side};
use accelwire_core::ompi::wire::ob1::Hello;

use super::half::Half;
use super::ignored::{Ignored, Kind};
use super::order::{Order, Sink};
use crate::file::Record;
use crate::flaw::{self, Evidence, Losses};
use crate::packet::Segment;

pub(super) type Emit<'a> = &'a mut dyn FnMut(Event<'_>);

const SIDES: [Side; 2] = [Side::A, Side::B];

pub(super) struct Connection {
    pub order: Order,
    /// Whether it has been counted as Open MPI's.
    pub recognised: bool,
    /// Whether it looked like Open MPI's before that.
    pub had_frame: bool,
    /// What it has been charged for the segments that it holds, and since which packet.
    pub charged: usize,
    pub waiting_since: Option<u64>,
    /// When it was reset or finished, unless data has followed a reset.
    pub ended_at: Option<Time>,
    pub end_is_queued: bool,
    link: Link,
    notes: Notes,
}

/// What has gone wrong with a connection.
#[derive(Default)]
struct Notes {
    losses: Losses,
    /// It becomes a loss only if no whole copy of the packet makes up for it.
    shortest_snap: Option<u64>,
    began_otherwise: bool,
    undecodable: Option<(usize, observer::Error)>,
}

/// Carries ordered data to the observer.
struct Feed<'a> {
    link: Link,
    notes: &'a mut Notes,
    observer: &'a mut Observer,
    emit: Emit<'a>,
}

impl Connection {
    pub(super) fn new(link: Link) -> Self {
        Self {
            order: Order::default(),
            recognised: false,
            had_frame: false,
            charged: 0,
            waiting_since: None,
            ended_at: None,
            end_is_queued: false,
            link,
            notes: Notes::default(),
        }
    }

    /// False means that the segment's data had all been seen before.
    #[inline]
    pub(super) fn push(
        &mut self,
        from: usize,
        record: &Record<'_>,
        segment: &Segment<'_>,
        timeout: Duration,
        observer: &mut Observer,
        emit: Emit<'_>,
    ) -> bool {
        if segment.snapped > 0 {
            flaw::lower(&mut self.notes.shortest_snap, record.bytes.len() as u64);
        }
        let (order, mut feed) = self.parts(observer, emit);
        let is_news = order.push(from, record.time, segment, &mut feed);
        if order.held_cost() > 0 {
            order.expire(record.time, timeout, &mut feed);
        }
        if segment.reset || self.order.halves.iter().all(|half| half.fin.is_some()) {
            self.ended_at = Some(record.time);
        } else if is_news && segment.len() > 0 {
            self.ended_at = None;
        }
        is_news
    }

    /// Whether both directions have been followed to their FIN.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.order.halves.iter().all(|half| half.fin.is_some_and(|fin| half.next >= fin))
    }

    pub(super) fn names(&self, observer: &Observer) -> [Option<Name>; 2] {
        SIDES.map(|side| observer.name(self.link, side))
    }

    /// Whether it is too late for a first hello.
    pub(super) fn is_past_hellos(&self) -> bool {
        self.notes.began_otherwise || self.order.halves.iter().any(is_past_hello)
    }

    /// Whether it is Open MPI's by the look of it, and began unseen.
    pub(super) fn lacks_hellos(&self) -> bool {
        !self.recognised && self.had_frame && self.missed_its_start()
    }

    /// Lets go of at least one held segment.
    pub(super) fn make_room(&mut self, observer: &mut Observer, emit: Emit<'_>) {
        // With one direction only, there is no telling what the network lost.
        let is_two_way = self.order.halves.iter().all(|half| half.saw_packet);
        self.notes.losses.hit_reorder_limit |= is_two_way && !self.order.waits_in_vain();
        let (order, mut feed) = self.parts(observer, emit);
        order.give_up(&mut feed);
    }

    pub(super) fn flush(&mut self, observer: &mut Observer, emit: Emit<'_>) {
        let (order, mut feed) = self.parts(observer, emit);
        order.flush(&mut feed);
    }

    /// Tells the observer that anything may have followed what was seen.
    pub(super) fn abandon(&mut self, observer: &mut Observer, emit: Emit<'_>) {
        for side in SIDES {
            observer.gap(self.link, side, u64::MAX, &mut *emit);
        }
    }

    pub(super) fn testify(&self, observer: &Observer, evidence: &mut Evidence) {
        evidence.losses.add(self.notes.losses);
        let names = self.names(observer);
        if let Some((from, error)) = self.notes.undecodable {
            evidence.undecodable = evidence.undecodable.or(names[from].zip(Some(error)));
        }
        let (name, from) = match names {
            [Some(name), None] => (name, 0),
            [None, Some(name)] => (name, 1),
            _ => return,
        };
        // A refused dial has one hello too, but nothing after it, and a reply to its SYN.
        let (seen, other) = (&self.order.halves[from], &self.order.halves[1 - from]);
        let was_accepted = is_past_hello(seen) || other.next > 0;
        if !other.had_gap && (was_accepted || (seen.saw_syn && !other.saw_packet)) {
            evidence.one_direction.get_or_insert((name, 0)).1 += 1;
        }
    }

    /// Gives what to remember of it.
    pub(super) fn close(&self, over_by: Time, observer: &mut Observer, emit: Emit<'_>) -> Ignored {
        observer.close(self.link, emit);
        let kind = match self.recognised || self.lacks_hellos() {
            true => Kind::Done,
            false if self.missed_its_start() => Kind::Unknown,
            false => Kind::Foreign,
        };
        Ignored { origins: self.order.halves.each_ref().map(|half| half.origin), over_by, kind }
    }

    fn missed_its_start(&self) -> bool {
        self.order.halves.iter().any(|half| half.had_gap || (half.next > 0 && !half.saw_syn))
    }

    #[inline]
    fn parts<'a>(
        &'a mut self,
        observer: &'a mut Observer,
        emit: Emit<'a>,
    ) -> (&'a mut Order, Feed<'a>) {
        (&mut self.order, Feed { link: self.link, notes: &mut self.notes, observer, emit })
    }
}

fn is_past_hello(half: &Half) -> bool {
    half.next > Hello::LEN as u64
}

impl Sink for Feed<'_> {
    #[inline]
    fn bytes(&mut self, from: usize, time: Time, bytes: &[u8]) {
        if let Err(error) = self.observer.feed(self.link, SIDES[from], time, bytes, &mut *self.emit)
        {
            match self.observer.name(self.link, SIDES[from]) {
                Some(_) => _ = self.notes.undecodable.get_or_insert((from, error)),
                None => self.notes.began_otherwise = true,
            }
        }
    }

    fn dropped(&mut self, from: usize, len: u64) {
        self.notes.losses.dropped_bytes += len;
        self.observer.gap(self.link, SIDES[from], len, &mut *self.emit);
    }

    fn snapped(&mut self, from: usize, len: u64) {
        self.notes.losses.shortest_snap = self.notes.shortest_snap;
        self.observer.gap(self.link, SIDES[from], len, &mut *self.emit);
    }
}
