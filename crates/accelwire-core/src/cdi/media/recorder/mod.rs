//! Decides what goes into a recording, so that none is damaged in silence.
//!
//! - The first sender keeps the recording while it is there. Others are named, and left out.
//! - A file has one format. A change begins another part, and a payload of the wrong size is left out.
//! - Video and sound stay in sync by their stamps: a lost frame is repeated, and lost sound is
//!   silence. The sender's clock need not agree with ours. Payloads with no stamp follow one another.
//! - [`Recorder::finish`] says whether anything is missing.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::media::recorder::{Arrival, Config, Output, Recorder, Shortfall, Step};
//! use accelwire_core::cdi::media::{Format, StreamId, Timestamp, Video};
//! use accelwire_core::cdi::wire::Metadata;
//! use std::{sync::Arc, time::Duration};
//!
//! let format = Arc::new(Format::from(Video::new(2, 1, "25".parse()?)));
//! let mut recorder = Recorder::new(Config::default());
//! recorder.add_output(Output::Video, None, Duration::ZERO);
//!
//! let mut fills = Vec::new();
//! for frame in [1, 2, 5] {
//!     let mut metadata = Metadata::for_stream(StreamId(1));
//!     metadata.set_timestamp(Timestamp(Duration::from_millis(40 * frame)));
//!     let arrival = Arrival::new(metadata, Some(format.clone()), [0; 5]);
//!     recorder.push(Time(0), "10.0.0.1:4000".parse()?, arrival, false);
//!     while let Step::Write(write) = recorder.poll(Time(0)) {
//!         fills.push(write.fill);
//!     }
//! }
//! assert_eq!(fills, [0, 0, 2]);
//! assert!(matches!(recorder.finish(Time(0)), Err(Shortfall::Lost { count: 2, .. })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod monitor;
mod report;
mod senders;
mod slot;
mod timeline;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;
use core::net::SocketAddrV4;
use core::time::Duration;

pub use report::{Arrival, Notice, Shortfall, Stats, Step, Write};

use super::{Format, StreamId};
use crate::Time;
use monitor::{MAX_STREAMS, Monitor};
use senders::Senders;
use slot::{Slot, fits_same_file};
use timeline::Timeline;

/// Settings of a [`Recorder`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Config {
    /// It is done after this many payloads of the first output, and the sound that goes with them.
    /// Default none.
    pub count: Option<u64>,
    /// It is done when the recorded sender says goodbye. Default off.
    pub once: bool,
    /// How long a sender keeps the recording from those that were left out, after its connection has
    /// broken or, in plain UDP mode, it was last heard. Default 3 s.
    pub return_timeout: Duration,
    /// How long the first stream waits for the other, to learn which begins earlier. Default 1 s.
    pub start_timeout: Duration,
    /// The most that is held meanwhile. Default 512 MiB.
    pub max_held_bytes: usize,
    /// The longest gap in all streams that is filled. A longer one is cut out, and its payloads still
    /// count as lost. Default 60 s.
    pub max_gap: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            count: None,
            once: false,
            return_timeout: Duration::from_secs(3),
            start_timeout: Duration::from_secs(1),
            max_held_bytes: 512 << 20,
            max_gap: Duration::from_secs(60),
        }
    }
}

/// What an output takes. A `kind` is one of [`Format::kind`], or `None` for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// One stream of video, in sync.
    Video,
    /// One stream of sound, in sync.
    Audio,
    /// Every ancillary and custom stream, each payload with its position.
    Data,
    /// One stream's payloads, with nothing in place of those that are lost.
    BackToBack {
        /// Which streams may be that one.
        kind: Option<&'static str>,
    },
    /// Payloads are counted and not written. If no other output is there, those of all senders are.
    Count {
        /// Which streams.
        kind: Option<&'static str>,
    },
}

/// Names an output. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputId(pub usize);

/// The decisions of one recording. See [the module](self).
#[derive(Debug)]
pub struct Recorder<B> {
    config: Config,
    slots: Vec<Slot>,
    senders: Senders,
    /// The recorded sender's. The SDK leaves it to a program to send them again after a reconnect.
    formats: BTreeMap<StreamId, Arc<Format>>,
    monitor: Monitor,
    timeline: Timeline<B>,
    notices: VecDeque<Notice>,
    stats: Stats,
    /// Once `count` is reached: how long the other outputs may take to catch up.
    end_by: Option<Time>,
}

impl<B: AsRef<[u8]> + Clone> Recorder<B> {
    /// It has no outputs.
    pub fn new(config: Config) -> Self {
        let (slots, senders, formats, monitor, notices, stats, end_by) = Default::default();
        Self {
            config,
            slots,
            senders,
            formats,
            monitor,
            timeline: Timeline::new(config),
            notices,
            stats,
            end_by,
        }
    }

