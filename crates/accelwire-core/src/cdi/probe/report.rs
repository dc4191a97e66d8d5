//! The control channel's steps, events, errors and counts.

use alloc::string::String;
use core::fmt;
use core::net::SocketAddrV4;

use super::State;
use crate::Time;
use crate::cdi::wire::{self, Datagram, Gid, Version};

/// What `poll` asks of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// News.
    Event(Event),
    /// Send `write_buf` to `write_to` as one datagram.
    Write,
    /// Open a fabric endpoint for this peer, then call `opened` or `failed`.
    Open {
        /// Its name from now on.
        link: Link,
        /// The other end.
        remote: Remote,
    },
    /// Send [`PROBE_COUNT`](wire::PROBE_COUNT) messages made by [`encode_probe`](wire::encode_probe),
    /// without waiting between them. Only a transmitter asks for this.
    SendProbes(Link),
    /// Close that endpoint and drop its unfinished payloads, then call `closed`.
    Close(Link),
    /// There is nothing to do until input, room to write, a command or this time.
    Wait(Option<Time>),
}

/// Names the fabric endpoint of one handshake with one peer. A machine never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link(pub u64);

/// The other end of a [`Link`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remote {
    /// Its control address, which names it in events.
    pub peer: SocketAddrV4,
    /// Its fabric address. A transmitter's may be stale or zero, and a receiver needs none.
    pub gid: Gid,
    /// The agreed version, which gives the layout of data packets.
    pub version: Version,
    /// What it calls its stream. Bytes that are not UTF-8 are replaced.
    pub stream_name: String,
}

impl Remote {
    /// Where the receiver's fabric listens, if its [`gid`](Self::gid) is an IPv4 address.
    pub fn fabric_addr(&self) -> Option<SocketAddrV4> {
        let mut address = self.gid.socket_addr()?;
        // Old releases name no address at all. Newer ones name what their host's name resolves to,
        // which is often a loopback address, and of no use from another host.
        let foreign_loopback = address.ip().is_loopback() && !self.peer.ip().is_loopback();
        if address.ip().is_unspecified() || foreign_loopback {
            address.set_ip(*self.peer.ip());
        }
        Some(address)
    }

    pub(super) fn from_datagram(peer: SocketAddrV4, datagram: &Datagram, ours: Version) -> Self {
        Self {
            peer,
            gid: datagram.gid,
            version: ours.negotiate(datagram.version),
            stream_name: String::from_utf8_lossy(&datagram.stream_name).into_owned(),
        }
    }

    /// An old datagram names its sender's port in a field, and so could pose as any peer on its host.
    pub(super) fn may_send_from(&self, source: SocketAddrV4) -> bool {
        source == self.peer || !self.version.has_one_socket()
    }
}

/// News about one peer. For each peer, `Up` and `Down` take turns, starting with `Up`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The link may now carry payloads, numbered from 0.
    #[non_exhaustive]
    Up {
        /// The peer's control address.
        peer: SocketAddrV4,
        /// The link that was probed.
        link: Link,
    },
    /// The connection has ended. Its link's [`Step::Close`] came just before.
    #[non_exhaustive]
    Down {
        /// The peer's control address.
        peer: SocketAddrV4,
        /// Why.
        reason: Reason,
        /// The state in which it ended.
        stage: State,
    },
    /// A handshake came to nothing. The peer was down and stays so; a transmitter tries again.
    #[non_exhaustive]
    Failed {
        /// The peer's control address.
        peer: SocketAddrV4,
        /// Why.
        reason: Reason,
        /// How far it came.
        stage: State,
    },
    /// A datagram was refused, and changed nothing.
    #[non_exhaustive]
    Dropped {
        /// Its source.
        from: SocketAddrV4,
        /// What was wrong with it.
        error: Error,
    },
}

/// Why a connection or a handshake ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The peer sent a Reset: it wants to start over, or is a receiver that is closing.
    PeerReset,
    /// The peer answers, but has forgotten the connection.
    PeerRestarted,
    /// The peer or the fabric did not do its part in time.
    Timeout,
    /// The fabric broke, was closed by the peer, or could not be opened.
    Fabric,
    /// The receiver was full, and gave this unfinished handshake's place to a newcomer.
    Evicted,
    /// This end was closed.
    Closed,
    /// The transmitter was closed, and said goodbye. An SDK transmitter never does.
    PeerClosed,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PeerReset => "the peer reset the connection",
            Self::PeerRestarted => "the peer has restarted",
            Self::Timeout => "the peer did not answer in time",
            Self::Fabric => "the fabric connection closed or failed",
            Self::Evicted => "the receiver needed the room for another peer",
            Self::Closed => "this end closed",
            Self::PeerClosed => "the peer closed the connection",
        })
    }
}

/// Why a datagram was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not a control datagram.
    #[error(transparent)]
    #[non_exhaustive]
    Malformed {
        /// The cause.
        #[from]
        source: wire::Error,
    },
    /// Only our own role sends its command.
    #[error("the sender has the same role as this end; connect a transmitter to a receiver")]
    Misdirected,
    /// It is not from a transmitter's receiver, or not from an address in [`allowed`](super::Config::allowed).
    #[error("the sender is not a peer that this end was told to hear")]
    Stranger,
    /// [`max_peers`](super::Config::max_peers) transmitters are up.
    #[error("the receiver is full; raise max_peers to serve more transmitters")]
    TooManyPeers,
}

/// Counts since the machine was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Handshakes that ended in [`Event::Up`].
    pub connections: u64,
    /// Handshakes that ended in [`Event::Failed`].
    pub failed_handshakes: u64,
    /// Commands sent again for want of an Ack.
    pub retries: u64,
    /// Datagrams reported in [`Event::Dropped`].
    pub dropped_refused: u64,
    /// Valid datagrams that came twice or too late to matter.
    pub dropped_stale: u64,
    /// Our own datagrams that could not be sent, or found the queue full.
    pub dropped_unsent: u64,
}
