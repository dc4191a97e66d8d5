//! Real jobs of Open MPI, on one host or on several.

mod hosts;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use hosts::Hosts;

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools");

/// An installation of Open MPI.
#[derive(Clone, Debug)]
pub struct OpenMpi {
    /// `None` is whichever is first on `PATH`.
    prefix: Option<PathBuf>,
}

impl OpenMpi {
    /// The one that is first on `PATH`. In CI that is Debian's 4.1.
    pub fn on_path() -> Self {
        Self { prefix: None }
    }

    /// The 5.0 whose prefix is `$OPEN_MPI_5`, or else the one that `.ci/install-open-mpi` installs.
    pub fn v5() -> Self {
        let installed = Path::new(TOOLS).join("open-mpi-5");
        let prefix = env::var_os("OPEN_MPI_5").map_or(installed, PathBuf::from);
        let prefix = prefix.canonicalize().expect("run .ci/install-open-mpi, or set OPEN_MPI_5");
        Self { prefix: Some(prefix) }
    }

    /// Another release that `.ci/install-open-mpi` installs, such as `4.1.6`.
    pub fn installed(release: &str) -> Self {
        let prefix = Path::new(TOOLS).join(format!("open-mpi-{release}")).canonicalize();
        Self { prefix: Some(prefix.expect("run .ci/install-open-mpi")) }
    }

    /// [`on_path`](Self::on_path) and [`v5`](Self::v5).
    pub fn both() -> [Self; 2] {
        [Self::on_path(), Self::v5()]
    }

    /// Whether it is of the series 5.0.
    pub fn is_v5(&self) -> bool {
        self.prefix.as_ref().is_some_and(|prefix| !prefix.join("bin/orterun").exists())
    }

    /// One of its programs, such as `ompi_info`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.prefix.as_ref().map_or(name.into(), |prefix| prefix.join("bin").join(name))
    }

    /// Compiles an MPI program into `folder`.
    pub fn compile(&self, source: &Path, folder: &Path) -> PathBuf {
        let program = folder.join(source.file_stem().expect("it names a file"));
        let mut mpicc = Command::new(self.program("mpicc"));
        // conda-forge's would call a compiler of its own.
        mpicc.env("OMPI_CC", "gcc");
        mpicc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program).arg(source);
        let status = mpicc.arg("-lm").status().expect("mpicc runs: install libopenmpi-dev");
        assert!(status.success(), "{mpicc:?}");
        program
    }
}

/// Compiles an MPI program into `folder`, with the Open MPI that is first on `PATH`.
pub fn compile(source: &Path, folder: &Path) -> PathBuf {
    OpenMpi::on_path().compile(source, folder)
}

/// `mpirun` for ob1 over TCP, in a network namespace of its own that has loopback and whatever the
/// shell commands in `network` add. Append options, then the programs.
pub fn command(network: &str) -> Command {
    let mut command = command_with_any_transport(network);
    command.args(["--mca", "btl", "tcp,self"]);
    command
}

/// As [`command`], but the ranks may share memory.
pub fn command_with_any_transport(network: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "-Urn",
        "sh",
        "-ec",
        &format!("ip link set lo up\n{network}\nexec \"$@\""),
        "sh",
    ]);
    command.args(["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    command.args(["--timeout", "100", "--mca", "pml", "ob1"]);
    command
}
