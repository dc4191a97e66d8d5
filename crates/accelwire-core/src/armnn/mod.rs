//! Arm NN's external profiling protocol, from both ends.
//!
//! An application that uses Arm NN (the *device*) connects to a profiler (the *host*), and streams
//! counters and a timeline of what its networks did.
//!
//! | To | Use |
//! |---|---|
//! | Profile an application | [`host`], then [`timeline`] for the time of each layer |
//! | Add the times up, and see what got slower | [`summary`], then [`compare`] |
//! | Name and scale counter samples | [`counters`] |
//! | Report to a profiler from Rust | [`device`] |
//! | Handle raw packets yourself | [`host::RawHost`], or its parts [`handshake`] and [`framing`] |
//! | Decode or build one packet | [`wire`] |
//!
//! A device and a host, joined in memory:
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::armnn::{device, host, wire::Metadata};
//!
//! let metadata = Metadata { process_name: "camera".into(), ..Metadata::default() };
//! let mut device = device::Device::new(metadata, Default::default(), Default::default())?;
//! let mut host = host::Host::new(Default::default());
//!
//! assert_eq!(device.poll(Time(0)), device::Step::Write);
//! let hello = device.write_buf();
//! host.read_buf().unwrap()[..hello.len()].copy_from_slice(hello);
//! host.read_done(hello.len());
//!
//! let host::Step::Event(host::Event::Metadata { metadata, .. }) = host.poll(Time(0)) else {
//!     panic!("the metadata comes first");
//! };
//! assert_eq!(metadata.process_name, "camera");
//! assert_eq!(host.poll(Time(0)), host::Step::Write); // The acknowledgement.
//! # Ok::<(), device::Error>(())
//! ```

pub mod compare;
pub mod counters;
pub mod device;
pub mod framing;
pub mod handshake;
pub mod host;
pub mod summary;
pub mod timeline;
pub mod wire;

mod stream;
mod well_known;