    /// Adds an output for `stream`, or for the first that suits it. `existing` is how long a file
    /// plays that is to be appended to.
    pub fn add_output(
        &mut self,
        output: Output,
        stream: Option<StreamId>,
        existing: Duration,
    ) -> OutputId {
        let id = OutputId(self.slots.len());
        match output {
            Output::Video | Output::Audio => self.timeline.add_lane(id, existing),
            Output::Data => self.timeline.add_data(existing),
            Output::BackToBack { .. } | Output::Count { .. } => {}
        }
        self.slots.push(Slot::new(output, stream));
        id
    }

    /// For each `Event::Up`.
    pub fn connected(&mut self, peer: SocketAddrV4) {
        self.senders.connected(peer);
    }

    /// For each `Event::Down`. `goodbye` is whether its reason is `PeerClosed`.
    pub fn disconnected(&mut self, now: Time, peer: SocketAddrV4, goodbye: bool) {
        self.senders.disconnected(now, peer, goodbye);
        let is_keeper = self.senders.keeper() == Some(peer);
        if goodbye && (is_keeper || !self.is_recording()) {
            self.monitor.said_goodbye(self.sender_key(peer));
            self.timeline.cut(now);
        } else if is_keeper {
            self.monitor.keeper_broke();
        }
    }

    /// For each `Event::Lost`, with its count.
    pub fn lost(&mut self, peer: SocketAddrV4, count: u64) {
        let keeper = self.senders.keeper();
        let is_left_out = self.is_recording() && keeper.is_some_and(|keeper| keeper != peer);
        if !is_left_out && self.end_by.is_none() && !self.has_ended_once() {
            self.monitor.report_loss(count, keeper == Some(peer));
        }
    }

