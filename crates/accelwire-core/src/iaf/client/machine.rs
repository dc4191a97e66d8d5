//! The client: it starts jobs and hands each answer to its job.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec;
use alloc::vec::Vec;

use super::change::{Change, Next};
use super::exchanges::{Answer, Exchanges};
use super::links::FindLinks;
use super::listing::ListPorts;
use super::throughput::ReadThroughput;
use super::{Config, Event, JobId, Port, Stats, Step};
use crate::Time;
use crate::iaf::wire::{FabricId, PortId, PortSet, Request};
use crate::netlink::client as netlink;

/// A client for the Xe Link driver on one socket. See the [module](super) for how to drive it.
#[derive(Debug)]
pub struct Client {
    config: Config,
    exchanges: Exchanges,
    jobs: BTreeMap<JobId, Job>,
    /// The jobs that wait for a sweep, and when each asks about it again.
    sleepers: BTreeSet<(Time, JobId)>,
    events: VecDeque<Event>,
    last_job: u64,
    dropped_orphaned: u64,
}

#[derive(Debug)]
enum Job {
    Single,
    Ports(ListPorts),
    Links(FindLinks),
    Throughput(ReadThroughput),
    Change(Change),
}

impl Client {
    /// A client that looks the driver up before its first request.
    pub fn new(config: Config) -> Self {
        Self {
            exchanges: Exchanges::new(&config),
            jobs: BTreeMap::new(),
            sleepers: BTreeSet::new(),
            events: VecDeque::new(),
            last_job: 0,
            dropped_orphaned: 0,
            config,
        }
    }

    /// Sends one command. Ends with [`Event::Reply`].
    pub fn request(&mut self, request: Request) -> JobId {
        self.start(Job::Single, request)
    }

    /// Reads the health and link of each connected port of one device, or with `None` of all.
    /// It takes one request, and two for each subdevice. Ends with [`Event::Ports`].
    pub fn list_ports(&mut self, device: Option<FabricId>) -> JobId {
        let first = device.map_or(Request::Devices, Request::DeviceProperties);
        self.start(Job::Ports(ListPorts::default()), first)
    }

    /// Names the far end of each of these ports' links. Ends with [`Event::Links`].
    pub fn links(&mut self, ports: &[Port]) -> JobId {
        self.start(Job::Links(FindLinks::new(ports)), Request::Devices)
    }

    /// Reads the byte counters of any number of ports, in as few requests as the driver allows.
    /// A port that fails does not hide the others. Ends with [`Event::Throughput`].
    pub fn throughput(&mut self, ports: &[PortId]) -> JobId {
        let job = self.next_job();
        if ports.is_empty() {
            self.events.push_back(Event::Throughput { job, result: Ok(Vec::new()) });
        } else {
            let chunk = self.config.max_ports_per_request.max(1);
            let state = ReadThroughput::start(job, ports, chunk, &mut self.exchanges);
            self.jobs.insert(job, Job::Throughput(state));
        }
        job
    }

    /// Enables a port and then allows routing over it, with a routing sweep after each step.
    /// Ends with [`Event::Routed`]. The link may still be training then.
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

    /// Reports `ENOBUFS`; see [`netlink::Client::overrun`].
    pub fn overrun(&mut self) {
        self.exchanges.netlink.overrun();
    }

    /// Reports that the peer cannot be written to; see [`netlink::Client::peer_lost`].
    pub fn peer_lost(&mut self) {
        self.exchanges.netlink.peer_lost();
    }

    /// The settings that this was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The counters.
    pub fn stats(&self) -> Stats {
        let Exchanges { netlink, refusals, .. } = &self.exchanges;
        let dropped_orphaned = self.dropped_orphaned;
        Stats { netlink: netlink.stats(), refusals: *refusals, dropped_orphaned }
    }

    /// Does the work that is due, and says what the caller should do next.
    pub fn poll(&mut self, now: Time) -> Step {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Step::Event(event);
            }
            while let Some(&(_, job)) = self.sleepers.first().filter(|(time, _)| *time <= now) {
                self.sleepers.pop_first();
                self.exchanges.send(job, 0, Request::Generation);
            }
            match self.exchanges.netlink.poll(now) {
                netlink::Step::Event(event) => {
                    if let Some(answer) = self.exchanges.receive(event) {
                        self.deliver(answer, now);
                    }
                }
                netlink::Step::Write => return Step::Write,
                netlink::Step::Wait(deadline) => {
                    let wake = self.sleepers.first().map(|(time, _)| *time);
                    return Step::Wait(deadline.into_iter().chain(wake).min());
                }
            }
        }
    }

    /// Where the next datagram goes. `None` until `poll` has used up the last.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.exchanges.netlink.read_buf()
    }

    /// Reports a datagram of `n` bytes; see [`netlink::Client::read_done`].
    pub fn read_done(&mut self, n: usize) {
        self.exchanges.netlink.read_done(n);
    }

    /// The datagram to write next, or nothing.
    pub fn write_buf(&self) -> &[u8] {
        self.exchanges.netlink.write_buf()
    }

    /// Reports that the datagram was written.
    pub fn write_done(&mut self, n: usize) {
        self.exchanges.netlink.write_done(n);
    }

    fn next_job(&mut self) -> JobId {
        self.last_job += 1;
        JobId(self.last_job)
    }

    fn start(&mut self, state: Job, first: Request) -> JobId {
        let job = self.next_job();
        self.jobs.insert(job, state);
        self.exchanges.send(job, 0, first);
        job
    }

    fn change(&mut self, steps: Vec<Request>) -> JobId {
        let (state, first) = Change::start(steps);
        self.start(Job::Change(state), first)
    }

    fn deliver(&mut self, answer: Answer, now: Time) {
        let (job, exchanges) = (answer.job, &mut self.exchanges);
        let end = match self.jobs.get_mut(&job) {
            None => {
                self.dropped_orphaned += 1;
                None
            }
            Some(Job::Single) => Some(Event::Reply { job, result: answer.result }),
            Some(Job::Ports(state)) => state
                .answer(answer, exchanges)
                .transpose()
                .map(|result| Event::Ports { job, result }),
            Some(Job::Links(state)) => state
                .answer(answer, exchanges)
                .transpose()
                .map(|result| Event::Links { job, result }),
            Some(Job::Throughput(state)) => state
                .answer(answer, now, exchanges)
                .transpose()
                .map(|result| Event::Throughput { job, result }),
            Some(Job::Change(state)) => {
                let next = answer.result.map(|r| state.answer(r, now, self.config.sweep_timeout));
                self.continue_change(job, next.unwrap_or_else(|e| Next::Finish(Err(e))), now)
            }
        };
        if let Some(event) = end {
            self.jobs.remove(&job);
            self.events.push_back(event);
        }
    }

    fn continue_change(&mut self, job: JobId, next: Next, now: Time) -> Option<Event> {
        match next {
            Next::Send(request) => self.exchanges.send(job, 0, request),
            Next::AskBy(deadline) => {
                self.sleepers.insert((deadline.min(now + self.config.sweep_interval), job));
            }
            Next::Finish(result) => return Some(Event::Routed { job, result }),
        }
        None
    }
}
