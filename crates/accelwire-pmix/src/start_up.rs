//! The second half of `MPI_Init`: publishing, the fences, and what we check of the real ranks.
//!
//! We publish our addresses as `btl.tcp.4.1` or `btl.tcp.5.0`, and `ob1` as `pml.base.2.0`. Our ranks know
//! each other by the key `accelwire`. A decimal PMIx namespace means 4.1, and one with `@` means 5.0;
//! Slurm's does not say. Each also gives the job number.
//!
//! All ranks must make exactly the same fences. 4.1 makes those of this table once, and 5.0 twice.
//! `MPI_Finalize` has one barrier, unless `async_mpi_finalize` is on.
//!
//! | `pmix_base_async_modex` | `pmix_base_collect_data` | Fences |
//! |---|---|---|
//! | off (default) | on (default) | One that collects the data, then a barrier |
//! | off | off | Two barriers |
//! | on | on | 4.1: one that collects. 5.0: a barrier |
//! | on | off | A barrier, or with `async_mpi_init` none |

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::mca::{Fence, Site};
use accelwire_core::ompi::wire::ByteOrder;
use accelwire_core::ompi::wire::modex::{Address, OUR_PML, PML_KEY, Release};
use nix::unistd::gethostname;

use crate::client::{Client, LOOKUP_TIMEOUT, Scope, Search};
use crate::launcher::Place;
use crate::wait::Wait;
use crate::{Error, LocalTransport, host};

/// Our ranks know each other by this key. Its value is their version.
const OUR_KEY: &str = "accelwire";

/// A rank of this host that has published anything has one of these.
const SIGNS_OF_A_COMMIT: [&str; 4] = ["btl.tcp.4.1", "btl.tcp.5.0", "btl.vader.4.1", "btl.sm.5.0"];

/// The pause between two looks for those is at first this, and then a sixteenth of the wait.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// 4.1's `vader` waits two seconds for a rank that has no key. At this value it gives up at once,
/// because the length in it cannot be allocated.
const NO_SEGMENT: [u8; 16] = [0xff; 16];

/// Where the host's first rank describes `smcuda`'s memory. The host's name follows.
const SMCUDA_FILE: &str = "shared_mem_cuda_pool_rndv.";

/// What the ranks have published, by rank.
#[derive(Debug)]
pub(crate) struct Peers {
    pub addresses: Vec<Vec<SocketAddr>>,
    pub is_ours: Vec<bool>,
    /// The lowest rank on the same host.
    pub hosts: Vec<u32>,
}

pub(crate) struct StartUp<'a> {
    client: &'a Client,
    place: &'a Place,
    site: &'a Site,
    address_key: String,
    wait: Wait,
}

impl<'a> StartUp<'a> {
    pub(crate) fn new(client: &'a Client, place: &'a Place, timeout: Option<Duration>) -> Self {
        let (site, wait) = (&place.site, Wait::start(place, "MPI_Init", timeout));
        Self { client, place, site, address_key: site.series().key("btl.tcp"), wait }
    }

