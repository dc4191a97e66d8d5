//! Two ranks dial each other at once, and swap large messages over TCP.

use std::collections::HashMap;
use std::net::{Shutdown, SocketAddr};

use accelwire_core::ompi::endpoint::{Endpoint, Event, Link, Step};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use anyhow::{Result, ensure};
use mio::net::{TcpListener, TcpStream};

use crate::reactor::Reactor;
use crate::{Pair, Task, no_delay};

const SIZE: usize = 8 << 20;

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let loopback = "127.0.0.1:0".parse()?;
    let (first, second) = (TcpListener::bind(loopback)?, TcpListener::bind(loopback)?);
    let addresses = [first.local_addr()?, second.local_addr()?];
    let mut rank = |number: u32, listener| -> Result<Box<dyn Task>> {
        let name = Name { job: 1, rank: Rank(number) };
        let mut endpoint = Endpoint::new(name, 2, accelwire_os::random_key(), Default::default());
        endpoint.receive(Pattern::ANY, vec![0; SIZE]);
        endpoint.send(Envelope::new(Rank(1 - number), Tag(7)), vec![7; SIZE]);
        let (listener, links) = (reactor.watch(listener)?, HashMap::new());
        Ok(Box::new(Process { endpoint, addresses, listener, links, finished: false }))
    };
    Ok([rank(0, first)?, rank(1, second)?])
}

struct Process {
    endpoint: Endpoint,
    addresses: [SocketAddr; 2],
    listener: TcpListener,
    links: HashMap<Link, TcpStream>,
    finished: bool,
}

impl Task for Process {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        loop {
            match self.endpoint.poll(reactor.now()) {
                Step::Event(event) => self.handle(event)?,
                // Every link is tried below.
                Step::Write(_) => {}
                Step::Dial { link, peer, .. } => {
                    let stream = TcpStream::connect(self.addresses[peer.0 as usize])?;
                    self.links.insert(link, reactor.watch(no_delay(stream)?)?);
                }
                Step::CloseOutput(link) => _ = self.links[&link].shutdown(Shutdown::Write),
                Step::Close(link) => _ = self.links.remove(&link),
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        if let Some(accepted) = reactor.ready(self.listener.accept()) {
            self.links.insert(self.endpoint.accept(), reactor.watch(no_delay(accepted?.0)?)?);
        }
        for (&link, stream) in &self.links {
            reactor.stream(&mut self.endpoint, link, stream);
        }
        Ok(self.finished)
    }
}

impl Process {
    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Sent { result, .. } => result?,
            Event::Received { buf, result, .. } => {
                let status = result?;
                ensure!(buf == vec![7; SIZE], "the message is damaged");
                println!("ompi: {} bytes came from rank {}", status.len, status.envelope.rank);
                self.endpoint.shutdown();
            }
            Event::Finished => self.finished = true,
            _ => {}
        }
        Ok(())
    }
}
