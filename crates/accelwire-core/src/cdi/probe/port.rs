//! What both roles need: the control channel's buffers, and the queue behind `poll`.

use alloc::collections::VecDeque;
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::{fmt, mem};

use super::{Config, Error, Event, Link, Reason, Remote, State, Stats, Step};
use crate::cdi::wire::{Body, Command, Datagram, Gid, Version};
use crate::support::check_offered;
use crate::{Failure, Operation, Time};

/// Longer than any control datagram, so that an overlong one shows as such.
const READ_SIZE: usize = 512;

/// Datagrams that may wait to be written, besides one for each peer.
const SPARE_QUEUE: usize = 16;

/// It is `pub` only because a sealed trait names it.
pub struct Port {
    pub(super) config: Config,
    pub(super) stats: Stats,
    pub(super) steps: VecDeque<Step>,
    local: SocketAddrV4,
    input: Vec<u8>,
    arrived: Option<(usize, SocketAddrV4)>,
    output: VecDeque<(SocketAddrV4, Vec<u8>)>,
    announced: bool,
    links_made: u64,
}

/// What goes into our control datagrams for one peer, and their numbering.
#[derive(Debug)]
pub(super) struct ControlSender {
    pub(super) peer: SocketAddrV4,
    pub(super) gid: Gid,
    /// The number of our latest datagram.
    pub(super) number: u16,
    stream_name: Vec<u8>,
}

impl Port {
    pub(super) fn new(local: SocketAddrV4, config: Config) -> Self {
        Self {
            config,
            stats: Stats::default(),
            steps: VecDeque::new(),
            local,
            input: vec![0; READ_SIZE],
            arrived: None,
            output: VecDeque::new(),
            announced: false,
            links_made: 0,
        }
    }

    /// With no name of our own we repeat the peer's, because an SDK transmitter adopts what it hears.
    pub(super) fn sender_for(&self, peer: SocketAddrV4, peers_name: &str) -> ControlSender {
        let own_name = self.config.stream_name.as_str();
        let name = if own_name.is_empty() { peers_name } else { own_name };
        let stream_name = name[..name.floor_char_boundary(Datagram::LONGEST_NAME)].into();
        ControlSender { peer, gid: Gid::default(), number: 0, stream_name }
    }

