//! The model test of what `Ok` means in MPI, through the blocking and the tokio layer.

use std::net::TcpListener;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use accelwire::ompi::collective::Call;
use accelwire::ompi::shm::Host;
use accelwire::ompi::{
    Communicator, Config, Done, Endpoint, Error, Name, Op, Rank, RecvBuf, Request,
};
use accelwire::tokio::ompi as asynchronous;
use accelwire_testkit::ompi::contract::{
    Ending, GiveUp, Job, Outcome, RANKS, Start, check, configure, shared_memory,
};
use tokio::runtime::{Builder, Runtime};

const SUM: Call<'_> = Call::Allreduce { op: Op::Sum };

#[test]
fn blocking_ranks_keep_the_contract() {
    run_programs(|ranks| Blocking(ranks.map(Some)));
}

#[test]
fn tokio_ranks_keep_the_contract() {
    run_programs(|ranks| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = |rank| Some(asynchronous::Endpoint::from_blocking(rank).unwrap());
        Tokio { ranks: runtime.block_on(async { ranks.map(handle) }), runtime }
    });
}

fn run_programs<J: Job>(new_job: impl Fn([Endpoint; RANKS]) -> J) {
    let seeds = std::env::var("MODEL_SEEDS").map_or(24, |count| count.parse().unwrap());
    let run = |seed: u64| {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut ranks = endpoints();
        // On TCP, on two hosts, and on one.
        let hosts = Host::for_threads([0, 2, 3][seed as usize % 3], &shared_memory()).unwrap();
        ranks.iter_mut().zip(hosts).for_each(|(rank, host)| rank.share_memory(host).unwrap());
        check(&mut new_job(ranks), 200, |n| rng.usize(..n))
    };
    assert!((0..seeds).map(run).sum::<usize>() as u64 > 5 * seeds);
}

fn endpoints() -> [Endpoint; RANKS] {
    let listeners = [(); RANKS].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses: Vec<_> = listeners.iter().map(|l| vec![l.local_addr().unwrap()]).collect();
    let mut config = Config::default();
    configure(&mut config.endpoint);
    // A rank that has gone refuses dials at once, and need not be given time to start.
    config.endpoint.redial_timeout = Duration::from_millis(200);
    let job = fastrand::u32(..);
    let mut names = (0..).map(|rank| Name { job, rank: Rank(rank) });
    listeners.map(|listener| {
        Endpoint::new(names.next().unwrap(), vec![listener], addresses.clone(), config.clone())
            .unwrap()
    })
}

fn buffer(capacity: Option<usize>) -> RecvBuf {
    capacity.map_or(RecvBuf::resizing(Vec::new()), |len| vec![0; len].into())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Send,
    Receive,
    Sum,
    Dup,
}

impl Kind {
    fn of(start: &Start) -> Self {
        match start {
            Start::Send { .. } => Self::Send,
            Start::Receive { .. } => Self::Receive,
            Start::Sum(_) => Self::Sum,
            Start::Dup => Self::Dup,
        }
    }

    fn outcome(self, result: Result<Done, Error>) -> Outcome {
        match (self, result) {
            (Self::Send, Ok(_)) => Outcome::Sent(Ok(())),
            (Self::Send, Err(Error::Failed { error, .. })) => Outcome::Sent(Err(error)),
            (Self::Receive, Ok(done)) => Outcome::Received(done.buf, Ok(done.status.unwrap())),
            (_, Err(Error::Failed { error, buf, .. })) => Outcome::Received(buf, Err(error)),
            (_, result) => collected(
                result.map(|done| (done.values.into_vec().unwrap_or_default(), done.communicator)),
            ),
        }
    }
}

fn collected(result: Result<(Vec<u64>, Option<Communicator>), Error>) -> Outcome {
    Outcome::Collective(result.map_err(|error| match error {
        Error::Collective { error, .. } => error,
        error => panic!("{error}"),
    }))
}

/// `None` is a rank that was dropped.
struct Blocking([Option<Endpoint>; RANKS]);

impl Blocking {
    fn rank(&mut self, rank: usize) -> &mut Endpoint {
        self.0[rank].as_mut().unwrap()
    }
}

impl Job for Blocking {
    type Request = (Request, Kind);

    fn start(&mut self, rank: usize, start: Start) -> Self::Request {
        let (rank, kind) = (self.rank(rank), Kind::of(&start));
        let world = rank.world().communicator();
        let request = match start {
            Start::Send { to, bytes, synchronous: true } => rank.start_send_synchronous(to, bytes),
            Start::Send { to, bytes, .. } => rank.start_send(to, bytes),
            Start::Receive { pattern, capacity } => rank.start_receive(pattern, buffer(capacity)),
            Start::Sum(value) => rank.start_collective(world, SUM, vec![value].into()),
            Start::Dup => rank.start_dup(world),
        };
        (request, kind)
    }

