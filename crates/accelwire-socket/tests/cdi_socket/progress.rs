//! Every call makes progress, and `None` means that the descriptor will signal again.

use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::udp;
use accelwire_socket::cdi::{Error, Receiver, Transmitter, UdpReceiver, UdpTransmitter};
use accelwire_testkit::cdi::{pattern, tagged};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::connected::{Loop, config, deaf_port};
use crate::{ANY_PORT, NO_WAIT, TIMEOUT};

/// Wakes only for new readiness, as mio and tokio do.
struct EdgeTriggered(Epoll);

impl EdgeTriggered {
    fn new(adapters: &[&dyn AsFd]) -> Self {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
        let interest = EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0);
        adapters.iter().for_each(|adapter| epoll.add(adapter.as_fd(), interest).unwrap());
        Self(epoll)
    }

    fn wait(&self) {
        let timeout = EpollTimeout::try_from(TIMEOUT.unwrap()).unwrap();
        assert!(self.0.wait(&mut [EpollEvent::empty(); 2], timeout).unwrap() > 0, "no signal");
    }
}

/// No ping comes to wake a loop that has missed its signal.
fn without_pings() -> Config {
    let mut config = config();
    (config.probe.ping_interval, config.probe.silence_timeout) = (Duration::MAX, Duration::MAX);
    config
}

#[test]
fn an_edge_triggered_loop_connects_sends_and_closes() {
    let mut receiver = Receiver::bind(ANY_PORT, without_pings()).unwrap();
    let mut transmitter = Transmitter::new(receiver.local_addr(), without_pings()).unwrap();
    let (edges, mut told) = (EdgeTriggered::new(&[&receiver, &transmitter]), Vec::new());
    let mut closed = [false; 2];
    while closed != [true; 2] {
        edges.wait();
        while !closed[0] {
            match transmitter.next_event(NO_WAIT) {
                Ok(Some(Event::Up { .. })) => _ = transmitter.send(tagged(0), vec![0; 40 << 20]),
                Ok(Some(Event::Sent { result, .. })) => {
                    result.unwrap();
                    transmitter.start_close();
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) => closed[0] = matches!(error, Error::Closed),
            }
        }
        while !closed[1] {
            match receiver.next_event(NO_WAIT) {
                Ok(Some(Event::Payload { payload, .. })) => {
                    told.push(payload.data.len().to_string())
                }
                Ok(Some(Event::Down { reason, .. })) => {
                    told.push(format!("{reason:?}"));
                    receiver.start_close(TIMEOUT);
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(error) => closed[1] = matches!(error, Error::Closed),
            }
        }
    }
    assert_eq!(told, ["41943040", "PeerClosed"]);
}

#[test]
fn an_edge_triggered_loop_gets_every_datagram_and_the_timer() {
    let mut config = udp::Config::default();
    config.silence_timeout = Duration::from_millis(300);
    let mut receiver = UdpReceiver::bind(ANY_PORT, config).unwrap();
    let edges = EdgeTriggered::new(&[&receiver]);
    let mut transmitter = UdpTransmitter::new(receiver.local_addr(), Default::default()).unwrap();
    transmitter.send_slice(tagged(0), &pattern(0, 50_000), TIMEOUT).unwrap();
    let (socket, mut cutter) = (deaf_port().0, udp::cutter());
    cutter.start(tagged(1), 50_000).unwrap();
    socket.send_to(cutter.next_packet().unwrap().0, receiver.local_addr()).unwrap();
    let mut events = Vec::new();
    while events.len() < 2 {
        edges.wait();
        events.extend(std::iter::from_fn(|| receiver.next_event(NO_WAIT).unwrap()));
    }
    assert!(matches!(events[..], [Event::Payload { .. }, Event::Lost { .. }]));
}

#[test]
fn a_send_that_fails_at_once_signals() {
    let (_socket, address) = deaf_port();
    let mut config = config();
    config.probe.reset_interval = Duration::MAX;
    let mut transmitter = Transmitter::new(address, config).unwrap();
    let edges = EdgeTriggered::new(&[&transmitter]);
    for n in 0..2 {
        assert!(transmitter.next_event(NO_WAIT).unwrap().is_none());
        transmitter.send(tagged(n), vec![]).unwrap();
        edges.wait();
        assert!(matches!(transmitter.next_event(NO_WAIT), Ok(Some(Event::Sent { .. }))));
    }
}

#[test]
fn a_program_that_only_sends_has_its_payloads_confirmed() {
    let Loop { mut receiver, mut transmitters } = Loop::connected(1);
    let receiving = thread::spawn(move || {
        while !matches!(receiver.next_event(TIMEOUT).unwrap().unwrap(), Event::Down { .. }) {}
    });
    let (mut transmitter, start) = (transmitters.remove(0), Instant::now());
    while transmitter.stats().payloads < 20 {
        assert!(Some(start.elapsed()) < TIMEOUT);
        transmitter.send(tagged(0), vec![0; 1000]).unwrap();
        thread::sleep(Duration::from_millis(40));
    }
    assert!(transmitter.state().is_up() && transmitter.stats().dropped_payloads == 0);
    transmitter.abort();
    receiving.join().unwrap();
}

#[test]
fn a_receiver_with_payloads_waiting_still_answers_the_control_channel() {
    let mut all = Loop::connected(1);
    (0..500).for_each(|n| _ = all.transmitters[0].send(tagged(n), vec![]).unwrap());
    all.receiver.next_event(TIMEOUT).unwrap().unwrap();
    let _second = Transmitter::new(all.receiver.local_addr(), config()).unwrap();
    let mut taken = 1;
    while all.receiver.peers().count() < 2 {
        thread::sleep(Duration::from_millis(5));
        all.receiver.next_event(TIMEOUT).unwrap().unwrap();
        taken += 1;
    }
    assert!(taken < all.receiver.stats().payloads, "{taken}");
}

#[test]
fn close_keeps_the_pause_that_an_sdk_needs() {
    let mut receiver = Receiver::bind(ANY_PORT, config()).unwrap();
    let mut config = config();
    config.close_pause = Config::default().close_pause;
    let mut transmitter = Transmitter::new(receiver.local_addr(), config).unwrap();
    let receiving = thread::spawn(move || {
        loop {
            if let Event::Down { reason, .. } = receiver.next_event(TIMEOUT).unwrap().unwrap() {
                return (reason, Instant::now());
            }
        }
    });
    transmitter.wait_connected(TIMEOUT).unwrap();
    let sent = Instant::now();
    transmitter.send_slice(tagged(0), &[1], TIMEOUT).unwrap();
    transmitter.close().unwrap();
    let (reason, told) = receiving.join().unwrap();
    assert!(transmitter.is_closed() && reason == Reason::PeerClosed);
    assert!(told - sent >= Duration::from_millis(250));
}

#[test]
fn links_have_keep_alive() {
    let Loop { receiver, mut transmitters } = Loop::connected(1);
    let links = [receiver.into_parts().unwrap().1, transmitters.remove(0).into_parts().unwrap().1];
    let sockets = links.iter().flat_map(|links| links.values());
    assert_eq!(
        sockets.filter(|socket| socket2::SockRef::from(*socket).keepalive().unwrap()).count(),
        2
    );
}
