//! One connection's libfabric endpoint: moves messages between it and the core's machine.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddrV4;
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Link, Remote};
use accelwire_core::cdi::transport::{End, Incoming, MessageSize, Outgoing};
use accelwire_core::cdi::wire::{Gid, PROBE_COUNT};

use crate::ffi::{CallError, Endpoint};
use crate::provider::{Direction, Provider};

/// An endpoint that cannot wake us is looked at on a timer. The sleep is this part of the time for
/// which it has been idle, so a stream with short gaps is met soon and a silent one costs little.
const SLEEP_PER_IDLE_TIME: u32 = 8;
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(5);

/// The SDK lets EFA hold back up to this many sends, to start them together.
const EFA_SEND_BATCH: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the receiver's fabric address is not IPv4; give both ends the same provider")]
    NotIpv4,
    #[error("a message is over {0} bytes; give both ends the same max_message_bytes")]
    TooLong(usize),
    #[error("messages of {0} bytes are too short for the probe; raise max_message_bytes")]
    TooShort(usize),
    #[error("every one of the ports {0:?} is in use")]
    NoPort(RangeInclusive<u16>),
}

#[derive(Debug)]
pub(crate) struct FabricLink {
    pub(crate) endpoint: Endpoint,
    /// The other end's control address.
    pub(crate) peer: SocketAddrV4,
    pub(crate) size: MessageSize,
    pub(crate) gid: Gid,
    /// Slots that hold nothing and are not posted.
    free: Vec<usize>,
    /// Filled slots that the provider has yet to accept.
    unsent: VecDeque<usize>,
    /// The number and the length of the message in each slot.
    messages: Vec<(u64, usize)>,
    /// The bytes of the messages that have not completed, and the most there may be.
    open_bytes: usize,
    window_bytes: usize,
    completions: Vec<(usize, usize)>,
    batch_sends: bool,
    last_activity: Time,
    completed_count: u64,
}

/// What one read of a link's queue came to.
pub(crate) struct Progress {
    pub(crate) moved: bool,
    /// Whether another read is worth it in this turn.
    pub(crate) wants_more: bool,
}

type Exchanged = Result<Progress, LinkError>;

/// What differs between a transmitter's links and a receiver's.
pub(crate) trait Role: End + 'static {
    const DIRECTION: Direction;

    fn opened(&mut self, link: Link, opened: &FabricLink);
    fn exchange(&mut self, with: &mut FabricLink, link: Link, now: Time) -> Exchanged;
    fn wants(&self, _: Link) -> bool {
        true
    }
    fn is_draining(&self, _: Link) -> bool {
        false
    }
}

impl Role for Outgoing {
    const DIRECTION: Direction = Direction::Send;

    fn opened(&mut self, link: Link, opened: &FabricLink) {
        self.opened(link, opened.gid, opened.size);
    }

    fn exchange(&mut self, with: &mut FabricLink, link: Link, now: Time) -> Exchanged {
        Ok(Progress { moved: with.transmit(self, link, now)?, wants_more: with.is_full() })
    }
}

impl Role for Incoming {
    const DIRECTION: Direction = Direction::Receive;

    fn opened(&mut self, link: Link, opened: &FabricLink) {
        self.opened(link, opened.gid, opened.size);
    }

    fn exchange(&mut self, with: &mut FabricLink, link: Link, now: Time) -> Exchanged {
        let moved = with.receive(self, link, now)? > 0;
        // A payload is handed over while it is in the cache.
        Ok(Progress { moved, wants_more: !self.has_news() && self.wants_messages(link) })
    }

    fn wants(&self, link: Link) -> bool {
        self.wants_messages(link)
    }

    fn is_draining(&self, link: Link) -> bool {
        self.is_draining(link)
    }
}

impl FabricLink {
    pub(crate) fn open(
        provider: &Provider,
        direction: Direction,
        local: SocketAddrV4,
        remote: &Remote,
        max_message_bytes: usize,
        now: Time,
    ) -> Result<Self, LinkError> {
        let (mut endpoint, slots, size) = provider.open(direction, local, max_message_bytes)?;
        if direction == Direction::Send {
            endpoint.set_peer(match provider.is_efa() {
                true => remote.gid,
                false => remote.fabric_addr().ok_or(LinkError::NotIpv4)?.into(),
            })?;
        }
        let mut link = Self {
            gid: endpoint.gid()?,
            endpoint,
            peer: remote.peer,
            size,
            free: (0..slots).collect(),
            unsent: VecDeque::new(),
            messages: vec![(0, 0); slots],
            open_bytes: 0,
            window_bytes: provider.send_window_bytes,
            completions: Vec::new(),
            batch_sends: provider.is_efa(),
            last_activity: now,
            completed_count: 0,
        };
        if direction == Direction::Receive {
            link.post_receives()?;
        }
        Ok(link)
    }

