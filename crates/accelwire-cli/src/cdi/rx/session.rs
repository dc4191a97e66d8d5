//! Moves payloads from the receiver through a `Recorder` to the writers, and prints what happens.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::net::SocketAddrV4;
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::media::recorder::{Arrival, Recorder, Shortfall, Stats, Step};
use accelwire_core::cdi::media::{DelayBuffer, DelayConfig};
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::probe::Reason;
use accelwire_os::DropLog;
use accelwire_socket::cdi::{Error, Receiver};
use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Arguments;
use super::writer::{Shared, Writer};
use crate::cdi::progress::{Health, Progress};
use crate::cdi::report;
use crate::cdi::wake::Sleeper;

/// How long a sender gets to finish a payload and take its last confirmations.
const LINGER: Duration = Duration::from_secs(2);

/// How long a pipe's reader may take nothing before we say so or, after Ctrl-C, give up on it.
const PIPE_PATIENCE: Duration = Duration::from_secs(3);

const NEVER: Time = Time(u64::MAX);

pub struct Session<'a> {
    arguments: &'a Arguments,
    receiver: Receiver,
    recorder: Recorder<Shared>,
    /// One for each of the recorder's outputs, unless that only counts.
    writers: Vec<Writer>,
    sleeper: Sleeper,
    progress: Progress<'a>,
    delayed: BTreeMap<SocketAddrV4, DelayBuffer<Payload>>,
    home: mpsc::Sender<(SocketAddrV4, Vec<u8>)>,
    returned: mpsc::Receiver<(SocketAddrV4, Vec<u8>)>,
    /// On a terminal, a line for each frame would bury the rest.
    lists_payloads: bool,
    missing_formats: DropLog,
    last_payload: Time,
    /// How many the receiver has given us.
    payloads: u64,
    is_closing: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        arguments: &'a Arguments,
        receiver: Receiver,
        (recorder, writers): (Recorder<Shared>, Vec<Writer>),
        sleeper: Sleeper,
        progress: Progress<'a>,
    ) -> Self {
        let (home, returned) = mpsc::channel();
        let is_watched =
            progress.is_shown() && io::stdout().is_terminal() && !progress.output.is_json();
        Self {
            lists_payloads: !(is_watched && (arguments.avm || !writers.is_empty())),
            last_payload: sleeper.clock.now(),
            arguments,
            receiver,
            recorder,
            writers,
            sleeper,
            progress,
            delayed: BTreeMap::new(),
            home,
            returned,
            missing_formats: DropLog::default(),
            payloads: 0,
            is_closing: false,
        }
    }

    /// Receives to the end, finishes the files and prints the summary.
    pub fn run(mut self) -> Result<()> {
        let received = self.receive();
        let is_unread = self.is_unread();
        let closed_pipe = self.writers.iter().find(|it| it.has_ended()).map(|it| it.name.clone());
        let drained = self.drain();
        let now = self.sleeper.clock.now();
        let verdict = self.recorder.finish(now);
        self.write_due(now);
        let written = self.finish_files();
        self.print_summary(true)?;
        written.and(received).and(drained)?;
        match (verdict, closed_pipe) {
            (Err(lost @ Shortfall::Lost { .. }), _) => Err(lost.into()),
            (_, Some(name)) if self.writers.len() > 1 => {
                bail!("the reader of {name} has gone, so the other outputs end here too")
            }
            // Whoever closed the pipe has what they wanted.
            _ if is_unread => Ok(()),
            (verdict, _) => Ok(verdict?),
        }
    }

    fn receive(&mut self) -> Result<()> {
        let (mut is_paused, mut limit) = (false, None);
        loop {
            let now = self.sleeper.clock.now();
            let delayed_until = self.release_delayed(now, None)?;
            let held_until = self.write_due(now);
            self.show(now)?;
            if self.recorder.is_done(now) || self.sleeper.is_interrupted() || self.is_unread() {
                return Ok(());
            }
            if self.writers.iter().any(Writer::is_behind) != is_paused {
                is_paused = !is_paused;
                self.receiver.set_paused(is_paused);
                self.last_payload = now;
            }
            let wanted = self.recorder.payloads_wanted().map(|it| it.saturating_add(self.payloads));
            if std::mem::replace(&mut limit, wanted) != wanted {
                self.receiver.set_payload_limit(limit);
            }
            self.returned.try_iter().for_each(|(peer, buf)| self.receiver.recycle(peer, buf));
            if let Some(event) = self.receiver.next_event(Some(Duration::ZERO))? {
                self.take_event(event)?;
                continue;
            }
            let timeout = self.arguments.timeout.filter(|_| !is_paused);
            let give_up_at = timeout.map(|timeout| self.last_payload + timeout);
            if let Some(timeout) = timeout.filter(|_| give_up_at <= Some(now)) {
                bail!("no payload has come for {}", humantime::format_duration(timeout));
            }
            let deadlines = [delayed_until, held_until, give_up_at, self.progress.next_update()];
            self.sleeper.sleep(Some(self.receiver.as_fd()), deadlines)?;
        }
    }

    /// What a sender has been told has arrived is recorded.
    fn drain(&mut self) -> Result<()> {
        self.is_closing = true;
        self.receiver.set_paused(false);
        self.receiver.start_close(Some(LINGER));
        loop {
            match self.receiver.next_event(None) {
                Ok(event) => event.into_iter().try_for_each(|event| self.take_event(event))?,
                Err(Error::Closed) => return self.release_delayed(NEVER, None).map(drop),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Whether a writer has ended or, with none and no `--count`, nobody reads what is printed.
    fn is_unread(&self) -> bool {
        let only_prints = self.writers.is_empty() && self.arguments.count.is_none();
        self.writers.iter().any(Writer::has_ended)
            || only_prints && self.progress.output.stop_if_closed().is_err()
    }

    fn take_event(&mut self, event: Event) -> Result<()> {
        let now = self.sleeper.clock.now();
        match event {
            Event::Payload { peer, payload, .. } => {
                (self.last_payload, self.payloads) = (now, self.payloads + 1);
                let Some(delay) = self.arguments.delay_ms else {
                    return self.take_payload(peer, payload);
                };
                let mut config = DelayConfig::default();
                config.delay = Duration::from_millis(delay);
                let buffer = self.delayed.entry(peer).or_insert_with(|| DelayBuffer::new(config));
                buffer.push(now, payload.metadata.timestamp(), payload.data.len(), payload);
                return Ok(());
            }
            Event::Up { peer, .. } => self.recorder.connected(peer),
            Event::Lost { peer, ref loss, .. } => self.recorder.lost(peer, loss.count),
            Event::Down { peer, reason, .. } => {
                self.release_delayed(NEVER, Some(peer))?;
                self.delayed.remove(&peer);
                let goodbye = reason == Reason::PeerClosed;
                self.recorder.disconnected(now, peer, goodbye);
                let is_awaited = self.arguments.once && self.recorder.sender() == Some(peer);
                if is_awaited && !goodbye && !self.is_closing {
                    self.progress
                        .warn(format_args!("{peer} has gone without a goodbye; waiting for it"));
                }
            }
            _ => {}
        }
        self.progress.print(|output| report::event(output, &event))
    }

    /// Takes what is due by `time` of one sender or of all, and gives when the next is.
    fn release_delayed(&mut self, time: Time, only: Option<SocketAddrV4>) -> Result<Option<Time>> {
        let mut due = Vec::new();
        for (&peer, buffer) in
            self.delayed.iter_mut().filter(|(it, _)| only.is_none_or(|peer| peer == **it))
        {
            due.extend(std::iter::from_fn(|| buffer.pop(time)).map(|payload| (peer, payload)));
        }
        due.into_iter().try_for_each(|(peer, payload)| self.take_payload(peer, payload))?;
        // In plain UDP mode no `Down` takes a sender's buffer away.
        if self.delayed.len() > self.arguments.max_peers {
            self.delayed.retain(|_, buffer| buffer.next_due().is_some());
        }
        Ok(self.delayed.values().filter_map(DelayBuffer::next_due).min())
    }

    fn take_payload(&mut self, peer: SocketAddrV4, mut payload: Payload) -> Result<()> {
        if self.arguments.avm {
            self.check_format(peer, &payload)?;
        }
        if payload.repeated {
            return self.progress.print(|output| report::repeat(output, peer, &payload));
        }
        let format = payload.stream.as_ref().and_then(|it| it.format.clone()?.ok());
        self.progress.record(format.as_deref(), payload.data.len());
        let data = Shared::new(peer, std::mem::take(&mut payload.data), self.home.clone());
        let arrival = Arrival::new(payload.metadata.clone(), format, data.clone());
        let (now, before) = (self.sleeper.clock.now(), self.recorder.stats());
        self.recorder.push(now, peer, arrival, payload.is_late());
        let after = self.recorder.stats();
        // What comes after `--count` while the connection closes was not asked for.
        if !self.lists_payloads || self.is_closing && after.taken == before.taken {
            return Ok(());
        }
        let (avm, late) = (self.arguments.avm, payload.is_late() || after.late > before.late);
        self.progress
            .print(|output| report::payload(output, peer, &payload, data.as_ref(), avm, late))
    }

    fn check_format(&mut self, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
        let known = payload.stream.as_ref().and_then(|it| Some((it, it.format.as_ref()?)));
        let Some((stream, format)) = known else {
            return self.progress.print(|_| {
                self.missing_formats.note(format_args!("a payload from {peer} has no format"));
                Ok(())
            });
        };
        if stream.format_changed {
            self.progress
                .print(|output| report::format(output, peer, stream.id, format.as_deref()))?;
        }
        match format.as_ref().map(|format| format.check_size(payload.data.len())) {
            Ok(Err(error)) => {
                self.progress.print(|out| report::wrong_size(out, peer, stream.id, payload, &error))
            }
            _ => Ok(()),
        }
    }

    /// Gives when the recorder is next due.
    fn write_due(&mut self, now: Time) -> Option<Time> {
        loop {
            match self.recorder.poll(now) {
                Step::Write(write) => self.writers[write.output.0].write(write),
                Step::Notice(notice) => self.progress.warn(notice),
                Step::Wait(until) => return until,
            }
        }
    }

    fn finish_files(&mut self) -> Result<()> {
        self.writers.iter_mut().for_each(Writer::close);
        let (mut written, mut since, mut has_warned) =
            (self.written(), self.sleeper.clock.now(), false);
        while let Some(writer) = self.writers.iter().find(|it| !it.has_ended()) {
            let now = self.sleeper.clock.now();
            if written != self.written() {
                (written, since) = (self.written(), now);
            }
            if writer.is_pipe && since + PIPE_PATIENCE <= now {
                if self.sleeper.is_interrupted()
                    && self.writers.iter().all(|it| it.is_pipe || it.has_ended())
                {
                    break;
                }
                if !std::mem::replace(&mut has_warned, true) {
                    self.progress.warn(format_args!("waiting for the reader of {}", writer.name));
                }
            }
            self.sleeper.sleep(None, [Some(now + PIPE_PATIENCE)])?;
        }
        self.writers.iter_mut().try_for_each(Writer::result)
    }

    fn written(&self) -> u64 {
        self.writers.iter().map(Writer::written).sum()
    }

    fn show(&mut self, now: Time) -> Result<()> {
        let (receiver, Stats { received, late, lost, .. }) =
            (&mut self.receiver, self.recorder.stats());
        let health = || {
            let latencies = receiver.peers().filter_map(|(peer, _)| receiver.peer_stats(peer));
            let latency = latencies.map(|it| it.latency_p99).max().unwrap_or_default();
            receiver.restart_latencies();
            Health { payloads: received, latency, late, lost }
        };
        if self.progress.update(now, health) { self.print_summary(false) } else { Ok(()) }
    }

    fn print_summary(&mut self, is_final: bool) -> Result<()> {
        let (stats, written) = (self.recorder.stats(), self.written());
        let Stats { received, lost, late, .. } = stats;
        let others = [
            ("repeated_frames", stats.repeated_frames, "frames repeated"),
            ("silent_samples", stats.silent_samples, "samples of silence"),
            ("wrong_size", stats.dropped_wrong_size, "of the wrong size"),
            ("other_senders", stats.dropped_other_senders, "of other senders"),
            ("past_count", stats.dropped_past_count, "past --count"),
        ];
        self.progress.print(|output| {
            let notes = others.iter().filter(|(_, count, _)| *count > 0);
            let notes: String =
                notes.map(|(_, count, words)| format!(", {count} {words}")).collect();
            let files = self.writers.iter().map(|it| format!("{} to {}", it.written(), it.name));
            let files = files.reduce(|a, b| format!("{a}, {b}"));
            let files = files.map(|all| format!(" ({all})")).unwrap_or_default();
            output.text(format_args!(
                "{received} received, {written} written{files}, {lost} lost, {late} late{notes}"
            ))?;
            output.json(|| {
                let mut object = json!({
                    "type": "summary",
                    "final": is_final,
                    "received": received,
                    "written": written,
                    "lost": lost,
                    "late": late,
                });
                others.iter().for_each(|&(key, count, _)| object[key] = count.into());
                let files = self
                    .writers
                    .iter()
                    .map(|it| json!({ "file": it.name, "written": it.written() }));
                object["files"] = files.collect::<Value>();
                object
            })
        })
    }
}
