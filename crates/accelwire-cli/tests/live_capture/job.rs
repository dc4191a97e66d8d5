//! Runs `peers/faults.c` on several hosts, with tcpdump on each.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use accelwire_testkit::ompi::mpirun::{Hosts, OpenMpi};
use accelwire_testkit::process::{Finished, Running};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(90);
/// The kernel hands tcpdump its packets once a second.
const FLUSHED: Duration = Duration::from_millis(1300);

pub struct Job {
    mpirun: Running,
    tcpdumps: Vec<(Child, Lines<BufReader<ChildStderr>>)>,
    files: Vec<PathBuf>,
    hosts: Hosts,
}

impl Job {
    /// Rank `r` runs on host `places[r]`. It returns when every rank is at the step that may hang.
    pub fn start(
        hosts: Hosts,
        open_mpi: &OpenMpi,
        places: &[usize],
        options: &str,
        case: &str,
    ) -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/faults.c");
        let program = open_mpi.compile(Path::new(source), hosts.folder());
        let used = 0..=*places.iter().max().unwrap();
        let files: Vec<_> =
            used.map(|host| hosts.folder().join(format!("host{host}.pcap"))).collect();
        let tcpdumps =
            files.iter().enumerate().map(|(host, file)| tcpdump(&hosts, host, file)).collect();

        let mut mpirun = hosts.mpirun(open_mpi);
        mpirun.args("--mca pml ob1 --mca btl tcp,self".split(' ')).args(options.split_whitespace());
        for (rank, &host) in places.iter().enumerate() {
            mpirun.args(hosts.rank(rank, host)).arg(&program).args(case.split(' '));
        }
        let mut mpirun = Running::start(&mut mpirun);
        // A job that aborts may not get that far.
        let ready = std::iter::from_fn(|| mpirun.line()).filter(|line| line.contains("ready"));
        ready.take(places.len()).for_each(drop);
        Self { mpirun, tcpdumps, files, hosts }
    }

    /// Lets the job hang until the command says `kind`, then stops tcpdump and gives the first finding.
    pub fn finding(self, kind: &str) -> Value {
        let deadline = Instant::now() + DEADLINE;
        loop {
            sleep(FLUSHED);
            let first = self.inspect().objects("finding").into_iter().next();
            if first.is_some_and(|first| first["kind"] == kind) || Instant::now() > deadline {
                break;
            }
            // Any host has some other traffic, which shows for how long the job has been still.
            self.hosts.run(0, "bash -c ': </dev/tcp/127.0.0.1/9' 2>/dev/null || true");
        }
        let report = self.stop();
        let first = report.objects("finding").into_iter().next().expect("there is a finding");
        assert_eq!(first["kind"], kind, "{first}");
        first
    }

    /// Waits for the job to succeed, and asserts that neither all files nor any one has a finding.
    pub fn assert_healthy(mut self, ranks: usize) {
        assert!(self.mpirun.wait(DEADLINE).success());
        sleep(FLUSHED);
        self.stop_tcpdumps();
        let whole = self.inspect();
        assert_eq!(whole.objects("summary")[0]["ranks"].as_array().unwrap().len(), ranks);
        for report in self.files.chunks(1).map(inspect).chain([whole]) {
            assert_eq!(
                (report.code, report.objects("finding")),
                (Some(0), vec![]),
                "{}",
                report.stderr
            );
        }
    }

    fn stop(mut self) -> Finished {
        self.stop_tcpdumps();
        let report = self.inspect();
        assert_eq!(report.code, Some(0), "{}", report.stderr);
        report
    }

    fn stop_tcpdumps(&mut self) {
        for (mut tcpdump, remarks) in self.tcpdumps.drain(..) {
            kill(Pid::from_raw(tcpdump.id().cast_signed()), Signal::SIGTERM).unwrap();
            remarks.for_each(|line| eprintln!("{}", line.unwrap()));
            tcpdump.wait().unwrap();
        }
    }

    fn inspect(&self) -> Finished {
        inspect(&self.files)
    }
}

/// The documented command, once it is listening.
fn tcpdump(hosts: &Hosts, host: usize, file: &Path) -> (Child, Lines<BufReader<ChildStderr>>) {
    let mut command = hosts.command(host, "tcpdump");
    command.args("-Z root -i any -B 131072 -U -w".split(' ')).arg(file).arg("tcp or icmp or icmp6");
    let mut tcpdump = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut remarks = BufReader::new(tcpdump.stderr.take().unwrap()).lines();
    assert!(remarks.any(|line| line.unwrap().contains("listening on")), "tcpdump did not start");
    (tcpdump, remarks)
}

fn inspect(files: &[PathBuf]) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    Finished::run(command.args(["mpi", "inspect", "--json"]).args(files), b"")
}
