//! The handles in somebody else's event loop: zero timeouts, the lent socket and `next_wake`.

use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use accelwire_core::armnn::device::{self, Device};
use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::wire::{Message, Metadata};
use accelwire_os::{Clock, Wake, Watch};
use accelwire_socket::armnn::{Error, Listener, Pipe, Profiler, Reporter, try_connect};
use accelwire_testkit::armnn::{Chain, device_stream, host_events, stream_of};

use crate::AT_ONCE;

const NOW: Option<Duration> = Some(Duration::ZERO);

fn is_readable(handle: &impl AsFd) -> bool {
    let clock = Clock::new();
    let mut watch = [Watch::new(handle.as_fd(), true, false)];
    accelwire_os::poll(&mut watch, &clock, clock.after(AT_ONCE)).unwrap() == 1
}

#[test]
fn a_listener_is_readable_exactly_while_a_connection_waits() {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    let listener = Listener::bind(&name).unwrap();
    assert_eq!(listener.as_raw_fd(), listener.as_fd().as_raw_fd());
    assert!(!is_readable(&listener));
    let _device = try_connect(&name).unwrap().unwrap();
    assert!(is_readable(&listener));
    listener.accept(AT_ONCE).unwrap();
    assert!(!is_readable(&listener) && listener.next_wake() == Wake::default());
}

#[test]
fn nothing_from_a_zero_timeout_means_that_the_socket_is_empty() {
    let (mut device, socket) = UnixStream::pair().unwrap();
    let mut config = accelwire_core::armnn::host::Config::default();
    config.framing.buffer_bytes = 16;
    let mut profiler = Profiler::new(socket, Host::new(config));
    assert_eq!(profiler.next_event(AT_ONCE).unwrap(), None);
    assert!(profiler.next_wake().timeout > NOW, "the handshake has a deadline");

    device.write_all(&device_stream("basic")).unwrap();
    for expected in host_events("basic") {
        assert_eq!(profiler.next_event(AT_ONCE).unwrap(), Some(expected));
        assert_eq!(profiler.next_wake().timeout, NOW);
    }
    assert_eq!(profiler.next_event(AT_ONCE).unwrap(), None);
    assert!(!is_readable(&profiler) && profiler.next_wake() == Wake::default());
}

#[test]
fn a_close_without_waiting_keeps_the_socket_open_and_the_last_events() {
    let (mut device, socket) = UnixStream::pair().unwrap();
    let mut profiler = Profiler::new(socket, Host::new(Default::default()));
    device.write_all(&device_stream("basic")).unwrap();
    assert!(matches!(profiler.next_event(AT_ONCE), Ok(Some(Event::Metadata { .. }))));
    profiler.start_close();
    profiler.flush().unwrap();

    let mut commands = [0; 24];
    device.read_exact(&mut commands).unwrap();
    let silence = [Message::Acknowledge, Message::DeactivateTimeline, Message::Selection(None)];
    assert_eq!(commands[..], stream_of(&silence));
    let rest = std::iter::from_fn(|| profiler.next_event(AT_ONCE).unwrap());
    assert!(rest.eq(host_events("basic").into_iter().skip(1)));
    assert!(!profiler.is_closed() && !is_readable(&device));
    drop(device);
    assert!(profiler.next_event(AT_ONCE).unwrap().is_none() && profiler.is_closed());
}

#[test]
fn a_reporter_with_a_full_socket_asks_to_be_woken_for_room() {
    let (socket, mut host) = UnixStream::pair().unwrap();
    let device = Device::new(Default::default(), Default::default(), Default::default()).unwrap();
    let mut reporter = Reporter::new(socket, device);
    host.write_all(&stream_of(&[Message::Acknowledge])).unwrap();
    assert_eq!(reporter.next_event(AT_ONCE).unwrap(), Some(device::Event::Acknowledged));
    let chain = Chain::load(reporter.machine_mut(), &["in", "out"]);
    (0..2000).for_each(|start_ns| chain.run(reporter.machine_mut(), start_ns));
    reporter.start_close();

    let mut received = 0;
    while reporter.next_event(AT_ONCE).unwrap().is_none() && !reporter.is_closed() {
        assert_eq!(reporter.next_wake(), Wake::new(true, None));
        received += host.read(&mut vec![0; 1 << 20]).unwrap();
    }
    let sent = reporter.into_parts().1.stats().bytes;
    assert_eq!((received + host.read_to_end(&mut Vec::new()).unwrap()) as u64, sent);
}

#[test]
fn a_pipe_asks_for_a_call_while_it_holds_a_packet() {
    let (mut device, socket) = UnixStream::pair().unwrap();
    let mut pipe = Pipe::new(socket, Default::default());
    let timeline = Message::Timeline(vec![]);
    let stream = stream_of(&[Message::Metadata(Metadata::default()), timeline.clone(), timeline]);
    device.write_all(&stream).unwrap();
    for _ in 0..2 {
        pipe.wait_for_packet(AT_ONCE).unwrap().unwrap();
        assert_eq!(pipe.next_wake().timeout, NOW);
    }
    assert!(matches!(pipe.wait_for_packet(AT_ONCE), Err(Error::TimedOut)));
    assert_eq!(pipe.next_wake(), Wake::default());
}
