//! What only TCP has: dials and their race, hellos, a stream of bytes, and lingering at its end.

mod connector;
mod dial;
mod linger;
mod stream;

pub(super) use self::connector::{Connector, Parts};