    fn take(&mut self, rank: usize, &mut (request, kind): &mut Self::Request) -> Option<Outcome> {
        self.rank(rank).try_wait(request).transpose().map(|result| kind.outcome(result))
    }

    fn give_up(&mut self, rank: usize, &mut (request, _): &mut Self::Request, how: GiveUp) {
        match how {
            GiveUp::Interrupt => self.rank(rank).interrupt(request),
            GiveUp::Abandon => self.rank(rank).abandon(request),
            // It would take the result as well.
            GiveUp::Cancel => {}
        }
    }

    fn free(&mut self, rank: usize, communicator: Communicator) {
        self.rank(rank).free(communicator).unwrap();
    }

    fn end(&mut self, rank: usize, ending: Ending) {
        match ending {
            Ending::Close => self.rank(rank).start_close(),
            Ending::Drop => self.0[rank] = None,
            Ending::Abort => self.rank(rank).abort(),
        }
    }

    fn verdict(&mut self, rank: usize) -> Option<bool> {
        let Some(rank) = &mut self.0[rank] else { return Some(false) };
        rank.is_closed().then(|| rank.close(None).is_ok())
    }

    fn run(&mut self, rank: usize) {
        self.0[rank].iter_mut().for_each(|rank| rank.progress().unwrap());
    }

    fn pass(&mut self, _: Duration) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

struct Tokio {
    ranks: [Option<asynchronous::Endpoint>; RANKS],
    runtime: Runtime,
}

type Future = Pin<Box<dyn std::future::Future<Output = Outcome>>>;

/// A future that has been polled, its early result, or neither once it has been dropped.
struct Started {
    kind: Kind,
    future: Option<Future>,
    ready: Option<Outcome>,
}

impl Tokio {
    fn rank(&self, rank: usize) -> asynchronous::Endpoint {
        self.ranks[rank].clone().unwrap()
    }

    fn poll<T>(
        &self,
        future: Pin<&mut (impl std::future::Future<Output = T> + ?Sized)>,
    ) -> Option<T> {
        let _inside = self.runtime.enter();
        let poll = future.poll(&mut Context::from_waker(Waker::noop()));
        if let Poll::Ready(output) = poll { Some(output) } else { None }
    }
}

impl Job for Tokio {
    type Request = Started;

    fn start(&mut self, rank: usize, start: Start) -> Started {
        let (rank, kind) = (self.rank(rank), Kind::of(&start));
        let pending = match start {
            Start::Send { to, bytes, synchronous: true } => rank.start_send_synchronous(to, bytes),
            Start::Send { to, bytes, .. } => rank.start_send(to, bytes),
            Start::Receive { pattern, capacity } => rank.start_receive(pattern, buffer(capacity)),
            Start::Sum(value) => rank.world().start(SUM, vec![value].into()),
            Start::Dup => {
                let dup =
                    async move { collected(rank.world().dup().await.map(|c| (vec![], Some(c)))) };
                let mut future: Future = Box::pin(dup);
                return Started { kind, ready: self.poll(future.as_mut()), future: Some(future) };
            }
        };
        Started {
            kind,
            ready: None,
            future: Some(Box::pin(async move { kind.outcome(pending.await) })),
        }
    }

    fn take(&mut self, rank: usize, call: &mut Started) -> Option<Outcome> {
        call.ready.take().or_else(|| match &mut call.future {
            Some(future) => self.poll(future.as_mut()),
            None => {
                let (world, mut sum) = (self.rank(rank).world(), Vec::new());
                let result = match call.kind {
                    Kind::Sum => self.poll(std::pin::pin!(world.resume(&mut sum))),
                    _ => self.poll(std::pin::pin!(world.resume(&mut ()))),
                };
                Some(collected(result?.map(|made| (sum, made))))
            }
        })
    }

    fn give_up(&mut self, rank: usize, call: &mut Started, how: GiveUp) {
        if how != GiveUp::Cancel {
            call.future = None;
        }
        if how == GiveUp::Abandon && matches!(call.kind, Kind::Sum | Kind::Dup) {
            self.rank(rank).world().abandon();
        }
    }

    fn free(&mut self, rank: usize, communicator: Communicator) {
        self.rank(rank).free(communicator).unwrap();
    }

    fn end(&mut self, rank: usize, ending: Ending) {
        match ending {
            Ending::Close => _ = self.verdict(rank),
            Ending::Drop => self.ranks[rank].take().unwrap().stop_waiting(),
            Ending::Abort => self.rank(rank).abort(),
        }
    }

    fn verdict(&mut self, rank: usize) -> Option<bool> {
        let Some(rank) = &self.ranks[rank] else { return Some(false) };
        self.poll(std::pin::pin!(rank.close())).map(|closed| closed.is_ok())
    }

    fn run(&mut self, _: usize) {
        self.runtime.block_on(tokio::task::yield_now());
    }

    fn pass(&mut self, _: Duration) {
        self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
    }
}
