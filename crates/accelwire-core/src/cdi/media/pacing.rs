//! When each payload of a stream is due, and its PTP time stamp.

use core::fmt;
use core::num::NonZeroU32;
use core::str::FromStr;
use core::time::Duration;

use super::Error;
use super::text::number;
use crate::Time;
use crate::cdi::wire::Metadata;

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Frames or payloads a second, as an exact fraction.
///
/// It is read and shown as `25` or `60000/1001`. It is not reduced, because the SDK sends it as it
/// was given: `120/2` does not equal `60`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Rate {
    numerator: NonZeroU32,
    denominator: NonZeroU32,
}

impl Rate {
    /// `numerator` payloads in `denominator` seconds, or `None` if either is 0.
    pub const fn new(numerator: u32, denominator: u32) -> Option<Self> {
        match (NonZeroU32::new(numerator), NonZeroU32::new(denominator)) {
            (Some(numerator), Some(denominator)) => Some(Self { numerator, denominator }),
            _ => None,
        }
    }

    /// The 60000 of 60000/1001.
    pub fn numerator(self) -> u32 {
        self.numerator.get()
    }

    /// The 1001 of 60000/1001.
    pub fn denominator(self) -> u32 {
        self.denominator.get()
    }

    /// How long `count` payloads last, rounded down to a nanosecond. It is worked out afresh each
    /// time, so no error builds up as it would in a sum of periods.
    pub fn duration_of(self, count: u64) -> Duration {
        let scaled = u128::from(count) * u128::from(self.denominator()) * NANOS_PER_SECOND;
        let nanos = scaled / u128::from(self.numerator());
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
        let rate = number(numerator).zip(number(denominator)).and_then(|(n, d)| Self::new(n, d));
        let expected = "above 0, and a whole number or a fraction, such as 25 or 60000/1001";
        rate.ok_or_else(|| Error::invalid("exactframerate", text, expected))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.denominator() {
            1 => write!(f, "{}", self.numerator),
            denominator => write!(f, "{}/{denominator}", self.numerator),
        }
    }
}

/// When a payload's content originated: International Atomic Time (TAI) since 1970, as in PTP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiPtpTimestamp")]
pub struct Timestamp(pub Duration);

impl Timestamp {
    /// How far TAI has been ahead of UTC since 2017. The SDK has it as a constant too.
    pub const UTC_OFFSET: Duration = Duration::from_secs(37);

    /// The time by a host's `CLOCK_REALTIME` and `CLOCK_TAI`, read together. Until a time daemon
    /// tells the kernel the offset, the two clocks agree; then this is UTC plus `assumed_offset`,
    /// which is normally [`UTC_OFFSET`](Self::UTC_OFFSET).
    #[doc(alias = "CdiCoreGetPtpTimestamp")]
    pub fn from_clocks(utc: Duration, tai: Duration, assumed_offset: Duration) -> Self {
        // TAI was already 10 s ahead when leap seconds began, so a smaller gap is only the time
        // between the two readings.
        let offset_is_set = tai.saturating_sub(utc) > Duration::from_secs(9);
        Self(if offset_is_set { tai } else { utc.saturating_add(assumed_offset) })
    }
}

impl Metadata {
    /// `ptp_seconds` and `ptp_nanoseconds` as one value.
    pub fn timestamp(&self) -> Timestamp {
        Timestamp(Duration::new(self.ptp_seconds.into(), self.ptp_nanoseconds))
    }

    /// Sets both. The wire keeps the low 32 bits of the seconds.
    pub fn set_timestamp(&mut self, Timestamp(since_1970): Timestamp) {
        self.ptp_seconds = since_1970.as_secs() as u32;
        self.ptp_nanoseconds = since_1970.subsec_nanos();
    }
}

/// Says when a stream's next payload is due, and stamps it.
///
/// Payload `n` is due exactly `n` periods after the start, and its stamp is as far after the first.
/// Give the streams of one connection the same start, so that their stamps line up.
///
/// ```
/// use accelwire_core::Time;
/// use accelwire_core::cdi::media::{Pacer, Timestamp};
/// use accelwire_core::cdi::wire::Metadata;
/// use core::time::Duration;
///
/// let mut pacer = Pacer::new("60000/1001".parse()?, Time(0), Timestamp(Duration::from_secs(100)));
/// for _ in 0..60_000 {
///     // Wait until `pacer.due()`, then send a frame with this.
///     let _metadata = pacer.stamp(Metadata::default());
/// }
/// assert_eq!(pacer.due(), Time(0) + Duration::from_secs(1001));
/// assert_eq!(pacer.stamp(Metadata::default()).ptp_seconds, 1101);
/// # Ok::<(), accelwire_core::cdi::media::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pacer {
    rate: Rate,
    start: Time,
    first_stamp: Timestamp,
    stamped: u64,
}

impl Pacer {
    /// The first payload is due at `start`, which is `first_stamp` on the TAI clock.
    pub fn new(rate: Rate, start: Time, first_stamp: Timestamp) -> Self {
        Self { rate, start, first_stamp, stamped: 0 }
    }

    /// When to send the next payload.
    pub fn due(&self) -> Time {
        self.start + self.rate.duration_of(self.stamped)
    }

    /// Gives `metadata` the next payload's time stamp, and moves on to the one after. If its
    /// `max_latency_us` is 0, that becomes one period, so that a slower payload counts as late.
    pub fn stamp(&mut self, mut metadata: Metadata) -> Metadata {
        let elapsed = self.rate.duration_of(self.stamped);
        metadata.set_timestamp(Timestamp(self.first_stamp.0.saturating_add(elapsed)));
        if metadata.max_latency_us == 0 {
            metadata.max_latency_us = self.rate.duration_of(1).as_micros() as u64;
        }
        self.stamped += 1;
        metadata
    }

    /// Moves every later payload, and its stamp, back by `pause`. After an outage, this lets a
    /// recording go on at its own rate, where it would otherwise rush to catch up.
    pub fn postpone(&mut self, pause: Duration) {
        self.start = self.start + pause;
        self.first_stamp.0 = self.first_stamp.0.saturating_add(pause);
    }
}
