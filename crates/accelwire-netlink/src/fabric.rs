//! A blocking client for the Xe Link driver.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use accelwire_core::iaf::client::{Client, Config, Event, Link, Listing, Port, Sample, Stats};
use accelwire_core::iaf::wire::{
    Counters, Device, DeviceProperties, FabricId, Generation, PortId, PortProperties, PortSet,
    PortStatus, Ports, Reply, Request, SubdeviceId, SubdeviceProperties,
};

use crate::driver::Driver;
use crate::{Error, Socket, sysfs};

/// A client for the Xe Link driver, or for its emulator.
///
/// Each request waits for at most the `request_timeout` of its [`Config`], and each routing sweep
/// for `sweep_timeout`. It carries on by itself after the driver is reloaded.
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
}

/// Runs a job to the event that the machine documents as its end.
macro_rules! finish {
    ($fabric:ident.$command:ident($($argument:expr)?), $event:ident) => {{
        let job = $fabric.driver.machine.$command($($argument)?);
        loop {
            match $fabric.driver.next_event(None)? {
                Some(Event::$event { job: ended, result, .. }) if ended == job => break Ok(result?),
                other => log::debug!("dropped the end of an earlier job: {other:?}"),
            }
        }
    }};
}

/// Makes a request and unwraps its reply, which the decoder has checked against it.
macro_rules! ask {
    ($fabric:ident, $request:expr, $reply:ident) => {
        match $fabric.request($request)? {
            Reply::$reply(data) => data,
            other => unreachable!("{other:?} was decoded for another request"),
        }
    };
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
        Ok(Self { driver: Driver::new(socket, machine, window_bytes)? })
    }

    /// Any of the twenty commands, in any of its forms.
    pub fn request(&mut self, request: Request) -> Result<Reply, Error> {
        finish!(self.request(request), Reply)
    }

    /// The connected ports of one device, or with `None` of all; see [`Client::list_ports`].
    pub fn list_ports(&mut self, device: Option<FabricId>) -> Result<Listing, Error> {
        finish!(self.list_ports(device), Ports)
    }

    /// The connected ports of the GPU that has this PCI directory in sysfs.
    #[doc(alias = "getPorts")]
    pub fn list_ports_at(&mut self, pci_path: impl AsRef<Path>) -> Result<Listing, Error> {
        self.list_ports(Some(sysfs::Device::find(pci_path)?.fabric_id()?))
    }

    /// The far end of each of these ports' links; see [`Client::links`].
    pub fn links(&mut self, ports: &[Port]) -> Result<Vec<Link>, Error> {
        finish!(self.links(ports), Links)
    }

    /// The byte counters of any number of ports; see [`Client::throughput`]. The samples' times
    /// can be compared with others from this `Fabric`.
    #[doc(alias = "getMultiPortThroughPut")]
    pub fn throughput(&mut self, ports: &[PortId]) -> Result<Vec<Sample>, Error> {
        finish!(self.throughput(ports), Throughput)
    }

    /// Puts a port into service and waits for routing; see [`Client::bring_up`].
    pub fn bring_up(&mut self, port: PortId) -> Result<(), Error> {
        finish!(self.bring_up(port), Routed)
    }

    /// Takes a port out of service and waits for routing; see [`Client::take_down`].
    pub fn take_down(&mut self, port: PortId) -> Result<(), Error> {
        finish!(self.take_down(port), Routed)
    }

    /// Asks for a routing sweep and waits for it; see [`Client::sweep`].
    pub fn sweep(&mut self) -> Result<(), Error> {
        finish!(self.sweep(), Routed)
    }

    /// Every device, ready or not.
    #[doc(alias = "deviceEnum")]
    pub fn devices(&mut self) -> Result<Vec<Device>, Error> {
        Ok(ask!(self, Request::Devices, Devices))
    }

    /// Describes a device.
    #[doc(alias = "fabricDeviceProperties")]
    pub fn device_properties(&mut self, id: FabricId) -> Result<DeviceProperties, Error> {
        Ok(ask!(self, Request::DeviceProperties(id), DeviceProperties))
    }

    /// Describes a subdevice.
    #[doc(alias = "subdevicePropertiesGet")]
    pub fn subdevice_properties(&mut self, id: SubdeviceId) -> Result<SubdeviceProperties, Error> {
        Ok(ask!(self, Request::SubdeviceProperties(id), SubdeviceProperties))
    }

    /// Describes a port's link.
    #[doc(alias = "fportProperties")]
    pub fn port_properties(&mut self, port: PortId) -> Result<PortProperties, Error> {
        Ok(ask!(self, about(port, Request::PortProperties), PortProperties).remove(0))
    }

    /// A port's health.
    #[doc(alias = "fPortStatusQuery")]
    pub fn port_status(&mut self, port: PortId) -> Result<PortStatus, Error> {
        Ok(ask!(self, about(port, Request::Status), Status)[0])
    }

    /// What a port has carried so far.
    #[doc(alias = "getThroughput")]
    pub fn port_counters(&mut self, port: PortId) -> Result<Counters, Error> {
        Ok(ask!(self, Request::Counters(port), Counters))
    }

    /// Whether a port is enabled.
    #[doc(alias = "portStateQuery")]
    pub fn is_enabled(&mut self, port: PortId) -> Result<bool, Error> {
        Ok(ask!(self, about(port, Request::Enabled), States)[0].on)
    }

    /// Enables or disables a port at once, whatever routing sends over it.
    #[doc(alias = "portEnable", alias = "portDisable")]
    pub fn set_enabled(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        let request = if on { Request::Enable } else { Request::Disable };
        self.request(request(port.subdevice_id(), PortSet::one(port.number))).map(drop)
    }

    /// Allows or forbids routing over a port, from the next sweep on.
    #[doc(alias = "portUsageEnable", alias = "portUsageDisable")]
    pub fn set_usage(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        let request = if on { Request::UsageEnable } else { Request::UsageDisable };
        self.request(request(port.subdevice_id(), PortSet::one(port.number))).map(drop)
    }

    /// Whether a port's light is blinking.
    #[doc(alias = "portBeaconStateQuery")]
    pub fn is_beaconing(&mut self, port: PortId) -> Result<bool, Error> {
        Ok(ask!(self, about(port, Request::Beacon), States)[0].on)
    }

    /// Starts or stops the blinking of a port's light.
    #[doc(alias = "portBeaconEnable", alias = "portBeaconDisable")]
    pub fn set_beacon(&mut self, port: PortId, on: bool) -> Result<(), Error> {
        let request = if on { Request::BeaconEnable } else { Request::BeaconDisable };
        self.request(about(port, request)).map(drop)
    }

    /// Asks for a routing sweep without waiting for it.
    #[doc(alias = "remRequest")]
    pub fn request_sweep(&mut self) -> Result<(), Error> {
        self.request(Request::Sweep).map(drop)
    }

    /// The count of routing sweeps.
    #[doc(alias = "routingGenQuery")]
    pub fn generation(&mut self) -> Result<Generation, Error> {
        Ok(ask!(self, Request::Generation, Generation))
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// Gives the socket and the machine back.
    pub fn into_parts(self) -> (Socket, Client) {
        (self.driver.socket, self.driver.machine)
    }
}

impl AsFd for Fabric {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.socket.as_fd()
    }
}

fn about(port: PortId, request: fn(SubdeviceId, Ports) -> Request) -> Request {
    request(port.subdevice_id(), Ports::one(port.number))
}
