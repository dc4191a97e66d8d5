//! Reading attributes without their family's specification, as a monitor must.

use super::{Attribute, Attributes};

/// What an attribute most likely holds. Netlink does not send types, so use this for display only.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guess<'a> {
    /// It is empty.
    Flag,
    /// More attributes, none of them malformed.
    Nest(Attributes<'a>),
    /// Printable text and a NUL.
    Text(&'a str),
    /// It is 1, 2, 4 or 8 bytes wide.
    Unsigned(u64),
    /// Anything else.
    Bytes(&'a [u8]),
}

impl<'a> Attribute<'a> {
    /// Guesses the payload's type from its flags and its shape.
    ///
    /// ```
    /// use accelwire_core::netlink::wire::{Attribute, Guess};
    ///
    /// let name = Attribute { payload: b"eth0\0", ..Attribute::default() };
    /// assert_eq!(name.guess(), Guess::Text("eth0"));
    /// ```
    pub fn guess(&self) -> Guess<'a> {
        let is_nest = || self.children().all(|child| child.is_ok());
        if self.nested && is_nest() {
            Guess::Nest(self.children())
        } else if self.payload.is_empty() {
            Guess::Flag
        } else if let Some(text) = self.likely_text() {
            Guess::Text(text)
        } else if let Some(value) = self.unsigned() {
            Guess::Unsigned(value)
        } else if is_nest() {
            // Older families leave the flag off their nests.
            Guess::Nest(self.children())
        } else {
            Guess::Bytes(self.payload)
        }
    }

    /// The payload as an integer of any width that netlink has: 1, 2, 4 or 8 bytes.
    pub fn unsigned(&self) -> Option<u64> {
        let narrow = self.u8().map(u64::from).or_else(|_| self.u16().map(u64::from));
        narrow.or_else(|_| self.uint()).ok()
    }

    /// One character and a NUL is more often a small `u16`, and padding more often a wide integer.
    fn likely_text(&self) -> Option<&'a str> {
        let text = self.text().ok()?;
        let fills_payload = text.len() + 1 == self.payload.len();
        (fills_payload && text.len() > 1 && !text.contains(char::is_control)).then_some(text)
    }
}
