//! Puts both directions of one connection in the order in which its two ends saw them.
//!
//! A segment waits for the bytes before it, and also for those that it acknowledges. So an answer
//! never overtakes what it answers, and neither does the gap in which an answer was lost.

use std::time::Duration;

use accelwire_core::Time;

use super::half::{Half, Piece};
use super::ordinary::Ordinary;
use crate::packet::Segment;

/// Where ordered data goes. `from` is 0 or 1.
pub(super) trait Sink {
    fn bytes(&mut self, from: usize, time: Time, bytes: &[u8]);
    fn dropped(&mut self, from: usize, len: u64);
    /// As `bytes`, for a segment whose last `missed` bytes the snap length cut off.
    fn snapped(&mut self, from: usize, time: Time, bytes: &[u8], missed: u64);
}

#[derive(Default)]
pub(super) struct Order {
    pub halves: [Half; 2],
}

impl Order {
    /// Takes a segment that `from` sent. False means that its data had all been seen before.
    #[inline]
    pub(super) fn push(
        &mut self,
        from: usize,
        time: Time,
        segment: &Segment<'_>,
        sink: &mut impl Sink,
    ) -> bool {
        let (sequence, len) = (segment.start(), segment.len());
        let half = &mut self.halves[from];
        half.saw_packet = true;
        half.saw_syn |= segment.syn;
        if segment.syn || len > 0 {
            half.origin.get_or_insert(sequence);
        }
        // The number of a bare reset is copied from the segment that provoked it.
        if segment.reset && segment.acknowledged.is_none() {
            return true;
        }
        let after = segment.acknowledged.map_or(0, |number| {
            self.halves[1 - from].acknowledge(
                number,
                segment.is_window_zero && !segment.reset,
                time,
            )
        });
        let half = &mut self.halves[from];
        let Some(start) = half.position(sequence) else { return true };
        let end = (start + len as i64).max(0) as u64;
        half.note_sent(start.max(0) as u64..end, time);
        if segment.fin {
            half.fin.get_or_insert(end);
        }
        // The payload of a reset is a remark for people, and no part of the stream.
        let mut is_news = true;
        if len > 0 && !segment.reset {
            let bytes = segment.payload.get(start.min(0).unsigned_abs() as usize..).unwrap_or(&[]);
            let piece = Piece { start: start.max(0) as u64, bytes, end, after, time };
            if end <= half.next {
                is_news = false;
            } else if self.is_ready(from, &piece) {
                self.deliver(from, &piece, sink);
            } else {
                is_news = self.halves[from].hold(&piece);
            }
        }
        if self.held_cost() > 0 {
            self.drain(sink);
        }
        is_news
    }

    /// As [`push`](Self::push) with nothing held, if the segment waits for nothing and repeats
    /// nothing. Says whether that is so, and the caller then passes its `len` bytes on.
    #[inline(always)]
    pub(super) fn take_next(&mut self, segment: &Ordinary, time: Time, len: u64) -> bool {
        let [low, high] = &mut self.halves;
        let (half, other) = if segment.from() == 0 { (low, high) } else { (high, low) };
        let has_passed = |after| len == 0 || after <= other.next.cast_signed();
        let is_next = half.position(segment.sequence) == Some(half.next.cast_signed())
            && other.position(segment.acknowledged).is_some_and(has_passed);
        if is_next {
            other.acknowledge(segment.acknowledged, segment.is_window_zero, time);
            half.note_sent(half.next..half.next + len, time);
            half.next += len;
        }
        is_next
    }

    #[inline]
    pub(super) fn held_cost(&self) -> usize {
        self.halves[0].held_cost + self.halves[1].held_cost
    }

    /// Whether something that is waited for has reached its receiver, so that the capture lost it.
    pub(super) fn waits_in_vain(&self) -> bool {
        self.halves.iter().any(Half::next_has_arrived)
    }

    /// Stops waiting for what was acknowledged more than `timeout` ago and has still not come.
    pub(super) fn expire(&mut self, now: Time, timeout: Duration, sink: &mut impl Sink) {
        while let Some(from) = self.earliest()
            && self.halves[from].first_held().is_some_and(|piece| now.since(piece.time) > timeout)
            && self.waits_in_vain()
        {
            self.give_up(sink);
        }
    }

    /// Stops waiting for what the earliest held segment needs.
    pub(super) fn give_up(&mut self, sink: &mut impl Sink) {
        if let Some(from) = self.earliest() {
            self.force(from, sink);
            self.drain(sink);
        }
    }

    /// Passes on all that is held, and the gaps up to the last byte known to have been sent.
    pub(super) fn flush(&mut self, sink: &mut impl Sink) {
        self.halves.iter_mut().for_each(Half::end_at_network_loss);
        while self.held_cost() > 0 {
            self.give_up(sink);
        }
        for from in 0..2 {
            self.skip(from, self.halves[from].sent(), sink);
        }
    }

    #[inline]
    fn is_ready<B>(&self, from: usize, piece: &Piece<B>) -> bool {
        piece.start <= self.halves[from].next && self.halves[1 - from].has_reached(piece.after)
    }

    fn drain(&mut self, sink: &mut impl Sink) {
        loop {
            let [a, b] = [0, 1].map(|from| {
                let (piece, next) = (self.halves[from].first_held()?, self.halves[from].next);
                (piece.start <= next).then(|| piece.end <= next || self.is_ready(from, piece))
            });
            let from = match (a, b) {
                (Some(true), _) => 0,
                (_, Some(true)) => 1,
                // Each acknowledges the other, so one is a retransmission and neither need wait.
                (Some(false), Some(false)) => self.earliest().unwrap_or(0),
                _ => return,
            };
            if let Some(piece) = self.halves[from].pop_held() {
                self.deliver(from, &piece, sink);
            }
        }
    }

    /// The direction whose first held segment was sent first.
    fn earliest(&self) -> Option<usize> {
        match self.halves.each_ref().map(Half::first_held) {
            [None, None] => None,
            [Some(_), None] => Some(0),
            [None, Some(_)] => Some(1),
            [Some(a), Some(b)] => {
                Some(usize::from((a.after > b.start, a.time) > (b.after > a.start, b.time)))
            }
        }
    }

    fn force(&mut self, from: usize, sink: &mut impl Sink) {
        let Some(piece) = self.halves[from].pop_held() else { return };
        let other = &self.halves[1 - from];
        let other_resumes = other.first_held().map_or(u64::MAX, |held| held.start);
        self.skip(1 - from, other.clamp(piece.after).min(other_resumes), sink);
        self.skip(from, piece.start, sink);
        self.deliver(from, &piece, sink);
    }

    fn skip(&mut self, from: usize, to: u64, sink: &mut impl Sink) {
        let half = &mut self.halves[from];
        if to > half.next {
            sink.dropped(from, to - half.next);
            (half.next, half.had_gap) = (to, true);
        }
    }

    /// `piece` must start no later than the next byte.
    #[inline]
    fn deliver(&mut self, from: usize, piece: &Piece<impl AsRef<[u8]>>, sink: &mut impl Sink) {
        let half = &mut self.halves[from];
        let seen = usize::try_from(half.next - piece.start).unwrap_or(usize::MAX);
        let bytes = piece.bytes.as_ref().get(seen..).unwrap_or_default();
        half.next += bytes.len() as u64;
        if piece.end > half.next {
            sink.snapped(from, piece.time, bytes, piece.end - half.next);
            (half.next, half.had_gap) = (piece.end, true);
        } else if !bytes.is_empty() {
            sink.bytes(from, piece.time, bytes);
        }
    }
}
