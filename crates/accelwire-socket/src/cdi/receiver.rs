use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream, UdpSocket};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{self, Channel, Config, Event, Stats};
use accelwire_core::cdi::probe::{Link, State};
use accelwire_os::Watch;

use super::driver::Driver;
use super::{Error, LinkSocket, net};
use crate::nonblocking::attempt;

/// Receives payloads from every transmitter that calls one UDP port.
#[derive(Debug)]
pub struct Receiver {
    driver: Driver<endpoint::Receiver>,
}

impl Receiver {
    /// Binds the control socket. With port 0 the system picks one; see
    /// [`local_addr`](Self::local_addr).
    pub fn bind(address: SocketAddrV4, config: Config) -> Result<Self, Error> {
        let (control, local) = net::bind(address)?;
        Ok(Self { driver: Driver::new(endpoint::Receiver::new(local, config), control, local)? })
    }

    /// Keeps the fabric to these TCP ports, for a firewall's sake. Each handshake under way needs
    /// one. By default the system picks them.
    pub fn set_fabric_ports(&mut self, ports: RangeInclusive<u16>) {
        self.driver.listen_ports = ports;
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.driver.next_event(self.driver.waiter.clock.after(timeout))
    }

    /// Takes back the `data` of a payload from `peer`, to build a later one in it without
    /// allocating.
    pub fn recycle(&mut self, peer: SocketAddrV4, buf: Vec<u8>) {
        self.driver.machine.recycle(peer, buf);
    }

    /// Takes no more payloads, waits up to `linger` for the transmitters to take their last
    /// completions and hang up, and tells them. With zero it does not wait.
    ///
    /// An SDK transmitter reports its last payload as failed if this follows it at once.
    ///
    /// `next_event` then gives the last events, and after that [`Error::Closed`].
    pub fn close(&mut self, linger: Option<Duration>) -> Result<(), Error> {
        let Driver { machine, waiter, links, .. } = &mut self.driver;
        let deadline = waiter.clock.after(linger);
        let mut open: Vec<(Channel, &TcpStream)> = (links.iter())
            .filter_map(|(&link, socket)| match socket {
                LinkSocket::Stream(stream) => Some((Channel::Link(link), stream)),
                LinkSocket::Listener(_) => None,
            })
            .collect();
        loop {
            open.retain(|&(channel, stream)| wind_down(machine, channel, stream).unwrap_or(false));
            if open.is_empty() || waiter.has_passed(deadline) {
                return self.driver.close();
            }
            let watch = |&(channel, stream): &(Channel, _)| {
                Watch::new(TcpStream::as_fd(stream), true, !machine.write_buf(channel).is_empty())
            };
            let mut watches: Vec<Watch<'_>> = open.iter().map(watch).collect();
            accelwire_os::poll(&mut watches, &waiter.clock, deadline)?;
        }
    }

    /// Every transmitter that is known, with its present state.
    pub fn peers(&self) -> impl Iterator<Item = (SocketAddrV4, State)> {
        self.driver.machine.peers()
    }

    /// The address that transmitters call.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// Gives up the control socket, the links and the machine. Take waiting events first.
    pub fn into_parts(self) -> (UdpSocket, BTreeMap<Link, LinkSocket>, endpoint::Receiver) {
        (self.driver.control, self.driver.links, self.driver.machine)
    }
}

/// Writes a link's last output and then its end, and gives whether the peer has yet to hang up.
/// Closing with input unread would reset the connection and could lose that output.
fn wind_down(
    machine: &mut endpoint::Receiver,
    channel: Channel,
    mut stream: &TcpStream,
) -> io::Result<bool> {
    if !machine.write_buf(channel).is_empty()
        && let Some(n) = attempt(|| stream.write(machine.write_buf(channel)))?
    {
        machine.write_done(channel, n);
    }
    if machine.write_buf(channel).is_empty() {
        stream.shutdown(Shutdown::Write)?;
    }
    Ok(attempt(|| stream.read(&mut [0; 16 << 10]))? != Some(0))
}

/// Readable whenever [`Receiver::next_event`] has work, once it has given `None`.
impl AsFd for Receiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.waiter.as_fd()
    }
}
