//! The transmitter's side of the control channel.

use core::mem;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::port::{ControlSender, Port, port_methods};
use super::states::{TRANSMITTER, Trigger};
use super::{Config, Error, Link, Reason, Remote, State, Stats, Step, is_after};
use crate::cdi::wire::{Body, Command, Datagram, Gid, Version};
use crate::support::{SHORTEST_TIMER, Timers};
use crate::{Driven, Time};

/// An old receiver gives up after five seconds without a Ping.
const OLD_PING_INTERVAL: Duration = Duration::from_secs(3);

/// Nothing acknowledges a goodbye, so it is sent this many times.
const GOODBYES: usize = 3;

/// The transmitting end of the control channel. It calls one receiver until it is closed.
#[derive(Debug)]
pub struct Transmitter {
    port: Port,
    control: ControlSender,
    state: State,
    timer: Timers<()>,
    tries: Tries,
    /// What the receiver said of itself at the end of the latest handshake.
    remote: Option<Remote>,
    /// The version in that Ack, and the number of the latest datagram that we believed.
    heard: (Version, u16),
    link: Option<Link>,
    probes_left: usize,
    /// Whether to pause before the next call, so that a handshake that fails at once cannot spin.
    back_off: bool,
}

/// The latest command's tries that have had no Ack. They are our latest datagrams.
#[derive(Debug)]
struct Tries {
    command: Command,
    count: u32,
}

impl Transmitter {
    /// Starts to call `receiver`. `local` is the control socket's address as the receiver sees it;
    /// old releases reply to what we say it is.
    pub fn new(local: SocketAddrV4, receiver: SocketAddrV4, config: Config) -> Self {
        let port = Port::new(local, config);
        let mut transmitter = Self {
            heard: (port.config.version, 0),
            control: port.sender_for(receiver, ""),
            port,
            state: State::Idle,
            timer: Timers::new(),
            tries: Tries { command: Command::Reset, count: 0 },
            remote: None,
            link: None,
            probes_left: 0,
            back_off: false,
        };
        transmitter.enter(State::Idle);
        transmitter
    }

    /// Does all the work. Call it until it gives [`Step::Wait`], and again after any other call.
    pub fn poll(&mut self, now: Time) -> Step {
        if let Some((datagram, source)) = self.port.take_input() {
            self.receive(&datagram, source);
        }
        loop {
            if let Some(step) = self.port.steps.pop_front() {
                return step;
            }
            match self.timer.expired(now) {
                Some(()) => self.time_out(),
                None => return self.port.write_or_wait(self.timer.next()),
            }
        }
    }

