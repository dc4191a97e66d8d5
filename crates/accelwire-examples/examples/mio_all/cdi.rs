//! A transmitter sends a frame once its fence has signalled, and a receiver takes it.

use std::collections::HashMap;
use std::net::{Shutdown, SocketAddr, SocketAddrV4};

use accelwire_core::Driven;
use accelwire_core::cdi::endpoint::{Channel, Config, Event, Receiver, Source, Step, Transmitter};
use accelwire_core::cdi::probe::Link;
use accelwire_fence::{Fence, Producer, all_signalled};
use anyhow::{Result, ensure};
use mio::net::{TcpListener, TcpStream, UdpSocket};

use crate::reactor::Reactor;
use crate::{Pair, Task, no_delay};

/// One 1080p frame.
const SIZE: usize = 5_184_000;

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let (near, far) = (Sockets::bind(reactor)?, Sockets::bind(reactor)?);
    let (fence, producer) = Fence::pair()?;
    let camera = Camera {
        machine: Transmitter::new(near.address, far.address, Config::default()),
        sockets: near,
        producer: Some(producer),
        fence: Some(reactor.watch(fence)?),
        done: false,
    };
    let machine = Receiver::new(far.address, Config::default());
    Ok([Box::new(camera), Box::new(Screen { machine, sockets: far, listeners: HashMap::new() })])
}

struct Camera {
    machine: Transmitter,
    sockets: Sockets,
    /// Stands for a GPU, and signals as the connection comes up.
    producer: Option<Producer>,
    fence: Option<Fence>,
    done: bool,
}

impl Task for Camera {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        if let Some(fence) = &self.fence
            && all_signalled(&[fence])?
        {
            println!("fence: signalled, so the frame may leave");
            self.fence = None;
            self.machine.send(Default::default(), vec![7; SIZE]);
        }
        loop {
            match self.machine.poll(reactor.now()) {
                Step::Event(Event::Up { .. }) => {
                    self.producer.take().map(Producer::signal).transpose()?;
                }
                Step::Event(Event::Sent { result, .. }) => self.done = result.map(|()| true)?,
                Step::Event(_) | Step::Write(_) => {}
                Step::Listen { .. } | Step::CloseOutput(_) => unreachable!("a receiver's steps"),
                Step::Dial { link, address } => {
                    let stream = no_delay(TcpStream::connect(address.into())?)?;
                    self.sockets.links.insert(link, reactor.watch(stream)?);
                }
                Step::Close(link) => _ = self.sockets.links.remove(&link),
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        self.sockets.transfer(&mut self.machine, reactor);
        Ok(self.done)
    }
}

struct Screen {
    machine: Receiver,
    sockets: Sockets,
    listeners: HashMap<Link, TcpListener>,
}

impl Task for Screen {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        loop {
            match self.machine.poll(reactor.now()) {
                Step::Event(Event::Payload { payload, .. }) => {
                    ensure!(payload.data == vec![7; SIZE], "the frame is damaged");
                    println!("cdi: a frame of {} bytes arrived", payload.data.len());
                }
                Step::Event(_) | Step::Write(_) | Step::Dial { .. } => {}
                Step::Listen { link, .. } => {
                    let listener = TcpListener::bind((*self.sockets.address.ip(), 0).into())?;
                    self.machine.listening(link, v4(listener.local_addr()?));
                    self.listeners.insert(link, reactor.watch(listener)?);
                }
                Step::CloseOutput(link) => _ = self.sockets.links[&link].shutdown(Shutdown::Write),
                Step::Close(link) => {
                    self.listeners.remove(&link);
                    self.sockets.links.remove(&link);
                }
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        for (link, listener) in std::mem::take(&mut self.listeners) {
            match reactor.ready(listener.accept()).transpose()? {
                Some((stream, from)) if self.machine.accept(link, *v4(from).ip()) => {
                    self.sockets.links.insert(link, reactor.watch(no_delay(stream)?)?);
                }
                _ => _ = self.listeners.insert(link, listener),
            }
        }
        self.sockets.transfer(&mut self.machine, reactor);
        Ok(self.machine.stats().payloads > 0)
    }
}

struct Sockets {
    address: SocketAddrV4,
    control: UdpSocket,
    links: HashMap<Link, TcpStream>,
}

impl Sockets {
    fn bind(reactor: &mut Reactor) -> Result<Self> {
        let control = UdpSocket::bind("127.0.0.1:0".parse()?)?;
        let address = v4(control.local_addr()?);
        Ok(Self { address, control: reactor.watch(control)?, links: HashMap::new() })
    }

    fn transfer<M>(&self, machine: &mut M, reactor: &mut Reactor)
    where
        M: Driven<Channel = Channel, Source = Source>,
    {
        if let Some(to) = machine.write_to() {
            reactor
                .write(machine, Channel::Control, |bytes| self.control.send_to(bytes, to.into()));
        }
        reactor.read(machine, Channel::Control, |room| {
            self.control.recv_from(room).map(|(n, from)| (n, Source::Control(v4(from))))
        });
        for (&link, stream) in &self.links {
            reactor.stream(machine, link, stream);
        }
    }
}

fn v4(address: SocketAddr) -> SocketAddrV4 {
    let SocketAddr::V4(address) = address else { unreachable!("these sockets are IPv4") };
    address
}
