//! Our ranks in real jobs, with the Open MPI that is first on `PATH`.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use accelwire_core::ompi::{Envelope, Rank, Tag};
use accelwire_pmix::Job;
use accelwire_socket::ompi::{Config, Endpoint};
use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::process::example;

const LOOPBACK: [&str; 3] = ["--mca", "btl_tcp_if_include", "lo"];

const TWO_INTERFACES: &str = "
    ip link add one type veth peer name two
    ip address add 10.1.0.1/24 dev one
    ip address add 10.2.0.1/24 dev two
    ip link set one up
    ip link set two up";

/// A second host, which lasts as long as `mpirun`. Tests run in their crate's folder.
const TWO_HOSTS: &str = r#"
    unshare --net --uts tail --pid=$$ -f /dev/null >/dev/null 2>&1 &
    export SECOND_HOST=$! agent="$PWD/tests/open_mpi/second_host"
    export OMPI_MCA_plm_rsh_agent="$agent" PRTE_MCA_plm_ssh_agent="$agent"
    while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
    ip link add one type veth peer name two netns $!
    ip address add 10.1.0.1/24 dev one
    ip link set one up
    "$agent" - "hostname second; ip address add 10.1.0.2/24 dev two"
    "$agent" - "ip link set lo up; ip link set two up""#;

/// Enough for the 16-bit sequence number to wrap in both directions.
const PAST_THE_WRAP: usize = 66_000;

/// What the client checks for each echo, besides the small messages.
const FIXED_MESSAGES: usize = 13 * 4 + 8;

/// Runs a job in which `ranks` has an `r` for our rank and a `c` for each of the C program's, and
/// gives what it printed.
fn job(ranks: &str, rust: &[&OsStr], c: &[&str], network: &str, options: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/open_mpi").join(c[0]);
    let program = mpirun::compile(&source, folder.path());

    let mut job = mpirun::command(network);
    // Four ranks may have to share two cores.
    job.args(["--mca", "mpi_yield_when_idle", "1"]).args(options);
    for (rank, kind) in ranks.chars().enumerate() {
        job.args((rank > 0).then_some(":")).args(["-np", "1"]);
        match kind {
            'r' => job.args(rust),
            _ => job.arg(&program).args(&c[1..]),
        };
    }
    let output = job.output().expect("unshare runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

fn run(ranks: &str, small_messages: usize, network: &str, options: &[&str]) {
    let (count, echo_rank) = (small_messages.to_string(), ranks.find('r').unwrap().to_string());
    let client = ["echo_client.c", &count, &echo_rank];
    let printed = job(ranks, &[example("echo_rank").as_ref()], &client, network, options);
    let line = format!("checked {}\n", FIXED_MESSAGES + small_messages);
    assert_eq!(printed, line.repeat(ranks.len() - 1));
}

/// What `exchange.c` does.
fn exchange() -> anyhow::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:0")?;
    let job = Job::join(&[listener.local_addr()?], accelwire_pmix::Config::default())?;
    let addresses = job.addresses().to_vec();
    let mut endpoint = Endpoint::new(job.name(), vec![listener], addresses, Config::default())?;
    let message =
        |sender: Rank, Tag(len)| (0..len as u32).map(|i| (i % 251 + sender.0) as u8).collect();
    let each_peer = |len| (0..job.size()).map(move |rank| Envelope::new(Rank(rank), Tag(len)));
    let all: Vec<_> = [0, 1000, 1 << 20].into_iter().flat_map(each_peer).collect();

    let send =
        |to: &Envelope| endpoint.start_send_synchronous(*to, message(job.name().rank, to.tag));
    let sends: Vec<_> = all.iter().map(send).collect();
    for from in all {
        let (buf, _) = endpoint.receive(from.into(), vec![0; from.tag.0 as usize], None)?;
        assert!(buf == message(from.rank, from.tag));
    }
    sends.into_iter().try_for_each(|send| endpoint.wait(send, None).map(drop))?;
    println!("exchanged");
    endpoint.close(None)?;
    Ok(job.finalize()?)
}

/// `echo_rank` never dials. Here this very test is a rank that does, alone or in a race.
#[test]
#[ignore = "needs Open MPI"]
fn dials_real_ranks() {
    if std::env::var_os("PMIX_RANK").is_some() {
        return exchange().unwrap();
    }
    let test = std::env::current_exe().unwrap();
    let rust =
        [test.as_ref(), "--ignored".as_ref(), "--nocapture".as_ref(), "dials_real_ranks".as_ref()];
    for (ranks, first, network, options) in [
        ("rc", "receive", "", &LOOPBACK[..]),
        ("cr", "receive", TWO_INTERFACES, &[]),
        ("crcc", "send", "", &LOOPBACK),
        ("crc", "send", TWO_INTERFACES, &[]),
    ] {
        let printed = job(ranks, &rust, &["exchange.c", first], network, options);
        assert_eq!(printed.matches("exchanged").count(), ranks.len());
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn first_of_two() {
    run("rc", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn last_of_two() {
    run("cr", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn first_of_four() {
    run("rccc", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn last_of_four() {
    run("cccr", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn with_a_peer_that_has_no_put() {
    run("cr", 500, "", &[LOOPBACK, ["--mca", "btl_tcp_flags", "send,inplace"]].concat());
}

#[test]
#[ignore = "needs Open MPI"]
fn over_ipv6() {
    // Open MPI does not use ::1.
    let network = "ip address add fd00::1/64 dev lo nodad";
    run("rc", 500, network, &[LOOPBACK, ["--mca", "btl_tcp_disable_family", "4"]].concat());
}

/// Open MPI leaves loopback out, dials over each interface, and spreads its messages over both.
#[test]
#[ignore = "needs Open MPI"]
fn over_two_interfaces() {
    run("rc", PAST_THE_WRAP, TWO_INTERFACES, &[]);
    run("cr", 500, TWO_INTERFACES, &[]);
}

#[test]
#[ignore = "needs Open MPI"]
fn on_another_host() {
    let (echo, only_there) = (example("echo_rank"), r#"[ "$(hostname)" = second ] && exec "$0""#);
    let rust =
        ["--host", "10.1.0.2", "sh", "-c", only_there, echo.to_str().unwrap()].map(OsStr::new);
    let hosts = ["--host", "10.1.0.1"];
    let printed = job("cr", &rust, &["echo_client.c", "0", "1"], TWO_HOSTS, &hosts);
    assert_eq!(printed, format!("checked {FIXED_MESSAGES}\n"));
}

#[test]
#[ignore = "needs Open MPI"]
fn without_a_launcher_it_says_so() {
    let output = Command::new("unshare").arg("-Urn").arg(example("echo_rank")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("run it under mpirun"));
}
