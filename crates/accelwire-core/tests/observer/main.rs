//! The observer, on real streams and on flows that real ranks seldom take.

#![cfg(feature = "ompi-observer")]

mod communicators;
mod flows;
mod gaps;
mod generated;
mod recordings;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Config, Error, Link, Observer, Side};
use accelwire_testkit::capture::Log;
use accelwire_testkit::capture::frames::hello;

/// An observer of rank 0 (side A) and rank 1 (side B). Each slice takes a nanosecond.
struct Bench {
    observer: Observer,
    links: Vec<Link>,
    log: Log,
    now: u64,
}

impl Bench {
    fn new(links: usize) -> Self {
        Self::with(Config::default(), links)
    }

    fn with(config: Config, links: usize) -> Self {
        let mut observer = Observer::new(config);
        let opened = (0..links).map(|_| observer.open()).collect();
        let mut bench = Self { observer, links: opened, log: Log::default(), now: 0 };
        for link in 0..links {
            bench.on(link, Side::A, &hello(7, 0)).on(link, Side::B, &hello(7, 1));
        }
        bench.now = 0;
        bench
    }

    fn try_on(&mut self, link: usize, from: Side, bytes: &[u8]) -> Result<(), Error> {
        self.now += 1;
        let note = |event: accelwire_core::ompi::observer::Event<'_>| self.log.note(event);
        self.observer.feed(self.links[link], from, Time(self.now), bytes, note)
    }

    #[track_caller]
    fn on(&mut self, link: usize, from: Side, bytes: &[u8]) -> &mut Self {
        self.try_on(link, from, bytes).unwrap();
        self
    }

    #[track_caller]
    fn feed(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        self.on(0, from, bytes)
    }

    fn gap(&mut self, from: Side, len: u64) -> &mut Self {
        self.observer.gap(self.links[0], from, len, |event| self.log.note(event));
        self
    }

    /// Adds a link on which nothing has passed yet.
    fn open(&mut self) -> usize {
        self.links.push(self.observer.open());
        self.links.len() - 1
    }

    /// Closes every link.
    fn end(&mut self) -> &Log {
        for &link in &self.links {
            self.observer.close(link, |event| self.log.note(event));
        }
        assert_eq!(self.log.ended(), self.observer.stats().sends);
        &self.log
    }
}
