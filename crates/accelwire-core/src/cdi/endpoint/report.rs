//! What the endpoints hand out.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddrV4;

use super::Step;
use crate::cdi::fabric;
use crate::cdi::payload::{self, Loss, Payload};
use crate::cdi::probe::{self, Reason, Remote, State};
use crate::cdi::wire::Version;

/// Names one call of [`Transmitter::send`](super::Transmitter::send). They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SendId(pub u64);

/// News. A peer is named by its control address, and its `Up` and `Down` take turns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Payloads may now flow.
    #[non_exhaustive]
    Up {
        /// Who is connected.
        peer: SocketAddrV4,
        /// The agreed version.
        version: Version,
        /// What the peer calls its stream.
        stream_name: String,
    },
    /// The connection has ended, and every payload of it has been accounted for. A transmitter
    /// calls again by itself.
    #[non_exhaustive]
    Down {
        /// Who was connected.
        peer: SocketAddrV4,
        /// Why it ended.
        reason: Reason,
        /// The state in which it ended.
        stage: State,
    },
    /// A handshake came to nothing. The peer was down and stays so.
    #[non_exhaustive]
    Failed {
        /// Who it was with.
        peer: SocketAddrV4,
        /// Why it ended.
        reason: Reason,
        /// How far it came.
        stage: State,
    },
    /// A receiver has a whole payload.
    #[non_exhaustive]
    Payload {
        /// Who sent it.
        peer: SocketAddrV4,
        /// The payload.
        payload: Payload,
    },
    /// A receiver has given up on payloads.
    #[non_exhaustive]
    Lost {
        /// Who sent them.
        peer: SocketAddrV4,
        /// Which, and why.
        loss: Loss,
    },
    /// A transmitter is done with a payload. These come in the order of the sends.
    #[non_exhaustive]
    Sent {
        /// What `send` returned.
        id: SendId,
        /// The buffer that it was given.
        buf: Vec<u8>,
        /// `Ok` if the receiver has confirmed every packet.
        result: Result<(), Error>,
    },
    /// Input was refused. If it broke a link's framing, that link ends next.
    #[non_exhaustive]
    Dropped {
        /// Who sent it.
        from: SocketAddrV4,
        /// What was wrong with it.
        error: Error,
    },
}

/// Why a send failed or input was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transmitter was not up, so nothing was sent.
    #[error("there is no connection; send after it has come up")]
    NotConnected,
    /// The connection ended first. The payload may or may not have arrived.
    #[error("the connection ended before the receiver confirmed the payload")]
    Interrupted,
    /// The receiver's fabric address is not a TCP address.
    #[error("the receiver's fabric is not TCP; it has to use the SOCKET_LIBFABRIC adapter")]
    NotTcp,
    /// A message that came during the probe is not a probe message.
    #[error("the sender's probe message is damaged")]
    BadProbe,
    /// From the control channel.
    #[error(transparent)]
    #[non_exhaustive]
    Control {
        /// The cause.
        #[from]
        source: probe::Error,
    },
    /// From a link's framing.
    #[error(transparent)]
    #[non_exhaustive]
    Fabric {
        /// The cause.
        #[from]
        source: fabric::Error,
    },
    /// From cutting or reassembly.
    #[error(transparent)]
    #[non_exhaustive]
    Payload {
        /// The cause.
        #[from]
        source: payload::Error,
    },
}

/// Counts since the endpoint was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Handshakes that ended in [`Event::Up`].
    pub connections: u64,
    /// Handshakes that ended in [`Event::Failed`].
    pub failed_handshakes: u64,
    /// Payloads delivered by a receiver, or confirmed to a transmitter.
    pub payloads: u64,
    /// The bytes in them.
    pub payload_bytes: u64,
    /// Payloads that a receiver gave up on, or that a transmitter gave back with an error.
    pub dropped_payloads: u64,
    /// Data packets that were not valid, came twice or came too late.
    pub dropped_packets: u64,
    /// Control datagrams that were refused, stale or never written.
    pub dropped_datagrams: u64,
}

/// The queue behind `poll`, which counts what passes through it.
#[derive(Debug, Default)]
pub(super) struct Reports {
    pub(super) steps: VecDeque<Step>,
    stats: Stats,
}

impl Reports {
    pub(super) fn event(&mut self, event: Event) {
        match &event {
            Event::Payload { payload: Payload { data, .. }, .. }
            | Event::Sent { buf: data, result: Ok(()), .. } => {
                self.stats.payloads += 1;
                self.stats.payload_bytes += data.len() as u64;
            }
            Event::Sent { .. } => self.stats.dropped_payloads += 1,
            Event::Lost { loss, .. } => self.stats.dropped_payloads += loss.count,
            _ => {}
        }
        self.steps.push_back(Step::Event(event));
    }

    /// Passes on the control channel's news. `remote` is the other end of a link that came up.
    pub(super) fn control_event(&mut self, event: probe::Event, remote: Option<&Remote>) {
        self.event(match (event, remote) {
            (probe::Event::Up { peer, .. }, Some(Remote { version, stream_name, .. })) => {
                Event::Up { peer, version: *version, stream_name: stream_name.clone() }
            }
            (probe::Event::Up { .. }, None) => unreachable!("a link comes up before it is closed"),
            (probe::Event::Down { peer, reason, stage }, _) => Event::Down { peer, reason, stage },
            (probe::Event::Failed { peer, reason, stage }, _) => {
                Event::Failed { peer, reason, stage }
            }
            (probe::Event::Dropped { from, error }, _) => {
                Event::Dropped { from, error: error.into() }
            }
        });
    }

    pub(super) fn dropped_packet(&mut self, from: SocketAddrV4, error: payload::Error) {
        self.stats.dropped_packets += 1;
        if !error.is_routine() {
            self.event(Event::Dropped { from, error: error.into() });
        }
    }

    /// Says why a link cannot go on, unless its stream has simply ended.
    pub(super) fn broken_link(&mut self, from: SocketAddrV4, error: Error) {
        if error != fabric::Error::Ended.into() {
            self.event(Event::Dropped { from, error });
        }
    }

    pub(super) fn stats(&self, control: probe::Stats) -> Stats {
        Stats {
            connections: control.connections,
            failed_handshakes: control.failed_handshakes,
            dropped_datagrams: control.dropped_refused
                + control.dropped_stale
                + control.dropped_unsent,
            ..self.stats
        }
    }
}
