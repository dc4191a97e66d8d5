//! Counts what is lost and late, by the stamps as well as by what the transport tells.

use alloc::collections::BTreeMap;
use core::mem;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::Arrival;
use crate::Time;
use crate::cdi::media::pacing::OVERDUE_US;
use crate::cdi::media::transit::Transit;
use crate::cdi::media::{StreamId, Timestamp};

/// How many streams are remembered.
pub(super) const MAX_STREAMS: usize = 4096;

/// A payload is not late by its stamp before this, since stamps jitter where a program reads them
/// from its clock.
const LEAST_ALLOWANCE: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct Stream {
    transit: Transit,
    last_stamp: Timestamp,
    last_duration: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Monitor {
    /// A recording's streams have no sender, so that a gap shows across a change of sender.
    streams: BTreeMap<(Option<SocketAddrV4>, Option<StreamId>), Stream>,
    missing_by_stamps: u64,
    reported: u64,
    /// Reported since the keeper's last payload. If its connection then broke, it may send them again.
    unsettled: u64,
    has_broken: bool,
    last_user_data: u64,
    pub(super) late: u64,
}

impl Monitor {
    pub(super) fn lost(&self) -> u64 {
        self.missing_by_stamps.max(self.reported.saturating_add(self.unsettled))
    }

    pub(super) fn report_loss(&mut self, count: u64, of_keeper: bool) {
        let total = if of_keeper { &mut self.unsettled } else { &mut self.reported };
        *total = total.saturating_add(count);
    }

    pub(super) fn keeper_broke(&mut self) {
        self.has_broken = true;
    }

    /// What follows a goodbye is another programme, and the time between is no loss.
    pub(super) fn said_goodbye(&mut self, sender: Option<SocketAddrV4>) {
        self.streams.retain(|&(other, _), _| other != sender);
    }

    /// The keeper's next payload shows whether what was reported before a break has come again.
    pub(super) fn settle<B>(&mut self, arrival: &Arrival<B>) {
        let user_data = arrival.metadata.user_data;
        let follows_on =
            user_data == mem::replace(&mut self.last_user_data, user_data).wrapping_add(1);
        let has_timing = arrival.format.as_ref().is_some_and(|format| format.timing(0).is_some());
        let stamps_tell = has_timing && arrival.metadata.timestamp() != Timestamp::default();
        let unsettled = mem::take(&mut self.unsettled);
        if !(mem::take(&mut self.has_broken) && (stamps_tell || follows_on)) {
            self.report_loss(unsettled, false);
        }
    }

    pub(super) fn observe<B: AsRef<[u8]>>(
        &mut self,
        now: Time,
        sender: Option<SocketAddrV4>,
        arrival: &Arrival<B>,
        was_slow: bool,
    ) {
        let limit_us = arrival.metadata.max_latency_us;
        let behind = self.follow_stamps(now, sender, arrival).unwrap_or_default();
        let is_behind =
            limit_us != 0 && behind > Duration::from_micros(limit_us).max(LEAST_ALLOWANCE);
        self.late += u64::from(was_slow || is_behind || limit_us == OVERDUE_US);
    }

    /// Counts any gap, and gives how far the payload is behind its stream's best.
    fn follow_stamps<B: AsRef<[u8]>>(
        &mut self,
        now: Time,
        sender: Option<SocketAddrV4>,
        arrival: &Arrival<B>,
    ) -> Option<Duration> {
        let stamp = Some(arrival.metadata.timestamp()).filter(|stamp| !stamp.0.is_zero())?;
        let timing = arrival.format.as_ref().and_then(|it| it.timing(arrival.data.as_ref().len()));
        let duration = timing.map_or(Duration::ZERO, |(rate, units)| rate.duration_of(units));
        let key = (sender, arrival.metadata.stream());
        if self.streams.len() >= MAX_STREAMS && !self.streams.contains_key(&key) {
            self.streams.pop_first();
        }
        let mut transit = Transit::new(now, stamp);
        if let Some(old) = self.streams.get(&key).filter(|old| old.last_stamp < stamp) {
            let gap = (stamp.0 - old.last_stamp.0).saturating_sub(old.last_duration);
            // The last payload of a clip may be short, and says nothing of the usual length.
            let each = duration.max(old.last_duration);
            if !each.is_zero() && is_gap(gap, each) {
                let count = (gap + each / 2).as_nanos() / each.as_nanos();
                self.missing_by_stamps = self.missing_by_stamps.saturating_add(count as u64);
            }
            transit = old.transit;
        }
        let behind = transit.observe(now, stamp);
        self.streams.insert(key, Stream { transit, last_stamp: stamp, last_duration: duration });
        Some(behind)
    }
}

/// Payloads are lost whole, so much less than one is only jitter in the stamps.
pub(super) fn is_gap(gap: Duration, payload: Duration) -> bool {
    gap >= payload - payload / 4
}
