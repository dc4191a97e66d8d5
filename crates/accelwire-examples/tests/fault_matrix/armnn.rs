//! Arm NN: a host takes two halves of a real recording, and a device sends more than a socket holds.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;

use accelwire::armnn::wire::ByteOrder;
use accelwire::armnn::{
    Device, Error, Event, Host, Listener, Pipe, Profiler, Reporter, connect, device, framing,
    handshake, host,
};
use accelwire::tokio::armnn as asynchronous;
use accelwire_testkit::armnn::{Chain, device_stream, packets};

use crate::cell::{Cell, Fault, Outcome, State, TIMER};
use crate::peer::MOMENT;

/// How many packets the application sends before it is idle.
const FIRST_PACKETS: usize = 3;

pub fn application(_: &str, name: &str) -> (String, Box<dyn FnMut(State)>) {
    let (mut socket, stream, mut sent) = (connect(name).unwrap(), device_stream("basic"), 0);
    let first = packets(&stream, ByteOrder::Little).take(FIRST_PACKETS);
    let idle: usize = first.map(|packet| 8 + packet.body.len()).sum();
    let step = move |passed| {
        let end = match passed {
            State::Unconnected | State::Connecting => idle,
            State::Idle => stream.len() - 1,
            State::Transferring => stream.len(),
        };
        socket.write_all(&stream[std::mem::replace(&mut sent, end)..end]).unwrap();
        if passed == State::Transferring {
            _ = socket.shutdown(Shutdown::Write);
        }
        thread::sleep(MOMENT.unwrap());
    };
    (String::new(), Box::new(step))
}

pub fn host(_: &str, _: &str) -> (String, Box<dyn FnMut(State)>) {
    let name = unique_name();
    let (listener, mut profiler) = (Listener::bind(&name).unwrap(), None);
    let step = move |passed| {
        let accept =
            || Profiler::new(listener.accept(None).unwrap(), Host::new(Default::default()));
        let profiler = profiler.get_or_insert_with(accept);
        // It reads no reports until the job has said that they are under way.
        if passed == State::Idle || profiler.is_closed() {
            return thread::sleep(MOMENT.unwrap());
        }
        profiler.next_event(MOMENT).unwrap();
    };
    (name, Box::new(step))
}

pub fn profiler(cell: &mut Cell) -> Result<(), Outcome> {
    let mut profiler = Profiler::new(accept(cell)?, impatient_host());
    follow_application(cell, |cell| {
        cell.wait(&mut profiler, Profiler::next_wake, |profiler, timeout| {
            let event = profiler.next_event(timeout)?;
            Ok(if profiler.is_closed() { Some(false) } else { event.map(is_packet).transpose()? })
        })
    })
}

pub fn pipe(cell: &mut Cell) -> Result<(), Outcome> {
    let mut pipe = Pipe::new(accept(cell)?, Default::default());
    let mut has_metadata = false;
    follow_application(cell, |cell| {
        let packet = cell.wait(&mut pipe, Pipe::next_wake, |pipe, timeout| match has_metadata {
            false => unless_timed_out(pipe.wait_for_metadata(timeout).map(|_| true)),
            true => unless_timed_out(pipe.wait_for_packet(timeout).map(|packet| packet.is_some())),
        });
        has_metadata = true;
        packet
    })
}

pub fn tokio_profiler(cell: &mut Cell) -> Result<(), Outcome> {
    let name = unique_name();
    let listener = asynchronous::Listener::bind(&name)?;
    cell.start_peer(name);
    cell.use_up_descriptors();
    let mut config = host::Config::default();
    config.handshake_timeout = TIMER;
    let profiler = retry(cell, |cell| Ok(cell.block_on(listener.accept_with(config.clone()))??))?;
    follow_application(cell, |cell| {
        cell.block_on(profiler.next_event())??.map_or(Ok(false), is_packet)
    })
}

pub fn reporter(cell: &mut Cell) -> Result<(), Outcome> {
    let name = cell.start_peer("");
    cell.reach(State::Unconnected);
    let mut reporter = Reporter::new(connect(&name)?, quiet_device());
    cell.use_up_descriptors();
    cell.reach(State::Connecting);
    cell.wait(&mut reporter, Reporter::next_wake, |reporter, timeout| {
        let event = reporter.next_event(timeout)?;
        if reporter.is_closed() { Err(Outcome::Gone) } else { Ok(event) }
    })?;
    cell.reach(State::Idle);
    report(reporter.machine_mut());
    reporter.next_event(MOMENT)?;
    cell.reach(State::Transferring);
    let closed = cell
        .wait(&mut reporter, Reporter::next_wake, |r, timeout| unless_timed_out(r.close(timeout)));
    // The drop would wait for a silent profiler.
    reporter.machine_mut().abort();
    closed?;
    all_sent(reporter.stats())
}

