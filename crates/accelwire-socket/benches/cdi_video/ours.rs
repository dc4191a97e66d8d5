//! A transmitter of one video stream, and its receiver in a thread of its own.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::media::Video;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_testkit::cdi::pattern;

use crate::{Cost, thread_cpu};

const STREAM: StreamId = StreamId(1);

pub struct Pair {
    transmitter: Transmitter,
    video: Video,
    frames: [Arc<[u8]>; 2],
    /// For each frame: its number, when it was delivered, and the receiver's CPU time by then.
    deliveries: mpsc::Receiver<(u64, Instant, Duration)>,
    receiver_cpu: Duration,
}

/// How a paced run went.
pub struct Play {
    pub cost: Cost,
    pub lost: usize,
    pub late: usize,
    /// From each frame's due time to its delivery. The shortest comes first.
    pub delays: Vec<Duration>,
}

impl Pair {
    pub fn new(video: Video) -> Self {
        let mut receiver =
            Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::default()).unwrap();
        let mut transmitter = Transmitter::new(receiver.local_addr(), Config::default()).unwrap();
        let (report, deliveries) = mpsc::channel();
        thread::spawn(move || {
            loop {
                match receiver.next_event(None).unwrap() {
                    Some(Event::Payload { peer, payload, .. }) => {
                        _ = report.send((payload.metadata.user_data, Instant::now(), thread_cpu()));
                        receiver.recycle(peer, payload.data);
                    }
                    Some(Event::Down { .. }) => return,
                    _ => {}
                }
            }
        });
        transmitter.set_format(STREAM, &video.into()).unwrap();
        transmitter.wait_connected(None).unwrap();
        let frames = [0, 1].map(|n| pattern(n, video.frame_bytes() as usize).into());
        let mut pair =
            Self { transmitter, video, frames, deliveries, receiver_cpu: Duration::ZERO };
        // The receiver's first frames pay for their buffers' page faults.
        pair.flat_out(4);
        pair
    }

    /// Sends `count` frames, two at a time, until the last is confirmed.
    pub fn flat_out(&mut self, count: usize) -> Cost {
        let run = |pair: &mut Self, _| {
            for n in 0..count {
                while pair.transmitter.pending() >= 2 {
                    pair.transmitter.next_event(None).unwrap();
                }
                pair.send(n);
            }
        };
        self.measure(run).0
    }

    /// Sends `count` frames at the video's rate. It skips frames while it is a second behind.
    pub fn play(&mut self, count: usize) -> Play {
        let rate = self.video.rate;
        let (cost, start, arrivals) = self.measure(|pair, start| {
            for n in 0..count {
                let due = start + rate.duration_of(n as u64);
                while let Some(left) = due.checked_duration_since(Instant::now()) {
                    pair.transmitter.next_event(Some(left)).unwrap();
                }
                if rate.duration_of(pair.transmitter.pending() as u64).max(due.elapsed()).as_secs()
                    == 0
                {
                    pair.send(n);
                }
            }
        });
        let delay = |&(n, arrival): &(u64, Instant)| arrival - (start + rate.duration_of(n));
        let mut delays: Vec<Duration> = arrivals.iter().map(delay).collect();
        delays.sort();
        let late = delays.iter().filter(|&&delay| delay > rate.duration_of(1)).count();
        Play { cost, lost: count - delays.len(), late, delays }
    }

    fn send(&mut self, n: usize) {
        let metadata = Metadata { user_data: n as u64, ..Metadata::for_stream(STREAM) };
        self.transmitter.send_shared(metadata, self.frames[n % 2].clone()).unwrap();
    }

    /// Gives the cost of `run` and a flush, when that began, and when each frame arrived.
    fn measure(
        &mut self,
        run: impl FnOnce(&mut Self, Instant),
    ) -> (Cost, Instant, Vec<(u64, Instant)>) {
        let (confirmed, cpu_before) = (self.transmitter.stats().payloads, self.receiver_cpu);
        let (start, cpu) = (Instant::now(), thread_cpu());
        run(self, start);
        self.transmitter.flush(None).unwrap();
        let (elapsed, sender_cpu) = (start.elapsed(), thread_cpu() - cpu);
        let count = (self.transmitter.stats().payloads - confirmed) as usize;
        let mut arrivals = Vec::new();
        for (n, arrival, cpu) in self.deliveries.iter().take(count) {
            arrivals.push((n, arrival));
            self.receiver_cpu = cpu;
        }
        (
            Cost { elapsed, sender_cpu, receiver_cpu: self.receiver_cpu - cpu_before },
            start,
            arrivals,
        )
    }
}
