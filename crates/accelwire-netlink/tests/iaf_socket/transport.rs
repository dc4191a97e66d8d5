//! Peers that are absent, deaf, full or wrong.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::iaf::wire::FAMILY;
use accelwire_core::netlink::client::{self, Config, Error::*, Event, Request};
use accelwire_netlink::{Client, Error, Fabric, Server, Socket};
use accelwire_os::{Clock, Watch};
use accelwire_testkit::iaf::exchange;

use crate::emulated::{Emulated, TIMEOUT, unused_port_id};

fn client(peer: u32, change: impl FnOnce(&mut Config)) -> Result<Client, Error> {
    let mut config = Config::default();
    config.request_timeout = TIMEOUT;
    change(&mut config);
    Client::new(Socket::connect_usersock(peer)?, client::Client::new(FAMILY, config))
}

fn call(client: &mut Client, command: u8) -> Result<(), Error> {
    let mut buf = Vec::new();
    accelwire_core::iaf::wire::Request::Devices.encode(&mut buf);
    client.call(Request::query(command, 1), &mut buf)
}

#[test]
fn an_absent_peer_is_reported_at_once_and_found_when_it_comes() -> Result<(), Error> {
    let port_id = unused_port_id();
    let mut client = client(port_id, |_| ())?;
    assert!(matches!(call(&mut client, 13), Err(Error::Netlink { source: PeerLost, .. })));
    let _emulated = Emulated::start(Topology::mesh(1), port_id, 32);
    call(&mut client, 13)
}

#[test]
fn a_deaf_peer_runs_into_the_deadline() -> Result<(), Error> {
    let deaf = Socket::bind_usersock(0)?;
    let timeout = Duration::from_millis(20);
    let mut hasty = client(deaf.port_id(), |config| config.request_timeout = timeout)?;
    assert!(matches!(call(&mut hasty, 13), Err(Error::Netlink { source: TimedOut { .. }, .. })));

    let mut patient = client(deaf.port_id(), |_| ())?;
    assert_eq!(patient.next_event(None)?, None, "nothing is unfinished");
    patient.submit(Request::query(13, 1), Vec::new());
    assert_eq!(patient.next_event(Some(timeout))?, None);
    assert_eq!(patient.into_parts().1.stats().lookups, 1);
    Ok(())
}

#[test]
fn a_full_peer_gets_the_request_once_it_has_room() -> Result<(), Error> {
    let socket = Socket::bind_usersock(0)?;
    let filler = Socket::connect_usersock(socket.port_id())?;
    for size in [60_000, 1] {
        let full = std::iter::repeat_with(|| filler.send(&vec![0; size])).find_map(Result::err);
        assert_eq!(full.unwrap().kind(), ErrorKind::WouldBlock);
    }
    let mut client = client(socket.port_id(), |_| ())?;
    let id = client.submit(Request::query(13, 1), Vec::new());
    assert_eq!(client.next_event(Some(Duration::from_millis(5)))?, None);

    let mut server = Server::new(socket, Emulator::new(Topology::mesh(1), Default::default()));
    let waiting = thread::spawn(move || client.next_event(None));
    while !waiting.is_finished() {
        server.next_event(Some(Duration::from_millis(2)))?;
    }
    let event = waiting.join().unwrap()?;
    assert!(matches!(event, Some(Event::Done { request, result: Ok(()), .. }) if request == id));
    assert!(server.into_parts().1.stats().dropped_malformed > 0);
    Ok(())
}

#[test]
fn a_reply_larger_than_the_buffer_is_an_error_and_the_next_is_fine() -> Result<(), Error> {
    let emulated = Emulated::start(Topology::mesh(16), unused_port_id(), 32);
    let mut client = client(emulated.port_id, |config| config.max_datagram_bytes = 1024)?;
    assert!(matches!(call(&mut client, 1), Err(Error::Netlink { source: ReplyTooLarge, .. })));
    call(&mut client, 13)
}

#[test]
fn junk_and_repeats_from_the_peer_do_no_harm() -> Result<(), Error> {
    let (mut peer, clock) = (Socket::bind_usersock(0)?, Clock::new());
    let mut fabric = crate::emulated::connect(peer.port_id(), TIMEOUT);
    let asking = thread::spawn(move || (fabric.list_ports(None), fabric.stats().netlink));
    let mut emulator = Emulator::new(Topology::mesh(1), device::Config::default());
    let mut buf = [0; 4096];
    while !asking.is_finished() {
        let readable = Watch::new(peer.as_fd(), true, false);
        accelwire_os::poll(&mut [readable], &clock, clock.after(Some(Duration::from_millis(2))))?;
        let Ok((n, sender)) = peer.recv_from(&mut buf) else { continue };
        for answer in exchange(&mut emulator, Time(0), sender, &buf[..n]) {
            // The client may be gone before the last repeat.
            for datagram in [&[0xee; 37], &answer[..], &answer[..]] {
                _ = peer.send_to(datagram, sender);
            }
        }
    }
    let (listing, stats) = asking.join().unwrap();
    assert_eq!((listing?.ports.len(), stats.dropped_malformed, stats.dropped_stale), (16, 6, 5));
    Ok(())
}

#[test]
fn a_window_that_the_socket_cannot_hold_is_refused() {
    let refused = client(1, |config| config.max_window_bytes = usize::MAX);
    assert!(
        matches!(refused, Err(Error::Io { source: error, .. }) if error.to_string().contains("rmem_max"))
    );
    assert!(client(1, |config| config.max_window_bytes = 300_000).is_ok());
}

const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<(Client, Fabric, Server, Error)>();
};
