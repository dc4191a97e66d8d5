//! Decodes one connection. Each direction is a hello and then frames; this finds the headers, and
//! hands each payload to the send that it belongs to.

use core::mem;

use super::headers::{Partial, is_whole_frames, starts_with_header};
use super::jobs::ChannelId;
use super::pair::{Pairs, Route};
use super::scope::{Piece, Scope};
use super::{Error, Flow, Link, Message, MessageId, Side, Stage};
use crate::Time;
use crate::ompi::Name;
use crate::ompi::wire::ob1::{
    Envelope, ExtendedId, Frame, Header, Hello, Layout, ONE_SIDED, whole_match,
};

#[derive(Debug)]
pub(super) struct Connection {
    pub link: Link,
    streams: [Stream; 2],
}

#[derive(Debug)]
struct Stream {
    name: Option<Name>,
    /// Known once both hellos have passed.
    route: Option<Route>,
    channel: Option<ChannelId>,
    partial: Partial,
    state: State,
}

#[derive(Debug)]
enum State {
    Hello,
    Header,
    Payload(Payload),
    /// Where frames start is unknown. Without a `name`, that is for good.
    Lost,
}

#[derive(Debug)]
struct Payload {
    owner: Owner,
    offset: u64,
    remaining: u64,
}

#[derive(Debug)]
enum Owner {
    /// An eager message depends on no other frame, so it stays with its stream.
    Eager(Message),
    Send(MessageId),
    Nobody,
}

impl Connection {
    pub(super) fn new(link: Link) -> Self {
        const NEW: Stream = Stream {
            name: None,
            route: None,
            channel: None,
            partial: Partial::EMPTY,
            state: State::Hello,
        };
        Self { link, streams: [NEW; 2] }
    }

    pub(super) fn name(&self, side: Side) -> Option<Name> {
        self.streams[side as usize].name
    }

    pub(super) fn feed(
        &mut self,
        from: Side,
        now: Time,
        mut bytes: &[u8],
        pairs: &mut Pairs,
        scope: &mut Scope<'_>,
    ) -> Result<(), Error> {
        let from = from as usize;
        if let Some(channel) = self.streams[from].channel {
            scope.jobs.note_bytes(channel, now, bytes.len() as u64);
        }
        while !bytes.is_empty() {
            if let Some(rest) = self.whole_eager(from, now, bytes, pairs, scope) {
                bytes = rest;
                continue;
            }
            let mut rest = bytes;
            if let Err(error) = self.step(from, now, &mut rest, pairs, scope) {
                scope.stats.dropped_unframed_bytes += rest.len() as u64;
                self.lose(from, pairs, scope);
                return Err(error);
            }
            bytes = rest;
        }
        Ok(())
    }

    pub(super) fn resume_at_header(&mut self, from: Side, bytes: &[u8], layout: Layout) {
        let stream = &mut self.streams[from as usize];
        let is_lost = matches!(stream.state, State::Lost) && stream.name.is_some();
        if is_lost && starts_with_header(bytes, layout) {
            stream.state = State::Header;
        }
    }

    pub(super) fn gap(&mut self, from: Side, len: u64, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        let stream = &mut self.streams[from as usize];
        if let Some(channel) = stream.channel.filter(|_| len != u64::MAX) {
            scope.jobs.note_missed_bytes(channel, len);
        }
        match &stream.state {
            _ if len == 0 => {}
            State::Payload(payload) if len <= payload.remaining => {
                stream.pass(Piece::Missed { len }, pairs, scope);
            }
            _ => self.lose(from as usize, pairs, scope),
        }
    }

    pub(super) fn close(&mut self, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        for stream in &mut self.streams {
            scope.stats.dropped_unframed_bytes += stream.partial.clear();
            if let State::Payload(Payload { owner: Owner::Eager(message), offset, .. }) =
                &stream.state
            {
                let saw_all = stream.route.is_some_and(|route| pairs.saw_all_of(route, message));
                scope.unfinished(message, saw_all && message.transferred == *offset);
            }
        }
        if let Some(route) = self.streams[0].route {
            pairs.leave(route, scope);
        }
        for name in self.names() {
            pairs.note_close(name);
            scope.stats.dropped_jobs += scope.jobs.note_close(name, scope.config);
        }
    }

