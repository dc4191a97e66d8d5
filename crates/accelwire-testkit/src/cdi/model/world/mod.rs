//! The model's machines and the network between them, which moves a little at each tick.

mod wires;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::connection;
use accelwire_core::cdi::endpoint::{self, Config, Error, Event, SendId};
use accelwire_core::cdi::transport::{Incoming, Machine, Outgoing};

use self::wires::{READ_AHEAD, Wire};
use super::{Ledger, MAX_TOTAL};
use crate::cdi::{RX, TX};

pub(super) const SENDERS: usize = 3;

const TICK: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Tcp {
        vectored: bool,
    },
    /// A provider that confirms by itself.
    Messages,
}

enum End<Tcp, Messages> {
    Tcp(Tcp),
    Messages(Messages),
}

type Tx = End<endpoint::Transmitter, connection::Transmitter>;
type Rx = End<endpoint::Receiver, connection::Receiver>;

macro_rules! either {
    ($end:expr, $it:ident => $body:expr) => {
        match $end {
            End::Tcp($it) => $body,
            End::Messages($it) => $body,
        }
    };
}

struct Sender {
    machine: Tx,
    address: SocketAddrV4,
    /// Each send that has not ended, with its number and size, and whether it has to succeed.
    pending: VecDeque<(SendId, u64, usize, bool)>,
    is_closing: bool,
}

pub(super) struct World {
    kind: Kind,
    configs: [Config; 2],
    now: Time,
    senders: Vec<Sender>,
    rx: Rx,
    /// By the port of the receiver's endpoint.
    wires: BTreeMap<u16, Wire>,
    datagrams: Vec<(SocketAddrV4, SocketAddrV4, Vec<u8>)>,
    datagrams_to_lose: u8,
    /// The processes that do not run. The last is the receiver.
    frozen: [bool; SENDERS + 1],
    next_deadline: Option<Time>,
    last_port: u16,
    is_calm: bool,
    /// The payloads that a receiver may have thrown away, on its user's word, inside its provider.
    excused_below: u64,
    sends_made: u64,
    rx_may_discard: bool,
    is_rx_closing: bool,
    ledger: Ledger,
}

impl World {
    pub(super) fn new(kind: Kind, tx: Config, rx: Config, is_calm: bool) -> Self {
        let mut world = Self {
            kind,
            rx: Self::new_rx(kind, &rx),
            configs: [tx, rx],
            now: Time(0),
            senders: Vec::new(),
            wires: BTreeMap::new(),
            datagrams: Vec::new(),
            datagrams_to_lose: 0,
            frozen: Default::default(),
            next_deadline: None,
            last_port: TX.port(),
            is_calm,
            excused_below: 0,
            sends_made: 0,
            rx_may_discard: false,
            is_rx_closing: false,
            ledger: Ledger::default(),
        };
        world.senders = (0..SENDERS).map(|_| world.new_sender()).collect();
        world
    }

    pub(super) fn send(&mut self, tx: usize, size: usize) {
        let (metadata, buf) = self.ledger.make(size);
        let number = metadata.user_data;
        let must_arrive = self.is_calm && !self.senders[tx].is_closing && self.tx(tx).is_up();
        let id = self.tx(tx).send(metadata, buf);
        self.senders[tx].pending.push_back((id, number, size, must_arrive));
        self.sends_made += 1;
    }

    pub(super) fn pause(&mut self, paused: bool) {
        if !self.is_rx_closing {
            self.rx().set_paused(paused);
        }
    }

    pub(super) fn shut_down_tx(&mut self, tx: usize) {
        self.senders[tx].is_closing = true;
        self.tx(tx).shutdown();
    }

    pub(super) fn abort_tx(&mut self, tx: usize) {
        self.tx(tx).abort();
    }

    pub(super) fn shut_down_rx(&mut self, linger: Duration) {
        self.rx_may_discard |= linger < Duration::MAX;
        self.is_rx_closing = true;
        self.rx().shutdown(linger);
    }

    pub(super) fn abort_rx(&mut self) {
        self.rx_may_discard = true;
        self.rx().abort();
    }

    /// Replaces a transmitter's process. Unless it `vanishes`, its system closes its connections.
    pub(super) fn kill_tx(&mut self, tx: usize, vanishes: bool) {
        for wire in self.wires.values_mut().filter(|wire| wire.sender == Some(tx)) {
            (wire.sender, wire.links[0]) = (None, None);
            wire.has_ended[1] |= !vanishes;
        }
        self.senders[tx] = self.new_sender();
    }

    pub(super) fn kill_rx(&mut self, vanishes: bool) {
        for wire in self.wires.values_mut() {
            wire.links[1] = None;
            wire.has_ended[0] |= !vanishes;
        }
        self.excused_below = self.sends_made;
        self.replace_rx();
    }

    /// Starts new processes in the place of those that have closed.
    pub(super) fn restart_closed(&mut self) {
        self.tick();
        for tx in 0..SENDERS {
            if self.tx(tx).is_closed() && !self.frozen[tx] {
                assert!(self.senders[tx].pending.is_empty(), "a send never ended");
                self.senders[tx] = self.new_sender();
            }
        }
        if self.rx().is_closed() && !self.frozen[SENDERS] {
            self.replace_rx();
        }
    }

