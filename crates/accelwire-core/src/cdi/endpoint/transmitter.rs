use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::outgoing::Outgoing;
use super::report::Reports;
use super::{Channel, Config, Error, Event, SendId, Source, Stats, Step};
use crate::Time;
use crate::cdi::payload;
use crate::cdi::probe::{self, Link, Remote, State};
use crate::cdi::timers::SHORTEST;
use crate::cdi::wire::{Gid, Metadata};

/// Sends payloads to one receiver, and reconnects by itself.
#[derive(Debug)]
pub struct Transmitter {
    control: probe::Transmitter,
    config: payload::Config,
    stall_timeout: Duration,
    gid: Gid,
    outgoing: Option<Outgoing>,
    reports: Reports,
    sends_made: u64,
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it.
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        let (control, config) = config.split();
        Self {
            stall_timeout: control.silence_timeout.max(SHORTEST),
            control: probe::Transmitter::new(local, receiver, control),
            config,
            gid: local.into(),
            outgoing: None,
            reports: Reports::default(),
            sends_made: 0,
        }
    }

    /// Queues a payload. `buf` comes back in exactly one [`Event::Sent`].
    ///
    /// Nothing waits for a connection, because late media is of no use: while the transmitter is
    /// down, sends fail. The queue is made of your own buffers and has no limit, so watch
    /// [`pending`](Self::pending).
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> SendId {
        let id = SendId(self.sends_made);
        self.sends_made += 1;
        match &mut self.outgoing {
            // Even if the link is about to close: it gives the buffers back in order.
            Some(outgoing) if self.control.state().is_up() || outgoing.pending() > 0 => {
                outgoing.queue(id, metadata, buf);
            }
            _ => self.reports.event(Event::Sent { id, buf, result: Err(Error::NotConnected) }),
        }
        id
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.outgoing.as_ref().map_or(0, Outgoing::pending)
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(step) = self.reports.steps.pop_front() {
                return step;
            }
            match self.control.poll(now) {
                probe::Step::Event(event) => {
                    let remote = self.outgoing.as_ref().map(|outgoing| &outgoing.remote);
                    self.reports.control_event(event, remote);
                }
                probe::Step::Write => return Step::Write(Channel::Control),
                probe::Step::Open { link, remote } => self.dial(link, remote),
                // They are the first thing that a link sends.
                probe::Step::SendProbes(_) => {}
                probe::Step::Close(link) => {
                    if let Some(outgoing) = self.outgoing.take() {
                        outgoing.end(&mut self.reports);
                        self.reports.steps.push_back(Step::Close(link));
                    }
                    self.control.closed(link);
                }
                probe::Step::Wait(deadline) => {
                    if let Some(step) = self.serve_link(now, deadline) {
                        return step;
                    }
                }
            }
        }
    }

    /// Room for the next read, or `None` if this channel must not be read now.
    pub fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
        match channel {
            Channel::Control => self.control.read_buf(),
            Channel::Link(link) => self.outgoing_mut(link)?.fabric.read_buf(),
        }
    }

    /// `n` bytes were read. On a link, 0 means that the stream has ended.
    pub fn read_done(&mut self, source: Source, n: usize) {
        match source {
            Source::Control(from) => self.control.read_done(n, from),
            Source::Link(link) => self.take_completions(link, n),
        }
    }

    /// What to write next on this channel. It may be empty.
    pub fn write_buf(&self, channel: Channel) -> &[u8] {
        match (channel, &self.outgoing) {
            (Channel::Control, _) => self.control.write_buf(),
            (Channel::Link(link), Some(outgoing)) if outgoing.link == link => {
                outgoing.fabric.write_buf()
            }
            (Channel::Link(_), _) => &[],
        }
    }

    /// Where the control channel's next datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.control.write_to()
    }

    /// `n` bytes were written. Call it for a datagram that could not be sent too.
    pub fn write_done(&mut self, channel: Channel, n: usize) {
        match channel {
            Channel::Control => self.control.write_done(n),
            Channel::Link(link) => {
                if let Some(outgoing) = self.outgoing_mut(link) {
                    outgoing.fabric.write_done(n);
                }
            }
        }
    }

    /// Dialling, reading or writing failed. A [`Step::Close`] follows.
    pub fn link_lost(&mut self, link: Link) {
        self.control.failed(link);
    }

    /// Ends for good, at once. `poll` then gives back pending payloads, closes the link, has a
    /// Reset written that tells the receiver, and gives `Wait(None)`.
    ///
    /// An SDK receiver confirms packets before its application has them, and frees them at a Reset.
    /// Give it a moment after the last payload.
    pub fn close(&mut self) {
        self.control.close();
    }

    /// The present state of the control channel.
    pub fn state(&self) -> State {
        self.control.state()
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.reports.stats(self.control.stats())
    }

    /// The link's turn, once the control channel waits. `None` means that the link has failed.
    fn serve_link(&mut self, now: Time, deadline: Option<Time>) -> Option<Step> {
        let Some(outgoing) = &mut self.outgoing else { return Some(Step::Wait(deadline)) };
        outgoing.stage();
        outgoing.settle(&mut self.reports);
        // Pings say nothing about the fabric, and TCP takes many minutes to give up.
        let stall = outgoing.stall_deadline(now + self.stall_timeout);
        if stall.is_some_and(|stall| stall <= now) {
            self.control.failed(outgoing.link);
            return None;
        }
        Some(match self.reports.steps.pop_front() {
            Some(step) => step,
            None if outgoing.fabric.outbox.announce() => Step::Write(Channel::Link(outgoing.link)),
            None => Step::Wait(deadline.into_iter().chain(stall).min()),
        })
    }

    fn dial(&mut self, link: Link, remote: Remote) {
        let Some(mut address) = remote.gid.socket_addr() else {
            self.reports.broken_link(remote.peer, Error::NotTcp);
            return self.control.failed(link);
        };
        // Old releases name no address at all. Newer ones name what their host's name resolves to,
        // which is often a loopback address, and of no use from another host.
        let foreign_loopback = address.ip().is_loopback() && !remote.peer.ip().is_loopback();
        if address.ip().is_unspecified() || foreign_loopback {
            address.set_ip(*remote.peer.ip());
        }
        self.outgoing = Some(Outgoing::new(link, remote, self.gid, self.config));
        self.reports.steps.push_back(Step::Dial { link, address });
        self.control.opened(link, self.gid);
    }

    fn take_completions(&mut self, link: Link, n: usize) {
        let Some(outgoing) = self.outgoing_mut(link) else { return };
        let before = outgoing.fabric.completed();
        outgoing.fabric.read_done(n);
        let result = outgoing.fabric.take_completions();
        let (count, peer) = (outgoing.fabric.completed() - before, outgoing.remote.peer);
        self.control.probes_completed(link, count as usize);
        if let Err(error) = result {
            self.reports.broken_link(peer, error.into());
            self.control.failed(link);
        }
    }

    fn outgoing_mut(&mut self, link: Link) -> Option<&mut Outgoing> {
        self.outgoing.as_mut().filter(|outgoing| outgoing.link == link)
    }
}
