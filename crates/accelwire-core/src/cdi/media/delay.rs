//! The SDK's receive delay buffer: payloads leave in the order and at the spacing of their stamps.

use alloc::collections::BTreeMap;
use core::fmt;
use core::time::Duration;

use super::Timestamp;
use super::transit::Transit;
use crate::Time;

/// When every payload has been overdue for this long, the sender's clock or the route has changed.
const RESTART_AFTER: Duration = Duration::from_secs(1);

/// Settings of a [`DelayBuffer`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DelayConfig {
    /// How long the quickest payload is held, and so how much jitter is removed. Default 67 ms, as
    /// in the SDK.
    #[doc(alias = "buffer_delay_ms")]
    pub delay: Duration,
    /// Past this many payloads, the oldest leave early. Default 65536.
    pub max_payloads: usize,
    /// The same for bytes. Default 1 GiB.
    pub max_bytes: usize,
}

impl Default for DelayConfig {
    fn default() -> Self {
        Self { delay: Duration::from_millis(67), max_payloads: 1 << 16, max_bytes: 1 << 30 }
    }
}

/// Takes the jitter out of one transmitter's payloads, and orders its streams by their stamps.
///
/// The two hosts' clocks need not agree. Nothing is dropped: a payload that comes too late leaves at
/// once.
///
/// ```
/// use accelwire_core::Time;
/// use accelwire_core::cdi::media::{DelayBuffer, DelayConfig, Timestamp};
/// use core::time::Duration;
///
/// let ms = Duration::from_millis;
/// let mut buffer = DelayBuffer::new(DelayConfig::default());
/// buffer.push(Time(0) + ms(10), Timestamp(ms(5010)), 2880, "sound");
/// buffer.push(Time(0) + ms(10), Timestamp(ms(5000)), 5_184_000, "picture");
/// assert_eq!(buffer.next_due(), Some(Time(0) + ms(67)));
/// assert_eq!(buffer.pop(Time(0) + ms(67)), Some("picture"));
/// assert_eq!(buffer.pop(Time(0) + ms(67)), None);
/// assert_eq!(buffer.pop(Time(0) + ms(77)), Some("sound"));
/// ```
pub struct DelayBuffer<T> {
    config: DelayConfig,
    /// By epoch, stamp and order of arrival.
    held: BTreeMap<(u64, Timestamp, u64), (usize, T)>,
    bytes: usize,
    pushed: u64,
    /// Counts the times that `transit` was measured afresh. Older payloads leave first.
    epoch: u64,
    transit: Option<Transit>,
    overdue_since: Option<Time>,
}

impl<T> DelayBuffer<T> {
    /// An empty buffer.
    pub fn new(config: DelayConfig) -> Self {
        let (held, bytes, pushed, epoch, transit, overdue_since) = Default::default();
        Self { config, held, bytes, pushed, epoch, transit, overdue_since }
    }

    /// Takes a payload of `length` bytes that has come at `now`.
    pub fn push(&mut self, now: Time, stamp: Timestamp, length: usize, payload: T) {
        let behind = self.transit.get_or_insert(Transit::new(now, stamp)).observe(now, stamp);
        if behind <= self.config.delay {
            self.overdue_since = None;
        } else if now.since(*self.overdue_since.get_or_insert(now)) >= RESTART_AFTER {
            (self.transit, self.overdue_since) = (Some(Transit::new(now, stamp)), None);
            self.epoch += 1;
        }
        self.held.insert((self.epoch, stamp, self.pushed), (length, payload));
        self.bytes = self.bytes.saturating_add(length);
        self.pushed += 1;
    }

    /// When [`pop`](Self::pop) next gives a payload, if any is held.
    pub fn next_due(&self) -> Option<Time> {
        let &(epoch, stamp, _) = self.held.keys().next()?;
        let DelayConfig { delay, max_payloads, max_bytes } = self.config;
        let may_wait =
            epoch == self.epoch && self.held.len() <= max_payloads && self.bytes <= max_bytes;
        Some(if may_wait { self.transit?.expected(stamp) + delay } else { Time(0) })
    }

    /// The payload with the earliest stamp, if it is due. With `Time(u64::MAX)` every one is.
    pub fn pop(&mut self, now: Time) -> Option<T> {
        self.next_due().filter(|&due| due <= now)?;
        let (_, (length, payload)) = self.held.pop_first()?;
        self.bytes = self.bytes.saturating_sub(length);
        Some(payload)
    }
}

impl<T> fmt::Debug for DelayBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DelayBuffer({} payloads, {} bytes)", self.held.len(), self.bytes)
    }
}