    #[inline(never)]
    fn step(
        &mut self,
        from: usize,
        now: Time,
        input: &mut &[u8],
        pairs: &mut Pairs,
        scope: &mut Scope<'_>,
    ) -> Result<(), Error> {
        let layout = scope.config.layout;
        let stream = &mut self.streams[from];
        match &stream.state {
            State::Hello => {
                let hello = stream.partial.take(input, |bytes| {
                    Ok(Hello::decode(bytes, layout.byte_order)?.map(|hello| (hello, Hello::LEN)))
                })?;
                if let Some(Hello { name }) = hello {
                    (stream.name, stream.state) = (Some(name), State::Header);
                    pairs.note_hello(name);
                    scope.jobs.note_hello(name, self.streams[1 - from].name.is_none(), now);
                    self.join(1 - from, pairs, scope);
                    if let Some(channel) = self.streams[from].channel {
                        scope.jobs.note_bytes(channel, now, input.len() as u64);
                    }
                }
            }
            State::Header => {
                if let Some(frame) = stream.partial.take(input, |b| Frame::decode(b, layout))? {
                    self.frame(from, now, &frame, pairs, scope)?;
                }
            }
            State::Payload(payload) => {
                let bytes;
                (bytes, *input) =
                    input.split_at(payload.remaining.min(input.len() as u64) as usize);
                stream.pass(Piece::Seen { now, bytes }, pairs, scope);
            }
            State::Lost if stream.name.is_some() && is_whole_frames(input, layout) => {
                stream.state = State::Header;
            }
            State::Lost => {
                scope.stats.dropped_unframed_bytes += mem::take(input).len() as u64;
                self.lose(from, pairs, scope);
            }
        }
        Ok(())
    }

