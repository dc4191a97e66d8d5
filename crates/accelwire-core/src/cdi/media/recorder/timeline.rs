//! Places video, sound and data on one time line by their stamps.
//!
//! A payload's place is its stamp less an origin. No payload is ever dropped to keep the sync: a
//! stream that falls behind is filled, and one that runs ahead moves the origin, which fills the
//! others. Where the stamps do not follow on, payloads are held until each stream has shown its
//! first, and a new origin joins them to the end of the files.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;

use super::monitor::is_gap;
use super::{Config, Notice, OutputId, Step, Write};
use crate::Time;
use crate::cdi::media::{Format, Rate, Timestamp};

/// A stream that is ahead by no more than this and one payload is in sync.
const AHEAD_TOLERANCE: Duration = Duration::from_millis(10);
/// Further back than this, stamps have jumped.
const MAX_AHEAD: Duration = Duration::from_secs(1);
/// At a higher rate a gap could ask for any number of frames.
const SHORTEST_FRAME: Duration = Duration::from_millis(1);
/// Files whose ends are as far apart as their next stamps, to within this, were cut off in one clip.
const SAME_CLIP_TOLERANCE: Duration = Duration::from_micros(100);
const MAX_HELD: usize = 4096;

/// One file of video or sound.
#[derive(Debug, Default)]
struct Lane {
    /// What the file held before.
    existing: Duration,
    /// Its rate, and the frames or samples that it holds.
    units: Option<(Rate, u64)>,
    filled: Duration,
    origin: Option<i128>,
    last_stamp: Timestamp,
}

impl Lane {
    fn length(&self) -> Duration {
        self.units.map_or(self.existing, |(rate, units)| rate.duration_of(units))
    }
}

#[derive(Debug)]
pub(super) struct Timeline<B> {
    config: Config,
    lanes: BTreeMap<OutputId, Lane>,
    data_length: Duration,
    /// The latest. A lane keeps an older one for as long as its own stamps follow on.
    origin: Option<i128>,
    began: Option<Time>,
    /// How much a lane may have been filled by now. No stamp or rate makes that outgrow the clock.
    may_fill: Duration,
    held: Vec<Write<B>>,
    held_bytes: usize,
    pub(super) hold_until: Option<Time>,
    pub(super) steps: VecDeque<Step<B>>,
    pub(super) repeated_frames: u64,
    pub(super) silent_samples: u64,
}

impl<B: AsRef<[u8]>> Timeline<B> {
    pub(super) fn new(config: Config) -> Self {
        Self {
            config,
            lanes: BTreeMap::new(),
            data_length: Duration::ZERO,
            origin: None,
            began: None,
            may_fill: Duration::ZERO,
            held: Vec::new(),
            held_bytes: 0,
            hold_until: None,
            steps: VecDeque::new(),
            repeated_frames: 0,
            silent_samples: 0,
        }
    }

    pub(super) fn add_lane(&mut self, output: OutputId, existing: Duration) {
        self.lanes.insert(output, Lane { existing, ..Lane::default() });
    }

    pub(super) fn add_data(&mut self, existing: Duration) {
        self.data_length = self.data_length.max(existing);
    }

    /// Whether `output` is as long as `other`, or is not video or sound.
    pub(super) fn has_reached(&self, output: OutputId, other: OutputId) -> bool {
        let lanes = self.lanes.get(&output).zip(self.lanes.get(&other));
        self.held.is_empty() && lanes.is_none_or(|(it, other)| it.length() >= other.length())
    }

    /// What comes next is joined to the end of the files, whatever its stamps.
    pub(super) fn cut(&mut self, now: Time) {
        while !self.held.is_empty() {
            self.release(now);
        }
        self.origin = None;
        self.lanes.values_mut().for_each(|lane| lane.origin = None);
    }

    /// What comes next begins new files.
    pub(super) fn restart(&mut self, now: Time) {
        self.cut(now);
        self.data_length = Duration::ZERO;
        self.lanes
            .values_mut()
            .for_each(|lane| *lane = Lane { filled: lane.filled, ..Lane::default() });
    }

    pub(super) fn push(&mut self, now: Time, write: Write<B>) {
        let elapsed = now.since(*self.began.get_or_insert(now));
        let existing = self.lanes.values().map(|lane| lane.existing).max().unwrap_or_default();
        self.may_fill = self.config.max_gap.saturating_add(elapsed).saturating_add(existing);
        self.place(now, write);
        let is_held = |output| self.held.iter().any(|it| it.output == output);
        if !self.held.is_empty()
            && (self.lanes.keys().all(|&output| is_held(output))
                || self.held.len() >= MAX_HELD
                || self.held_bytes >= self.config.max_held_bytes)
        {
            self.release(now);
        }
    }

