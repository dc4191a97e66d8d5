//! A client lists the ports of an emulated Xe Link fabric over netlink.

use accelwire_core::iaf::client::{self, Client};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_netlink::Socket;
use anyhow::Result;

use crate::reactor::{Direction, Reactor, Watched};
use crate::{Pair, Task};

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let far = Socket::bind_usersock(0)?;
    let near = Socket::connect_usersock(far.port_id())?;
    let mut client = Client::new(Default::default());
    client.list_ports(None);
    let emulator = Emulator::new(Topology::mesh(4), Default::default());
    let tool = Tool { client, socket: reactor.watch(near)?, done: false };
    Ok([Box::new(tool), Box::new(Driver { emulator, socket: reactor.watch(far)? })])
}

struct Tool {
    client: Client,
    socket: Watched<Socket>,
    done: bool,
}

impl Task for Tool {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        let Self { client, socket, done } = self;
        loop {
            match client.poll(reactor.now()) {
                client::Step::Event(client::Event::Ports { result, .. }) => {
                    println!("fabric: listed {} ports", result?.ports.len());
                    *done = true;
                }
                client::Step::Event(_) => {}
                // The kernel takes every datagram, and the emulator has room for a whole window.
                client::Step::Write => client.write_done(socket.socket.send(client.write_buf())?),
                client::Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        if let Some(buffer) = client.read_buf() {
            match reactor.attempt(Direction::Read, socket, |socket| socket.recv(buffer)) {
                Err(error) if Socket::is_overrun(&error) => client.overrun(),
                read => read?.into_iter().for_each(|n| client.read_done(n)),
            }
        }
        Ok(*done)
    }
}

struct Driver {
    emulator: Emulator,
    socket: Watched<Socket>,
}

impl Task for Driver {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        let Self { emulator, socket } = self;
        loop {
            match emulator.poll(reactor.now()) {
                device::Step::Event(_) => {}
                device::Step::Write => {
                    let to = emulator.write_to().expect("an answer has an address");
                    emulator.write_done(socket.socket.send_to(emulator.write_buf(), to)?);
                }
                device::Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        if let Some(buffer) = emulator.read_buf()
            && let Some((n, from)) =
                reactor.attempt(Direction::Read, socket, |s| s.recv_from(buffer))?
        {
            emulator.read_done(n, from);
        }
        Ok(true)
    }
}