    /// Publishes our addresses, goes through the fences of `MPI_Init`, and gives each rank's.
    #[doc(alias = "modex")]
    pub(crate) fn run(
        mut self,
        listening: &[SocketAddr],
        local: &mut dyn LocalTransport,
    ) -> Result<Peers, Error> {
        let has_neighbours = self.place.local_ranks.len() > 1;
        let has_offered = has_neighbours && self.offer(local)?;
        let tcp = self.site.check_tcp().map_err(Error::refused);
        // A real rank then publishes no address, and needs none if the host shares memory.
        let may_lack_tcp = has_offered
            && self.place.is_one_host()
            && (tcp.is_err() || self.is_on_unused_loopback());
        let mut lack_of_tcp = match tcp {
            Err(error) if !may_lack_tcp && self.place.size > 1 => return Err(error),
            tcp => tcp.err(),
        };
        let ours = self.publish(listening)?;
        // Past the first fence a real rank may die or spin, so these cannot wait until then.
        if may_lack_tcp || !self.is_on_unused_loopback() {
            self.check_pml_early()?;
            self.get_past_smcuda()?;
        }
        // We look the others up straight after the first fence. One that we cannot talk to may
        // never reach the second.
        let mut fences = self.site.init_fences().into_iter();
        let lookup_timeout = match fences.next() {
            Some(fence) => self.fence(fence).map(|()| LOOKUP_TIMEOUT)?,
            None => self.wait.left(),
        };
        let mut peers = Peers { addresses: Vec::new(), is_ours: Vec::new(), hosts: Vec::new() };
        let mut has_met_real_rank = false;
        for rank in (0..self.place.size).map(Rank) {
            if !has_met_real_rank {
                self.check_series(rank)?;
            }
            if may_lack_tcp {
                self.await_commit(rank, lookup_timeout)?;
            }
            let addresses = match self.addresses_of(rank, lookup_timeout, may_lack_tcp) {
                Err(error @ Error::NoPeerAddress { .. }) if may_lack_tcp => {
                    lack_of_tcp.get_or_insert(error);
                    Vec::new()
                }
                addresses => addresses?,
            };
            let is_ours = self.is_ours(rank);
            if !is_ours && !has_met_real_rank {
                has_met_real_rank = true;
                self.check_real_rank(rank)?.inspect(|doubt| log::warn!("{doubt}"));
            }
            peers.addresses.push(Site::dialing_order(&addresses, &ours));
            peers.is_ours.push(is_ours);
        }
        peers.hosts = self.hosts()?;
        if has_neighbours {
            let attached = local.attach(&mut |rank, key| self.published(rank, key));
            let is_attached = attached.map_err(|source| Error::Attach { source })?;
            lack_of_tcp.filter(|_| !is_attached).map_or(Ok(()), Err)?;
        }
        fences.try_for_each(|fence| self.fence(fence))?;
        Ok(peers)
    }

    /// Says whether the transport has published anything.
    fn offer(&self, local: &mut dyn LocalTransport) -> Result<bool, Error> {
        let mut neighbours = self.place.local_ranks.clone();
        if self.site.series() != Release::V4_1 {
            neighbours.sort_by_cached_key(|&rank| self.client.local_index(rank).ok());
        }
        let mut offer = local.publish(self.site, self.place.name.rank, &neighbours);
        let has_keys = !offer.keys.is_empty();
        // With XPMEM, `vader` would take any bytes for a segment.
        if offer.keys.is_empty() && self.site.uses("btl", "vader") && !host::has_xpmem() {
            offer.keys.push((Release::V4_1.key("btl.vader"), NO_SEGMENT.into()));
        }
        offer.files.iter().for_each(|file| self.client.delete_at_end(file));
        offer
            .keys
            .iter()
            .try_for_each(|(key, value)| self.client.put(key, value, Scope::ThisHost))?;
        Ok(has_keys)
    }

    fn publish(&self, listening: &[SocketAddr]) -> Result<Vec<Address>, Error> {
        for address in listening {
            let ports = self.site.ports(address.ip());
            if !ports.contains(&address.port()) && *ports.start() != 0 {
                log::warn!(
                    "{address} is outside the job's ports {ports:?}; a firewall may block it"
                );
            }
        }
        let ours = self.site.addresses_to_publish(listening, &self.place.usable_addresses);
        if ours.is_empty() {
            return Err(Error::NoUsableAddress);
        }
        log::debug!("rank {} publishes {ours:?}", self.place.name.rank);
        let mut value = Vec::new();
        for address in &ours {
            address.encode(self.site.series(), ByteOrder::NATIVE, &mut value);
        }
        self.client.put(&self.address_key, &value, Scope::Job)?;
        self.client.put(PML_KEY, OUR_PML, Scope::Job)?;
        self.client.put(OUR_KEY, env!("CARGO_PKG_VERSION").as_bytes(), Scope::Job)?;
        self.client.commit()?;
        Ok(ours)
    }

    /// Whether this host has only loopback, where a real rank would publish no address.
    fn is_on_unused_loopback(&self) -> bool {
        let chooses = |name| self.site.params().get(name).is_some();
        self.place.usable_addresses.iter().all(|address| address.socket.ip().is_loopback())
            && !["btl_tcp_if_include", "btl_tcp_if_exclude"].into_iter().any(chooses)
    }

