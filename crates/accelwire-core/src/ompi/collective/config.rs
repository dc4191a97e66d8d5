//! What must be known about the job's real ranks, to run collectives exactly as they do.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use crate::ompi::Tag;

/// How the job's other ranks run collectives. Nothing on the wire says, so all must agree.
///
/// The default suits a job of only our ranks. Joining an `mpirun` job through the `accelwire` crate
/// fills it in from that job's MCA settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// Which component chooses the algorithms.
    pub component: Component,
    /// The real ranks' release of Open MPI. The default is 5.0.10.
    pub release: Release,
    /// Whether the real ranks reduce with Open MPI's `op/avx`, as they do by default on x86-64.
    ///
    /// It takes 16 bytes or more at a time, and there sums of 8 and 16 bits saturate, and a
    /// minimum or maximum picks the other operand on a tie or a NaN. With this set, so do we.
    pub avx_reductions: bool,
    /// A number for the host of each rank in `MPI_COMM_WORLD`. Only `han` and
    /// [`SplitByHost`](super::Call::SplitByHost) need it. By default it is empty.
    pub hosts: Vec<u32>,
    /// Whether the real ranks have the `han` component, as 5.0 does by default.
    pub han: bool,
    /// Whether they have `coll/cuda`. It keeps `han` from giving up a reduce on unequal hosts, so
    /// that each begins with `han`'s survey.
    pub coll_cuda: bool,
    /// Why collectives cannot work in this job, and what to do. Each then fails with this text.
    pub refusal: Option<String>,
    /// How long a message of a collective that we have not called may lie before it is reported as a
    /// [stray](crate::ompi::endpoint::Event::Stray). The default is 1 s. While we wait in another
    /// collective, it is 30 times this, unless that waits for the same rank and so
    /// [fails](super::Error::OutOfStep).
    pub stray_timeout: Duration,
    /// Working memory up to this size is kept for the next collective, which then allocates nothing.
    /// The default is 256 MiB.
    pub max_kept_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            component: Component::default(),
            release: Release::default(),
            avx_reductions: false,
            hosts: Vec::new(),
            han: false,
            coll_cuda: false,
            refusal: None,
            stray_timeout: Duration::from_secs(1),
            max_kept_bytes: 256 << 20,
        }
    }
}

/// The component of Open MPI's `coll` framework whose choices we follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Component {
    /// Open MPI's default, with its fixed rules.
    #[default]
    Tuned,
    /// `--mca coll basic,libnbc,self`.
    Basic,
}

/// A release of Open MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Release {
    /// The 5 of 5.0.10.
    pub major: u16,
    /// The 0 of 5.0.10.
    pub minor: u16,
    /// The 10 of 5.0.10, if known. Non-blocking collectives, the making of a communicator and an
    /// alltoallv with an empty share need it.
    pub patch: Option<u16>,
}

impl Release {
    /// The release `major.minor.patch`.
    pub const fn new(major: u16, minor: u16, patch: Option<u16>) -> Self {
        Self { major, minor, patch }
    }

    /// Whether it is `other` or later, unless that hangs on an unknown patch number.
    pub(in crate::ompi) fn is_at_least(self, other: (u16, u16, u16)) -> Option<bool> {
        if (self.major, self.minor) == (other.0, other.1) {
            return self.patch.map(|patch| patch >= other.2);
        }
        Some((self.major, self.minor) > (other.0, other.1))
    }

    /// The tag of a communicator's first non-blocking collective, unless that hangs on an unknown
    /// patch number. Later ones count down (`coll_tags.h`).
    pub fn first_non_blocking_tag(self) -> Option<Tag> {
        for (since, tag) in [((5, 0, 11), -34), ((5, 0, 0), -33), ((4, 1, 9), -29)] {
            if self.is_at_least(since)? {
                return Some(Tag(tag));
            }
        }
        Some(Tag(-27))
    }

    /// Whether it came after the last of its series whose tags and algorithms we know.
    pub fn is_newer_than_known(self) -> bool {
        let first_unknown = if self.major < 5 { (4, 1, 10) } else { (5, 0, 12) };
        self.is_at_least(first_unknown) == Some(true)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::new(5, 0, Some(10))
    }
}
