//! The first half of `MPI_Init`: what a rank can learn before it waits for the others.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use accelwire_core::ompi::mca::{Installation, Params, Site};
use accelwire_core::ompi::wire::modex::{self, Address, Release};
use accelwire_core::ompi::{Name, Rank};

use crate::client::Client;
use crate::open_mpi::OpenMpi;
use crate::start_up::StartUp;
use crate::{Config, Error, Job, LocalTransport, host, library};

/// Slurm's PMIx gives all ranks of a host one form of job data, and 4.1's own PMIx 3.2 knows only
/// these.
const OLD_FORMATS: (&str, &str) = ("PMIX_MCA_bfrops", "v3,v21,v20");

/// A rank that has met its launcher, but not yet the other ranks.
#[derive(Debug)]
pub(crate) struct Launcher {
    pub server: Server,
    pub place: Place,
    pub timeout: Option<Duration>,
}

/// Whom a rank meets the others through.
#[derive(Debug)]
pub(crate) enum Server {
    Pmix(Box<Client>),
    /// The whole job is in this process.
    Threads(Arc<Roll>),
}

/// How the ranks of a job in this process have ended.
#[derive(Debug, Default)]
pub(crate) struct Roll {
    /// How many have reached `MPI_Finalize`.
    pub finished: AtomicU32,
    /// Whether one never will.
    pub is_broken: AtomicBool,
}

/// What is known of the job before any rank has published.
#[derive(Debug)]
pub(crate) struct Place {
    pub site: Site,
    pub name: Name,
    pub size: u32,
    pub local_ranks: Vec<Rank>,
    /// The job's session folder on this host.
    pub folder: Option<PathBuf>,
    /// This host's addresses that the job may use. Under a launcher there is at least one.
    pub usable_addresses: Vec<Address>,
    pub open_mpi: OpenMpi,
    pub is_slurm: bool,
}

impl Launcher {
    /// Connects to the launcher, and reads the job's MCA parameters. A process can do so only once.
    ///
    /// With no launcher, each call starts a job of one rank.
    pub(crate) fn connect(config: Config) -> Result<Self, Error> {
        let Some(namespace) = env::var_os("PMIX_NAMESPACE") else {
            if host::is_one_of_several_tasks() {
                return Err(refuse(None, Error::NoLauncher));
            }
            let launcher = Self::in_process(1).next().expect("there is one");
            return Ok(Self { timeout: config.timeout, ..launcher });
        };
        let namespace = namespace.to_string_lossy();
        let is_slurm = modex::is_slurm(&namespace);
        let open_mpi =
            if is_slurm { OpenMpi::of_srun(config.timeout) } else { OpenMpi::of_mpirun() };
        let is_named = config.library != library::SONAME;
        let libraries = if is_named { vec![config.library] } else { open_mpi.pmix_libraries() };
        let has_old_pmix = is_slurm && open_mpi.installation.has("pmix", "pmix3x");
        let client = Client::connect(&libraries, has_old_pmix.then_some(OLD_FORMATS).as_slice());
        let client = client.map_err(|error| refuse(None, error))?;
        let place = Place::learn(&client, &namespace, open_mpi);
        let place = place.map_err(|error| refuse(Some(&client), error))?;
        Ok(Self { server: Server::Pmix(Box::new(client)), place, timeout: config.timeout })
    }

    /// Each rank of a new job that lies wholly in this process.
    pub(crate) fn in_process(size: u32) -> impl Iterator<Item = Self> {
        // The number keeps out a rank of an earlier job that had one of our ports.
        let (job, roll) = (accelwire_os::random_key() as u32, Arc::<Roll>::default());
        let site = Site::new(Release::V5_0, Params::default(), Installation::default());
        let site = site.expect("no default is refused");
        (0..size).map(move |rank| Self {
            server: Server::Threads(roll.clone()),
            place: Place {
                site: site.clone(),
                name: Name { job, rank: Rank(rank) },
                size,
                local_ranks: (0..size).map(Rank).collect(),
                folder: None,
                usable_addresses: Vec::new(),
                open_mpi: OpenMpi::default(),
                is_slurm: false,
            },
            timeout: None,
        })
    }

