//! A receiver's dealings with one transmitter.

use alloc::collections::BTreeMap;
use core::net::SocketAddrV4;

use super::port::{Port, Voice};
use super::states::{RECEIVER, Trigger};
use super::{Link, Reason, Remote, State, Step, is_after};
use crate::Time;
use crate::cdi::timers::Timers;
use crate::cdi::wire::{Body, Command, Datagram, Gid, PROBE_COUNT, Version};

/// What a receiver's peers have in common.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) port: Port,
    pub(super) timers: Timers<SocketAddrV4>,
    pub(super) links: BTreeMap<Link, SocketAddrV4>,
}

#[derive(Debug)]
pub(super) struct Peer {
    pub(super) state: State,
    pub(super) link: Option<Link>,
    voice: Voice,
    pub(super) remote: Remote,
    /// The number of the latest datagram that we believed.
    heard: u16,
    /// The Ack to send once the fabric has been closed or opened.
    owed: Option<Body>,
    /// The first Reset with an old number since the peer last showed life, and when it came.
    suspect: Option<(u16, Time)>,
    probes_left: usize,
}

impl Peer {
    pub(super) fn new(remote: Remote, voice: Voice) -> Self {
        Self {
            state: State::Idle,
            link: None,
            voice,
            remote,
            heard: 0,
            owed: None,
            suspect: None,
            probes_left: 0,
        }
    }

    /// Handles a transmitter's `command`, and gives whether it mattered.
    pub(super) fn receive(
        &mut self,
        shared: &mut Shared,
        datagram: &Datagram,
        command: Command,
        now: Time,
    ) -> bool {
        let fresh = is_after(datagram.number, self.heard);
        let ack = Body::Ack { command, number: datagram.number };
        let has_link = matches!(self.state, State::Opening | State::Probing | State::Connected);
        match (command, self.state) {
            (Command::Reset, _) if has_link && !fresh => {
                if !self.has_restarted(shared, datagram.number, now) {
                    return false;
                }
                self.start_over(shared, datagram, Reason::PeerRestarted);
            }
            (Command::Reset, _) => self.start_over(shared, datagram, Reason::PeerReset),
            (Command::ProtocolVersion, State::Negotiating) => {
                self.remote = Remote::new(self.voice.peer, datagram, shared.port.config.version);
                self.owed = Some(ack);
                self.fire(shared, Trigger::Agreed);
            }
            // An SDK counts only the Ack of its latest try, so each try gets one.
            (Command::Ping, State::Connected) => {
                self.send(shared, ack);
                if !fresh {
                    return true;
                }
                self.show_life(shared);
            }
            _ if !fresh => return false,
            (Command::ProtocolVersion, State::Opening) => self.owed = Some(ack),
            (Command::ProtocolVersion, State::Probing) => self.send(shared, ack),
            (Command::ProtocolVersion, State::Connected) => return false,
            // An Ack would let the peer believe in a connection that does not exist.
            _ => shared.port.send_reset(&mut self.voice, false),
        }
        (self.heard, self.suspect) = (datagram.number, None);
        true
    }

    /// A Reset with an old number is a late copy, or comes from a new transmitter on the old one's
    /// port. A new one keeps calling, with rising numbers, while the old one stays silent.
    fn has_restarted(&mut self, shared: &Shared, number: u16, now: Time) -> bool {
        match self.suspect {
            Some((first, since)) if is_after(number, first) => {
                now.since(since) >= shared.port.config.retry_interval
            }
            _ => {
                self.suspect = Some((number, now));
                false
            }
        }
    }

    fn start_over(&mut self, shared: &mut Shared, reset: &Datagram, reason: Reason) {
        self.end(shared, reason);
        self.remote = Remote::new(self.voice.peer, reset, shared.port.config.version);
        self.owed = Some(Body::Ack { command: Command::Reset, number: reset.number });
        self.fire(shared, Trigger::GotReset);
    }

    pub(super) fn show_life(&mut self, shared: &mut Shared) {
        if self.state == State::Connected {
            self.suspect = None;
            shared.timers.start(self.voice.peer, shared.port.config.silence_timeout);
        }
    }

