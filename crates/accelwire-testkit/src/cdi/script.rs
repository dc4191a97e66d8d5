//! A peer that says what a test tells it to.

use std::net::SocketAddrV4;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{self, Channel, Config, Event, Source, Step};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::wire::{self, Body, Command, Datagram, Frame, Gid, Version};

use super::{RX, TX, read_into};

/// Makes one end's control datagrams, numbered from 1.
#[derive(Clone, Debug)]
pub struct Script {
    /// The address that it claims.
    pub address: SocketAddrV4,
    /// The version that its datagrams have.
    pub version: Version,
    /// The fabric address in them.
    pub gid: Gid,
    /// The number of the latest one.
    pub number: u16,
}

impl Script {
    /// An end of the latest version.
    pub fn new(address: SocketAddrV4) -> Self {
        Self { address, version: Version::LATEST, gid: address.into(), number: 0 }
    }

    /// The next datagram: a command.
    pub fn command(&mut self, command: Command) -> Vec<u8> {
        self.say(Body::Command { command, requires_ack: true })
    }

    /// The next datagram: the Ack of `asked`.
    pub fn ack(&mut self, asked: &Datagram) -> Vec<u8> {
        let Body::Command { command, .. } = asked.body else { panic!("{asked:?} is an Ack") };
        self.say(Body::Ack { command, number: asked.number })
    }

    /// The next datagram.
    pub fn say(&mut self, body: Body) -> Vec<u8> {
        self.number = self.number.wrapping_add(1);
        encoded(&Datagram {
            version: self.version,
            senders_ip: self.address.ip().to_string().into_bytes(),
            gid: self.gid,
            stream_name: Vec::new(),
            stream_id: -1,
            control_port: self.address.port(),
            number: self.number,
            body,
        })
    }
}

/// A datagram's bytes.
pub fn encoded(datagram: &Datagram) -> Vec<u8> {
    let mut bytes = Vec::new();
    datagram.encode(&mut bytes);
    bytes
}

/// `bytes` with the checksum that they would need as a control datagram.
pub fn mend_checksum(bytes: &[u8]) -> Vec<u8> {
    let mut mended = bytes.to_vec();
    let at = if bytes.first().is_some_and(|&version| version < 2) { 249 } else { 245 };
    if let Some(field) = mended.get_mut(at..at + 2) {
        field.fill(0);
        let checksum = wire::checksum(&mended);
        mended[at..at + 2].copy_from_slice(&checksum.to_le_bytes());
    }
    mended
}

/// Cuts a fuzzer's input into records: an action byte, a little-endian 16-bit length, and bytes.
pub fn records(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[action, low, high], rest) = data.split_first_chunk()?;
        let length = usize::from(u16::from_le_bytes([low, high])).min(rest.len());
        data = &rest[length..];
        Some((action, &rest[..length]))
    })
}

/// The stream that carries these fabric messages.
pub fn framed<M: AsRef<[u8]>>(messages: impl IntoIterator<Item = M>) -> Vec<u8> {
    let mut stream = Vec::new();
    for (id, message) in messages.into_iter().enumerate() {
        let message = message.as_ref();
        Frame::Send { id: id as u16, wants_completion: true, message }.encode(&mut stream);
    }
    stream
}

/// The stream that carries a whole probe.
pub fn probe_stream() -> Vec<u8> {
    framed((0..wire::PROBE_COUNT).map(|index| {
        let mut message = Vec::new();
        wire::encode_probe(index, wire::Layout::V2, &mut message);
        message
    }))
}

/// A receiving endpoint that a scripted transmitter at [`TX`] has dialled.
#[derive(Debug)]
pub struct Dialled {
    /// The endpoint.
    pub receiver: endpoint::Receiver,
    /// The transmitter's link.
    pub link: Link,
    /// The virtual time.
    pub now: Time,
    /// What the endpoint has reported.
    pub events: Vec<Event>,
    /// What it has written to the link.
    pub completions: Vec<u8>,
    /// Whether the transmitter reads that.
    pub reads: bool,
    /// Whether the link is read with `read_bufs`.
    pub vectored: bool,
}

impl Dialled {
    /// Goes through the handshake in `version`, as far as the first probe message.
    pub fn new(config: Config, version: Version) -> Self {
        let receiver = endpoint::Receiver::new(RX, config);
        let (events, completions) = Default::default();
        let mut this = Self {
            receiver,
            link: Link(0),
            now: Time(0),
            events,
            completions,
            reads: true,
            vectored: true,
        };
        let mut script = Script { version, ..Script::new(TX) };
        for command in [Command::Reset, Command::ProtocolVersion] {
            this.feed(Source::Control(TX), &script.command(command));
        }
        assert!(this.receiver.accept(this.link, *TX.ip()));
        this
    }

    /// Gives the link `bytes`, for as long as the endpoint reads it.
    pub fn stream(&mut self, bytes: &[u8]) {
        self.feed(Source::Link(self.link), bytes);
    }

    /// Gives the endpoint `bytes` from anywhere.
    pub fn feed(&mut self, source: Source, mut bytes: &[u8]) {
        while !bytes.is_empty()
            && let Some(n) = read_into(&mut self.receiver, source, bytes, self.vectored)
        {
            bytes = &bytes[n..];
            self.settle();
        }
    }

    /// Runs the endpoint's steps until it waits, and gives its deadline.
    pub fn settle(&mut self) -> Option<Time> {
        loop {
            match self.receiver.poll(self.now) {
                Step::Event(event) => self.events.push(event),
                Step::Write(Channel::Link(_)) if !self.reads => {}
                Step::Write(channel) => {
                    let bytes = self.receiver.write_buf(channel);
                    if channel != Channel::Control {
                        self.completions.extend_from_slice(bytes);
                    }
                    self.receiver.write_done(channel, bytes.len());
                }
                Step::Listen { link, .. } => {
                    self.link = link;
                    self.receiver.listening(link, RX);
                }
                Step::Dial { .. } => panic!("a receiver dialled"),
                Step::CloseOutput(_) | Step::Close(_) => {}
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > self.now));
                    return deadline;
                }
            }
        }
    }
}
