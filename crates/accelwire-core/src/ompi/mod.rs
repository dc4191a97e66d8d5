//! Not written yet.

#[cfg(feature = "ompi-observer")]
pub mod observer;
