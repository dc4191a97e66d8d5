//! Sets up shared memory with the other ranks of this host, during `MPI_Init`.

use std::io::{self, Write};
use std::path::Path;

use crate::ompi::Rank;
use crate::ompi::mca::Site;
use crate::ompi::pmix::{LocalTransport, Published};
use crate::ompi::shm::{self, Host, Segment};
use crate::ompi::wire::shm::Key;

#[derive(Default)]
pub(crate) struct SharedMemory {
    /// Ours, until every rank has attached to it.
    segment: Option<Segment>,
    /// `None` if this host uses TCP.
    host: Option<Host>,
    key_name: &'static str,
    rank: Rank,
    neighbours: Vec<Rank>,
}

impl SharedMemory {
    /// It is all or nothing, and TCP takes 20 to 40 times as long for a small message. Many
    /// programs have no logger, so this goes to standard error.
    fn do_without(&self, reason: &dyn std::fmt::Display) {
        let line = format!(
            "accelwire: rank {} cannot share memory, so all ranks of its host use TCP, which is much slower: {reason}\n",
            self.rank
        );
        _ = io::stderr().write_all(line.as_bytes());
    }

    /// What the endpoint needs, once the fences of `MPI_Init` are over. If there were two, every
    /// rank has attached, and our file goes.
    pub(crate) fn into_host(self, site: &Site) -> Option<Host> {
        let host = self.host?;
        if let Some(segment) = self.segment.filter(|_| site.has_async_modex()) {
            host.keep(segment);
        }
        Some(host)
    }
}

impl LocalTransport for SharedMemory {
    fn publish(&mut self, site: &Site, rank: Rank, neighbours: &[Rank]) -> Published {
        (self.rank, self.neighbours) = (rank, neighbours.to_vec());
        self.key_name = Key::name(site.series());
        let folder = Path::new(site.backing_directory().unwrap_or("/dev/shm"));
        let config = site.shared_memory(Path::new("/dev/xpmem").exists());
        let create = |config| Segment::create(folder, neighbours.len(), config);
        let mut published = Published::default();
        match config.map(|config| config.map(create)) {
            Ok(Some(Ok(segment))) => {
                let keys = segment.key().encode(site.series()).into_iter();
                published.keys = keys.map(|(name, value)| (name.into(), value)).collect();
                published.files.push(segment.path().into());
                self.segment = Some(segment);
            }
            Ok(Some(Err(error))) => self.do_without(&error),
            Ok(None) => {}
            Err(reason) => self.do_without(&reason),
        }
        published
    }

    fn attach(&mut self, get: &mut dyn FnMut(Rank, &str) -> Option<Vec<u8>>) -> io::Result<bool> {
        let Some(segment) = &self.segment else { return Ok(false) };
        let mut keys = Vec::new();
        for &rank in &self.neighbours {
            let theirs = || Key::decode(&get(rank, self.key_name)?);
            let Some(key) = (rank == self.rank).then(|| segment.key()).or_else(theirs) else {
                log::info!("rank {rank} has no shared memory, so this host uses TCP");
                return Ok(false);
            };
            keys.push((rank, key));
        }
        match segment.attach(&keys) {
            Ok(host) => self.host = Some(host),
            Err(error @ shm::Error::Unreachable { .. }) => self.do_without(&error),
            Err(error) => return Err(io::Error::other(error)),
        }
        Ok(self.host.is_some())
    }
}
