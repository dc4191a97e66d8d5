//! The emulator's input and output.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;

use super::kernel::{self, Rejection};
use super::routing::Routing;
use super::{Config, Event, Faults, Stats, Step, Topology};
use crate::netlink::datagram::Datagram;
use crate::netlink::wire::{Ack, Generic, Message, control, errno};
use crate::support::{Len, check_offered, forward};
use crate::{Driven, Failure, Operation, Time};

/// An emulated kernel with the Xe Link driver. See the [module](super).
#[derive(Debug)]
pub struct Emulator {
    config: Config,
    pub(super) topology: Topology,
    pub(super) faults: Faults,
    pub(super) routing: Routing,
    pub(super) stats: Stats,
    pub(super) events: VecDeque<Event>,
    input: Datagram,
    sender: u32,
    output: VecDeque<Outgoing>,
    output_bytes: usize,
    announced: bool,
}

/// A datagram, and the port id that it goes to.
#[derive(derive_more::Debug)]
struct Outgoing(#[debug("{:?}", Len(_0))] Vec<u8>, u32);

impl Emulator {
    /// An emulator of this fabric, with no [`Faults`].
    pub fn new(topology: Topology, config: Config) -> Self {
        Self {
            topology,
            faults: Faults::default(),
            routing: Routing::default(),
            stats: Stats::default(),
            events: VecDeque::new(),
            input: Datagram::new(config.max_datagram_bytes),
            sender: 0,
            output: VecDeque::new(),
            output_bytes: 0,
            announced: false,
            config,
        }
    }

    /// The fabric as clients have left it.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// The fabric, to change between requests.
    pub fn topology_mut(&mut self) -> &mut Topology {
        &mut self.topology
    }

    /// The driver's faults, to switch between requests.
    pub fn faults_mut(&mut self) -> &mut Faults {
        &mut self.faults
    }

    /// Gives the family a new id, as loading the driver again does.
    pub fn reload(&mut self) {
        self.config.family_id = self.config.family_id.checked_add(1).unwrap_or(control::ID + 1);
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Does the work that is due, and says what the caller should do next.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            }
            let (interval, failing) = (self.config.sweep_interval, self.faults.failing_sweeps);
            if self.routing.advance(&mut self.topology, now, interval, failing) {
                return Step::Event(Event::Swept { generation: self.topology.generation });
            }
            if self.input.is_empty() {
                break;
            }
            let mut input = mem::take(&mut self.input);
            match input.next_message() {
                Ok((message, bytes)) => self.handle(&message, bytes, now),
                Err(_) => self.stats.dropped_malformed += 1,
            }
            self.input = input;
        }
        if !self.output.is_empty() && !mem::replace(&mut self.announced, true) {
            return Step::Write;
        }
        Step::Wait(self.routing.deadline())
    }

    /// Where the next datagram goes. `None` until `poll` has used up the last.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.input.room()
    }

    /// Reports a datagram of `n` bytes from the socket with the port id `sender`.
    ///
    /// # Panics
    ///
    /// If [`read_buf`](Self::read_buf) had no buffer to offer.
    #[track_caller]
    pub fn read_done(&mut self, n: usize, sender: u32) {
        self.input.fill(n);
        self.sender = sender;
    }

    /// The datagram to write next, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.output.front().map_or(&[], |Outgoing(datagram, _)| datagram)
    }

    /// The port id that [`write_buf`](Self::write_buf) goes to.
    pub fn write_to(&self) -> Option<u32> {
        self.output.front().map(|Outgoing(_, receiver)| *receiver)
    }

    /// Reports a failed call on the socket. After a write the datagram is dropped, as the kernel
    /// does not wait for a client that is gone or full either.
    pub fn failed(&mut self, failure: Failure) {
        if failure.operation == Operation::Write {
            self.stats.dropped_undeliverable += 1;
            self.write_done(0);
        }
    }

    /// Reports that the datagram was written.
    ///
    /// # Panics
    ///
    /// If `n` is more than was offered.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.write_buf().len());
        self.output_bytes -=
            self.output.pop_front().map_or(0, |Outgoing(datagram, _)| datagram.len());
        self.announced = false;
    }

    fn handle(&mut self, message: &Message<'_>, bytes: &[u8], now: Time) {
        let is_request = message.flags & Message::REQUEST != 0 && message.kind >= control::ID;
        match if is_request { self.execute(message, now) } else { Ok(()) } {
            Ok(()) if message.flags & Message::ACK == 0 => {}
            Ok(()) if is_request && kernel::is_dump(message) => {}
            Ok(()) => self.acknowledge(message.seq, bytes, Rejection::default()),
            Err(rejection) => {
                self.stats.errors += 1;
                self.acknowledge(message.seq, bytes, rejection);
            }
        }
    }

    fn execute(&mut self, message: &Message<'_>, now: Time) -> Result<(), Rejection> {
        let header = Message { flags: 0, port_id: self.sender, payload: &[], ..*message };
        let mut datagram = Vec::new();
        if message.kind == control::ID {
            self.stats.lookups += 1;
            let flags = if kernel::is_dump(message) { Message::MULTI } else { 0 };
            let (command, version) = (control::NEW_FAMILY, control::VERSION);
            for family in kernel::look_up(message, self.config.family_id, &self.faults)? {
                _ = Message { flags, ..header }.encode_with(&mut datagram, |out| {
                    Generic { command, version, ..Generic::default() }.encode(out);
                    family.encode(out)
                });
            }
            if kernel::is_dump(message) {
                _ = Ack::default().encode(message.seq, self.sender, &mut datagram);
            }
        } else if message.kind == self.config.family_id && !self.faults.unloaded {
            let request = kernel::check_request(message, &self.faults)?;
            header.encode_with(&mut datagram, |out| self.answer_as_driver(&request, now, out));
        } else {
            return Err(Rejection::plain(errno::ENOENT));
        }
        self.send(datagram);
        Ok(())
    }

    fn acknowledge(&mut self, seq: u32, request: &[u8], rejection: Rejection) {
        let capped = self.config.capped_ack || rejection.errno == 0;
        let request = if capped { &request[..Message::HEADER_BYTES] } else { request };
        let mut ack = Ack { errno: rejection.errno, request, capped, ..Ack::default() };
        if self.config.extended_ack {
            ack.text = rejection.text.map(Into::into);
            ack.offset = rejection.offset;
            ack.policy = rejection.policy.as_deref();
        }
        let mut datagram = Vec::new();
        // Only an oversized text or policy can fail, and ours are short.
        _ = ack.encode(seq, self.sender, &mut datagram);
        self.send(datagram);
    }

    fn send(&mut self, datagram: Vec<u8>) {
        if self.faults.silent {
            self.stats.dropped_silenced += 1;
        } else if self.output_bytes + datagram.len() > self.config.max_output_bytes {
            self.stats.dropped_overflow += 1;
        } else {
            self.output_bytes += datagram.len();
            self.output.push_back(Outgoing(datagram, self.sender));
        }
    }
}

/// The trait's `write_to` is for UDP. The netlink port id is in [`Emulator::write_to`].
impl Driven for Emulator {
    type Step = Step;
    type Channel = ();
    /// The sender's port id.
    type Source = u32;

    forward!(one_socket: poll, read_buf, read_done_from, write_buf, write_done, failed);

    /// No timer here waits on a peer.
    fn resume(&mut self, _: Time) {}
}
