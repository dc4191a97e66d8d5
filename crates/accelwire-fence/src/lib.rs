//! Wait on Linux sync files and other fence descriptors, at any count.
//!
//! A fence is a descriptor that becomes readable, once and for good, when some work has finished:
//! a sync file from a GPU or camera driver, an eventfd, a pipe, a pidfd. Nothing here reads a
//! fence or closes one that it borrows.
//!
//! ```
//! use accelwire_fence::{Error, Fence, all_signalled, wait_all};
//! use std::time::Duration;
//!
//! let (fence, producer) = Fence::pair()?;
//! let fences = [fence, Fence::NONE];
//! assert!(!all_signalled(&fences)?);
//!
//! std::thread::spawn(|| producer.signal());
//! wait_all(&fences, Some(Duration::from_secs(60)))?;
//!
//! let (fence, producer) = Fence::pair()?;
//! drop(producer);
//! assert!(matches!(wait_all(&[fence], None), Err(Error::Abandoned { index: 0, .. })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Wait | [`wait_all`], [`all_signalled`], [`wait_any`], [`Completions`] |
//! | Wait on fences that come and go | [`FenceSet`] |
//! | Wait in your own event loop | [`feed`] or [`refresh`], with [`accelwire_core::fence::Set`] |
//! | Own or make a fence | [`Fence`], [`Producer`] |
//! | Inspect, merge or hurry sync files | [`sync_file`] |
//! | Move fences in and out of a shared buffer | [`dma_buf`] |
//! | Use a DRM sync object, as in Wayland's explicit sync | [`syncobj`] |

pub mod dma_buf;
pub mod sync_file;
pub mod syncobj;

mod as_fence;
mod completions;
mod fence;
mod fence_set;
mod inspect;
mod ioctl;
mod poll;
mod wait;
mod watcher;

pub use as_fence::{AsFence, Plain};
pub use completions::{Completion, Completions};
pub use fence::{Fence, Producer};
pub use fence_set::{FenceSet, Finished};
pub use poll::{feed, refresh};
pub use wait::{all_signalled, wait_all, wait_any};

/// Why a wait or a merge did not succeed: the core's error, with room for that of a system call.
pub type Error = accelwire_core::fence::Error<std::io::Error>;
