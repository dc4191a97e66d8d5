//! The receiver's side of the control channel: sorts datagrams by the transmitter that sent them.

use alloc::collections::BTreeMap;
use core::net::SocketAddrV4;

use super::peer::{GOODBYE, Peer, Shared};
use super::port::{Port, port_methods};
use super::{Config, Error, Link, Reason, Remote, State, Stats, Step};
use crate::cdi::wire::{Body, Command, Datagram, Gid};
use crate::support::Timers;
use crate::{Driven, Time};

/// The receiving end of the control channel: one UDP port, and every transmitter that calls it.
#[derive(Debug)]
pub struct Receiver {
    shared: Shared,
    peers: BTreeMap<SocketAddrV4, Peer>,
    closing: bool,
    closed: bool,
}

impl Receiver {
    /// A receiver whose control socket is bound to `local`. It is silent until it is called.
    pub fn new(local: SocketAddrV4, config: Config) -> Self {
        let port = Port::new(local, config);
        let shared = Shared { port, timers: Timers::new(), links: BTreeMap::new() };
        Self { shared, peers: BTreeMap::new(), closing: false, closed: false }
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        if let Some((datagram, source)) = self.shared.port.take_input()
            && let Err(error) = self.receive(&datagram, source, now)
        {
            self.shared.port.refuse(source, error);
        }
        loop {
            if let Some(step) = self.shared.port.steps.pop_front() {
                return step;
            }
            match self.shared.timers.expired(now) {
                Some(address) => self.with_peer(address, Peer::time_out),
                None => return self.shared.port.write_or_wait(self.shared.timers.next()),
            }
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        self.shared.timers.resume(now, |_| true);
    }

    port_methods!();

    /// The fabric endpoint is open and ready for messages. The transmitter will send to `gid`.
    pub fn opened(&mut self, link: Link, gid: Gid) {
        self.with_link(link, |peer, shared| peer.opened(shared, gid));
    }

    /// `count` more probe messages have arrived.
    pub fn probes_received(&mut self, link: Link, count: usize) {
        self.with_link(link, |peer, shared| {
            if peer.probes_received(shared, count) {
                peer.announce(shared);
            }
        });
    }

    /// Data has arrived, which shows that the peer lives even if its Pings are lost. Once for a
    /// batch of packets is enough.
    pub fn data_received(&mut self, link: Link) {
        self.with_link(link, Peer::restart_silence_timer);
    }

    /// The fabric endpoint broke or could not be opened. A [`Step::Close`] follows.
    pub fn failed(&mut self, link: Link) {
        self.with_link(link, |peer, shared| peer.fail(shared, Reason::Fabric));
    }

    /// The fabric endpoint is closed, as [`Step::Close`] asked.
    pub fn closed(&mut self, link: Link) {
        self.with_link(link, Peer::closed);
    }

    /// Ends for good, at once. `poll` then gives the last steps, with a Reset that tells each
    /// transmitter, and `Wait(None)`.
    pub fn abort(&mut self) {
        self.closed = true;
        while let Some((_, peer)) = self.peers.pop_first() {
            peer.remove(&mut self.shared, Reason::Closed);
        }
    }

    /// The present state with the transmitter whose control address is `peer`.
    pub fn state(&self, peer: SocketAddrV4) -> State {
        let unknown = if self.closed { State::Closed } else { State::Idle };
        self.peers.get(&peer).map_or(unknown, |peer| peer.state)
    }

    /// Every transmitter that is known, with its state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.peers.iter().map(|(&address, peer)| (address, peer.state))
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.shared.port.stats
    }

    pub(crate) fn port(&self) -> &Port {
        &self.shared.port
    }

    pub(crate) fn port_mut(&mut self) -> &mut Port {
        &mut self.shared.port
    }

    /// The probe has arrived in full. The link is up, but its Connected waits for `announce`.
    pub(crate) fn link_proven(&mut self, link: Link) {
        self.with_link(link, |peer, shared| _ = peer.probes_received(shared, usize::MAX));
    }

    pub(crate) fn announce(&mut self, link: Link) {
        self.with_link(link, Peer::announce);
    }

