//! Follows a running job on one host through a pipe, and checks its messages' contents.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use accelwire_testkit::process::Running;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(100);
const LARGE: usize = 1 << 20;
const LAST_TAG: i32 = 99;

/// `timeout` ends the capture, and with it the test, if the job never gets to its last message.
const CAPTURE: &str = r#"ip link set lo up && exec timeout 100 \
    tcpdump -i "$0" -B 262144 -U -w - tcp"#;

/// Is asked to end when the test does, so that it takes its own children with it.
struct Parent(Child);

impl Drop for Parent {
    fn drop(&mut self) {
        _ = kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM);
        _ = self.0.wait();
    }
}

/// Runs `peers/hang.c` until its last message has been seen, and gives the command's lines.
fn inspect_job(interface: &str, mpirun_options: &str, scenario: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("hang");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/hang.c");
    let mut mpicc = Command::new("mpicc");
    mpicc.args(["-Wall", "-Wextra", "-Werror", source, "-o"]).arg(&program);
    assert!(mpicc.status().expect("mpicc is installed").success());

    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "sh", "-c", CAPTURE, interface]);
    let mut tcpdump =
        Parent(unshare.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut remarks = BufReader::new(tcpdump.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut shown = remarks.by_ref().inspect(|line| eprintln!("{line}"));
    assert!(shown.any(|line| line.contains("listening on")), "tcpdump did not start");
    let mut inspect = Running::start(
        Command::new(env!("CARGO_BIN_EXE_accelwire"))
            .args(["mpi", "inspect", "--json", "--checksums", "-"])
            .stdin(tcpdump.0.stdout.take().unwrap()),
    );

    let mut mpirun = Command::new("nsenter");
    mpirun.args(["--net", "--target"]);
    mpirun.arg(tcpdump.0.id().to_string()).env("TMPDIR", folder.path()).stdin(Stdio::null());
    mpirun.args("mpirun --allow-run-as-root --oversubscribe --bind-to none -np 3".split(' '));
    mpirun.args("--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo".split(' '));
    mpirun.args(mpirun_options.split_whitespace()).arg(&program).arg(scenario);
    let job = Parent(mpirun.spawn().unwrap());

    let mut next = || inspect.line().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let mut lines: Vec<_> =
        std::iter::from_fn(&mut next).take_while(|line| line["tag"] != LAST_TAG).collect();
    assert!(lines.iter().all(|line| line["type"] != "summary"), "the job failed: {lines:?}");
    drop(tcpdump);
    lines.extend(std::iter::from_fn(next));
    drop(job);
    remarks.for_each(|line| eprintln!("{line}"));
    assert!(inspect.wait(DEADLINE).success());
    lines
}

fn fields(lines: &[Value], kind: &str, keys: &[&str]) -> Vec<Value> {
    let of_kind = lines.iter().filter(|line| line["type"] == kind);
    of_kind.map(|line| keys.iter().map(|&key| line[key].clone()).collect()).collect()
}

fn assert_ring_was_seen(lines: &[Value]) {
    let messages = fields(lines, "message", &["src", "dst", "tag", "length", "crc32"]);
    for fill in 0..8 {
        let sum = crc32fast::hash(&vec![fill; LARGE]);
        for source in 0..3 {
            let expected = json!([source, (source + 1) % 3, fill, LARGE, sum]);
            assert_eq!(messages.iter().filter(|&message| *message == expected).count(), 1);
        }
    }
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn the_send_on_which_a_job_hangs_is_named_and_no_other() {
    let lines = inspect_job("lo", "", "hang");
    assert_ring_was_seen(&lines);
    assert_eq!(
        fields(&lines, "stalled", &["src", "dst", "tag", "length", "stage"]),
        [json!([1, 2, 42, LARGE, "unmatched"])]
    );
}

#[test]
#[ignore = "needs Open MPI, tcpdump and root"]
fn a_clean_job_on_two_links_has_nothing_stalled() {
    let links =
        "--mca btl_tcp_links 2 --mca btl_tcp_latency_lo:0 100 --mca btl_tcp_latency_lo:1 100";
    let lines = inspect_job("any", links, "clean");
    assert_ring_was_seen(&lines);
    assert_eq!(fields(&lines, "summary", &["stalled", "incomplete"]), [json!([0, 0])]);
}
