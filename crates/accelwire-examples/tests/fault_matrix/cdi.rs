//! CDI, over the built-in framing, libfabric and plain UDP: a small payload, then a large one.

use std::net::SocketAddrV4;
use std::thread;
use std::time::Duration;

use accelwire::cdi::probe::Reason;
use accelwire::cdi::{
    Config, Error, Event, Metadata, Receiver, Transmitter, UdpReceiver, UdpTransmitter, endpoint,
};
use accelwire::tokio::cdi as asynchronous;
use accelwire_libfabric::Provider;

use crate::cell::{Cell, Fault, LARGE, Outcome, State, TIMER, no_timer};
use crate::peer::MOMENT;

const LOOPBACK: &str = "127.0.0.1:0";

pub fn rx(cell: &str, _: &str) -> (String, Box<dyn FnMut(State)>) {
    let mut receiver = bind(cell, config(Duration::from_secs(600)));
    (receiver.local_addr().to_string(), Box::new(move |_| _ = receiver.next_event(MOMENT).unwrap()))
}

pub fn tx(cell: &str, address: &str) -> (String, Box<dyn FnMut(State)>) {
    let (cell, address) = (cell.to_owned(), address.parse().unwrap());
    let (mut transmitter, mut sent) = (None, 0);
    let step = move |passed| {
        let start = || call(&cell, address, config(Duration::from_secs(600)));
        let transmitter = transmitter.get_or_insert_with(start);
        if transmitter.state().is_up() && sent <= usize::from(passed >= State::Idle) {
            transmitter.send(Metadata::default(), vec![7; [8, LARGE][sent]]).unwrap();
            sent += 1;
        }
        transmitter.next_event(MOMENT).unwrap();
    };
    (String::new(), Box::new(step))
}

pub fn udp_rx(_: &str, _: &str) -> (String, Box<dyn FnMut(State)>) {
    let mut receiver = UdpReceiver::bind(LOOPBACK.parse().unwrap(), Default::default()).unwrap();
    (receiver.local_addr().to_string(), Box::new(move |_| _ = receiver.next_event(MOMENT).unwrap()))
}

pub fn udp_tx(_: &str, address: &str) -> (String, Box<dyn FnMut(State)>) {
    let (mut transmitter, mut sent) =
        (UdpTransmitter::new(address.parse().unwrap(), Default::default()).unwrap(), 0);
    let step = move |passed| {
        if sent <= usize::from(passed >= State::Idle) {
            transmitter.send_slice(Metadata::default(), &[7; 20_000], None).unwrap();
            sent += 1;
        }
        thread::sleep(MOMENT.unwrap());
    };
    (String::new(), Box::new(step))
}

pub fn transmitter(cell: &mut Cell) -> Result<(), Outcome> {
    let mut transmitter = start_transmitter(cell);
    let next =
        |cell: &mut Cell, transmitter: &mut Transmitter| {
            cell.wait(transmitter, no_timer, |transmitter, timeout| {
                Ok(transmitter.next_event(timeout)?)
            })
        };
    until_up(cell, |cell| next(cell, &mut transmitter))?;
    for (length, state) in [(8, State::Idle), (LARGE, State::Transferring)] {
        match state {
            State::Idle => cell.reach(state),
            _ => cell.hold_peer(),
        }
        transmitter.send(Metadata::default(), vec![7; length])?;
        if state == State::Transferring {
            cell.reach(state);
        }
        let Event::Sent { buf, result, .. } = next(cell, &mut transmitter)? else { panic!() };
        assert_eq!(buf.len(), length);
        result.map_err(Error::from)?;
    }
    Ok(transmitter.close()?)
}

pub fn tokio_transmitter(cell: &mut Cell) -> Result<(), Outcome> {
    let transmitter = asynchronous::Transmitter::from_blocking(start_transmitter(cell))?;
    until_up(cell, |cell| Ok(cell.block_on(transmitter.next_event())??.unwrap()))?;
    for (length, state) in [(8, State::Idle), (LARGE, State::Transferring)] {
        match state {
            State::Idle => cell.reach(state),
            _ => cell.hold_peer(),
        }
        let pending =
            cell.block_on(transmitter.start_send(Metadata::default(), vec![7; length]))??;
        if state == State::Transferring {
            cell.reach(state);
        }
        let sent =
            cell.block_on(pending)?.inspect_err(|failed| assert_eq!(failed.buf.len(), length));
        assert_eq!(sent.map_err(Error::from)?.buf.len(), length);
    }
    Ok(cell.block_on(transmitter.close())??)
}

pub fn receiver(cell: &mut Cell) -> Result<(), Outcome> {
    let mut receiver = start_receiver(cell);
    let next = |cell: &mut Cell, look_once: bool| match look_once {
        true => Ok(receiver.next_event(Some(Duration::ZERO))?),
        false => {
            cell.wait(&mut receiver, no_timer, |r, timeout| Ok(r.next_event(timeout)?)).map(Some)
        }
    };
    follow_transmitter(cell, next)?;
    Ok(receiver.close(Some(Duration::ZERO))?)
}

