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
/// How long a user lets a job sit. A wait must last two seconds.
const SITTING: Duration = Duration::from_secs(3);

const FILTER: &str =
    "tcp portrange 1024-1279 or icmp[28] = 4 or icmp[30] = 4 or icmp6[48] = 4 or icmp6[50] = 4";
/// `mpirun` passes it on to every rank, and no capture may hold it.
const SECRET: &str = "a-token-in-the-environment";

pub struct Job {
    mpirun: Running,
    tcpdumps: Vec<(Child, Lines<BufReader<ChildStderr>>)>,
    files: Vec<PathBuf>,
    _hosts: Hosts,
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
        mpirun.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "tcp,self").env("TOKEN", SECRET);
        mpirun.args(options.split_whitespace());
        for (rank, &host) in places.iter().enumerate() {
            mpirun
                .args(hosts.rank(rank, host))
                .args(["-x", "TOKEN"])
                .arg(&program)
                .args(case.split(' '));
        }
        let mut mpirun = Running::start(&mut mpirun);
        // A job that aborts may not get that far.
        let ready = std::iter::from_fn(|| mpirun.line()).filter(|line| line.contains("ready"));
        ready.take(places.len()).for_each(drop);
        Self { mpirun, tcpdumps, files, _hosts: hosts }
    }

    /// Lets the job hang until the command suspects `kind`, then ends it and gives the first finding.
    pub fn finding(self, kind: &str) -> Value {
        let (deadline, mut earlier) = (Instant::now() + DEADLINE, None);
        while Instant::now() < deadline {
            sleep(FLUSHED);
            let report = self.inspect();
            let first =
                [report.objects("finding"), report.objects("suspect")].concat().into_iter().next();
            let since =
                first.filter(|first| first["kind"] == kind).map(|first| first["since_ns"].clone());
            if since.is_some() && since == earlier {
                break;
            }
            earlier = since;
        }
        let report = self.interrupt().pop().unwrap();
        let first = report.objects("finding").into_iter().next().expect("there is a finding");
        assert_eq!(first["kind"], kind, "{first}");
        first
    }

    /// Lets the job sit, and ends it and then tcpdump. It gives each host's report, and then that of all.
    pub fn interrupt(mut self) -> Vec<Finished> {
        sleep(SITTING);
        if self.mpirun.child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.mpirun.child.id().cast_signed()), Signal::SIGINT).unwrap();
            self.mpirun.wait(DEADLINE);
        }
        self.reports()
    }

    /// Waits for the job to succeed, and asserts that neither all files nor any one has a finding.
    pub fn assert_healthy(mut self, ranks: usize) {
        assert!(self.mpirun.wait(DEADLINE).success());
        let reports = self.reports();
        let summary = &reports.last().unwrap().objects("summary")[0];
        assert_eq!(summary["ranks"].as_array().unwrap().len(), ranks);
        assert!(summary["suspects"] == 0 && summary["out_of_view"][0].is_null(), "{summary}");
        for report in reports {
            assert_eq!(
                (report.code, report.objects("finding")),
                (Some(0), vec![]),
                "{}",
                report.stderr
            );
        }
    }

    fn reports(mut self) -> Vec<Finished> {
        sleep(FLUSHED);
        self.stop_tcpdumps();
        for file in self.files.iter().map(|path| std::fs::read(path).unwrap()) {
            assert!(!String::from_utf8_lossy(&file).contains(SECRET));
        }
        let whole = self.inspect();
        assert_eq!(whole.code, Some(0), "{}", whole.stderr);
        self.files.chunks(1).map(inspect).chain([whole]).collect()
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
    command.args("-Z root -i any -B 131072 -U -w".split(' ')).arg(file).arg(FILTER);
    let mut tcpdump = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut remarks = BufReader::new(tcpdump.stderr.take().unwrap()).lines();
    assert!(remarks.any(|line| line.unwrap().contains("listening on")), "tcpdump did not start");
    (tcpdump, remarks)
}

fn inspect(files: &[PathBuf]) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    Finished::run(command.args(["mpi", "inspect", "--json"]).args(files), b"")
}

#[test]
fn the_filter_is_the_documented_one() {
    let mut help = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    assert!(Finished::run(help.args(["mpi", "inspect", "--help"]), b"").stdout.contains(FILTER));
    assert!(include_str!("../../../../docs/capture.md").contains(FILTER));
}
