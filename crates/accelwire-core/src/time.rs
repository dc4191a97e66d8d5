//! The time as the caller tells it, since the core has no clock.

use core::ops::Add;
use core::time::Duration;

/// An instant, in nanoseconds from an origin that the caller picks.
///
/// Arithmetic saturates, so a timeout of [`Duration::MAX`] means "never".
///
/// ```
/// use accelwire_core::Time;
/// use core::time::Duration;
///
/// let deadline = Time(0) + Duration::from_millis(5);
/// assert_eq!(deadline.since(Time(1_000_000)), Duration::from_millis(4));
/// assert_eq!(Time(0).since(deadline), Duration::ZERO);
/// assert_eq!(deadline + Duration::MAX, Time(u64::MAX));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Time(pub u64);

impl Time {
    /// How long after `earlier` this is, or zero if it is not after it.
    #[inline]
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline]
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
    }
}
