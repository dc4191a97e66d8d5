//! Netlink: two requests to the Xe Link emulator. The first one also looks its family up.

use accelwire::iaf::client::Call;
use accelwire::iaf::device::{Emulator, Topology};
use accelwire::iaf::{self, Fabric, Server};
use accelwire::netlink::client::{self, Event};
use accelwire::netlink::wire::{control, write_attributes};
use accelwire::netlink::{Client, Error, Request, Socket};
use accelwire::os::Wake;
use accelwire::tokio::netlink as asynchronous;

use crate::cell::{Cell, Outcome, State, TIMER};
use crate::peer::MOMENT;

const STATES: [State; 2] = [State::Connecting, State::Idle];

pub fn emulator(_: &str, _: &str) -> (String, Box<dyn FnMut(State)>) {
    let emulator = Emulator::new(Topology::mesh(4), Default::default());
    let mut server = Server::new(Socket::bind_usersock(0).unwrap(), emulator);
    (server.port_id().to_string(), Box::new(move |_| _ = server.next_event(MOMENT).unwrap()))
}

pub fn client(cell: &mut Cell) -> Result<(), Outcome> {
    let mut client = Client::new(connect(cell), client::Client::new(control::NAME, config()))?;
    for state in STATES {
        cell.reach(state);
        let (request, question) = question();
        client.submit(request, question.clone());
        let event =
            cell.wait(&mut client, |_| Wake::default(), |c, timeout| Ok(c.next_event(timeout)?))?;
        let Event::Done { buf, result, .. } = event else { panic!("{event:?}") };
        assert_eq!(result.is_err(), buf == question);
        result.map_err(Error::from)?;
    }
    Ok(())
}

pub fn tokio_client(cell: &mut Cell) -> Result<(), Outcome> {
    let client =
        asynchronous::Client::new(connect(cell), client::Client::new(control::NAME, config()))?;
    for state in STATES {
        cell.reach(state);
        let (request, mut buf) = question();
        let result = cell.block_on(client.call(request, &mut buf)).and_then(|result| Ok(result?));
        assert_eq!(result.is_err(), buf == question().1);
        result?;
    }
    Ok(())
}

pub fn fabric(cell: &mut Cell) -> Result<(), Outcome> {
    let mut fabric = Fabric::new(connect(cell), fabric_machine())?;
    for state in STATES {
        cell.reach(state);
        let job = fabric.submit(Call::list_ports(None));
        let event =
            cell.wait(&mut fabric, |_| Wake::default(), |f, timeout| Ok(f.next_event(timeout)?))?;
        assert_eq!(job.result(event).map_err(Error::from)?.ports.len(), 64);
    }
    Ok(())
}

pub fn tokio_fabric(cell: &mut Cell) -> Result<(), Outcome> {
    let fabric = asynchronous::Fabric::new(connect(cell), fabric_machine())?;
    for state in STATES {
        cell.reach(state);
        assert_eq!(cell.block_on(fabric.list_ports(None))??.ports.len(), 64);
    }
    Ok(())
}

fn connect(cell: &mut Cell) -> Socket {
    let port_id = cell.start_peer("").parse().unwrap();
    cell.reach(State::Unconnected);
    let socket = Socket::connect_usersock(port_id).unwrap();
    cell.use_up_descriptors();
    socket
}

fn config() -> client::Config {
    let mut config = client::Config::default();
    config.request_timeout = TIMER;
    config
}

fn fabric_machine() -> iaf::client::Client {
    let mut fabric = iaf::client::Config::default();
    fabric.netlink = config();
    iaf::client::Client::new(fabric)
}

fn question() -> (Request, Vec<u8>) {
    let mut buf = Vec::new();
    write_attributes(&mut buf, |w| w.text(control::FAMILY_NAME, "iaf_ze")).unwrap();
    (Request::query(control::GET_FAMILY, 1), buf)
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Netlink { source: client::Error::PeerLost, .. } => Self::Unreachable,
            Error::Fabric { source: iaf::client::Error::Netlink { error, .. }, .. } => {
                Error::from(error).into()
            }
            Error::Io { source, .. } => source.into(),
            error => panic!("{error:?}"),
        }
    }
}
