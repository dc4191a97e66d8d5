//! The receive path for a transport that hands over whole fragments, with no framing to decode.

use super::frame::{self, Frame, NO_OFFER};
use super::{Ack, Connection, Error, Flow, Reassembler, Token};
use crate::ompi::wire::{Handle, ob1};

/// A placed message whose sender lets us read it where it lies.
#[derive(Clone, Copy)]
pub(in crate::ompi) struct Offered {
    pub send: Handle,
    pub ticket: Handle,
    pub address: Handle,
    pub token: Token,
    /// How much of it fits its buffer.
    pub len: u64,
}

impl Reassembler {
    /// Starts on a fragment. Give [`read`](Self::read) its payload, and nothing more.
    #[inline]
    pub(in crate::ompi) fn begin_fragment(
        &mut self,
        connection: &mut Connection,
        fragment: ob1::Frame,
    ) -> Result<(), Error> {
        let mut frame = frame::from_ob1(fragment)?;
        // The data of a PUT needs TCP's own frame.
        if let Frame::First(arrival) = &mut frame
            && arrival.flow == Flow::Put
        {
            arrival.flow = Flow::Fragments;
        }
        connection.state = self.begin((frame, fragment.payload_len.into()))?;
        Ok(())
    }

    /// What could be read instead of asking for it with `ack`.
    pub(in crate::ompi) fn offered(&self, ack: Ack) -> Option<Offered> {
        let Some(ob1::Header::Ack { send, receive, .. }) = ack.header() else { return None };
        let message = self.messages.get(receive).filter(|message| message.offer != NO_OFFER)?;
        let ([ticket, address], len) = (message.offer, message.len.min(message.capacity));
        Some(Offered { send, ticket, address, token: message.token, len })
    }

    /// If the message `is_fetched`, it is complete, and `ack` now asks for nothing.
    pub(in crate::ompi) fn end_offer(&mut self, ack: &mut Ack, is_fetched: bool) {
        let Some(ob1::Header::Ack { receive, .. }) = ack.header() else { return };
        let Some(message) = self.messages.get_mut(receive) else { return };
        message.offer = NO_OFFER;
        if is_fetched {
            ack.skip_to(message.len);
            self.complete(receive);
        }
    }
}
