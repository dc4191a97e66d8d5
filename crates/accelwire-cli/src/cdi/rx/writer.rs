//! The thread that writes one output. One program may read two of them through pipes, in its own
//! order, so neither may wait for the other, and the connection waits for neither.

use std::io::{self, ErrorKind};
use std::net::SocketAddrV4;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use accelwire_core::cdi::media::recorder::Write;
use anyhow::{Context, Result, ensure};

use super::encoder::{Encoder, Kind};
use super::sink::Sink;
use crate::cdi::wake::Waker;

/// How far an output may fall behind before the senders are held up. ffmpeg reads seconds of one
/// pipe before it opens the next.
const MAX_QUEUED_BYTES: usize = 1 << 30;

/// What a queued payload takes beside its bytes, at most.
const OVERHEAD_BYTES: usize = 2048;

/// A payload's buffer, which goes back to the receiver when the last output has written it.
#[derive(Clone)]
pub struct Shared(Arc<Lent>);

struct Lent {
    peer: SocketAddrV4,
    data: Vec<u8>,
    home: mpsc::Sender<(SocketAddrV4, Vec<u8>)>,
}

impl Shared {
    pub fn new(
        peer: SocketAddrV4,
        data: Vec<u8>,
        home: mpsc::Sender<(SocketAddrV4, Vec<u8>)>,
    ) -> Self {
        Self(Arc::new(Lent { peer, data, home }))
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0.data
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        _ = self.home.send((self.peer, std::mem::take(&mut self.data)));
    }
}

pub struct Writer {
    pub name: String,
    pub is_pipe: bool,
    jobs: Option<mpsc::Sender<Write<Shared>>>,
    counts: Arc<Counts>,
    thread: Option<JoinHandle<Result<()>>>,
}

#[derive(Default)]
struct Counts {
    queued_bytes: AtomicUsize,
    written: AtomicU64,
    has_ended: AtomicBool,
}

impl Writer {
    /// Also gives how long the file plays so far.
    pub fn start(sink: Sink, kind: Kind, waker: Waker) -> Result<(Self, Duration)> {
        let (name, is_pipe) = (sink.path.display().to_string(), sink.named_file().is_none());
        let (encoder, existing) =
            Encoder::new(sink, kind).with_context(|| format!("cannot append to {name}"))?;
        let ((jobs, queue), counts) = (mpsc::channel(), Arc::<Counts>::default());
        let shared = counts.clone();
        let thread = thread::spawn(move || {
            let result = write_parts(encoder, kind, queue, &shared, &waker);
            shared.has_ended.store(true, Release);
            waker.wake();
            result
        });
        Ok((Self { name, is_pipe, jobs: Some(jobs), counts, thread: Some(thread) }, existing))
    }

    pub fn write(&self, write: Write<Shared>) {
        self.counts.queued_bytes.fetch_add(cost(&write), Relaxed);
        // If the thread has ended, `has_ended` tells.
        _ = self.jobs.as_ref().map(|jobs| jobs.send(write));
    }

    pub fn is_behind(&self) -> bool {
        self.counts.queued_bytes.load(Relaxed) > MAX_QUEUED_BYTES
    }

    pub fn written(&self) -> u64 {
        self.counts.written.load(Relaxed)
    }

    /// It writes what is queued, and ends.
    pub fn close(&mut self) {
        self.jobs = None;
    }

    /// Before `close`, this means that it has failed, or that its pipe's reader has gone.
    pub fn has_ended(&self) -> bool {
        self.counts.has_ended.load(Acquire)
    }

    pub fn result(&mut self) -> Result<()> {
        ensure!(self.has_ended(), "the reader of {} did not take all of the recording", self.name);
        self.thread.take().map_or(Ok(()), |it| it.join().expect("the thread does not panic"))
    }
}

fn cost(write: &Write<Shared>) -> usize {
    write.arrival.data.as_ref().len() + OVERHEAD_BYTES
}

fn write_parts(
    mut encoder: Encoder,
    kind: Kind,
    queue: mpsc::Receiver<Write<Shared>>,
    counts: &Counts,
    waker: &Waker,
) -> Result<()> {
    let (first_path, mut part, mut file_number) = (encoder.sink.path.clone(), 0, 1);
    let written = queue.iter().try_for_each(|write| {
        if write.part != part {
            let is_file = encoder.sink.named_file().is_some();
            ensure!(is_file, "the format has changed, and a pipe holds only one");
            encoder.finish()?;
            let sink;
            (sink, file_number) = Sink::open_part(&first_path, file_number.max(write.part) + 1)?;
            log::warn!("writing {} from here on", sink.path.display());
            (encoder, part) = (Encoder::new(sink, kind)?.0, write.part);
        }
        encoder.write(&write)?;
        counts.written.fetch_add(1, Relaxed);
        if counts.queued_bytes.fetch_sub(cost(&write), Relaxed) > MAX_QUEUED_BYTES {
            waker.wake();
        }
        Ok(())
    });
    let is_unread = |it: &io::Error| it.kind() == ErrorKind::BrokenPipe;
    let written = written.or_else(|error| match error.downcast_ref().is_some_and(is_unread) {
        true => Ok(()),
        false => Err(error),
    });
    let finished = encoder.finish();
    written.and(finished).with_context(|| format!("cannot write {}", encoder.sink.path.display()))
}
