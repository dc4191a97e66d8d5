//! Our attempts to connect to one rank: when to start the next, and when to give up.
//!
//! A peer may have addresses that drop our SYNs. So a dial that has not connected after
//! `dial_stagger` gets a rival, as in RFC 8305 ("happy eyeballs"). The first to connect sends its
//! hello, and the others are closed before they have sent anything.

use alloc::vec::Vec;
use core::mem;

use crate::Time;
use crate::ompi::endpoint::{Cause, Config, Link, Rejection};
use crate::support::SHORTEST_TIMER;

/// One more closes the oldest.
const MAX_RACING: usize = 4;

#[derive(Default)]
pub(super) struct Dials {
    /// The dials whose TCP handshake has not finished, oldest first, and when each began.
    racing: Vec<(Link, Time)>,
    /// The dial that has connected and sent its hello, and when it began.
    connected: Option<(Link, Time)>,
    /// The peer's own dials, which wait for ours to end.
    pub deferred: Vec<Link>,
    /// Another dial is to come, though its time may be the end of time.
    pub scheduled: bool,
    attempts: usize,
    give_up_at: Option<Time>,
    last_failure: Option<Rejection>,
    /// What the hosts that we did reach have shown.
    diagnosis: Option<Cause>,
    /// How many dials have shown it.
    times_seen: u32,
}

impl Dials {
    pub(super) fn attempts(&self) -> usize {
        self.attempts
    }

    pub(super) fn last_failure(&self) -> Option<Rejection> {
        self.last_failure
    }

    pub(super) fn is_pending(&self) -> bool {
        self.connected.is_some() || !self.racing.is_empty()
    }

    pub(super) fn has_connected(&self) -> bool {
        self.connected.is_some()
    }

    pub(super) fn is_connected(&self, link: Link) -> bool {
        self.connected.is_some_and(|dial| dial.0 == link)
    }

    /// The dial that must be closed before another starts.
    pub(super) fn oldest_at_limit(&self) -> Option<Link> {
        (self.racing.len() >= MAX_RACING).then(|| self.racing[0].0)
    }

    /// Notes a new dial, and says when its rival is due.
    pub(super) fn started(&mut self, link: Link, now: Time, config: &Config) -> Time {
        self.attempts += 1;
        self.racing.push((link, now));
        now + config.dial_stagger.max(SHORTEST_TIMER).saturating_mul(self.racing.len() as u32)
    }

    /// Notes that `link` has connected, and says whether that is news.
    pub(super) fn won(&mut self, link: Link) -> bool {
        let Some(at) = self.racing.iter().position(|dial| dial.0 == link) else { return false };
        self.connected = Some(self.racing.remove(at));
        true
    }

    /// Forgets the dials that have not connected, for the caller to close.
    pub(super) fn take_racing(&mut self) -> impl Iterator<Item = Link> + use<> {
        mem::take(&mut self.racing).into_iter().map(|(link, _)| link)
    }

    /// Forgets the dial that has connected.
    pub(super) fn take_connected(&mut self) -> Option<Link> {
        self.connected.take().map(|(link, _)| link)
    }

    /// Notes a failed dial. It says when to dial again, or why to give up.
    ///
    /// Only a dial that began after the time was up can be the last. One from before may have
    /// failed long ago, while the caller was computing.
    pub(super) fn failed(
        &mut self,
        link: Link,
        reason: Rejection,
        now: Time,
        config: &Config,
    ) -> Result<Time, Cause> {
        let dial = self.connected.take_if(|dial| dial.0 == link);
        let dial = dial.or_else(|| self.racing.extract_if(.., |dial| dial.0 == link).next());
        let began = dial.map_or(now, |(_, began)| began);
        self.diagnose(reason);
        let give_up_at = *self.give_up_at.get_or_insert(now + config.redial_timeout);
        if give_up_at <= began || config.redial_timeout.is_zero() {
            return Err(self.diagnosis.unwrap_or(Cause::Unreachable));
        }
        // The pause is never zero, so that `poll` comes to `Wait` between two dials.
        Ok((now + config.redial_interval).min(give_up_at).max(now + SHORTEST_TIMER))
    }

    /// A cause is named only if every host that answered agrees on it. One that was seen just once
    /// gives way to a later failure: a peer that dies also closes the dial that was in its queue.
    fn diagnose(&mut self, reason: Rejection) {
        self.last_failure = Some(reason);
        let cause = match reason {
            Rejection::HelloRefused => Cause::HelloRefused,
            Rejection::Stranger { name } => Cause::Stranger { name },
            _ => {
                self.diagnosis.take_if(|_| self.times_seen == 1);
                return;
            }
        };
        self.times_seen = self.times_seen.saturating_add(1);
        let agreed = self.diagnosis.is_none_or(|earlier| earlier == cause);
        self.diagnosis = Some(if agreed { cause } else { Cause::Unreachable });
    }
}
