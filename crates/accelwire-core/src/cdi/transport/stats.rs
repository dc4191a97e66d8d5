//! Counts for a whole endpoint, and the lateness of each connection.

use alloc::collections::BTreeMap;
use core::time::Duration;

use crate::cdi::payload::is_late;

/// How many leading bits of a time in microseconds are kept, which makes it right within 1/32.
const PRECISION: u32 = 6;

/// Counts since the endpoint was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Handshakes that ended in [`Event::Up`](super::Event::Up).
    pub connections: u64,
    /// Handshakes that ended in [`Event::Failed`](super::Event::Failed).
    pub failed_handshakes: u64,
    /// Payloads delivered by a receiver, or confirmed to a transmitter.
    pub payloads: u64,
    /// The bytes in them.
    pub payload_bytes: u64,
    /// Payloads that a receiver gave up on, or that a transmitter gave back with an error.
    pub dropped_payloads: u64,
    /// Those of `payloads` that took longer than their `max_latency_us`.
    pub late_payloads: u64,
    /// Those of `dropped_payloads` that failed with [`Error::Stale`](super::Error::Stale).
    pub stale_payloads: u64,
    /// Data packets that were not valid, came twice or came too late.
    pub dropped_packets: u64,
    /// Control datagrams that were refused, stale or never written.
    pub dropped_datagrams: u64,
}

/// How one connection is keeping up. The counts start when it comes up.
///
/// A transmitter's latency runs from the send to its confirmation, and a receiver's from a
/// payload's first packet to its delivery. Failed payloads are left out. Percentiles are up to 3%
/// too high, and cover the time since `restart_latencies` was last called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "CdiTransferStats")]
pub struct PeerStats {
    /// Payloads that a transmitter has pending, or that a receiver has begun and not delivered.
    pub queued_payloads: usize,
    /// The bytes in them.
    pub queued_bytes: usize,
    /// Payloads confirmed or delivered.
    pub payloads: u64,
    /// Those that took longer than their `max_latency_us`.
    pub late_payloads: u64,
    /// The median latency.
    pub latency_p50: Duration,
    /// The 90th percentile.
    pub latency_p90: Duration,
    /// The 99th percentile.
    pub latency_p99: Duration,
    /// The longest.
    pub latency_max: Duration,
}

/// Measures one connection's payloads.
#[derive(Debug, Default)]
pub(super) struct Meter {
    payloads: u64,
    late_payloads: u64,
    /// How many latencies there were of each number of microseconds, rounded up.
    histogram: BTreeMap<u64, u64>,
    longest: Duration,
}

impl Meter {
    pub(super) fn record(&mut self, latency: Duration, max_latency_us: u64) {
        self.payloads += 1;
        self.late_payloads += u64::from(is_late(latency, max_latency_us));
        self.longest = self.longest.max(latency);
        let micros = latency.as_micros() as u64;
        let ignored_bits = (u64::BITS - micros.leading_zeros()).saturating_sub(PRECISION);
        *self.histogram.entry(micros | ((1 << ignored_bits) - 1)).or_default() += 1;
    }

    pub(super) fn restart_latencies(&mut self) {
        (self.histogram, self.longest) = Default::default();
    }

    pub(super) fn stats(&self, queued_payloads: usize, queued_bytes: usize) -> PeerStats {
        PeerStats {
            queued_payloads,
            queued_bytes,
            payloads: self.payloads,
            late_payloads: self.late_payloads,
            latency_p50: self.percentile(50),
            latency_p90: self.percentile(90),
            latency_p99: self.percentile(99),
            latency_max: self.longest,
        }
    }

    fn percentile(&self, percent: u64) -> Duration {
        let (rank, mut seen) = ((self.histogram.values().sum::<u64>() * percent).div_ceil(100), 0);
        let bucket = self.histogram.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        Duration::from_micros(bucket.map_or(0, |(&micros, _)| micros)).min(self.longest)
    }
}