pub fn tokio_receiver(cell: &mut Cell) -> Result<(), Outcome> {
    let receiver = asynchronous::Receiver::from_blocking(start_receiver(cell))?;
    follow_transmitter(cell, |cell, look_once| match look_once {
        true => cell.block_on(tokio::task::yield_now()).map(|()| None),
        false => Ok(cell.block_on(receiver.next_event())??),
    })
}

pub fn udp_transmitter(cell: &mut Cell) -> Result<(), Outcome> {
    let mut transmitter =
        UdpTransmitter::new(cell.start_peer("").parse().unwrap(), Default::default())?;
    cell.reach(State::Unconnected);
    cell.use_up_descriptors();
    for state in [State::Idle, State::Transferring] {
        transmitter.try_send(Metadata::default(), vec![7; 1 << 20]).unwrap();
        cell.reach(state);
        let event =
            cell.wait(&mut transmitter, no_timer, |t, timeout| Ok(t.next_event(timeout)?))?;
        let Event::Sent { buf, result, .. } = event else { panic!("{event:?}") };
        assert_eq!(buf.len(), 1 << 20);
        result.map_err(Error::from)?;
    }
    Ok(())
}

pub fn udp_receiver(cell: &mut Cell) -> Result<(), Outcome> {
    let mut receiver = UdpReceiver::bind(LOOPBACK.parse().unwrap(), Default::default())?;
    cell.start_peer(receiver.local_addr());
    cell.use_up_descriptors();
    for state in [State::Connecting, State::Idle] {
        cell.reach(state);
        let event = cell.wait(&mut receiver, no_timer, |r, timeout| Ok(r.next_event(timeout)?))?;
        assert!(matches!(event, Event::Payload { payload, .. } if payload.data == [7; 20_000]));
    }
    Ok(())
}

/// The fast timers, with this timeout for a silent peer.
fn config(timeout: Duration) -> Config {
    let mut config = Config::fast();
    (config.probe.silence_timeout, config.probe.stage_timeout) = (timeout, timeout);
    config
}

fn provider(cell: &str) -> Option<Provider> {
    cell.starts_with("libfabric").then(|| Provider::load("sockets").unwrap())
}

fn bind(cell: &str, config: Config) -> Receiver {
    match (provider(cell), LOOPBACK.parse().unwrap()) {
        (Some(provider), address) => provider.receiver(address, config).unwrap(),
        (None, address) => Receiver::bind(address, config).unwrap(),
    }
}

fn call(cell: &str, address: SocketAddrV4, config: Config) -> Transmitter {
    match provider(cell) {
        Some(provider) => provider.transmitter(address, config).unwrap(),
        None => Transmitter::new(address, config).unwrap(),
    }
}

fn start_transmitter(cell: &mut Cell) -> Transmitter {
    let address = cell.start_peer("").parse().unwrap();
    cell.reach(State::Unconnected);
    let transmitter = call(&cell.name, address, config(TIMER));
    cell.use_up_descriptors();
    transmitter
}

fn start_receiver(cell: &mut Cell) -> Receiver {
    let receiver = bind(&cell.name, config(TIMER));
    cell.start_peer(receiver.local_addr());
    cell.use_up_descriptors();
    receiver
}

fn until_up(
    cell: &mut Cell,
    mut next: impl FnMut(&mut Cell) -> Result<Event, Outcome>,
) -> Result<(), Outcome> {
    cell.reach(State::Connecting);
    loop {
        match next(cell)? {
            Event::Up { .. } => return Ok(()),
            // The log names the cause.
            Event::Failed { reason: Reason::Fabric, .. } if cell.fault == Fault::NoDescriptors => {
                return Err(Outcome::NoDescriptors);
            }
            Event::Failed { .. }
                if matches!(cell.fault, Fault::BrieflyNoDescriptors | Fault::Away) => {}
            event => panic!("{event:?}"),
        }
    }
}

/// `next` waits for an event, or with `true` only looks once.
fn follow_transmitter(
    cell: &mut Cell,
    mut next: impl FnMut(&mut Cell, bool) -> Result<Option<Event>, Outcome>,
) -> Result<(), Outcome> {
    until_up(cell, |cell| next(cell, false).map(Option::unwrap))?;
    for length in [8, LARGE] {
        let mut event = None;
        if length == LARGE {
            cell.reach(State::Idle);
            // The peer fills the sockets meanwhile.
            thread::sleep(Duration::from_millis(200));
            cell.hold_peer();
            event = next(cell, true)?;
            cell.reach(State::Transferring);
        }
        match event.map_or_else(|| next(cell, false), |event| Ok(Some(event)))?.unwrap() {
            Event::Payload { payload, .. } => assert!(payload.data == vec![7; length]),
            Event::Lost { .. } | Event::Down { .. } => return Err(Outcome::Gone),
            event => panic!("{event:?}"),
        }
    }
    Ok(())
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Send {
                source: endpoint::Error::Interrupted | endpoint::Error::NotConnected,
                ..
            } => Self::Gone,
            error => panic!("{error:?}"),
        }
    }
}
