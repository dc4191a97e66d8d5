//! AWS CDI: a [`Transmitter`] sends payloads, such as video frames, to a [`Receiver`].
//!
//! Both use the built-in TCP framing. For real libfabric, make a blocking one with
//! `accelwire-libfabric` and give it to `from_blocking`.
//!
//! ```
//! use accelwire_core::cdi::endpoint::{Config, Event};
//! use accelwire_tokio::cdi::{Receiver, Transmitter};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let receiver = Receiver::bind("127.0.0.1:0".parse()?, Config::default())?;
//! let transmitter = Transmitter::new(receiver.local_addr(), Config::default())?;
//! transmitter.wait_connected().await?;
//! transmitter.send(Default::default(), vec![7; 100_000]).await?;
//!
//! while let Some(event) = receiver.next_event().await? {
//!     if let Event::Payload { payload, .. } = event {
//!         assert_eq!(payload.data.len(), 100_000);
//!         break;
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod pending;
mod receiver;
mod transmitter;

pub use accelwire_socket::cdi::{Error, tai_now};
pub use pending::{Pending, SendError, Sent};
pub use receiver::Receiver;
pub use transmitter::Transmitter;
