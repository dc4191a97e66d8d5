//! What an Open MPI rank's work costs as its job grows, and for each gigabyte that it sends.
//!
//! It needs no Open MPI: the rivals are a small job of our own, and plain `write` calls.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use accelwire_core::Time;
use accelwire_core::ompi::endpoint::{self, Link, Step};
use accelwire_core::ompi::wire::ob1;
use accelwire_core::ompi::{Context, Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint};
use accelwire_testkit::ompi::{OB1, frame, hello, payload};
use accelwire_testkit::ratio::{Target, report, rounds, seconds};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 21;
const TO_0: Envelope = Envelope::new(Rank(0), Tag(1));
const TO_1: Envelope = Envelope::new(Rank(1), Tag(1));

fn main() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();

    let (mut many, mut few) = (Pair::new(2000), Pair::new(3));
    let [many, few] = rounds(ROUNDS, [&mut || many.round_trip(), &mut || few.round_trip()]);
    let name = "Open MPI: CPU for a round trip beside 2,000 idle links / beside 3";
    report(name, &many, &few, "us", Target::AtMost(1.2));

    let [many, few] = rounds(ROUNDS, [&mut || leaving(5000), &mut || leaving(500)]);
    let name = "Open MPI: 5,000 peers leave, each with 10 posted receives / 500 do";
    report(name, &many, &few, "ms", Target::AtMost(12.0));

    let (mut many, mut few) = (paused(2000), paused(20));
    let [many, few] = rounds(ROUNDS, [&mut || posting(&mut many), &mut || posting(&mut few)]);
    let name = "Open MPI: posting a receive beside 2,000 paused links / beside 20";
    report(name, &many, &few, "ns", Target::AtMost(1.2));

    sending(5_000_000, "5 MB");
    sending(60_000, "60 kB");
}

fn name(rank: u32) -> Name {
    Name { job: 1, rank: Rank(rank) }
}

/// The CPU time that this thread spends on `work`, in seconds.
fn cpu(work: impl FnOnce()) -> f64 {
    let now =
        || std::time::Duration::from(clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap());
    let start = now();
    work();
    (now() - start).as_secs_f64()
}

/// Two connected ranks, the first of which also has links that carry nothing.
struct Pair {
    ranks: [Endpoint; 2],
    _idle: Vec<TcpStream>,
}

impl Pair {
    fn new(idle: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let addresses = vec![vec![address]; 2 + idle as usize];
        let rank = |n, l| Endpoint::new(name(n), l, addresses.clone(), Config::default()).unwrap();
        let (mut first, mut second) = (rank(0, vec![listener]), rank(1, vec![]));
        let connect = |n| {
            let mut socket = TcpStream::connect(address).unwrap();
            socket.write_all(&hello(OB1, name(n))).unwrap();
            socket.set_nonblocking(true).unwrap();
            while socket.read(&mut [0; 24]).is_err() {
                first.progress().unwrap();
            }
            socket
        };
        let idle = (2..2 + idle).map(connect).collect();
        thread::scope(|scope| {
            scope.spawn(|| second.send(TO_0, vec![], None).unwrap());
            first.receive(Pattern::ANY, vec![], None).unwrap();
        });
        Self { ranks: [first, second], _idle: idle }
    }

    /// In microseconds. One thread plays both ends, so nothing waits.
    fn round_trip(&mut self) -> f64 {
        let ([first, second], mut buf) = (&mut self.ranks, [0_u8; 8]);
        1e3 * cpu(|| {
            for _ in 0..1000 {
                second.send_slice(TO_0, &buf, None).unwrap();
                first.receive_into(Pattern::ANY, &mut buf, None).unwrap();
                first.send_slice(TO_1, &buf, None).unwrap();
                second.receive_into(Pattern::ANY, &mut buf, None).unwrap();
            }
        })
    }
}

/// A machine that has a link from each of `peers` ranks. Rank `n` is on link `n - 1`.
fn machine(peers: u32, config: endpoint::Config) -> endpoint::Endpoint {
    let mut machine = endpoint::Endpoint::new(name(0), peers + 2, 7, config);
    for rank in 1..=peers {
        let link = machine.accept();
        feed(&mut machine, link, &hello(OB1, name(rank)));
    }
    machine
}

