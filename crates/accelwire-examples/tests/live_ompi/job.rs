//! Starts the tests' jobs. A job gets no option but those that its test gives.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use accelwire_testkit::ompi::mpirun::{Hosts, OpenMpi};
use accelwire_testkit::process::{self, Finished};

/// What `echo_client.c` checks for each echo, besides the small messages.
const FIXED_MESSAGES: usize = 13 * 4 + 8;

/// Calls whose messages depend on the exact release, or on the real ranks' components.
const SCRIPT: &str = "allreduce u8 100 0 sum
dup u8 1 0 sum
alltoallv i32 1 0 sum
split u8 2 0 sum
allreduce f64 100000 0 sum
";

/// One release of Open MPI on hosts of its own.
pub struct Cluster {
    pub open_mpi: OpenMpi,
    pub hosts: Hosts,
    pub is_v5: bool,
}

/// A program and its arguments.
pub type Program = Vec<OsString>;

impl Cluster {
    /// A cluster of `hosts` hosts for each release in turn.
    pub fn each(hosts: usize) -> impl Iterator<Item = Self> {
        OpenMpi::both().into_iter().map(move |open_mpi| Self::of(open_mpi, hosts))
    }

    pub fn of(open_mpi: OpenMpi, hosts: usize) -> Self {
        println!("with {open_mpi:?}");
        Self { is_v5: open_mpi.is_v5(), open_mpi, hosts: Hosts::new(hosts) }
    }

    /// A path in the hosts' home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.hosts.folder().join(name)
    }

    /// The C program `name` from `tests/open_mpi`.
    pub fn c(&self, name: &str, arguments: &[&str]) -> Program {
        if !self.path(name).exists() {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/open_mpi");
            self.open_mpi.compile(&folder.join(name).with_extension("c"), self.hosts.folder());
        }
        with_arguments(self.path(name), arguments)
    }

    /// `mpirun`, with `options` split at spaces. One of the form `NAME=VALUE` goes to each rank's
    /// environment.
    ///
    /// `layout` has a word for each host, in which `c` is a rank of the program `c`, and `r` one of
    /// the program `rust`. So `"c rc"` has ours as rank 1 of 3, on the second host. After a `/`,
    /// the words begin again with the first host.
    pub fn command(&self, options: &str, layout: &str, c: &Program, rust: &Program) -> Command {
        let mut mpirun = self.hosts.mpirun(&self.open_mpi);
        let (variables, options): (Vec<_>, Vec<_>) =
            options.split_whitespace().partition(|word| word.contains('='));
        mpirun.args(options);
        let hosts = layout.split('/').flat_map(|round| round.split(' ').enumerate());
        let ranks = hosts.flat_map(|(host, word)| word.chars().map(move |kind| (host, kind)));
        for (rank, (host, kind)) in ranks.enumerate() {
            mpirun.args(self.hosts.rank(rank, host)).arg("env").args(&variables);
            mpirun.args(if kind == 'r' { rust } else { c });
        }
        mpirun
    }

    /// Runs a [job](Self::command) that must succeed.
    pub fn run(&self, options: &str, layout: &str, c: &Program, rust: &Program) -> Finished {
        let job = finish(self.command(options, layout, c, rust));
        assert_eq!(job.code, Some(0), "{layout:?} with {options:?}: {}", job.stderr);
        job
    }

    /// Runs a [job](Self::command) that must fail with all of `words` in one line.
    pub fn refuse(&self, options: &str, layout: &str, programs: [&Program; 2], words: &[&str]) {
        let job = finish(self.command(options, layout, programs[0], programs[1]));
        let has_them = |line: &str| words.iter().all(|word| line.contains(word));
        assert!(job.stderr.lines().any(has_them), "{options:?} lacks {words:?}: {}", job.stderr);
        assert!(job.code != Some(0) && !job.stderr.contains("time limit"), "{}", job.stderr);
    }

    /// What each rank writes when `start` runs a job of the two `scripted_rank`s on [`SCRIPT`].
    pub fn script_results(
        &self,
        size: usize,
        start: impl FnOnce([&Program; 2]) -> Finished,
    ) -> Vec<String> {
        let folder = tempfile::tempdir_in(self.hosts.folder()).unwrap();
        let [script, out] =
            ["script", "out"].map(|name| format!("{}/{name}", folder.path().display()));
        fs::write(&script, SCRIPT).unwrap();
        let arguments = [script.as_str(), &out];
        let job =
            start([&self.c("scripted_rank", &arguments), &example("scripted_rank", &arguments)]);
        assert_eq!(job.code, Some(0), "{}", job.stderr);
        let read = |rank| fs::read_to_string(format!("{out}.{rank}")).unwrap();
        let results: Vec<_> = (0..size).map(read).collect();
        assert!(results.iter().all(|file| file.lines().count() == SCRIPT.lines().count()));
        results
    }

    /// The C ranks dial `echo_rank` and check what it returns, from 0 B to 24 MiB.
    pub fn echo(&self, options: &str, layout: &str, small_messages: usize) -> Finished {
        let kinds = layout.replace(' ', "");
        let arguments = [small_messages, kinds.find('r').unwrap()].map(|n| n.to_string());
        let client = self.c("echo_client", &[&arguments[0], &arguments[1]]);
        let job = self.run(options, layout, &client, &example("echo_rank", &[]));
        let line = format!("checked {}\n", FIXED_MESSAGES + small_messages);
        assert_eq!(job.stdout.matches(&line).count(), kinds.len() - 1, "{}", job.stdout);
        job
    }

    /// Every rank sends to every rank. If the C ranks `"receive"` first, ours is the one to dial.
    /// If they `"send"`, the dials race.
    pub fn exchange(&self, options: &str, layout: &str, first: &str) {
        let rust = this_test("messages::dials_real_ranks");
        let job = self.run(options, layout, &self.c("exchange", &[first]), &rust);
        assert_eq!(job.stdout.matches("exchanged").count(), layout.replace(' ', "").len());
    }
}

