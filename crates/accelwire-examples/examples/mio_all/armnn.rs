//! A device reports inferences over a Unix socket, and a host times them.

use accelwire_core::armnn::device::{self, Device, Layer};
use accelwire_core::armnn::host::{self, Host};
use accelwire_core::armnn::timeline::Timeline;
use anyhow::Result;
use mio::net::UnixStream;

use crate::reactor::Reactor;
use crate::{Pair, Task};

/// More than a socket holds, so that writes block.
const INFERENCES: u64 = 2000;

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let (near, far) = UnixStream::pair()?;
    let device = Device::new(Default::default(), Default::default(), Default::default())?;
    let application = Application { device, socket: Some(reactor.watch(near)?) };
    let profiler = Profiler {
        host: Host::new(Default::default()),
        timeline: Timeline::new(accelwire_os::random_key(), Default::default()),
        socket: Some(reactor.watch(far)?),
        inferences: 0,
    };
    Ok([Box::new(application), Box::new(profiler)])
}

struct Application {
    device: Device,
    socket: Option<UnixStream>,
}

impl Task for Application {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        let (device, Some(socket)) = (&mut self.device, &mut self.socket) else { return Ok(true) };
        loop {
            match device.poll(reactor.now()) {
                device::Step::Event(device::Event::Acknowledged) => report(device)?,
                // With one channel, the write below serves for `Write` too.
                device::Step::Event(_) | device::Step::Write => {}
                device::Step::Wait(deadline) => break reactor.wake_by(deadline),
                device::Step::Close(result) => {
                    self.socket = None;
                    return Ok(result.map(|()| true)?);
                }
            }
        }
        reactor.stream(device, (), &*socket);
        Ok(false)
    }
}

fn report(device: &mut Device) -> Result<()> {
    let layer = device.new_guid();
    let network = device.load_network(vec![Layer::new(layer, "blur", "Rust")], 1, 0)?;
    for start in (0..INFERENCES).map(|n| n * 1000) {
        device.report_inference(network, 1, start..start + 900, &[(layer, start..start + 800)])?;
    }
    device.shutdown();
    Ok(())
}

struct Profiler {
    host: Host,
    timeline: Timeline,
    socket: Option<UnixStream>,
    inferences: usize,
}

impl Task for Profiler {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        let (host, Some(socket)) = (&mut self.host, &mut self.socket) else { return Ok(true) };
        loop {
            match host.poll(reactor.now()) {
                host::Step::Event(host::Event::Timeline { packet, .. }) => {
                    self.inferences += self.timeline.push(packet.records()).count();
                }
                host::Step::Event(_) | host::Step::Write => {}
                host::Step::Wait(deadline) => break reactor.wake_by(deadline),
                host::Step::Close(result) => {
                    println!("armnn: timed {} inferences", self.inferences);
                    self.socket = None;
                    return Ok(result.map(|()| true)?);
                }
            }
        }
        reactor.stream(host, (), &*socket);
        Ok(false)
    }
}
