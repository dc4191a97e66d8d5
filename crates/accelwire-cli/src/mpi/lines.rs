//! The line of `--json` for each send.
//!
//! With small messages, these are longer than the capture itself. So another thread
//! turns one batch into text while the next is gathered.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{mem, thread};

use accelwire_core::ompi::observer::{Event, Message};
use anyhow::Result;

use super::checksums::Checksums;
use super::words;
use crate::output::Output;

/// How many lines make a batch, and how many batches the second thread may lag by.
const BATCH_LINES: usize = 2048;
const MOST_PENDING: usize = 3;

/// The numbers of communicators on the wire have 16 bits.
const FIRST_EXTENDED_CONTEXT: u64 = 1 << 16;

pub struct Lines {
    checksums: Option<Checksums>,
    /// One number for each communicator whose ranks each have their own.
    extended_contexts: HashMap<u128, u64>,
    batch: Batch,
    to_format: Sender<Batch>,
    formatted: Receiver<Batch>,
    pending: usize,
}

#[derive(Default)]
struct Batch {
    lines: Vec<Line>,
    text: Vec<u8>,
}

struct Line {
    r#type: &'static str,
    job: u32,
    src: u32,
    dst: Option<u32>,
    context: u64,
    comm_src: u32,
    tag: i32,
    seq: u16,
    length: u64,
    flow: &'static str,
    start_ns: u64,
    wait_ns: Option<u64>,
    duration_ns: u64,
    collective: Option<&'static str>,
    extended_id: Option<u128>,
    crc32: Option<u32>,
    stage: Option<&'static str>,
    transferred: Option<u64>,
}

impl Lines {
    pub fn new(with_checksums: bool) -> Result<Self> {
        let ((to_format, batches), (done, formatted)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            batches.iter().map(Batch::format).try_for_each(|batch| done.send(batch))
        })?;
        let (extended_contexts, batch) = Default::default();
        let checksums = with_checksums.then(Checksums::default);
        Ok(Self { checksums, extended_contexts, batch, to_format, formatted, pending: 0 })
    }

    #[inline]
    pub fn note(&mut self, event: Event<'_>, output: &mut Output) -> Result<()> {
        match event {
            Event::Payload { message, offset, bytes, .. } => {
                self.checksums.iter_mut().for_each(|sums| sums.add(message, offset, bytes));
            }
            Event::Message { message, .. } => self.add("message", true, message),
            Event::Stalled { message, .. } => self.add("stalled", false, message),
            Event::Incomplete { message, .. } => self.add("incomplete", false, message),
            _ => {}
        }
        if self.batch.lines.len() < BATCH_LINES {
            Ok(())
        } else {
            self.pass_on(MOST_PENDING, output)
        }
    }

    /// Prints every line so far.
    pub fn flush(&mut self, output: &mut Output) -> Result<()> {
        self.pass_on(0, output)?;
        output.flush()
    }

    fn pass_on(&mut self, most_pending: usize, output: &mut Output) -> Result<()> {
        self.to_format.send(mem::take(&mut self.batch))?;
        self.pending += 1;
        while self.pending > most_pending {
            self.batch = self.formatted.recv()?;
            self.pending -= 1;
            output.lines(&self.batch.text)?;
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, r#type: &'static str, is_whole: bool, message: &Message) {
        let crc32 = self.checksums.as_mut().map(|sums| sums.take(message.id));
        let next = FIRST_EXTENDED_CONTEXT + self.extended_contexts.len() as u64;
        let context = match message.extended_id {
            Some(id) => *self.extended_contexts.entry(id).or_insert(next),
            None => message.context.unwrap_or_default().0.into(),
        };
        self.batch.lines.push(Line {
            r#type,
            job: message.source.job,
            src: message.source.rank.0,
            dst: message.destination.map(|name| name.rank.0),
            context,
            comm_src: message.communicator_rank.0,
            tag: message.tag.0,
            seq: message.sequence,
            length: message.length,
            flow: words::flow(message.flow),
            start_ns: message.started.0,
            wait_ns: message.matched.map(|time| time.0 - message.started.0),
            duration_ns: message.ended.0 - message.started.0,
            collective: words::collective(message.tag),
            extended_id: message.extended_id,
            crc32: crc32.filter(|_| is_whole),
            stage: (!is_whole).then(|| words::stage(message.stage)),
            transferred: (!is_whole).then_some(message.transferred),
        });
    }
}

impl Batch {
    fn format(mut self) -> Self {
        self.text.clear();
        self.lines.iter().for_each(|line| line.write(&mut Text(&mut self.text)));
        self.lines.clear();
        self
    }
}

impl Line {
    /// By hand, which takes a third of serde's time. Its words are our own, and need no escapes.
    fn write(&self, text: &mut Text<'_>) {
        text.word(r#"{"type":""#, self.r#type);
        text.number(r#","job":"#, Some(self.job));
        text.number(r#","src":"#, Some(self.src));
        text.number(r#","dst":"#, self.dst);
        text.number(r#","context":"#, Some(self.context));
        text.number(r#","comm_src":"#, Some(self.comm_src));
        text.number(r#","tag":"#, Some(self.tag));
        text.number(r#","seq":"#, Some(self.seq));
        text.number(r#","length":"#, Some(self.length));
        text.word(r#","flow":""#, self.flow);
        text.number(r#","start_ns":"#, Some(self.start_ns));
        text.number(r#","wait_ns":"#, self.wait_ns);
        text.number(r#","duration_ns":"#, Some(self.duration_ns));
        self.collective.inspect(|name| text.word(r#","collective":""#, name));
        self.extended_id.inspect(|id| text.word(r#","extended_id":""#, &format!("{id:032x}")));
        self.crc32.inspect(|_| text.number(r#","crc32":"#, self.crc32));
        self.stage.inspect(|stage| text.word(r#","stage":""#, stage));
        self.transferred.inspect(|_| text.number(r#","transferred":"#, self.transferred));
        text.0.extend_from_slice(b"}\n");
    }
}

/// Each method appends what comes `before` a value, and then the value.
struct Text<'a>(&'a mut Vec<u8>);

impl Text<'_> {
    #[inline(always)]
    fn word(&mut self, before: &str, word: &str) {
        self.0.extend_from_slice(before.as_bytes());
        self.0.extend_from_slice(word.as_bytes());
        self.0.push(b'"');
    }

    #[inline(always)]
    fn number(&mut self, before: &str, number: Option<impl itoa::Integer>) {
        self.0.extend_from_slice(before.as_bytes());
        let mut digits = itoa::Buffer::new();
        match number.map(|number| digits.format(number).as_bytes()) {
            Some(&[digit]) => self.0.push(digit),
            Some(digits) => self.0.extend_from_slice(digits),
            None => self.0.extend_from_slice(b"null"),
        }
    }
}
