//! The calls that start sends, receives and probes, take their results, and give up on them.

use alloc::vec::Vec;

use super::buffers::{Payload, Target};
use super::collectives::Collected;
use super::outgoing::Mode;
use super::requests::{Interest, Receive, State, Work};
use super::{Endpoint, Error, Event, RecvBuf, Request, Status};
use crate::SendBuf;
use crate::ompi::{Envelope, Pattern, Rank, Tag};
use crate::support::SendKind;

impl Endpoint {
    /// Sends all of `buf`, to any rank including this one. It ends with [`Event::Sent`].
    ///
    /// Up to about 64 KiB goes at once. More waits for a matching receive.
    #[inline]
    #[doc(alias = "MPI_Isend")]
    pub fn send<T>(&mut self, to: Envelope, buf: impl Into<SendBuf<T>>) -> Request {
        self.send_from_caller(to, buf.into().kind, false)
    }

    /// As [`send`](Self::send), but it ends only after a receive has matched it: `MPI_Ssend`.
    #[doc(alias = "MPI_Issend")]
    pub fn send_synchronous<T>(&mut self, to: Envelope, buf: impl Into<SendBuf<T>>) -> Request {
        self.send_from_caller(to, buf.into().kind, true)
    }

    /// [`send`](Self::send) from a [`SendBuf::shared`].
    pub fn send_shared(&mut self, to: Envelope, buf: impl AsRef<[u8]> + Send + 'static) -> Request {
        self.send(to, SendBuf::shared(buf))
    }

    /// Receives one message into `buf`. It ends with [`Event::Received`].
    #[inline]
    #[doc(alias = "MPI_Irecv")]
    pub fn receive<T>(&mut self, pattern: Pattern, buf: impl Into<RecvBuf<T>>) -> Request {
        self.receive_for_caller(pattern, Target::Caller(buf.into().memory))
    }

    /// [`receive`](Self::receive) into a [`RecvBuf::resizing`].
    pub fn receive_resized(&mut self, pattern: Pattern, buf: Vec<u8>) -> Request {
        self.receive(pattern, RecvBuf::resizing(buf))
    }

    /// The message that a receive would get now, if any. It is an error if none can ever come.
    #[doc(alias = "MPI_Iprobe")]
    pub fn probe(&mut self, pattern: Pattern) -> Result<Option<Status>, Error> {
        if pattern.source == Some(Rank::NULL) {
            return Ok(Some(from_nobody(pattern)));
        }
        let pattern = self.mailbox.collectives.communicators.world_pattern(pattern)?;
        let Some(found) = self.mailbox.probe(pattern).filter(|_| !self.is_closing) else {
            self.mailbox.unexpected.note_empty_probe();
            return self.refusal(pattern.source).map_or(Ok(None), Err);
        };
        self.mailbox.collectives.communicators.for_caller(Ok(found)).map(Some)
    }

    /// Waits for a message and leaves it to be received. It ends as a receive with no buffer does.
    #[doc(alias = "MPI_Probe")]
    pub fn start_probe(&mut self, pattern: Pattern) -> Request {
        self.receive_for_caller(pattern, Target::Probe)
    }

    /// Gives another buffer to a receive that has matched its message, and says whether it had.
    ///
    /// That makes a matched probe: once [`probe`](Self::probe) has found a message, receive it into
    /// an empty buffer. It is then kept whole for this request, until you know where you want it.
    #[doc(alias = "MPI_Imrecv")]
    pub fn redirect<T>(&mut self, request: Request, buf: impl Into<RecvBuf<T>>) -> bool {
        self.is_awaited(request) && self.mailbox.redirect(request.slot, buf.into().memory)
    }

    /// Ends an unmatched receive with [`Error::Cancelled`], and says whether it did. As in MPI,
    /// sends and matched receives go on.
    #[doc(alias = "MPI_Cancel")]
    pub fn cancel(&mut self, request: Request) -> bool {
        self.mailbox.settle();
        let work = self.mailbox.requests.get(request).map(|entry| &entry.work);
        let is_posted =
            matches!(work, Some(Work::Receive(Receive { state: State::Posted(..), .. })));
        if is_posted {
            self.mailbox.fail(request.slot, Error::Cancelled);
        }
        is_posted
    }

