//! A blocking client for the Xe Link driver.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::Path;
use std::time::Duration;

use accelwire_core::iaf::client::{
    Call, Client, Config, Event, Job, JobId, Link, Listing, Port, PortReport, Sample, Stats,
};
use accelwire_core::iaf::health;
use accelwire_core::iaf::wire::{
    Counters, Device, DeviceProperties, FabricId, Generation, PortId, PortProperties, PortStatus,
    Reply, Request, SubdeviceId, SubdeviceProperties,
};
use accelwire_os::Wake;

use crate::driver::Driver;
use crate::{Error, Socket, sysfs};

/// A client for the Xe Link driver, or for its emulator.
///
/// Each request waits for at most the `request_timeout` of its [`Config`], and each routing sweep
/// for `sweep_timeout`. It carries on by itself after the driver is reloaded. To do the same without
/// waiting, [`submit`](Self::submit) the [`Call`] of the same name.
///
/// ```no_run
/// let mut fabric = accelwire_netlink::Fabric::open()?;
/// for port in fabric.list_ports(None)?.ports {
///     println!("{} is {:?} at {:?}", port.id, port.status.health, port.properties.rx_speed());
/// }
/// # Ok::<(), accelwire_netlink::Error>(())
/// ```
#[derive(Debug)]
pub struct Fabric {
    driver: Driver<Client>,
    /// The ends of submitted jobs that came while a call waited for its own.
    held: VecDeque<Event>,
}

impl Fabric {
    /// A client for the kernel's driver, with the default settings. The first call looks it up.
    pub fn open() -> Result<Self, Error> {
        Self::new(Socket::kernel()?, Client::new(Config::default()))
    }

    /// A client for the emulator that has this `NETLINK_USERSOCK` port id; see
    /// [`Server`](crate::Server).
    pub fn open_usersock(port_id: u32) -> Result<Self, Error> {
        Self::new(Socket::connect_usersock(port_id)?, Client::new(Config::default()))
    }

    /// Joins a socket and a machine. It fails if the machine's window cannot fit the socket.
    pub fn new(socket: Socket, machine: Client) -> Result<Self, Error> {
        let window_bytes = machine.config().netlink.max_window_bytes;
        Ok(Self { driver: Driver::new(socket, machine, window_bytes)?, held: VecDeque::new() })
    }

    /// Any of the twenty commands, in any of its forms.
    pub fn request(&mut self, request: Request) -> Result<Reply, Error> {
        self.call(Call::request(request))
    }

    /// The connected ports of one device, or with `None` of all; see [`Client::list_ports`].
    pub fn list_ports(&mut self, device: Option<FabricId>) -> Result<Listing, Error> {
        self.call(Call::list_ports(device))
    }

    /// The connected ports of the GPU that has this PCI directory in sysfs.
    #[doc(alias = "getPorts")]
    pub fn list_ports_at(&mut self, pci_path: impl AsRef<Path>) -> Result<Listing, Error> {
        self.list_ports(Some(sysfs::Device::find(pci_path)?.fabric_id()?))
    }

    /// The listing that [`health`] judges; see [`Call::read_health`].
    pub fn read_health(&mut self, device: Option<FabricId>) -> Result<Listing, Error> {
        self.call(Call::read_health(device))
    }

    /// All that keeps this node from being fit for a job; see [`health::faults`]. An error, such as
    /// a missing driver, makes it unfit too.
    pub fn check(&mut self, expected_ports: Option<usize>) -> Result<Vec<health::Fault>, Error> {
        Ok(health::faults(&self.read_health(None)?, expected_ports))
    }

    /// The far end of each of these ports' links; see [`Client::links`].
    pub fn links(&mut self, ports: &[Port]) -> Result<Vec<Link>, Error> {
        self.call(Call::links(ports))
    }

    /// The byte counters of any number of ports; see [`Client::throughput`]. The samples' times
    /// can be compared with others from this `Fabric`.
    #[doc(alias = "getMultiPortThroughPut")]
    pub fn throughput(&mut self, ports: &[PortId]) -> Result<Vec<Sample>, Error> {
        self.call(Call::throughput(ports))
    }

    /// Puts a port into service and waits for routing; see [`Client::bring_up`]. Whether its link
    /// then works is for [`wait_for_link`](Self::wait_for_link) to say.
    pub fn bring_up(&mut self, port: PortId) -> Result<(), Error> {
        self.call(Call::bring_up(port))
    }

    /// Takes a port out of service and waits for routing; see [`Client::take_down`].
    pub fn take_down(&mut self, port: PortId) -> Result<(), Error> {
        self.call(Call::take_down(port))
    }

    /// Asks for a routing sweep and waits for it; see [`Client::sweep`].
    pub fn sweep(&mut self) -> Result<(), Error> {
        self.call(Call::sweep())
    }

    /// A port's switches, health and routing, as after a change that failed halfway.
    pub fn port_report(&mut self, port: PortId) -> Result<PortReport, Error> {
        self.call(Call::port_report(port))
    }

