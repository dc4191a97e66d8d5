//! Arm NN profiling over Unix sockets, or any other connected stream socket.
//!
//! | Type | Is |
//! |---|---|
//! | [`Listener`] | The abstract socket that Arm NN connects to |
//! | [`Profiler`] | The host, with typed events |
//! | [`Pipe`] | The host, with raw packets, like upstream's `BasePipeServer` |
//! | [`Reporter`] | The device |
//!
//! A drop writes what is queued, for up to 30 s. Arm NN can abort if its host closes first, so a
//! dropped host also turns profiling off, and leaves a thread that keeps the socket until the
//! application closes it. The end of this process cannot do that: read to the end, or call `close`.
//!
//! With a zero timeout no call sleeps. In an event loop of your own, watch the handle's socket for
//! input, and ask `next_wake` after each call what else to wait for.
//!
//! ```
//! use accelwire_core::armnn::{device::Device, host::Event, host::Host, wire::Metadata};
//! use accelwire_socket::armnn::{Listener, Profiler, Reporter, connect};
//!
//! // Arm NN itself connects to `SOCKET_NAME`.
//! let name = format!("accelwire-example-{}", std::process::id());
//! let listener = Listener::bind(&name)?;
//!
//! let metadata = Metadata { process_name: "camera".into(), ..Metadata::default() };
//! let device = Device::new(metadata, Default::default(), Default::default())?;
//! let mut reporter = Reporter::new(connect(&name)?, device);
//! let application = std::thread::spawn(move || {
//!     reporter.next_event(None)?; // The acknowledgement.
//!     reporter.close(None)
//! });
//!
//! let mut profiler = Profiler::new(listener.accept(None)?, Host::new(Default::default()));
//! while let Some(event) = profiler.next_event(None)? {
//!     if let Event::Metadata { metadata, .. } = event {
//!         assert_eq!(metadata.process_name, "camera");
//!     }
//! }
//! application.join().unwrap()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Implements `AsFd` and `AsRawFd` for a handle.
macro_rules! lend_socket {
    ($handle:ty, $($field:ident).+) => {
        impl std::os::fd::AsFd for $handle {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.$($field).+.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $handle {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.$($field).+.as_raw_fd()
            }
        }
    };
}

mod echo;
mod error;
mod link;
mod listener;
mod pipe;
mod profiler;
mod reporter;

pub use error::Error;
pub use listener::{Credentials, Listener, SOCKET_NAME, connect, try_connect};
pub use pipe::Pipe;
pub use profiler::Profiler;
pub use reporter::Reporter;