    /// Reports the sends that have completed, and starts as many as there is room for. Gives
    /// whether any had completed.
    fn transmit(&mut self, end: &mut Outgoing, link: Link, now: Time) -> Result<bool, LinkError> {
        self.read_completions(now)?;
        let any_completed = !self.completions.is_empty();
        for (slot, _) in self.completions.drain(..) {
            let (number, length) = self.messages[slot];
            end.completed(link, number);
            self.open_bytes -= length;
            self.free.push(slot);
        }
        // While the provider refuses, take no more: what the core still has can be dropped as stale.
        while self.post_sends(now, true)?
            && let Some(&slot) = self.free.last().filter(|_| self.has_window())
            && let Some(message) = end.next_message(link, now)
        {
            let length = message.header.len() + message.data.len();
            let room = self.endpoint.buffer(slot).get_mut(..length);
            let room = room.ok_or(LinkError::TooShort(self.size.max_message_bytes))?;
            let (header, data) = room.split_at_mut(message.header.len());
            header.copy_from_slice(message.header);
            data.copy_from_slice(message.data);
            self.messages[slot] = (message.number, length);
            self.open_bytes += length;
            self.unsent.push_back(slot);
            self.free.pop();
        }
        self.post_sends(now, false).map(|_| any_completed)
    }

    /// Whether even the longest message would fit.
    fn has_window(&self) -> bool {
        let room = self.window_bytes.saturating_sub(self.open_bytes);
        self.open_bytes == 0 || room >= self.size.max_message_bytes
    }

    /// Gives whether the provider took all that it was offered. If `more_may_follow`, one message
    /// may be kept back until it is known whether it is the last.
    fn post_sends(&mut self, now: Time, more_may_follow: bool) -> Result<bool, LinkError> {
        let kept_back = usize::from(more_may_follow && self.batch_sends);
        while self.unsent.len() > kept_back {
            let slot = self.unsent[0];
            let (number, length) = self.messages[slot];
            let ends_batch = number.is_multiple_of(EFA_SEND_BATCH);
            let more = self.batch_sends && self.unsent.len() > 1 && !ends_batch;
            if !self.endpoint.send(slot, length, more)? {
                return Ok(false);
            }
            self.unsent.pop_front();
            self.last_activity = now;
        }
        Ok(true)
    }

    /// Hands over the messages that have come, and gives how many those were.
    fn receive(&mut self, end: &mut Incoming, link: Link, now: Time) -> Result<usize, LinkError> {
        let longest = self.size.max_message_bytes;
        self.read_completions(now).map_err(|error| {
            if error.is_truncation() { LinkError::TooLong(longest) } else { error.into() }
        })?;
        let count = self.completions.len();
        for (slot, length) in self.completions.drain(..) {
            if length > longest {
                return Err(LinkError::TooLong(longest));
            }
            // The provider has confirmed it, whatever the core makes of it.
            end.receive(link, &self.endpoint.buffer(slot)[..length], now);
            self.free.push(slot);
        }
        self.post_receives().map(|()| count)
    }

    fn post_receives(&mut self) -> Result<(), LinkError> {
        while let Some(&slot) = self.free.last()
            && self.endpoint.receive(slot)?
        {
            self.free.pop();
        }
        Ok(())
    }

    fn read_completions(&mut self, now: Time) -> Result<(), CallError> {
        self.endpoint.read_completions(&mut self.completions)?;
        if !self.completions.is_empty() {
            self.last_activity = now;
            self.completed_count += self.completions.len() as u64;
        }
        Ok(())
    }

    /// Whether a message has moved within `spin`, so that the next is worth waiting for awake.
    pub(crate) fn is_busy(&self, now: Time, spin: Duration) -> bool {
        now.since(self.last_activity) <= spin
    }

    /// Whether sending has stopped for want of a completion.
    fn is_full(&self) -> bool {
        self.free.is_empty() || !self.has_window()
    }

    /// When to serve it again, or `None` if its descriptor will say.
    pub(crate) fn next_visit(&mut self, now: Time, spin: Duration) -> Option<Time> {
        if self.is_busy(now, spin) {
            return Some(now);
        }
        let idle = now.since(self.last_activity);
        let timer = now + (idle / SLEEP_PER_IDLE_TIME).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
        let is_probing = self.completed_count < PROBE_COUNT.into();
        // `tcp;ofi_rxm` misses wake-ups while it connects, and none follows a refused send.
        if self.endpoint.wait_fd().is_none() || is_probing || !self.unsent.is_empty() {
            return Some(timer);
        }
        (!self.endpoint.may_sleep()).then_some(now)
    }
}
