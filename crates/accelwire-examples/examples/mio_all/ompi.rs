//! Two ranks dial each other at once, and swap large messages over TCP.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr};

use accelwire_core::ompi::endpoint::{Endpoint, Event, Link, Step};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use anyhow::{Result, ensure};
use mio::net::{TcpListener, TcpStream};

use crate::reactor::{Direction, Reactor, Watched};
use crate::{Pair, Task};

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
    listener: Watched<TcpListener>,
    links: HashMap<Link, Watched<TcpStream>>,
    finished: bool,
}

impl Task for Process {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        loop {
            match self.endpoint.poll(reactor.now()) {
                Step::Event(event) => self.handle(event)?,
                // With so few links, all are tried below. With many, keep a set of these.
                Step::Write(_) => {}
                Step::Dial { link, peer, .. } => {
                    match TcpStream::connect(self.addresses[peer.0 as usize]) {
                        Ok(stream) => self.add(link, stream, reactor)?,
                        Err(_) => self.endpoint.link_lost(link),
                    }
                }
                Step::CloseOutput(link) => _ = self.links[&link].socket.shutdown(Shutdown::Write),
                Step::Close(link) => {
                    self.links.remove(&link).into_iter().for_each(|s| reactor.close(s))
                }
                Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        if let Some((stream, _)) =
            reactor.attempt(Direction::Read, &mut self.listener, |l| l.accept())?
        {
            let link = self.endpoint.accept();
            self.add(link, stream, reactor)?;
        }
        for (&link, stream) in &mut self.links {
            if move_bytes(&mut self.endpoint, link, stream, reactor).is_err() {
                self.endpoint.link_lost(link);
            }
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

    fn add(&mut self, link: Link, stream: TcpStream, reactor: &mut Reactor) -> io::Result<()> {
        stream.set_nodelay(true)?;
        self.links.insert(link, reactor.watch(stream)?);
        Ok(())
    }
}

fn move_bytes(
    endpoint: &mut Endpoint,
    link: Link,
    stream: &mut Watched<TcpStream>,
    reactor: &mut Reactor,
) -> io::Result<()> {
    if let Some(n) = reactor.read(stream, endpoint.read_buf(link))? {
        endpoint.read_done(link, n);
    }
    if let Some(n) = reactor.write(stream, endpoint.write_buf(link))? {
        endpoint.write_done(link, n);
    }
    Ok(())
}
