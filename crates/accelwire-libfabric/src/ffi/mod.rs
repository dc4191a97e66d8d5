//! The boundary with `libfabric.so.1`, and the crate's only `unsafe` code.
//!
//! What it offers the rest of the crate is safe: a [`Library`], the [`Info`] that describes a
//! provider, and an [`Endpoint`] that owns its registered memory.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

mod abi;
mod endpoint;
#[cfg(test)]
mod layout_test;
mod library;
mod slots;

pub(crate) use endpoint::{Endpoint, EndpointOptions};
pub(crate) use library::{CallError, Hints, Info, Library, Limits};
