//! Rank 0 sends windows of messages, and rank 1 answers each window, as in the OSU benchmarks.

use std::net::TcpListener;
use std::time::Instant;

use accelwire_core::ompi::{Envelope, Name, Rank, Tag};
use accelwire_socket::ompi::{Endpoint, shm};

use crate::{TARGET, block_on, both, compare};

#[derive(Clone, Copy)]
struct Traffic {
    bytes: usize,
    window: usize,
    windows: usize,
    /// A whole window is started before any wait.
    is_posted: bool,
    shares_memory: bool,
}

pub fn run() {
    for (name, bytes, window, windows, is_posted) in [
        ("MPI 8 B messages, 64 posted", 8, 64, 4000, true),
        ("MPI 8 B messages, one at a time", 8, 20_000, 2, false),
        ("MPI 8 B round trips", 8, 1, 5000, false),
        ("MPI 1 MiB messages, 8 posted", 1 << 20, 8, 50, true),
    ] {
        for (way, shares_memory) in [("over TCP", false), ("in shared memory", true)] {
            let traffic = Traffic { bytes, window, windows, is_posted, shares_memory };
            let name = &format!("{name}, {way}");
            compare(name, "k/s", TARGET, || rate(traffic, tokio), || rate(traffic, blocking));
        }
    }
}

fn rate(traffic: Traffic, rank: fn(Endpoint, Traffic) -> f64) -> f64 {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = Vec::from_iter(listeners.iter().map(|l| vec![l.local_addr().unwrap()]));
    let mut names = (0..).map(|n| Name { job: 1, rank: Rank(n) });
    let mut hosts = shm::Host::for_threads(2, &Default::default()).unwrap();
    let [first, second] = listeners.map(|listener| {
        let name = names.next().unwrap();
        let mut rank =
            Endpoint::new(name, vec![listener], addresses.clone(), Default::default()).unwrap();
        if traffic.shares_memory {
            rank.share_memory(hosts.remove(0)).unwrap();
        }
        rank
    });
    let seconds = both(|| _ = rank(second, traffic), || rank(first, traffic));
    (traffic.window * traffic.windows) as f64 / 1e3 / seconds
}

/// The same program for both kinds. The first window connects, and is not timed.
macro_rules! windows {
    ($rank:ident, $traffic:ident, $finish:ident, $call:ident) => {{
        let (Traffic { bytes, window, windows, is_posted, .. }, me) = ($traffic, $rank.name().rank);
        let (other, mut start) = (Envelope::new(Rank(1 - me.0), Tag(1)), Instant::now());
        let (mut bufs, mut requests) = (vec![vec![1; bytes]; window], Vec::new());
        for n in 0..=windows {
            if is_posted {
                requests.extend(bufs.drain(..).map(|buf| match me {
                    Rank(0) => $rank.start_send(other, buf),
                    _ => $rank.start_receive(other.into(), buf),
                }));
                for request in requests.drain(..) {
                    bufs.push($finish!(request).unwrap().buf);
                }
            }
            for buf in bufs.iter_mut().filter(|_| !is_posted) {
                *buf = match (me, std::mem::take(buf)) {
                    (Rank(0), buf) => $call!(send(other, buf)).unwrap(),
                    (_, buf) => $call!(receive(other.into(), buf)).unwrap().0,
                };
            }
            match me {
                Rank(0) => _ = $call!(receive(other.into(), Vec::new())).unwrap(),
                _ => _ = $call!(send(other, Vec::new())).unwrap(),
            }
            if n == 0 {
                start = Instant::now();
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        $call!(close()).unwrap();
        seconds
    }};
}

fn tokio(rank: Endpoint, traffic: Traffic) -> f64 {
    block_on(async {
        let rank = accelwire_tokio::ompi::Endpoint::from_blocking(rank).unwrap();
        macro_rules! finish {
            ($request:expr) => {
                $request.await
            };
        }
        macro_rules! call { ($method:ident($($arg:expr),*)) => { rank.$method($($arg),*).await } }
        windows!(rank, traffic, finish, call)
    })
}

fn blocking(mut rank: Endpoint, traffic: Traffic) -> f64 {
    macro_rules! finish {
        ($request:expr) => {
            rank.wait($request, None)
        };
    }
    macro_rules! call { ($method:ident($($arg:expr),*)) => { rank.$method($($arg,)* None) } }
    windows!(rank, traffic, finish, call)
}
