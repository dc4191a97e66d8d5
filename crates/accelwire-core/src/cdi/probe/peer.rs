//! A receiver's state machine for one transmitter.

use alloc::collections::BTreeMap;
use core::mem;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::port::{ControlSender, Port};
use super::states::{RECEIVER, Trigger};
use super::{Link, Reason, Remote, State, Step, is_after};
use crate::Time;
use crate::cdi::wire::{Body, Command, Datagram, Gid, Version};
use crate::support::Timers;

/// A closing transmitter's last datagram. One that wants to start over asks for an Ack.
pub(crate) const GOODBYE: Body = Body::Command { command: Command::Reset, requires_ack: false };

/// How far a goodbye may trail the end of the fabric connection, which takes another way.
const GOODBYE_DELAY: Duration = Duration::from_millis(50);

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
    control: ControlSender,
    pub(super) remote: Remote,
    /// The number of the latest datagram that we believed.
    heard: u16,
    /// The Ack to send once the fabric has been closed or opened.
    owed: Option<Body>,
    /// The first Reset with an old number since the peer last showed life, and when it came.
    suspect: Option<(u16, Time)>,
    probes_left: usize,
    /// The transmitter has closed the fabric, and it is not yet known why.
    hung_up: bool,
}

impl Peer {
    pub(super) fn new(remote: Remote, control: ControlSender) -> Self {
        Self {
            state: State::Idle,
            link: None,
            control,
            remote,
            heard: 0,
            owed: None,
            suspect: None,
            probes_left: 0,
            hung_up: false,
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
            _ if datagram.body == GOODBYE => {
                if fresh {
                    self.close_link(shared, Reason::PeerClosed);
                    self.forget(shared);
                }
                return fresh;
            }
            (Command::Reset, _) if has_link && !fresh => {
                if !self.has_restarted(shared, datagram.number, now) {
                    return false;
                }
                self.start_over(shared, datagram, Reason::PeerRestarted);
            }
            (Command::Reset, _) => self.start_over(shared, datagram, Reason::PeerReset),
            (Command::ProtocolVersion, State::Negotiating) => {
                self.remote =
                    Remote::from_datagram(self.control.peer, datagram, shared.port.config.version);
                self.owed = Some(ack);
                self.fire(shared, Trigger::Agreed);
            }
            // An SDK counts only the Ack of its latest try, so each try gets one.
            (Command::Ping, State::Connected) => {
                self.send(shared, ack);
                if !fresh {
                    return true;
                }
                self.restart_silence_timer(shared);
            }
            _ if !fresh => return false,
            (Command::ProtocolVersion, State::Opening) => self.owed = Some(ack),
            (Command::ProtocolVersion, State::Probing) => self.send(shared, ack),
            (Command::ProtocolVersion, State::Connected) => return false,
            // An Ack would let the peer believe in a connection that does not exist.
            _ => shared.port.send_reset(&mut self.control, false),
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
        self.close_link(shared, reason);
        self.remote = Remote::from_datagram(self.control.peer, reset, shared.port.config.version);
        self.owed = Some(Body::Ack { command: Command::Reset, number: reset.number });
        self.fire(shared, Trigger::GotReset);
    }

    pub(super) fn restart_silence_timer(&mut self, shared: &mut Shared) {
        if self.state == State::Connected && !self.hung_up {
            self.suspect = None;
            shared.timers.start(self.control.peer, shared.port.config.silence_timeout);
        }
    }

    pub(super) fn hung_up(&mut self, shared: &mut Shared) {
        if self.state != State::Connected {
            return self.fail(shared, Reason::Fabric);
        }
        self.hung_up = true;
        shared.timers.start(self.control.peer, GOODBYE_DELAY);
    }

    pub(super) fn opened(&mut self, shared: &mut Shared, gid: Gid) {
        if self.state == State::Opening {
            self.control.gid = gid;
            self.fire(shared, Trigger::FabricOpened);
        }
    }

    /// Gives whether that brought the link up.
    pub(super) fn probes_received(&mut self, shared: &mut Shared, count: usize) -> bool {
        self.probes_left = self.probes_left.saturating_sub(count);
        let is_proven = self.probes_left == 0 && self.state == State::Probing;
        if is_proven {
            self.fire(shared, Trigger::ProbesDone);
        }
        is_proven
    }

    /// Call it once only: a second Connected makes an SDK drop the connection.
    pub(super) fn announce(&mut self, shared: &mut Shared) {
        if self.state == State::Connected {
            self.send(shared, Body::Command { command: Command::Connected, requires_ack: false });
        }
    }

    pub(super) fn ask_to_start_over(&mut self, shared: &mut Shared) {
        shared.port.send_reset(&mut self.control, false);
    }

    pub(super) fn is_ended_by(&self, datagram: &Datagram, source: SocketAddrV4) -> bool {
        matches!(datagram.body, Body::Command { command: Command::Reset, .. })
            && self.state.is_up()
            && self.remote.may_send_from(source)
            && is_after(datagram.number, self.heard)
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
                shared.port.report_end(self.control.peer, Reason::Timeout, self.state);
                self.fire(shared, Trigger::Failure);
            }
            _ => self.fail(shared, Reason::Timeout),
        }
    }

    pub(super) fn fail(&mut self, shared: &mut Shared, reason: Reason) {
        if self.close_link(shared, reason) {
            self.owed = None;
            self.fire(shared, Trigger::Failure);
        }
    }

    /// Lets go of the peer at once, without waiting for its link to close.
    pub(super) fn remove(mut self, shared: &mut Shared, reason: Reason) {
        if self.close_link(shared, reason) {
            shared.port.send_reset(&mut self.control, false);
        } else if self.state == State::Negotiating {
            shared.port.report_end(self.control.peer, reason, self.state);
        }
        self.forget(shared);
    }

    fn forget(&mut self, shared: &mut Shared) {
        self.state = State::Idle;
        self.forget_link(shared);
        shared.timers.stop(self.control.peer);
    }

    /// Closes a link that is in use and reports why. Gives whether there was one.
    fn close_link(&mut self, shared: &mut Shared, reason: Reason) -> bool {
        let Some(link) = self.link.filter(|_| self.state != State::Resetting) else { return false };
        let crashed = mem::take(&mut self.hung_up) && reason != Reason::PeerClosed;
        let reason = if crashed { Reason::Fabric } else { reason };
        shared.port.steps.push_back(Step::Close(link));
        shared.port.report_end(self.control.peer, reason, self.state);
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
        let peer = self.control.peer;
        shared.timers.start(peer, shared.port.config.stage_timeout);
        match state {
            State::Resetting if self.link.is_none() => self.closed(shared),
            State::Negotiating => self.send_owed(shared, shared.port.config.version),
            State::Opening => {
                self.probes_left = shared.port.config.probes().into();
                let link = shared.port.open(self.remote.clone());
                shared.links.insert(*self.link.insert(link), peer);
            }
            State::Probing => self.send_owed(shared, self.remote.version),
            State::Connected => {
                self.link.inspect(|&link| shared.port.report_up(peer, link));
                self.restart_silence_timer(shared);
            }
            State::Calling => shared.port.send_reset(&mut self.control, false),
            State::Idle => shared.timers.set(peer, None),
            _ => {}
        }
    }

    fn send(&mut self, shared: &mut Shared, body: Body) {
        shared.port.send(&mut self.control, self.remote.version, body);
    }

    fn send_owed(&mut self, shared: &mut Shared, version: Version) {
        if let Some(ack) = self.owed.take() {
            shared.port.send(&mut self.control, version, ack);
        }
    }
}
