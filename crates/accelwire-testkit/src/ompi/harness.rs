//! One endpoint on a virtual clock, with queues for sockets.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{
    Config, Endpoint, Error, Event, Link, Request, Stage, Status, Step,
};
use accelwire_core::ompi::{Dialect, Name, Rank};
use accelwire_core::{Failure, FailureKind, Operation, Time};

/// Drives an endpoint by the contract, and checks that the endpoint keeps its side of it.
#[derive(Debug)]
pub struct Harness {
    /// Give it commands, then [`run`](Self::run).
    pub endpoint: Endpoint,
    /// The virtual clock.
    pub now: Time,
    /// From the last `Wait`.
    pub deadline: Option<Time>,
    /// All that nobody has taken yet.
    pub events: Vec<Event>,
    /// Each dial's link, peer and attempt.
    pub dials: Vec<(Link, Rank, usize)>,
    /// The links that were closed.
    pub closed: Vec<Link>,
    /// Both directions of each link.
    pub wires: BTreeMap<Link, Wire>,
    /// The most that one read or write moves.
    pub piece: usize,
    /// A write would block once this much is waiting in a wire's output.
    pub window: usize,
    /// At each close, it says that a wire's output is unacknowledged.
    pub reports_unacknowledged: bool,
    dialect: Dialect,
}

/// What stands for a socket.
#[derive(Debug, Default)]
pub struct Wire {
    /// Not read yet.
    pub input: VecDeque<u8>,
    /// Written, and not yet taken.
    pub output: Vec<u8>,
    /// The stream ends after `input`.
    pub ended: bool,
    /// Nothing follows `output`.
    pub output_closed: bool,
}

impl Harness {
    /// The rank `rank` of job 1.
    pub fn new(rank: u32, size: u32, config: Config) -> Self {
        Self::named(Name { job: 1, rank: Rank(rank) }, size, config)
    }

    /// A rank of any job.
    pub fn named(name: Name, size: u32, config: Config) -> Self {
        Self {
            dialect: config.dialect,
            endpoint: Endpoint::new(name, size, 7, config),
            now: Time(0),
            deadline: None,
            events: Vec::new(),
            dials: Vec::new(),
            closed: Vec::new(),
            wires: BTreeMap::new(),
            piece: usize::MAX,
            window: usize::MAX,
            reports_unacknowledged: false,
        }
    }

