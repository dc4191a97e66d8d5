//! The two `connection` machines on a virtual clock, joined by a perfect control channel and by a
//! fabric of whole messages that moves only when a test says so.

use std::mem;
use std::time::Duration;

use accelwire_core::cdi::connection::{Config, Event, MessageSize, Receiver, Step, Transmitter};
use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::wire::Gid;
use accelwire_core::{Driven, Time};

use super::{BROKEN, RX, TX};

/// A provider that wants a prefix, as EFA does.
pub const SIZE: MessageSize = MessageSize::new(4000, 64);

/// A transmitter and its receiver.
#[derive(Debug)]
pub struct Pair {
    /// The transmitter.
    pub tx: Transmitter,
    /// The receiver.
    pub rx: Receiver,
    /// The transmitter's latest link.
    pub tx_link: Link,
    /// The receiver's.
    pub rx_link: Link,
    /// The virtual time.
    pub now: Time,
    /// What the transmitter has reported.
    pub tx_events: Vec<Event>,
    /// What the receiver has.
    pub rx_events: Vec<Event>,
}

impl Pair {
    /// Both ends, up and with no events left.
    pub fn connected(config: Config) -> Self {
        let (tx, rx) = (Transmitter::new(TX, RX, config.clone()), Receiver::new(RX, config));
        let (tx_link, rx_link, (now, tx_events, rx_events)) =
            (Link(0), Link(0), Default::default());
        let mut pair = Self { tx, rx, tx_link, rx_link, now, tx_events, rx_events };
        pair.carry();
        assert!(pair.tx.state().is_up());
        pair.tx_events.clear();
        pair.rx_events.clear();
        pair
    }

    /// Runs both ends and the control channel until they wait, and gives the earlier deadline.
    pub fn settle(&mut self) -> Option<Time> {
        let (now, mut deadlines) = (self.now, [None; 2]);
        loop {
            match self.tx.poll(now) {
                Step::Event(event) => self.tx_events.push(event),
                Step::Write => pass_datagram(&mut self.tx, TX, &mut self.rx),
                Step::Open { link, .. } => {
                    self.tx_link = link;
                    self.tx.opened(link, Gid([1; 32]), SIZE);
                }
                Step::Close(_) => {}
                Step::Wait(deadline) => deadlines[0] = Some(deadline),
            }
            loop {
                match self.rx.poll(now) {
                    Step::Event(event) => self.rx_events.push(event),
                    Step::Write => {
                        pass_datagram(&mut self.rx, RX, &mut self.tx);
                        deadlines[0] = None;
                        break;
                    }
                    Step::Open { link, .. } => {
                        self.rx_link = link;
                        self.rx.opened(link, Gid([2; 32]), SIZE);
                    }
                    Step::Close(_) => {}
                    Step::Wait(deadline) => {
                        deadlines[1] = Some(deadline);
                        break;
                    }
                }
            }
            if let [Some(tx), Some(rx)] = deadlines {
                let deadline = tx.into_iter().chain(rx).min();
                assert!(deadline.is_none_or(|deadline| deadline > now));
                return deadline;
            }
        }
    }

    /// Every message that the transmitter has now, with its number.
    pub fn take_messages(&mut self) -> Vec<(u64, Vec<u8>)> {
        self.settle();
        let next = || {
            let message = self.tx.next_message(self.tx_link, self.now)?;
            Some((message.number, [message.header, message.data].concat()))
        };
        std::iter::from_fn(next).collect()
    }

    /// Gives messages to the receiver, and their completions to the transmitter.
    pub fn deliver(&mut self, messages: &[(u64, Vec<u8>)]) {
        for (number, message) in messages {
            self.rx.receive(self.rx_link, message, self.now);
            self.tx.completed(self.tx_link, *number);
        }
        self.settle();
    }

    /// Delivers every message that there is.
    pub fn carry(&mut self) {
        let messages = self.take_messages();
        self.deliver(&messages);
    }

    /// Lets time pass, with the fabric standing still.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(deadline) = self.settle().filter(|&deadline| deadline < end) {
            self.now = deadline;
        }
        self.now = end;
        self.settle();
    }

    /// Breaks the fabric, and lets the ends connect again.
    pub fn reconnect(&mut self) {
        self.rx.failed(self.rx_link, BROKEN);
        self.tx.failed(self.tx_link, BROKEN);
        self.carry();
        assert!(self.tx.state().is_up());
    }

    /// Takes the receiver's events, and gives the payloads among them.
    pub fn payloads(&mut self) -> Vec<Payload> {
        let payload = |event| match event {
            Event::Payload { payload, .. } => Some(payload),
            _ => None,
        };
        mem::take(&mut self.rx_events).into_iter().filter_map(payload).collect()
    }
}

fn pass_datagram<S>(
    from: &mut impl Driven<Channel = ()>,
    address: S,
    to: &mut impl Driven<Channel = (), Source = S>,
) {
    let n = from.write_buf(()).len();
    to.read_buf(()).expect("it has been polled")[..n].copy_from_slice(from.write_buf(()));
    to.read_done(address, n);
    from.write_done((), n);
}
