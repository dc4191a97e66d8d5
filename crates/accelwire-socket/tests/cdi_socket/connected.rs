//! Connecting, closing and restarting.

use std::io::Read;
use std::net::{SocketAddr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{self, Config, Event};
use accelwire_core::cdi::probe::{Reason, State};
use accelwire_os::{Clock, Watch};
use accelwire_socket::cdi::{Error, LinkSocket, Receiver, Transmitter};
use accelwire_testkit::cdi::{pattern, tagged};

use crate::{ANY_PORT, NO_WAIT, TIMEOUT};

/// Calls again quickly, but never gives up on a peer because the machine is busy.
pub fn config() -> Config {
    let mut config = Config::fast();
    let timers = &mut config.probe;
    [timers.silence_timeout, timers.stage_timeout, timers.confirm_timeout] = [TIMEOUT.unwrap(); 3];
    config
}

/// A receiver and its transmitters in one thread, woken by nothing but their descriptors.
pub struct Loop {
    pub receiver: Receiver,
    pub transmitters: Vec<Transmitter>,
}

impl Loop {
    fn new(count: usize) -> Self {
        let receiver = Receiver::bind(ANY_PORT, config()).unwrap();
        let connect = |_| Transmitter::new(receiver.local_addr(), config()).unwrap();
        Self { transmitters: (0..count).map(connect).collect(), receiver }
    }

    pub fn connected(count: usize) -> Self {
        let mut all = Self::new(count);
        all.wait_for(2 * count, |event| matches!(event, Event::Up { .. }));
        all
    }

    /// The next `count` events, of any end, that are `wanted`.
    pub fn wait_for(&mut self, count: usize, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let (clock, mut events) = (Clock::new(), Vec::new());
        let deadline = clock.after(TIMEOUT);
        loop {
            events.extend(std::iter::from_fn(|| self.receiver.next_event(NO_WAIT).unwrap()));
            for transmitter in &mut self.transmitters {
                events.extend(std::iter::from_fn(|| transmitter.next_event(NO_WAIT).unwrap()));
            }
            events.retain(&wanted);
            if events.len() >= count {
                return events;
            }
            let fds = self.transmitters.iter().map(AsFd::as_fd).chain([self.receiver.as_fd()]);
            let mut watches: Vec<Watch<'_>> = fds.map(|fd| Watch::new(fd, true, false)).collect();
            accelwire_os::poll(&mut watches, &clock, deadline).unwrap();
            assert!(Some(clock.now()) < deadline, "only {events:?}");
        }
    }
}

pub fn is_payload(event: &Event) -> bool {
    matches!(event, Event::Payload { .. })
}

/// A port that is ours, and where nobody answers.
pub fn deaf_port() -> (UdpSocket, SocketAddrV4) {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    let SocketAddr::V4(address) = socket.local_addr().unwrap() else { unreachable!() };
    (socket, address)
}

#[test]
fn one_thread_serves_many_transmitters() {
    let mut all = Loop::connected(20);
    for transmitter in &mut all.transmitters {
        let port = transmitter.local_addr().port().into();
        transmitter.send(tagged(port), pattern(port, 500_000)).unwrap();
    }
    for event in all.wait_for(20, is_payload) {
        let Event::Payload { peer, payload, .. } = event else { unreachable!() };
        assert!(payload.data == pattern(peer.port().into(), 500_000));
        all.receiver.recycle(peer, payload.data);
    }
    assert_eq!(all.receiver.peers().filter(|(_, state)| state.is_up()).count(), 20);
    assert_eq!(all.receiver.stats().payload_bytes, 10_000_000);
}

#[test]
fn a_receiver_that_closes_lets_its_sender_have_every_completion() {
    let mut receiver = Receiver::bind(ANY_PORT, config()).unwrap();
    let address = receiver.local_addr();
    let sender = thread::spawn(move || {
        let mut transmitter = Transmitter::new(address, config()).unwrap();
        transmitter.wait_connected(TIMEOUT).unwrap();
        for n in 0..4 {
            transmitter.send(tagged(n), pattern(n, 5_184_000)).unwrap();
        }
        transmitter.flush(TIMEOUT).unwrap();
        transmitter.stats().payloads
    });
    let mut received = 0;
    while received < 4 {
        if let Event::Payload { payload, .. } = receiver.next_event(TIMEOUT).unwrap().unwrap() {
            assert!(payload.data == pattern(received, 5_184_000));
            received += 1;
        }
    }
    receiver.close(TIMEOUT).unwrap();
    assert_eq!(sender.join().unwrap(), 4);
    assert!(matches!(receiver.next_event(None), Ok(Some(Event::Down { .. }))));
    assert!(matches!(receiver.next_event(None), Err(Error::Closed)));
}

#[test]
fn a_transmitter_finds_a_restarted_receiver_by_itself() {
    let mut all = Loop::connected(1);
    let address = all.receiver.local_addr();
    let old = std::mem::replace(&mut all.receiver, Receiver::bind(ANY_PORT, config()).unwrap());
    let (control, _, _) = old.into_parts().unwrap();
    all.wait_for(1, |event| matches!(event, Event::Down { reason: Reason::Fabric, .. }));
    drop(control);
    all.receiver = Receiver::bind(address, config()).unwrap();

    all.wait_for(2, |event| matches!(event, Event::Up { .. }));
    all.transmitters[0].send(tagged(0), vec![1]).unwrap();
    all.wait_for(1, is_payload);
}

#[test]
fn aborting_gives_pending_buffers_back_and_tells_the_receiver() {
    let mut all = Loop::connected(1);
    let mut transmitter = all.transmitters.remove(0);
    // The receiver is not running, so this fills the socket and stalls.
    transmitter.send(tagged(0), vec![0; 30_000_000]).unwrap();
    assert!(matches!(transmitter.flush(Some(Duration::from_millis(20))), Err(Error::TimedOut)));
    transmitter.abort();
    let Ok(Some(Event::Sent { buf, result, .. })) = transmitter.next_event(None) else { panic!() };
    assert_eq!((buf.len(), result), (30_000_000, Err(endpoint::Error::Interrupted)));
    assert!(matches!(transmitter.wait_connected(None), Err(Error::Closed)));
    let events = all.wait_for(2, |_| true);
    assert!(
        matches!(events[..], [Event::Lost { .. }, Event::Down { reason: Reason::PeerClosed, .. }]),
        "{events:?}"
    );
    assert_eq!((all.receiver.stats().failed_handshakes, all.receiver.peers().count()), (0, 0));
}

#[test]
fn with_nobody_there_waits_time_out_and_sends_fail() {
    let (_socket, address) = deaf_port();
    let mut transmitter = Transmitter::new(address, config()).unwrap();
    assert!(matches!(
        transmitter.wait_connected(Some(Duration::from_millis(20))),
        Err(Error::TimedOut)
    ));
    transmitter.send(tagged(0), vec![1]).unwrap();
    let flushed = transmitter.flush(None);
    assert!(matches!(flushed, Err(Error::Send { source: endpoint::Error::NotConnected, .. })));
    assert_eq!((transmitter.state(), transmitter.pending()), (State::Calling, 0));
}

#[test]
fn an_idle_receiver_sleeps() {
    let mut receiver = Receiver::bind(ANY_PORT, Config::default()).unwrap();
    assert!(receiver.next_event(NO_WAIT).unwrap().is_none());
    let (clock, mut watches) = (Clock::new(), [Watch::new(receiver.as_fd(), true, false)]);
    let deadline = clock.after(Some(Duration::from_millis(100)));
    assert_eq!(accelwire_os::poll(&mut watches, &clock, deadline).unwrap(), 0);
}

#[test]
fn a_port_in_use_is_named() {
    let (_socket, address) = deaf_port();
    let error = Receiver::bind(address, config()).unwrap_err();
    assert_eq!(error.to_string(), format!("cannot bind UDP port {} on 127.0.0.1", address.port()));
    assert!(matches!(Transmitter::bind(address, address, config()), Err(Error::Bind { .. })));
    assert!(matches!(Transmitter::new(ANY_PORT, config()), Err(Error::Route { .. })));
}

#[test]
fn a_fabric_port_in_use_fails_only_the_handshake() {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let (port, mut all) = (listener.local_addr().unwrap().port(), Loop::new(1));
    all.receiver.set_fabric_ports(port..=port);
    all.wait_for(1, |event| {
        matches!(event, Event::Failed { reason: Reason::Fabric, stage: State::Opening, .. })
    });
    all.receiver.set_fabric_ports(0..=0);
    all.wait_for(2, |event| matches!(event, Event::Up { .. }));
}

#[test]
fn garbage_on_the_control_port_is_counted_and_does_no_harm() {
    let (mut all, (stranger, _)) = (Loop::connected(1), deaf_port());
    for garbage in [&[][..], &[0xff; 2000]] {
        stranger.send_to(garbage, all.receiver.local_addr()).unwrap();
    }
    all.transmitters[0].send(tagged(0), vec![0; 2_000_000]).unwrap();
    assert!(is_payload(&all.wait_for(1, |_| true)[0]));
    assert!(all.receiver.stats().dropped_datagrams >= 2);
}

#[test]
fn the_parts_are_the_live_sockets() {
    let Loop { receiver, mut transmitters } = Loop::connected(1);
    let (control, links, machine) = transmitters.remove(0).into_parts().unwrap();
    assert!(machine.state().is_up() && control.local_addr().is_ok());
    drop(links);
    let Some((_, LinkSocket::Stream(mut stream))) = receiver.into_parts().unwrap().1.pop_first()
    else {
        panic!()
    };
    stream.set_nonblocking(false).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
