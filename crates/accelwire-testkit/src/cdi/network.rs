//! A transmitting and a receiving endpoint on a virtual clock, joined by a control channel that
//! loses, repeats and reorders, and by reliable streams.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Channel, Config, Event, Receiver, Source, Step, Transmitter};
use accelwire_core::cdi::probe::Link;
use accelwire_core::{Driven, Time};

use super::{BROKEN, RX, read_into};

/// One way across a healthy network.
const LATENCY: Duration = Duration::from_micros(100);

/// What happens to control datagrams.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The share that is lost.
    pub loss: f64,
    /// The share that comes twice.
    pub duplication: f64,
    /// Each is delayed by up to this much, which reorders them.
    pub jitter: Duration,
}

/// One of the two ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The transmitter.
    Tx,
    /// The receiver.
    Rx,
}

#[derive(Debug)]
enum Flight {
    Datagram {
        from: SocketAddrV4,
        to: SocketAddrV4,
        bytes: Vec<u8>,
    },
    /// A connection is named by the port that was dialled. No bytes are its end.
    Stream {
        port: u16,
        bytes: Vec<u8>,
    },
}

/// The two ends, either of which may be away, and everything between them.
#[derive(Debug)]
pub struct Network {
    /// The virtual time.
    pub now: Time,
    /// What the control channel does from now on.
    pub faults: Faults,
    /// If set, the streams silently carry nothing.
    pub streams_blocked: bool,
    /// The transmitter. After a command, let some time pass.
    pub tx: Option<Transmitter>,
    /// The receiver.
    pub rx: Option<Receiver>,
    /// What both have reported, and when.
    pub events: Vec<(Time, Side, Event)>,
    config: Config,
    tx_address: SocketAddrV4,
    rng: fastrand::Rng,
    flights: BTreeMap<(Time, u64), (Side, Flight)>,
    flights_made: u64,
    /// Each end's links, with the port of their connection.
    links: BTreeMap<(Side, Link), u16>,
    last_port: u16,
}

/// Runs `$body` on the endpoint of one side, if that is there.
macro_rules! with_end {
    ($network:ident, $side:expr, |$end:ident| $body:expr) => {
        match $side {
            Side::Tx => $network.tx.as_mut().map(|$end| $body),
            Side::Rx => $network.rx.as_mut().map(|$end| $body),
        }
    };
}

impl Network {
    /// A network with nobody on it.
    pub fn new(config: Config, seed: u64) -> Self {
        Self {
            now: Time(0),
            faults: Faults::default(),
            streams_blocked: false,
            tx: None,
            rx: None,
            events: Vec::new(),
            config,
            tx_address: super::TX,
            rng: fastrand::Rng::with_seed(seed),
            flights: BTreeMap::new(),
            flights_made: 0,
            links: BTreeMap::new(),
            last_port: 0,
        }
    }

    /// Starts one end, at the address that it last had. One that is running vanishes first.
    pub fn start(&mut self, side: Side) {
        self.vanish(side);
        match side {
            Side::Tx => self.tx = Some(Transmitter::new(self.tx_address, RX, self.config.clone())),
            Side::Rx => self.rx = Some(Receiver::new(RX, self.config.clone())),
        }
    }

    /// Starts a transmitter on a new port.
    pub fn start_tx_elsewhere(&mut self) {
        self.tx_address.set_port(self.tx_address.port() + 1);
        self.start(Side::Tx);
    }

    /// Ends a process, whose system then closes its connections.
    pub fn kill(&mut self, side: Side) {
        let ports: Vec<u16> = self.links_of(side).map(|(_, port)| port).collect();
        ports.into_iter().for_each(|port| self.send_stream(side, port, Vec::new()));
        self.vanish(side);
    }

    /// Cuts a host's power, so that nobody is told.
    pub fn vanish(&mut self, side: Side) {
        self.links.retain(|&(owner, _), _| owner != side);
        match side {
            Side::Tx => self.tx = None,
            Side::Rx => self.rx = None,
        }
    }

    /// Slips a datagram to `side`, as if from the other end.
    pub fn inject_datagram(&mut self, side: Side, bytes: Vec<u8>) {
        let (from, to) = (self.address(other(side)), self.address(side));
        self.launch(side, LATENCY, Flight::Datagram { from, to, bytes });
    }

    /// Slips bytes into the latest stream to `side`.
    pub fn inject_stream(&mut self, side: Side, bytes: Vec<u8>) {
        self.send_stream(other(side), self.last_port, bytes);
    }

    /// Whether both ends are up with each other, and with nobody else.
    pub fn is_agreed(&self) -> bool {
        let (Some(tx), Some(rx)) = (&self.tx, &self.rx) else { return false };
        let up = rx.peers().filter(|(_, state)| state.is_up()).map(|(peer, _)| peer);
        let ports = |side| self.links_of(side).map(|(_, port)| port);
        tx.state().is_up() && up.eq([self.tx_address]) && ports(Side::Tx).eq(ports(Side::Rx))
    }

