//! A client for Intel's Xe Link driver.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use accelwire_core::iaf::client::{Call, Client, Config, Event, JobId, Listing, Sample, Stats};
use accelwire_core::iaf::health;
use accelwire_core::iaf::wire::{FabricId, PortId};

use super::{Error, Socket};
use crate::background::{Adapter, EVENTS_PER_TURN, Handle, Turn, Waiters};

/// A client for the Xe Link driver, or for its emulator. Any number of tasks can use it at once.
///
/// [`call`](Self::call) does everything: each method of the blocking `Fabric` has a [`Call`] of the
/// same name.
///
/// ```no_run
/// use accelwire_core::iaf::client::Call;
///
/// # async fn run() -> Result<(), accelwire_tokio::netlink::Error> {
/// let fabric = accelwire_tokio::netlink::Fabric::open()?;
/// for port in fabric.list_ports(None).await?.ports {
///     println!("{} has carried {:?}", port.id, fabric.call(Call::port_counters(port.id)).await?);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Fabric {
    handle: Handle<Jobs>,
}

#[derive(Debug)]
struct Jobs {
    fabric: accelwire_netlink::Fabric,
    /// tokio has timers of its own, so it watches the socket and not what `fabric` lends.
    socket: RawFd,
    /// Each job that a future waits for, and its end once that has come.
    awaited: BTreeMap<JobId, Option<Event>>,
    is_released: bool,
}

impl Fabric {
    /// A client for the kernel's driver, with the default settings. The first call looks it up.
    pub fn open() -> Result<Self, Error> {
        Self::new(Socket::kernel()?, Client::new(Config::default()))
    }

    /// A client for the emulator that has this `NETLINK_USERSOCK` port id.
    pub fn open_usersock(port_id: u32) -> Result<Self, Error> {
        Self::new(Socket::connect_usersock(port_id)?, Client::new(Config::default()))
    }

    /// Joins a socket and a machine. It fails if the machine's window cannot fit the socket.
    pub fn new(socket: Socket, machine: Client) -> Result<Self, Error> {
        let (socket, fabric) =
            (socket.as_raw_fd(), accelwire_netlink::Fabric::new(socket, machine)?);
        let jobs = Jobs { fabric, socket, awaited: BTreeMap::new(), is_released: false };
        Ok(Self { handle: Handle::spawn(jobs)? })
    }

    /// Runs a query or a change, within the timeouts of the machine's [`Config`].
    ///
    /// # Cancel safety
    ///
    /// Safe for a query. If the future is dropped, the job still runs to its end, so that no port is
    /// left half changed. Its result is discarded, and a failure is logged.
    pub async fn call<T>(&self, call: Call<T>) -> Result<T, Error> {
        let job = self.handle.command_now(|jobs| {
            let job = jobs.fabric.submit(call);
            jobs.awaited.insert(job.id(), None);
            job
        });
        let id = job.id();
        let take = |jobs: &mut Jobs| {
            jobs.awaited.get(&id)?.as_ref()?;
            jobs.awaited.remove(&id)?
        };
        Ok(job.result(self.handle.until(id, take).await?)?)
    }

    /// The connected ports of one device, or with `None` of all: [`Call::list_ports`].
    ///
    /// # Cancel safety
    ///
    /// Safe: it only reads.
    pub async fn list_ports(&self, device: Option<FabricId>) -> Result<Listing, Error> {
        self.call(Call::list_ports(device)).await
    }

    /// What makes this node unfit for a job, which is nothing if it is fit: [`health::faults`].
    ///
    /// # Cancel safety
    ///
    /// Safe: it only reads.
    pub async fn check(&self, expected_ports: Option<usize>) -> Result<Vec<health::Fault>, Error> {
        Ok(health::faults(&self.call(Call::read_health(None)).await?, expected_ports))
    }

    /// The byte counters of any number of ports: [`Call::throughput`].
    ///
    /// # Cancel safety
    ///
    /// Safe: it only reads.
    pub async fn throughput(&self, ports: &[PortId]) -> Result<Vec<Sample>, Error> {
        self.call(Call::throughput(ports)).await
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.handle.access(|jobs| jobs.fabric.stats())
    }
}

impl Adapter for Jobs {
    type Topic = JobId;

    fn turn(&mut self, waiters: &mut Waiters<JobId>) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            match self.fabric.next_event(Some(Duration::ZERO)) {
                Ok(None) if self.is_released && self.fabric.next_wake().timeout.is_none() => {
                    return Turn::Done;
                }
                Ok(None) => return Turn::Wait(self.fabric.next_wake()),
                Ok(Some(event)) => {
                    waiters.wake(event.job());
                    match self.awaited.get_mut(&event.job()) {
                        Some(end) => *end = Some(event),
                        None => log_if_failed(&event),
                    }
                }
                // The machine has failed whatever was under way, so the futures hear of it.
                Err(error) => log::warn!("Xe Link: {error:?}"),
            }
        }
        Turn::Again
    }

    fn abandon(&mut self, job: JobId) {
        self.awaited.remove(&job).flatten().inspect(log_if_failed);
    }

    fn release(&mut self) {
        self.is_released = true;
    }
}

fn log_if_failed(end: &Event) {
    if let Some(error) = end.error() {
        log::warn!("Xe Link {:?} failed after its future was dropped: {error}", end.job());
    }
}

impl AsRawFd for Jobs {
    fn as_raw_fd(&self) -> RawFd {
        self.socket
    }
}
