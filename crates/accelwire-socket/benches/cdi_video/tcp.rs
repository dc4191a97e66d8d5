//! The rival: blocking `write` and `read` calls from frame to frame, with no framing, in several
//! tunings.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use accelwire_testkit::cdi::pattern;
use socket2::SockRef;

use crate::{Cost, thread_cpu};

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The most that one call writes or reads.
    call_bytes: usize,
    /// Small socket buffers stay in the cache. `None` leaves their size to the kernel.
    buffer_bytes: Option<usize>,
}

pub struct Pair {
    pub tuning: Tuning,
    stream: TcpStream,
    frames: [Vec<u8>; 2],
    /// The receiver's CPU time for each round.
    rounds_done: mpsc::Receiver<Duration>,
}

/// A pair for each tuning, for rounds of `count` frames of `size` bytes. The first is untuned: one
/// `write` for each frame, on sockets as they come.
pub fn pairs(size: usize, count: usize) -> [Pair; 6] {
    std::array::from_fn(|n| {
        let call_bytes = [size, 256 << 10][n / 3];
        let buffer_bytes = [None, Some(256 << 10), Some(1 << 20)][n % 3];
        Pair::new(Tuning { call_bytes, buffer_bytes }, size, count)
    })
}

impl Pair {
    fn new(tuning: Tuning, size: usize, count: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut accepted = listener.accept().unwrap().0;
        stream.set_nodelay(true).unwrap();
        if let Some(bytes) = tuning.buffer_bytes {
            SockRef::from(&stream).set_send_buffer_size(bytes).unwrap();
            SockRef::from(&accepted).set_recv_buffer_size(bytes).unwrap();
        }
        let (report, rounds_done) = mpsc::channel();
        thread::spawn(move || {
            // One for the caller to work on and one to fill, as a CDI receiver has.
            let mut frames = [vec![0; size], vec![0; size]];
            let mut read = |n: usize| {
                frames[n % 2]
                    .chunks_mut(tuning.call_bytes)
                    .all(|part| accepted.read_exact(part).is_ok())
            };
            let mut cpu = thread_cpu();
            while (0..count).all(&mut read) {
                let before = std::mem::replace(&mut cpu, thread_cpu());
                _ = report.send(cpu - before);
            }
        });
        Self { tuning, stream, frames: [0, 1].map(|n| pattern(n, size)), rounds_done }
    }

    /// Sends one round, and waits until the last frame has arrived.
    pub fn send(&mut self, count: usize) -> Cost {
        let (start, cpu) = (Instant::now(), thread_cpu());
        let frames = self.frames.iter().cycle().take(count);
        for part in frames.flat_map(|frame| frame.chunks(self.tuning.call_bytes)) {
            self.stream.write_all(part).unwrap();
        }
        let receiver_cpu = self.rounds_done.recv().unwrap();
        Cost { elapsed: start.elapsed(), sender_cpu: thread_cpu() - cpu, receiver_cpu }
    }
}