    /// The short way for the commonest frame: an eager message that lies whole in one segment. If
    /// `input` starts with one, it gives what follows.
    #[inline(always)]
    fn whole_eager<'a>(
        &self,
        from: usize,
        now: Time,
        input: &'a [u8],
        pairs: &mut Pairs,
        scope: &mut Scope<'_>,
    ) -> Option<&'a [u8]> {
        let stream = &self.streams[from];
        let is_between = matches!(stream.state, State::Header) && stream.partial.is_empty();
        stream.route.filter(|_| is_between)?;
        let (envelope, bytes, rest) = whole_match(input, scope.config.layout)?;
        let mut message = self.message(from, now, envelope, None, pairs, scope);
        message.length = bytes.len() as u64;
        stream.channel.inspect(|&channel| scope.jobs.note_send(channel, &message));
        if !bytes.is_empty() {
            scope.payload(&mut message, 0, Piece::Seen { now, bytes });
        }
        scope.complete(&mut message);
        Some(rest)
    }

    /// A refused dial has one hello only, so it never counts as a link.
    fn join(&mut self, dialer: usize, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        if let [Some(a), Some(b)] = self.streams.each_ref().map(|stream| stream.name) {
            let routes = pairs.join([a, b]);
            (self.streams[0].route, self.streams[1].route) = (Some(routes[0]), Some(routes[1]));
            self.streams[0].channel = scope.jobs.connect(a, b, dialer == 0);
            self.streams[1].channel = scope.jobs.connect(b, a, dialer == 1);
        }
    }

    #[inline(never)]
    fn frame(
        &mut self,
        from: usize,
        now: Time,
        frame: &Frame,
        pairs: &mut Pairs,
        scope: &mut Scope<'_>,
    ) -> Result<(), Error> {
        let Stream { route, channel, .. } = self.streams[from];
        if route.is_none() {
            self.note_half_seen(pairs, scope);
        }
        let remaining = u64::from(frame.payload_len);
        let (mut owner, mut offset) = (Owner::Nobody, 0);
        match frame.header {
            Header::Match { envelope } => {
                let mut message = self.message(from, now, envelope, frame.extended, pairs, scope);
                message.length = remaining;
                channel.inspect(|&channel| scope.jobs.note_send(channel, &message));
                if remaining == 0 {
                    scope.complete(&mut message);
                }
                owner = Owner::Eager(message);
            }
            Header::Rendezvous { envelope, message_len, send, .. }
            | Header::Rget { envelope, message_len, send, .. } => {
                let message = Message {
                    length: message_len,
                    flow: if remaining == message_len {
                        Flow::Synchronous
                    } else {
                        Flow::Rendezvous
                    },
                    stage: Stage::Unmatched,
                    ..self.message(from, now, envelope, frame.extended, pairs, scope)
                };
                channel.inspect(|&channel| scope.jobs.note_send(channel, &message));
                owner = Owner::Send(message.id);
                match route {
                    Some(route) => pairs.sends(route).open(message, send, remaining, scope)?,
                    None => scope.incomplete(&message),
                }
            }
            Header::Goodbye => _ = channel.inspect(|&channel| scope.jobs.note_goodbye(channel)),
            Header::Other { tag } if ONE_SIDED.contains(&tag) => {
                scope.stats.dropped_other_frames += 1;
                scope.stats.one_sided_frames += 1;
                scope.stats.one_sided_bytes += remaining;
                channel.inspect(|&channel| scope.jobs.note_one_sided(channel, remaining));
            }
            Header::Other { .. } | Header::GetData { .. } => scope.stats.dropped_other_frames += 1,
            _ => match route {
                Some(route) => {
                    if let Some(place) = pairs.follow(route, self.link, now, frame, scope)? {
                        (owner, offset) = (Owner::Send(place.id), place.offset);
                    }
                }
                None => scope.stats.dropped_orphan_frames += 1,
            },
        }
        if remaining > 0 {
            self.streams[from].state = State::Payload(Payload { owner, offset, remaining });
        }
        Ok(())
    }

    /// The message that a frame starts, taken to be eager and empty.
    #[inline(always)]
    fn message(
        &self,
        from: usize,
        now: Time,
        envelope: Envelope,
        extended: Option<ExtendedId>,
        pairs: &mut Pairs,
        scope: &mut Scope<'_>,
    ) -> Message {
        let stream = &self.streams[from];
        let extended_id = match stream.route {
            Some(route) => pairs.note_send(route, envelope, extended),
            None => extended.map(super::communicators::id_of),
        };
        Message {
            id: scope.next_id(),
            source: stream.name.expect("frames follow the hello"),
            destination: self.streams[1 - from].name,
            context: extended.is_none().then_some(envelope.context),
            extended_id,
            communicator_rank: envelope.source,
            tag: envelope.tag,
            sequence: envelope.sequence,
            length: 0,
            transferred: 0,
            flow: Flow::Eager,
            stage: Stage::Transferring,
            started: now,
            matched: None,
            ended: now,
        }
    }

    /// Headers may have passed unseen.
    fn lose(&mut self, from: usize, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        let stream = &mut self.streams[from];
        scope.stats.dropped_unframed_bytes += stream.partial.clear();
        if let State::Payload(Payload { owner: Owner::Eager(message), .. }) =
            mem::replace(&mut stream.state, State::Lost)
        {
            scope.incomplete(&message);
        }
        match stream.route {
            Some(route) => {
                pairs.lose(route, scope);
                self.names().for_each(|name| scope.jobs.note_gap(name));
            }
            None => self.note_half_seen(pairs, scope),
        }
    }

    /// Frames have passed, but one hello has not been seen.
    fn note_half_seen(&self, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        for name in self.names() {
            pairs.note_half_seen(name);
            scope.jobs.note_gap(name);
        }
    }

    fn names(&self) -> impl Iterator<Item = Name> {
        self.streams.iter().filter_map(|stream| stream.name)
    }
}

impl Stream {
    /// `piece` must lie within the payload that is passing.
    #[inline]
    fn pass(&mut self, piece: Piece<'_>, pairs: &mut Pairs, scope: &mut Scope<'_>) {
        let State::Payload(payload) = &mut self.state else { return };
        payload.remaining -= piece.len();
        match (&mut payload.owner, self.route) {
            (Owner::Eager(message), _) => {
                scope.payload(message, payload.offset, piece);
                if payload.remaining == 0 {
                    scope.complete(message);
                }
            }
            (Owner::Send(id), Some(route)) => {
                pairs.sends(route).pass(*id, payload.offset, piece, scope);
            }
            _ => {}
        }
        payload.offset += piece.len();
        if payload.remaining == 0 {
            self.state = State::Header;
        }
    }
}