    /// Finds an origin for what is held, and writes it.
    pub(super) fn release(&mut self, now: Time) {
        let held = mem::take(&mut self.held);
        (self.held_bytes, self.hold_until) = (0, None);
        let first_of = |&output: &OutputId| held.iter().position(|it| it.output == output);
        let firsts: Vec<usize> = self.lanes.keys().filter_map(first_of).collect();
        let stamp = |index: usize| held[index].arrival.metadata.timestamp();
        let data_stamp = held.first().map(|it| it.arrival.metadata.timestamp());
        let Some(earliest) = firsts.iter().map(|&i| stamp(i)).min().or(data_stamp) else { return };
        let max_gap = self.config.max_gap;
        let is_related = |stamp: Timestamp| stamp.0.saturating_sub(earliest.0) <= max_gap;

        let end = self.longest();
        let mut origin = earliest.nanos() - end.as_nanos() as i128;
        for &i in firsts.iter().filter(|&&i| is_related(stamp(i))) {
            // Sound can begin at any sample, so it is the picture that lands on a whole frame.
            if let Some(Format::Video(video)) = held[i].arrival.format.as_deref() {
                let place = end.saturating_add(stamp(i).0 - earliest.0);
                let frame =
                    video.rate.count_covering(place.saturating_sub(Duration::from_micros(1)));
                origin = stamp(i).nanos() - video.rate.duration_of(frame).as_nanos() as i128;
            }
        }
        let origin = self.resumed_origin(firsts.iter().map(|&i| &held[i])).unwrap_or(origin);
        if self.origin.is_some() || firsts.iter().any(|&i| !is_related(stamp(i))) {
            self.steps.push_back(Step::Notice(Notice::Jump));
        }
        self.origin = Some(origin);
        for (index, write) in held.into_iter().enumerate() {
            let stamp = write.arrival.metadata.timestamp();
            if !firsts.contains(&index) {
                self.place(now, write);
            } else if is_related(stamp) {
                self.write(write, Some(origin));
            } else {
                self.write(write, Some(stamp.nanos() - end.as_nanos() as i128));
            }
        }
    }

    /// The origin at which each lane's first payload follows its file's end, with nothing to fill.
    fn resumed_origin<'a>(&self, firsts: impl Iterator<Item = &'a Write<B>>) -> Option<i128>
    where
        B: 'a,
    {
        let origin = |write: &Write<B>| {
            let length = self.lanes[&write.output].length();
            write.arrival.metadata.timestamp().nanos() - length.as_nanos() as i128
        };
        let origins: Vec<i128> = firsts.map(origin).collect();
        let spread = origins.iter().max()? - origins.iter().min()?;
        let is_one_clip =
            origins.len() == self.lanes.len() && duration(spread) <= SAME_CLIP_TOLERANCE;
        is_one_clip.then_some(origins[0])
    }

    fn longest(&self) -> Duration {
        self.lanes.values().map(Lane::length).max().unwrap_or(self.data_length)
    }

    fn place(&mut self, now: Time, mut write: Write<B>) {
        let stamp = write.arrival.metadata.timestamp();
        let Some(lane) = self.lanes.get(&write.output) else {
            let Some(origin) = self.origin.filter(|_| self.held.is_empty()) else {
                return self.hold(now, write);
            };
            write.position = duration(stamp.nanos() - origin);
            self.data_length = self.data_length.max(write.position);
            return self.steps.push_back(Step::Write(write));
        };
        if self.held.iter().any(|it| it.output == write.output) {
            return self.hold(now, write);
        }
        if stamp.0.is_zero() || stamp == lane.last_stamp {
            return self.write(write, None);
        }
        let may_fill = self.may_fill.saturating_sub(lane.filled);
        let latest = self.longest().saturating_add(self.config.max_gap);
        let latest = latest.min(lane.length().saturating_add(may_fill)).as_nanos() as i128;
        let earliest = lane.length().as_nanos() as i128 - MAX_AHEAD.as_nanos() as i128;
        let fits = |origin: &i128| (earliest..=latest).contains(&(stamp.nanos() - origin));
        match lane.origin.filter(fits).or(self.origin.filter(fits)) {
            Some(origin) => self.write(write, Some(origin)),
            None => self.hold(now, write),
        }
    }

    fn hold(&mut self, now: Time, write: Write<B>) {
        self.hold_until.get_or_insert(now + self.config.start_timeout);
        self.held_bytes += write.arrival.data.as_ref().len();
        self.held.push(write);
    }

    /// With no `origin`, the payload simply follows the last.
    fn write(&mut self, mut write: Write<B>, origin: Option<i128>) {
        let (arrival, stamp) = (&write.arrival, write.arrival.metadata.timestamp());
        let format = arrival.format.as_deref();
        let timing = format.and_then(|format| format.timing(arrival.data.as_ref().len()));
        let (rate, own) = timing.expect("a lane takes only video or sound");
        let lane = self.lanes.get_mut(&write.output).expect("it is a lane's payload");
        let units = lane.units.map_or_else(|| rate.count_in(lane.existing), |(_, units)| units);
        let (is_video, mut ahead) = (matches!(format, Some(Format::Video(_))), Duration::ZERO);
        if let Some(origin) = origin {
            let gap = stamp.nanos() - origin - rate.duration_of(units).as_nanos() as i128;
            let is_first = lane.origin.replace(origin) != Some(origin);
            let is_too_fast = is_video && rate.duration_of(1) < SHORTEST_FRAME;
            if !is_too_fast && (is_first || is_gap(duration(gap), rate.duration_of(own))) {
                write.fill =
                    rate.count_in(duration(gap).min(self.may_fill.saturating_sub(lane.filled)));
            }
            ahead = duration(-gap);
        }
        lane.units = Some((rate, units.saturating_add(write.fill).saturating_add(own)));
        lane.filled = lane.filled.saturating_add(rate.duration_of(write.fill));
        lane.last_stamp = stamp;
        *if is_video { &mut self.repeated_frames } else { &mut self.silent_samples } += write.fill;
        if ahead > rate.duration_of(own).saturating_add(AHEAD_TOLERANCE) {
            let all = self.lanes.values_mut().map(|it| &mut it.origin).chain([&mut self.origin]);
            for same in all.filter(|other| **other == origin).flatten() {
                *same -= ahead.as_nanos() as i128;
            }
        }
        self.steps.push_back(Step::Write(write));
    }
}

/// Zero if `nanos` is negative.
fn duration(nanos: i128) -> Duration {
    Duration::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64)
}
