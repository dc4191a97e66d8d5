//! A blocking client for any generic netlink family.

use std::collections::VecDeque;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_core::netlink::client::{self, Config, Event, Request, RequestId, Stats};
use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{Generic, Messages};

use crate::driver::Driver;
use crate::{Error, Socket};

/// A client for one generic netlink family.
///
/// [`call`](Self::call) makes one request at a time, with two system calls and no allocation.
/// [`submit`](Self::submit) and [`next_event`](Self::next_event) make many share a write.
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
    driver: Driver<client::Client>,
    /// Events of submitted requests that came during a `call`.
    held: VecDeque<Event>,
}

impl Client {
    /// A client for the kernel's family of this name, with the default settings. The family is
    /// looked up by the first request.
    pub fn open(family: &str) -> Result<Self, Error> {
        Self::new(Socket::kernel()?, client::Client::new(family, Config::default()))
    }

    /// Joins a socket and a machine. It fails if the machine's window cannot fit the socket.
    pub fn new(socket: Socket, machine: client::Client) -> Result<Self, Error> {
        let window_bytes = machine.config().max_window_bytes;
        Ok(Self { driver: Driver::new(socket, machine, window_bytes)?, held: VecDeque::new() })
    }

    /// Sends the attributes in `buf` and waits, for at most [`Config::request_timeout`].
    /// On success `buf` holds the reply's messages instead. A warning goes to the log.
    pub fn call(&mut self, request: Request, buf: &mut Vec<u8>) -> Result<(), Error> {
        let ours = self.submit(request, mem::take(buf));
        let mut failure = None;
        loop {
            match self.driver.next_event(None) {
                Ok(Some(Event::Done { request, buf: returned, result, .. })) if request == ours => {
                    *buf = returned;
                    return failure.map_or(result.map_err(Error::from), Err);
                }
                Ok(Some(Event::Warning { request, text, .. })) if request == ours => {
                    log::warn!("the kernel warns: {text}");
                }
                Ok(other) => self.held.extend(other),
                // The request has been failed, and its event brings the buffer back.
                Err(error) => failure = Some(error.into()),
            }
        }
    }

    /// Queues a request, which the next waiting call sends.
    pub fn submit(&mut self, request: Request, buf: Vec<u8>) -> RequestId {
        self.driver.machine.request(request, buf)
    }

    /// Waits for news of a submitted request. `None` if `timeout` passes, or none is unfinished.
    pub fn next_event(&mut self, timeout: Option<Duration>) -> Result<Option<Event>, Error> {
        match self.held.pop_front() {
            None => Ok(self.driver.next_event(timeout)?),
            held => Ok(held),
        }
    }

    /// The family as the last lookup described it.
    pub fn family(&self) -> Option<&Family> {
        self.driver.machine.family()
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.driver.machine.stats()
    }

    /// Gives the socket and the machine back. Take the waiting events first, and read the socket
    /// before you wait on it, as it may hold datagrams that were read ahead.
    pub fn into_parts(self) -> (Socket, client::Client) {
        (self.driver.socket, self.driver.machine)
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.socket.as_fd()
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
