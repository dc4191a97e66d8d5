//! What a scripted ob1 peer needs.

use accelwire_core::ompi::endpoint::{Cause, Config, Error, Event, Link, Rejection};
use accelwire_core::ompi::wire::Handle;
use accelwire_core::ompi::wire::ob1::{self, Header};
use accelwire_core::ompi::{Context, Dialect, Envelope, Pattern, Rank, Tag, reassembly};
use accelwire_testkit::ompi::{Harness, OB1, frame, frames};

/// The peer's handle for whatever it sends.
pub const THEIRS: Handle = Handle(0x5555_0000_1234);

/// With the timers that by default never end.
pub fn config(dialect: Dialect) -> Config {
    let mut config = Config::default();
    config.dialect = dialect;
    config.hello_timeout = std::time::Duration::from_secs(600);
    config.linger_timeout = config.hello_timeout;
    config
}

/// Rank 0 of 3, and a link from rank 1.
pub fn connected() -> (Harness, Link) {
    connected_with(config(OB1))
}

pub fn connected_with(config: Config) -> (Harness, Link) {
    let mut harness = Harness::new(0, 3, config);
    let link = harness.connect(1);
    (harness, link)
}

pub fn to(rank: u32, tag: i32) -> Envelope {
    Envelope::new(Rank(rank), Tag(tag))
}

pub fn from(rank: u32, tag: i32) -> Pattern {
    Pattern::new(Rank(rank), Tag(tag))
}

/// From rank 1.
pub fn envelope(sequence: u16, tag: i32) -> ob1::Envelope {
    ob1::Envelope { context: Context::WORLD, source: Rank(1), tag: Tag(tag), sequence }
}

pub fn eager(sequence: u16, tag: i32, payload: &[u8]) -> Vec<u8> {
    frame(Header::Match { envelope: envelope(sequence, tag) }, payload)
}

/// With tag 1.
pub fn rendezvous(sequence: u16, flags: u8, message_len: u64, first: &[u8]) -> Vec<u8> {
    let envelope = envelope(sequence, 1);
    frame(Header::Rendezvous { envelope, flags, message_len, send: THEIRS }, first)
}

pub fn frag(receive: Handle, offset: u64, payload: &[u8]) -> Vec<u8> {
    frame(Header::Frag { offset, send: THEIRS, receive }, payload)
}

/// The one frame that has been written.
pub fn written(harness: &mut Harness, link: Link) -> Header {
    let frames = frames(&harness.output(link));
    assert_eq!(frames.len(), 1);
    frames[0].0.header
}

/// Our handle in the one frame that has been written.
pub fn our_handle(harness: &mut Harness, link: Link) -> Handle {
    match written(harness, link) {
        Header::Ack { receive, .. } | Header::Put { receive, .. } => receive,
        Header::Rendezvous { send, .. } => send,
        other => panic!("{other:?} has no handle"),
    }
}

/// Why `rank` has gone, if it has.
pub fn gone(harness: &Harness, rank: u32) -> Option<Cause> {
    harness.events.iter().find_map(|event| match *event {
        Event::Disconnected { peer, cause, .. } if peer == Rank(rank) => Some(cause),
        _ => None,
    })
}

/// Which rule of the receive path rank 1 broke.
pub fn violation(harness: &Harness) -> reassembly::Error {
    match gone(harness, 1) {
        Some(Cause::Protocol { error, .. }) => error,
        other => panic!("{other:?}"),
    }
}

pub fn rejection(harness: &Harness, wanted: Link) -> Option<Rejection> {
    harness.events.iter().find_map(|event| match *event {
        Event::Rejected { link, reason, .. } if link == wanted => Some(reason),
        _ => None,
    })
}

/// The peer and the cause that a request's failure names.
pub fn blame<T: std::fmt::Debug>(result: Result<T, Error>) -> (u32, Cause) {
    match result {
        Err(Error::Peer { peer, cause, .. }) => (peer.0, cause),
        other => panic!("{other:?}"),
    }
}
