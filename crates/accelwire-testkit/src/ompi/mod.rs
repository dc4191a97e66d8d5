//! Open MPI: real jobs, scripted peers, endpoints joined through memory, and a model of matching.

pub mod collective;
pub mod contract;
mod harness;
mod model;
pub mod mpirun;
mod network;
mod segments;

use accelwire_core::ompi::wire::{ByteOrder, ob1, ptl};
use accelwire_core::ompi::{Dialect, Name};

pub use harness::{Harness, Wire};
pub use model::check_matcher;
pub use network::Network;
pub use segments::{Segments, check_shared_memory};

/// Today's protocol as the recordings have it.
pub const OB1: Dialect = Dialect::Ob1(ob1::Layout::LITTLE);

/// Both protocols in both byte orders.
pub const DIALECTS: [Dialect; 4] = [
    OB1,
    Dialect::Ob1(ob1::Layout { byte_order: ByteOrder::Big, padded: true }),
    Dialect::Ptl(ByteOrder::Little),
    Dialect::Ptl(ByteOrder::Big),
];

/// `len` bytes that depend on their offset and on `seed`.
pub fn payload(len: usize, seed: u64) -> Vec<u8> {
    // A prime period, so that a misplaced fragment shows.
    let mut period = vec![0; len.min(1021)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(1021));
    bytes.truncate(len);
    bytes
}

/// What `name` says first.
pub fn hello(dialect: Dialect, name: Name) -> Vec<u8> {
    let mut out = Vec::new();
    match dialect {
        Dialect::Ob1(layout) => ob1::Hello { name }.encode(layout.byte_order, &mut out),
        _ => {
            let hello = ptl::Hello { cell: 0, job: name.job.into(), rank: name.rank.0.into() };
            hello.encode(ByteOrder::NATIVE, &mut out);
        }
    }
    out
}

/// A little-endian ob1 frame.
pub fn frame(header: ob1::Header, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    ob1::Frame::new(header, payload.len() as u32).encode(ob1::Layout::LITTLE, &mut out);
    [&out, payload].concat()
}

/// Cuts a little-endian ob1 stream, without its hello, into frames and their payloads.
pub fn frames(mut stream: &[u8]) -> Vec<(ob1::Frame, Vec<u8>)> {
    let mut frames = Vec::new();
    while !stream.is_empty() {
        let (frame, used) = ob1::Frame::decode(stream, ob1::Layout::LITTLE).unwrap().unwrap();
        let (payload, rest) = stream[used..].split_at(frame.payload_len as usize);
        frames.push((frame, payload.to_vec()));
        stream = rest;
    }
    frames
}
