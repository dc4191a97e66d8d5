//! A rank of an Open MPI 4.1 or 5.0 job, with no MPI library. Start with [`Endpoint`].

pub use accelwire_core::ompi::endpoint::{Request, Status};
pub use accelwire_core::ompi::*;
pub use accelwire_pmix as pmix;
pub use accelwire_socket::ompi::*;
