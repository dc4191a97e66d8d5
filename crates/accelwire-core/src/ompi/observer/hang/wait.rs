//! What the analyses of collectives conclude: who waits for whom.

use alloc::vec::Vec;

use crate::Time;
use crate::ompi::collective::Kind;
use crate::ompi::{Context, Rank};

/// One collective that cannot end. Its ranks are the world's, in order.
#[derive(Clone, Debug)]
pub(super) struct Wait {
    pub kind: Kind,
    pub context: Context,
    pub absent: Vec<Rank>,
    /// Whether only one of `absent` need be, as the messages that would tell which are not seen.
    pub is_ambiguous: bool,
    pub waiting: Vec<Rank>,
    /// When its last message passed.
    pub since: Time,
}
