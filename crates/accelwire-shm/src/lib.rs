//! Open MPI's shared-memory transport (`vader`, `sm`) on Linux: the files, the mappings, direct
//! copies and the doorbell. The rules are in [`accelwire_core::ompi::endpoint::shm`].
//!
//! Each rank creates a [`Segment`], publishes its keys, and attaches to the others'. That gives a
//! [`Host`] to lend to an endpoint. `accelwire::ompi::join` does all of this.
//!
//! ```
//! use accelwire_core::Time;
//! use accelwire_core::ompi::endpoint::{self, Endpoint, Step, shm};
//! use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
//! use accelwire_shm::Host;
//!
//! let mut ranks = Vec::new();
//! for (n, host) in (0..).zip(Host::for_threads(2, &shm::Config::default())?) {
//!     let name = Name { job: 1, rank: Rank(n) };
//!     let mut rank = Endpoint::new(name, 2, 0x5eed, endpoint::Config::default());
//!     // Without its doorbell, a rank asks to be polled on a timer.
//!     drop(host.lend(&mut rank));
//!     ranks.push(rank);
//! }
//! ranks[0].send(Envelope::new(Rank(1), Tag(7)), b"hello".to_vec());
//! for rank in &mut ranks {
//!     while !matches!(rank.poll(Time(0)), Step::Wait(_)) {}
//! }
//! assert_eq!(ranks[1].probe(Pattern::ANY)?.map(|status| status.len), Some(5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod doorbell;
mod host;
mod mapped;
mod process;
mod segment;

use std::io;
use std::path::PathBuf;

use accelwire_core::ompi::Rank;

pub use self::doorbell::Doorbell;
pub use self::host::Host;
pub use self::segment::Segment;

/// Why shared memory cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Our own segment cannot be made. Publish no key, and the whole host uses TCP.
    #[error("cannot make a segment of {len} bytes in {folder:?}: {source}")]
    #[non_exhaustive]
    Create {
        /// Where.
        folder: PathBuf,
        /// Its size.
        len: usize,
        /// What the system said.
        source: io::Error,
    },
    /// A rank's segment is not there for us, as from another container. The other ranks find the
    /// same, so the whole host uses TCP.
    #[error("cannot open the segment of rank {rank}, {path:?}: {source}")]
    #[non_exhaustive]
    Unreachable {
        /// Whose.
        rank: Rank,
        /// What it published.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// This process lacks descriptors or memory. The other ranks do not know, and would wait for
    /// it in vain, so the job must end.
    #[error("cannot attach to shared memory: {source}; raise `ulimit -n` or `ulimit -v`")]
    #[non_exhaustive]
    Resources {
        /// What the system said.
        #[from]
        source: io::Error,
    },
}
