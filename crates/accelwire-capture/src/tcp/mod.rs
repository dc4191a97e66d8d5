//! Follows all the TCP connections of a capture: when each begins and ends, which of them are Open
//! MPI's, and how much memory they may hold together.

mod connection;
mod delivery;
mod half;
mod history;
mod ignored;
mod key;
mod order;
mod ordinary;
mod table;
mod twins;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Event, Finding, Observer};

use crate::file::Record;
use crate::findings::{self, Dial, Records};
use crate::flaw::{self, Evidence};
use crate::packet::{self, Icmp, Other, Segment};
use crate::{Config, Error, Flaw, Stats};
use connection::{Connection, Emit};
use history::History;
use key::Key;
pub(crate) use ordinary::Ordinary;
use table::{State, Table};
use twins::Twins;

/// In a file merged from several hosts', a packet's copy comes as much later as their clocks differ.
const CLOCKS_APART: Duration = Duration::from_secs(3600);

pub(crate) struct Connections {
    config: Config,
    pub observer: Observer,
    table: Table,
    twins: Twins,
    /// Whether some key is in use by two hosts. See [`Key::second`].
    has_seconds: bool,
    /// How many closed and unrelated connections to remember. It grows with the largest job.
    remembered: usize,
    /// Connections that hold segments, by the packet since which they have.
    waiting: BTreeMap<u64, Key>,
    held_cost: usize,
    /// Connections that have ended, and when to stop waiting for their stragglers.
    ending: VecDeque<(Time, Key)>,
    open: usize,
    now: Time,
    stats: Stats,
    evidence: Evidence,
    records: Records,
}