    /// Listens on the first free port that the job's parameters allow. Gives the address too.
    pub(crate) fn listen(&self) -> Result<(TcpListener, SocketAddr), Error> {
        let usable = &self.place.usable_addresses;
        let ip: IpAddr = match self.server {
            Server::Threads(_) => Ipv4Addr::LOCALHOST.into(),
            _ if usable.iter().any(|each| each.socket.is_ipv4()) => Ipv4Addr::UNSPECIFIED.into(),
            _ => Ipv6Addr::UNSPECIFIED.into(),
        };
        let ports = if self.client().is_some() { self.place.site.ports(ip) } else { 0..=0 };
        let mut source = ErrorKind::AddrInUse.into();
        for port in ports.clone() {
            match TcpListener::bind((ip, port)).and_then(|it| Ok((it.local_addr()?, it))) {
                Ok((address, listener)) => return Ok((listener, address)),
                Err(error) => source = error,
            }
            if !matches!(source.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) {
                break;
            }
        }
        Err(refuse(self.client(), Error::NoFreePort { ip, ports, source }))
    }

    pub(crate) fn join(
        self,
        listening: &[SocketAddr],
        local: &mut dyn LocalTransport,
    ) -> Result<Job, Error> {
        let Some(client) = self.client() else {
            return Ok(Job::of_ours(self, vec![listening.to_vec()]));
        };
        let peers = StartUp::new(client, &self.place, self.timeout).run(listening, local);
        let peers = peers.map_err(|error| refuse(Some(client), error))?;
        Ok(Job::new(self, peers))
    }

    pub(crate) fn client(&self) -> Option<&Client> {
        match &self.server {
            Server::Pmix(client) => Some(client),
            Server::Threads(_) => None,
        }
    }
}

impl Place {
    pub(crate) fn is_one_host(&self) -> bool {
        self.local_ranks.len() == self.size as usize
    }

    pub(crate) fn is_local(&self, rank: Rank) -> bool {
        self.local_ranks.binary_search(&rank).is_ok()
    }

    fn learn(client: &Client, namespace: &str, open_mpi: OpenMpi) -> Result<Self, Error> {
        let (installation, is_slurm) = (&open_mpi.installation, modex::is_slurm(namespace));
        let (series, job) = if is_slurm {
            let series = installation.series().unwrap_or(Release::V5_0);
            (series, series.job_under_slurm(namespace))
        } else {
            let unknown = || Error::UnknownLauncher { namespace: namespace.into() };
            Release::of_namespace(namespace).ok_or_else(unknown)?
        };
        let site = Site::new(series, host::params(installation), installation.clone());
        let site = site.map_err(Error::refused)?;
        let size = client.job_number(c"pmix.job.size")?;
        let list = client.job_text(c"pmix.lpeers")?;
        let list = list.to_string_lossy();
        let mut local_ranks: Vec<_> = list.split(',').flat_map(str::parse).map(Rank).collect();
        local_ranks.sort();

        let interfaces = host::interfaces().map_err(|source| Error::Interfaces { source })?;
        let usable_addresses =
            site.usable_addresses(&interfaces, local_ranks.len() == size as usize);
        let usable_addresses = usable_addresses.map_err(Error::refused)?;
        if usable_addresses.is_empty() {
            return Err(Error::NoUsableAddress);
        }
        let folder = match env::var_os("OMPI_MCA_orte_jobfam_session_dir") {
            Some(family) if series == Release::V4_1 && !is_slurm => {
                Some(Path::new(&family).join((job & 0xffff).to_string()))
            }
            _ => client
                .optional_job_text(c"pmix.nsdir")
                .map(|path| OsString::from_vec(path.into_bytes()).into()),
        };
        let name = Name { job, rank: client.rank() };
        Ok(Self { site, name, size, local_ranks, folder, usable_addresses, open_mpi, is_slurm })
    }
}

/// Says why we will not join, and ends the job. That may end this process before its caller has
/// seen the error, and many programs have no logger.
fn refuse(client: Option<&Client>, error: Error) -> Error {
    // After these two the caller may well go on.
    if !matches!(error, Error::AlreadyJoined | Error::TimedOut { .. }) {
        let who = client.map_or("this process".into(), |client| format!("rank {}", client.rank()));
        say(&format!("{who} cannot join the job: {error:?}"));
        client.inspect(|client| client.abort(1));
    }
    error
}

/// Writes a line to standard error in one piece, so that no other rank's gets between its words.
pub(crate) fn say(line: &str) {
    _ = io::stderr().write_all(format!("accelwire: {line}\n").as_bytes());
}
