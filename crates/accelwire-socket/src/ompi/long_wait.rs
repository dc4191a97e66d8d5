//! Says in the log whom a rank waits for, once no request has ended for a long time.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::Endpoint;

/// When a wait is first reported. Each later report comes after twice as long.
const FIRST_REPORT: Duration = Duration::from_secs(30);
const FIRST_REPORT_OF_A_CLOSE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct LongWait(Option<Watch>);

#[derive(Debug)]
struct Watch {
    start: Time,
    due: Time,
    requests_ended: u64,
}

impl LongWait {
    /// Reports the wait if it is time to, and says when to ask again.
    #[inline]
    pub(super) fn watch(&mut self, now: Time, machine: &Endpoint, closes: bool) -> Option<Time> {
        let stats = machine.stats();
        if stats.requests_awaited == 0 && !closes {
            self.0 = None;
            return None;
        }
        let requests_ended = stats.requests_ended;
        self.0.take_if(|watch| watch.requests_ended != requests_ended);
        let first = if closes { FIRST_REPORT_OF_A_CLOSE } else { FIRST_REPORT };
        let watch = self.0.get_or_insert(Watch { start: now, due: now + first, requests_ended });
        if watch.due <= now {
            watch.due = now + now.since(watch.start);
            report(machine, now.since(watch.start), closes);
        }
        Some(watch.due)
    }
}

#[cold]
fn report(machine: &Endpoint, waited: Duration, closes: bool) {
    let (delay, rank, seconds) = (machine.delay(None), machine.name().rank, waited.as_secs());
    // A receive from any source is how an idle server waits, and names nobody.
    if !(delay.stages.is_empty() && delay.senders.is_empty() && delay.strays.is_empty()) {
        let doing = if closes { "closing" } else { "waiting" };
        log::warn!("rank {rank} is still {doing} after {seconds} s: {delay}");
    }
}