impl Connections {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            observer: Observer::new(config.observer.clone()),
            remembered: config.max_other_connections,
            config,
            table: Table::new(),
            twins: Twins::new(),
            has_seconds: false,
            waiting: BTreeMap::new(),
            held_cost: 0,
            ending: VecDeque::new(),
            open: 0,
            now: Time(0),
            stats: Stats::default(),
            evidence: Evidence::default(),
            records: Records::default(),
        }
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats { observer: self.observer.stats(), ..self.stats }
    }

    pub(crate) fn flaws(&self) -> Vec<Flaw> {
        // A job that cannot connect leaves no hello, and that is no fault of the capture.
        let is_explained = self.stats.connections == 0 && !self.findings(self.now).is_empty();
        let mut flaws = self.evidence.flaws(&self.stats());
        flaws.retain(|flaw| !(is_explained && *flaw == Flaw::NoHello));
        flaws
    }

    pub(crate) fn findings(&self, end: Time) -> Vec<Finding> {
        findings::find(&self.records, &self.observer, &self.config, end)
    }

    #[inline]
    pub(crate) fn packet(
        &mut self,
        record: &Record<'_>,
        emit: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Error> {
        if let Ok(segment) = packet::segment(record)
            && let Some(ordinary) = Ordinary::of(record, &segment)
            && self.ordinary(&ordinary, record.time, segment.payload, emit)
        {
            return Ok(());
        }
        self.any_packet(record, emit)
    }

    /// The general way. See [`Ordinary`] for the short one.
    pub(crate) fn any_packet(&mut self, record: &Record<'_>, emit: Emit<'_>) -> Result<(), Error> {
        self.stats.packets += 1;
        self.now = record.time;
        let segment = packet::segment(record);
        if record.snapped > 0 && matches!(segment, Ok(_) | Err(Other::Unreadable)) {
            flaw::lower(&mut self.evidence.shortest_snap, record.bytes.len() as u64);
        }
        match &segment {
            Ok(segment) => self.segment(record, segment, emit),
            Err(Other::Icmp(icmp)) => self.icmp(icmp),
            Err(Other::Unrelated) => self.stats.dropped_other_packets += 1,
            Err(Other::Unreadable) => self.stats.dropped_unreadable_packets += 1,
            Err(Other::UnknownLinkType) => {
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

    /// One packet alone has nothing to be later than.
    pub(crate) fn lacks_times(&mut self, lacks_times: bool) {
        self.evidence.lacks_times = lacks_times && self.stats.packets > 1;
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
        if self.stats.dropped_late_connections > 0 {
            self.observer.miss_link();
        }
    }

    #[inline]
    fn segment(&mut self, record: &Record<'_>, segment: &Segment<'_>, emit: Emit<'_>) {
        let (key, from) = Key::of(segment.addresses, segment.ports);
        let is_ordinary = !(segment.syn || self.has_seconds || self.twins.has_aliases());
        let (key, from) = if is_ordinary { (key, from) } else { self.key_of(record, segment) };
        let connection = match self.table.followed(key) {
            Some(connection) if !segment.syn => connection,
            _ => {
                self.admit(key, from, record, segment, emit);
                let Some(connection) = self.table.followed(key) else {
                    self.stats.dropped_other_packets += 1;
                    return;
                };
                connection
            }
        };
        let layout = self.config.observer.layout;
        if !connection.is_recognised() {
            connection.examine(from, segment, layout);
        } else if connection.names[from].is_none()
            && let Some(identity) = connection.identity_with(from, segment, layout)
            && self.twins.is_second_view(key, identity)
        {
            self.discard(key, emit);
            return self.segment(record, segment, emit);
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
        let is_steady =
            connection.has_both_hellos() && connection.order.held_cost() == connection.charged;
        connection.note_steadiness();
        if is_over || (!is_steady && !self.review(key)) {
            self.close(key, emit);
        }
    }

    /// The key under which a segment's connection is followed, and which of its sides sent it.
    #[inline(never)]
    fn key_of(&mut self, record: &Record<'_>, segment: &Segment<'_>) -> (Key, usize) {
        let (key, from) = Key::of(segment.addresses, segment.ports);
        let (key, from) = self.twins.resolve(key, from, segment);
        let is_dial = segment.syn && segment.acknowledged.is_none();
        let Some(second) = key.second().filter(|_| self.has_seconds || is_dial) else {
            return (key, from);
        };
        let is_other_hosts = |first: &mut Connection| {
            first.file != record.file
                && first.ended_at.is_none()
                && first.distance(from, segment) > 0
        };
        if is_dial && self.table.followed(key).is_some_and(is_other_hosts) {
            self.has_seconds = true;
            return (second, from);
        }
        let [to_first, to_second] =
            [key, second].map(|key| self.table.followed(key).map(|it| it.distance(from, segment)));
        let is_second = to_second.is_some_and(|distance| distance < to_first.unwrap_or(1 << 26));
        (if is_second { second } else { key }, from)
    }

    fn icmp(&mut self, icmp: &Icmp) {
        self.stats.dropped_other_packets += 1;
        let (key, from) = Key::of(icmp.addresses, icmp.ports);
        if let Some(connection) = self.table.followed(key) {
            connection.history.icmp = Some(icmp.error);
        } else if icmp.may_be_syn && self.table.get(key).is_none() {
            // A SYN to a dead address on the local subnet never leaves, as ARP fails.
            let dial = Dial {
                from: key.address(from),
                to: key.address(1 - from),
                first_syn: self.now,
                last_syn: self.now,
                is_established: false,
                was_reset: false,
                icmp: Some(icmp.error),
            };
            self.records.add_dial(dial, &self.config);
        }
    }

    /// Starts to follow a connection, if `segment` may be the start of a new one.
    #[inline(never)]
    fn admit(
        &mut self,
        key: Key,
        from: usize,
        record: &Record<'_>,
        segment: &Segment<'_>,
        emit: Emit<'_>,
    ) {
        let layout = self.config.observer.layout;
        let is_new = match self.table.get(key) {
            None => segment.syn || segment.len() > 0,
            Some(State::Followed(connection)) => {
                connection.order.halves[from].origin.is_some_and(|old| old != segment.start())
            }
            Some(State::Ignored(ignored)) => {
                let is_late = ignored.is_revealed_by(segment, layout);
                self.stats.dropped_late_connections += u64::from(is_late);
                ignored.is_replaced_by(from, self.now, segment, layout)
            }
        };
        if is_new {
            self.close(key, emit);
            let history = History::new(from, segment, self.now);
            let connection = Connection::new(self.observer.open(), history, record.file);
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
        let names = connection.observed_names(&self.observer);
        if names == connection.names {
            return connection.is_recognised() || !connection.is_past_hellos();
        }
        if !connection.is_recognised() {
            self.stats.connections += 1;
            self.open += 1;
        }
        connection.names = names;
        for (side, name) in names.into_iter().enumerate() {
            let Some(name) = name else { continue };
            self.observer.locate(name, key.address(side).ip());
            // Every two ranks may have had a connection, and one more that lost a dial race.
            let ranks = (name.rank.0 as usize).saturating_add(1);
            let connections = ranks.saturating_mul(ranks).min(self.config.max_connections);
            self.remembered = self.remembered.max(connections).max(2 * self.open);
        }
        self.twins.trim(self.remembered, |key| self.table.followed(key).is_some());
        true
    }

    /// Keeps memory within its limits.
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
        while let Some(key) = self.table.next_forgettable(self.remembered) {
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
        let mut copies_for = self.config.reorder_timeout;
        if connection.is_recognised() {
            connection.report_flaws(&self.observer, &mut self.evidence);
            let watched = connection.names.into_iter().zip(connection.history.is_watched);
            watched
                .filter_map(|(name, is_watched)| name.filter(|_| is_watched))
                .for_each(|name| self.observer.watch_host_of(name));
            let link = connection.history.link(key, connection.names, &connection.order.halves);
            self.records.add_link(link, &mut self.observer, &self.config);
            self.open -= 1;
            copies_for = copies_for.max(CLOCKS_APART);
        } else if connection.is_old_release {
            self.evidence.old_connections += 1;
        } else if connection.lacks_hellos() {
            match connection.order.halves.iter().any(|half| half.saw_syn) {
                true => connection.report_flaws(&self.observer, &mut self.evidence),
                false => self.stats.dropped_late_connections += 1,
            }
        } else if let Some(dial) = connection.history.dial(key) {
            self.records.add_dial(dial, &self.config);
        } else {
            self.records.has_other_traffic = true;
        }
        let ignored = connection.close(self.now + copies_for, &mut self.observer, emit);
        self.table.insert(key, State::Ignored(ignored));
    }

    /// Drops a recognised connection that has proved to be a second view of another.
    fn discard(&mut self, key: Key, emit: Emit<'_>) {
        self.flush(key, emit);
        if let Some(State::Followed(connection)) = self.table.remove(key) {
            connection.close(self.now, &mut self.observer, emit);
            self.stats.connections -= 1;
            self.open -= 1;
        }
    }
}