    /// Lets `duration` pass.
    pub fn run(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Lets time pass until `done`, and gives how long that took, or `None` after `limit`.
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Option<Duration> {
        let (start, end) = (self.now, self.now + limit);
        loop {
            let deadlines = [self.settle(Side::Tx), self.settle(Side::Rx)];
            if done(self) {
                return Some(self.now.since(start));
            }
            let arrival = self.flights.first_key_value().map(|(&(time, _), _)| time);
            let next = deadlines.into_iter().flatten().chain(arrival).min();
            self.now = next.unwrap_or(end).min(end);
            if next != Some(self.now) {
                return None;
            }
            if let Some(entry) = self.flights.first_entry().filter(|_| next == arrival) {
                let (side, flight) = entry.remove();
                self.land(side, flight);
            }
        }
    }

    fn settle(&mut self, side: Side) -> Option<Time> {
        let now = self.now;
        loop {
            match with_end!(self, side, |end| end.poll(now))? {
                Step::CloseOutput(link) => {
                    self.send_stream(side, self.links[&(side, link)], Vec::new());
                }
                Step::Event(event) => self.events.push((now, side, event)),
                Step::Write(channel) => self.write(side, channel)?,
                Step::Listen { link, .. } => {
                    self.last_port += 1;
                    self.links.insert((side, link), self.last_port);
                    self.rx.as_mut()?.listening(link, SocketAddrV4::new(*RX.ip(), self.last_port));
                }
                Step::Dial { link, address } => {
                    let listener = self.link_on(Side::Rx, address.port()).zip(self.rx.as_mut());
                    if listener.is_some_and(|(link, rx)| rx.accept(link, *self.tx_address.ip())) {
                        self.links.insert((side, link), address.port());
                    } else {
                        self.tx.as_mut()?.failed(link.into(), BROKEN);
                    }
                }
                Step::Close(link) => {
                    if let Some(port) = self.links.remove(&(side, link)) {
                        self.send_stream(side, port, Vec::new());
                    }
                }
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > now));
                    return deadline;
                }
            }
        }
    }

    fn write(&mut self, side: Side, channel: Channel) -> Option<()> {
        let (bytes, to) = with_end!(self, side, |end| {
            let mut pieces = [&[][..]; 16];
            let count = Driven::write_bufs(end, channel, &mut pieces);
            let written = (pieces[..count].concat(), end.write_to());
            end.write_done(channel, written.0.len());
            written
        })?;
        assert!(!bytes.is_empty(), "Write came with nothing to write");
        if let Channel::Link(link) = channel {
            self.send_stream(side, self.links[&(side, link)], bytes);
        } else if self.rng.f64() >= self.faults.loss {
            for _ in 0..1 + u8::from(self.rng.f64() < self.faults.duplication) {
                let delay = LATENCY + self.faults.jitter.mul_f64(self.rng.f64());
                let (from, bytes) = (self.address(side), bytes.clone());
                self.launch(other(side), delay, Flight::Datagram { from, to: to?, bytes });
            }
        }
        Some(())
    }

    fn land(&mut self, side: Side, flight: Flight) {
        match flight {
            Flight::Datagram { to, .. } if to != self.address(side) => {}
            Flight::Datagram { from, bytes, .. } => {
                _ = self.read(side, Source::Control(from), &bytes)
            }
            Flight::Stream { .. } if self.streams_blocked => {}
            Flight::Stream { port, bytes } => {
                let Some(link) = self.link_on(side, port) else {
                    // A host that is running answers stray bytes by resetting the connection.
                    if !bytes.is_empty() && with_end!(self, side, |_end| ()).is_some() {
                        self.send_stream(side, port, Vec::new());
                    }
                    return;
                };
                let mut rest = &bytes[..];
                while let Some(n) = self.read(side, Source::Link(link), rest)
                    && n < rest.len()
                {
                    rest = &rest[n..];
                }
            }
        }
    }

    fn read(&mut self, side: Side, source: Source, bytes: &[u8]) -> Option<usize> {
        let n = with_end!(self, side, |end| read_into(end, source, bytes, true));
        self.settle(side);
        n?
    }

    fn send_stream(&mut self, from: Side, port: u16, bytes: Vec<u8>) {
        self.launch(other(from), LATENCY, Flight::Stream { port, bytes });
    }

    fn launch(&mut self, to: Side, delay: Duration, flight: Flight) {
        self.flights_made += 1;
        self.flights.insert((self.now + delay, self.flights_made), (to, flight));
    }

    fn links_of(&self, side: Side) -> impl Iterator<Item = (Link, u16)> {
        let owned = self.links.iter().filter(move |((owner, _), _)| *owner == side);
        owned.map(|(&(_, link), &port)| (link, port))
    }

    fn link_on(&self, side: Side, port: u16) -> Option<Link> {
        self.links_of(side).find(|&(_, own)| own == port).map(|(link, _)| link)
    }

    fn address(&self, side: Side) -> SocketAddrV4 {
        if side == Side::Tx { self.tx_address } else { RX }
    }
}

fn other(side: Side) -> Side {
    if side == Side::Tx { Side::Rx } else { Side::Tx }
}

/// For each of `runs` seeds, how long both ends take to come up when `loss` of the control
/// datagrams are lost. The shortest comes first.
pub fn connection_times(config: &Config, loss: f64, runs: u64) -> Vec<Duration> {
    let connect = |seed| {
        let mut network = Network::new(config.clone(), seed);
        network.faults.loss = loss;
        network.start(Side::Rx);
        network.start(Side::Tx);
        network.run_until(Duration::from_secs(600), Network::is_agreed).expect("they connect")
    };
    let mut times: Vec<Duration> = (0..runs).map(connect).collect();
    times.sort();
    times
}
