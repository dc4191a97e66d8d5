//! An alltoall in which every rank dials every other at once, with few descriptors to spare.
//!
//! The testkit's network looks at every link in each step, which a million links do not allow.

use std::collections::{HashMap, VecDeque};

use accelwire_core::ompi::collective::Call;
use accelwire_core::ompi::endpoint::{Config, Endpoint, Event, Link, Step};
use accelwire_core::ompi::{Name, Rank};
use accelwire_core::{Failure, FailureKind, Operation, Time};

/// One end of a connection. The other end is the socket whose number differs in the lowest bit.
#[derive(Default)]
struct Socket {
    rank: usize,
    /// `None` before it is accepted, and after it is closed.
    link: Option<Link>,
    input: Vec<u8>,
    has_ended: bool,
}

struct Process {
    endpoint: Endpoint,
    sockets: HashMap<Link, usize>,
    most_sockets: usize,
    /// Connections that the kernel has made, and that take no descriptor yet.
    backlog: VecDeque<usize>,
    readable: VecDeque<usize>,
    deadline: Option<Time>,
    result: Option<Vec<u32>>,
}

struct Job {
    ranks: Vec<Process>,
    sockets: Vec<Socket>,
    max_sockets: usize,
    now: Time,
}

impl Job {
    /// Polls a rank until it waits, and says whether it had anything to do.
    fn poll(&mut self, rank: usize) -> bool {
        for steps in 0.. {
            let us = &mut self.ranks[rank];
            match us.endpoint.poll(self.now) {
                Step::Event(Event::Collective { values, result, .. }) => {
                    assert_eq!(result, Ok(None));
                    us.result = values.into_vec();
                }
                Step::Event(_) => {}
                Step::Dial { link, .. } if us.sockets.len() == self.max_sockets => {
                    let failure = Failure::new(Operation::Dial, FailureKind::OutOfDescriptors);
                    us.endpoint.failed(link, failure);
                }
                Step::Dial { link, peer, .. } => {
                    let (ours, peer) = (self.sockets.len(), peer.0 as usize);
                    self.sockets.extend([rank, peer].map(|rank| Socket { rank, ..<_>::default() }));
                    self.open(ours, link);
                    self.ranks[peer].backlog.push_back(ours ^ 1);
                }
                Step::Write(link) => {
                    let (theirs, bytes) = (us.sockets[&link] ^ 1, us.endpoint.write_buf(link));
                    let len = bytes.len();
                    self.sockets[theirs].input.extend(bytes);
                    us.endpoint.write_done(link, len);
                    self.signal(theirs);
                }
                Step::CloseOutput(_) => unreachable!("no rank leaves"),
                Step::Close(link) => {
                    let Some(ours) = us.sockets.remove(&link) else { continue };
                    (self.sockets[ours].link, self.sockets[ours ^ 1].has_ended) = (None, true);
                    self.signal(ours ^ 1);
                }
                Step::Wait(deadline) => {
                    us.deadline = deadline;
                    return steps > 0;
                }
            }
        }
        unreachable!()
    }

    /// Accepts all that it can before it reads, which is the worst order for its descriptors.
    fn turn(&mut self, rank: usize) -> bool {
        let mut moved = self.poll(rank);
        while self.ranks[rank].sockets.len() < self.max_sockets
            && let Some(socket) = self.ranks[rank].backlog.pop_front()
        {
            let link = self.ranks[rank].endpoint.accept();
            self.open(socket, link);
            self.signal(socket);
        }
        while let Some(number) = self.ranks[rank].readable.pop_front() {
            let (socket, endpoint) = (&mut self.sockets[number], &mut self.ranks[rank].endpoint);
            if let Some(link) = socket.link.filter(|_| socket.has_ended || !socket.input.is_empty())
                && let Some(buf) = endpoint.read_buf(link)
            {
                let len = buf.len().min(socket.input.len());
                buf[..len].copy_from_slice(socket.input.drain(..len).as_slice());
                endpoint.read_done(link, len);
                if len > 0 {
                    self.signal(number);
                }
                self.poll(rank);
            }
            moved = true;
        }
        moved
    }

    fn open(&mut self, socket: usize, link: Link) {
        self.sockets[socket].link = Some(link);
        let us = &mut self.ranks[self.sockets[socket].rank];
        us.sockets.insert(link, socket);
        us.most_sockets = us.most_sockets.max(us.sockets.len());
    }

    fn signal(&mut self, socket: usize) {
        self.ranks[self.sockets[socket].rank].readable.push_back(socket);
    }
}

/// Checks the result, and that one link is left for each peer. Gives the most that any rank has had.
fn alltoall(size: u32, max_sockets: usize, seed: u64) -> usize {
    let start = |rank| {
        let name = Name { job: 1, rank: Rank(rank) };
        let mut endpoint = Endpoint::new(name, size, 7, Config::default());
        let shares = Vec::from_iter((0..size).map(|to| rank * size + to));
        // Shares this small would otherwise go by way of a few neighbours.
        endpoint.collective(endpoint.world(), Call::Alltoall.in_place(), shares.into());
        let (sockets, backlog, readable) = Default::default();
        Process {
            endpoint,
            sockets,
            most_sockets: 0,
            backlog,
            readable,
            deadline: None,
            result: None,
        }
    };
    let ranks = (0..size).map(start).collect();
    let mut job = Job { ranks, sockets: Vec::new(), max_sockets, now: Time(0) };
    let (mut order, mut rng) = (Vec::from_iter(0..size as usize), fastrand::Rng::with_seed(seed));
    rng.shuffle(&mut order);
    order.iter().for_each(|&rank| _ = job.poll(rank));
    job.ranks.iter_mut().for_each(|process| rng.shuffle(process.backlog.make_contiguous()));
    loop {
        rng.shuffle(&mut order);
        if order.iter().filter(|&&rank| job.turn(rank)).count() == 0 {
            let Some(next) = job.ranks.iter().filter_map(|it| it.deadline).min() else { break };
            job.now = next;
        }
    }
    for (rank, process) in (0..).zip(&job.ranks) {
        let expected = Vec::from_iter((0..size).map(|from| from * size + rank));
        assert!(process.result == Some(expected), "rank {rank}: {}", process.endpoint.delay(None));
        assert_eq!(process.sockets.len(), size as usize - 1);
    }
    job.ranks.iter().map(|process| process.most_sockets).max().unwrap()
}

#[test]
fn an_alltoall_needs_one_descriptor_for_each_peer_and_one_more() {
    for (size, seed) in [2, 3, 5, 17, 60].into_iter().flat_map(|size| [(size, 1), (size, 2)]) {
        for spare in [1, 4] {
            alltoall(size, size as usize - 1 + spare, seed);
        }
    }
}

#[test]
fn with_no_limit_racing_dials_take_at_most_two_descriptors_for_each_peer() {
    assert!(alltoall(60, usize::MAX, 1) <= 2 * 59);
}

#[test]
#[ignore = "its million sockets take gigabytes"]
fn a_thousand_ranks_fit_the_usual_limit_of_descriptors() {
    const OTHER_DESCRIPTORS: usize = 16;
    println!("at most {} sockets in a rank", alltoall(1000, 1024 - OTHER_DESCRIPTORS, 1));
}
