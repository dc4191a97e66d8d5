//! Sans-IO codecs and state machines for the protocols that hosts use around accelerators.
//!
//! A machine owns its buffers and has no socket, thread or clock. You move its bytes, tell it the
//! time and do what its `poll` says. This is the whole loop, here for an Arm NN profiler:
//!
//! ```
//! use accelwire_core::armnn::host::{Config, Event, Host, Step};
//! use accelwire_os::{Clock, Watch};
//! use std::io::{ErrorKind::WouldBlock, Read, Write};
//! use std::os::{fd::AsFd, unix::net::UnixStream};
//!
//! # let (mut application, mut socket) = UnixStream::pair()?;
//! # application.write_all(&accelwire_testkit::armnn::device_stream("basic"))?;
//! # application.shutdown(std::net::Shutdown::Write)?;
//! socket.set_nonblocking(true)?;
//! let (mut host, clock, mut samples) = (Host::new(Config::default()), Clock::new(), 0);
//! loop {
//!     match host.poll(clock.now()) {
//!         Step::Event(Event::Capture { capture, .. }) => samples += capture.values.len(),
//!         Step::Event(_) => {}
//!         Step::Write => write(&mut socket, &mut host)?,
//!         Step::Close(result) => break result?,
//!         Step::Wait(deadline) => {
//!             let (input, output) = (host.read_buf().is_some(), !host.write_buf().is_empty());
//!             let mut watch = [Watch::new(socket.as_fd(), input, output)];
//!             accelwire_os::poll(&mut watch, &clock, deadline)?;
//!             let (readable, writable) = (watch[0].readable(), watch[0].writable());
//!             if output && writable {
//!                 write(&mut socket, &mut host)?;
//!             }
//!             if readable && let Some(buffer) = host.read_buf() {
//!                 let n = socket.read(buffer)?;
//!                 host.read_done(n);
//!             }
//!         }
//!     }
//! }
//! assert!(samples > 0);
//!
//! fn write(socket: &mut UnixStream, host: &mut Host) -> std::io::Result<()> {
//!     match socket.write(host.write_buf()) {
//!         Err(error) if error.kind() == WouldBlock => Ok(()),
//!         written => written.map(|n| host.write_done(n)),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The rules
//!
//! Every driven machine has these methods, which are also the trait [`Driven`]. One with several
//! channels names the channel in `Write` and in the I/O methods. One with duties beyond [`Step`]'s
//! has a `Step` of its own. All are exhaustive, so a forgotten duty such as `Dial` does not compile.
//!
//! 1. Sleep only after `Wait`. A command, `read_done` or `write_done` cancels that `Wait`: poll
//!    again.
//! 2. `poll` gives the events for the input that it holds, then `Write`, then `Wait`. So replies
//!    share one write.
//! 3. `Write` comes once per channel, and again after `write_done` if output remains. If the write
//!    would block, call nothing, and write when the socket has room. Offered bytes do not change
//!    until `write_done`.
//! 4. Call `read_done` straight after the `read_buf` that it answers. An unused `read_buf` needs no
//!    answer. It is never empty, and after `Wait` it is `Some` unless the channel is paused or
//!    closed. On a stream, `read_done(0)` is the end.
//! 5. On a datagram channel, each read and each write is one whole datagram, and `read_buf` is
//!    large enough for it.
//! 6. A deadline is later than `now`. A command's timer starts at the next `poll`, and timers run
//!    while output is blocked.
//! 7. Waiting output never stops input. What a peer can make a machine hold has a limit in its
//!    `Config`, and what it drops is counted in its `stats()`.
//! 8. `poll` returns no `Result`. A failure is a value, in order with the events, and ends only its
//!    request or link.
//! 9. A `Vec` given to a command comes back in exactly one event, on success or failure. A shared
//!    buffer is dropped then.
//! 10. Report a failed socket call with `failed`. After a failed write, go on reading: what the peer
//!     had sent is still there.
//! 11. If you were busy with other things, call `resume` before the next `poll`, so that the time
//!     does not count against a peer whose answer is waiting in a socket.
//!
//! Reporting more bytes than were offered panics, at that call.
//!
//! Driven machines are built from *parts*, such as a framer or a matcher, which have no channel or
//! timer. Those are public too, as is each protocol's `wire` module, so you can use and fuzz them
//! alone.
//!
//! # Features
//!
//! Each module has a Cargo feature of the same name, on by default. `ompi-observer`, which reads
//! other ranks' traffic, is off by default. So are two for your own tests:
//!
//! - `test-util` adds a constructor for each event, so that you can test a handler alone.
//! - `arbitrary` derives `Arbitrary` for the `wire` values and the settings.
//!
//! The crate needs `alloc`. Only `arbitrary` needs `std`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
// Its derive names `std`.
#[cfg(feature = "arbitrary")]
extern crate std;

#[cfg(feature = "armnn")]
pub mod armnn;
#[cfg(feature = "cdi")]
pub mod cdi;
#[cfg(feature = "fence")]
pub mod fence;
#[cfg(feature = "iaf")]
pub mod iaf;
#[cfg(feature = "netlink")]
pub mod netlink;
#[cfg(feature = "ompi")]
pub mod ompi;

mod driven;
mod failure;
mod support;
mod time;

pub use driven::{Driven, Step};
pub use failure::{Failure, FailureKind, Operation};
#[cfg(any(feature = "cdi", feature = "ompi"))]
pub use support::{Element, SendBuf, Verbatim};
pub use time::Time;
