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

/// The `max_latency_us` of a payload that was late before it was sent, since 0 means no limit.
pub(super) const OVERDUE_US: u64 = 1;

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

    /// Reads a rate as people write it. `29.97` is 30000/1001, as are its like from `23.976` to
    /// `119.88`. Other decimals are exact. [`FromStr`] is for the wire, and refuses them all.
    pub fn from_nominal(text: &str) -> Result<Self, Error> {
        let Some((whole, decimals)) = text.split_once('.') else { return text.parse() };
        let read = || {
            let scale = 10u64.pow(u32::try_from(decimals.len()).ok().filter(|&count| count <= 9)?);
            let whole = number::<u32>(whole)?;
            let scaled = u64::from(whole) * scale + number::<u64>(decimals)?;
            let nominal = u128::from(whole) + 1;
            let slowed = (nominal * 1000 * u128::from(scale)).abs_diff(1001 * u128::from(scaled));
            if decimals.len() > 1 && slowed < 1001 {
                return Self::new((nominal * 1000).try_into().ok()?, 1001);
            }
            let (mut divisor, mut rest) = (scaled, scale);
            while rest != 0 {
                (divisor, rest) = (rest, divisor % rest);
            }
            Self::new((scaled / divisor).try_into().ok()?, (scale / divisor) as u32)
        };
        read()
            .ok_or_else(|| Error::invalid("rate", text, "above 0, such as 25, 29.97 or 30000/1001"))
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

    /// The fewest payloads that last at least `duration`. Since 1970, that is the number of the next
    /// point of the ST 2059 grid.
    pub(super) fn count_covering(self, duration: Duration) -> u64 {
        let scaled = duration.as_nanos() * u128::from(self.numerator());
        let count = scaled.div_ceil(u128::from(self.denominator()) * NANOS_PER_SECOND);
        count.try_into().unwrap_or(u64::MAX)
    }

    /// The number of payloads whose length is nearest to `duration`.
    pub(super) fn count_in(self, duration: Duration) -> u64 {
        self.count_covering(duration.saturating_sub(self.duration_of(1) / 2))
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

    pub(super) fn nanos(self) -> i128 {
        self.0.as_nanos() as i128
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

    /// Leaves in `max_latency_us` what remains of it, or of `default`, after `delay`.
    pub(super) fn allow(&mut self, default: Duration, delay: Duration) {
        let whole = match self.max_latency_us {
            0 => default,
            given => Duration::from_micros(given),
        };
        self.max_latency_us = (whole.saturating_sub(delay).as_micros() as u64).max(OVERDUE_US);
    }
}

/// Says when a stream's next payload is due, and stamps it, for a loop that makes one payload at a
/// time. [`Playout`](super::playout::Playout) also queues, resends and follows a live source.
///
/// Payload `n` is due exactly `n` periods after the start, and its stamp is as far after the first.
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
    /// One instant on both clocks.
    clock: (Time, Timestamp),
    /// The stamp of number 0.
    origin: Timestamp,
    number: u64,
}

impl Pacer {
    /// The first payload is due at `start`, which is `first_stamp` on the TAI clock.
    pub fn new(rate: Rate, start: Time, first_stamp: Timestamp) -> Self {
        Self { rate, clock: (start, first_stamp), origin: first_stamp, number: 0 }
    }

    /// Moves the next payload up to the frame grid of SMPTE ST 2059-1: a whole number of periods
    /// since 1970. All video sources of one rate then stamp their frames alike.
    #[must_use]
    pub fn on_grid(self) -> Self {
        let number = self.rate.count_covering(self.next_stamp().0);
        Self { origin: Timestamp::default(), number, ..self }
    }

    /// A pacer for another stream, whose first payload goes with this one's next.
    #[must_use]
    pub fn beside(&self, rate: Rate) -> Self {
        Self::new(rate, self.due(), self.next_stamp())
    }

    /// When to send the next payload.
    pub fn due(&self) -> Time {
        self.clock.0 + self.next_stamp().0.saturating_sub(self.clock.1.0)
    }

    /// [`stamp_at`](Self::stamp_at) for a payload that is sent on time.
    pub fn stamp(&mut self, metadata: Metadata) -> Metadata {
        self.stamp_at(self.due(), metadata)
    }

    /// Gives `metadata` the next payload's time stamp, and moves on to the one after. If its
    /// `max_latency_us` is 0, that becomes one period. The time by which `now` is past
    /// [`due`](Self::due) is taken off it, so that lateness counts from when the payload was due.
    pub fn stamp_at(&mut self, now: Time, mut metadata: Metadata) -> Metadata {
        metadata.set_timestamp(self.next_stamp());
        metadata.allow(self.rate.duration_of(1), now.since(self.due()));
        self.number = self.number.saturating_add(1);
        metadata
    }

    fn next_stamp(&self) -> Timestamp {
        Timestamp(self.origin.0.saturating_add(self.rate.duration_of(self.number)))
    }
}
