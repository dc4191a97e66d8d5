//! One `probe` machine on a virtual clock, with a fabric that opens and closes at once. The rig
//! checks the driving contract at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Event, Link, Receiver, Remote, Step, Transmitter};
use accelwire_core::cdi::wire::{Datagram, Gid};

/// What the two roles have in common.
#[expect(missing_docs, reason = "they are the machines' own methods")]
pub trait Machine {
    fn poll(&mut self, now: Time) -> Step;
    fn read(&mut self, datagram: &[u8], from: SocketAddrV4);
    fn write(&mut self) -> (SocketAddrV4, Datagram);
    fn opened(&mut self, link: Link, gid: Gid);
    fn closed(&mut self, link: Link);
    fn failed(&mut self, link: Link);
    fn abort(&mut self);
    /// `count` probe messages have completed, or have arrived.
    fn probed(&mut self, link: Link, count: usize);
}

macro_rules! machine {
    ($role:ty, $probed:ident) => {
        impl Machine for $role {
            fn poll(&mut self, now: Time) -> Step {
                self.poll(now)
            }
            fn read(&mut self, mut datagram: &[u8], from: SocketAddrV4) {
                let room = self.read_buf().expect("there is room after a wait");
                let n = std::io::Read::read(&mut datagram, room).expect("slices can be read");
                self.read_done(n, from);
            }
            fn write(&mut self) -> (SocketAddrV4, Datagram) {
                let to = self.write_to().expect("there is a datagram");
                let datagram = Datagram::decode(self.write_buf()).expect("it is valid");
                self.write_done(self.write_buf().len());
                (to, datagram)
            }
            fn opened(&mut self, link: Link, gid: Gid) {
                self.opened(link, gid);
            }
            fn closed(&mut self, link: Link) {
                self.closed(link);
            }
            fn failed(&mut self, link: Link) {
                self.failed(link);
            }
            fn abort(&mut self) {
                self.abort();
            }
            fn probed(&mut self, link: Link, count: usize) {
                self.$probed(link, count);
            }
        }
    };
}

machine!(Transmitter, probes_completed);
machine!(Receiver, probes_received);

/// A machine, and all that it has done.
#[derive(Debug)]
pub struct Rig<M> {
    /// The machine.
    pub machine: M,
    /// The virtual time.
    pub now: Time,
    /// When it next wants to be polled.
    pub deadline: Option<Time>,
    /// The address that its fabric gets.
    pub gid: Gid,
    /// If set, the fabric does not report that it has opened or closed.
    pub slow_fabric: bool,
    /// Its datagrams, and where they went.
    pub sent: Vec<(SocketAddrV4, Datagram)>,
    /// Its events.
    pub events: Vec<Event>,
    /// The links that it has asked for and not given up.
    pub links: BTreeMap<Link, Remote>,
    /// The peers that it says are up.
    pub up: BTreeSet<SocketAddrV4>,
    /// The latest link that it asked for.
    pub link: Link,
}

impl<M: Machine> Rig<M> {
    /// Starts `machine` at `now`.
    pub fn new(machine: M, now: Time) -> Self {
        let (sent, events, links, up) = Default::default();
        let (deadline, gid, link) = (None, Gid([7; 32]), Link(0));
        let mut rig =
            Self { machine, now, deadline, gid, slow_fabric: false, sent, events, links, up, link };
        rig.settle();
        rig
    }

    /// Gives the machine a datagram, and gives what it sends in return.
    pub fn deliver(&mut self, datagram: &[u8], from: SocketAddrV4) -> Vec<Datagram> {
        self.act(|machine, _| machine.read(datagram, from))
    }

    /// Calls the machine, with its latest link, and gives what it then sends.
    pub fn act(&mut self, call: impl FnOnce(&mut M, Link)) -> Vec<Datagram> {
        let before = self.sent.len();
        call(&mut self.machine, self.link);
        self.settle();
        self.sent_since(before)
    }

    /// Lets `duration` pass, and gives what the machine sends in it.
    pub fn wait(&mut self, duration: Duration) -> Vec<Datagram> {
        let (before, end) = (self.sent.len(), self.now + duration);
        while let Some(deadline) = self.deadline.filter(|&deadline| deadline <= end) {
            self.now = deadline;
            self.settle();
        }
        self.now = end;
        self.sent_since(before)
    }

    /// The latest datagram that the machine sent.
    pub fn last_sent(&self) -> &Datagram {
        &self.sent.last().expect("it has sent something").1
    }

    fn sent_since(&self, count: usize) -> Vec<Datagram> {
        self.sent[count..].iter().map(|(_, datagram)| datagram.clone()).collect()
    }

    fn settle(&mut self) {
        loop {
            match self.machine.poll(self.now) {
                Step::Event(event) => self.note(event),
                Step::Write => self.sent.push(self.machine.write()),
                Step::Open { link, remote } => {
                    assert!(link > self.link, "a link is never reused");
                    self.link = link;
                    self.links.insert(link, remote);
                    if !self.slow_fabric {
                        self.machine.opened(link, self.gid);
                    }
                }
                Step::SendProbes(link) => assert!(self.links.contains_key(&link)),
                Step::Close(link) => {
                    assert!(self.links.remove(&link).is_some(), "a link is closed once");
                    if !self.slow_fabric {
                        self.machine.closed(link);
                    }
                }
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > self.now));
                    return self.deadline = deadline;
                }
            }
        }
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Up { peer, link, .. } => {
                assert!(self.up.insert(peer), "Up came twice");
                assert_eq!(self.links[&link].peer, peer);
            }
            Event::Down { peer, .. } => assert!(self.up.remove(&peer), "Down came without Up"),
            Event::Failed { peer, .. } => assert!(!self.up.contains(&peer)),
            _ => {}
        }
        self.events.push(event);
    }
}