pub fn tokio_reporter(cell: &mut Cell) -> Result<(), Outcome> {
    let name = cell.start_peer("");
    cell.reach(State::Unconnected);
    let reporter = cell.block_on(asynchronous::Reporter::connect(&name, quiet_device()))??;
    cell.use_up_descriptors();
    cell.reach(State::Connecting);
    cell.block_on(reporter.next_event())??.ok_or(Outcome::Gone)?;
    cell.reach(State::Idle);
    reporter.with_machine(report);
    cell.block_on(tokio::time::sleep(MOMENT.unwrap()))?;
    cell.reach(State::Transferring);
    let closed = cell.block_on(reporter.close());
    reporter.with_machine(Device::abort);
    closed??;
    all_sent(reporter.stats())
}

/// `next` takes one packet, or says `false` at the stream's end.
fn follow_application(
    cell: &mut Cell,
    mut next: impl FnMut(&mut Cell) -> Result<bool, Outcome>,
) -> Result<(), Outcome> {
    let all = packets(&device_stream("basic"), ByteOrder::Little).count();
    for (state, count) in [
        (State::Connecting, FIRST_PACKETS),
        (State::Idle, all - FIRST_PACKETS - 1),
        (State::Transferring, 1),
    ] {
        cell.reach(state);
        for _ in 0..count {
            next(cell)?.then_some(()).ok_or(Outcome::Gone)?;
        }
    }
    assert!(!next(cell)?);
    Ok(())
}

fn accept(cell: &mut Cell) -> Result<UnixStream, Outcome> {
    let name = unique_name();
    let listener = Listener::bind(&name)?;
    cell.start_peer(name);
    cell.use_up_descriptors();
    retry(cell, |cell| Ok(listener.accept(cell.timeout())?))
}

/// A connection that could not be accepted must still be waiting once there are descriptors.
fn retry<T>(
    cell: &mut Cell,
    mut accept: impl FnMut(&mut Cell) -> Result<T, Outcome>,
) -> Result<T, Outcome> {
    loop {
        match accept(cell) {
            Err(Outcome::NoDescriptors) if cell.fault == Fault::BrieflyNoDescriptors => {
                thread::sleep(MOMENT.unwrap());
            }
            result => return result,
        }
    }
}

fn unique_name() -> String {
    format!("accelwire-test-{:x}", accelwire_os::random_key())
}

fn impatient_host() -> Host {
    let mut config = host::Config::default();
    config.handshake_timeout = TIMER;
    Host::new(config)
}

fn quiet_device() -> Device {
    Device::new(Default::default(), Default::default(), Default::default()).unwrap()
}

fn report(device: &mut Device) {
    let chain = Chain::load(device, &["in", "blur", "out"]);
    (0..2000).for_each(|n| chain.run(device, n * 100));
}

fn all_sent(stats: device::Stats) -> Result<(), Outcome> {
    let lost = stats.dropped_unsent_bytes + stats.dropped_unwanted + stats.dropped_queue_full;
    (lost == 0).then_some(()).ok_or(Outcome::Gone)
}

fn is_packet(event: Event) -> Result<bool, Outcome> {
    match event {
        Event::Failed { error, .. } => Err(Error::from(error).into()),
        _ => Ok(true),
    }
}

fn unless_timed_out<T>(result: Result<T, Error>) -> Result<Option<T>, Outcome> {
    match result {
        Err(Error::TimedOut) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::TimedOut => Self::TimedOut,
            Error::Connect { .. } => Self::Unreachable,
            Error::Io { source, .. } => source.into(),
            Error::Host { source: host::Error::Handshake { error, .. }, .. } => {
                Error::from(error).into()
            }
            Error::Host { source: host::Error::Framing { error, .. }, .. } => {
                Error::from(error).into()
            }
            Error::Handshake { source: handshake::Error::Empty, .. } => Self::Gone,
            Error::Device { source: device::Error::Undelivered { .. }, .. } => Self::Gone,
            Error::Framing { source: framing::Error::Cut { .. }, .. } => Self::CutOff,
            error => panic!("{error:?}"),
        }
    }
}
