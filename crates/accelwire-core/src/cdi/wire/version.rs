//! The three bytes that start every control datagram, and what follows from them.

use core::fmt;

/// A protocol version, which is not an SDK release number: SDK 3.0.2 speaks 2.3.5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Version {
    /// Selects the [`Layout`].
    pub version: u8,
    /// Rises with compatible changes.
    pub major: u8,
    /// The revision of the control protocol.
    pub probe: u8,
}

/// Which of the two header layouts a control datagram or a data packet has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Layout {
    /// That of versions 0 and 1, with 8-bit payload numbers.
    V1,
    /// That of version 2, with 16-bit payload numbers.
    V2,
}

impl Version {
    /// What SDK 3.0.0 to 3.0.2 speak.
    pub const LATEST: Self = Self::new(2, 3, 5);

    /// A version from its three bytes.
    pub const fn new(version: u8, major: u8, probe: u8) -> Self {
        Self { version, major, probe }
    }

    /// The layout of datagrams in this version, and of data packets once it is agreed.
    pub fn layout(self) -> Layout {
        if self.version < 2 { Layout::V1 } else { Layout::V2 }
    }

    /// The version to agree on when this is ours and a peer offers `theirs`: the older of the two,
    /// with no probe revision above ours.
    pub fn negotiate(self, theirs: Self) -> Self {
        let older = self.min(theirs);
        Self { probe: older.probe.min(self.probe), ..older }
    }

    /// The form that every release can read, for a peer whose version is not known.
    pub(crate) fn lowest_form(self) -> Self {
        Self::new(1, 0, self.probe)
    }

    /// Whether the handshake has a ProtocolVersion step.
    pub(crate) fn negotiates(self) -> bool {
        self.has(Self::new(2, 0, 3))
    }

    /// Whether the sender listens on the port that it sends from.
    pub(crate) fn has_one_socket(self) -> bool {
        self.has(Self::new(2, 1, 4))
    }

    /// Whether a receiver bears more than five seconds without a Ping.
    pub(crate) fn is_patient(self) -> bool {
        self.has(Self::new(2, 2, 5))
    }

    /// In layout 1 only the probe byte is the sender's own; the other two are a disguise.
    fn has(self, introduced: Self) -> bool {
        match self.layout() {
            Layout::V1 => self.probe >= introduced.probe,
            Layout::V2 => self >= introduced,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.version, self.major, self.probe)
    }
}
