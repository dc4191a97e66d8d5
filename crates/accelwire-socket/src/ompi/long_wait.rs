//! Says in the log whom a rank waits for, once no request has ended for a long time.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::Endpoint;

/// When a wait is first reported. Each later report comes after twice as long.
const FIRST_REPORT: Duration = Duration::from_secs(30);
const FIRST_REPORT_OF_A_CLOSE: Duration = Duration::from_secs(10);

/// How often a rank that waits looks whether any request has ended.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct LongWait {
    next_check: u64,
    /// How many requests had ended, if it was waiting at the last check, and since when that holds.
    since: Option<(u64, Time)>,
    reported: Duration,
}

impl LongWait {
    /// Reports the wait if it is time to, and says when to ask again.
    #[inline]
    pub(super) fn watch(&mut self, now: Time, machine: &Endpoint, closes: bool) -> Option<Time> {
        let is_waiting = closes || machine.stats().requests_awaited > 0;
        if self.next_check <= now.0 {
            self.check(now, machine, is_waiting, closes);
        }
        is_waiting.then_some(Time(self.next_check))
    }

    #[cold]
    fn check(&mut self, now: Time, machine: &Endpoint, is_waiting: bool, closes: bool) {
        self.next_check = (now + CHECK_INTERVAL).0;
        let ended = machine.stats().requests_ended;
        let Some((_, start)) = self.since.filter(|since| is_waiting && since.0 == ended) else {
            (self.since, self.reported) = (is_waiting.then_some((ended, now)), Duration::ZERO);
            return;
        };
        let first = if closes { FIRST_REPORT_OF_A_CLOSE } else { FIRST_REPORT };
        if now.since(start) >= first.max(2 * self.reported) {
            self.reported = now.since(start);
            report(machine, self.reported, closes);
        }
    }
}

fn report(machine: &Endpoint, waited: Duration, closes: bool) {
    let (delay, rank, seconds) = (machine.delay(None), machine.name().rank, waited.as_secs());
    // A receive from any source is how an idle server waits, and names nobody.
    if !(delay.stages.is_empty() && delay.senders.is_empty() && delay.strays.is_empty()) {
        let doing = if closes { "closing" } else { "waiting" };
        log::warn!("rank {rank} is still {doing} after {seconds} s: {delay}");
    }
}
