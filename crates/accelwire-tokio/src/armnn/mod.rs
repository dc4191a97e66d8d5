//! Arm NN profiling: a [`Listener`] gives a [`Profiler`] for each application, and a [`Reporter`]
//! acts as an application.
//!
//! ```
//! use accelwire_core::armnn::{device::Device, host::Event, wire::Metadata};
//! use accelwire_tokio::armnn::{Listener, Reporter};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Arm NN itself connects to `SOCKET_NAME`.
//! let name = format!("accelwire-tokio-{}", std::process::id());
//! let listener = Listener::bind(&name)?;
//!
//! let metadata = Metadata { process_name: "camera".into(), ..Metadata::default() };
//! let device = Device::new(metadata, Default::default(), Default::default())?;
//! let _application = Reporter::connect(&name, device).await?;
//!
//! let profiler = listener.accept().await?;
//! let Some(Event::Metadata { metadata, .. }) = profiler.next_event().await? else { panic!() };
//! assert_eq!(metadata.process_name, "camera");
//! # Ok(())
//! # }
//! ```

mod listener;
mod profiler;
mod reporter;

pub use accelwire_socket::armnn::{Credentials, Error, SOCKET_NAME};
pub use listener::Listener;
pub use profiler::Profiler;
pub use reporter::Reporter;
