//! The client: it starts jobs and hands each answer to its job.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use super::call::Command;
use super::change::{Change, Next};
use super::links::FindLinks;
use super::listing::ListPorts;
use super::report::ReadReport;
use super::requests::{Answer, Requests};
use super::throughput::ReadThroughput;
use super::{Call, Config, Error, Event, Job, JobId, Stats, Step};
use crate::iaf::wire::{PortId, Request};
use crate::netlink::client::{self as netlink, GroupId};
use crate::support::{SHORTEST_TIMER, Timers, forward};
use crate::{Driven, Failure, Time};

/// A client for the Xe Link driver on one socket. See the [module](super) for how to drive it.
#[derive(Debug)]
pub struct Client {
    config: Config,
    requests: Requests,
    jobs: BTreeMap<JobId, State>,
    /// What each job that polls the driver will ask next, and when.
    postponed: BTreeMap<JobId, Request>,
    timers: Timers<JobId>,
    events: VecDeque<Event>,
    last_job: u64,
    dropped_orphaned: u64,
}

/// How far a job has come.
#[derive(Debug)]
enum State {
    Single { is_change: bool },
    Ports(ListPorts),
    Links(FindLinks),
    Throughput(ReadThroughput),
    Change(Change),
    Report(ReadReport),
}

impl Client {
    /// A client that looks the driver up before its first request.
    pub fn new(config: Config) -> Self {
        Self {
            requests: Requests::new(&config),
            jobs: BTreeMap::new(),
            postponed: BTreeMap::new(),
            timers: Timers::new(),
            events: VecDeque::new(),
            last_job: 0,
            dropped_orphaned: 0,
            config,
        }
    }

    /// Starts a job, which ends with one [`Event`].
    pub fn submit<T>(&mut self, call: Call<T>) -> Job<T> {
        self.last_job += 1;
        let job = JobId(self.last_job);
        let (state, first) = match call.command {
            Command::Request(request) => {
                (State::Single { is_change: request.is_change() }, request)
            }
            Command::ListPorts { device, with_usage } => {
                let first = device.map_or(Request::Devices, Request::DeviceProperties);
                (State::Ports(ListPorts::new(with_usage)), first)
            }
            Command::Links(ports) => (State::Links(FindLinks::new(&ports)), Request::Devices),
            Command::Change(steps) => {
                let (state, first) = Change::start(steps);
                (State::Change(state), first)
            }
            Command::Report { port, wait } => {
                let (state, first) = ReadReport::start(port, wait);
                (State::Report(state), first)
            }
            Command::Throughput(ports) => {
                self.start_throughput(job, &ports);
                return Job { id: job, read: call.read };
            }
        };
        self.jobs.insert(job, state);
        self.requests.send(job, 0, first);
        Job { id: job, read: call.read }
    }

    /// Whether a job that changes the fabric is unfinished, so that to stop now could leave a port
    /// half changed.
    pub fn is_changing(&self) -> bool {
        let changes = |job| matches!(job, &State::Change(_) | &State::Single { is_change: true });
        self.jobs.values().any(changes)
    }

    /// Gives a job up. It sends nothing more, and has no event. What the driver has already been
    /// told stands, so a change of several steps may be left half done.
    pub fn cancel(&mut self, job: JobId) {
        self.jobs.remove(&job);
        self.postponed.remove(&job);
        self.timers.stop(job);
        self.requests.cancel(job);
        self.events.retain(|event| event.job() != job);
    }

    /// Reports a failed call on the socket; see [`netlink::Client::failed`].
    pub fn failed(&mut self, failure: Failure) {
        self.requests.netlink.failed(failure);
    }

    /// Says that you may have been away since the last `poll`; see [`Driven::resume`].
    pub fn resume(&mut self, now: Time) {
        self.requests.netlink.resume(now);
    }