    /// See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, now: Time) {
        let waits_on_peer = !matches!(self.state, State::Idle | State::Connected);
        self.timer.resume(now, |()| waits_on_peer);
    }

    port_methods!();

    /// The fabric endpoint is open, with `gid` as its own address.
    pub fn opened(&mut self, link: Link, gid: Gid) {
        if self.link == Some(link) {
            self.control.gid = gid;
            self.fire(Trigger::FabricOpened);
        }
    }

    /// `count` more probe messages have completed.
    pub fn probes_completed(&mut self, link: Link, count: usize) {
        if self.link == Some(link) {
            self.probes_left = self.probes_left.saturating_sub(count);
            if self.probes_left == 0 {
                self.fire(Trigger::ProbesDone);
            }
        }
    }

    /// The fabric endpoint broke or could not be opened. A [`Step::Close`] follows.
    pub fn failed(&mut self, link: Link) {
        if self.link == Some(link) && !self.is_closing_link() {
            self.fail(Reason::Fabric);
        }
    }

    /// The fabric endpoint is closed, as [`Step::Close`] asked.
    pub fn closed(&mut self, link: Link) {
        if self.link == Some(link) && self.is_closing_link() {
            self.link = None;
            self.fire(Trigger::FabricClosed);
        }
    }

    /// Ends for good, at once. `poll` then gives the last steps, with a Reset that tells the
    /// receiver, and `Wait(None)`.
    pub fn abort(&mut self) {
        if self.state == State::Closed {
            return;
        }
        self.close_link();
        self.port.report_end(self.control.peer, Reason::Closed, self.state);
        if !matches!(self.state, State::Idle | State::Calling) {
            // Asking for no Ack makes it a goodbye. An SDK ignores that flag and sees a plain Reset.
            (0..GOODBYES).for_each(|_| self.port.send_reset(&mut self.control, false));
        }
        self.enter(State::Closed);
    }

    /// The present state.
    pub fn state(&self) -> State {
        self.state
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.port.stats
    }

    pub(crate) fn port(&self) -> &Port {
        &self.port
    }

    pub(crate) fn port_mut(&mut self) -> &mut Port {
        &mut self.port
    }

    fn receive(&mut self, datagram: &Datagram, source: SocketAddrV4) {
        let impostor = self.remote.as_ref().is_some_and(|remote| !remote.may_send_from(source));
        if datagram.sender(source) != self.control.peer || impostor && self.state.is_up() {
            return self.port.refuse(source, Error::Stranger);
        }
        let mattered = match datagram.body {
            Body::Ack { command, number } => self.receive_ack(datagram, command, number),
            Body::Command { command: Command::Reset, .. } => self.receive_reset(datagram.number),
            Body::Command { command: Command::Connected, .. } => {
                self.receive_connected(datagram.number)
            }
            Body::Command { .. } => return self.port.refuse(source, Error::Misdirected),
        };
        self.port.stats.dropped_stale += u64::from(!mattered);
    }

    fn receive_ack(&mut self, datagram: &Datagram, command: Command, number: u16) -> bool {
        let later_tries = self.control.number.wrapping_sub(number).into();
        if command != self.tries.command || later_tries >= self.tries.count {
            return false;
        }
        self.tries.count = later_tries;
        let remote = Remote::from_datagram(self.control.peer, datagram, self.port.config.version);
        let (version, latest) = self.heard;
        let trigger = match self.state {
            // A restarted SDK acknowledges Pings without ever connecting.
            State::Pinging if datagram.version != version || !is_after(datagram.number, latest) => {
                return self.fail(Reason::PeerRestarted);
            }
            State::Pinging => Trigger::Acked,
            State::Calling if remote.version.negotiates() => Trigger::Acked,
            State::Calling | State::Negotiating => Trigger::Agreed,
            // An old receiver opens a new endpoint for each Reset that it answers.
            State::Opening | State::Reopening | State::Probing | State::Confirming
                if self.remote.as_ref() != Some(&remote) =>
            {
                Trigger::Moved
            }
            _ => return false,
        };
        self.heard = (datagram.version, datagram.number);
        if trigger != Trigger::Acked {
            self.remote = Some(remote);
        }
        self.fire(trigger);
        true
    }

    fn receive_reset(&mut self, number: u16) -> bool {
        let in_place_of_acks = self.tries.count > 1;
        match self.state {
            State::Negotiating if in_place_of_acks => self.fail(Reason::PeerReset),
            // An SDK sends a Reset next to its Ack if it is new or has had two calls, and goes on.
            State::Calling | State::Negotiating => false,
            _ if is_after(number, self.heard.1) => self.fail(Reason::PeerReset),
            // An old number is a late copy, or a receiver that has started to count again.
            State::Pinging if in_place_of_acks => self.fail(Reason::PeerRestarted),
            _ => self.fire(Trigger::Doubt),
        }
    }

    fn receive_connected(&mut self, number: u16) -> bool {
        // An old receiver repeats Connected when it misses a Ping, and waits for one.
        let trigger = if self.state.is_up() { Trigger::Doubt } else { Trigger::GotConnected };
        let mattered = is_after(number, self.heard.1) && self.fire(trigger);
        if mattered {
            self.heard.1 = number;
        }
        mattered
    }

    fn time_out(&mut self) {
        let waited = self.try_interval().saturating_mul(self.tries.count);
        match self.state {
            State::Idle | State::Connected => _ = self.fire(Trigger::Timer),
            State::Resetting | State::Reopening => {
                self.link = None;
                self.fire(Trigger::FabricClosed);
            }
            State::Calling | State::Negotiating | State::Pinging
                if waited < self.port.config.silence_timeout =>
            {
                self.port.stats.retries += 1;
                self.send_try();
            }
            _ => _ = self.fail(Reason::Timeout),
        }
    }

    fn fail(&mut self, reason: Reason) -> bool {
        let Some(next) = self.state.after(Trigger::Failure, TRANSMITTER) else { return false };
        self.back_off = !self.state.is_up() && reason != Reason::Timeout;
        self.close_link();
        self.port.report_end(self.control.peer, reason, self.state);
        self.enter(next);
        true
    }

    /// Gives whether `trigger` means anything in the present state.
    fn fire(&mut self, trigger: Trigger) -> bool {
        let Some(next) = self.state.after(trigger, TRANSMITTER) else { return false };
        self.enter(next);
        true
    }

    /// What each state does when it begins.
    fn enter(&mut self, state: State) {
        let previous = mem::replace(&mut self.state, state);
        let config = &self.port.config;
        self.timer.start((), config.stage_timeout);
        match state {
            State::Idle if self.back_off => self.timer.start((), config.retry_interval),
            State::Idle => self.timer.set((), Some(Time(0))),
            State::Calling => self.ask(Command::Reset),
            State::Negotiating => self.ask(Command::ProtocolVersion),
            State::Opening => {
                self.probes_left = config.probes().into();
                self.link = self.remote.clone().map(|remote| self.port.open(remote));
            }
            State::Reopening => self.port.steps.extend(self.link.map(Step::Close)),
            State::Probing => self.port.steps.extend(self.link.map(Step::SendProbes)),
            State::Confirming | State::Draining => self.timer.start((), config.confirm_timeout),
            State::Pinging => {
                if let Some(link) = self.link.filter(|_| !previous.is_up()) {
                    self.port.report_up(self.control.peer, link);
                }
                self.ask(Command::Ping);
            }
            State::Connected if self.agreed().is_patient() => {
                self.timer.start((), config.ping_interval);
            }
            State::Connected => self.timer.start((), config.ping_interval.min(OLD_PING_INTERVAL)),
            State::Resetting if self.link.is_none() => _ = self.fire(Trigger::FabricClosed),
            State::Resetting => {}
            State::Closed => self.timer.set((), None),
        }
    }

    fn ask(&mut self, command: Command) {
        self.tries = Tries { command, count: 0 };
        self.send_try();
    }

    fn send_try(&mut self) {
        let Tries { command, count } = self.tries;
        self.tries.count = count.saturating_add(1);
        self.timer.start((), self.try_interval());
        let version = match command {
            Command::Reset => return self.port.send_reset(&mut self.control, true),
            Command::ProtocolVersion => self.port.config.version,
            _ => self.agreed(),
        };
        self.port.send(&mut self.control, version, Body::Command { command, requires_ack: true });
    }

    fn try_interval(&self) -> Duration {
        match self.tries.command {
            Command::Reset => self.port.config.reset_interval,
            _ => self.port.config.retry_interval,
        }
        .max(SHORTEST_TIMER)
    }

    fn agreed(&self) -> Version {
        self.remote.as_ref().map_or(self.port.config.version, |remote| remote.version)
    }

    fn is_closing_link(&self) -> bool {
        matches!(self.state, State::Resetting | State::Reopening)
    }

    fn close_link(&mut self) {
        if !self.is_closing_link() {
            self.port.steps.extend(self.link.map(Step::Close));
        }
    }
}

impl Driven for Transmitter {
    port_methods!(@driven Step);
}