    /// Sends a Reset, and keeps the link.
    pub(crate) fn ask_to_start_over(&mut self, link: Link) {
        self.with_link(link, Peer::ask_to_start_over);
    }

    /// A transmitter calls again when its link ends, and a closing receiver must not answer.
    pub(crate) fn stop_answering_calls(&mut self) {
        self.closing = true;
    }

    /// The datagram that was read and its source, if it is a Reset that will end a link that is up.
    pub(crate) fn peek_reset(&self) -> Option<(Link, Datagram, SocketAddrV4)> {
        let (datagram, source) = self.shared.port.peek_input()?;
        let peer = self.peers.get(&datagram.sender(source))?;
        Some((peer.link.filter(|_| peer.is_ended_by(&datagram, source))?, datagram, source))
    }

    /// Acts on what `peek_reset` gave.
    pub(crate) fn replay(&mut self, reset: &Datagram, source: SocketAddrV4) {
        // Only a Reset with an old number needs the time, or can be refused.
        _ = self.receive(reset, source, Time(0));
    }

    /// The transmitter has closed its end of the fabric. Unlike `failed`, this gives its goodbye a
    /// moment to arrive.
    pub(crate) fn hung_up(&mut self, link: Link) {
        self.with_link(link, Peer::hung_up);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    fn config(&self) -> &Config {
        &self.shared.port.config
    }

    fn receive(
        &mut self,
        datagram: &Datagram,
        source: SocketAddrV4,
        now: Time,
    ) -> Result<(), Error> {
        let sender = datagram.sender(source);
        let connected = self.peers.get(&sender).filter(|peer| peer.state.is_up());
        let impostor = connected.is_some_and(|peer| !peer.remote.may_send_from(source));
        if impostor || !self.config().allows(sender.ip()) {
            return Err(Error::Stranger);
        }
        let command = match datagram.body {
            Body::Command { command, .. } if command != Command::Connected => command,
            _ => return Err(Error::Misdirected),
        };
        let is_goodbye = datagram.body == GOODBYE;
        if is_goodbye && !self.peers.contains_key(&sender) {
            // A goodbye is repeated, and the first copy has done its work.
            return Ok(());
        }
        if self.closed || self.closing && command == Command::Reset && !is_goodbye {
            self.shared.port.stats.dropped_stale += 1;
            return Ok(());
        }
        if !self.peers.contains_key(&sender) {
            let remote = Remote::from_datagram(sender, datagram, self.config().version);
            let mut control = self.shared.port.sender_for(sender, &remote.stream_name);
            if command != Command::Reset {
                // It believes in a connection from before our start. Telling it costs no state.
                self.shared.port.send_reset(&mut control, false);
                return Ok(());
            }
            self.make_room()?;
            self.peers.insert(sender, Peer::new(remote, control));
        }
        self.with_peer(sender, |peer, shared| {
            let mattered = peer.receive(shared, datagram, command, now);
            shared.port.stats.dropped_stale += u64::from(!mattered);
        });
        Ok(())
    }

    /// At the limit, drops the peer that has the least to lose, and never one that is up.
    fn make_room(&mut self) -> Result<(), Error> {
        if self.peers.len() < self.config().max_peers {
            return Ok(());
        }
        let candidates = self.peers.iter().filter(|(_, peer)| !peer.state.is_up());
        let victim = candidates
            .map(|(&address, peer)| {
                (peer.link.is_some(), self.shared.timers.deadline(address), address)
            })
            .min()
            .and_then(|(.., address)| self.peers.remove(&address));
        victim.ok_or(Error::TooManyPeers)?.remove(&mut self.shared, Reason::Evicted);
        Ok(())
    }

    fn with_link(&mut self, link: Link, action: impl FnOnce(&mut Peer, &mut Shared)) {
        if let Some(&address) = self.shared.links.get(&link) {
            self.with_peer(address, action);
        }
    }

    fn with_peer(&mut self, address: SocketAddrV4, action: impl FnOnce(&mut Peer, &mut Shared)) {
        let Some(peer) = self.peers.get_mut(&address) else { return };
        action(peer, &mut self.shared);
        if peer.state == State::Idle {
            self.peers.remove(&address);
        }
    }
}

impl Driven for Receiver {
    port_methods!(@driven Step);
}
