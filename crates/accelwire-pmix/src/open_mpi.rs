//! Finds the job's installation of Open MPI, and asks its `ompi_info`. Nothing else knows where the
//! site's files are, or the exact release.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::mca::Installation;
use accelwire_os::{Clock, Watch};

use crate::Error;
use crate::library::SONAME;
use crate::processes::Process;

/// `ompi_info` takes a fraction of a second, unless it is on a file system that hangs.
const OMPI_INFO_TIMEOUT: Duration = Duration::from_secs(120);

/// How long to look for a real rank among Slurm's tasks, before we go by `PATH`.
const TASK_TIMEOUT: Duration = Duration::from_secs(30);

/// What is known of the job's Open MPI before `PMIx_Init`.
#[derive(Debug, Default)]
pub(crate) struct OpenMpi {
    /// The default, if `ompi_info` has failed.
    pub installation: Installation,
    /// How it has failed. That matters only if the job turns out to have a real rank.
    pub failure: Option<String>,
    ompi_info: PathBuf,
    /// The `libpmix` that the launcher or a real rank has loaded.
    pmix_in_use: Option<PathBuf>,
}

impl OpenMpi {
    /// The `ompi_info` beside the launcher comes before `PATH`, which may lead to another.
    pub(crate) fn of_mpirun() -> Self {
        let launcher = Process::launcher();
        let program = launcher.and_then(Process::program);
        let under = |name, path| env::var_os(name).map(|folder| Path::new(&folder).join(path));
        let candidates = [
            under("OMPI_LIBDIR_LOC", "../bin/ompi_info"),
            program.map(|program| program.with_file_name("ompi_info")),
            under("OPAL_PREFIX", "bin/ompi_info"),
        ];
        Self::ask(candidates.into_iter().flatten(), launcher)
    }

    /// Slurm knows nothing of Open MPI, so this goes by the `libmpi` of a real rank on this host.
    pub(crate) fn of_srun(timeout: Option<Duration>) -> Self {
        let task = Process::real_task(timeout.unwrap_or(TASK_TIMEOUT).min(TASK_TIMEOUT));
        let library = task.and_then(Process::mpi_library);
        let prefixes = library.iter().flat_map(|library| library.ancestors().skip(1));
        let mut found = Self::ask(prefixes.map(|prefix| prefix.join("bin/ompi_info")), task);
        // One that merely lies on `PATH` must not rule out a job of our ranks alone.
        if task.is_none() && found.failure.is_none() && found.installation.series().is_none() {
            found.failure = Some("that is of neither 4.1 nor 5.0".into());
            found.installation = Installation::default();
        }
        found
    }

    /// The libraries to try when the caller has named none, the best first.
    ///
    /// All ranks of a host need the same generation. Beside a 4.2 library, ranks that have 5.0 at
    /// times get job data which they cannot read, and their `MPI_Init` fails.
    pub(crate) fn pmix_libraries(&self) -> Vec<OsString> {
        let folder = self.installation.library_folder.as_ref();
        let bundled = folder.map(|folder| Path::new(folder).join(SONAME));
        let paths = [self.pmix_in_use.clone(), bundled].into_iter().flatten();
        paths.filter(|path| path.exists()).map(OsString::from).chain([SONAME.into()]).collect()
    }

    /// The refusal for a job in which `rank` is real, if our `ompi_info` is of no use for `reason`.
    pub(crate) fn refusal(&self, rank: Rank, reason: &str) -> Error {
        Error::NoOmpiInfo { rank, program: self.ompi_info.clone(), reason: reason.into() }
    }

    fn ask(mut candidates: impl Iterator<Item = PathBuf>, pmix_user: Option<Process>) -> Self {
        let ompi_info = candidates.find(|path| path.is_file()).unwrap_or("ompi_info".into());
        let (installation, failure) = match installation(&ompi_info) {
            Ok(installation) => (installation, None),
            Err(error) => (Installation::default(), Some(format!("that failed ({error})"))),
        };
        let pmix_in_use = pmix_user.and_then(Process::pmix_library);
        Self { installation, failure, ompi_info, pmix_in_use }
    }
}

/// Loading the components is nearly all of `ompi_info`'s time, so we list their files instead.
fn installation(ompi_info: &Path) -> io::Result<Installation> {
    let mut without_components = command(ompi_info);
    without_components.env("OMPI_MCA_mca_base_component_path", "/nonexistent");
    let mut installation = run(without_components)?;
    let users = env::home_dir().map(|home| home.join(".openmpi/components"));
    for folder in installation.component_folder.clone().map(PathBuf::from).into_iter().chain(users)
    {
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            installation.add_component_file(&file.file_name().to_string_lossy());
        }
    }
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        installation.avx_reductions =
            installation.has("op", "avx") && is_x86_feature_detected!("avx");
    }
    // `hcoll` rules out collectives, but only if the library that it needs is there.
    if installation.has("coll", "hcoll") { run(command(ompi_info)) } else { Ok(installation) }
}

fn command(ompi_info: &Path) -> Command {
    let mut command = Command::new(ompi_info);
    // We want all that is installed, and a bad parameter must not stop it.
    let is_param = |name: &OsString| name.as_encoded_bytes().starts_with(b"OMPI_MCA_");
    for name in env::vars_os().map(|(name, _)| name).filter(is_param) {
        command.env_remove(name);
    }
    command.env("OMPI_MCA_mca_base_param_files", "none").args(["--all", "--parsable"]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

fn run(mut ompi_info: Command) -> io::Result<Installation> {
    let mut child = ompi_info.spawn()?;
    let output = read_output(&mut child);
    _ = child.kill();
    _ = child.wait();
    Installation::from_ompi_info(&String::from_utf8_lossy(&output?))
        .filter(|installation| installation.config_folder.is_some())
        .ok_or_else(|| io::Error::other("it printed no version or no folders"))
}

fn read_output(child: &mut Child) -> io::Result<Vec<u8>> {
    let mut pipe = child.stdout.take().expect("it was piped");
    let clock = Clock::new();
    let deadline = clock.now() + OMPI_INFO_TIMEOUT;
    let (mut output, mut chunk) = (Vec::new(), [0; 16 << 10]);
    loop {
        let mut watch = [Watch::new(pipe.as_fd(), true, false)];
        if accelwire_os::poll(&mut watch, &clock, Some(deadline))? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        match pipe.read(&mut chunk)? {
            0 => return Ok(output),
            len => output.extend(&chunk[..len]),
        }
    }
}
