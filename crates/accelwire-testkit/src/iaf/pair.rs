//! Joins the Xe Link client to the emulator, in memory.

use std::collections::VecDeque;

use accelwire_core::Time;
use accelwire_core::iaf::client::{self, Client, Event, Step};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::netlink::wire::control;

use super::{exchange, messages};

/// A client and an emulator on a virtual clock. As with the kernel, each write is answered at
/// once, and the answers wait in a queue.
#[derive(Debug)]
pub struct Pair {
    /// The client.
    pub client: Client,
    /// Its peer.
    pub emulator: Emulator,
    /// The clock, which jumps to the client's deadline when the queue is empty.
    pub now: Time,
    /// The commands that the client has sent to the driver, and when.
    pub commands: Vec<(u8, Time)>,
    /// The most that the queue has held, as a kernel would charge it.
    pub peak_queue_bytes: usize,
    /// Changes each answer before the client reads it.
    pub tamper: fn(&mut Vec<u8>),
    queue: VecDeque<Vec<u8>>,
}

impl Pair {
    /// Both ends with their default settings.
    pub fn new(topology: Topology) -> Self {
        Self::with(topology, client::Config::default(), device::Config::default())
    }

    /// Both ends with these settings.
    pub fn with(topology: Topology, client: client::Config, device: device::Config) -> Self {
        Self {
            client: Client::new(client),
            emulator: Emulator::new(topology, device),
            now: Time(0),
            commands: Vec::new(),
            peak_queue_bytes: 0,
            tamper: |_| (),
            queue: VecDeque::new(),
        }
    }

    /// Runs until a job ends, or with `None` until there is nothing to do.
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            match self.client.poll(self.now) {
                Step::Event(event) => return Some(event),
                Step::Write => self.write(),
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > self.now));
                    let Some(mut answer) = self.queue.pop_front() else {
                        self.now = deadline?;
                        continue;
                    };
                    (self.tamper)(&mut answer);
                    let buf = self.client.read_buf().expect("it is waiting");
                    let fits = answer.len().min(buf.len());
                    buf[..fits].copy_from_slice(&answer[..fits]);
                    self.client.read_done(answer.len());
                }
            }
        }
    }

    fn write(&mut self) {
        let datagram = self.client.write_buf();
        let requests = messages(datagram).into_iter().filter(|m| m.kind != control::ID);
        self.commands.extend(requests.map(|request| (request.payload[0], self.now)));
        self.queue.extend(exchange(&mut self.emulator, self.now, 100, datagram));
        self.client.write_done(datagram.len());
        // An allocation of a power of two that ends in 320 bytes of bookkeeping, and a header.
        let charge = |answer: &Vec<u8>| (answer.len() + 320).next_power_of_two() + 256;
        self.peak_queue_bytes = self.peak_queue_bytes.max(self.queue.iter().map(charge).sum());
    }
}
