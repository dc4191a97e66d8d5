//! The settings of the shared-memory transport.

use alloc::vec::Vec;

use super::layout::Layout;
use super::{fast_box, fifo};
use crate::ompi::Rank;
use crate::ompi::wire::modex::Release;

/// The settings of the shared-memory transport. Each but the first has the name of its MCA
/// parameter, after `btl_vader_` or `btl_sm_`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The job's series, on which a segment's layout depends.
    pub release: Release,
    /// Room for fragments in flight, to all peers together, up to 1 GiB. Each peer also has one
    /// fragment of its own, so that none can hold up another. The default is 4 MiB.
    pub segment_size: usize,
    /// A longer message waits for its receive. It includes the header. The default is 64 KiB, as
    /// over TCP, and the most is 1 MiB.
    pub eager_limit: usize,
    /// The size of a longer message's pieces. The default is 32 KiB, and the most is 1 MiB.
    pub max_send_size: usize,
    /// The size of the real ranks' fast boxes, which they do not publish. The default is 4,096.
    pub fbox_size: usize,
    /// After this many fragments a peer gets a fast box. The default is 16.
    pub fbox_threshold: u32,
    /// How many fast boxes to offer, and to accept. The default is 32.
    pub fbox_max: u32,
    /// Whether two of our ranks copy a large message straight between their processes, where the
    /// kernel lets them. The default is on.
    #[doc(alias("single_copy_mechanism", "smsc"))]
    pub single_copy: bool,
}

/// A rank of this host, which may be our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: Rank,
    /// Whether it is one of ours, and so says goodbye, has larger boxes and shares in copies.
    pub is_ours: bool,
    /// Whether it and we can ring each other's doorbells. If not, we look for its input on a timer.
    pub rings: bool,
}

impl Neighbour {
    /// With each field as given.
    pub fn new(rank: Rank, is_ours: bool, rings: bool) -> Self {
        Self { rank, is_ours, rings: rings && is_ours }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            release: Release::V5_0,
            segment_size: 4 << 20,
            eager_limit: 64 << 10,
            max_send_size: 32 << 10,
            fbox_size: 4096,
            fbox_threshold: 16,
            fbox_max: 32,
            single_copy: true,
        }
    }
}

impl Config {
    /// The size of our segment on a host with that many ranks, and its first bytes. The rest must
    /// be zeros.
    pub fn new_segment(&self, ranks: usize) -> (usize, Vec<u8>) {
        let boxes = if self.real_box_len().is_some() { self.fbox_max } else { 0 };
        let mut start = alloc::vec![0; self.base() as usize];
        start.extend_from_slice(bytemuck::cast_slice(&fifo::empty(boxes.min(i32::MAX as u32))));
        (Layout::new(self, ranks).len as usize, start)
    }

    pub(super) fn base(&self) -> u32 {
        if self.release == Release::V4_1 { 8 } else { 0 }
    }

    /// `None` if it is a size with which we use no boxes at all.
    pub(super) fn real_box_len(&self) -> Option<u32> {
        let len = u32::try_from(self.fbox_size).ok().filter(|len| (256..=1 << 20).contains(len))?;
        Some(len.next_multiple_of(fast_box::ALIGN))
    }

    /// The eager limit and the size of a piece, headers included.
    pub(in crate::ompi::endpoint) fn limits(&self) -> [usize; 2] {
        [self.eager_limit, self.max_send_size].map(|limit| limit.clamp(128, 1 << 20))
    }
}
