//! Two MPI ranks with 8 bytes each. A count has the work of both.

use std::mem;

use accelwire_core::Time;
use accelwire_core::ompi::collective::{Call, Op, Values};
use accelwire_core::ompi::endpoint::{Config, Endpoint, Event, Link, Step, shm};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_shm::{Doorbell, Host};

use crate::when_warm;

const TIMES: u64 = 500;
const TAG: Tag = Tag(7);

pub struct Job {
    ranks: [Endpoint; 2],
    /// A rank that has lost its doorbell runs a timer.
    _doorbells: Vec<Doorbell>,
}

/// With the TCP framing, and a copy in place of the sockets.
pub fn over_tcp() -> Job {
    let mut job = Job { ranks: [0, 1].map(rank), _doorbells: Vec::new() };
    // Only one dials, so both call the link by the same number.
    job.pass(&mut [vec![1; 8], vec![0; 8]]);
    job
}

pub fn over_shared_memory() -> Job {
    let (mut ranks, hosts) = ([0, 1].map(rank), Host::for_threads(2, &shm::Config::default()));
    let lend = |(host, rank): (Host, _)| host.lend(rank);
    let _doorbells = hosts.unwrap().into_iter().zip(&mut ranks).map(lend).collect();
    Job { ranks, _doorbells }
}

fn rank(n: u32) -> Endpoint {
    Endpoint::new(Name { job: 1, rank: Rank(n) }, 2, 0x5eed, Config::default())
}

/// One posted receive, one send, and both their events.
pub fn messages(mut job: Job) -> u64 {
    let mut bufs = [vec![1; 8], vec![0; 8]];
    when_warm(TIMES, || job.pass(&mut bufs))
}

/// The way that a blocking send and receive take through shared memory.
pub fn messages_at_once() -> u64 {
    let (mut job, mut bufs) = (over_shared_memory(), [vec![1; 8], vec![0; 8]]);
    (0..TIMES).for_each(|_| job.pass(&mut bufs));
    let [sender, receiver] = &mut job.ranks;
    when_warm(TIMES, || {
        assert!(sender.send_now(Envelope::new(Rank(1), TAG), &bufs[0]));
        let (from, room) = (Pattern::new(Rank(0), TAG), Some(&mut bufs[1][..]));
        assert!(receiver.receive_now(from, |_| room, || false).is_some());
    })
}

pub fn barriers(mut job: Job) -> u64 {
    let mut values = Default::default();
    when_warm(TIMES, || job.collective(Call::Barrier, &mut values))
}

pub fn allreduces(mut job: Job) -> u64 {
    let mut values = [vec![1.0].into(), vec![2.0].into()];
    let times = when_warm(TIMES, || job.collective(Call::Allreduce { op: Op::Max }, &mut values));
    assert!(values.into_iter().all(|values| values.into_vec() == Some(vec![2.0])));
    times
}

impl Job {
    fn pass(&mut self, bufs: &mut [Vec<u8>; 2]) {
        self.ranks[1].receive(Pattern::new(Rank(0), TAG), mem::take(&mut bufs[1]));
        self.ranks[0].send(Envelope::new(Rank(1), TAG), mem::take(&mut bufs[0]));
        self.run(|rank, event| match event {
            Event::Sent { buf, result: Ok(_), .. } | Event::Received { buf, result: Ok(_), .. } => {
                bufs[rank] = buf;
            }
            _ => panic!("{event:?}"),
        });
    }

    fn collective(&mut self, call: Call<'_>, all_values: &mut [Values; 2]) {
        for (rank, values) in self.ranks.iter_mut().zip(&mut *all_values) {
            rank.collective(rank.world(), call, mem::take(values));
        }
        self.run(|rank, event| match event {
            Event::Collective { values, result: Ok(_), .. } => all_values[rank] = values,
            _ => panic!("{event:?}"),
        });
    }

    /// Drives the ranks in turns, until a request of each has ended.
    fn run(&mut self, mut end: impl FnMut(usize, Event)) {
        let [mut ours, mut theirs] = self.ranks.each_mut();
        let (mut rank, mut ended, mut turns) = (0, 0, 0);
        while ended < 2 {
            match ours.poll(Time(0)) {
                Step::Event(event) if event.request().is_some() => {
                    end(rank, event);
                    ended += 1;
                }
                Step::Event(_) => {}
                Step::Dial { link, .. } => assert_eq!(theirs.accept(), link),
                Step::Write(link) => carry(ours, theirs, link),
                Step::Wait(_) if turns < 100 => {
                    (ours, theirs, rank, turns) = (theirs, ours, 1 - rank, turns + 1);
                }
                step => panic!("{step:?} after {turns} turns"),
            }
        }
    }
}

fn carry(from: &mut Endpoint, to: &mut Endpoint, link: Link) {
    let bytes = from.write_buf(link);
    let len = bytes.len();
    to.read_buf(link).unwrap()[..len].copy_from_slice(bytes);
    to.read_done(link, len);
    from.write_done(link, len);
}
