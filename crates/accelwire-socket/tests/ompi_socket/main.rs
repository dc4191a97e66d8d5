//! The blocking Open MPI endpoint, over loopback TCP.

mod buffers;
mod closing;
mod collectives;
mod connecting;
mod event_loop;
mod flows;
mod promises;
mod shared_memory;
mod trouble;

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(120));
const BRIEFLY: Option<Duration> = Some(Duration::from_millis(10));

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn job<const N: usize>(listeners: [TcpListener; N], config: &Config) -> [Endpoint; N] {
    let addresses: Vec<_> = listeners.iter().map(|l| vec![l.local_addr().unwrap()]).collect();
    let mut names = (0..).map(|rank| Name { job: 1, rank: Rank(rank) });
    listeners.map(|l| {
        Endpoint::new(names.next().unwrap(), vec![l], addresses.clone(), config.clone()).unwrap()
    })
}

fn pair(config: &Config) -> [Endpoint; 2] {
    job([listener(), listener()], config)
}

fn to(rank: u32, tag: i32) -> Envelope {
    Envelope::new(Rank(rank), Tag(tag))
}

/// Two ranks in this thread, between which one message has passed.
fn connected(config: &Config) -> [Endpoint; 2] {
    let [mut a, mut b] = pair(config);
    thread::scope(|scope| {
        scope.spawn(|| a.send(to(1, 0), Vec::new(), PATIENCE).unwrap());
        b.receive(Pattern::ANY, Vec::new(), PATIENCE).unwrap();
    });
    [a, b]
}
