//! Both ends in one thread, driven only by their lent descriptors, as an edge-triggered loop would.

use std::collections::VecDeque;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::payload::Payload;
use accelwire_libfabric::{Error, Provider, Receiver, Transmitter};
use accelwire_testkit::cdi::{pattern, tagged};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

pub const PATIENCE: Duration = Duration::from_secs(90);

/// Stands for our own framing where a provider is named.
pub const BUILT_IN: &str = "built-in";

pub fn receiver(provider: &str, address: SocketAddrV4, config: Config) -> Receiver {
    match provider {
        BUILT_IN => Receiver::bind(address, config).unwrap(),
        _ => Provider::load(provider).unwrap().receiver(address, config).unwrap(),
    }
}

pub fn transmitter(provider: &str, address: SocketAddrV4, config: Config) -> Transmitter {
    match provider {
        BUILT_IN => Transmitter::new(address, config).unwrap(),
        _ => Provider::load(provider).unwrap().transmitter(address, config).unwrap(),
    }
}

pub fn any_port() -> SocketAddrV4 {
    "127.0.0.1:0".parse().unwrap()
}

pub struct Pair {
    pub tx: Transmitter,
    pub rx: Receiver,
    pub tx_events: VecDeque<Event>,
    pub rx_events: VecDeque<Event>,
}

impl Pair {
    pub fn new(tx: Transmitter, rx: Receiver) -> Self {
        Self { tx, rx, tx_events: VecDeque::new(), rx_events: VecDeque::new() }
    }

    pub fn connect(tx_provider: &str, rx_provider: &str, config: Config) -> Self {
        let rx = receiver(rx_provider, any_port(), config.clone());
        let mut pair = Self::new(transmitter(tx_provider, rx.local_addr(), config), rx);
        pair.wait_up();
        pair
    }

    pub fn wait_up(&mut self) {
        self.tx_event(|event| matches!(event, Event::Up { .. }).then_some(()));
    }

    /// Runs both ends until `pick` takes an event of the transmitter. Those before it are skipped.
    #[track_caller]
    pub fn tx_event<T>(&mut self, mut pick: impl FnMut(Event) -> Option<T>) -> T {
        self.run_until(|pair| std::iter::from_fn(|| pair.tx_events.pop_front()).find_map(&mut pick))
    }

    #[track_caller]
    pub fn rx_event<T>(&mut self, mut pick: impl FnMut(Event) -> Option<T>) -> T {
        self.run_until(|pair| std::iter::from_fn(|| pair.rx_events.pop_front()).find_map(&mut pick))
    }

    #[track_caller]
    pub fn payload(&mut self) -> Payload {
        self.rx_event(|event| match event {
            Event::Payload { payload, .. } => Some(payload),
            Event::Lost { .. } => panic!("{event:?}"),
            _ => None,
        })
    }

    /// Sends a test payload of each size, and checks that all arrive and are confirmed.
    #[track_caller]
    pub fn carry(&mut self, sizes: &[usize]) {
        for (n, &size) in (0..).zip(sizes) {
            self.tx.send(tagged(n), pattern(n, size)).unwrap();
        }
        for (n, &size) in (0..).zip(sizes) {
            let payload = self.payload();
            assert!(payload.metadata.user_data == n && payload.data == pattern(n, size), "{n}");
            let sent = self.tx_event(|event| match event {
                Event::Sent { result, buf, .. } => Some((result, buf.len())),
                _ => None,
            });
            assert_eq!(sent, (Ok(()), size));
        }
    }

    #[track_caller]
    pub fn run_until<T>(&mut self, mut done: impl FnMut(&mut Self) -> Option<T>) -> T {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        let edge = |token| EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, token);
        epoll.add(&self.tx, edge(0)).unwrap();
        epoll.add(&self.rx, edge(1)).unwrap();
        let (start, mut signalled) = (Instant::now(), vec![0, 1]);
        loop {
            if let Some(result) = done(self) {
                return result;
            }
            assert!(start.elapsed() < PATIENCE, "stuck in {}", self.tx.state());
            if signalled.is_empty() {
                let mut ready = [EpollEvent::empty(); 2];
                let count = epoll.wait(&mut ready, 100_u8).unwrap_or(0);
                signalled.extend(ready[..count].iter().map(EpollEvent::data));
            }
            for end in signalled.drain(..) {
                match end {
                    0 => take_all(&mut self.tx_events, |zero| self.tx.next_event(zero)),
                    _ => take_all(&mut self.rx_events, |zero| self.rx.next_event(zero)),
                }
            }
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let start = Instant::now();
        self.run_until(|_| (start.elapsed() > time).then_some(()));
    }
}

fn take_all(
    events: &mut VecDeque<Event>,
    mut next: impl FnMut(Option<Duration>) -> Result<Option<Event>, Error>,
) {
    events.extend(std::iter::from_fn(|| match next(Some(Duration::ZERO)) {
        Err(Error::Closed) => None,
        event => event.unwrap(),
    }));
}
