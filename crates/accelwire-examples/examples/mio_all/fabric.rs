//! A client lists the ports of an emulated Xe Link fabric over netlink.

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::{self, Client};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_netlink::Socket;
use anyhow::Result;

use crate::reactor::Reactor;
use crate::{Pair, Task};

pub fn start(reactor: &mut Reactor) -> Result<Pair> {
    let far = Socket::bind_usersock(0)?;
    let near = Socket::connect_usersock(far.port_id())?;
    let mut client = Client::new(Default::default());
    client.submit(Call::list_ports(None));
    let emulator = Emulator::new(Topology::mesh(4), Default::default());
    let tool = Tool { client, socket: reactor.watch(near)?, done: false };
    Ok([Box::new(tool), Box::new(Driver { emulator, socket: reactor.watch(far)? })])
}

struct Tool {
    client: Client,
    socket: Socket,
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
                client::Step::Event(_) | client::Step::Write => {}
                client::Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        reactor.write(client, (), |bytes| socket.send(bytes));
        reactor.read(client, (), |room| socket.recv_with_group(room));
        Ok(*done)
    }
}

struct Driver {
    emulator: Emulator,
    socket: Socket,
}

impl Task for Driver {
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool> {
        let Self { emulator, socket } = self;
        loop {
            match emulator.poll(reactor.now()) {
                device::Step::Event(_) | device::Step::Write => {}
                device::Step::Wait(deadline) => break reactor.wake_by(deadline),
            }
        }
        if let Some(to) = emulator.write_to() {
            reactor.write(emulator, (), |bytes| socket.send_to(bytes, to));
        }
        reactor.read(emulator, (), |room| socket.recv_from(room));
        Ok(true)
    }
}
