//! What only TCP has: dials and their race, hellos, a stream of bytes, and lingering at its end.
//!
//! | State | Ends when |
//! |---|---|
//! | Dialing: the first send to a peer starts it | The right hello comes back. A failure leads to another dial, at the peer's next address, and so does silence for `dial_stagger`. Up to four race |
//! | Accepted | A hello names another rank of this job |
//! | Deferred: a higher rank dialed while our own dial was pending | Our dial has ended. Then we answer, or close it if it is marked as one of ours |
//! | Open | The peer says goodbye, closes or breaks a rule, or we shut down |
//! | Paused: open, but not read, because its next message has no receive and is over a budget | A receive takes that message or makes room, or the budget gives way |
//! | Leaving. A dial that has sent its hello ends this way too, as the peer may yet answer it | Our goodbye is written |
//! | Lingering: our output is closed | The peer closes, or its host has acknowledged everything |

mod connector;
mod dial;
mod linger;
mod stream;

pub(super) use self::connector::{Connector, Parts};
