//! Jobs with the type of their result, for adapters and for loops that run many at once.

use alloc::vec::Vec;

#[cfg(doc)]
use super::Client;
use super::{Error, Event, JobId, Link, Listing, Port, PortReport, Sample};
use crate::iaf::wire::{
    Counters, Device, DeviceProperties, FabricId, Generation, PortId, PortProperties, PortSet,
    PortStatus, Ports, Reply, Request, SubdeviceId, SubdeviceProperties,
};

/// Something to ask of the driver, which results in a `T`. [`Client::submit`] starts it.
///
/// ```
/// use accelwire_core::iaf::client::Call;
/// use accelwire_core::iaf::device::Topology;
///
/// # let mut pair = accelwire_testkit::iaf::Pair::new(Topology::mesh(3));
/// # let client = &mut pair.client;
/// let job = client.submit(Call::devices());
/// // Drive the client until it gives the event of `job.id()`.
/// # let event = pair.next_event().unwrap();
/// assert_eq!(job.result(event)?.len(), 3);
/// # Ok::<(), accelwire_core::iaf::client::Error>(())
/// ```
#[must_use = "a call does nothing until it is submitted"]
#[derive(derive_more::Debug)]
pub struct Call<T> {
    pub(super) command: Command,
    #[debug(skip)]
    pub(super) read: Read<T>,
}

/// A [`Call`] that has been started.
#[derive(derive_more::Debug)]
pub struct Job<T> {
    pub(super) id: JobId,
    #[debug(skip)]
    pub(super) read: Read<T>,
}

/// Takes the result out of the event that ends a job. The decoder has checked each reply against
/// its request, so `None` means that the event is another job's.
type Read<T> = fn(Event) -> Option<Result<T, Error>>;

#[derive(Clone, Debug)]
pub(super) enum Command {
    Request(Request),
    ListPorts {
        device: Option<FabricId>,
        with_usage: bool,
    },
    Links(Vec<Port>),
    Throughput(Vec<PortId>),
    /// Steps that are each followed by a routing sweep. With none, it is one sweep.
    Change(Vec<Request>),
    Report {
        port: PortId,
        wait: bool,
    },
}

impl<T> Job<T> {
    /// What [`Event::job`] gives for the event that ends it.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The result in the event that ends this job.
    ///
    /// # Panics
    ///
    /// If the event ends another job.
    #[track_caller]
    pub fn result(&self, event: Event) -> Result<T, Error> {
        let result = Some(event).filter(|event| event.job() == self.id).and_then(self.read);
        result.expect("`Job::result` was given the event of another job")
    }
}

/// A call that ends with this event.
macro_rules! job {
    ($command:expr, $event:ident) => {
        Call {
            command: $command,
            read: |event| {
                if let Event::$event { result, .. } = event { Some(result) } else { None }
            },
        }
    };
}

/// A call of one request, which gives a part of its reply.
macro_rules! query {
    ($request:expr, $reply:pat => $value:expr) => {
        Call {
            command: Command::Request($request),
            read: |event| match event {
                Event::Reply { result: Ok($reply), .. } => Some(Ok($value)),
                Event::Reply { result: Err(error), .. } => Some(Err(error)),
                _ => None,
            },
        }
    };
}

/// Each is named as the method of `accelwire_netlink::Fabric` that waits for it.
impl Call<()> {
    /// Any of the twenty commands, in any of its forms.
    pub fn request(request: Request) -> Call<Reply> {
        job!(Command::Request(request), Reply)
    }

    /// Reads the health and link of each connected port of one device, or with `None` of all. It
    /// takes one request, and two for each subdevice.
    pub fn list_ports(device: Option<FabricId>) -> Call<Listing> {
        job!(Command::ListPorts { device, with_usage: false }, Ports)
    }

    /// Like [`list_ports`](Self::list_ports), with one more request for each subdevice, for
    /// [`Port::usage`]. It shows a port that the next sweep will take out of routing, so it is the
    /// listing to give to [`health`](crate::iaf::health).
    pub fn read_health(device: Option<FabricId>) -> Call<Listing> {
        job!(Command::ListPorts { device, with_usage: true }, Ports)
    }

    /// Names the far end of each of these ports' links.
    pub fn links(ports: &[Port]) -> Call<Vec<Link>> {
        job!(Command::Links(ports.into()), Links)
    }

    /// Reads the byte counters of any number of ports, in as few requests as the driver allows. A
    /// port that fails does not hide the others. Samples' times compare within one client.
    pub fn throughput(ports: &[PortId]) -> Call<Vec<Sample>> {
        job!(Command::Throughput(ports.into()), Throughput)
    }

