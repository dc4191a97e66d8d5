//! What must be known about the job's real ranks, to run collectives exactly as they do.

use alloc::string::String;
use alloc::vec::Vec;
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
    /// If the real ranks have the `han` component, as 5.0 does by default: a number for the host
    /// of each rank in `MPI_COMM_WORLD`. We follow `han` where it steps aside, and refuse elsewhere.
    pub han_hosts: Option<Vec<u32>>,
    /// Why collectives cannot work in this job, and what to do. Each then fails with this text.
    pub refusal: Option<String>,
    /// How long a message of a collective that we have not called may lie before it is reported as a
    /// [stray](crate::ompi::endpoint::Event::Stray). The default is 1 s. While we wait in another
    /// collective, it is 30 times this.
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
            han_hosts: None,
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
    /// The 10 of 5.0.10, if known. Only an alltoallv with an empty share needs it.
    pub patch: Option<u16>,
}

impl Release {
    /// The release `major.minor.patch`.
    pub const fn new(major: u16, minor: u16, patch: Option<u16>) -> Self {
        Self { major, minor, patch }
    }

    /// Whether it is `other` or later, unless that hangs on an unknown patch number.
    pub(super) fn is_at_least(self, other: (u16, u16, u16)) -> Option<bool> {
        if (self.major, self.minor) == (other.0, other.1) {
            return self.patch.map(|patch| patch >= other.2);
        }
        Some((self.major, self.minor) > (other.0, other.1))
    }

    /// The tag of a communicator's first non-blocking collective. Later ones count down.
    pub fn first_non_blocking_tag(self) -> Tag {
        Tag(if self.major < 5 { -27 } else { -34 })
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::new(5, 0, Some(10))
    }
}
