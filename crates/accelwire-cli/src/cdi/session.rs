//! A transmitter that sends again, after a reconnect, what the last connection did not confirm.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Error, Event};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use accelwire_socket::cdi::{Transmitter, UdpTransmitter};
use anyhow::{Context, Result, anyhow, bail};

use super::live_line::{Health, LiveLine, shortest};
use super::report;
use crate::output::Output;

#[allow(clippy::large_enum_variant, reason = "there is only one")]
pub enum Sender {
    Connected(Transmitter),
    Udp(UdpTransmitter),
}

/// Makes a call that both kinds of sender have.
macro_rules! either {
    ($sender:expr, $it:ident => $call:expr) => {
        match $sender {
            Sender::Connected($it) => $call,
            Sender::Udp($it) => $call,
        }
    };
}

/// What [`Session::work`] gives.
pub enum News {
    /// A connection has come up.
    Up,
    /// A payload was confirmed, and its buffer is free.
    Confirmed(Option<StreamId>, Vec<u8>),
}

pub struct Session<'a> {
    sender: Sender,
    address: SocketAddrV4,
    /// How long to go without a connection.
    timeout: Option<Duration>,
    pub output: &'a mut Output,
    live_line: LiveLine,
    formats: BTreeMap<StreamId, Format>,
    /// The payloads that the sender has, in order.
    sending: VecDeque<(Option<StreamId>, Metadata)>,
    /// Those that it gave back when its connection broke.
    returned: Vec<(Option<StreamId>, Metadata, Vec<u8>)>,
    connections_seen: u64,
    down_since: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(
        sender: Sender,
        address: SocketAddrV4,
        timeout: Option<Duration>,
        output: &'a mut Output,
    ) -> Self {
        Self {
            down_since: matches!(sender, Sender::Connected(_)).then(Instant::now),
            sender,
            address,
            timeout,
            output,
            live_line: LiveLine::new(),
            formats: BTreeMap::new(),
            sending: VecDeque::new(),
            returned: Vec::new(),
            connections_seen: 0,
        }
    }

    pub fn set_format(&mut self, stream: StreamId, format: &Format) -> Result<()> {
        self.formats.insert(stream, format.clone());
        Ok(either!(&mut self.sender, it => it.set_format(stream, format))?)
    }

    /// Whether a new payload may be sent. Events lag behind the state, and one that is sent on a
    /// connection whose `Up` has not been seen would overtake those that are to be sent again.
    pub fn is_ready(&self) -> bool {
        let Sender::Connected(it) = &self.sender else { return true };
        it.state().is_up() && it.stats().connections == self.connections_seen
    }

    pub fn unconfirmed(&self) -> usize {
        self.sending.len() + self.returned.len()
    }

    pub fn send(
        &mut self,
        stream: Option<StreamId>,
        metadata: Metadata,
        buf: Vec<u8>,
    ) -> Result<()> {
        self.sending.push_back((stream, metadata.clone()));
        match &mut self.sender {
            Sender::Connected(it) => it.send(metadata, buf)?,
            Sender::Udp(it) => {
                it.try_send(metadata, buf).map_err(|_| anyhow!("the queue is full"))?
            }
        };
        Ok(())
    }

    /// Deals with one event, or waits no longer than `timeout` for it.
    pub fn work(&mut self, timeout: Option<Duration>) -> Result<Option<News>> {
        let next_update = self.live_line.update(|| self.sender.health());
        let timeout = shortest([timeout, next_update, self.time_left()]);
        match either!(&mut self.sender, it => it.next_event(timeout))? {
            Some(Event::Sent { buf, result, .. }) => self.note_sent(buf, result),
            Some(event) => self.note_connection(&event),
            None => match (&self.sender, self.time_left()) {
                (Sender::Connected(it), Some(Duration::ZERO)) => {
                    bail!("no connection to {} (stage: {})", self.address, it.state())
                }
                _ => Ok(None),
            },
        }
    }

    /// Says goodbye, and gives words for what became of the payloads.
    pub fn close(self) -> Result<&'static str> {
        match self.sender {
            Sender::Connected(mut it) => Ok(it.close().map(|()| "delivered")?),
            Sender::Udp(_) => Ok("sent, with no way to know what arrived"),
        }
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.timeout?.saturating_sub(self.down_since?.elapsed()))
    }

    fn note_sent(&mut self, buf: Vec<u8>, result: Result<(), Error>) -> Result<Option<News>> {
        let (stream, metadata) = self.sending.pop_front().expect("each send has one event");
        match result {
            Ok(()) => {
                self.live_line.record(stream.and_then(|id| self.formats.get(&id)), buf.len());
                Ok(Some(News::Confirmed(stream, buf)))
            }
            Err(Error::Interrupted | Error::NotConnected) => {
                self.returned.push((stream, metadata, buf));
                Ok(None)
            }
            Err(error) => Err(error).context(format!("cannot send a payload to {}", self.address)),
        }
    }

    fn note_connection(&mut self, event: &Event) -> Result<Option<News>> {
        self.live_line.suspend(|| report::event(self.output, event).and(self.output.flush()))?;
        match event {
            Event::Up { .. } => {
                self.down_since = None;
                self.connections_seen += 1;
                for (stream, metadata, buf) in std::mem::take(&mut self.returned) {
                    self.send(stream, metadata, buf)?;
                }
                return Ok(Some(News::Up));
            }
            Event::Down { .. } => self.down_since = Some(Instant::now()),
            _ => {}
        }
        Ok(None)
    }
}

impl Sender {
    fn health(&mut self) -> Health {
        let (stats, peer) = either!(&*self, it => (it.stats(), it.peer_stats()));
        either!(self, it => it.restart_latencies());
        Health {
            payloads: stats.payloads,
            latency: peer.latency_p99,
            late: stats.late_payloads,
            lost: stats.dropped_payloads,
        }
    }
}