    pub(super) fn opened(&mut self, shared: &mut Shared, gid: Gid) {
        if self.state == State::Opening {
            self.voice.gid = gid;
            self.fire(shared, Trigger::FabricOpened);
        }
    }

    pub(super) fn probes_received(&mut self, shared: &mut Shared, count: usize) {
        self.probes_left = self.probes_left.saturating_sub(count);
        if self.probes_left == 0 {
            self.fire(shared, Trigger::ProbesDone);
        }
    }

    pub(super) fn closed(&mut self, shared: &mut Shared) {
        if self.state != State::Resetting {
            return;
        }
        self.forget_link(shared);
        let trigger = match self.owed {
            None => Trigger::ClosedUnasked,
            Some(_) if self.remote.version.negotiates() => Trigger::FabricClosed,
            Some(_) => Trigger::Agreed,
        };
        self.fire(shared, trigger);
    }

    pub(super) fn time_out(&mut self, shared: &mut Shared) {
        match self.state {
            State::Resetting => self.closed(shared),
            State::Calling => self.fire(shared, Trigger::Timer),
            State::Negotiating => {
                shared.port.report_end(self.voice.peer, Reason::Timeout, self.state);
                self.fire(shared, Trigger::Failure);
            }
            _ => self.fail(shared, Reason::Timeout),
        }
    }

    pub(super) fn fail(&mut self, shared: &mut Shared, reason: Reason) {
        if self.end(shared, reason) {
            self.owed = None;
            self.fire(shared, Trigger::Failure);
        }
    }

    /// Lets go of the peer at once, without waiting for its link to close.
    pub(super) fn dismiss(mut self, shared: &mut Shared, reason: Reason) {
        if self.end(shared, reason) {
            shared.port.send_reset(&mut self.voice, false);
        } else if self.state == State::Negotiating {
            shared.port.report_end(self.voice.peer, reason, self.state);
        }
        self.forget_link(shared);
        shared.timers.set(self.voice.peer, None);
    }

    /// Closes a link that is in use and reports why. Gives whether there was one.
    fn end(&mut self, shared: &mut Shared, reason: Reason) -> bool {
        let Some(link) = self.link.filter(|_| self.state != State::Resetting) else { return false };
        shared.port.steps.push_back(Step::Close(link));
        shared.port.report_end(self.voice.peer, reason, self.state);
        true
    }

    fn forget_link(&mut self, shared: &mut Shared) {
        if let Some(link) = self.link.take() {
            shared.links.remove(&link);
        }
    }

    /// Follows the table, and does what the new state does when it begins.
    fn fire(&mut self, shared: &mut Shared, trigger: Trigger) {
        let Some(state) = self.state.after(trigger, RECEIVER) else { return };
        self.state = state;
        let peer = self.voice.peer;
        shared.timers.start(peer, shared.port.config.stage_timeout);
        match state {
            State::Resetting if self.link.is_none() => self.closed(shared),
            State::Negotiating => self.send_owed(shared, shared.port.config.version),
            State::Opening => {
                self.probes_left = PROBE_COUNT.into();
                let link = shared.port.open(self.remote.clone());
                shared.links.insert(*self.link.insert(link), peer);
            }
            State::Probing => self.send_owed(shared, self.remote.version),
            // Connected is sent once only: a second one makes an SDK drop the connection.
            State::Connected => {
                self.link.inspect(|&link| shared.port.report_up(peer, link));
                self.send(
                    shared,
                    Body::Command { command: Command::Connected, requires_ack: false },
                );
                self.show_life(shared);
            }
            State::Calling => shared.port.send_reset(&mut self.voice, false),
            State::Idle => shared.timers.set(peer, None),
            _ => {}
        }
    }

    fn send(&mut self, shared: &mut Shared, body: Body) {
        shared.port.send(&mut self.voice, self.remote.version, body);
    }

    fn send_owed(&mut self, shared: &mut Shared, version: Version) {
        if let Some(ack) = self.owed.take() {
            shared.port.send(&mut self.voice, version, ack);
        }
    }
}