    /// The settings that this was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        let Requests { netlink, refusals, .. } = &self.requests;
        let dropped_orphaned = self.dropped_orphaned;
        Stats { netlink: netlink.stats(), refusals: *refusals, dropped_orphaned }
    }

    /// Does the work that is due, and says what the caller should do next.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            }
            while let Some(job) = self.timers.expired(now) {
                if let Some(State::Change(state)) = self.jobs.get_mut(&job) {
                    state.asking(now);
                }
                if let Some(request) = self.postponed.remove(&job) {
                    self.requests.send(job, 0, request);
                }
            }
            match self.requests.netlink.poll(now) {
                netlink::Step::Event(event) => {
                    if let Some(answer) = self.requests.receive(event) {
                        self.deliver(answer, now);
                    }
                }
                netlink::Step::Join(_) | netlink::Step::Leave(_) => {
                    unreachable!("it never subscribes")
                }
                netlink::Step::Write => return Step::Write,
                netlink::Step::Wait(deadline) => {
                    // `None` would say that no job is unfinished.
                    let never = (!self.jobs.is_empty()).then_some(Time(u64::MAX));
                    return Step::Wait(
                        [deadline, self.timers.next(), never].into_iter().flatten().min(),
                    );
                }
            }
        }
    }

    /// Where the next datagram goes. `None` until `poll` has used up the last.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.requests.netlink.read_buf()
    }

    /// Reports a datagram of `n` bytes; see [`netlink::Client::read_done`].
    #[track_caller]
    pub fn read_done(&mut self, n: usize) {
        self.requests.netlink.read_done(n);
    }

    /// The datagram to write next, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.requests.netlink.write_buf()
    }

    /// Reports that the datagram was written.
    #[track_caller]
    pub fn write_done(&mut self, n: usize) {
        self.requests.netlink.write_done(n);
    }

    fn start_throughput(&mut self, job: JobId, ports: &[PortId]) {
        if ports.is_empty() {
            return self.events.push_back(Event::Throughput { job, result: Ok(Vec::new()) });
        }
        let chunk = self.config.max_ports_per_request.max(1);
        let state = ReadThroughput::start(job, ports, chunk, &mut self.requests);
        self.jobs.insert(job, State::Throughput(state));
    }

    fn deliver(&mut self, answer: Answer, now: Time) {
        let (job, requests) = (answer.job, &mut self.requests);
        let end = match self.jobs.get_mut(&job) {
            None => {
                self.dropped_orphaned += 1;
                None
            }
            Some(State::Single { .. }) => Some(Event::Reply { job, result: answer.result }),
            Some(State::Ports(state)) => state
                .answer(answer, requests)
                .transpose()
                .map(|result| Event::Ports { job, result }),
            Some(State::Links(state)) => state
                .answer(answer, requests)
                .transpose()
                .map(|result| Event::Links { job, result }),
            Some(State::Throughput(state)) => state
                .answer(answer, now, requests)
                .transpose()
                .map(|result| Event::Throughput { job, result }),
            Some(State::Change(state)) => {
                let next = answer.result.map(|r| state.answer(r, now, self.config.sweep_timeout));
                let next = next.unwrap_or_else(|error| Next::Finish(Err(error)));
                self.proceed(job, next, now).map(|result| Event::Routed { job, result })
            }
            Some(State::Report(state)) => {
                let next = state.answer(answer, now, self.config.sweep_timeout);
                self.proceed(job, next, now).map(|result| Event::Report { job, result })
            }
        };
        if let Some(event) = end {
            self.jobs.remove(&job);
            self.events.push_back(event);
        }
    }

    /// Does what a job needs next, and gives its result if that is to finish.
    fn proceed<T>(&mut self, job: JobId, next: Next<T>, now: Time) -> Option<Result<T, Error>> {
        match next {
            Next::Send(request) => self.requests.send(job, 0, request),
            Next::SendBy(request, latest) => {
                let interval = self.config.sweep_interval.max(SHORTEST_TIMER);
                self.timers.set(job, Some(latest.min(now + interval)));
                self.postponed.insert(job, request);
            }
            Next::Finish(result) => return Some(result),
        }
        None
    }
}

impl Driven for Client {
    type Step = Step;
    type Channel = ();
    /// As for the netlink client. The driver has no multicast groups, so it is always `None`.
    type Source = Option<GroupId>;

    forward!(one_socket: poll, resume, read_buf, write_buf, write_done, failed);

    #[track_caller]
    fn read_done(&mut self, group: Option<GroupId>, n: usize) {
        self.requests.netlink.read_done_from(group, n);
    }
}
