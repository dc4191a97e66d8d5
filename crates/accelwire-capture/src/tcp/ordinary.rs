//! The short way for nearly every packet: the next segment of a connection on which all is well.
//!
//! It is only a shortcut. Whatever it declines, it has not touched, and takes the general way.

use accelwire_core::Time;
use accelwire_core::ompi::observer::Event;

use super::Connections;
use super::key::Key;
use crate::file::Record;
use crate::packet::Segment;

/// The headers of a whole segment that neither begins nor ends a connection.
pub(crate) struct Ordinary {
    key: Key,
    from_high: bool,
    pub(super) is_window_zero: bool,
    pub(super) sequence: u32,
    pub(super) acknowledged: u32,
}

impl Ordinary {
    #[inline]
    pub(crate) fn of(record: &Record<'_>, segment: &Segment<'_>) -> Option<Self> {
        let is_plain = !(segment.syn || segment.fin || segment.reset) && record.snapped == 0;
        let acknowledged = segment.acknowledged.filter(|_| is_plain)?;
        let (key, from) = Key::of(segment.addresses, segment.ports);
        let (is_window_zero, sequence) = (segment.is_window_zero, segment.start());
        Some(Self { key, from_high: from == 1, is_window_zero, sequence, acknowledged })
    }

    #[inline]
    pub(super) fn from(&self) -> usize {
        self.from_high.into()
    }
}

impl Connections {
    /// Says whether it took the segment.
    #[inline(always)]
    pub(crate) fn ordinary(
        &mut self,
        segment: &Ordinary,
        time: Time,
        payload: &[u8],
        emit: &mut impl FnMut(Event<'_>),
    ) -> bool {
        let is_taken = !(self.has_seconds || self.twins.has_aliases())
            && self.table.followed(segment.key).is_some_and(|connection| {
                connection.push_ordinary(segment, time, payload, &mut self.observer, emit)
            });
        if is_taken {
            (self.stats.packets, self.now) = (self.stats.packets + 1, time);
            // Only time has passed: nothing more is held or remembered than before.
            if self.ending.front().is_some_and(|&(due, _)| due < time) {
                self.tidy(emit);
            }
        }
        is_taken
    }
}
