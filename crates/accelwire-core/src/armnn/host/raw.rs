//! The host's end of a connection at the level of packets: the handshake, framing, and closing
//! without harm to the application. [`Host`](super::Host) adds decoding on top.

use super::{Error, Step};
use crate::armnn::framing;
use crate::armnn::handshake::{self, take_metadata};
use crate::armnn::stream::{Stream, driven};
use crate::armnn::wire::{self, ByteOrder, Message, Metadata, Packet};
use crate::{Failure, Time};

/// A host that lends packets undecoded and sends only what it is told to, even the
/// acknowledgement.
///
/// It is driven like a [`Host`](super::Host), but has no timer and gives no [`Step::Event`]. After
/// each read, call [`next_packet`](Self::next_packet) until it gives `None`.
///
/// ```
/// use accelwire_core::armnn::host::RawHost;
/// use accelwire_core::armnn::wire::{Kind, Packet};
/// # let input = accelwire_testkit::armnn::device_stream("basic");
///
/// let mut host = RawHost::new(Default::default());
/// host.read_buf().unwrap()[..input.len()].copy_from_slice(&input);
/// host.read_done(input.len());
///
/// assert_eq!(host.metadata()?.unwrap().process_name, "tiny_device");
/// host.send(Packet { kind: Kind::ACKNOWLEDGE, body: &[] })?;
/// assert_eq!(host.write_buf(), [0, 0, 1, 0, 0, 0, 0, 0]);
/// assert_eq!(host.next_packet()?.unwrap().kind, Kind::DIRECTORY);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[doc(alias = "BasePipeServer")]
pub struct RawHost {
    pub(super) stream: Stream,
    metadata: Result<Option<Metadata>, handshake::Error>,
    is_discarding: bool,
    pub(super) discarded_bytes: u64,
}

driven!(RawHost, Step);

impl RawHost {
    /// A host for a connection that has just been accepted.
    pub fn new(config: framing::Config) -> Self {
        let stream = Stream::new(ByteOrder::Little, config);
        Self { stream, metadata: Ok(None), is_discarding: false, discarded_bytes: 0 }
    }

    /// Says what the caller must do next. `Close` comes once the device has closed and every whole
    /// packet has been taken.
    pub fn poll(&mut self, _now: Time) -> Step {
        match self.outcome() {
            Some(result) => Step::Close(result),
            None if self.stream.announce() => Step::Write,
            None => Step::Wait(None),
        }
    }

    /// Does nothing, as there is no timer. See [`Driven::resume`](crate::Driven::resume).
    pub fn resume(&mut self, _now: Time) {}

    /// Where input goes. `None` after the stream's end, or while a full buffer awaits
    /// [`next_packet`](Self::next_packet).
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.stream.framer.read_buf()
    }

    /// Notes that `n` bytes were read into [`read_buf`](Self::read_buf). Zero is the stream's end.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.stream.framer.read_done(n);
        self.take_input();
    }

    /// Whole packets that wait to be written.
    #[inline]
    pub fn write_buf(&self) -> &[u8] {
        self.stream.write_buf()
    }

    /// Notes that `n` bytes of [`write_buf`](Self::write_buf) were written.
    ///
    /// # Panics
    ///
    /// If that is more than was offered.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.stream.write_done(n);
    }

    /// Reports a failed socket call. See [`Driven::failed`](crate::Driven::failed).
    pub fn failed(&mut self, failure: Failure) {
        self.stream.failed(failure);
        self.take_input();
    }

    /// The device's first packet, once it is whole.
    #[doc(alias = "WaitForStreamMetaData")]
    pub fn metadata(&self) -> Result<Option<&Metadata>, handshake::Error> {
        self.metadata.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// Takes the next packet after the metadata, if all of it is here.
    #[inline]
    #[doc(alias = "WaitForPacket")]
    pub fn next_packet(&mut self) -> Result<Option<Packet<'_>>, framing::Error> {
        if self.is_established() { self.stream.framer.next_packet() } else { Ok(None) }
    }

    /// Whether [`next_packet`](Self::next_packet) has a packet or an error to give. This borrows
    /// nothing, so a function can read until it is true and then return the packet.
    #[inline]
    pub fn has_packet(&self) -> bool {
        self.is_established() && !matches!(self.stream.framer.peek(), Ok(None))
    }

    /// Queues a packet in the device's byte order.
    ///
    /// # Panics
    ///
    /// Before the [`metadata`](Self::metadata), which gives that order.
    #[track_caller]
    #[doc(alias = "SendPacket")]
    pub fn send(&mut self, packet: Packet<'_>) -> Result<(), wire::Error> {
        assert!(self.is_established(), "`send` was called before the device's metadata came");
        let order = self.stream.framer.byte_order();
        self.stream.queue(|out| packet.encode(order, out))
    }

    /// False once a write has failed. Later packets are then thrown away.
    pub fn can_send(&self) -> bool {
        self.stream.can_write()
    }

    /// Turns the device's timeline and counters off, and discards all input from now on. Go on
    /// driving until [`Step::Close`]. Calling it twice does no harm.
    pub fn close(&mut self) {
        if self.is_established() && !self.is_discarding {
            self.send_message(&Message::DeactivateTimeline);
            self.send_message(&Message::Selection(None));
        }
        self.discard_input();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closing(&self) -> bool {
        self.is_discarding
    }

    /// The packets taken so far, the metadata included.
    pub fn stats(&self) -> framing::Stats {
        self.stream.framer.stats()
    }

    pub(super) fn send_message(&mut self, message: &Message) {
        let order = self.stream.framer.byte_order();
        // Only a selection of two billion counters fails to encode.
        _ = self.stream.queue(|out| message.encode(order, out));
    }

    pub(super) fn discard_input(&mut self) {
        self.is_discarding = true;
        self.take_input();
    }

    /// How the connection ended, if it has.
    pub(super) fn outcome(&self) -> Option<Result<(), Error>> {
        if !self.stream.framer.has_ended() {
            return None;
        }
        let fault = match (&self.metadata, self.stream.framer.peek()) {
            (Err(error), _) => Some(Error::Handshake { error: error.clone() }),
            (_, Ok(Some(_))) => return None,
            (_, Err(error)) => Some(Error::Framing { error }),
            (_, Ok(None)) => None,
        };
        let failure = self.stream.failure.map(|failure| Error::Socket { failure });
        Some(failure.or(fault).map_or(Ok(()), Err))
    }

    #[inline]
    fn is_established(&self) -> bool {
        matches!(self.metadata, Ok(Some(_)))
    }

    fn take_input(&mut self) {
        if self.is_discarding {
            self.discarded_bytes += self.stream.framer.discard() as u64;
        } else if let Ok(None) = self.metadata {
            self.metadata = take_metadata(&mut self.stream.framer);
        }
    }
}
