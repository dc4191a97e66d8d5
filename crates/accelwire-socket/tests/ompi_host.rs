//! Faults of a rank's host. Each test runs itself again, alone in a network namespace.

use std::fs::File;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint};
use accelwire_testkit::process::Finished;
use nix::sys::resource::{Resource, setrlimit};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
const TO_1: Envelope = Envelope::new(Rank(1), Tag(1));

fn in_own_namespace(test: impl FnOnce()) {
    if env::var_os("IN_OWN_NAMESPACE").is_some() {
        set_loopback("up");
        return test();
    }
    let mut again = Command::new("unshare");
    again.env("IN_OWN_NAMESPACE", "1").arg("-Urn").arg(env::current_exe().unwrap());
    let run = Finished::run(again.args(["--exact", thread::current().name().unwrap()]), b"");
    assert!(run.stdout.contains("1 passed"), "{}{}", run.stdout, run.stderr);
}

fn set_loopback(state: &str) {
    assert!(Command::new("ip").args(["link", "set", "lo", state]).status().unwrap().success());
}

fn pair(config: &Config) -> [Endpoint; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = vec![vec![], vec![listener.local_addr().unwrap()]];
    [(0, vec![]), (1, vec![listener])].map(|(rank, listeners)| {
        let name = Name { job: 1, rank: Rank(rank) };
        Endpoint::new(name, listeners, addresses.clone(), config.clone()).unwrap()
    })
}

fn pass_a_message([sender, receiver]: &mut [Endpoint; 2]) {
    thread::scope(|scope| {
        scope.spawn(|| sender.send(TO_1, vec![7], PATIENCE).unwrap());
        assert_eq!(receiver.receive(Pattern::ANY, vec![0], PATIENCE).unwrap().0, [7]);
    });
}

#[test]
fn keep_alive_notices_a_host_that_has_vanished() {
    in_own_namespace(|| {
        let mut config = Config::default();
        config.keep_alive_timeout = Duration::ZERO;
        let mut ranks = pair(&config);
        pass_a_message(&mut ranks);
        set_loopback("down");
        let error = ranks[1].receive(Pattern::new(Rank(0), Tag(1)), vec![], PATIENCE);
        assert_eq!(error.unwrap_err().to_string(), "rank 0 has gone: its connection failed");
        ranks[0].abort();
    });
}

#[test]
fn running_out_of_descriptors_is_named_and_survived() {
    in_own_namespace(|| {
        let mut config = Config::default();
        config.endpoint.redial_timeout = Duration::from_millis(100);
        let mut ranks = pair(&config);
        setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let error = ranks[0].send(TO_1, vec![], PATIENCE).unwrap_err().to_string();
        assert!(error.starts_with("cannot dial rank 1: this process has run out of file desc"));

        // There is one for the dial, and none for the accept.
        hoard.pop();
        _ = ranks[0].start_send(TO_1, vec![7]);
        ranks[0].progress().unwrap();
        let error = ranks[1].probe(Pattern::ANY, Some(Duration::from_secs(1))).unwrap_err();
        assert!(error.to_string().contains("; we cannot accept a connection: this process has"));
        drop(hoard);
        pass_a_message(&mut ranks);
    });
}
