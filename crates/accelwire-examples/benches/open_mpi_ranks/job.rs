//! A job that stays up and asleep, and runs one test whenever it is asked.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::thread::available_parallelism;
use std::time::Duration;

use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::process::Running;

/// Ranks that wait for orders on a Unix socket, whose path is their last argument.
pub struct Job {
    mpirun: Running,
    ranks: Vec<BufReader<UnixStream>>,
}

impl Job {
    /// The ranks are pinned to the cores in turn. Open MPI's yield only if they must share one.
    pub fn start(size: usize, program: &[&OsStr]) -> Self {
        Self::with_server(size, program, None)
    }

    /// The same, with one more rank that runs `server` and takes no orders.
    pub fn with_server(size: usize, program: &[&OsStr], server: Option<&Path>) -> Self {
        Self::launch(mpirun::command(""), &vec![program; size], server)
    }

    /// With a program for each rank, under the `mpirun` that `command` starts.
    pub fn launch(mut command: Command, programs: &[&[&OsStr]], server: Option<&Path>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let path = folder.path().join("control");
        let listener = UnixListener::bind(&path).expect("a new socket");
        let (size, cores) = (programs.len(), available_parallelism().map_or(1, usize::from));
        command.args(["--mca", "btl_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle"]);
        command.arg(if size >= 2 * cores { "1" } else { "0" });
        for (rank, program) in programs.iter().enumerate() {
            command.args((rank > 0).then_some(":")).args(["-np", "1", "taskset", "-c"]);
            command.arg((rank % cores).to_string()).args(*program).arg(&path);
        }
        if let Some(server) = server {
            command
                .args([":", "-np", "1", "taskset", "-c", &(size % cores).to_string()])
                .arg(server);
        }
        let mpirun = Running::start(&mut command);
        let ranks =
            listener.incoming().take(size).map(|rank| BufReader::new(rank.expect("a rank")));
        Self { mpirun, ranks: ranks.collect() }
    }

    /// Has every rank run a test, and gives rank 0's figure.
    pub fn ask(&mut self, order: &str) -> f64 {
        for rank in &mut self.ranks {
            rank.get_mut().write_all(format!("{order}\n").as_bytes()).expect("the rank runs");
        }
        let answers: Vec<String> =
            self.ranks.iter_mut().flat_map(|rank| rank.lines().next()).flatten().collect();
        answers.iter().find_map(|line| line.strip_prefix("0 ")?.parse().ok()).expect("a figure")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.ranks.clear();
        self.mpirun.wait(Duration::from_secs(30));
    }
}
