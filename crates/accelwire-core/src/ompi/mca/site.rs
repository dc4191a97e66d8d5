//! Turns the parameters into what a joining rank must do: its PMIx fences and its endpoint's limits.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{Error, Installation, Params};
use crate::ompi::wire::{modex, ob1};
use crate::ompi::{Dialect, Envelope, Rank, Tag, collective, endpoint};

/// Open MPI does not use a transport whose limits leave no room for its largest header.
const SMALLEST_LIMIT: i64 = 80;

/// The rules of one job, from its release, its installation and its parameters.
#[derive(Clone, Debug)]
pub struct Site {
    pub(super) series: modex::Release,
    pub(super) release: collective::Release,
    pub(super) params: Params,
    pub(super) installation: Installation,
    pub(super) has_real_ranks: bool,
}

/// A `PMIx_Fence` over the whole job. All ranks must make the same ones, or the job hangs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// With `PMIX_COLLECT_DATA`: it also hands out what the ranks have published.
    Collect,
    /// Without.
    Barrier,
}

impl Site {
    /// Checks that we can join a job whose PMIx namespace is of `series`.
    ///
    /// A parameter that only stands in the way of collectives is no error here, since a job may
    /// call none. [`configure`](Self::configure) makes the first collective fail instead.
    pub fn new(
        series: modex::Release,
        params: Params,
        installation: Installation,
    ) -> Result<Self, Error> {
        let release = release(series, &params, &installation)?;
        if installation.heterogeneous {
            return Err(Error::HeterogeneousBuild);
        }
        let site = Self { series, release, params, installation, has_real_ranks: true };
        site.check_transport()?;
        site.check_start_up()?;
        Ok(site)
    }

    /// The parameters that it was made from.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The series of the job's Open MPI.
    pub fn series(&self) -> modex::Release {
        self.series
    }

    /// The job's exact release, as far as it is known.
    pub fn release(&self) -> collective::Release {
        self.release
    }

    /// The installation that it was made from.
    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Whether `component` is installed, and the parameter `framework` leaves it in.
    pub fn uses(&self, framework: &str, component: &str) -> bool {
        self.installation.has(framework, component) && self.params.allows(framework, component)
    }

    /// Says whether any rank of the job is Open MPI's own, as is assumed at first. If none is,
    /// collectives need not copy its ways.
    pub fn set_real_ranks(&mut self, any: bool) {
        self.has_real_ranks = any;
    }

    /// Whether the real ranks set up their transports without waiting for the others in a fence.
    pub fn has_async_modex(&self) -> bool {
        self.params.enabled("pmix_base_async_modex").is_some()
    }

    /// The fences of `MPI_Init`, in order. They follow `PMIx_Commit`.
    pub fn init_fences(&self) -> Vec<Fence> {
        let is_on = |name| self.params.enabled(name).is_some();
        let collects = self.collects_addresses();
        let round: &[Fence] = match (self.has_async_modex(), collects) {
            (false, true) => &[Fence::Collect, Fence::Barrier],
            (false, false) => &[Fence::Barrier, Fence::Barrier],
            (true, true) if self.series == modex::Release::V4_1 => &[Fence::Collect],
            // 5.0 means to collect here too, but does not pass the option.
            (true, true) => &[Fence::Barrier],
            (true, false) if is_on("async_mpi_init") => &[],
            (true, false) => &[Fence::Barrier],
        };
        // 5.0 goes through them once for its MPI session, and again for `MPI_COMM_WORLD`.
        round.repeat(if self.series == modex::Release::V4_1 { 1 } else { 2 })
    }

    /// The fence of `MPI_Finalize`, unless `async_mpi_finalize` leaves it out.
    pub fn finalize_fence(&self) -> Option<Fence> {
        self.params.enabled("async_mpi_finalize").is_none().then_some(Fence::Barrier)
    }

    /// The messages with which `mpi_preconnect_all` ends `MPI_Init`. For each pair in turn, send
    /// one byte to the first envelope and receive one from the second.
    pub fn preconnections(
        &self,
        rank: Rank,
        size: u32,
    ) -> impl Iterator<Item = (Envelope, Envelope)> + use<> {
        let rounds = if self.params.enabled("mpi_preconnect_mpi").is_some() { size / 2 } else { 0 };
        let ahead = move |hops: u32| {
            let peer = (u64::from(rank.0) + u64::from(hops)) % u64::from(size);
            Envelope::new(Rank(peer as u32), Tag(1))
        };
        (1..=rounds).map(move |hops| (ahead(hops), ahead(size - hops)))
    }

