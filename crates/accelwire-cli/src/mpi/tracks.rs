//! `--trace`: a process for each job, a track for each rank, and an arrow for each message.
//!
//! Slices on one track must nest, and a rank's sends overlap freely. So each end of a message is a
//! short mark, and the arrow between them shows how long it took.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use accelwire_core::Time;
use accelwire_core::ompi::Name;
use accelwire_core::ompi::observer::{Event, Message};
use anyhow::Result;
use serde_json::{Value, json};

use super::words;
use crate::trace::{Trace, microseconds};

/// Long enough for an arrow to start strictly inside it.
const MARK_NS: u64 = 2;

pub struct Tracks {
    trace: Trace,
    start: Time,
    /// The process id of each job. Its own number may be too large for one.
    jobs: BTreeMap<u32, usize>,
    named: BTreeSet<Name>,
    /// They last until the end of the capture, which is not yet known.
    stalled: Vec<Message>,
}

impl Tracks {
    pub fn create(path: &Path, inputs: &[&Path], start: Time) -> Result<Self> {
        let (jobs, named, stalled) = Default::default();
        Ok(Self { trace: Trace::create(path, inputs)?, start, jobs, named, stalled })
    }

    pub fn note(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::Message { message, .. } => self.message(message),
            Event::Incomplete { message, .. } => {
                self.slice("incomplete", message, message.source, message.started, MARK_NS)
            }
            Event::Stalled { message, .. } => {
                self.stalled.push(message.clone());
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn finish(mut self, end: Time) -> Result<()> {
        for message in std::mem::take(&mut self.stalled) {
            let len = end.0.saturating_sub(message.started.0).saturating_add(2 * MARK_NS);
            self.slice("stalled", &message, message.source, message.started, len)?;
        }
        self.trace.finish()
    }

    fn message(&mut self, message: &Message) -> Result<()> {
        self.slice("send", message, message.source, message.started, MARK_NS)?;
        let Some(destination) = message.destination else { return Ok(()) };
        self.arrow("s", message, message.source, message.started)?;
        // An arrow must point forward in time, even if one packet held the whole message.
        let ended = Time(message.ended.0.saturating_add(MARK_NS));
        self.slice("receive", message, destination, ended, MARK_NS)?;
        self.arrow("f", message, destination, ended)
    }

    fn slice(&mut self, what: &str, message: &Message, on: Name, at: Time, len: u64) -> Result<()> {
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
        let (ts, dur) = (microseconds(at.0.saturating_sub(self.start.0)), microseconds(len));
        self.on(
            on,
            json!({ "ph": "X", "cat": what, "name": name, "ts": ts, "dur": dur, "args": args }),
        )
    }

    fn arrow(&mut self, phase: &str, message: &Message, on: Name, mark: Time) -> Result<()> {
        let ts = microseconds(mark.0.saturating_sub(self.start.0).saturating_add(MARK_NS / 2));
        let id = message.id.0;
        self.on(
            on,
            json!({ "ph": phase, "cat": "mpi", "name": "message", "ts": ts, "id": id, "bp": "e" }),
        )
    }

    /// Puts `event` on the track of `name`.
    fn on(&mut self, name: Name, mut event: Value) -> Result<()> {
        let known = self.jobs.get(&name.job).copied();
        let pid = known.unwrap_or(self.jobs.len() + 1);
        // Perfetto takes thread 0 for the system's idle task.
        let tid = u64::from(name.rank.0) + 1;
        let label =
            |kind, args| json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args });
        if known.is_none() {
            self.jobs.insert(name.job, pid);
            self.trace
                .event(&label("process_name", json!({ "name": format!("job {}", name.job) })))?;
        }
        if self.named.insert(name) {
            self.trace
                .event(&label("thread_name", json!({ "name": format!("rank {}", name.rank) })))?;
        }
        (event["pid"], event["tid"]) = (pid.into(), tid.into());
        self.trace.event(&event)
    }
}
