//! When each connection begins and ends, and how much all of them may hold.

mod connection;
mod half;
mod ignored;
mod order;
mod table;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use accelwire_core::Time;
use accelwire_core::ompi::observer::Observer;

use crate::file::Record;
use crate::flaw::{self, Evidence};
use crate::packet::{self, Segment, Skip};
use crate::{Config, Error, Flaw, Stats};
use connection::{Connection, Emit};
use table::{Key, State, Table};

pub(crate) struct Connections {
    config: Config,
    observer: Observer,
    table: Table,
    /// Connections that hold segments, by the packet since which they have.
    waiting: BTreeMap<u64, Key>,
    held_cost: usize,
    /// Connections that have ended, and when to stop waiting for their stragglers.
    ending: VecDeque<(Time, Key)>,
    open: usize,
    now: Time,
    stats: Stats,
    evidence: Evidence,
}

impl Connections {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            observer: Observer::new(config.observer.clone()),
            config,
            table: Table::new(),
            waiting: BTreeMap::new(),
            held_cost: 0,
            ending: VecDeque::new(),
            open: 0,
            now: Time(0),
            stats: Stats::default(),
            evidence: Evidence::default(),
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats { observer: self.observer.stats(), ..self.stats }
    }

    pub(crate) fn flaws(&self) -> Vec<Flaw> {
        self.evidence.flaws(&self.stats())
    }

    pub(crate) fn packet(&mut self, record: &Record<'_>, emit: Emit<'_>) -> Result<(), Error> {
        self.stats.packets += 1;
        self.now = record.time;
        let segment = packet::segment(record);
        if record.snapped > 0 && matches!(segment, Ok(_) | Err(Skip::Unreadable)) {
            flaw::lower(&mut self.evidence.shortest_snap, record.bytes.len() as u64);
        }
        match &segment {
            Ok(segment) => self.segment(record, segment, emit),
            Err(Skip::NotTcp) => self.stats.dropped_other_packets += 1,
            Err(Skip::Unreadable) => self.stats.dropped_unreadable_packets += 1,
            Err(Skip::UnknownLinkType) => {
                self.stats.dropped_unreadable_packets += 1;
                self.evidence.unknown_link_type = Some(record.link_type);
            }
        }
        self.tidy(emit);
        if self.open > self.config.max_connections {
            return Err(Error::TooManyConnections);
        }
        Ok(())
    }

    /// Ends every connection. If the file is `broken`, or says that packets were dropped, one
    /// that has not ended may have gone on unseen.
    pub(crate) fn finish(&mut self, broken: bool, reported_drops: u64, emit: Emit<'_>) {
        self.evidence.is_broken = broken;
        let keys = self.table.oldest_first();
        // Every link of a pair must have told of its gaps before any is judged.
        keys.iter().for_each(|&key| self.flush(key, emit));
        let incomplete = self.observer.stats().incomplete;
        for &key in keys.iter().filter(|_| broken || reported_drops > 0) {
            if let Some(open) = self.table.followed(key).filter(|open| open.ended_at.is_none()) {
                open.abandon(&mut self.observer, emit);
            }
        }
        if self.observer.stats().incomplete > incomplete {
            self.evidence.reported_drops = reported_drops;
        }
        keys.iter().for_each(|&key| self.close(key, emit));
    }

    #[inline]
    fn segment(&mut self, record: &Record<'_>, segment: &Segment<'_>, emit: Emit<'_>) {
        let (key, from) = Key::of(segment);
        let connection = match self.table.followed(key) {
            Some(connection) if !segment.syn => connection,
            _ => {
                self.admit(key, from, segment, emit);
                let Some(connection) = self.table.followed(key) else {
                    self.stats.dropped_other_packets += 1;
                    return;
                };
                connection
            }
        };
        if !connection.recognised {
            connection.had_frame |= ignored::is_one_frame(segment, self.config.observer.layout);
        }
        let timeout = self.config.reorder_timeout;
        let is_news = connection.push(from, record, segment, timeout, &mut self.observer, emit);
        self.stats.dropped_duplicate_packets += u64::from(!is_news);

        let is_over = connection.is_over();
        if let Some(time) = connection.ended_at.filter(|_| !is_over)
            && !mem::replace(&mut connection.end_is_queued, true)
        {
            self.ending.push_back((time + timeout, key));
        }
        let is_steady = connection.recognised && connection.order.held_cost() == connection.charged;
        if is_over || (!is_steady && !self.review(key)) {
            self.close(key, emit);
        }
    }

    /// Starts to follow a connection, if `segment` may be the start of a new one.
    fn admit(&mut self, key: Key, from: usize, segment: &Segment<'_>, emit: Emit<'_>) {
        let layout = self.config.observer.layout;
        let is_new = match self.table.get(key) {
            None => segment.syn || segment.len() > 0,
            Some(State::Followed(connection)) => {
                connection.order.halves[from].origin.is_some_and(|old| old != segment.start())
            }
            Some(State::Ignored(ignored)) => {
                let is_late = ignored.is_betrayed_by(segment, layout);
                self.stats.dropped_late_connections += u64::from(is_late);
                ignored.is_replaced_by(from, self.now, segment, layout)
            }
        };
        if is_new {
            self.close(key, emit);
            let connection = Connection::new(self.observer.open());
            self.table.insert(key, State::Followed(Box::new(connection)));
        }
    }

    /// Brings the totals up to date with a connection, and says whether it is worth following.
    fn review(&mut self, key: Key) -> bool {
        let Some(connection) = self.table.followed(key) else { return false };
        let cost = connection.order.held_cost();
        self.held_cost = self.held_cost - mem::replace(&mut connection.charged, cost) + cost;
        if cost > 0 {
            self.waiting.insert(*connection.waiting_since.get_or_insert(self.stats.packets), key);
        } else if let Some(since) = connection.waiting_since.take() {
            self.waiting.remove(&since);
        }
        if !connection.recognised && connection.names(&self.observer) != [None, None] {
            connection.recognised = true;
            self.stats.connections += 1;
            self.open += 1;
        }
        connection.recognised || !connection.is_past_hellos()
    }

    /// Keeps memory within its limits.
    #[inline]
    fn tidy(&mut self, emit: Emit<'_>) {
        while self.held_cost > self.config.max_reorder_bytes
            && let Some((_, &key)) = self.waiting.first_key_value()
            && let Some(connection) = self.table.followed(key)
        {
            connection.make_room(&mut self.observer, emit);
            self.review(key);
        }
        while let Some((_, key)) = self.ending.pop_front_if(|(due, _)| *due < self.now) {
            if let Some(connection) = self.table.followed(key) {
                connection.end_is_queued = false;
                if connection.ended_at.is_some() {
                    self.close(key, emit);
                }
            }
        }
        while let Some(key) = self.table.next_forgettable(self.config.max_other_connections) {
            self.close(key, emit);
            self.table.remove(key);
        }
    }

    fn flush(&mut self, key: Key, emit: Emit<'_>) {
        if let Some(connection) = self.table.followed(key) {
            connection.flush(&mut self.observer, emit);
            self.review(key);
        }
    }

    fn close(&mut self, key: Key, emit: Emit<'_>) {
        self.flush(key, emit);
        let Some(connection) = self.table.followed(key) else { return };
        if connection.recognised {
            connection.testify(&self.observer, &mut self.evidence);
            self.open -= 1;
        } else if connection.lacks_hellos() {
            match connection.order.halves.iter().any(|half| half.saw_syn) {
                true => connection.testify(&self.observer, &mut self.evidence),
                false => self.stats.dropped_late_connections += 1,
            }
        }
        let ignored =
            connection.close(self.now + self.config.reorder_timeout, &mut self.observer, emit);
        self.table.insert(key, State::Ignored(ignored));
    }
}
