//! The profiler's end of a connection: one typed event for each packet, and commands.
//!
//! **Never close a connection before [`Step::Close`].** Arm NN 20.08 aborts the application when
//! its host closes, and any release dies of `SIGPIPE` if it writes afterwards. To stop, call
//! [`Host::shutdown`] and go on reading. Also write all of `write_buf` in one call, because a
//! split command aborts 20.08 too, and read promptly, because Arm NN drops what does not fit the
//! socket.
//!
//! A saved stream is read like a live one, with the output thrown away:
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::armnn::host::{Config, Event, Host, Step};
//! use std::io::Read;
//! # use accelwire_core::armnn::wire::{ByteOrder, Capture, CounterId, Message};
//! # let mut bytes = Vec::new();
//! # Message::Metadata(Default::default()).encode(ByteOrder::Little, &mut bytes)?;
//! # let capture = Capture { timestamp_ns: 1, values: vec![(CounterId(4), 3)] };
//! # Message::Capture(capture).encode(ByteOrder::Little, &mut bytes)?;
//! # let mut file = &bytes[..];
//!
//! let mut host = Host::new(Config::default());
//! let mut samples = Vec::new();
//! loop {
//!     match host.poll(Time(0)) {
//!         Step::Event(Event::Capture { capture, .. }) => samples.extend(capture.values),
//!         Step::Event(_) => {}
//!         Step::Write => host.write_done(host.write_buf().len()),
//!         Step::Wait(_) => {
//!             let n = file.read(host.read_buf().expect("it is waiting for input"))?;
//!             host.read_done(n);
//!         }
//!         Step::Close(result) => break result?,
//!     }
//! }
//! assert_eq!(samples, [(CounterId(4), 3)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod event;
mod machine;
mod raw;
#[cfg(feature = "test-util")]
mod test_util;

use core::time::Duration;

pub use event::{Error, Event, Step, TimelinePacket};
pub use machine::Host;
pub use raw::RawHost;

use super::framing;

/// The settings of a [`Host`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Config {
    /// The size limits.
    pub framing: framing::Config,
    /// Whether the metadata is acknowledged at once, which is the default. If not, vet the device
    /// and call [`Host::acknowledge`]. Arm NN holds its application for up to 3 s meanwhile.
    pub acknowledge_at_once: bool,
    /// How long a peer may take to send its metadata. The default is 30 s; Arm NN sends it as it
    /// connects.
    pub handshake_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            framing: framing::Config::default(),
            acknowledge_at_once: true,
            handshake_timeout: Duration::from_secs(30),
        }
    }
}

/// What a [`Host`] has read, and what it dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whole packets read.
    pub packets: u64,
    /// Their bytes, headers included.
    pub bytes: u64,
    /// Metadata packets after the first.
    pub dropped_repeats: u64,
    /// Packets that a device is not known to send.
    pub dropped_unknown: u64,
    /// Packets of which all or the end did not decode.
    pub dropped_damaged: u64,
    /// Bytes thrown away after [`Event::Failed`].
    pub dropped_bytes: u64,
    /// Bytes of commands that the device left too early to receive.
    pub dropped_unsent_bytes: u64,
}