    /// Makes `config` fit the job. `hosts` has, for each rank, a number that stands for its host.
    /// It may be empty in a job on one host.
    ///
    /// It sets the wire layout, how collectives run, and each size limit that the job sets.
    pub fn configure(&self, config: &mut endpoint::Config, hosts: &[u32]) {
        if self.installation.debug && self.series == modex::Release::V5_0 {
            config.dialect = Dialect::Ob1(ob1::Layout { padded: true, ..ob1::Layout::NATIVE });
        }
        for (name, limit) in [
            ("btl_tcp_eager_limit", &mut config.eager_limit),
            ("btl_tcp_rndv_eager_limit", &mut config.rndv_eager_limit),
            ("btl_tcp_max_send_size", &mut config.max_send_size),
        ] {
            if let Some(bytes) = self.params.number(name) {
                *limit = usize::try_from(bytes).unwrap_or(usize::MAX);
            }
        }
        self.configure_collectives(&mut config.collective, hosts);
    }

    /// The advice to leave `component` out, along with whatever is left out already.
    pub(super) fn without(&self, framework: &str, component: &str) -> String {
        let choice = self.params.get(framework).filter(|choice| choice.pitfall().is_none());
        let value = match choice {
            Some(choice) if choice.first().is_some() => {
                choice.list().filter(|name| *name != component).collect::<Vec<_>>().join(",")
            }
            Some(choice) if choice.value.len() > 1 => {
                format!("^{component},{}", &choice.value.trim_start_matches('^'))
            }
            _ => format!("^{component}"),
        };
        self.params.advice(framework, &value)
    }

    fn collects_addresses(&self) -> bool {
        self.params.get("pmix_base_collect_data").and_then(|param| param.flag()).unwrap_or(true)
    }

    /// Refuses a job whose `btl` leaves TCP out. Ask it unless shared memory reaches every rank.
    pub fn check_tcp(&self) -> Result<(), Error> {
        let Some(choice) = self.params.get("btl").filter(|choice| !choice.allows("tcp")) else {
            return Ok(());
        };
        let transports = match self.series {
            modex::Release::V4_1 => "self,vader,tcp",
            modex::Release::V5_0 => "self,sm,tcp",
        };
        let reason = "where shared memory does not reach, this rank speaks only TCP";
        Err(self.params.refusal(choice, reason, transports))
    }

    fn check_transport(&self) -> Result<(), Error> {
        // Of a list of PMLs, Open MPI tries only the first.
        let is_another = |choice: &&super::Param| {
            !choice.allows("ob1") || choice.first().is_some_and(|name| name != "ob1")
        };
        if let Some(choice) = self.params.get("pml").filter(is_another) {
            return Err(self.params.refusal(choice, "this rank speaks only ob1", "ob1"));
        }
        if !self.params.allows("btl", self.shared_memory_component()) {
            self.check_tcp()?;
        }
        for (name, default) in [("btl_tcp_eager_limit", "64k"), ("btl_tcp_max_send_size", "128k")] {
            let is_too_small = |bytes| (0..SMALLEST_LIMIT).contains(&bytes);
            if let Some(limit) = self.params.get(name).filter(|limit| is_too_small(limit.number()))
            {
                return Err(self.params.refusal(
                    limit,
                    "that leaves no room for a header",
                    default,
                ));
            }
        }
        Ok(())
    }

    fn check_start_up(&self) -> Result<(), Error> {
        const NO_FAULT_TOLERANCE: &str = "this rank takes no part in fault tolerance";
        if self.series == modex::Release::V5_0
            && let Some(ulfm) = self.params.enabled("mpi_ft_enable")
        {
            let reason = "this rank takes no part in fault tolerance, so leave out any --with-ft";
            return Err(self.params.refusal(ulfm, reason, "0"));
        }
        let logs_messages = |choice: &&super::Param| choice.list().any(|name| name == "pessimist");
        if let Some(choice) = self.params.get("vprotocol").filter(logs_messages) {
            return Err(self.params.refusal(choice, NO_FAULT_TOLERANCE, "^pessimist"));
        }
        // A real rank reads its sockets while it waits for the addresses, before it can take a
        // message. Only the barrier that this parameter removes keeps ours from arriving then.
        if let Some(no_barrier) = self.params.enabled("async_mpi_init")
            && !self.has_async_modex()
        {
            let reason = "our first message could crash a rank that is still in MPI_Init";
            return Err(self.params.refusal(no_barrier, reason, "0"));
        }
        Ok(())
    }
}

/// The job's exact release, if it is of the series that the namespace suggests.
fn release(
    series: modex::Release,
    params: &Params,
    installation: &Installation,
) -> Result<collective::Release, Error> {
    // Only from 5.0 on does `mpirun` set `OMPI_VERSION`. Before that, it is the user's word.
    let ((major, minor), sources) = match series {
        modex::Release::V4_1 => ((4, 1), [&installation.version, &params.version]),
        modex::Release::V5_0 => ((5, 0), [&params.version, &installation.version]),
    };
    let Some(version) = sources.into_iter().find_map(Option::as_ref) else {
        return Ok(collective::Release::new(major, minor, None));
    };
    let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
    let [its_major, its_minor, patch] = [(); 3].map(|()| numbers.next()?.parse().ok());
    if (its_major, its_minor) != (Some(major), Some(minor)) {
        return Err(Error::UnknownRelease { version: String::from(version) });
    }
    Ok(collective::Release::new(major, minor, patch))
}
