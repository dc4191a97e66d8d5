//! One TCP connection that is, or may yet prove to be, Open MPI's. It passes its bytes to the
//! observer in order, and notes what the capture lacks of them.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::{self, Event, Link, Observer, Side};
use accelwire_core::ompi::wire::ob1::{Hello, Layout};

use super::half::Half;
use super::history::History;
use super::ignored::{self, Ignored, Kind};
use super::order::{Order, Sink};
use super::ordinary::Ordinary;
use crate::file::Record;
use crate::flaw::{self, Evidence, Losses};
use crate::packet::{self, Segment};

pub(super) type Emit<'a> = &'a mut dyn FnMut(Event<'_>);

const SIDES: [Side; 2] = [Side::A, Side::B];

pub(super) struct Connection {
    pub order: Order,
    pub history: History,
    /// The hellos that have been counted. One is enough to recognise it as Open MPI's.
    pub names: [Option<Name>; 2],
    /// Whether it looked like Open MPI's before that, or like that of an old release.
    had_frame: bool,
    pub is_old_release: bool,
    /// Which of several files had its first packet.
    pub file: u32,
    /// What it has been charged for the segments that it holds, and since which packet.
    pub charged: usize,
    pub waiting_since: Option<u64>,
    /// When it was reset or finished, unless data has followed a reset.
    pub ended_at: Option<Time>,
    pub end_is_queued: bool,
    /// Whether both hellos have been counted, and it neither holds a segment nor has begun to end.
    is_steady: bool,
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
    first_bytes: &'a mut [Option<Time>; 2],
    observer: &'a mut Observer,
    emit: Emit<'a>,
}

impl Connection {
    pub(super) fn new(link: Link, history: History, file: u32) -> Self {
        Self {
            order: Order::default(),
            history,
            names: [None; 2],
            had_frame: false,
            is_old_release: false,
            file,
            charged: 0,
            waiting_since: None,
            ended_at: None,
            end_is_queued: false,
            is_steady: false,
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
        if segment.syn {
            self.history.is_watched[from] |= packet::is_outgoing(record);
        }
        self.history.note(from, segment, record.time, &self.order.halves);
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

    /// As [`push`](Self::push) if the segment is simply the next one. Says whether it was.
    #[inline(always)]
    pub(super) fn push_ordinary(
        &mut self,
        segment: &Ordinary,
        time: Time,
        payload: &[u8],
        observer: &mut Observer,
        emit: &mut impl FnMut(Event<'_>),
    ) -> bool {
        let is_next = self.is_steady && self.order.take_next(segment, time, payload.len() as u64);
        if is_next && !payload.is_empty() {
            let from = segment.from();
            if let Err(error) = observer.feed(self.link, SIDES[from], time, payload, emit) {
                self.notes.undecodable.get_or_insert((from, error));
            }
        }
        is_next
    }

    /// Call it after each [`push`](Self::push).
    #[inline]
    pub(super) fn note_steadiness(&mut self) {
        self.is_steady = self.has_both_hellos()
            && self.order.held_cost() + self.charged == 0
            && self.ended_at.is_none()
            && self.history.is_open();
    }

    #[inline]
    pub(super) fn is_recognised(&self) -> bool {
        self.names[0].is_some() || self.names[1].is_some()
    }

    #[inline]
    pub(super) fn has_both_hellos(&self) -> bool {
        self.names[0].is_some() && self.names[1].is_some()
    }

    /// Looks for signs of Open MPI in a segment that comes before any hello.
    pub(super) fn examine(&mut self, from: usize, segment: &Segment<'_>, layout: Layout) {
        let half = &self.order.halves[from];
        self.had_frame |= ignored::is_one_frame(segment, layout);
        self.is_old_release |= half.saw_syn && ignored::is_from_old_release(segment, half.next);
    }

    /// If `segment` is the second hello: each side's name and first sequence number.
    pub(super) fn identity_with(
        &self,
        from: usize,
        segment: &Segment<'_>,
        layout: Layout,
    ) -> Option<[(Name, u32); 2]> {
        let other = self.names[1 - from].zip(self.order.halves[1 - from].origin)?;
        let hello = Hello::decode(segment.payload, layout.byte_order).ok()??;
        let own = (hello.name, segment.start());
        (self.order.halves[from].next == 0).then_some(if from == 0 {
            [own, other]
        } else {
            [other, own]
        })
    }

    /// How far a segment's numbers lie from those of this connection.
    pub(super) fn distance(&self, from: usize, segment: &Segment<'_>) -> u64 {
        let (half, number) = match segment.acknowledged {
            Some(number) => (&self.order.halves[1 - from], number),
            None => (&self.order.halves[from], segment.start()),
        };
        half.position(number)
            .map_or(u64::MAX, |position| position.abs_diff(half.next.cast_signed()))
    }

    /// Whether both directions have been followed to their FIN.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.order.halves.iter().all(|half| half.fin.is_some_and(|fin| half.next >= fin))
    }

    pub(super) fn observed_names(&self, observer: &Observer) -> [Option<Name>; 2] {
        SIDES.map(|side| observer.name(self.link, side))
    }

    /// Whether it is too late for a first hello.
    pub(super) fn is_past_hellos(&self) -> bool {
        self.notes.began_otherwise || self.order.halves.iter().any(is_past_hello)
    }

    /// Whether it is Open MPI's by the look of it, and began unseen.
    pub(super) fn lacks_hellos(&self) -> bool {
        !self.is_recognised() && self.had_frame && self.missed_its_start()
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

    /// Adds what the capture lacks of it to `evidence`.
    pub(super) fn report_flaws(&self, observer: &Observer, evidence: &mut Evidence) {
        evidence.losses.add(self.notes.losses);
        let names = self.observed_names(observer);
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
        let kind = match self.is_recognised() || self.lacks_hellos() {
            true => Kind::Done,
            false if self.missed_its_start() => Kind::Unknown,
            false => Kind::Foreign,
        };
        let origins = self.order.halves.each_ref().map(|half| half.origin);
        Ignored { origins, names: self.names, over_by, kind }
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
        let (notes, first_bytes) = (&mut self.notes, &mut self.history.first_bytes);
        (&mut self.order, Feed { link: self.link, notes, first_bytes, observer, emit })
    }
}

fn is_past_hello(half: &Half) -> bool {
    half.next > Hello::LEN as u64
}

impl Feed<'_> {
    #[inline]
    fn note(&mut self, from: usize, time: Time, fed: Result<(), observer::Error>) {
        self.first_bytes[from].get_or_insert(time);
        match fed.map_err(|error| (error, self.observer.name(self.link, SIDES[from]))) {
            Ok(()) => {}
            Err((error, Some(_))) => _ = self.notes.undecodable.get_or_insert((from, error)),
            Err((_, None)) => self.notes.began_otherwise = true,
        }
    }
}

impl Sink for Feed<'_> {
    #[inline]
    fn bytes(&mut self, from: usize, time: Time, bytes: &[u8]) {
        let fed = self.observer.feed(self.link, SIDES[from], time, bytes, &mut *self.emit);
        self.note(from, time, fed);
    }

    fn dropped(&mut self, from: usize, len: u64) {
        self.notes.losses.dropped_bytes += len;
        self.observer.gap(self.link, SIDES[from], len, &mut *self.emit);
    }

    fn snapped(&mut self, from: usize, time: Time, bytes: &[u8], missed: u64) {
        self.notes.losses.shortest_snap = self.notes.shortest_snap;
        let (link, side) = (self.link, SIDES[from]);
        let fed = self.observer.feed_truncated(link, side, time, bytes, missed, &mut *self.emit);
        self.note(from, time, fed);
    }
}
