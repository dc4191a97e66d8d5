//! Drives the machines of [`accelwire_core`] over Unix, TCP and UDP sockets, in the caller's
//! thread. There is one module, and one Cargo feature, for each protocol.
//!
//! | Module | Has |
//! |---|---|
//! | `armnn` | A profiler for Arm NN applications, and a reporter that acts as one |
//! | `cdi` | An AWS CDI transmitter and receiver |
//! | `ompi` | A rank of an Open MPI job |
//!
//! Each module opens with two ends that talk to each other. The smallest use is a rank that sends
//! to itself:
//!
//! ```
//! use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};
//! use accelwire_socket::ompi::{Config, Endpoint};
//!
//! let mut rank = Endpoint::bind(Rank(0), &["127.0.0.1:0".parse()?], Config::default())?;
//! rank.send(Envelope::new(Rank(0), Tag(7)), b"hello".to_vec(), None)?;
//! let (buf, _status) = rank.receive(Pattern::ANY, vec![0; 5], None)?;
//! assert_eq!(buf, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "armnn")]
pub mod armnn;
#[cfg(feature = "cdi")]
pub mod cdi;
#[cfg(feature = "ompi")]
pub mod ompi;

#[cfg(any(feature = "cdi", feature = "ompi"))]
#[cfg_attr(
    not(all(feature = "cdi", feature = "ompi")),
    allow(dead_code, reason = "the protocols that are off use the rest")
)]
mod links;
#[cfg(any(feature = "armnn", feature = "cdi", feature = "ompi"))]
mod nonblocking;