    pub(super) fn lose_datagrams(&mut self, count: u8) {
        self.datagrams_to_lose = count;
    }

    pub(super) fn freeze(&mut self, process: usize, frozen: bool) {
        self.frozen[process] = frozen;
    }

    /// Lets time pass with nobody running.
    pub(super) fn jump(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    pub(super) fn heal(&mut self) {
        (self.frozen, self.datagrams_to_lose) = Default::default();
        self.pause(false);
    }

    pub(super) fn expect_calm(&mut self) {
        assert!((0..SENDERS).all(|tx| self.tx(tx).is_up()), "a transmitter did not recover");
        self.is_calm = true;
    }

    pub(super) fn finish(mut self) -> usize {
        assert!(self.rx().is_closed(), "the receiver's shutdown never ended");
        for tx in 0..SENDERS {
            assert!(self.tx(tx).is_closed() && self.senders[tx].pending.is_empty());
        }
        self.check_promises();
        self.ledger.delivered_count()
    }

    pub(super) fn run(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            if !self.tick() {
                self.now = self.next_deadline.unwrap_or(end).clamp(self.now, end.max(self.now));
            }
        }
    }

    /// Runs each process once, and gives whether anything moved.
    pub(super) fn tick(&mut self) -> bool {
        (self.now, self.next_deadline) = (self.now + TICK, None);
        let mut moved = false;
        for process in (0..=SENDERS).filter(|&process| !self.frozen[process]).collect::<Vec<_>>() {
            let now = self.now;
            match process {
                SENDERS => self.rx().resume(now),
                tx => self.tx(tx).resume(now),
            }
            moved |= self.transfer(process);
            let address = self.address(process);
            for (from, _, bytes) in
                self.datagrams.extract_if(.., |it| it.1 == address).collect::<Vec<_>>()
            {
                self.settle(process);
                self.read_datagram(process, from, &bytes);
                moved = true;
            }
            moved |= self.settle(process);
        }
        let peers: Vec<_> = self.rx().peers().map(|(peer, _)| peer).collect();
        let held = peers.iter().filter_map(|&peer| Some(self.rx().peer_stats(peer)?.queued_bytes));
        let limit = MAX_TOTAL + peers.len() * (READ_AHEAD + 1) * 2000;
        assert!(held.sum::<usize>() <= limit || self.kind == Kind::Messages && !self.is_calm);
        let is_held = |wire: &Wire| wire.links[1].is_some() && wire.confirmed_count > 0;
        if !self.wires.values().any(is_held) {
            self.check_promises();
        }
        moved
    }

    fn check_promises(&self) {
        let excused_below = match self.kind {
            Kind::Tcp { .. } => 0,
            Kind::Messages if self.rx_may_discard => u64::MAX,
            Kind::Messages => self.excused_below,
        };
        let mut broken = self.ledger.broken();
        broken.retain(|&number| number >= excused_below);
        assert!(broken.is_empty(), "{broken:?} were confirmed and never delivered");
    }

    fn tx(&mut self, tx: usize) -> &mut Machine<Outgoing, dyn Debug> {
        either!(&mut self.senders[tx].machine, it => it)
    }

    fn rx(&mut self) -> &mut Machine<Incoming, dyn Debug> {
        either!(&mut self.rx, it => it)
    }

    fn address(&self, process: usize) -> SocketAddrV4 {
        self.senders.get(process).map_or(RX, |sender| sender.address)
    }

    fn next_address(&mut self) -> SocketAddrV4 {
        self.last_port += 1;
        SocketAddrV4::new(*TX.ip(), self.last_port)
    }

    fn new_sender(&mut self) -> Sender {
        let (address, config) = (self.next_address(), self.configs[0].clone());
        let machine = match self.kind {
            Kind::Tcp { .. } => End::Tcp(endpoint::Transmitter::new(address, RX, config)),
            Kind::Messages => End::Messages(connection::Transmitter::new(address, RX, config)),
        };
        Sender { machine, address, pending: VecDeque::new(), is_closing: false }
    }

    fn new_rx(kind: Kind, config: &Config) -> Rx {
        match kind {
            Kind::Tcp { .. } => End::Tcp(endpoint::Receiver::new(RX, config.clone())),
            Kind::Messages => End::Messages(connection::Receiver::new(RX, config.clone())),
        }
    }

    fn replace_rx(&mut self) {
        if std::mem::take(&mut self.rx_may_discard) {
            self.excused_below = self.sends_made;
        }
        (self.rx, self.is_rx_closing) = (Self::new_rx(self.kind, &self.configs[1]), false);
    }

    fn note(&mut self, process: usize, event: Event) {
        match event {
            Event::Payload { payload, .. } => self.ledger.deliver(&payload),
            Event::Sent { id, buf, result, .. } => {
                let oldest = self.senders[process].pending.pop_front();
                let (expected, number, size, must_arrive) = oldest.expect("a send ended twice");
                assert_eq!((id, buf.len()), (expected, size));
                match result {
                    Ok(()) => self.ledger.promise(number),
                    Err(Error::NotConnected | Error::Interrupted | Error::Refused { .. })
                        if !must_arrive => {}
                    Err(error) => panic!("payload {number} failed: {error}"),
                }
            }
            Event::Lost { .. } | Event::Dropped { .. } => assert!(!self.is_calm, "{event:?}"),
            _ => {}
        }
    }
}