/// One of our examples, built once.
pub fn example(name: &'static str, arguments: &[&str]) -> Program {
    static BUILT: LazyLock<Mutex<HashMap<&str, PathBuf>>> = LazyLock::new(Mutex::default);
    let path = BUILT.lock().unwrap().entry(name).or_insert_with(|| process::example(name)).clone();
    with_arguments(path, arguments)
}

/// The test `name` of this very program, which acts as a rank if it finds that it [`is_a_rank`].
pub fn this_test(name: &str) -> Program {
    with_arguments(std::env::current_exe().unwrap(), &["--ignored", "--nocapture", "--exact", name])
}

pub fn is_a_rank() -> bool {
    std::env::var_os("PMIX_RANK").is_some()
}

/// Open MPI's complaints about a parameter file can have any bytes in them.
pub fn finish(mut mpirun: Command) -> Finished {
    let mut attempts = std::iter::repeat_with(|| run_unless_stuck(&mut mpirun)).take(3).flatten();
    attempts.next().expect("the launcher outlives the job every time")
}

/// 5.0's launcher now and then deadlocks in ending an aborted job, and then ignores its own time
/// limit. That shows as having no live child for a long while, and gives `None`.
fn run_unless_stuck(mpirun: &mut Command) -> Option<Finished> {
    const LOOK_INTERVAL: Duration = Duration::from_millis(20);
    const STUCK_AFTER: Duration = Duration::from_secs(10);
    let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let open = |n: usize| fs::File::options().append(true).open(&files[n]).unwrap();
    let mut launcher =
        mpirun.stdin(Stdio::null()).stdout(open(0)).stderr(open(1)).spawn().expect("nsenter runs");
    let (mut last_look, mut was_idle) = (Instant::now(), false);
    let status = loop {
        if let Some(status) = launcher.try_wait().unwrap() {
            break status;
        } else if last_look.elapsed() > STUCK_AFTER {
            let is_idle = is_idle_prterun(launcher.id());
            if is_idle && was_idle {
                launcher.kill().and_then(|()| launcher.wait()).unwrap();
                return None;
            }
            (last_look, was_idle) = (Instant::now(), is_idle);
        }
        std::thread::sleep(LOOK_INTERVAL);
    };
    let [stdout, stderr] =
        files.map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into());
    Some(Finished { code: status.code(), stdout, stderr })
}

fn is_idle_prterun(pid: u32) -> bool {
    let read = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
    let is_live_child = |status: String| {
        status.contains(&format!("\nPPid:\t{pid}\n")) && !status.contains("\nState:\tZ")
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    read(format!("/proc/{pid}/comm").into()) == "prterun\n"
        && !processes.map(|process| read(process.path().join("status"))).any(is_live_child)
}

fn with_arguments(program: PathBuf, arguments: &[&str]) -> Program {
    [program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect()
}