    pub(crate) fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.arrived.is_none().then_some(&mut self.input)
    }

    #[track_caller]
    pub(crate) fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        check_offered("read_done", n, if self.arrived.is_none() { READ_SIZE } else { 0 });
        self.arrived = Some((n, from));
    }

    pub(super) fn peek_input(&self) -> Option<(Datagram, SocketAddrV4)> {
        let (n, from) = self.arrived?;
        Some((Datagram::decode(&self.input[..n]).ok()?, from))
    }

    /// The datagram that was read, and its source. A malformed one is reported.
    pub(crate) fn take_input(&mut self) -> Option<(Datagram, SocketAddrV4)> {
        let (n, from) = self.arrived.take()?;
        let decoded = Datagram::decode(&self.input[..n]);
        let datagram = decoded.map_err(|error| self.refuse(from, error.into())).ok()?;
        Some((datagram, from))
    }

    pub(super) fn refuse(&mut self, from: SocketAddrV4, error: Error) {
        self.stats.dropped_refused += 1;
        self.steps.push_back(Step::Event(Event::Dropped { from, error }));
    }

    pub(super) fn send(&mut self, control: &mut ControlSender, version: Version, body: Body) {
        control.number = control.number.wrapping_add(1);
        if self.output.len() >= self.config.max_peers.saturating_add(SPARE_QUEUE) {
            self.stats.dropped_unsent += 1;
            return;
        }
        let datagram = Datagram {
            version,
            senders_ip: self.local.ip().to_string().into_bytes(),
            gid: control.gid,
            stream_name: control.stream_name.clone(),
            stream_id: -1,
            control_port: self.local.port(),
            number: control.number,
            body,
        };
        let mut bytes = Vec::with_capacity(READ_SIZE);
        datagram.encode(&mut bytes);
        self.output.push_back((control.peer, bytes));
    }

    /// A Reset goes out in the form that every release reads: the peer may have been replaced.
    pub(super) fn send_reset(&mut self, control: &mut ControlSender, requires_ack: bool) {
        let body = Body::Command { command: Command::Reset, requires_ack };
        self.send(control, self.config.version.lowest_form(), body);
    }

    pub(crate) fn write_buf(&self) -> &[u8] {
        self.output.front().map_or(&[], |(_, bytes)| bytes)
    }

    pub(crate) fn write_to(&self) -> Option<SocketAddrV4> {
        self.output.front().map(|&(to, _)| to)
    }

    #[track_caller]
    pub(crate) fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.write_buf().len());
        self.stats.dropped_unsent += u64::from(self.output.pop_front().is_some() && n == 0);
        self.announced = false;
    }

    /// A datagram that cannot be sent counts as lost, and the next may be written.
    pub(crate) fn failed(&mut self, failure: Failure) {
        if failure.operation == Operation::Write {
            self.write_done(0);
        }
    }

    /// After a [`Step::Close`], why the connection has ended, if it was up.
    pub(crate) fn next_down(&self) -> Option<Reason> {
        match self.steps.front()? {
            Step::Event(Event::Down { reason, .. }) => Some(*reason),
            _ => None,
        }
    }

    /// The last steps of a `poll`.
    pub(super) fn write_or_wait(&mut self, deadline: Option<Time>) -> Step {
        if !self.output.is_empty() && !mem::replace(&mut self.announced, true) {
            return Step::Write;
        }
        Step::Wait(deadline)
    }

    pub(super) fn open(&mut self, remote: Remote) -> Link {
        self.links_made += 1;
        let link = Link(self.links_made);
        self.steps.push_back(Step::Open { link, remote });
        link
    }

    pub(super) fn report_up(&mut self, peer: SocketAddrV4, link: Link) {
        self.stats.connections += 1;
        self.steps.push_back(Step::Event(Event::Up { peer, link }));
    }

    /// Reports the end of a connection or of a handshake, whichever `stage` was part of.
    pub(super) fn report_end(&mut self, peer: SocketAddrV4, reason: Reason, stage: State) {
        if stage.is_up() {
            self.steps.push_back(Step::Event(Event::Down { peer, reason, stage }));
        } else if !matches!(reason, Reason::Closed | Reason::PeerClosed) {
            self.stats.failed_handshakes += 1;
            self.steps.push_back(Step::Event(Event::Failed { peer, reason, stage }));
        }
    }
}

/// The control channel's I/O, for a machine that has `port` and `port_mut`, or whose field does.
/// `@driven` writes the body of its [`Driven`](crate::Driven) instead.
macro_rules! port_methods {
    (@driven $step:ty $(, $field:ident)?) => {
        type Step = $step;
        type Channel = ();
        type Source = core::net::SocketAddrV4;

        $crate::support::forward!(one_socket: poll, resume, read_buf, read_done_from);
        $crate::support::forward!(one_socket: write_buf, write_to, write_done);

        fn failed(&mut self, (): (), failure: $crate::Failure) {
            self$(.$field)?.port_mut().failed(failure);
        }
    };
    ($($field:ident)?) => {
        /// Room for one datagram, or `None` until `poll` has taken the last one.
        pub fn read_buf(&mut self) -> Option<&mut [u8]> {
            self$(.$field)?.port_mut().read_buf()
        }

        /// A datagram of `n` bytes was read from `from`. Do not `connect` the socket: an old peer
        /// answers from another port.
        #[track_caller]
        pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
            self$(.$field)?.port_mut().read_done(n, from);
        }

        /// The next datagram to send, or nothing.
        pub fn write_buf(&self) -> &[u8] {
            self$(.$field)?.port().write_buf()
        }

        /// Where that datagram goes.
        pub fn write_to(&self) -> Option<SocketAddrV4> {
            self$(.$field)?.port().write_to()
        }

        /// That datagram was sent. If sending failed, call this with 0: it counts as lost.
        #[track_caller]
        pub fn write_done(&mut self, n: usize) {
            self$(.$field)?.port_mut().write_done(n);
        }
    };
}

pub(crate) use port_methods;

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Port({}, {} datagrams to write)", self.local, self.output.len())
    }
}