    /// Rank 0 says which PML it chose. If that is us, we go by the first real rank's other keys.
    /// A rank that is slow to start is left for the check after the fence.
    fn check_pml_early(&mut self) -> Result<(), Error> {
        if !self.site.may_choose_another_pml() || !self.place.is_local(Rank(0)) {
            return Ok(());
        }
        let (zero, others) = self.place.local_ranks.split_at(1);
        for &rank in if self.place.name.rank == Rank(0) { others } else { zero } {
            if !self.await_commit(rank, LOOKUP_TIMEOUT)? {
                break;
            }
            if !self.is_ours(rank) {
                return self.check_real_rank(rank).map(drop);
            }
        }
        self.check_pml_on_other_hosts()
    }

    /// A real rank with another PML ends the job on reading rank 0's, and 5.0's `mpirun` may then
    /// kill us before we have spoken. 4.1's waits a second, and its other hosts
    /// [cannot be asked](Self::await_commit) yet.
    fn check_pml_on_other_hosts(&self) -> Result<(), Error> {
        let can_ask = self.site.series() != Release::V4_1 && !self.place.is_slurm;
        if self.place.name.rank != Rank(0)
            || !can_ask
            || !self.site.has_network_for_another_pml(&host::infiniband_drivers())
        {
            return Ok(());
        }
        // Each program has a run of ranks, so the last is the likeliest to be real.
        let ranks = (0..self.place.size).rev().map(Rank).filter(|&rank| !self.place.is_local(rank));
        let has_started = |&rank: &Rank| {
            self.address_record(rank, LOOKUP_TIMEOUT.min(self.wait.left())).is_some()
        };
        let real = ranks.take_while(has_started).find(|&rank| !self.is_ours(rank));
        real.map_or(Ok(()), |rank| self.check_real_rank(rank).map(drop))
    }

    /// With `smcuda`, the real ranks spin until every rank of the host has attached to its memory.
    /// If they find the file that describes it empty, they go on without.
    fn get_past_smcuda(&mut self) -> Result<(), Error> {
        let (us, local) = (self.place.name.rank, &self.place.local_ranks);
        if !self.site.uses("btl", "smcuda") || local.len() < 2 {
            return Ok(());
        }
        if host::has_gpu() {
            for &rank in local {
                if self.await_commit(rank, Duration::MAX)? && !self.is_ours(rank) {
                    return Err(Error::refused(self.site.smcuda_refusal(rank)));
                }
            }
        }
        let first = local[0];
        if first != us {
            self.await_commit(first, Duration::MAX)?;
        }
        let Some(file) = self.smcuda_file().filter(|_| !self.is_ours(first)) else { return Ok(()) };
        // Ranks that do not wait for us in a fence may have read it already.
        if self.site.has_async_modex() || fs::write(file, []).is_err() {
            return Err(Error::refused(self.site.smcuda_refusal(first)));
        }
        Ok(())
    }

    fn smcuda_file(&self) -> Option<PathBuf> {
        // Hosts may share the folder. 4.1 goes by the kernel's name for ours and 5.0 by the
        // launcher's, either with or without the domain.
        let kernels = gethostname().ok().and_then(|name| name.into_string().ok());
        let launchers = self.client.host_name(self.place.name.rank).ok()?.into_string().ok();
        let is_of_this_host = |name: &str| {
            let is_named = |host: &String| host == name || host.split('.').next() == Some(name);
            kernels.iter().chain(&launchers).any(is_named)
        };
        let is_it = |name: &str| name.strip_prefix(SMCUDA_FILE).is_some_and(is_of_this_host);
        let mut files = fs::read_dir(self.place.folder.as_ref()?).ok()?.flatten();
        Some(files.find(|file| is_it(&file.file_name().to_string_lossy()))?.path())
    }

