//! The collective calls, and the names and tags by which their messages are known.

use core::fmt;

use super::Op;
use crate::ompi::{Grid, Group, Rank, Tag};

/// A collective and its arguments. Every member of the communicator must make the same call.
///
/// Each rank puts *values* in, and gets its result in their place. A rank that is due no result
/// keeps its values. Ranks are the communicator's own. Counts are in elements, one for each rank,
/// and the ranks' shares lie end to end in rank order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Call<'a> {
    /// `MPI_Barrier`: ends once every rank has begun it.
    Barrier,
    /// `MPI_Bcast`: every rank gets the root's values, and must put in as many.
    Bcast {
        /// The sender.
        root: Rank,
    },
    /// `MPI_Reduce`: the root gets all ranks' values, combined element by element.
    Reduce {
        /// How to combine them.
        op: Op,
        /// Who gets the result.
        root: Rank,
    },
    /// `MPI_Allreduce`: as `Reduce`, and every rank gets the result.
    Allreduce {
        /// How to combine the values.
        op: Op,
    },
    /// `MPI_Gather`: the root gets all ranks' values, which are equally many.
    Gather {
        /// Who gets them.
        root: Rank,
    },
    /// `MPI_Gatherv`: as `Gather`, with shares of any length.
    Gatherv {
        /// How many values each rank gives. Only the root's list is read.
        counts: &'a [usize],
        /// Who gets them.
        root: Rank,
    },
    /// `MPI_Scatter`: each rank gets its share of the root's values. The others' are ignored.
    Scatter {
        /// The length of a share.
        count: usize,
        /// The sender.
        root: Rank,
    },
    /// `MPI_Scatterv`: as `Scatter`, with shares of any length.
    Scatterv {
        /// The length of each rank's share. Only the root's list is read.
        counts: &'a [usize],
        /// The length of this rank's share.
        count: usize,
        /// The sender.
        root: Rank,
    },
    /// `MPI_Allgather`: every rank gets all ranks' values, which are equally many.
    Allgather,
    /// `MPI_Allgatherv`: as `Allgather`, with shares of any length.
    Allgatherv {
        /// How many values each rank gives.
        counts: &'a [usize],
    },
    /// `MPI_Alltoall`: the values are an equal share for each rank, and the result is one from each.
    Alltoall,
    /// `MPI_Alltoallv`: as `Alltoall`, with shares of any length.
    Alltoallv {
        /// How many values go to each rank.
        send_counts: &'a [usize],
        /// How many come from each rank.
        receive_counts: &'a [usize],
    },
    /// `MPI_Scan`: each rank gets the values of all ranks up to itself, combined.
    Scan {
        /// How to combine them.
        op: Op,
    },
    /// `MPI_Exscan`: as `Scan`, without the rank's own values. Rank 0 is due no result.
    Exscan {
        /// How to combine them.
        op: Op,
    },
    /// `MPI_Reduce_scatter`: each rank gets its share of all ranks' values, combined.
    ReduceScatter {
        /// The length of each rank's share.
        counts: &'a [usize],
        /// How to combine the values.
        op: Op,
    },
    /// `MPI_Reduce_scatter_block`: as `ReduceScatter`, with equal shares.
    ReduceScatterBlock {
        /// How to combine the values.
        op: Op,
    },
    /// `MPI_Comm_dup`: makes a communicator with the same ranks. This call and the next four leave
    /// the values as they are, and have only one [`Form`].
    Dup,
    /// `MPI_Comm_split`: makes a communicator of the ranks that give the same colour.
    Split {
        /// With none, as with `MPI_UNDEFINED`, we get no communicator.
        colour: Option<u32>,
        /// The new ranks are in order of this, and then of their present rank.
        key: i32,
    },
    /// `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`: makes a communicator of each host's ranks.
    SplitByHost {
        /// As for `Split`. With none, we get no communicator.
        key: Option<i32>,
    },
    /// `MPI_Comm_create`: makes a communicator of a group's members. Other ranks get none.
    Create {
        /// Some of the communicator's members, each of which must give the same group.
        group: &'a Group,
    },
    /// `MPI_Cart_create`: as `Create`, of the first ranks.
    Cart {
        /// Says how many, which must not be more than the communicator has.
        grid: &'a Grid,
    },
}

/// A [`Call`] in one of MPI's forms, which send different messages. Every member must use the same.
///
/// A `Call` by itself stands for the blocking function with separate buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Form<'a> {
    /// The collective.
    pub call: Call<'a>,
    /// See [`Call::non_blocking`].
    pub is_non_blocking: bool,
    /// See [`Call::in_place`].
    pub is_in_place: bool,
}

/// Which MPI function a collective, or one of its messages, belongs to. It displays as that name.
///
/// It includes those that only real ranks can call, so that their messages can be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the MPI function of that name")]
pub enum Kind {
    Allgather,
    Allgatherv,
    Allreduce,
    Alltoall,
    Alltoallv,
    Alltoallw,
    Barrier,
    Bcast,
    Exscan,
    Gather,
    Gatherv,
    Reduce,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Scatter,
    Scatterv,
    CommDup,
    CommSplit,
    CommSplitType,
    CommCreate,
    CartCreate,
    /// Any non-blocking collective. Open MPI also makes communicators with these.
    NonBlocking,
}

/// The tag of the first of [`TAGGED`]. The others count down from it (`coll_tags.h`).
const FIRST_TAG: i32 = -10;

