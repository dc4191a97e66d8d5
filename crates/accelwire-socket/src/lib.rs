//! Drives the machines of [`accelwire_core`] over Unix, TCP and UDP sockets, in the caller's
//! thread. There is one module, and one Cargo feature, for each protocol.

#[cfg(feature = "armnn")]
pub mod armnn;
#[cfg(feature = "cdi")]
pub mod cdi;
#[cfg(feature = "ompi")]
pub mod ompi;

#[allow(dead_code)]
mod nonblocking;
