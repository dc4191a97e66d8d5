//! One rank serves peers that stall, vanish and try to come back, for a minute.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint, Error};
use accelwire_testkit::ompi::hello;
use accelwire_testkit::process::{open_descriptors, status};

const SIZE: u32 = 3000;
const PACE: Duration = Duration::from_millis(25);
const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
const ECHO: Envelope = Envelope::new(Rank(0), Tag(1));
const STOP: Envelope = Envelope::new(Rank(0), Tag(0));

fn endpoint(rank: u32, listeners: Vec<TcpListener>, server: SocketAddr) -> Endpoint {
    let mut addresses = vec![Vec::new(); SIZE as usize];
    addresses[0].push(server);
    let mut config = Config::default();
    config.endpoint.max_pending_links = Some(16);
    Endpoint::new(Name { job: 1, rank: Rank(rank) }, listeners, addresses, config).unwrap()
}

/// Returns each message, and gives how many requests failed.
fn serve(mut server: Endpoint) -> u64 {
    let mut failures = 0;
    let post = |server: &mut Endpoint| server.start_receive(Pattern::ANY, vec![0; 300_000]);
    (0..16).for_each(|_| _ = post(&mut server));
    loop {
        match server.wait_any(None) {
            Ok(mut done) => {
                let Some(status) = done.status else {
                    post(&mut server);
                    continue;
                };
                if status.envelope.tag == STOP.tag {
                    return failures;
                }
                done.buf.truncate(status.len as usize);
                _ = server.start_send(status.envelope, done.buf);
            }
            Err(Error::Failed { .. }) => {
                failures += 1;
                post(&mut server);
            }
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || serve(endpoint(0, vec![listener], address)));
    let (mut stalled, mut strangers) = ([const { None }; 4], [const { None }; 32]);
    let (start, mut warm, mut rank) = (Instant::now(), None, 1);
    while start.elapsed() < Duration::from_secs(60) {
        let mut peer = endpoint(rank, Vec::new(), address);
        for len in [8, 60_000, 300_000] {
            let buf = peer.send(ECHO, vec![rank as u8; len], PATIENCE).unwrap();
            assert!(peer.receive(ECHO.into(), vec![0; len], PATIENCE).unwrap().0 == buf);
        }
        match rank % 3 {
            0 => peer.close(PATIENCE).unwrap(),
            // It offers a large message and never sends it, or never takes the reply.
            1 => _ = peer.send(ECHO, vec![0; 300_000], Some(Duration::ZERO)),
            _ => _ = peer.send(ECHO, vec![0; 300_000], PATIENCE).unwrap(),
        }
        // It stalls for a few rounds, and then vanishes.
        stalled[rank as usize % stalled.len()] = Some(peer);

        let mut stranger = TcpStream::connect(address).unwrap();
        let comeback =
            hello(Default::default(), Name { job: 1, rank: Rank(rank.saturating_sub(10)) });
        _ = stranger.write_all(&comeback[..if rank % 2 == 0 { 24 } else { 12 }]);
        strangers[rank as usize % strangers.len()] = Some(stranger);

        if start.elapsed() > Duration::from_secs(10) {
            warm.get_or_insert_with(|| (status("self", "VmRSS"), open_descriptors("self")));
        }
        rank += 1;
        thread::sleep(PACE);
    }
    let ((warm_kib, warm_fds), kib, fds) =
        (warm.unwrap(), status("self", "VmRSS"), open_descriptors("self"));
    let mut last = endpoint(rank, Vec::new(), address);
    last.send(STOP, Vec::new(), PATIENCE).unwrap();
    let failures = server.join().unwrap();
    println!(
        "{rank} peers, {failures} failed requests; {warm_kib} to {kib} KiB, {warm_fds} to {fds} descriptors"
    );
    assert!(failures > u64::from(rank) / 2);
    assert!(kib < warm_kib + 4096 && fds < warm_fds + 8);
}
