//! Sans-IO codecs and state machines for the protocols that hosts use around accelerators.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

#[cfg(feature = "armnn")]
pub mod armnn;
#[cfg(feature = "cdi")]
pub mod cdi;
#[cfg(feature = "fence")]
pub mod fence;
#[cfg(feature = "iaf")]
pub mod iaf;
#[cfg(feature = "netlink")]
pub mod netlink;
#[cfg(feature = "ompi")]
pub mod ompi;

mod support;
mod time;

pub use time::Time;
