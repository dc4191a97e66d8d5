//! What the frames of both dialects mean to a receiver.

use super::{Answer, Arrival, Error, Event, Flow};
use crate::ompi::wire::{Handle, ob1, ptl};
use crate::ompi::{Dialect, Envelope};

/// The most that Open MPI sends in one PUT. Longer messages are asked for as fragments.
const MAX_PUT_LEN: u64 = 2_147_482_624;

pub(super) const NO_OFFER: [Handle; 2] = [Handle(0); 2];

pub(super) enum Frame {
    First(Arrival),
    Fragment {
        receive: Handle,
        offset: u64,
    },
    PutData {
        address: Handle,
    },
    PutDone {
        transfer: Handle,
        size: i64,
    },
    /// It concerns no message that we receive.
    Report(Event<'static>),
}

/// The frame at the front of `bytes`, with the lengths of its header and its payload.
#[inline(always)]
pub(super) fn decode(dialect: Dialect, bytes: &[u8]) -> Result<Option<(Frame, usize, u64)>, Error> {
    match dialect {
        Dialect::Ob1(layout) => {
            let Some((frame, used)) = ob1::Frame::decode(bytes, layout)? else { return Ok(None) };
            Ok(Some((from_ob1(frame)?, used, frame.payload_len.into())))
        }
        Dialect::Ptl(order) => {
            let Some(header) = ptl::Header::decode(bytes, order)? else { return Ok(None) };
            let (frame, payload_len) = from_ptl(header)?;
            Ok(Some((frame, ptl::Header::LEN, payload_len)))
        }
    }
}

#[inline]
pub(super) fn from_ob1(frame: ob1::Frame) -> Result<Frame, Error> {
    use ob1::Header;

    if frame.extended.is_some() {
        return Err(Error::ExtendedId);
    }
    let first_len = u64::from(frame.payload_len);
    let first = |ob1::Envelope { context, source, tag, sequence }, len, send, flow| {
        let envelope = Envelope { context, rank: source, tag };
        Arrival { envelope, sequence, len, first_len, send, flow, offer: NO_OFFER }
    };
    Ok(match frame.header {
        Header::Match { envelope } => {
            Frame::First(first(envelope, first_len, Handle(0), Flow::Eager))
        }
        Header::Rendezvous { envelope, flags, message_len, send } => {
            let ready = ob1::PIN | ob1::CONTIGUOUS;
            let offers_put = flags & ready == ready && first_len == 0;
            let put = offers_put && (1..=MAX_PUT_LEN).contains(&message_len);
            let flow = if put { Flow::Put } else { Flow::Fragments };
            Frame::First(first(envelope, message_len, send, flow))
        }
        Header::Rget { envelope, message_len, send, transfer, address, .. } => {
            let offer = if first_len == 0 { [transfer, address] } else { NO_OFFER };
            Frame::First(Arrival { offer, ..first(envelope, message_len, send, Flow::Fragments) })
        }
        Header::Frag { offset, receive, .. } => Frame::Fragment { receive, offset },
        Header::PutData { address } => Frame::PutData { address },
        Header::Fin { size, transfer } => Frame::PutDone { transfer, size },
        Header::GetData { .. } => return Err(Error::NotGranted),
        Header::Ack { send, receive: Handle(0), .. } => answered(send, Answer::Refused),
        Header::Ack { send, receive, offset, size, .. } => {
            let len = (size > 0).then_some(size);
            answered(send, Answer::Fragments { receive, offset: Some(offset), len })
        }
        Header::Put { send, transfer, offset, address, size, .. } => {
            answered(send, Answer::Put { transfer, address, offset, len: size })
        }
        Header::Goodbye => Frame::Report(Event::Goodbye),
        Header::Other { tag } if ob1::ONE_SIDED.contains(&tag) => return Err(Error::OneSided),
        Header::Cid { .. } | Header::Other { .. } => {
            Frame::Report(Event::Skipped { len: first_len })
        }
    })
}

fn from_ptl(header: ptl::Header) -> Result<(Frame, u64), Error> {
    use ptl::Header;

    Ok(match header {
        Header::Match(first) | Header::Rendezvous(first) => {
            let ptl::First { context, source, tag, sequence, send, .. } = first;
            let (len, first_len) = (first.message_len, first.payload_len);
            if !first.ack_wanted && first_len < len {
                return Err(Error::Unfinishable);
            }
            let envelope = Envelope { context, rank: source, tag };
            let flow = if first.ack_wanted { Flow::Fragments } else { Flow::Eager };
            let arrival =
                Arrival { envelope, sequence, len, first_len, send, flow, offer: NO_OFFER };
            (Frame::First(arrival), first_len)
        }
        Header::Frag { payload_len, offset, receive, .. } => {
            (Frame::Fragment { receive, offset }, payload_len)
        }
        Header::Ack(ptl::Reply { send, receive, .. }) => {
            (answered(send, Answer::Fragments { receive, offset: None, len: None }), 0)
        }
        Header::Nack(reply) => (answered(reply.send, Answer::Refused), 0),
    })
}

fn answered(send: Handle, answer: Answer) -> Frame {
    Frame::Report(Event::Answered { send, answer })
}
