//! `--json`: a line for each send, then one for each finding, then a summary.

use std::collections::HashMap;

use accelwire_core::Time;
use accelwire_core::ompi::Rank;
use accelwire_core::ompi::observer::{Event, Finding, LastSend, Message};
use anyhow::Result;
use serde_json::{Value, json};

use super::checksums::Checksums;
use super::{AnyCapture, words};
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

/// Adds a field whose value is a `number`, a `maybe` number, or a `word` that needs no escaping.
macro_rules! field {
    ($lines:ident, $name:literal, $form:ident $value:expr) => {
        $lines.batch.extend_from_slice(concat!(",\"", $name, "\":").as_bytes());
        $form(&mut $lines.batch, $value);
    };
}

#[inline]
fn number(line: &mut Vec<u8>, value: impl itoa::Integer + TryInto<u8>) {
    match value.try_into() {
        // Most values are ranks, contexts and zeros, for which a copy of unknown length is slow.
        Ok(digit @ 0..10) => line.push(b'0' + digit),
        _ => line.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

#[inline]
fn maybe(line: &mut Vec<u8>, value: Option<impl itoa::Integer + TryInto<u8>>) {
    match value {
        Some(value) => number(line, value),
        None => line.extend_from_slice(b"null"),
    }
}

#[inline]
fn word(line: &mut Vec<u8>, word: &str) {
    line.push(b'"');
    line.extend_from_slice(word.as_bytes());
    line.push(b'"');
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
                self.batch.extend_from_slice(br#"{"type":"message""#);
                self.send(message);
                field!(self, "crc32", number sum);
            }
            Event::Stalled { message, .. } => self.unfinished(br#"{"type":"stalled""#, message),
            Event::Incomplete { message, .. } => {
                self.unfinished(br#"{"type":"incomplete""#, message)
            }
            _ => return Ok(()),
        }
        self.batch.extend_from_slice(b"}\n");
        if self.batch.len() < BATCH_LEN { Ok(()) } else { self.flush(output) }
    }

    pub fn flush(&mut self, output: &mut Output) -> Result<()> {
        output.lines(&self.batch)?;
        self.batch.clear();
        output.flush()
    }

    fn unfinished(&mut self, opening: &[u8], message: &Message) {
        self.checksums.take(message.id);
        self.batch.extend_from_slice(opening);
        self.send(message);
        field!(self, "stage", word words::stage(message.stage));
        field!(self, "transferred", number message.transferred);
    }

    #[inline]
    fn send(&mut self, message: &Message) {
        let context = self.contexts.number(message);
        field!(self, "job", number message.source.job);
        field!(self, "src", number message.source.rank.0);
        field!(self, "dst", maybe message.destination.map(|name| name.rank.0));
        field!(self, "context", number context);
        field!(self, "comm_src", number message.communicator_rank.0);
        field!(self, "tag", number message.tag.0);
        field!(self, "seq", number message.sequence);
        field!(self, "length", number message.length);
        field!(self, "flow", word words::flow(message.flow));
        field!(self, "start_ns", number message.started.0);
        field!(self, "wait_ns", maybe message.matched.map(|time| time.0 - message.started.0));
        field!(self, "duration_ns", number message.ended.0 - message.started.0);
        if let Some(name) = words::collective(message.tag) {
            field!(self, "collective", word name);
        }
        if let Some(id) = message.extended_id {
            field!(self, "extended_id", word & format!("{id:032x}"));
        }
    }
}

/// The lines after the last send's.
pub fn print_ending(
    capture: &AnyCapture,
    findings: &[Finding],
    problems: &[String],
    with_pairs: bool,
    output: &mut Output,
) -> Result<()> {
    for job in capture.jobs().filter(|_| with_pairs) {
        for traffic in job.traffic() {
            output.json(|| {
                json!({
                    "type": "pair",
                    "job": job.id(),
                    "src": traffic.source.0,
                    "dst": traffic.destination.0,
                    "sends": traffic.sends,
                    "bytes": traffic.bytes,
                    "stream_bytes": traffic.stream_bytes,
                    "one_sided_bytes": traffic.one_sided_bytes,
                })
            })?;
        }
    }
    findings.iter().try_for_each(|found| output.json(|| finding(found)))?;
    output.json(|| summary(capture, findings, problems))
}

pub fn finding(finding: &Finding) -> Value {
    let numbers = |ranks: &[Rank]| ranks.iter().map(|rank| rank.0).collect::<Vec<_>>();
    json!({
        "type": "finding",
        "kind": finding.kind.to_string(),
        "job": finding.job,
        "ranks": numbers(&finding.ranks),
        "address": finding.address.map(|address| address.to_string()),
        "waiting": numbers(&finding.waiting),
        "since_ns": finding.since.0,
        "evidence": finding.evidence,
        "advice": finding.advice,
    })
}

fn summary(capture: &AnyCapture, findings: &[Finding], problems: &[String]) -> Value {
    let (stats, end) = (capture.stats(), capture.end());
    let (first, last) = capture.times().map(|times| times.into_inner()).unwrap_or_default();
    let ranks = capture.jobs().flat_map(|job| {
        job.activity().into_iter().map(move |rank| {
            json!({
                "job": job.id(),
                "rank": rank.rank.0,
                "host": rank.host.map(|host| host.to_string()),
                "last_sent": rank.sent.map(|send| last_send(send, end)),
                "last_received": rank.received.map(|send| last_send(send, end)),
            })
        })
    });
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
        "start_ns": first.0,
        "duration_ns": last.0 - first.0,
        "problems": problems,
        "findings": findings.len(),
        "one_sided_frames": stats.observer.one_sided_frames,
        "one_sided_bytes": stats.observer.one_sided_bytes,
        "ranks": ranks.collect::<Vec<_>>(),
    })
}

fn last_send(send: LastSend, end: Time) -> Value {
    let ago = end.0.saturating_sub(send.time.0);
    json!({ "peer": send.peer.0, "tag": send.tag.0, "length": send.length, "ago_ns": ago })
}
