//! Generic netlink: a [`Client`] for any family, and [`Fabric`] for Intel's Xe Link driver.
//!
//! The kernel runs a request inside the call that sends it, so a slow driver holds the runtime's
//! thread for that long.
//!
//! ```
//! use accelwire_core::netlink::client::Request;
//! use accelwire_core::netlink::wire::{Messages, control};
//! use accelwire_tokio::netlink::Client;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::open(control::NAME)?;
//! let mut buf = Vec::new();
//! client.call(Request::dump(control::GET_FAMILY, 1), &mut buf).await?;
//! println!("the kernel has {} families", Messages::new(&buf).count());
//! # Ok(())
//! # }
//! ```

mod client;
mod fabric;

pub use accelwire_netlink::{Error, Socket};
pub use client::Client;
pub use fabric::Fabric;
