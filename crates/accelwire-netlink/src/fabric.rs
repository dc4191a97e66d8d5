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
use accelwire_core::{iaf, netlink};
use accelwire_os::Wake;

use crate::driver::{Driver, Finishing};
use crate::{Error, Socket, sysfs};

/// A client for the Xe Link driver, or for its emulator.
///
/// Each request waits for at most the `request_timeout` of its [`Config`], and each routing sweep
/// for `sweep_timeout`. It carries on by itself after the driver is reloaded. To do the same without
/// waiting, [`submit`](Self::submit) the [`Call`] of the same name.
///
/// The descriptor that it lends is readable whenever [`next_event`](Self::next_event) has something
/// to give or to do. A drop finishes the submitted changes, for up to 30 s, and logs what fails.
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
    driver: Finishing<Client>,
}

/// A method for each [`Call`], with the names that Intel's `IafNlApi` has for it.
macro_rules! calls {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty $(as $($intel:literal)+)?;)+) => {$(
        #[doc = concat!("Waits for [`Call::", stringify!($name), "`].")]
        $($(#[doc(alias = $intel)])+)?
        pub fn $name(&mut self, $($argument: $kind),*) -> Result<$result, Error> {
            self.call(Call::$name($($argument),*))
        }
    )+};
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
        Ok(Self { driver: Driver::start(socket, machine, VecDeque::new(), window_bytes)? })
    }

    calls! {
        request(request: Request) -> Reply;
        list_ports(device: Option<FabricId>) -> Listing;
        read_health(device: Option<FabricId>) -> Listing;
        links(ports: &[Port]) -> Vec<Link>;
        throughput(ports: &[PortId]) -> Vec<Sample> as "getMultiPortThroughPut";
        bring_up(port: PortId) -> ();
        take_down(port: PortId) -> ();
        sweep() -> ();
        port_report(port: PortId) -> PortReport;
        wait_for_link(port: PortId) -> PortReport;
        devices() -> Vec<Device> as "deviceEnum";
        device_properties(id: FabricId) -> DeviceProperties as "fabricDeviceProperties";
        subdevice_properties(id: SubdeviceId) -> SubdeviceProperties as "subdevicePropertiesGet";
        port_properties(port: PortId) -> PortProperties as "fportProperties";
        port_status(port: PortId) -> PortStatus as "fPortStatusQuery";
        port_counters(port: PortId) -> Counters as "getThroughput";
        is_enabled(port: PortId) -> bool as "portStateQuery";
        set_enabled(port: PortId, on: bool) -> () as "portEnable" "portDisable";
        set_usage(port: PortId, on: bool) -> () as "portUsageEnable" "portUsageDisable";
        is_beaconing(port: PortId) -> bool as "portBeaconStateQuery";
        set_beacon(port: PortId, on: bool) -> () as "portBeaconEnable" "portBeaconDisable";
        request_sweep() -> () as "remRequest";
        generation() -> Generation as "routingGenQuery";
    }

    /// The connected ports of the GPU that has this PCI directory in sysfs.
    #[doc(alias = "getPorts")]
    pub fn list_ports_at(&mut self, pci_path: impl AsRef<Path>) -> Result<Listing, Error> {
        self.list_ports(Some(sysfs::Device::find(pci_path)?.fabric_id()?))
    }

    /// All that keeps this node from being fit for a job; see [`health::faults`]. An error, such as
    /// a missing driver, makes it unfit too.
    pub fn check(&mut self, expected_ports: Option<usize>) -> Result<Vec<health::Fault>, Error> {
        Ok(health::faults(&self.read_health(None)?, expected_ports))
    }

    /// Starts a job, which the next waiting call sends. [`next_event`](Self::next_event) gives its
    /// end, and [`Job::result`] reads that.
    pub fn submit<T>(&mut self, call: Call<T>) -> Job<T> {
        self.driver.machine_mut().submit(call)
    }

    /// Gives a submitted job up, so that it has no event; see [`Client::cancel`].
    pub fn cancel(&mut self, job: JobId) {
        self.driver.machine_mut().cancel(job);
        self.driver.held.retain(|event| event.job() != job);
    }

    /// Waits for the end of a submitted job. `None` if `timeout` passes, or none is unfinished. A
    /// zero timeout never sleeps.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        Ok(self.driver.next_event(timeout)?)
    }

    /// For a loop that watches the [`Socket`] itself: when to call `next_event` even if that has not
    /// become readable.
    pub fn next_wake(&self) -> Wake {
        self.driver.next_wake()
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.driver.machine().stats()
    }

    /// Gives the socket and the machine back.
    pub fn into_parts(self) -> (Socket, Client) {
        Driver::into_parts(self.driver)
    }

    fn call<T>(&mut self, call: Call<T>) -> Result<T, Error> {
        // Each call sets the results of submitted jobs aside, and nobody is taking them.
        if self.driver.held.len() >= self.driver.machine().config().netlink.max_requests {
            return Err(iaf::client::Error::from(netlink::client::Error::TooManyRequests).into());
        }
        let job = self.submit(call);
        let take =
            |event: Event| if event.job() == job.id() { Ok(event) } else { Err(Some(event)) };
        let end = self.driver.wait_for(take).inspect_err(|_| self.cancel(job.id()))?;
        Ok(job.result(end)?)
    }
}

impl AsFd for Fabric {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.lend()
    }
}

impl AsRawFd for Fabric {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
