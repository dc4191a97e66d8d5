use std::collections::BTreeMap;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{self, Config, Event, SendId, Stats};
use accelwire_core::cdi::probe::{Link, State};
use accelwire_core::cdi::wire::Metadata;

use super::driver::Driver;
use super::{Error, LinkSocket, net};

/// Sends payloads to one receiver, and reconnects by itself.
///
/// Either follow [`next_event`](Self::next_event), which gives each buffer back, or use
/// [`wait_connected`](Self::wait_connected) and [`flush`](Self::flush), which use events up.
#[derive(Debug)]
pub struct Transmitter {
    driver: Driver<endpoint::Transmitter>,
}

impl Transmitter {
    /// Starts to call `receiver` from a port that the system picks. It does not wait for an answer.
    pub fn new(receiver: SocketAddrV4, config: Config) -> Result<Self, Error> {
        Self::bind(net::ANYWHERE, receiver, config)
    }

    /// The same, with the control socket bound to `local`.
    pub fn bind(
        local: SocketAddrV4,
        receiver: SocketAddrV4,
        config: Config,
    ) -> Result<Self, Error> {
        let (control, mut local) = net::bind(local)?;
        let (ip, receiver) = net::route(*local.ip(), receiver)
            .map_err(|source| Error::Route { address: receiver, source })?;
        local.set_ip(ip);
        let machine = endpoint::Transmitter::new(local, receiver, config);
        Ok(Self { driver: Driver::new(machine, control, local)? })
    }

    /// Works until there is news, or gives `None` after `timeout`. Refused input goes to the log
    /// instead of here.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        self.driver.next_event(self.driver.waiter.clock.after(timeout))
    }

    /// Queues a payload and writes as much as the socket takes now. The rest goes out during later
    /// calls. `buf` comes back in an [`Event::Sent`], with an error if the connection is down.
    pub fn send(&mut self, metadata: Metadata, buf: Vec<u8>) -> Result<SendId, Error> {
        let id = self.driver.machine.send(metadata, buf);
        self.driver.obey()?;
        // A send that fails at once must wake a caller who sleeps on our descriptor.
        if !self.driver.events.is_empty() {
            self.driver.waiter.wake_by(Some(Time(0)))?;
        }
        Ok(id)
    }

    /// Works until the connection is up. It fails if an earlier payload has.
    pub fn wait_connected(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.work_until(timeout, |machine| machine.state().is_up())
    }

    /// Works until the receiver has confirmed every payload, or one of them has failed.
    pub fn flush(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.work_until(timeout, |machine| machine.pending() == 0)
    }

    /// Tells the receiver and closes the link, without waiting. `next_event` then gives back what
    /// was pending, and after that [`Error::Closed`].
    ///
    /// An SDK receiver confirms packets before its application has them, and frees them when it is
    /// told. Give it a moment after the last payload.
    pub fn close(&mut self) -> Result<(), Error> {
        self.driver.close()
    }

    /// How many payloads are queued, or await the receiver's confirmation.
    pub fn pending(&self) -> usize {
        self.driver.machine.pending()
    }

    /// The present state, which events may not have told yet.
    pub fn state(&self) -> State {
        self.driver.machine.state()
    }

    /// The control socket's address, by which the receiver names us.
    pub fn local_addr(&self) -> SocketAddrV4 {
        self.driver.local
    }

    /// Counts since the start.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// Gives up the control socket, the link and the machine. Take waiting events first.
    pub fn into_parts(self) -> (UdpSocket, BTreeMap<Link, LinkSocket>, endpoint::Transmitter) {
        (self.driver.control, self.driver.links, self.driver.machine)
    }

    fn work_until(
        &mut self,
        timeout: Option<Duration>,
        done: impl Fn(&endpoint::Transmitter) -> bool,
    ) -> Result<(), Error> {
        let deadline = self.driver.waiter.clock.after(timeout);
        let mut failure = None;
        while !self.driver.events.is_empty() || failure.is_none() && !done(&self.driver.machine) {
            match self.driver.next_event(deadline)?.ok_or(Error::TimedOut)? {
                Event::Sent { result, .. } => failure = failure.or(result.err()),
                event => log::info!("{event:?}"),
            }
        }
        failure.map_or(Ok(()), |source| Err(Error::Send { source }))
    }
}

/// Readable whenever [`Transmitter::next_event`] has work, once it has given `None`.
impl AsFd for Transmitter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.waiter.as_fd()
    }
}
