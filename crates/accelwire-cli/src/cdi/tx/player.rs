//! Moves payloads from the sources through a `Playout` to the transmitter, and prints what happens.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddrV4;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{Error, Event};
use accelwire_core::cdi::media::playout::{Cue, Outcome, Playout, Stats, Step, TrackId};
use accelwire_core::cdi::media::{Format, StreamId};
use accelwire_socket::cdi::{Transmitter, tai_now};
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

use super::source::Feed;
use crate::cdi::progress::{Health, Progress};
use crate::cdi::wake::Sleeper;
use crate::cdi::{formats, report};

/// How long the sends under way get after Ctrl-C.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// How long it waits for a receiver or a pipe before it says so.
const QUIET_WAIT: Duration = Duration::from_secs(5);

pub struct Track {
    pub id: TrackId,
    pub feed: Feed,
    /// That of its first payload, once there is one.
    pub description: Option<String>,
}

pub struct Player<'a> {
    pub transmitter: Transmitter,
    pub address: SocketAddrV4,
    /// How long to go without a connection.
    pub timeout: Option<Duration>,
    /// Whether Ctrl-C is the usual way to end it.
    pub is_endless: bool,
    pub playout: Playout,
    pub tracks: Vec<Track>,
    pub sleeper: Sleeper,
    pub progress: Progress<'a>,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    formats: BTreeMap<StreamId, Arc<Format>>,
    /// The formats of the sends under way.
    sending: VecDeque<Option<Arc<Format>>>,
    down_since: Option<Time>,
    has_connected: bool,
    /// When to say what it is waiting for.
    explain_at: Option<Time>,
    stop_by: Option<Time>,
    /// Why a file ended early. What came before it is still sent.
    failure: Option<anyhow::Error>,
}