/// The blocking collectives, in the order of their tags and of [`Kind`].
const TAGGED: [(Kind, &str); 17] = [
    (Kind::Allgather, "MPI_Allgather"),
    (Kind::Allgatherv, "MPI_Allgatherv"),
    (Kind::Allreduce, "MPI_Allreduce"),
    (Kind::Alltoall, "MPI_Alltoall"),
    (Kind::Alltoallv, "MPI_Alltoallv"),
    (Kind::Alltoallw, "MPI_Alltoallw"),
    (Kind::Barrier, "MPI_Barrier"),
    (Kind::Bcast, "MPI_Bcast"),
    (Kind::Exscan, "MPI_Exscan"),
    (Kind::Gather, "MPI_Gather"),
    (Kind::Gatherv, "MPI_Gatherv"),
    (Kind::Reduce, "MPI_Reduce"),
    (Kind::ReduceScatter, "MPI_Reduce_scatter"),
    (Kind::ReduceScatterBlock, "MPI_Reduce_scatter_block"),
    (Kind::Scan, "MPI_Scan"),
    (Kind::Scatter, "MPI_Scatter"),
    (Kind::Scatterv, "MPI_Scatterv"),
];

impl<'a> Call<'a> {
    /// The form whose name begins with `MPI_I`, such as `MPI_Ibarrier`. It does not hold up later
    /// collectives of its communicator, so several can be in flight.
    pub fn non_blocking(self) -> Form<'a> {
        Form { is_non_blocking: true, ..self.into() }
    }

    /// The form in which real ranks give `MPI_IN_PLACE`. That changes the messages only of
    /// `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Iallreduce`.
    pub fn in_place(self) -> Form<'a> {
        Form::from(self).in_place()
    }

    /// Which function it is.
    pub fn kind(self) -> Kind {
        match self {
            Self::Barrier => Kind::Barrier,
            Self::Bcast { .. } => Kind::Bcast,
            Self::Reduce { .. } => Kind::Reduce,
            Self::Allreduce { .. } => Kind::Allreduce,
            Self::Gather { .. } => Kind::Gather,
            Self::Gatherv { .. } => Kind::Gatherv,
            Self::Scatter { .. } => Kind::Scatter,
            Self::Scatterv { .. } => Kind::Scatterv,
            Self::Allgather => Kind::Allgather,
            Self::Allgatherv { .. } => Kind::Allgatherv,
            Self::Alltoall => Kind::Alltoall,
            Self::Alltoallv { .. } => Kind::Alltoallv,
            Self::Scan { .. } => Kind::Scan,
            Self::Exscan { .. } => Kind::Exscan,
            Self::ReduceScatter { .. } => Kind::ReduceScatter,
            Self::ReduceScatterBlock { .. } => Kind::ReduceScatterBlock,
            Self::Dup => Kind::CommDup,
            Self::Split { .. } => Kind::CommSplit,
            Self::SplitByHost { .. } => Kind::CommSplitType,
            Self::Create { .. } => Kind::CommCreate,
            Self::Cart { .. } => Kind::CartCreate,
        }
    }

    /// Its root, if it has one.
    pub fn root(self) -> Option<Rank> {
        match self {
            Self::Bcast { root }
            | Self::Reduce { root, .. }
            | Self::Gather { root }
            | Self::Gatherv { root, .. }
            | Self::Scatter { root, .. }
            | Self::Scatterv { root, .. } => Some(root),
            _ => None,
        }
    }

    /// Its reduction, if it has one.
    pub fn op(self) -> Option<Op> {
        match self {
            Self::Reduce { op, .. }
            | Self::Allreduce { op }
            | Self::Scan { op }
            | Self::Exscan { op }
            | Self::ReduceScatter { op, .. }
            | Self::ReduceScatterBlock { op } => Some(op),
            _ => None,
        }
    }
}

impl Form<'_> {
    /// See [`Call::in_place`].
    #[must_use]
    pub fn in_place(self) -> Self {
        Self { is_in_place: true, ..self }
    }
}

impl<'a> From<Call<'a>> for Form<'a> {
    #[inline]
    fn from(call: Call<'a>) -> Self {
        Self { call, is_non_blocking: false, is_in_place: false }
    }
}

impl Kind {
    /// The collective whose messages have this tag. Open MPI builds some collectives from others,
    /// so a message of `Reduce` may be part of an `MPI_Allreduce`.
    pub fn of_tag(tag: Tag) -> Option<Self> {
        let index = usize::try_from(i64::from(FIRST_TAG) - i64::from(tag.0)).ok()?;
        Some(TAGGED.get(index).map_or(Self::NonBlocking, |&(kind, _)| kind))
    }

    /// The tag of its messages, if that is always the same.
    pub fn tag(self) -> Option<Tag> {
        ((self as usize) < TAGGED.len()).then(|| Tag(FIRST_TAG - self as i32))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CommDup => "MPI_Comm_dup",
            Self::CommSplit => "MPI_Comm_split",
            Self::CommSplitType => "MPI_Comm_split_type",
            Self::CommCreate => "MPI_Comm_create",
            Self::CartCreate => "MPI_Cart_create",
            Self::NonBlocking => {
                "a non-blocking collective or the making of a communicator, window or file"
            }
            &tagged => TAGGED[tagged as usize].1,
        })
    }
}
