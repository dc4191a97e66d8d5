//! Paced datagrams as a transmitter's fabric. UDP has no flow control, so a frame that goes out in
//! one burst overflows the receiver's socket or a switch on the way.

use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::time::Duration;

use super::{Error, TransmitStep, Transmitter};
use crate::cdi::media::Format;
use crate::cdi::probe::Link;
use crate::cdi::transport::{self, Config, Fabric, Outgoing, Sealed, SendId, earliest};
use crate::support::{check_offered, forward};
use crate::{Driven, Failure, Time};

const LINK: Link = Link(1);

/// The pace of a payload whose stream has no rate of its own, in bits per second.
const FALLBACK_PACE: u64 = 1_000_000_000;

/// A transmitter's settings.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct TransmitterConfig {
    /// The pace; `u64::MAX` is unpaced. By default video and audio go at four thirds of the rate
    /// that their formats have together, and other payloads at 1 Gb/s. Except at the streams' own
    /// pace, a payload goes faster if it must to take three quarters of its `max_latency_us`.
    pub bits_per_second: Option<u64>,
    /// After a rest or a late wake-up, this much time's worth goes out at once. Default 1 ms.
    pub max_burst: Duration,
    /// How often each stream's format is sent again, for a receiver that has joined late or lost
    /// it. Default 500 ms.
    pub format_interval: Duration,
    /// See [`Config::stale_after`].
    pub stale_after: Option<Duration>,
    /// See [`Config::max_queued_payloads`].
    pub max_queued_payloads: usize,
    /// See [`Config::max_queued_bytes`].
    pub max_queued_bytes: usize,
}

impl Default for TransmitterConfig {
    fn default() -> Self {
        let Config { stale_after, max_queued_payloads, max_queued_bytes, .. } = Config::default();
        Self {
            bits_per_second: None,
            max_burst: Duration::from_millis(1),
            format_interval: Duration::from_millis(500),
            stale_after,
            max_queued_payloads,
            max_queued_bytes,
        }
    }
}

/// The fabric of a [`Transmitter`].
#[derive(derive_more::Debug)]
pub struct Pacing {
    receiver: SocketAddrV4,
    config: TransmitterConfig,
    #[debug(skip)]
    datagram: Vec<u8>,
    /// The number of the message in `datagram`, and when it was cut.
    offered: Option<(u64, Time)>,
    announced: bool,
    next_datagram: Time,
    next_formats: Time,
}

impl Transmitter {
    /// A transmitter with nothing to send.
    pub fn new(receiver: SocketAddrV4, config: TransmitterConfig) -> Self {
        let TransmitterConfig { stale_after, max_queued_payloads, max_queued_bytes, .. } = config;
        let payload = super::sizes();
        let all = Config {
            payload,
            stale_after,
            max_queued_payloads,
            max_queued_bytes,
            ..Config::fast()
        };
        let fabric = Pacing {
            receiver,
            config,
            datagram: Vec::new(),
            offered: None,
            announced: false,
            next_datagram: Time(0),
            next_formats: Time(0),
        };
        Self { end: Outgoing::plain(LINK, receiver, all), fabric }
    }

    /// The next datagram to send, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        &self.fabric.datagram
    }

    /// Where that datagram goes.
    pub fn write_to(&self) -> Option<SocketAddrV4> {
        self.fabric.offered.map(|_| self.fabric.receiver)
    }

    /// That datagram was sent.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        check_offered("write_done", n, self.fabric.datagram.len());
        if let Some((number, _)) = self.fabric.withdraw() {
            self.end.completed(LINK, number);
        }
    }

    /// That datagram could not be sent. Its payload fails with [`Error::Socket`].
    pub fn failed(&mut self, failure: Failure) {
        if let Some(((_, time), queue)) = self.fabric.offered.zip(self.end.queue_mut(LINK)) {
            queue.abandon_latest(Error::Socket { source: failure }, time);
            self.write_done(0);
        }
    }
}

impl Fabric<Outgoing> for Pacing {
    type Step = TransmitStep;

    fn serve(&mut self, end: &mut Outgoing, step: transport::Step, _: Time) -> Option<Self::Step> {
        if end.is_closed() {
            self.withdraw();
        }
        Some(match (step, self.offered) {
            (transport::Step::Event(event), _) => TransmitStep::Event(event),
            (transport::Step::Wait(_), None) => {
                let is_busy = end.queue().is_some_and(|queue| queue.pending() > 0);
                TransmitStep::Wait(earliest([is_busy.then_some(self.next_datagram)]))
            }
            (transport::Step::Wait(_), _) if self.announced => TransmitStep::Wait(None),
            (transport::Step::Wait(_), _) => {
                self.announced = true;
                TransmitStep::Write
            }
            _ => return None,
        })
    }

    fn transfer(&mut self, end: &mut Outgoing, now: Time) {
        if self.offered.is_some() || now < self.next_datagram {
            return;
        }
        if let Some(queue) = end.queue_mut(LINK).filter(|_| self.next_formats <= now) {
            queue.repeat_formats();
            self.next_formats = now + self.config.format_interval;
        }
        let Some(message) = end.next_message(LINK, now) else { return };
        self.datagram.extend_from_slice(message.header);
        self.datagram.extend_from_slice(message.data);
        let (id, share) = (message.place.0, message.data.len());
        self.offered = Some((message.number, now));

        let behind = now.since(self.next_datagram).saturating_sub(self.config.max_burst);
        self.next_datagram = self.next_datagram + behind + self.gap_after(end, id, share);
    }
}

impl Pacing {
    fn withdraw(&mut self) -> Option<(u64, Time)> {
        self.datagram.clear();
        self.announced = false;
        self.offered.take()
    }

    /// The time that `datagram` takes up, if it holds `share` bytes of payload `id`.
    fn gap_after(&self, end: &Outgoing, id: SendId, share: usize) -> Duration {
        let Some(send) = end.queue().and_then(|queue| queue.get(id)) else { return Duration::ZERO };
        let at = |bytes: usize, pace: u128| 8_000_000_000 * bytes as u128 / pace.max(1);
        let nanos = match self.config.bits_per_second {
            None if send.format().and_then(bits_per_second).is_some() => {
                at(share, end.formats.iter().filter_map(bits_per_second).sum::<u128>() * 4 / 3)
            }
            pace => {
                let paced = at(self.datagram.len(), pace.unwrap_or(FALLBACK_PACE).into());
                let allowed = u128::from(send.metadata.max_latency_us) * 750;
                let due = allowed * share as u128 / send.buf.len().max(1) as u128;
                if allowed == 0 { paced } else { paced.min(due) }
            }
        };
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

/// The rate at which a stream of this format makes data, if the format says.
fn bits_per_second(format: &Format) -> Option<u128> {
    match format {
        Format::Video(video) => {
            let frame_nanos = video.rate.duration_of(1).as_nanos().max(1);
            Some(8_000_000_000 * u128::from(video.frame_bytes()) / frame_nanos)
        }
        Format::Audio(audio) => Some(8000 * audio.millisecond_bytes() as u128),
        _ => None,
    }
}

impl Driven for Transmitter {
    type Step = TransmitStep;
    type Channel = ();
    type Source = SocketAddrV4;

    forward!(one_socket: poll, resume, write_buf, write_to, write_done, failed);

    fn read_buf(&mut self, (): ()) -> Option<&mut [u8]> {
        None
    }

    #[track_caller]
    fn read_done(&mut self, _: SocketAddrV4, n: usize) {
        check_offered("read_done", n, 0);
    }
}
