//! One thing's time on the two sides of a comparison, and what the difference means.

use alloc::string::String;
use alloc::sync::Arc;
use core::ops::RangeInclusive;

use super::drift::Drift;

/// With fewer durations on a side, nothing is concluded.
const MIN_COUNT: usize = 5;

/// One thing's time in the base and in the new recordings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What it is called, on the new side if it is there.
    pub label: String,
    /// `None` if it was added.
    pub base: Option<Measurement>,
    /// `None` if it was removed.
    pub new: Option<Measurement>,
    /// What the difference means.
    pub verdict: Verdict,
}

/// One side of a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measurement {
    /// How often it was timed.
    pub count: usize,
    /// A layer's fastest execution, or zero if it never ran to its end. For a kind, a backend or an
    /// inference, the sum of that over its parts.
    pub fastest_ns: u64,
    /// Where its undisturbed time probably lies. It includes `fastest_ns`, and for the base what it
    /// would have taken if the machine seems to have run at another speed for the new side.
    pub range_ns: RangeInclusive<u64>,
    /// For a layer, what ran it.
    pub backend: Option<Arc<str>>,
}

/// What the difference between two [measurements](Measurement) means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It takes longer, by more than [`Config::min_change`](super::Config::min_change).
    Slower,
    /// It takes less time, by more than that.
    Faster,
    /// The difference, if any, is within that.
    Noise,
    /// The times vary too much to say which of those three it is.
    CannotTell,
    /// One side has fewer than five durations, which is too few to tell.
    TooFew,
    /// Only the new side has it.
    Added,
    /// Only the base has it.
    Removed,
}

/// Whether something is slower than a limit allows. See [`Change::gate`].
///
/// The worse outcome is the greater, so that of several is their `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// It is within the limit.
    Pass,
    /// It may be either: the times vary too much, are too few, or only one side has them.
    CannotTell,
    /// It is over the limit.
    Fail,
}

/// The smallest change that gets a verdict of slower or faster. It must be over all three.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    pub(super) fraction: f64,
    pub(super) ns: u64,
    pub(super) drift: Drift,
}

impl Change {
    /// The new time less the base's. A side that lacks the thing counts as zero.
    pub fn difference_ns(&self) -> i64 {
        let [base, new] = [&self.base, &self.new].map(|s| s.as_ref().map_or(0, |s| s.fastest_ns));
        (i128::from(new) - i128::from(base)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The difference as a fraction of the base: 0.5 is half as long again. `None` unless both
    /// sides were timed.
    pub fn fraction(&self) -> Option<f64> {
        let (base, new) = (self.base.as_ref()?, self.new.as_ref()?);
        (base.fastest_ns > 0 && new.count > 0).then(|| growth(base.fastest_ns, new.fastest_ns))
    }

    /// Where the true [fraction](Self::fraction) probably lies. Its end may be infinite. `None`
    /// unless each side has five durations.
    pub fn fraction_range(&self) -> Option<RangeInclusive<f64>> {
        let [base, new] = self.ranges()?;
        Some(growth(*base.end(), *new.start())..=growth(*base.start(), *new.end()))
    }

    /// Whether it is a layer that now runs on another backend.
    pub fn has_moved(&self) -> bool {
        let [base, new] = [&self.base, &self.new].map(|side| side.as_ref()?.backend.as_ref());
        base.zip(new).is_some_and(|(base, new)| base != new)
    }

    /// The test for CI: whether it is slower by more than `fraction` of the base. It fails or passes
    /// only if all of its [range](Self::fraction_range) does.
    pub fn gate(&self, fraction: f64) -> Gate {
        match self.fraction_range() {
            Some(range) if *range.start() > fraction => Gate::Fail,
            Some(range) if *range.end() <= fraction => Gate::Pass,
            _ => Gate::CannotTell,
        }
    }

    /// Whether the [`gate`](Self::gate) fails. False is no pass, since it may be unable to tell.
    pub fn is_slower_by_more_than(&self, fraction: f64) -> bool {
        self.gate(fraction) == Gate::Fail
    }

    pub(super) fn new(sides: [Option<(String, Measurement)>; 2], threshold: Threshold) -> Self {
        let [(base_label, mut base), (new_label, new)] = sides.map(Option::unzip);
        base.iter_mut().for_each(|base| threshold.drift.widen(base));
        let label = new_label.or(base_label).unwrap_or_default();
        let change = Self { label, base, new, verdict: Verdict::TooFew };
        Self { verdict: change.judge(threshold), ..change }
    }

    fn judge(&self, Threshold { fraction, ns, .. }: Threshold) -> Verdict {
        let Some(([base, new], range)) = self.ranges().zip(self.fraction_range()) else {
            return match (&self.base, &self.new) {
                (None, _) => Verdict::Added,
                (_, None) => Verdict::Removed,
                _ => Verdict::TooFew,
            };
        };
        let (&least, &most) = (range.start(), range.end());
        if least > fraction && new.start().saturating_sub(*base.end()) > ns {
            Verdict::Slower
        } else if most < -fraction && base.start().saturating_sub(*new.end()) > ns {
            Verdict::Faster
        } else if least >= -fraction && most <= fraction {
            Verdict::Noise
        } else {
            Verdict::CannotTell
        }
    }

    fn ranges(&self) -> Option<[&RangeInclusive<u64>; 2]> {
        let (base, new) = (self.base.as_ref()?, self.new.as_ref()?);
        (base.count.min(new.count) >= MIN_COUNT).then_some([&base.range_ns, &new.range_ns])
    }
}

fn growth(from_ns: u64, to_ns: u64) -> f64 {
    let difference = i128::from(to_ns) - i128::from(from_ns);
    if difference == 0 { 0.0 } else { difference as f64 / from_ns as f64 }
}