    /// For each payload that is not `repeated`. `was_slow` is its `is_late()`.
    pub fn push(&mut self, now: Time, peer: SocketAddrV4, mut arrival: Arrival<B>, was_slow: bool) {
        self.stats.received += 1;
        let stream = arrival.metadata.stream();
        if arrival.format.is_none() && self.sender() == Some(peer) {
            arrival.format = stream.and_then(|stream| self.formats.get(&stream)).cloned();
        }
        let is_wanted = self.slots.iter().any(|slot| slot.suits(&arrival));
        if !is_wanted || self.has_ended_once() || !self.admit(now, peer) {
            return;
        }
        if self.senders.keeper() == Some(peer) {
            self.monitor.settle(&arrival);
            if let Some((stream, format)) = stream.zip(arrival.format.clone()) {
                self.formats.insert(stream, format);
                if self.formats.len() > MAX_STREAMS {
                    self.formats.pop_first();
                }
            }
        }
        let had_count = self.has_count();
        let (misfits, mut is_taken) = (self.stats.dropped_wrong_size, false);
        for output in (0..self.slots.len()).map(OutputId) {
            is_taken |= self.offer(now, output, &arrival);
        }
        self.stats.dropped_wrong_size = self.stats.dropped_wrong_size.min(misfits + 1);
        self.stats.dropped_past_count += u64::from(had_count && !is_taken);
        if is_taken {
            self.stats.taken += 1;
            self.monitor.observe(now, self.sender_key(peer), &arrival, was_slow);
        }
        if self.has_count() {
            self.end_by.get_or_insert(now + self.config.start_timeout);
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self, now: Time) -> Step<B> {
        if self.timeline.hold_until.is_some_and(|time| time <= now) {
            self.timeline.release(now);
        }
        let deadlines = [self.timeline.hold_until, self.end_by.filter(|&time| now < time)];
        (self.notices.pop_front().map(Step::Notice))
            .or_else(|| self.timeline.steps.pop_front())
            .unwrap_or(Step::Wait(deadlines.into_iter().flatten().min()))
    }

    /// Whether it has what [`Config::count`] or [`Config::once`] asks for.
    pub fn is_done(&self, now: Time) -> bool {
        let is_level = |index| self.timeline.has_reached(OutputId(index), OutputId(0));
        let is_over = self.end_by.is_some_and(|time| time <= now);
        self.has_ended_once()
            || self.has_count() && (is_over || (1..self.slots.len()).all(is_level))
    }

    /// With [`Config::count`], the fewest further payloads that could make it done, and at least 1.
    /// A receiver whose `set_payload_limit` allows no more than that confirms none past the count.
    pub fn payloads_wanted(&self) -> Option<u64> {
        Some(self.config.count?.saturating_sub(self.slots.first()?.taken).max(1))
    }

    /// The sender that has the recording, or had it last.
    pub fn sender(&self) -> Option<SocketAddrV4> {
        self.senders.keeper()
    }

    /// Ends the recording, and says whether it is whole. [`poll`](Self::poll) then gives what was
    /// still held.
    pub fn finish(&mut self, now: Time) -> Result<(), Shortfall> {
        self.timeline.cut(now);
        let empty = self.slots.iter().find(|it| it.taken == 0 && self.config.count != Some(0));
        let Stats { lost, dropped_wrong_size, .. } = self.stats();
        // A payload that is left out also leaves a gap in the stamps.
        let missing = lost.max(dropped_wrong_size);
        let parts = self.slots.iter().map(|slot| slot.part + 1).max().unwrap_or(0);
        let awaited = self.sender().filter(|_| self.config.once && !self.has_ended_once());
        if missing > 0 {
            Err(Shortfall::Lost { count: missing })
        } else if let Some(slot) = empty {
            Err(Shortfall::Nothing { kind: slot.kind(), stream: slot.wanted })
        } else if let Some(count) = self.config.count.filter(|_| !self.has_count()) {
            Err(Shortfall::Short { taken: self.slots.first().map_or(0, |it| it.taken), count })
        } else if let Some(peer) = awaited.filter(|_| !self.has_count()) {
            Err(Shortfall::NoGoodbye { peer })
        } else if parts > 1 {
            Err(Shortfall::Split { parts })
        } else {
            Ok(())
        }
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        Stats {
            lost: self.monitor.lost(),
            late: self.monitor.late,
            repeated_frames: self.timeline.repeated_frames,
            silent_samples: self.timeline.silent_samples,
            ..self.stats
        }
    }

    fn is_recording(&self) -> bool {
        self.slots.iter().any(|slot| !matches!(slot.output, Output::Count { .. }))
    }

    fn sender_key(&self, peer: SocketAddrV4) -> Option<SocketAddrV4> {
        (!self.is_recording()).then_some(peer)
    }

    fn has_count(&self) -> bool {
        self.config.count.zip(self.slots.first()).is_some_and(|(count, slot)| slot.taken >= count)
    }

    fn has_ended_once(&self) -> bool {
        self.config.once && self.senders.has_said_goodbye()
    }

    fn admit(&mut self, now: Time, peer: SocketAddrV4) -> bool {
        let previous = self.senders.keeper();
        let is_keeper =
            self.senders.admit(now, peer, self.config.return_timeout, &mut self.notices);
        if is_keeper && previous != Some(peer) {
            self.formats.clear();
        }
        if !self.is_recording() {
            self.notices.clear();
            return true;
        }
        if is_keeper && previous != Some(peer) {
            // Another sender may number its streams otherwise.
            self.slots.iter_mut().filter(|it| it.kind().is_some()).for_each(|it| it.chosen = None);
        }
        self.stats.dropped_other_senders += u64::from(!is_keeper);
        is_keeper
    }

    /// Gives whether the output took it.
    fn offer(&mut self, now: Time, output: OutputId, arrival: &Arrival<B>) -> bool {
        let is_full =
            self.has_count() && (output.0 == 0 || self.timeline.has_reached(output, OutputId(0)));
        let slot = &mut self.slots[output.0];
        if is_full
            || !slot.suits(arrival)
            || !slot.choose(arrival.metadata.stream(), &mut self.notices)
        {
            return false;
        }
        if matches!(slot.output, Output::Count { .. }) {
            slot.taken += 1;
            return true;
        }
        let format = arrival.format.as_ref().or(slot.format.as_ref());
        let fit = format.map_or(Ok(()), |format| format.check_size(arrival.data.as_ref().len()));
        let was_misfitting = mem::replace(&mut slot.is_misfitting, fit.is_err());
        if let Err(error) = fit {
            self.stats.dropped_wrong_size += 1;
            self.notices.extend((!was_misfitting).then_some(Notice::WrongSize { error }));
            return false;
        }
        if slot.output != Output::Data
            && let Some(format) = &arrival.format
        {
            if slot.format.as_ref().is_some_and(|old| !fits_same_file(old, format)) {
                self.begin_part(now, output);
            }
            self.slots[output.0].format = Some(format.clone());
        }
        let slot = &mut self.slots[output.0];
        slot.taken += 1;
        let (part, arrival) = (slot.part, arrival.clone());
        let write = Write { output, part, fill: 0, position: Duration::ZERO, arrival };
        match slot.output {
            Output::BackToBack { .. } => self.timeline.steps.push_back(Step::Write(write)),
            _ => self.timeline.push(now, write),
        }
        true
    }

    /// The files of a time line all begin anew, so that each set of parts is in sync.
    fn begin_part(&mut self, now: Time, changed: OutputId) {
        let is_synced =
            |it: &Slot| matches!(it.output, Output::Video | Output::Audio | Output::Data);
        let (part, all) = (self.slots[changed.0].part + 1, is_synced(&self.slots[changed.0]));
        if all {
            self.timeline.restart(now);
        }
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if index == changed.0 || all && is_synced(slot) {
                (slot.part, slot.format) = (part, None);
            }
        }
        self.notices.push_back(Notice::NewPart { part });
    }
}
