//! accelwire's protocols as `async` handles on tokio. There is one module, and one Cargo feature,
//! for each.
//!
//! | Module | Has |
//! |---|---|
//! | `armnn` | A listener and a profiler for Arm NN applications, and a reporter that acts as one |
//! | `cdi` | An AWS CDI transmitter and receiver, over TCP or libfabric |
//! | `ompi` | A rank of an Open MPI job |
//! | `netlink` | A generic netlink client, and one for Intel's Xe Link |
//! | `fence` | A fence, or a set of them, as a future |
//!
//! # What every handle promises
//!
//! - **It uses your runtime**, current-thread or multi-thread, and starts no thread. Make it inside
//!   a runtime with I/O and time enabled, as `#[tokio::main]` gives; elsewhere tokio panics.
//! - **Connections live while you await something else.** One spawned task serves each handle.
//! - **Clones share one connection**, so any number of tasks can use it. Futures are `Send`.
//! - **Every future is safe to cancel**, under `select!` or `timeout`. Nothing is lost or half
//!   taken, and each method says what becomes of its buffer. No method takes a timeout.
//! - **Events are also a `Stream`**, from a queue with a bound. Each handle says what happens there.
//! - **Dropping the last clone closes in good order**, in the background. If the runtime shuts down
//!   first, that waits up to a second for each close. Await `close` to see how it went.

#[cfg(feature = "armnn")]
pub mod armnn;
#[cfg(feature = "cdi")]
pub mod cdi;
#[cfg(feature = "fence")]
pub mod fence;
#[cfg(feature = "netlink")]
pub mod netlink;
#[cfg(feature = "ompi")]
pub mod ompi;

#[cfg(any(feature = "armnn", feature = "cdi", feature = "netlink", feature = "ompi"))]
mod background;
#[cfg(any(feature = "armnn", feature = "cdi", feature = "ompi"))]
mod linger;
#[cfg(any(
    feature = "armnn",
    feature = "cdi",
    feature = "fence",
    feature = "netlink",
    feature = "ompi"
))]
mod register;
