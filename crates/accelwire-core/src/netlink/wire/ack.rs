//! Errors, acknowledgements and the ends of dumps.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use super::{Attribute, Attributes, Error, Message, write_attributes};

/// Flag of an error message: only the request's header is repeated.
const CAPPED: u16 = 0x100;
/// Flag of an error or an end: attributes follow.
const EXTENDED: u16 = 0x200;

const TEXT: u16 = 1;
const OFFSET: u16 = 2;
const COOKIE: u16 = 3;
const POLICY: u16 = 4;
const MISSING_TYPE: u16 = 5;
const MISSING_NEST: u16 = 6;

/// How a request ended: a [`Message::ERROR`] or a [`Message::DONE`], with its extended ACK.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Ack<'a> {
    /// 0 for success, otherwise a positive `errno`.
    pub errno: i32,
    /// The request as it was sent, or its header alone if `capped`. Empty at the end of a dump.
    pub request: &'a [u8],
    /// Whether the request's payload was left out.
    pub capped: bool,
    /// The kernel's explanation. Beside success it is a warning.
    pub text: Option<Cow<'a, str>>,
    /// Where the offending attribute starts, from the start of the request's message.
    pub offset: Option<u32>,
    /// Data that some families return on success.
    pub cookie: Option<&'a [u8]>,
    /// What the offending attribute should have been, as `NL_POLICY_TYPE_ATTR_*` attributes.
    pub policy: Option<&'a [u8]>,
    /// The number of an attribute that the request lacks.
    pub missing_attribute: Option<u32>,
    /// Where the nest that lacks it starts.
    pub missing_nest: Option<u32>,
}

impl<'a> Ack<'a> {
    /// Reads a message of either type.
    pub fn decode(message: &Message<'a>) -> Result<Self, Error> {
        let unexpected = Error::Unexpected { kind: message.kind };
        match message.kind {
            // Families that end a multipart reply by hand leave the code out.
            Message::DONE if message.payload.is_empty() => return Ok(Self::default()),
            Message::DONE | Message::ERROR => {}
            _ => return Err(unexpected),
        }
        let (code, mut rest) = message.payload.split_first_chunk().ok_or(Error::Truncated)?;
        let errno = i32::from_ne_bytes(*code).checked_neg().filter(|errno| *errno >= 0);
        let mut ack = Self { errno: errno.ok_or(unexpected)?, ..Self::default() };
        if message.kind == Message::ERROR {
            // Kernels before 4.12 cap a success, and on request a failure, without saying so.
            ack.capped = message.flags & CAPPED != 0
                || rest.len() == Message::HEADER_BYTES && Message::decode(&mut { rest }).is_err();
            let echo = rest;
            ack.request = if ack.capped {
                rest.split_off(..Message::HEADER_BYTES).ok_or(Error::Truncated)?
            } else {
                &echo[..Message::HEADER_BYTES + Message::decode(&mut rest)?.payload.len()]
            };
        }
        if message.flags & EXTENDED != 0 {
            Attributes::new(rest).try_for_each(|attribute| ack.read_detail(attribute?))?;
        }
        Ok(ack)
    }

    fn read_detail(&mut self, attribute: Attribute<'a>) -> Result<(), Error> {
        match attribute.kind {
            TEXT => {
                // The kernel may quote the request's own bytes, which need not be UTF-8.
                self.text = Some(attribute.text_lossy());
            }
            OFFSET => self.offset = Some(attribute.u32()?),
            COOKIE => self.cookie = Some(attribute.payload),
            POLICY => self.policy = Some(attribute.payload),
            MISSING_TYPE => self.missing_attribute = Some(attribute.u32()?),
            MISSING_NEST => self.missing_nest = Some(attribute.u32()?),
            _ => {}
        }
        Ok(())
    }

    /// Appends a whole message: the end of a dump if `request` is empty, otherwise an error.
    pub fn encode(&self, seq: u32, port_id: u32, out: &mut Vec<u8>) -> Result<(), Error> {
        let details = self.details()?;
        let (kind, mut flags) = match (self.request, self.capped) {
            ([], _) => (Message::DONE, Message::MULTI),
            (_, true) => (Message::ERROR, CAPPED),
            (_, false) => (Message::ERROR, 0),
        };
        if !details.is_empty() {
            flags |= EXTENDED;
        }
        let payload = &self.errno.wrapping_neg().to_ne_bytes();
        Message { kind, flags, seq, port_id, payload }.encode_with(out, |out| {
            out.extend_from_slice(self.request);
            out.resize(out.len() + super::padding(self.request.len()), 0);
            out.extend_from_slice(&details);
        });
        Ok(())
    }

    fn details(&self) -> Result<Vec<u8>, Error> {
        let mut details = Vec::new();
        write_attributes(&mut details, |w| {
            self.text.iter().for_each(|text| w.text(TEXT, text));
            self.offset.iter().for_each(|offset| w.u32(OFFSET, *offset));
            self.cookie.iter().for_each(|cookie| w.bytes(COOKIE, cookie));
            if let Some(payload) = self.policy {
                w.attribute(Attribute {
                    kind: POLICY,
                    nested: true,
                    network_order: false,
                    payload,
                });
            }
            self.missing_attribute.iter().for_each(|kind| w.u32(MISSING_TYPE, *kind));
            self.missing_nest.iter().for_each(|offset| w.u32(MISSING_NEST, *offset));
        })?;
        Ok(details)
    }
}
