//! Lets a transport between the ranks of one host, such as shared memory, take part in joining.

use std::io;
use std::path::PathBuf;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::mca::Site;

/// A transport for [`Job::listen_and_join_with`](crate::Job::listen_and_join_with). Its methods are
/// called only if a launcher has put other ranks on this host.
pub trait LocalTransport {
    /// Sets up our end, before anything is published. `neighbours` are this host's ranks, ours
    /// among them, in the order of Open MPI's local index.
    fn publish(&mut self, site: &Site, rank: Rank, neighbours: &[Rank]) -> Published;

    /// Attaches to the others' ends, after the first fence and before the second. `get` gives what
    /// a neighbour has published under a key, at once. It says whether it reaches them all. An
    /// error refuses the job.
    fn attach(&mut self, get: &mut dyn FnMut(Rank, &str) -> Option<Vec<u8>>) -> io::Result<bool>;
}

/// What a [`LocalTransport`] offers. The default is nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Published {
    /// Keys and their values, for the ranks of this host.
    pub keys: Vec<(String, Vec<u8>)>,
    /// Files for the launcher to delete once this process has ended, however it does.
    pub files: Vec<PathBuf>,
}

/// TCP alone.
pub(crate) struct NoTransport;

impl LocalTransport for NoTransport {
    fn publish(&mut self, _: &Site, _: Rank, _: &[Rank]) -> Published {
        Published::default()
    }

    fn attach(&mut self, _: &mut dyn FnMut(Rank, &str) -> Option<Vec<u8>>) -> io::Result<bool> {
        Ok(false)
    }
}