    /// Says that a wait for `request` was cut short, as by a timeout, and that its caller may simply
    /// make the same call again. It does nothing once you have had the request's event.
    ///
    /// - A **receive** ends at once with [`Error::Cancelled`], and leaves no trace. Its message stays
    ///   whole, and is matched again as if that receive had never been posted.
    /// - A **send** goes on. If it succeeds, its result is one of the latest
    ///   [`max_interrupted_sends`](super::Config::max_interrupted_sends) that are kept.
    /// - A **collective** goes on. Its communicator refuses new ones until you have taken its result
    ///   or abandoned it, since the other ranks will not call it twice.
    pub fn interrupt(&mut self, request: Request) {
        if !self.is_awaited(request) {
            return;
        }
        let entry = self.mailbox.requests.entry(request.slot);
        entry.interest = Interest::Interrupted;
        match entry.work {
            Work::Receive(_) => {
                self.mailbox.withdraw(request.slot);
                if self.peers.is_leaving() {
                    self.mailbox.drop_returned(None);
                }
            }
            // It was refused, so the other ranks have seen nothing of it.
            Work::Collected(Collected { communicator: None, .. }) => {
                self.mailbox.discard(request.slot)
            }
            ref work => self.mailbox.collectives.interrupt(request, work),
        }
    }

    /// Gives up on a request. No event ends it, and its buffer is not given back. It returns `false`
    /// if you have already had that event, or abandoned it.
    ///
    /// A send or a collective goes on, and if it fails, [`delivery`](Self::delivery) says so. A
    /// receive leaves no trace, as after [`interrupt`](Self::interrupt).
    #[doc(alias = "MPI_Request_free")]
    pub fn abandon(&mut self, request: Request) -> bool {
        if !self.is_awaited(request) {
            return false;
        }
        if let Work::Receive(_) = self.mailbox.requests.entry(request.slot).work {
            self.interrupt(request);
        }
        self.mailbox.collectives.resumed(request);
        match self.mailbox.requests.has_ended(request) {
            true => self.mailbox.discard(request.slot),
            false => self.mailbox.requests.lose_interest(request.slot),
        }
        true
    }

    /// Drops the shared buffer of a send or a collective now. It goes on, or ends, with a copy.
    pub fn release_shared(&mut self, request: Request) {
        if self.mailbox.requests.get(request).is_none() {
            return;
        }
        match self.mailbox.requests.entry(request.slot).work {
            Work::Sending(rank, handle) => {
                self.peers.get_mut(rank).into_iter().for_each(|peer| peer.outgoing.detach(handle));
            }
            Work::Collective(slot) => self.detach_collective(slot),
            Work::Collected(Collected { ref mut values, .. }) => values.detach(),
            _ => {}
        }
    }

    /// If the latest send is all that waits for an open link: the rank at its other end. A driver
    /// that puts off its `poll`, so that sends share a write, can then let the first leave at once.
    #[inline]
    pub fn idle_destination(&self) -> Option<Rank> {
        self.idle_destination
    }

    #[inline]
    fn send_from_caller(&mut self, to: Envelope, buf: SendKind, synchronous: bool) -> Request {
        let (payload, rank) = (Payload::Caller(buf), self.name.rank);
        if to.rank == Rank::NULL {
            return self.end_send(payload, Interest::Wanted, Ok(()));
        }
        let destination = self.mailbox.collectives.communicators.destination(to);
        match if self.is_closing { Err(Error::ShutDown) } else { destination } {
            Ok(translated) => {
                let (to, source) = translated.unwrap_or((to, rank));
                self.start_send(to, payload, Mode { source, synchronous }, Interest::Wanted)
            }
            Err(error) => self.end_send(payload, Interest::Wanted, Err(error)),
        }
    }

    #[inline]
    fn receive_for_caller(&mut self, pattern: Pattern, target: Target) -> Request {
        if pattern.source == Some(Rank::NULL) {
            let request = self.mailbox.add_receive(pattern, target);
            let empty = State::Whole(from_nobody(pattern), Some(Vec::new()));
            self.mailbox.end_receive(request.slot, empty);
            return request;
        }
        let translated = self.mailbox.collectives.communicators.world_pattern(pattern);
        match if self.is_closing { Err(Error::ShutDown) } else { translated } {
            Ok(pattern) if matches!(target, Target::Probe) => self.post_probe(pattern),
            Ok(pattern) => self.start_receive(pattern, target),
            Err(error) => {
                let request = self.mailbox.add_receive(pattern, target);
                self.mailbox.fail(request.slot, error);
                request
            }
        }
    }

    #[cold]
    fn end_send(
        &mut self,
        payload: Payload,
        interest: Interest,
        result: Result<(), Error>,
    ) -> Request {
        self.idle_destination = None;
        let request = self.mailbox.requests.add(Work::New, interest);
        self.mailbox.sent(request, payload, result);
        request
    }

