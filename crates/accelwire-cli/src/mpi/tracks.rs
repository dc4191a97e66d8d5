//! `--trace`: a process for each job, a track for each rank, and an arrow for each message.
//! Findings are bars on a track of their own.
//!
//! Slices on one track must nest, and a rank's sends overlap freely. So each end of a message is a
//! short mark, and the arrow between them shows how long it took.

use std::collections::BTreeMap;
use std::path::Path;

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::{Event, Message};
use anyhow::Result;
use serde_json::{Value, json};

use super::findings::Diagnosis;
use super::slots::{SLOT_NS, Slots};
use super::{json as lines, words};
use crate::trace::{Trace, microseconds};

/// Long enough for an arrow to start strictly inside it.
const MARK_NS: u64 = SLOT_NS / 2;

/// The thread id of the findings' track, above that of any rank.
const FINDINGS_TID: u64 = i32::MAX as u64;

pub struct Tracks {
    trace: Trace,
    start: Time,
    /// The process id of each job. Its own number may be too large for one.
    jobs: BTreeMap<Option<u32>, usize>,
    tracks: BTreeMap<Name, Slots>,
    /// They last until the end of the capture, which is not yet known.
    stalled: Vec<Message>,
}

impl Tracks {
    pub fn create(path: &Path, inputs: &[&Path], start: Time) -> Result<Self> {
        let (jobs, tracks, stalled) = Default::default();
        Ok(Self { trace: Trace::create(path, inputs)?, start, jobs, tracks, stalled })
    }

    pub fn note(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::Message { message, .. } => self.message(message),
            Event::Incomplete { message, .. } => {
                let at = self.slot(message.source, self.offset(message.started))?;
                self.slice("incomplete", message, message.source, at, MARK_NS)
            }
            Event::Stalled { message, .. } => {
                self.stalled.push(message.clone());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The bars of one track all end together, and after its last mark, so that they nest.
    pub fn finish(mut self, diagnosis: &Diagnosis, end: Time) -> Result<()> {
        let end = self.offset(end).saturating_add(SLOT_NS);
        let mut bars = Vec::new();
        for message in std::mem::take(&mut self.stalled) {
            bars.push((self.slot(message.source, self.offset(message.started))?, message));
        }
        for (at, message) in bars {
            let end = end.max(self.tracks[&message.source].end());
            self.slice("stalled", &message, message.source, at, end.saturating_sub(at))?;
        }
        let mut tracks = BTreeMap::new();
        for finding in diagnosis.all() {
            let pid = self.process(finding.job)?;
            if !tracks.contains_key(&pid) {
                self.label(pid, FINDINGS_TID, "thread_name", "findings")?;
            }
            let slots: &mut Slots = tracks.entry(pid).or_default();
            let at = slots.take(self.offset(finding.since));
            let end = end.saturating_add(
                SLOT_NS * (diagnosis.findings.len() + diagnosis.suspects.len()) as u64,
            );
            self.trace.event(&json!({
                "ph": "X", "cat": words::standing(finding), "name": finding.kind.to_string(), "pid": pid,
                "tid": FINDINGS_TID, "ts": microseconds(at), "dur": microseconds(end.saturating_sub(at)),
                "args": lines::finding(finding),
            }))?;
        }
        self.trace.finish()
    }

    fn message(&mut self, message: &Message) -> Result<()> {
        let sent = self.slot(message.source, self.offset(message.started))?;
        self.slice("send", message, message.source, sent, MARK_NS)?;
        let Some(destination) = message.destination else { return Ok(()) };
        self.arrow("s", message, message.source, sent)?;
        // An arrow must point forward in time, even if one packet held the whole message.
        let earliest = self.offset(message.ended).max(sent).saturating_add(MARK_NS);
        let received = self.slot(destination, earliest)?;
        self.slice("receive", message, destination, received, MARK_NS)?;
        self.arrow("f", message, destination, received)
    }

    fn slice(&mut self, what: &str, message: &Message, on: Name, at: u64, len: u64) -> Result<()> {
        let name = match words::collective(message.tag) {
            Some(collective) => format!("{what} {collective}"),
            None => format!("{what} tag {}", message.tag),
        };
        let args = json!({
            "src": message.source.rank.0,
            "dst": message.destination.map(|name| name.rank.0),
            "context": words::communicator(message),
            "tag": message.tag.0,
            "length": message.length,
            "flow": words::flow(message.flow),
            "stage": words::stage(message.stage),
            "wait_ns": message.matched.map(|time| time.0 - message.started.0),
        });
        let (ts, dur) = (microseconds(at), microseconds(len));
        self.on(
            on,
            json!({ "ph": "X", "cat": what, "name": name, "ts": ts, "dur": dur, "args": args }),
        )
    }

    fn arrow(&mut self, phase: &str, message: &Message, on: Name, mark: u64) -> Result<()> {
        let (ts, id) = (microseconds(mark.saturating_add(MARK_NS / 2)), message.id.0);
        self.on(
            on,
            json!({ "ph": phase, "cat": "mpi", "name": "message", "ts": ts, "id": id, "bp": "e" }),
        )
    }

    /// Nanoseconds from the start of the trace.
    fn offset(&self, time: Time) -> u64 {
        time.0.saturating_sub(self.start.0)
    }

    /// A free time on the track of `name`, at or just after `wanted`.
    fn slot(&mut self, name: Name, wanted: u64) -> Result<u64> {
        if !self.tracks.contains_key(&name) {
            let pid = self.process(Some(name.job))?;
            self.label(pid, tid(name), "thread_name", &format!("rank {}", name.rank))?;
        }
        Ok(self.tracks.entry(name).or_default().take(wanted))
    }

    /// Puts `event` on the track of `name`.
    fn on(&mut self, name: Name, mut event: Value) -> Result<()> {
        (event["pid"], event["tid"]) = (self.process(Some(name.job))?.into(), tid(name).into());
        self.trace.event(&event)
    }

    fn process(&mut self, job: Option<u32>) -> Result<usize> {
        if let Some(&pid) = self.jobs.get(&job) {
            return Ok(pid);
        }
        let pid = self.jobs.len() + 1;
        self.jobs.insert(job, pid);
        let name = job.map_or("unknown job".into(), |job| format!("job {job}"));
        self.label(pid, 1, "process_name", &name).map(|()| pid)
    }

    fn label(&mut self, pid: usize, tid: u64, kind: &str, name: &str) -> Result<()> {
        self.trace.event(
            &json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": { "name": name } }),
        )
    }
}

/// Perfetto takes thread 0 for the system's idle task.
fn tid(name: Name) -> u64 {
    u64::from(name.rank.0) + 1
}
