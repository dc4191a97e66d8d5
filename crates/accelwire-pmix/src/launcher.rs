//! The conversation with `mpirun`: what `MPI_Init` and `MPI_Finalize` do through PMIx.

use std::collections::HashMap;
use std::env;
use std::ffi::CStr;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use accelwire_core::ompi::mca::{Fence, Site};
use accelwire_core::ompi::wire::ByteOrder;
use accelwire_core::ompi::wire::modex::{Address, Release};
use accelwire_core::ompi::{Name, Rank};

use crate::client::{Client, Functions, LOOKUP_TIMEOUT};
use crate::{Config, Error, host, library};

/// Under this key a rank names its messaging layer, which the others compare with their own.
const PML_KEY: &CStr = c"pml.base.2.0";
const OUR_PML: &[u8] = b"ob1\0";

/// When a wait for the other ranks is first logged. Each later report comes after twice as long.
const FIRST_REPORT: Duration = Duration::from_secs(30);

/// A connection to the launcher, and what is known of the job before any rank has published.
#[derive(Debug)]
pub(crate) struct Launcher {
    pub site: Site,
    pub name: Name,
    pub size: u32,
    /// This host's addresses that the job may use. There is at least one.
    pub usable_addresses: Vec<Address>,
    client: Client,
    release: Release,
    one_host: bool,
    timeout: Option<Duration>,
}

impl Launcher {
    pub(crate) fn connect(config: Config) -> Result<Self, Error> {
        let namespace = env::var("PMIX_NAMESPACE").map_err(|_| Error::NoLauncher)?;
        let known = Release::of_namespace(&namespace);
        let (release, job) = known.ok_or(Error::UnknownLauncher { namespace })?;
        let installation = host::installation();
        let libraries = if config.library == library::SONAME {
            host::pmix_libraries(&installation)
        } else {
            vec![config.library]
        };
        let pmix = Functions::load_first(&libraries)?;

        let site = Site::new(release, host::params(&installation), installation);
        let site = site.map_err(Error::refused)?;
        let client = pmix.connect()?;
        let size = client.job_number(c"pmix.job.size")?;
        let one_host = client.job_number(c"pmix.local.size")? == size;
        let interfaces = host::interfaces().map_err(|source| Error::Interfaces { source })?;
        let usable_addresses =
            site.usable_addresses(&interfaces, one_host).map_err(Error::refused)?;
        if usable_addresses.is_empty() {
            return Err(Error::NoUsableAddress);
        }
        // A real rank would abort the job before our own error could name the flag.
        let chooses = |name| site.params().get(name).is_some();
        if size > 1
            && usable_addresses.iter().all(|address| address.socket.ip().is_loopback())
            && !["btl_tcp_if_include", "btl_tcp_if_exclude"].into_iter().any(chooses)
        {
            log::warn!(
                "this host has only loopback, which real ranks leave out; \
                 if the job has any, give mpirun --mca btl_tcp_if_include lo"
            );
        }
        let (name, timeout) = (Name { job, rank: client.rank() }, config.timeout);
        Ok(Self { site, name, size, usable_addresses, client, release, one_host, timeout })
    }

    /// Publishes our addresses, goes through the fences of `MPI_Init`, and gives each rank's.
    #[doc(alias = "modex")]
    pub(crate) fn exchange_addresses(
        &self,
        listening: &[SocketAddr],
    ) -> Result<Vec<Vec<SocketAddr>>, Error> {
        let ours = self.site.addresses_to_publish(listening, &self.usable_addresses);
        if ours.is_empty() {
            return Err(Error::NoUsableAddress);
        }
        log::debug!("rank {} publishes {ours:?}", self.name.rank);
        let mut value = Vec::new();
        ours.iter().for_each(|address| address.encode(self.release, ByteOrder::NATIVE, &mut value));
        self.client.put(self.address_key(), &value)?;
        self.client.put(PML_KEY, OUR_PML)?;
        self.client.commit()?;

        // We look the others up straight after the first fence. One that we cannot talk to may
        // never reach the second.
        let mut fences = self.site.init_fences().into_iter();
        let lookup_timeout = match fences.next() {
            Some(fence) => self.fence(fence, "MPI_Init").map(|()| LOOKUP_TIMEOUT)?,
            None => self.timeout.unwrap_or(Duration::MAX),
        };
        self.check_pml(lookup_timeout)?;
        let dialing_order =
            |rank| Ok(Site::dialing_order(&self.addresses_of(Rank(rank), lookup_timeout)?, &ours));
        let addresses = (0..self.size).map(dialing_order).collect::<Result<_, Error>>()?;
        fences.try_for_each(|fence| self.fence(fence, "MPI_Init"))?;
        Ok(addresses)
    }

    /// For each rank, the lowest rank on its host. Only 5.0's collectives depend on that.
    pub(crate) fn hosts(&self) -> Result<Vec<u32>, Error> {
        if self.one_host || self.release == Release::V4_1 {
            return Ok(Vec::new());
        }
        let mut lowest = HashMap::new();
        let host = |rank| Ok(*lowest.entry(self.client.host_name(Rank(rank))?).or_insert(rank));
        (0..self.size).map(host).collect()
    }

    pub(crate) fn finalize(self) -> Result<(), Error> {
        if let Some(fence) = self.site.finalize_fence() {
            self.fence(fence, "MPI_Finalize")?;
        }
        self.client.finalize()
    }

    fn address_key(&self) -> &'static CStr {
        match self.release {
            Release::V4_1 => c"btl.tcp.4.1",
            _ => c"btl.tcp.5.0",
        }
    }

    fn addresses_of(&self, rank: Rank, timeout: Duration) -> Result<Vec<Address>, Error> {
        let key = self.address_key();
        let missing = || Error::NoPeerAddress { rank, key: key.to_string_lossy().into() };
        let value = self.client.bytes(rank, key, timeout).ok_or_else(missing)?;
        Address::decode_all(&value, self.release, ByteOrder::NATIVE)
            .map_err(|source| Error::BadPeerAddress { rank, source })
    }

    /// Only rank 0 always publishes its choice. If that is us, the real ranks do the comparing.
    fn check_pml(&self, timeout: Duration) -> Result<(), Error> {
        match self.client.bytes(Rank(0), PML_KEY, timeout) {
            Some(name) if name != OUR_PML => {
                let name = String::from_utf8_lossy(&name).trim_end_matches('\0').into();
                Err(Error::OtherPml { rank: Rank(0), name })
            }
            _ => Ok(()),
        }
    }

    /// Waits until every rank has reached this fence of the MPI function `call`.
    fn fence(&self, fence: Fence, call: &'static str) -> Result<(), Error> {
        let (ended, start) = (self.client.start_fence(fence), Instant::now());
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let mut waited = FIRST_REPORT.min(timeout);
        loop {
            if let Ok(status) = ended.recv_timeout(waited.saturating_sub(start.elapsed())) {
                return self.client.check("PMIx_Fence", status);
            }
            if waited == timeout {
                return Err(Error::TimedOut { call, waited });
            }
            let rank = self.name.rank;
            log::warn!("rank {rank} has waited {waited:?} for the other ranks to reach {call}");
            waited = waited.saturating_mul(2).min(timeout);
        }
    }
}
