//! Which counters exist, which are selected, and when the next sample is due.

use alloc::collections::BTreeSet;
use core::time::Duration;

use super::Error;
use crate::Time;
use crate::armnn::wire::{CounterId, Directory, Selection};
use crate::support::SHORTEST_TIMER;

#[derive(Debug)]
pub(super) struct Sampler {
    known: BTreeSet<CounterId>,
    min_period_us: u32,
    selection: Selection,
    due: Option<Time>,
}

impl Sampler {
    /// Refuses a directory on which Arm's host would hang up.
    pub(super) fn new(directory: &Directory, min_interval: Duration) -> Result<Self, Error> {
        let (mut known, mut names) = (BTreeSet::new(), BTreeSet::new());
        for category in &directory.categories {
            for counter in &category.counters {
                let hardware = directory.hardware.iter().map(|unit| unit.uid);
                let sets = directory.counter_sets.iter().map(|set| set.uid);
                let name = (&category.name, counter.hardware, counter.counter_set, &counter.name);
                if !(listed_once(counter.hardware, hardware)
                    && listed_once(counter.counter_set, sets)
                    && names.insert(name)
                    && counter.ids().all(|id| known.insert(id)))
                {
                    return Err(Error::BadCounter { uid: counter.uid });
                }
            }
        }
        let min_period_us =
            min_interval.max(SHORTEST_TIMER).as_micros().try_into().unwrap_or(u32::MAX);
        Ok(Self { known, min_period_us, selection: Selection::default(), due: None })
    }

    /// Corrects `selection` as Arm NN does, and puts it in force.
    pub(super) fn select(&mut self, mut selection: Selection, now: Time) -> &Selection {
        selection.counters.retain(|id| self.known.contains(id));
        selection.counters.sort_unstable();
        if selection.period_us != 0 {
            selection.period_us = selection.period_us.max(self.min_period_us);
        }
        self.due = (selection.period_us != 0 && !selection.counters.is_empty()).then_some(now);
        self.selection = selection;
        &self.selection
    }

    pub(super) fn is_selected(&self, id: CounterId) -> bool {
        self.due.is_some() && self.selection.counters.binary_search(&id).is_ok()
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.due
    }

    /// Moves on from the sample that is due. Samples that a late caller has missed are not made up.
    pub(super) fn next_due(&mut self, now: Time) -> Option<Time> {
        let period = Duration::from_micros(self.selection.period_us.into());
        self.due = [self.due? + period, now + period].into_iter().find(|&next| next > now);
        self.due
    }
}

fn listed_once(uid: u16, listed: impl Iterator<Item = u16>) -> bool {
    uid == 0 || listed.filter(|&other| other == uid).count() == 1
}