    /// `to` has the destination's rank in `MPI_COMM_WORLD`.
    #[inline]
    pub(super) fn start_send(
        &mut self,
        to: Envelope,
        payload: Payload,
        mode: Mode,
        interest: Interest,
    ) -> Request {
        if let Some(shared) = self.links.shared.as_mut().filter(|_| !mode.synchronous)
            && !self.peers.is_leaving()
            && let Some(peer) = self.peers.get_mut(to.rank)
            && let owed = shared.rings_owed()
            && peer.write_now(to, mode.source, self.mailbox.payload(&payload), shared)
        {
            self.idle_destination = (shared.rings_owed() > owed).then_some(to.rank);
            let request = self.mailbox.requests.add(Work::New, interest);
            self.mailbox.sent(request, payload, Ok(()));
            return request;
        }
        let peer = match self.peers.for_sending(to.rank) {
            Ok(peer) => peer,
            Err(error) => return self.end_send(payload, interest, Err(error)),
        };
        self.idle_destination = peer.has_idle_link().then_some(to.rank);
        let work = Work::Sending(to.rank, peer.outgoing.next_handle());
        let request = self.mailbox.requests.add(work, interest);
        peer.send(request, to, payload, mode);
        request
    }

    /// `pattern` has the source's rank in `MPI_COMM_WORLD`.
    #[inline]
    pub(super) fn start_receive(&mut self, pattern: Pattern, target: Target) -> Request {
        let Self { links, peers, mailbox, .. } = self;
        let is_callers = matches!(target, Target::Caller(_));
        let returned = if is_callers { mailbox.probe_returned(pattern) } else { None };
        let request = mailbox.add_receive(pattern, target);
        let slot = request.slot;
        if let Some(status) = returned {
            mailbox.take_returned(status, slot);
        } else if let Some(message) = mailbox.matcher.match_receive(pattern) {
            peers.deliver(message, slot, links, mailbox);
        } else if let Some(error) = peers.unreachable_error(pattern.source) {
            mailbox.fail(slot, error);
        } else if !(mailbox.unexpected.has_pauses()
            && peers.match_paused_link(pattern, slot, links, mailbox))
        {
            mailbox.post(slot);
        }
        request
    }

    fn post_probe(&mut self, pattern: Pattern) -> Request {
        let found = self.mailbox.probe(pattern);
        let request = self.mailbox.add_receive(pattern, Target::Probe);
        match (found, self.refusal(pattern.source)) {
            (Some(status), _) => self.mailbox.end_receive(request.slot, State::Whole(status, None)),
            (None, Some(error)) => self.mailbox.fail(request.slot, error),
            (None, None) => self.mailbox.post(request.slot),
        }
        request
    }

    /// Why the caller can start nothing with `rank`, or with any rank if it is `None`.
    pub(super) fn refusal(&self, rank: Option<Rank>) -> Option<Error> {
        if self.is_closing { Some(Error::ShutDown) } else { self.peers.unreachable_error(rank) }
    }
}

/// What a receive from [`Rank::NULL`] gives. Its tag is `MPI_ANY_TAG`.
fn from_nobody(pattern: Pattern) -> Status {
    let envelope = Envelope { context: pattern.context, rank: Rank::NULL, tag: Tag(-1) };
    Status { envelope, len: 0, order: Default::default() }
}

/// By default [`poll`](Self::poll) gives each result as an event. A driver that has nobody to hand
/// it to yet should leave it here instead, where a receive can still be undone.
impl Endpoint {
    /// Whether results wait for [`take`](Self::take), and are not given by `poll`.
    pub fn keep_results(&mut self, keep: bool) {
        self.mailbox.keeps_results = keep;
    }

    /// The event that ends `request`, or with `None` the oldest such event, if that is ready.
    #[inline(always)]
    #[doc(alias("MPI_Test", "MPI_Testany"))]
    pub fn take(&mut self, request: Option<Request>) -> Option<Event> {
        match request {
            Some(request) => self.mailbox.take(request),
            None => self.mailbox.take_oldest(),
        }
    }

    /// The requests that have ended since this was last called, and have not been taken.
    pub fn newly_ended(&mut self) -> impl Iterator<Item = Request> + use<> {
        self.mailbox.settle();
        Vec::from_iter(self.mailbox.requests.newly_ended()).into_iter()
    }

    /// Whether the event that ends `request` is ready to be taken.
    #[inline]
    pub fn has_ended(&mut self, request: Request) -> bool {
        self.mailbox.settle();
        self.mailbox.requests.has_ended(request)
    }

    /// Whether the event that ends `request` is still to be had.
    #[inline]
    pub fn is_awaited(&self, request: Request) -> bool {
        self.mailbox.requests.get(request).is_some_and(|entry| entry.interest != Interest::None)
    }
}