    /// Polls, reads and writes until nothing moves. It says whether any bytes did.
    pub fn run(&mut self) -> bool {
        let mut moved = false;
        loop {
            match self.endpoint.poll(self.now) {
                Step::Event(event) => self.events.push(event),
                Step::Write(link) => {
                    assert!(!self.endpoint.write_buf(link).is_empty(), "nothing to write");
                    let wire = self.wires.get_mut(&link).expect("a known link");
                    moved |= wire.write(&mut self.endpoint, link, self.piece, self.window);
                }
                Step::Dial { link, peer, attempt } => {
                    assert!(self.wires.insert(link, Wire::default()).is_none(), "a reused link");
                    self.dials.push((link, peer, attempt));
                }
                Step::CloseOutput(link) => {
                    assert!(self.endpoint.write_buf(link).is_empty(), "output is left");
                    assert!(!std::mem::replace(&mut self.wire(link).output_closed, true));
                }
                Step::Close(link) => {
                    assert!(self.wires.contains_key(&link) && !self.closed.contains(&link));
                    assert!(self.endpoint.read_buf(link).is_none());
                    self.closed.push(link);
                    if self.reports_unacknowledged {
                        let Wire { output, output_closed, .. } = self.wire(link);
                        let len = output.len() + usize::from(*output_closed && !output.is_empty());
                        self.endpoint.unacknowledged(link, len);
                    }
                    self.wire(link).output_closed = true;
                }
                Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > self.now), "a past deadline");
                    self.deadline = deadline;
                    let Self { endpoint, wires, piece, window, .. } = self;
                    let serve = |(&link, wire): (&Link, &mut Wire)| {
                        wire.read(endpoint, link, *piece)
                            || wire.write(endpoint, link, *piece, *window)
                    };
                    if !wires.iter_mut().any(serve) && !self.endpoint.has_shared_news() {
                        return moved;
                    }
                    moved = true;
                }
            }
        }
    }

    /// Lets time pass.
    pub fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.run();
    }

    /// A connection from outside, which has said nothing yet.
    pub fn accept(&mut self) -> Link {
        let link = self.endpoint.accept();
        assert!(self.wires.insert(link, Wire::default()).is_none(), "a reused link");
        self.run();
        link
    }

    /// The hello of another rank of the job.
    pub fn hello(&self, rank: u32) -> Vec<u8> {
        super::hello(self.dialect, Name { rank: Rank(rank), ..self.endpoint.name() })
    }

    /// An open link that `rank` has dialed.
    pub fn connect(&mut self, rank: u32) -> Link {
        let link = self.accept();
        self.feed(link, &self.hello(rank));
        assert_eq!(self.output(link), self.hello(self.endpoint.name().rank.0));
        link
    }

    /// Bytes arrive on a link.
    pub fn feed(&mut self, link: Link, bytes: &[u8]) {
        self.wire(link).input.extend(bytes);
        self.run();
    }

    /// The other end closes a link.
    pub fn end(&mut self, link: Link) {
        self.wire(link).ended = true;
        self.run();
    }

    /// Takes what has been written to a link.
    pub fn output(&mut self, link: Link) -> Vec<u8> {
        self.run();
        std::mem::take(&mut self.wire(link).output)
    }

    /// Takes the end of a send, if it has ended.
    pub fn sent(&mut self, request: Request) -> Option<(Vec<u8>, Result<(), Error>)> {
        let Event::Sent { buf, result, .. } = self.take_end(request)? else { panic!("a receive") };
        Some((buf, result))
    }

    /// Takes the end of a receive, if it has ended.
    pub fn received(&mut self, request: Request) -> Option<(Vec<u8>, Result<Status, Error>)> {
        let Event::Received { buf, result, .. } = self.take_end(request)? else { panic!("a send") };
        Some((buf, result))
    }

    /// The first thing that a request waits for.
    pub fn stage(&self, request: Request) -> Option<Stage> {
        self.endpoint.delay(Some(request)).stages.first().copied()
    }

    /// A link is reset.
    pub fn reset(&mut self, link: Link) {
        self.endpoint.failed(link, Failure::new(Operation::Read, FailureKind::Reset));
    }

    /// A link's queues.
    pub fn wire(&mut self, link: Link) -> &mut Wire {
        self.wires.get_mut(&link).expect("a known link")
    }

    fn take_end(&mut self, wanted: Request) -> Option<Event> {
        self.run();
        let at = self.events.iter().position(|event| event.request() == Some(wanted));
        at.map(|at| self.events.remove(at)).or_else(|| self.endpoint.take(Some(wanted)))
    }
}

impl Wire {
    fn read(&mut self, endpoint: &mut Endpoint, link: Link, piece: usize) -> bool {
        if self.input.is_empty() && !self.ended {
            return false;
        }
        let Some(buf) = endpoint.read_buf(link) else { return false };
        assert!(!buf.is_empty(), "an empty read_buf");
        let room = buf.len().min(piece);
        let n = self.input.read(&mut buf[..room]).expect("it is memory");
        endpoint.read_done(link, n);
        true
    }

    fn write(&mut self, endpoint: &mut Endpoint, link: Link, piece: usize, window: usize) -> bool {
        let room = piece.min(window.saturating_sub(self.output.len()));
        let bytes = if room == 0 { &[] } else { endpoint.write_buf(link) };
        let n = bytes.len().min(room);
        if n > 0 {
            self.output.extend_from_slice(&bytes[..n]);
            endpoint.write_done(link, n);
        }
        n > 0
    }
}
