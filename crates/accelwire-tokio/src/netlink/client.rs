//! A client for any generic netlink family.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use accelwire_core::netlink::client::{self, Backlog, Config, Event, Request, RequestId, Stats};
use accelwire_core::netlink::wire::control::Family;

use super::{Error, Socket};
use crate::background::{Adapter, EVENTS_PER_TURN, Handle, Turn, Waiter, Waiters, event_stream};

/// A client for one generic netlink family. Any number of tasks can make requests at once.
///
/// Notifications wait for you up to [`Config::max_backlog_bytes`]. The kernel cannot be slowed, so
/// past that they are dropped, and an [`Event::NotificationsLost`] marks the gap.
#[derive(Clone, Debug)]
pub struct Client {
    handle: Handle<Requests>,
    stream: Waiter<Requests>,
}

#[derive(derive_more::Debug)]
#[debug("{client:?}")]
struct Requests {
    client: accelwire_netlink::Client,
    /// tokio has timers of its own, so it watches the socket and not what `client` lends.
    socket: RawFd,
    /// Each request that a future waits for, and its end once that has come.
    awaited: BTreeMap<RequestId, Option<Event>>,
    /// What a future read while it looked for its own reply. The next turn files it.
    early: VecDeque<Result<Event, Error>>,
    notifications: Backlog,
    spare: Vec<u8>,
    /// A request was withdrawn, and the machine has yet to hear of it.
    is_due: bool,
    is_released: bool,
}

/// The end of a request, or with `None` the notifications.
type Topic = Option<RequestId>;

impl Client {
    /// A client for the kernel's family of this name, with the default settings. The family is
    /// looked up by the first request.
    pub fn open(family: &str) -> Result<Self, Error> {
        Self::new(Socket::kernel()?, client::Client::new(family, Config::default()))
    }

    /// Joins a socket and a machine. It fails if the machine's window cannot fit the socket.
    pub fn new(socket: Socket, machine: client::Client) -> Result<Self, Error> {
        let notifications = Backlog::new(machine.config());
        let (awaited, early, spare, is_due, is_released) = Default::default();
        let (socket, client) =
            (socket.as_raw_fd(), accelwire_netlink::Client::new(socket, machine)?);
        let requests =
            Requests { client, socket, awaited, early, notifications, spare, is_due, is_released };
        let handle = Handle::spawn(requests)?;
        Ok(Self { stream: handle.waiter(None), handle })
    }

    /// Sends the attributes in `buf` and waits, for at most [`Config::request_timeout`].
    /// On success `buf` holds the reply's messages instead. A warning goes to the log.
    ///
    /// # Cancel safety
    ///
    /// Safe for a query or a dump. If the future is dropped, `buf` is as it was and a request that
    /// had not been sent is withdrawn. One that had been takes effect, and its reply is discarded.
    pub async fn call(&self, request: Request, buf: &mut Vec<u8>) -> Result<(), Error> {
        let submit =
            |client: &mut accelwire_netlink::Client, attributes| client.submit(request, attributes);
        self.request(submit, buf).await
    }

    /// Subscribes to one of the family's multicast groups, and waits until that stands.
    ///
    /// # Cancel safety
    ///
    /// Safe to repeat. If the future is dropped, the subscription may still come about.
    pub async fn subscribe(&self, group: &str) -> Result<(), Error> {
        self.request(|client, _| client.submit_subscribe(group), &mut Vec::new()).await
    }

    /// Ends a subscription. Notifications that have come are still given.
    pub fn unsubscribe(&self, group: &str) {
        self.handle.command(|r| r.client.unsubscribe(group));
    }

    /// Waits for news of a subscription: a notification, a loss, or its end.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Event, Error> {
        Ok(self.handle.until(None, |r| r.notifications.pop()).await?)
    }

    /// The family as the last lookup described it.
    pub fn family(&self) -> Option<Family> {
        self.handle.access(|r| r.client.family().cloned())
    }

    /// The machine's counters.
    pub fn stats(&self) -> Stats {
        self.handle.access(|r| {
            let mut stats = r.client.stats();
            stats.dropped_backlog += r.notifications.dropped();
            stats
        })
    }

    /// `submit` gets a copy of `buf`, which is replaced only by a reply.
    async fn request(
        &self,
        submit: impl FnOnce(&mut accelwire_netlink::Client, Vec<u8>) -> RequestId,
        buf: &mut Vec<u8>,
    ) -> Result<(), Error> {
        tokio::task::coop::consume_budget().await;
        let at_once = self.handle.command(|r| {
            r.spare.clone_from(buf);
            let id = submit(&mut r.client, mem::take(&mut r.spare));
            // The kernel answers inside the call that sends, so mostly there is nothing to wait for.
            match r.client.next_event(Some(Duration::ZERO)).transpose() {
                Some(Ok(end @ Event::Done { request, .. })) if request == id => {
                    Ok(r.finish(end, buf))
                }
                other => {
                    r.early.extend(other);
                    r.awaited.insert(id, None);
                    Err(id)
                }
            }
        });
        let id = match at_once {
            Ok(result) => return result,
            Err(id) => id,
        };
        let take = |r: &mut Requests| {
            r.awaited.get(&id)?.as_ref()?;
            r.awaited.remove(&id)?.map(|end| r.finish(end, buf))
        };
        self.handle.until(Some(id), take).await?
    }
}

event_stream!(Client, Event, Error, |r| r.notifications.pop().map(|event| Some(Ok(event))));

impl Requests {
    fn finish(&mut self, end: Event, buf: &mut Vec<u8>) -> Result<(), Error> {
        let Event::Done { buf: reply, result, .. } = end else {
            unreachable!("only that ends one")
        };
        Ok(result.map(|()| self.spare = mem::replace(buf, reply))?)
    }
}

impl Adapter for Requests {
    type Topic = Topic;

    fn turn(&mut self, waiters: &mut Waiters<Topic>) -> Turn {
        self.is_due = false;
        for _ in 0..EVENTS_PER_TURN {
            let early = self.early.pop_front().map(|early| early.map(Some));
            match early.unwrap_or_else(|| self.client.next_event(Some(Duration::ZERO))) {
                // To drop the client with a request unsent would block.
                Ok(None) if self.is_released && self.client.next_wake().timeout.is_none() => {
                    return Turn::Done;
                }
                Ok(None) => return Turn::Wait(self.client.next_wake()),
                Ok(Some(event @ Event::Done { request, .. })) => {
                    self.awaited.entry(request).and_modify(|end| *end = Some(event));
                    waiters.wake(Some(request));
                }
                Ok(Some(Event::Warning { text, .. })) => log::warn!("the kernel warns: {text}"),
                Ok(Some(event)) => {
                    self.notifications.push(event);
                    waiters.wake(None);
                }
                // The machine has failed whatever was under way, so the futures hear of it.
                Err(error) => log::warn!("netlink: {error:?}"),
            }
        }
        Turn::Again
    }

    fn is_due(&self) -> bool {
        self.is_due
    }

    fn abandon(&mut self, topic: Topic) {
        if let Some(request) = topic {
            self.awaited.remove(&request);
            self.is_due |= self.client.cancel(request);
        }
    }

    fn release(&mut self) {
        self.is_released = true;
    }
}

impl AsRawFd for Requests {
    fn as_raw_fd(&self) -> RawFd {
        self.socket
    }
}
