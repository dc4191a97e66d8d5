//! The client: it starts jobs and hands each answer to its job.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec;
use alloc::vec::Vec;

use super::change::{Change, Next};
use super::links::FindLinks;
use super::listing::ListPorts;
use super::report::ReadReport;
use super::requests::{Answer, Requests};
use super::throughput::ReadThroughput;
use super::{Config, Error, Event, JobId, Port, Stats, Step};
use crate::iaf::wire::{FabricId, PortId, PortSet, Request};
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
    Single,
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

    /// Sends one command. Ends with [`Event::Reply`].
    pub fn request(&mut self, request: Request) -> JobId {
        self.start(State::Single, request)
    }

    /// Reads the health and link of each connected port of one device, or with `None` of all.
    /// It takes one request, and two for each subdevice. Ends with [`Event::Ports`].
    pub fn list_ports(&mut self, device: Option<FabricId>) -> JobId {
        self.list(device, false)
    }

    /// Names the far end of each of these ports' links. Ends with [`Event::Links`].
    pub fn links(&mut self, ports: &[Port]) -> JobId {
        self.start(State::Links(FindLinks::new(ports)), Request::Devices)
    }

    /// Reads the byte counters of any number of ports, in as few requests as the driver allows.
    /// A port that fails does not hide the others. Ends with [`Event::Throughput`].
    pub fn throughput(&mut self, ports: &[PortId]) -> JobId {
        let job = self.next_job();
        if ports.is_empty() {
            self.events.push_back(Event::Throughput { job, result: Ok(Vec::new()) });
        } else {
            let chunk = self.config.max_ports_per_request.max(1);
            let state = ReadThroughput::start(job, ports, chunk, &mut self.requests);
            self.jobs.insert(job, State::Throughput(state));
        }
        job
    }

    /// Enables a port and then allows routing over it, with a routing sweep after each step.
    /// Ends with [`Event::Routed`]. The link may still be training then, or have failed:
    /// [`Call::wait_for_link`](super::Call::wait_for_link) tells.
    pub fn bring_up(&mut self, port: PortId) -> JobId {
        let (id, set) = (port.subdevice_id(), PortSet::one(port.number));
        self.change(vec![Request::Enable(id, set), Request::UsageEnable(id, set)])
    }

    /// Moves traffic off a port, disables it, and allows its use again for when it is next
    /// enabled, with a routing sweep after each step. Ends with [`Event::Routed`].
    ///
    /// A failure halfway leaves the port unused by routing. Either job can be run from there.
    pub fn take_down(&mut self, port: PortId) -> JobId {
        let (id, set) = (port.subdevice_id(), PortSet::one(port.number));
        let steps = [Request::UsageDisable, Request::Disable, Request::UsageEnable];
        self.change(steps.map(|step| step(id, set)).into())
    }

    /// Asks for a routing sweep, and waits for one that began after this call to succeed.
    /// Ends with [`Event::Routed`].
    pub fn sweep(&mut self) -> JobId {
        self.change(Vec::new())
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

    /// Reports `ENOBUFS`; see [`netlink::Client::overrun`].
    pub fn overrun(&mut self) {
        self.requests.netlink.overrun();
    }

    /// Reports that the peer cannot be written to; see [`netlink::Client::peer_lost`].
    pub fn peer_lost(&mut self) {
        self.requests.netlink.peer_lost();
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

    pub(super) fn list(&mut self, device: Option<FabricId>, with_usage: bool) -> JobId {
        let first = device.map_or(Request::Devices, Request::DeviceProperties);
        self.start(State::Ports(ListPorts::new(with_usage)), first)
    }

    pub(super) fn report(&mut self, port: PortId, wait: bool) -> JobId {
        let (state, first) = ReadReport::start(port, wait);
        self.start(State::Report(state), first)
    }

    fn next_job(&mut self) -> JobId {
        self.last_job += 1;
        JobId(self.last_job)
    }

    fn start(&mut self, state: State, first: Request) -> JobId {
        let job = self.next_job();
        self.jobs.insert(job, state);
        self.requests.send(job, 0, first);
        job
    }

    fn change(&mut self, steps: Vec<Request>) -> JobId {
        let (state, first) = Change::start(steps);
        self.start(State::Change(state), first)
    }

    fn deliver(&mut self, answer: Answer, now: Time) {
        let (job, requests) = (answer.job, &mut self.requests);
        let end = match self.jobs.get_mut(&job) {
            None => {
                self.dropped_orphaned += 1;
                None
            }
            Some(State::Single) => Some(Event::Reply { job, result: answer.result }),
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
