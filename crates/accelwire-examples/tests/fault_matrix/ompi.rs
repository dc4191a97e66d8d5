//! Open MPI: a small message to the peer and back, then a large one.

use std::ffi::OsStr;
use std::mem::ManuallyDrop;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use accelwire::ompi::endpoint::{self, Cause, Stage};
use accelwire::ompi::shm::Segment;
use accelwire::ompi::wire::modex::Release;
use accelwire::ompi::wire::shm::Key;
use accelwire::ompi::{Config, Endpoint, Envelope, Error, Name, Pattern, Rank, Request, Tag};
use accelwire::tokio::ompi as asynchronous;

use crate::cell::{Cell, LARGE, Outcome, State, TIMER, no_timer};
use crate::peer::MOMENT;

const PEER: Envelope = Envelope::new(Rank(1), Tag(7));

pub fn rank(cell: &str, first: &str) -> (String, Box<dyn FnMut(State)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (mut rank, answer) = if cell.contains("shm") {
        let theirs = Key::decode(&hex::decode(first).unwrap()).unwrap();
        let ours = segment(Path::new(OsStr::from_bytes(&theirs.path)).parent().unwrap());
        let mut rank = new(1, listener, [address; 2], Config::default());
        rank.share_memory(ours.attach(&[(Rank(0), theirs), (Rank(1), ours.key())]).unwrap())
            .unwrap();
        // The other end deletes the folder.
        (rank, publish(&ManuallyDrop::new(ours)))
    } else {
        (
            new(1, listener, [first.parse().unwrap(), address], Config::default()),
            address.to_string(),
        )
    };
    (0..2).for_each(|_| _ = rank.start_receive_resized(Pattern::ANY, Vec::new()));
    let step = move |_| match rank.wait_any(MOMENT) {
        Ok(done) => _ = done.status.map(|status| rank.start_send(status.envelope, done.buf)),
        Err(Error::NoRequests) => _ = rank.probe(Pattern::ANY, MOMENT),
        Err(_) => {}
    };
    (answer, Box::new(step))
}

pub fn endpoint(cell: &mut Cell) -> Result<(), Outcome> {
    let mut rank = start(cell);
    for (length, state) in [(8, State::Connecting), (LARGE, State::Transferring)] {
        let send = rank.start_send(PEER, vec![7; length]);
        rank.progress().unwrap();
        // Only a healthy peer lets the transfer begin.
        while !cell.has_struck
            && matches!(
                rank.timeout_error(Some(send)),
                Error::TimedOut { stage: Some(Stage::AwaitingReceive { .. }), .. }
            )
        {
            rank.progress().unwrap();
        }
        cell.reach(state);
        let buf = wait(cell, &mut rank, send, length)?;
        let receive = rank.start_receive(PEER.into(), buf);
        assert!(wait(cell, &mut rank, receive, length)? == vec![7; length]);
        if state == State::Connecting {
            cell.reach(State::Idle);
        }
    }
    cell.wait(&mut rank, no_timer, |rank, timeout| Ok(rank.close(timeout).ok()))
}

pub fn tokio_endpoint(cell: &mut Cell) -> Result<(), Outcome> {
    let rank = asynchronous::Endpoint::from_blocking(start(cell)).unwrap();
    let finish = |cell: &mut Cell, mut pending: asynchronous::Pending, length| {
        let result = cell.block_on(&mut pending).inspect_err(|_| {
            assert!(rank.timeout_error().to_string().contains("rank 1"));
            rank.abort();
            outcome(cell.block_on(pending).unwrap().unwrap_err(), length);
        })?;
        result.map(|done| done.buf).map_err(|error| outcome(error, length))
    };
    for (length, state) in [(8, State::Connecting), (LARGE, State::Transferring)] {
        let send = rank.start_send(PEER, vec![7; length]);
        cell.block_on(tokio::task::yield_now())?;
        while !cell.has_struck && rank.timeout_error().to_string().contains("no matching receive") {
            cell.block_on(tokio::task::yield_now())?;
        }
        cell.reach(state);
        let buf = finish(cell, send, length)?;
        assert!(finish(cell, rank.start_receive(PEER.into(), buf), length)? == vec![7; length]);
        if state == State::Connecting {
            cell.reach(State::Idle);
        }
    }
    cell.block_on(rank.close()).map(Result::unwrap)
}

fn start(cell: &mut Cell) -> Endpoint {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut config = Config::default();
    (config.endpoint.hello_timeout, config.endpoint.redial_timeout) = (TIMER, TIMER);
    let rank = if cell.name.contains("shm") {
        let folder = tempfile::tempdir().unwrap();
        let ours = segment(folder.path());
        let theirs = Key::decode(&hex::decode(cell.start_peer(publish(&ours))).unwrap()).unwrap();
        let mut rank = new(0, listener, [address; 2], config);
        rank.share_memory(ours.attach(&[(Rank(0), ours.key()), (Rank(1), theirs)]).unwrap())
            .unwrap();
        rank
    } else {
        new(0, listener, [address, cell.start_peer(address).parse().unwrap()], config)
    };
    cell.reach(State::Unconnected);
    cell.use_up_descriptors();
    rank
}

/// A direct copy could end a transfer before the fault, or read from a peer that has stopped.
fn segment(folder: &Path) -> Segment {
    let mut config = endpoint::shm::Config::default();
    config.single_copy = false;
    Segment::create(folder, 2, config).unwrap()
}

fn publish(segment: &Segment) -> String {
    hex::encode(&segment.key().encode(Release::V5_0)[0].1)
}

fn new(rank: u32, listener: TcpListener, addresses: [SocketAddr; 2], config: Config) -> Endpoint {
    let (name, addresses) = (Name { job: 1, rank: Rank(rank) }, addresses.map(|a| vec![a]).into());
    Endpoint::new(name, vec![listener], addresses, config).unwrap()
}

fn wait(
    cell: &mut Cell,
    rank: &mut Endpoint,
    request: Request,
    length: usize,
) -> Result<Vec<u8>, Outcome> {
    let result = cell.wait(rank, no_timer, |rank, timeout| match rank.wait(request, timeout) {
        Err(Error::TimedOut { .. }) => Ok(None),
        result => result.map(|done| Some(done.buf)).map_err(|error| outcome(error, length)),
    });
    if result == Err(Outcome::TimedOut) {
        assert!(rank.timeout_error(Some(request)).to_string().contains("rank 1"));
        rank.abort();
        outcome(rank.wait(request, Some(Duration::ZERO)).unwrap_err(), length);
    }
    result
}

/// Also checks that the buffer has come back.
fn outcome(error: Error, length: usize) -> Outcome {
    let Error::Failed { error, buf, .. } = error else { panic!("{error:?}") };
    assert_eq!(buf.len(), length);
    match error {
        endpoint::Error::Peer { cause: Cause::Unreachable, .. } => Outcome::Unreachable,
        endpoint::Error::Peer {
            cause: Cause::Closed | Cause::CutOff | Cause::Lost | Cause::Died,
            ..
        } => Outcome::Gone,
        endpoint::Error::NoDescriptors { .. } => Outcome::NoDescriptors,
        endpoint::Error::Aborted => Outcome::TimedOut,
        error => panic!("{error:?}"),
    }
}
