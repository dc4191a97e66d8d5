//! Linux generic netlink: the byte formats, and a client for any family.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::netlink::client::{Client, Config, Request, Step};
//! use accelwire_core::netlink::wire::{Messages, control};
//!
//! let mut client = Client::new("ethtool", Config::default());
//! client.request(Request::dump(1, 1), Vec::new());
//!
//! // The client first asks the kernel which id the family has.
//! assert_eq!(client.poll(Time(0)), Step::Write);
//! let lookup = Messages::new(client.write_buf()).next().unwrap()?;
//! assert_eq!(lookup.kind, control::ID);
//! # Ok::<(), accelwire_core::netlink::wire::Error>(())
//! ```

pub mod client;
pub(crate) mod datagram;
pub mod wire;