    /// Waits for up to `limit` until `rank`, of this host, has published. That fetches its keys.
    ///
    /// No other host may be asked this early: if its 4.1 daemon has not yet heard of the job, it
    /// never answers, whatever the timeout.
    fn await_commit(&mut self, rank: Rank, limit: Duration) -> Result<bool, Error> {
        // The launcher would wait for a key that the rank has left out as for one still to come.
        let start = Instant::now();
        while !SIGNS_OF_A_COMMIT.iter().any(|key| self.has(rank, key, Search::ThisHost)) {
            self.wait.check(Some(rank))?;
            if start.elapsed() >= limit {
                return Ok(false);
            }
            thread::sleep((start.elapsed() / 16).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        Ok(true)
    }

    /// Under Slurm, we may have taken the series from the wrong `ompi_info`.
    fn check_series(&self, rank: Rank) -> Result<(), Error> {
        let other = if self.site.series() == Release::V4_1 { Release::V5_0 } else { Release::V4_1 };
        if self.place.is_slurm && self.has(rank, &other.key("btl.tcp"), Search::ThisHost) {
            let open_mpi = &self.place.open_mpi;
            let reason = open_mpi.failure.as_deref().unwrap_or("that is of another release");
            return Err(open_mpi.refusal(rank, reason));
        }
        Ok(())
    }

    /// Gives a doubt that is worth logging, if there is one.
    fn check_real_rank(&self, rank: Rank) -> Result<Option<String>, Error> {
        if let Some(failure) = &self.place.open_mpi.failure {
            return Err(self.place.open_mpi.refusal(rank, failure));
        }
        let drivers = host::infiniband_drivers();
        let checked = self.site.check_pml(rank, |key| self.published(rank, key), &drivers);
        checked.map_err(Error::refused)
    }

    fn addresses_of(
        &self,
        rank: Rank,
        timeout: Duration,
        has_committed: bool,
    ) -> Result<Vec<Address>, Error> {
        // There we know why it would be missing, and the real ranks are about to end the job.
        let value =
            match has_committed || (self.is_on_unused_loopback() && timeout == LOOKUP_TIMEOUT) {
                true => self.client.bytes(rank, &self.address_key, Search::ThisHost),
                false => self.address_record(rank, timeout),
            };
        let value = value.ok_or_else(|| Error::NoPeerAddress {
            rank,
            key: self.address_key.clone(),
            remedy: self.site.params().advice("btl_tcp_if_include", "lo"),
        })?;
        Address::decode_all(&value, self.site.series(), ByteOrder::NATIVE)
            .map_err(|source| Error::BadPeerAddress { rank, source })
    }

    fn address_record(&self, rank: Rank, timeout: Duration) -> Option<Vec<u8>> {
        let start = Instant::now();
        let ask = |timeout| self.client.bytes(rank, &self.address_key, Search::Anywhere(timeout));
        // Under a PMIx 3.2 launcher, the first request to another host fetches the keys but fails.
        ask(timeout).or_else(|| ask(timeout.checked_sub(start.elapsed())?))
    }

    /// What `rank` has under `key`, without waiting. One of its keys must have been fetched.
    fn published(&self, rank: Rank, key: &str) -> Option<Vec<u8>> {
        let find = |search| self.client.bytes(rank, key, search);
        find(Search::Fetched)
            .or_else(|| self.place.is_local(rank).then(|| find(Search::ThisHost))?)
    }

    fn is_ours(&self, rank: Rank) -> bool {
        rank == self.place.name.rank || self.published(rank, OUR_KEY).is_some()
    }

    fn has(&self, rank: Rank, key: &str, search: Search) -> bool {
        self.client.bytes(rank, key, search).is_some()
    }

    fn hosts(&self) -> Result<Vec<u32>, Error> {
        if self.place.is_one_host() {
            return Ok(vec![0; self.place.size as usize]);
        }
        let mut lowest = HashMap::new();
        let host = |rank| Ok(*lowest.entry(self.client.host_name(Rank(rank))?).or_insert(rank));
        (0..self.place.size).map(host).collect()
    }

    fn fence(&mut self, fence: Fence) -> Result<(), Error> {
        let status = self.wait.status(&self.client.start_fence(fence))?;
        self.client.check("PMIx_Fence", status)
    }
}
