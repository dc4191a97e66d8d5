//! A transmitter sends a frame once its fence has signalled, and a receiver takes it.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::task::Poll;

use accelwire_core::cdi::endpoint::{Channel, Config, Event, Receiver, Source, Step, Transmitter};
use accelwire_core::cdi::probe::Link;
use accelwire_core::fence::{Set, State};
use accelwire_fence::{Fence, Producer};
use anyhow::{Context, Result, ensure};
use mio::net::{TcpListener, TcpStream, UdpSocket};

use crate::reactor::{Direction, Reactor, Watched};
use crate::{Pair, Task};

/// One 1080p frame.
const SIZE: usize = 5_184_000;

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let (near, far) = (Sockets::bind(reactor)?, Sockets::bind(reactor)?);
    let (fence, producer) = Fence::pair()?;
    let camera = Camera {
        machine: Transmitter::new(near.address, far.address, Config::default()),
        sockets: near,
        producer: Some(producer),
        fence: Some(reactor.watch(fence.into_fd()?.context("a pair has a descriptor")?)?),
        fences: Set::new(1),
        done: false,
    };
    let machine = Receiver::new(far.address, Config::default());
    Ok([Box::new(camera), Box::new(Screen { machine, sockets: far, listeners: HashMap::new() })])
}

/// The two roles have the same I/O methods and share no trait.
macro_rules! move_bytes {
    ($machine:expr, $sockets:expr, $reactor:expr) => {
        let (machine, Sockets { control, links, .. }) = (&mut $machine, &mut $sockets);
        if let Some(to) = machine.write_to() {
            let datagram = machine.write_buf(Channel::Control);
            // A datagram that cannot be sent is as good as lost on the way.
            let send = |socket: &mut UdpSocket| socket.send_to(datagram, to.into());
            if let Some(n) = $reactor.attempt(Direction::Write, control, send).unwrap_or(Some(0)) {
                machine.write_done(Channel::Control, n);
            }
        }
        if let Some(buffer) = machine.read_buf(Channel::Control)
            && let Some((n, from)) =
                $reactor.attempt(Direction::Read, control, |s| s.recv_from(buffer))?
        {
            machine.read_done(Source::Control(v4(from)), n);
        }
        for (&link, stream) in links {
            match $reactor.read(stream, machine.read_buf(Channel::Link(link))) {
                Ok(read) => read.into_iter().for_each(|n| machine.read_done(Source::Link(link), n)),
                Err(_) => machine.link_lost(link),
            }
            match $reactor.write(stream, machine.write_buf(Channel::Link(link))) {
                Ok(written) => {
                    written.into_iter().for_each(|n| machine.write_done(Channel::Link(link), n))
                }
                Err(_) => machine.link_lost(link),
            }
        }
    };
}

struct Camera {
    machine: Transmitter,
    sockets: Sockets,
    /// Stands for a GPU, and signals as the connection comes up.
    producer: Option<Producer>,
    fence: Option<Watched<OwnedFd>>,
    fences: Set,
    done: bool,
}

impl Task for Camera {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        self.watch_fence(reactor)?;
        loop {
            match self.machine.poll(reactor.now()) {
                Step::Event(Event::Up { .. }) => {
                    self.producer.take().map(Producer::signal).transpose()?;
                }
                Step::Event(Event::Sent { result, .. }) => self.done = result.map(|()| true)?,
                Step::Event(_) | Step::Write(_) | Step::Listen { .. } => {}
                Step::Dial { link, address } => match TcpStream::connect(address.into()) {
                    Ok(stream) => self.sockets.add(link, stream, reactor)?,
                    Err(_) => self.machine.link_lost(link),
                },
                Step::Close(link) => self.sockets.close(link, reactor),
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        move_bytes!(self.machine, self.sockets, reactor);
        Ok(self.done)
    }
}

impl Camera {
    fn watch_fence(&mut self, reactor: &mut Reactor) -> Result<()> {
        let Some(fence) = &mut self.fence else { return Ok(()) };
        reactor.attempt(Direction::Read, fence, |fence| {
            match accelwire_fence::refresh(&mut self.fences, 0, &*fence)? {
                Some(State::Pending) => Err(io::ErrorKind::WouldBlock.into()),
                _ => Ok(()),
            }
        })?;
        if let Poll::Ready(verdict) = self.fences.all(reactor.now(), None) {
            verdict?;
            println!("fence: signalled, so the frame may leave");
            self.fence = None;
            self.machine.send(Default::default(), vec![7; SIZE]);
        }
        Ok(())
    }
}

struct Screen {
    machine: Receiver,
    sockets: Sockets,
    listeners: HashMap<Link, Watched<TcpListener>>,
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
                Step::Close(link) => {
                    self.listeners.remove(&link).into_iter().for_each(|l| reactor.close(l));
                    self.sockets.close(link, reactor);
                }
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        for (link, mut listener) in std::mem::take(&mut self.listeners) {
            match reactor.attempt(Direction::Read, &mut listener, |listener| listener.accept())? {
                Some((stream, from)) if self.machine.accept(link, *v4(from).ip()) => {
                    reactor.close(listener);
                    self.sockets.add(link, stream, reactor)?;
                }
                _ => _ = self.listeners.insert(link, listener),
            }
        }
        move_bytes!(self.machine, self.sockets, reactor);
        Ok(self.machine.stats().payloads > 0)
    }
}

struct Sockets {
    address: SocketAddrV4,
    control: Watched<UdpSocket>,
    links: HashMap<Link, Watched<TcpStream>>,
}

impl Sockets {
    fn bind(reactor: &mut Reactor) -> Result<Self> {
        let control = UdpSocket::bind("127.0.0.1:0".parse()?)?;
        let address = v4(control.local_addr()?);
        Ok(Self { address, control: reactor.watch(control)?, links: HashMap::new() })
    }

    fn add(&mut self, link: Link, stream: TcpStream, reactor: &mut Reactor) -> io::Result<()> {
        stream.set_nodelay(true)?;
        self.links.insert(link, reactor.watch(stream)?);
        Ok(())
    }

    fn close(&mut self, link: Link, reactor: &mut Reactor) {
        self.links.remove(&link).into_iter().for_each(|stream| reactor.close(stream));
    }
}

fn v4(address: SocketAddr) -> SocketAddrV4 {
    let SocketAddr::V4(address) = address else { unreachable!("these sockets are IPv4") };
    address
}
