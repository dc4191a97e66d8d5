//! AWS Cloud Digital Interface (CDI): a one-way connection that carries video, audio and other
//! payloads from a transmitter to a receiver.
//!
//! A connection has two channels. Control datagrams on UDP bring it up and watch it; a *fabric*
//! carries the payloads.
//!
//! | You have | Use |
//! |---|---|
//! | Plain sockets | [`endpoint`], which is [`transport`] on TCP |
//! | A fabric of whole messages, such as libfabric | [`transport`]'s trait, or [`connection`] to be the fabric yourself |
//! | Your own send queue and registered memory | [`probe`] for the control channel, and [`payload`] |
//! | A peer on libfabric's `sockets` provider | [`fabric`], its framing on TCP |
//! | A peer on the SDK's plain `SOCKET` adapter | [`udp`] |
//! | Video, audio or ancillary data to send or receive | [`media`] for formats and pacing, and [`stream`] |
//! | Bytes to decode or to fuzz | [`wire`] |
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::cdi::endpoint::{Channel, Config, Step, Transmitter};
//! use accelwire_core::cdi::wire::{Body, Command, Datagram};
//!
//! let (local, receiver) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
//! let mut transmitter = Transmitter::new(local, receiver, Config::default());
//!
//! // A transmitter calls its receiver until that answers.
//! assert_eq!(transmitter.poll(Time(0)), Step::Write(Channel::Control));
//! assert_eq!(transmitter.write_to(), Some(receiver));
//! let call = Datagram::decode(transmitter.write_buf(Channel::Control))?;
//! assert!(matches!(call.body, Body::Command { command: Command::Reset, .. }));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod connection;
pub mod endpoint;
pub mod fabric;
pub mod media;
pub mod payload;
pub mod probe;
pub mod stream;
#[cfg(feature = "test-util")]
mod test_util;
pub mod transport;
pub mod udp;
pub mod wire;
