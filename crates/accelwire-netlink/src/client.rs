//! A blocking client for any generic netlink family.

use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use accelwire_core::netlink::client::{self, Backlog, Config, Event, Request, RequestId, Stats};
use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{Generic, Messages};
use accelwire_os::Wake;

use crate::driver::{Driver, Finishing};
use crate::machine::Machine;
use crate::{Error, Socket};

/// A client for one generic netlink family.
///
/// [`call`](Self::call) makes one request at a time, with two system calls and no allocation.
/// [`submit`](Self::submit) and [`next_event`](Self::next_event) make many share a write.
/// After [`subscribe`](Self::subscribe), `next_event` gives the family's notifications too.
///
/// The descriptor that it lends is readable whenever `next_event` has something to give or to do.
/// A drop still sends what was submitted, for up to 30 s, and logs what fails.
///
/// ```
/// use accelwire_core::netlink::client::Request;
/// use accelwire_core::netlink::wire::{Generic, Message, control, write_attributes};
///
/// let mut client = accelwire_netlink::Client::open(control::NAME)?;
/// let mut buf = Vec::new();
/// write_attributes(&mut buf, |w| w.u16(control::FAMILY_ID, 16))?;
/// client.call(Request::query(control::GET_FAMILY, 1), &mut buf)?;
///
/// let reply = Generic::decode(Message::decode(&mut &buf[..])?.payload)?;
/// assert_eq!(reply.attributes().require(control::FAMILY_NAME)?.text()?, "nlctrl");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Client {
    driver: Finishing<client::Client>,
}

impl Client {
    /// A client for the kernel's family of this name, with the default settings. The family is
    /// looked up by the first request.
    pub fn open(family: &str) -> Result<Self, Error> {
        Self::new(Socket::kernel()?, client::Client::new(family, Config::default()))
    }

    /// Joins a socket and a machine. It fails if the machine's window cannot fit the socket.
    pub fn new(socket: Socket, machine: client::Client) -> Result<Self, Error> {
        let (window_bytes, held) =
            (machine.config().max_window_bytes, Backlog::new(machine.config()));
        Ok(Self { driver: Driver::start(socket, machine, held, window_bytes)? })
    }

    /// Sends the attributes in `buf` and waits, for at most [`Config::request_timeout`].
    /// On success `buf` holds the reply's messages instead. A warning goes to the log.
    pub fn call(&mut self, request: Request, buf: &mut Vec<u8>) -> Result<(), Error> {
        // Each call sets the results of submitted requests aside, and nobody is taking them.
        if self.driver.held.results() >= self.driver.machine().config().max_requests {
            return Err(client::Error::TooManyRequests.into());
        }
        let ours = self.submit(request, mem::take(buf));
        self.finish(ours, buf)
    }

    /// Subscribes to one of the family's multicast groups, and waits until that stands. Each
    /// [`Event::Notification`] then comes from [`next_event`](Self::next_event), in order.
    ///
    /// ```no_run
    /// use accelwire_core::netlink::client::Event;
    ///
    /// let mut client = accelwire_netlink::Client::open("ethtool")?;
    /// client.subscribe("monitor")?;
    /// while let Some(event) = client.next_event(None)? {
    ///     match event {
    ///         Event::Notification { notification, .. } => println!("{}", notification.command),
    ///         Event::NotificationsLost { .. } => println!("time to read the state again"),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok::<(), accelwire_netlink::Error>(())
    /// ```
    #[doc(alias = "nl_socket_add_membership")]
    pub fn subscribe(&mut self, group: &str) -> Result<(), Error> {
        let ours = self.submit_subscribe(group);
        self.finish(ours, &mut Vec::new())
    }

    /// Ends a subscription. Notifications that came during an earlier call are still given.
    pub fn unsubscribe(&mut self, group: &str) {
        self.driver.machine_mut().unsubscribe(group);
    }

    /// Queues a request, which the next waiting call sends.
    pub fn submit(&mut self, request: Request, buf: Vec<u8>) -> RequestId {
        self.driver.machine_mut().request(request, buf)
    }

    /// Starts a [`subscribe`](Self::subscribe), which ends with [`Event::Done`].
    pub fn submit_subscribe(&mut self, group: &str) -> RequestId {
        self.driver.machine_mut().subscribe(group)
    }

    /// Withdraws a submitted request unless it has been sent; see [`client::Client::cancel`].
    pub fn cancel(&mut self, request: RequestId) -> bool {
        self.driver.machine_mut().cancel(request)
    }

    /// Waits for news of a submitted request or a subscription. `None` if `timeout` passes, or there
    /// is neither. A zero timeout never sleeps.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        Ok(self.driver.next_event(timeout)?)
    }

    /// For a loop that watches the [`Socket`] itself: when to call `next_event` even if that has not
    /// become readable.
    pub fn next_wake(&self) -> Wake {
        self.driver.next_wake()
    }

    /// The family as the last lookup described it.
    pub fn family(&self) -> Option<&Family> {
        self.driver.machine().family()
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.driver.machine().counts(&self.driver.held)
    }

    /// Gives the socket and the machine back. Take the waiting events first, and read the socket
    /// before you wait on it, as it may hold datagrams that were read ahead.
    pub fn into_parts(self) -> (Socket, client::Client) {
        Driver::into_parts(self.driver)
    }

    /// Waits for the end of one request, and keeps the other events for later.
    fn finish(&mut self, ours: RequestId, buf: &mut Vec<u8>) -> Result<(), Error> {
        let mut take = |event| match event {
            Event::Done { request, buf: returned, result, .. } if request == ours => {
                *buf = returned;
                Ok(result)
            }
            Event::Warning { request, text, .. } if request == ours => {
                log::warn!("the kernel warns: {text}");
                Err(None)
            }
            other => Err(Some(other)),
        };
        let mut failure = None;
        loop {
            match self.driver.wait_for(&mut take) {
                Ok(result) => return result.map_err(|error| failure.unwrap_or(error.into())),
                // The request has been failed, and its event brings the buffer back.
                Err(error) => failure = Some(error.into()),
            }
        }
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.lend()
    }
}

impl AsRawFd for Client {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// The kernel's generic netlink families that this network namespace can use.
pub fn families() -> Result<Vec<Family>, Error> {
    let mut buf = Vec::new();
    Client::open(control::NAME)?.call(Request::dump(control::GET_FAMILY, 1), &mut buf)?;
    let families = Messages::new(&buf)
        .map(|message| Family::decode(Generic::decode(message?.payload)?.attributes()));
    Ok(families.collect::<Result<_, _>>().map_err(client::Error::from)?)
}
