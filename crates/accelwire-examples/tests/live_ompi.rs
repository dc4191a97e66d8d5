//! `echo_rank` in real jobs, with the Open MPI that is first on `PATH`.

use std::path::Path;
use std::process::Command;

use accelwire_testkit::ompi::mpirun;
use accelwire_testkit::process::example;

const LOOPBACK: [&str; 3] = ["--mca", "btl_tcp_if_include", "lo"];

const TWO_INTERFACES: &str = "
    ip link add one type veth peer name two
    ip address add 10.1.0.1/24 dev one
    ip address add 10.2.0.1/24 dev two
    ip link set one up
    ip link set two up";

/// Enough for the 16-bit sequence number to wrap in both directions.
const PAST_THE_WRAP: usize = 66_000;

/// What the client checks for each echo, besides the small messages.
const FIXED_MESSAGES: usize = 13 * 4 + 8;

/// `ranks` has an `e` for each echo and a `c` for each client.
fn run(ranks: &str, small_messages: usize, network: &str, options: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/open_mpi/echo_client.c");
    let (client, echo) = (mpirun::compile(&source, folder.path()), example("echo_rank"));
    let echo_rank = ranks.find('e').unwrap().to_string();

    let mut job = mpirun::command(network);
    // Four ranks may have to share two cores.
    job.args(["--mca", "mpi_yield_when_idle", "1"]).args(options);
    for (rank, kind) in ranks.chars().enumerate() {
        job.args((rank > 0).then_some(":")).args(["-np", "1"]);
        match kind {
            'e' => job.arg(&echo),
            _ => job.arg(&client).args([&small_messages.to_string(), &echo_rank]),
        };
    }
    let output = job.output().expect("unshare runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let line = format!("checked {}\n", FIXED_MESSAGES + small_messages);
    assert_eq!(String::from_utf8_lossy(&output.stdout), line.repeat(ranks.len() - 1));
}

#[test]
#[ignore = "needs Open MPI"]
fn first_of_two() {
    run("ec", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn last_of_two() {
    run("ce", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn first_of_four() {
    run("eccc", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn last_of_four() {
    run("ccce", PAST_THE_WRAP, "", &LOOPBACK);
}

#[test]
#[ignore = "needs Open MPI"]
fn with_a_peer_that_has_no_put() {
    run("ce", 500, "", &[LOOPBACK, ["--mca", "btl_tcp_flags", "send,inplace"]].concat());
}

#[test]
#[ignore = "needs Open MPI"]
fn over_ipv6() {
    // Open MPI does not use ::1.
    let network = "ip address add fd00::1/64 dev lo nodad";
    run("ec", 500, network, &[LOOPBACK, ["--mca", "btl_tcp_disable_family", "4"]].concat());
}

/// Open MPI leaves loopback out, dials over each interface, and spreads its messages over both.
#[test]
#[ignore = "needs Open MPI"]
fn over_two_interfaces() {
    run("ec", PAST_THE_WRAP, TWO_INTERFACES, &[]);
    run("ce", 500, TWO_INTERFACES, &[]);
}

#[test]
#[ignore = "needs Open MPI"]
fn without_a_launcher_it_says_so() {
    let output = Command::new("unshare").arg("-Urn").arg(example("echo_rank")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("run it under mpirun"));
}
