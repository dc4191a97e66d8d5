//! All the segments of one host, mapped and ready for an endpoint.

use std::sync::Arc;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::Endpoint;
use accelwire_core::ompi::endpoint::shm::{Config, Neighbour};
use memmap2::{MmapOptions, MmapRaw};

use crate::doorbell::Bell;
use crate::mapped::Mapped;
use crate::process::Process;
use crate::{Doorbell, Error, Segment};

/// One rank's view of the segments of its host.
#[derive(Debug)]
pub struct Host {
    doorbell: Doorbell,
    config: Config,
}

/// A rank of the host.
#[derive(Debug)]
pub(crate) struct Member {
    pub neighbour: Neighbour,
    pub mapping: MmapRaw,
    /// Names its doorbell.
    pub token: u64,
    pub process: Process,
}

impl Host {
    /// One for each rank of a job whose ranks are threads of this process. It makes no file.
    pub fn for_threads(ranks: u32, config: &Config) -> Result<Vec<Self>, Error> {
        let (len, start) = config.new_segment(ranks as usize);
        let bells = (0..ranks).map(|_| Bell::new().map(Arc::new)).collect::<Result<Vec<_>, _>>()?;
        let member = |(rank, bell): (u32, &Arc<Bell>)| {
            let mut mapping = MmapOptions::new().len(len).no_reserve_swap().map_anon()?;
            mapping[..start.len()].copy_from_slice(&start);
            let (neighbour, token) = (Neighbour::new(Rank(rank), true, true), bell.token());
            let process = Process::ours(token, bell.token_address());
            Ok(Member { neighbour, mapping: mapping.into(), token, process })
        };
        let members: Arc<[_]> = (0..).zip(&bells).map(member).collect::<Result<_, Error>>()?;
        bells.into_iter().map(|bell| Self::new(members.clone(), bell, config.clone())).collect()
    }

    pub(crate) fn new(
        members: Arc<[Member]>,
        bell: Arc<Bell>,
        config: Config,
    ) -> Result<Self, Error> {
        Ok(Self { doorbell: Doorbell::new(Arc::new(Mapped::new(members, bell)))?, config })
    }

    /// How many ranks the host has.
    pub fn ranks(&self) -> usize {
        self.doorbell.mapped.members.len()
    }

    /// Keeps our file for as long as the endpoint, in a job whose ranks may attach late.
    pub fn keep(&self, segment: Segment) {
        _ = self.doorbell.mapped.file.set(segment);
    }

    /// Has `endpoint` reach these ranks through shared memory. Do this before its first command.
    ///
    /// While you keep the doorbell, watch it and call [`Endpoint::doze`] before you sleep.
    ///
    /// # Panics
    /// As [`Endpoint::share_memory`].
    #[track_caller]
    pub fn lend(self, endpoint: &mut Endpoint) -> Doorbell {
        let mapped = self.doorbell.mapped.clone();
        let neighbours: Vec<_> = mapped.members.iter().map(|member| member.neighbour).collect();
        endpoint.share_memory(mapped, &neighbours, self.config);
        self.doorbell
    }
}