    /// Enables a port and then allows routing over it, with a routing sweep after each step. The
    /// link may still be training then, or have failed: [`wait_for_link`](Self::wait_for_link) tells.
    pub fn bring_up(port: PortId) -> Call<()> {
        job!(change(port, &[Request::Enable, Request::UsageEnable]), Routed)
    }

    /// Moves traffic off a port, disables it, and allows its use again for when it is next enabled,
    /// with a routing sweep after each step.
    ///
    /// A failure halfway leaves the port unused by routing. Either job can be run from there.
    pub fn take_down(port: PortId) -> Call<()> {
        job!(change(port, &[Request::UsageDisable, Request::Disable, Request::UsageEnable]), Routed)
    }

    /// Asks for a routing sweep, and waits for one that began after this call to succeed.
    pub fn sweep() -> Call<()> {
        job!(Command::Change(Vec::new()), Routed)
    }

    /// A port's switches, health and routing, as after a change that failed halfway.
    pub fn port_report(port: PortId) -> Call<PortReport> {
        job!(Command::Report { port, wait: false }, Report)
    }

    /// Like [`port_report`](Self::port_report), once a port that was brought up has finished
    /// training: it carries traffic, has failed or has no cable. After
    /// [`sweep_timeout`](super::Config::sweep_timeout) it reports the port as it is then.
    pub fn wait_for_link(port: PortId) -> Call<PortReport> {
        job!(Command::Report { port, wait: true }, Report)
    }

    /// Every device, ready or not.
    pub fn devices() -> Call<Vec<Device>> {
        query!(Request::Devices, Reply::Devices(devices) => devices)
    }

    /// Describes a device.
    pub fn device_properties(id: FabricId) -> Call<DeviceProperties> {
        query!(Request::DeviceProperties(id), Reply::DeviceProperties(device) => device)
    }

    /// Describes a subdevice.
    pub fn subdevice_properties(id: SubdeviceId) -> Call<SubdeviceProperties> {
        query!(Request::SubdeviceProperties(id), Reply::SubdeviceProperties(tile) => tile)
    }

    /// Describes a port's link.
    pub fn port_properties(port: PortId) -> Call<PortProperties> {
        query!(about(port, Request::PortProperties), Reply::PortProperties(mut all) => all.pop()?)
    }

    /// A port's health.
    pub fn port_status(port: PortId) -> Call<PortStatus> {
        query!(about(port, Request::Status), Reply::Status(all) => *all.first()?)
    }

    /// What a port has carried so far.
    pub fn port_counters(port: PortId) -> Call<Counters> {
        query!(Request::Counters(port), Reply::Counters(counters) => counters)
    }

    /// Whether a port is enabled.
    pub fn is_enabled(port: PortId) -> Call<bool> {
        query!(about(port, Request::Enabled), Reply::States(all) => all.first()?.on)
    }

    /// Enables or disables a port at once, whatever routing sends over it.
    pub fn set_enabled(port: PortId, on: bool) -> Call<()> {
        let request = if on { Request::Enable } else { Request::Disable };
        query!(request(port.subdevice_id(), PortSet::one(port.number)), _ => ())
    }

    /// Allows or forbids routing over a port, from the next sweep on.
    pub fn set_usage(port: PortId, on: bool) -> Call<()> {
        let request = if on { Request::UsageEnable } else { Request::UsageDisable };
        query!(request(port.subdevice_id(), PortSet::one(port.number)), _ => ())
    }

    /// Whether a port's light is blinking.
    pub fn is_beaconing(port: PortId) -> Call<bool> {
        query!(about(port, Request::Beacon), Reply::States(all) => all.first()?.on)
    }

    /// Starts or stops the blinking of a port's light.
    pub fn set_beacon(port: PortId, on: bool) -> Call<()> {
        let request = if on { Request::BeaconEnable } else { Request::BeaconDisable };
        query!(about(port, request), _ => ())
    }

    /// Asks for a routing sweep without waiting for it.
    pub fn request_sweep() -> Call<()> {
        query!(Request::Sweep, _ => ())
    }

    /// The count of routing sweeps.
    pub fn generation() -> Call<Generation> {
        query!(Request::Generation, Reply::Generation(generation) => generation)
    }
}

fn change(port: PortId, steps: &[fn(SubdeviceId, PortSet) -> Request]) -> Command {
    let (id, set) = (port.subdevice_id(), PortSet::one(port.number));
    Command::Change(steps.iter().map(|step| step(id, set)).collect())
}

pub(super) fn about(port: PortId, request: fn(SubdeviceId, Ports) -> Request) -> Request {
    request(port.subdevice_id(), Ports::one(port.number))
}