fn feed(machine: &mut endpoint::Endpoint, link: Link, bytes: &[u8]) {
    machine.read_buf(link).unwrap()[..bytes.len()].copy_from_slice(bytes);
    machine.read_done(link, bytes.len());
    settle(machine);
}

fn settle(machine: &mut endpoint::Endpoint) {
    loop {
        match machine.poll(Time(0)) {
            Step::Write(link) => machine.write_done(link, machine.write_buf(link).len()),
            Step::Wait(_) => return,
            _ => {}
        }
    }
}

/// In milliseconds.
fn leaving(peers: u32) -> f64 {
    let mut machine = machine(peers, endpoint::Config::default());
    for (rank, tag) in (1..=peers).flat_map(|rank| (0..10).map(move |tag| (rank, tag))) {
        machine.receive(Pattern::new(Rank(rank), Tag(tag)), vec![0; 8]);
    }
    1e3 * seconds(|| {
        for link in (0..peers.into()).map(Link) {
            machine.read_done(link, 0);
            settle(&mut machine);
        }
    })
}

fn paused(peers: u32) -> endpoint::Endpoint {
    let mut config = endpoint::Config::default();
    config.max_unexpected_bytes = 0;
    let mut machine = machine(peers, config);
    for rank in 1..=peers {
        let (context, source) = (Context::WORLD, Rank(rank));
        let envelope = ob1::Envelope { context, source, tag: Tag(1), sequence: 1 };
        feed(&mut machine, Link((rank - 1).into()), &frame(ob1::Header::Match { envelope }, b""));
    }
    assert_eq!(machine.delay(None).paused.len(), peers as usize);
    machine
}

/// In nanoseconds, for a receive from any source that none of the waiting messages fits.
fn posting(machine: &mut endpoint::Endpoint) -> f64 {
    1e5 * seconds(|| {
        for _ in 0..10_000 {
            let request = machine.receive(Pattern { tag: Some(Tag(2)), ..Pattern::ANY }, vec![]);
            machine.cancel(request);
            settle(machine);
        }
    })
}

/// The sender's CPU for each gigabyte, from a buffer that it cannot give away.
fn sending(len: usize, label: &str) {
    let (message, count): (Arc<[u8]>, _) = (payload(len, 1).into(), 50_000_000 / len);
    let per_gigabyte = |send: &mut dyn FnMut()| 2e4 * cpu(|| (0..count).for_each(|_| send()));
    let ours = |send: fn(&mut Endpoint, &Arc<[u8]>)| {
        let ([mut receiver, mut sender], mut room) = (Pair::new(0).ranks, vec![0_u8; len]);
        thread::spawn(
            move || while receiver.receive_into(Pattern::ANY, &mut room, None).is_ok() {},
        );
        let message = &message;
        move || per_gigabyte(&mut || send(&mut sender, message))
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    socket.set_nodelay(true).unwrap();
    let (mut reader, mut room) = (listener.accept().unwrap().0, vec![0; len]);
    thread::spawn(move || while reader.read_exact(&mut room).is_ok() {});

    let [plain, copied, shared, slice] = rounds(
        ROUNDS,
        [
            &mut || per_gigabyte(&mut || socket.write_all(&message).unwrap()),
            &mut ours(|rank, message| _ = rank.send(TO_0, message.to_vec(), None).unwrap()),
            &mut ours(|rank, message| rank.send_shared(TO_0, message.clone(), None).unwrap()),
            &mut ours(|rank, message| rank.send_slice(TO_0, message, None).unwrap()),
        ],
    );
    for (call, samples, target) in [
        ("a copy and `send`", copied, Target::None),
        ("`send_shared`", shared, Target::AtMost(1.2)),
        ("`send_slice`", slice, Target::AtMost(1.2)),
    ] {
        let name = format!("Open MPI: CPU to send {label} messages, {call} / plain `write`");
        report(&name, &samples, &plain, "ms/GB", target);
    }
}
