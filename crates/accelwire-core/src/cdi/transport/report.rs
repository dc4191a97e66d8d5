//! The events and errors of both roles, and the queue in which they wait for `poll`.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::{Stats, Step};
use crate::cdi::payload::{self, Loss, Payload};
use crate::cdi::probe::{self, Reason, Remote, State};
use crate::cdi::wire::{Metadata, Version};
use crate::cdi::{fabric, media};
use crate::support::Len;
use crate::{Failure, Operation, Time};

/// Names one call of a transmitter's `send`. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SendId(pub u64);

/// News. A peer is named by its control address, and its `Up` and `Down` take turns.
/// Plain UDP has neither.
#[derive(Clone, derive_more::Debug, PartialEq, Eq)]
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
        /// The buffer that it was given, or an empty one if that was shared, or if an adapter had
        /// too many waiting to be taken.
        #[debug("{:?}", Len(buf))]
        buf: Vec<u8>,
        /// `Ok` if the receiver has confirmed every packet. Unless the transmitter `confirms()`, it
        /// says only that each was written.
        result: Result<(), Error>,
        /// The payload's length.
        length: usize,
        /// How long it took from the send to this outcome, queueing included.
        transfer_time: Duration,
        /// Whether it was confirmed, but after more than its `max_latency_us`.
        late: bool,
    },
    /// Input was refused, or a link could not be made. A link that cannot go on ends next.
    #[non_exhaustive]
    Dropped {
        /// Who sent it.
        from: SocketAddrV4,
        /// What was wrong with it.
        error: Error,
    },
}

/// A payload that an adapter's `try_send` did not take. There is room after an [`Event::Sent`].
#[derive(derive_more::Debug, thiserror::Error)]
#[error("the send queue is full; wait for a payload to be sent, or raise max_queued_bytes")]
#[non_exhaustive]
pub struct QueueFull<B> {
    /// What was to travel with it.
    pub metadata: Metadata,
    /// The payload.
    #[debug(skip)]
    pub buf: B,
}

impl<B> QueueFull<B> {
    /// With each field as given.
    pub fn new(metadata: Metadata, buf: B) -> Self {
        Self { metadata, buf }
    }
}

/// Why a send failed or input was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transmitter was not up or was closing, so nothing was sent.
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
    /// The payload waited for longer than [`stale_after`](super::Config::stale_after), and was not
    /// sent.
    #[error("the payload waited for longer than stale_after; the connection is not keeping up")]
    Stale,
    /// A format is not valid, or a payload's size does not fit its stream's format.
    #[error(transparent)]
    #[non_exhaustive]
    Media {
        /// The cause.
        #[from]
        source: media::Error,
    },
    /// A call on a socket failed.
    #[error(transparent)]
    #[non_exhaustive]
    Socket {
        /// The cause.
        source: Failure,
    },
    /// The receiver has ended one connection after another at a payload of this size, which is
    /// CDI's only way to refuse it. Sending it again will not help.
    #[error(
        "the receiver ended {connections} connections in a row at a payload of {length} bytes; see its log and its max_payload_bytes"
    )]
    #[non_exhaustive]
    Refused {
        /// The payload's length.
        length: usize,
        /// How many it has ended.
        connections: u32,
    },
}

impl Error {
    /// A failed read or write is how a peer's hanging up shows, which needs no report of its own.
    pub(super) fn unless_hang_up(source: Failure) -> Option<Self> {
        let is_hang_up = matches!(source.operation, Operation::Read | Operation::Write);
        (!is_hang_up).then_some(Self::Socket { source })
    }
}

/// The queue behind `poll`, which counts what passes through it.
#[derive(Debug, Default)]
pub(crate) struct Reports {
    pub(crate) steps: VecDeque<Step>,
    /// When a payload was last delivered or confirmed.
    pub(crate) last_payload: Option<Time>,
    stats: Stats,
}

impl Reports {
    pub(super) fn payloads(&self) -> u64 {
        self.stats.payloads
    }

    pub(crate) fn event(&mut self, event: Event, now: Time) {
        match &event {
            Event::Payload { payload, .. } => {
                self.count(payload.data.len(), payload.is_late(), now)
            }
            Event::Sent { result: Ok(()), length, late, .. } => self.count(*length, *late, now),
            Event::Sent { result: Err(error), .. } => {
                self.stats.dropped_payloads += 1;
                self.stats.stale_payloads += u64::from(*error == Error::Stale);
            }
            Event::Lost { loss, .. } => self.stats.dropped_payloads += loss.count,
            _ => {}
        }
        self.push(event);
    }

    /// Passes on the control channel's news. `remote` is the other end of a link that came up.
    pub(crate) fn control_event(&mut self, event: probe::Event, remote: Option<&Remote>) {
        self.push(match (event, remote) {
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

    pub(crate) fn dropped_packet(&mut self, from: SocketAddrV4, error: Error) {
        self.stats.dropped_packets += 1;
        if !matches!(&error, Error::Payload { source } if source.is_routine()) {
            self.dropped(from, error);
        }
    }

    pub(crate) fn dropped(&mut self, from: SocketAddrV4, error: Error) {
        self.push(Event::Dropped { from, error });
    }

    pub(crate) fn stats(&self, control: probe::Stats) -> Stats {
        Stats {
            connections: control.connections,
            failed_handshakes: control.failed_handshakes,
            dropped_datagrams: control.dropped_refused
                + control.dropped_stale
                + control.dropped_unsent,
            ..self.stats
        }
    }

    fn count(&mut self, length: usize, late: bool, now: Time) {
        self.stats.payloads += 1;
        self.stats.payload_bytes += length as u64;
        self.stats.late_payloads += u64::from(late);
        self.last_payload = Some(now);
    }

    fn push(&mut self, event: Event) {
        self.steps.push_back(Step::Event(event));
    }
}