    /// Waits until a port that was brought up has finished training; see [`Call::wait_for_link`].
    pub fn wait_for_link(&mut self, port: PortId) -> Result<PortReport, Error> {
        self.call(Call::wait_for_link(port))
    }

    /// Every device, ready or not.
    #[doc(alias = "deviceEnum")]
    pub fn devices(&mut self) -> Result<Vec<Device>, Error> {
        self.call(Call::devices())
    }

    /// Describes a device.
    #[doc(alias = "fabricDeviceProperties")]
    pub fn device_properties(&mut self, id: FabricId) -> Result<DeviceProperties, Error> {
        self.call(Call::device_properties(id))
    }

    /// Describes a subdevice.
    #[doc(alias = "subdevicePropertiesGet")]
    pub fn subdevice_properties(&mut self, id: SubdeviceId) -> Result<SubdeviceProperties, Error> {
        self.call(Call::subdevice_properties(id))
    }

    /// Describes a port's link.
    #[doc(alias = "fportProperties")]
    pub fn port_properties(&mut self, port: PortId) -> Result<PortProperties, Error> {
        self.call(Call::port_properties(port))
    }

    /// A port's health.
    #[doc(alias = "fPortStatusQuery")]
    pub fn port_status(&mut self, port: PortId) -> Result<PortStatus, Error> {
        self.call(Call::port_status(port))
    }

    /// What a port has carried so far.
    #[doc(alias = "getThroughput")]
    pub fn port_counters(&mut self, port: PortId) -> Result<Counters, Error> {
        self.call(Call::port_counters(port))
    }

    /// Whether a port is enabled.
    #[doc(alias = "portStateQuery")]
    pub fn is_enabled(&mut self, port: PortId) -> Result<bool, Error> {
        self.call(Call::is_enabled(port))
    }

    /// Enables or disables a port at once, whatever routing sends over it.
    #[doc(alias = "portEnable", alias = "portDisable")]
    pub fn set_enabled(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        self.call(Call::set_enabled(port, on))
    }

    /// Allows or forbids routing over a port, from the next sweep on.
    #[doc(alias = "portUsageEnable", alias = "portUsageDisable")]
    pub fn set_usage(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        self.call(Call::set_usage(port, on))
    }

    /// Whether a port's light is blinking.
    #[doc(alias = "portBeaconStateQuery")]
    pub fn is_beaconing(&mut self, port: PortId) -> Result<bool, Error> {
        self.call(Call::is_beaconing(port))
    }

    /// Starts or stops the blinking of a port's light.
    #[doc(alias = "portBeaconEnable", alias = "portBeaconDisable")]
    pub fn set_beacon(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        self.call(Call::set_beacon(port, on))
    }

    /// Asks for a routing sweep without waiting for it.
    #[doc(alias = "remRequest")]
    pub fn request_sweep(&mut self) -> Result<(), Error> {
        self.call(Call::request_sweep())
    }

    /// The count of routing sweeps.
    #[doc(alias = "routingGenQuery")]
    pub fn generation(&mut self) -> Result<Generation, Error> {
        self.call(Call::generation())
    }

    /// Starts a job, which the next waiting call sends. [`next_event`](Self::next_event) gives its
    /// end, and [`Job::result`] reads that.
    pub fn submit<T>(&mut self, call: Call<T>) -> Job<T> {
        self.driver.machine_mut().submit(call)
    }

    /// Gives a submitted job up, so that it has no event; see [`Client::cancel`].
    pub fn cancel(&mut self, job: JobId) {
        self.driver.machine_mut().cancel(job);
        self.held.retain(|event| event.job() != job);
    }

    /// Waits for the end of a submitted job. `None` if `timeout` passes, or none is unfinished. A
    /// zero timeout never sleeps.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        match self.held.pop_front() {
            None => self.run(timeout),
            held => Ok(held),
        }
    }

    /// For an event loop: when to call `next_event` even if the socket has not become readable.
    pub fn next_wake(&self) -> Wake {
        if self.held.is_empty() {
            self.driver.next_wake()
        } else {
            Wake::new(false, Some(Duration::ZERO))
        }
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.driver.machine().stats()
    }

    /// Gives the socket and the machine back.
    pub fn into_parts(self) -> (Socket, Client) {
        self.driver.into_parts()
    }

    fn call<T>(&mut self, call: Call<T>) -> Result<T, Error> {
        let job = self.submit(call);
        loop {
            match self.run(None).inspect_err(|_| self.cancel(job.id()))? {
                Some(event) if event.job() == job.id() => return Ok(job.result(event)?),
                other => self.held.extend(other),
            }
        }
    }

    fn run(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        let event = self.driver.next_event(self.driver.deadline(timeout), false);
        self.driver.log_drops(self.stats().netlink);
        Ok(event?)
    }
}

impl AsFd for Fabric {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.socket.as_fd()
    }
}

impl AsRawFd for Fabric {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