impl Player<'_> {
    /// Plays to the end, says goodbye and prints the summary.
    pub fn run(mut self) -> Result<()> {
        let played = self.play();
        let closed = match played.is_ok() && self.playout.is_done() {
            true => self.transmitter.close().map_err(Into::into),
            false => {
                self.transmitter.abort();
                Ok(())
            }
        };
        // Sends that were cut off come back now.
        while let Ok(Some(event)) = self.transmitter.next_event(Some(Duration::ZERO)) {
            _ = self.take_event(event);
        }
        self.playout.stop();
        if played.is_ok() || self.totals().played > 0 {
            self.print_summary(true)?;
        }
        played.and(closed).and(self.state.failure.map_or(Ok(()), Err))
    }

    fn play(&mut self) -> Result<()> {
        self.state.explain_at = Some(self.sleeper.clock.now() + QUIET_WAIT);
        match self.transmitter.is_up() {
            true => self.note_up(),
            false => self.state.down_since = Some(self.sleeper.clock.now()),
        }
        loop {
            // Every event is taken before each send, so none overtakes one that is to go again.
            while let Some(event) = self.transmitter.next_event(Some(Duration::ZERO))? {
                self.take_event(event)?;
            }
            let now = self.sleeper.clock.now();
            self.feed(now)?;
            self.show(now)?;
            if self.sleeper.is_interrupted() && self.state.stop_by.is_none() {
                self.stop(now);
            }
            let due = match self.playout.poll(now, tai_now()) {
                Step::Send { cue, .. } => {
                    self.send(cue)?;
                    continue;
                }
                Step::Dropped { track, cue } => {
                    self.tracks[track.0].feed.recycle(cue.data);
                    continue;
                }
                Step::Wait(due) => due,
            };
            let is_idle = self.tracks.is_empty();
            let has_played = self.playout.is_done() && !is_idle;
            let is_stopped = |by| self.playout.is_done() || by <= now;
            if self.state.stop_by.map_or(has_played && self.state.has_connected, is_stopped) {
                return Ok(());
            }
            let give_up_at =
                self.state.down_since.zip(self.timeout).map(|(since, wait)| since + wait);
            let is_over = has_played && self.totals().played > 0;
            if is_over || give_up_at.is_some_and(|time| time <= now) {
                bail!("no connection to {} (stage: {})", self.address, self.transmitter.state());
            }
            if self.state.explain_at.take_if(|time| *time <= now).is_some() {
                self.explain_wait();
            }
            if is_idle {
                self.progress.output.stop_if_closed()?;
            }
            let State { explain_at, stop_by, .. } = self.state;
            let deadlines = [due, give_up_at, explain_at, stop_by, self.progress.next_update()];
            self.sleeper.sleep(Some(self.transmitter.as_fd()), deadlines)?;
        }
    }

    fn feed(&mut self, now: Time) -> Result<()> {
        for track in &mut self.tracks {
            while self.playout.has_room(now, track.id)
                && let Some(piece) = track.feed.try_next()
            {
                match piece {
                    Ok(Some(cue)) => {
                        track.description.get_or_insert_with(|| describe(&cue));
                        self.playout.push(now, track.id, cue);
                    }
                    Ok(None) => self.playout.end(track.id),
                    Err(error) if track.description.is_none() => return Err(error),
                    Err(error) => {
                        self.state.failure.get_or_insert(error);
                        self.playout.end(track.id);
                    }
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, Cue { metadata, format, data, .. }: Cue) -> Result<()> {
        if let Some((stream, format)) = metadata.stream().zip(format.clone())
            && self.state.formats.insert(stream, format.clone()).as_ref() != Some(&format)
        {
            self.transmitter.set_format(stream, &format)?;
        }
        self.state.sending.push_back(format);
        self.transmitter.send(metadata, data)?;
        Ok(())
    }

    fn take_event(&mut self, event: Event) -> Result<()> {
        let Event::Sent { buf, result, late, length, .. } = event else {
            match event {
                Event::Up { .. } => self.note_up(),
                Event::Down { .. } => {
                    let now = self.sleeper.clock.now();
                    (self.state.down_since, self.state.explain_at) =
                        (Some(now), Some(now + QUIET_WAIT));
                    self.playout.disconnected();
                }
                _ => {}
            }
            return self.progress.print(|output| report::event(output, &event));
        };
        let format = self.state.sending.pop_front().flatten();
        let (outcome, failure) = match result {
            Ok(()) => {
                self.progress.record(format.as_deref(), length);
                (if late { Outcome::Late } else { Outcome::OnTime }, Ok(()))
            }
            Err(Error::Stale) => (Outcome::Stale, Ok(())),
            Err(Error::Interrupted | Error::NotConnected) => (Outcome::Interrupted, Ok(())),
            Err(error) => (Outcome::Interrupted, Err(error)),
        };
        if let Some((track, buf)) = self.playout.sent(buf, outcome) {
            self.tracks[track.0].feed.recycle(buf);
        }
        failure.with_context(|| format!("cannot send a payload to {}", self.address))
    }

    fn note_up(&mut self) {
        (self.state.down_since, self.state.has_connected) = (None, true);
        self.playout.connected();
    }

    fn stop(&mut self, now: Time) {
        if !self.is_endless && !self.playout.is_done() {
            self.state.failure.get_or_insert(anyhow!("interrupted before the end"));
        }
        self.state.stop_by = Some(now + STOP_TIMEOUT);
        self.playout.stop();
    }

    fn explain_wait(&self) {
        if self.state.down_since.is_some() {
            self.progress.warn(format_args!("still waiting for a receiver at {}", self.address));
        }
        for track in self.tracks.iter().filter(|it| it.description.is_none()) {
            if self.playout.has_room(self.sleeper.clock.now(), track.id) {
                self.progress.warn(format_args!("still waiting for {}", track.feed.name()));
            }
        }
    }

    fn show(&mut self, now: Time) -> Result<()> {
        let totals = self.totals();
        let health = || {
            let latency = self.transmitter.peer_stats().latency_p99;
            self.transmitter.restart_latencies();
            Health { payloads: totals.completed, latency, late: totals.late, lost: lost(&totals) }
        };
        if self.progress.update(now, health) { self.print_summary(false) } else { Ok(()) }
    }

    fn totals(&self) -> Stats {
        let mut sum = Stats::default();
        for stats in self.tracks.iter().map(|track| self.playout.stats(track.id)) {
            sum.played += stats.played;
            sum.completed += stats.completed;
            sum.late += stats.late;
            sum.dropped_stale += stats.dropped_stale;
            sum.dropped_interrupted += stats.dropped_interrupted;
        }
        sum
    }

    fn print_summary(&mut self, is_final: bool) -> Result<()> {
        let confirms = self.transmitter.confirms();
        let counts = |stats: &Stats| {
            json!({
                "sent": stats.played,
                "written": stats.completed,
                "delivered": confirms.then_some(stats.completed),
                "lost": lost(stats),
                "late": stats.late,
            })
        };
        let tracks: Vec<_> = self.tracks.iter().map(|it| (it, self.playout.stats(it.id))).collect();
        let totals = self.totals();
        self.progress.print(|output| {
            for (track, stats) in &tracks {
                let Stats { played, completed, late, .. } = stats;
                let (name, lost) = (track.feed.name(), lost(stats));
                let fate = if confirms { "delivered" } else { "written" };
                let format = track.description.as_deref().unwrap_or("nothing read");
                output.text(format_args!(
                    "{played} sent, {completed} {fate}, {lost} lost, {late} late: {name} ({format})"
                ))?;
            }
            output.json(|| {
                let each = tracks.iter().map(|(track, stats)| {
                    formats::joined(json!({ "source": track.feed.name() }), counts(stats))
                });
                let head = json!({ "type": "summary", "final": is_final });
                let mut object = formats::joined(head, counts(&totals));
                object["tracks"] = each.collect::<Value>();
                object
            })
        })
    }
}

fn lost(stats: &Stats) -> u64 {
    stats.dropped_stale + stats.dropped_interrupted
}

fn describe(cue: &Cue) -> String {
    cue.format
        .as_deref()
        .map_or_else(|| format!("{} bytes each", cue.data.len()), formats::describe)
}
