//! `--json`: a line for each send, then a summary.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use accelwire_capture::Stats;
use accelwire_core::Time;
use accelwire_core::ompi::observer::{Event, Message};
use anyhow::Result;
use serde_json::{Value, json};

use super::checksums::Checksums;
use super::words;
use crate::output::Output;

/// Lines are passed on in batches of about this size.
const BATCH_LEN: usize = 64 << 10;

/// A capture has millions of messages, so these lines are written without building a `Value`.
#[derive(Default)]
pub struct Lines {
    checksums: Checksums,
    contexts: Contexts,
    batch: Vec<u8>,
}

/// Gives each communicator one number, even where its ranks each have their own.
#[derive(Default)]
struct Contexts(HashMap<u128, u64>);

impl Contexts {
    /// The numbers on the wire have 16 bits.
    const FIRST_EXTENDED: u64 = 1 << 16;

    #[inline]
    fn number(&mut self, message: &Message) -> u64 {
        let Some(id) = message.extended_id else {
            return message.context.unwrap_or_default().0.into();
        };
        let next = Self::FIRST_EXTENDED + self.0.len() as u64;
        *self.0.entry(id).or_insert(next)
    }
}

macro_rules! field {
    ($lines:ident, $name:literal, $value:expr) => {
        $lines.batch.extend_from_slice(concat!(",\"", $name, "\":").as_bytes());
        serde_json::to_writer(&mut $lines.batch, &$value)?;
    };
}

impl Lines {
    #[inline]
    pub fn note(&mut self, event: Event<'_>, output: &mut Output) -> Result<()> {
        match event {
            Event::Payload { message, offset, bytes, .. } => {
                self.checksums.add(message, offset, bytes);
                return Ok(());
            }
            Event::Message { message, .. } => {
                let sum = self.checksums.take(message.id);
                self.send(r#"{"type":"message""#, message)?;
                field!(self, "crc32", sum);
            }
            Event::Stalled { message, .. } => self.unfinished(r#"{"type":"stalled""#, message)?,
            Event::Incomplete { message, .. } => {
                self.unfinished(r#"{"type":"incomplete""#, message)?;
            }
            _ => return Ok(()),
        }
        self.batch.extend(b"}\n");
        if self.batch.len() < BATCH_LEN { Ok(()) } else { self.flush(output) }
    }

    pub fn flush(&mut self, output: &mut Output) -> Result<()> {
        if let Some(lines) = self.batch.strip_suffix(b"\n") {
            output.line(str::from_utf8(lines)?)?;
            self.batch.clear();
        }
        output.flush()
    }

    fn unfinished(&mut self, opening: &str, message: &Message) -> Result<()> {
        self.checksums.take(message.id);
        self.send(opening, message)?;
        field!(self, "stage", words::stage(message.stage));
        field!(self, "transferred", message.transferred);
        Ok(())
    }

    #[inline]
    fn send(&mut self, opening: &str, message: &Message) -> Result<()> {
        let context = self.contexts.number(message);
        self.batch.extend(opening.as_bytes());
        field!(self, "job", message.source.job);
        field!(self, "src", message.source.rank.0);
        field!(self, "dst", message.destination.map(|name| name.rank.0));
        field!(self, "context", context);
        field!(self, "comm_src", message.communicator_rank.0);
        field!(self, "tag", message.tag.0);
        field!(self, "seq", message.sequence);
        field!(self, "length", message.length);
        field!(self, "flow", words::flow(message.flow));
        field!(self, "start_ns", message.started.0);
        field!(self, "wait_ns", message.matched.map(|time| time.0 - message.started.0));
        field!(self, "duration_ns", message.ended.0 - message.started.0);
        if let Some(name) = words::collective(message.tag) {
            field!(self, "collective", name);
        }
        if let Some(id) = message.extended_id {
            field!(self, "extended_id", format!("{id:032x}"));
        }
        Ok(())
    }
}

pub fn summary(stats: &Stats, times: &RangeInclusive<Time>, problems: &[String]) -> Value {
    json!({
        "type": "summary",
        "messages": stats.observer.messages,
        "stalled": stats.observer.stalled,
        "incomplete": stats.observer.incomplete,
        "unseen_sends": stats.observer.unseen_sends,
        "connections": stats.connections,
        "late_connections": stats.dropped_late_connections,
        "packets": stats.packets,
        "other_packets": stats.dropped_other_packets,
        "unreadable_packets": stats.dropped_unreadable_packets,
        "duplicate_packets": stats.dropped_duplicate_packets,
        "start_ns": times.start().0,
        "duration_ns": times.end().0 - times.start().0,
        "problems": problems,
    })
}
