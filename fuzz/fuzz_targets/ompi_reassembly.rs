//! However a stream is cut, the reassembler reports the same; and it writes each byte of a buffer
//! at most once, never beyond its end, and all of it before it is complete.
//!
//! The input is a dialect, a capacity, and the stream.

#![no_main]

use std::collections::BTreeMap;

use accelwire_core::ompi::reassembly::{Config, Connection, Event, Reassembler, Token};
use accelwire_testkit::ompi::DIALECTS;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    news: Vec<String>,
    /// Each buffer's bytes by offset, and how many were discarded.
    buffers: Vec<(BTreeMap<u64, u8>, u64)>,
    held: Vec<u8>,
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[mode, capacity, ref stream @ ..] = data else { return };
    let whole = run(mode, capacity.into(), [stream].into_iter(), false);
    let pieces = accelwire_testkit::split(stream, 1 + usize::from(mode >> 2), 1);
    assert_eq!(run(mode, capacity.into(), pieces, true), whole);
});

fn run<'a>(
    mode: u8,
    capacity: u64,
    pieces: impl Iterator<Item = &'a [u8]>,
    direct: bool,
) -> Outcome {
    let mut config = Config::default();
    config.max_gaps = 3;
    let mut reassembler = Reassembler::new(DIALECTS[usize::from(mode % 4)], config);
    let (mut connection, mut outcome) = (Connection::new(), Outcome::default());
    for mut input in pieces {
        if let Some(window) = connection.window().filter(|_| direct) {
            let bytes = input.split_off(..input.len().min(window.len as usize)).unwrap();
            outcome.store(window.token, window.offset, bytes, capacity);
            connection.filled(bytes.len() as u64);
        }
        loop {
            let next = Token(outcome.buffers.len() as u64);
            match reassembler.read(&mut connection, &mut input) {
                Ok(None) => break assert!(input.is_empty()),
                Ok(Some(Event::Arrived { arrival, .. })) if arrival.envelope().tag.0 % 2 == 0 => {
                    outcome.buffers.push(Default::default());
                    reassembler.place(&mut connection, next, capacity);
                }
                Ok(Some(Event::Arrived { .. })) => reassembler.hold(&mut connection),
                Ok(Some(Event::HeldData { bytes, .. })) => outcome.held.extend(bytes),
                Ok(Some(Event::Held { arrival, .. })) => {
                    let held = std::mem::take(&mut outcome.held);
                    assert_eq!(held.len() as u64, arrival.first_len());
                    let (fits, rest) = held.split_at(held.len().min(capacity as usize));
                    outcome.buffers.push((BTreeMap::new(), rest.len() as u64));
                    outcome.store(next, 0, fits, capacity);
                    reassembler.place_held(arrival, next, capacity);
                }
                Ok(Some(Event::Data { token, offset, bytes, .. })) => {
                    outcome.store(token, offset, bytes, capacity);
                }
                Ok(Some(Event::Discarded { token, len, .. })) => {
                    outcome.buffers[token.0 as usize].1 += len;
                }
                Ok(Some(event)) => {
                    if let Event::Complete { token, len, .. } = event {
                        let (stored, discarded) = &outcome.buffers[token.0 as usize];
                        assert_eq!(stored.len() as u64, len.min(capacity));
                        assert_eq!(stored.len() as u64 + discarded, len);
                    }
                    outcome.news.push(format!("{event:?}"));
                }
                Err(error) => {
                    outcome.news.push(error.to_string());
                    return outcome;
                }
            }
        }
    }
    outcome
}

impl Outcome {
    fn store(&mut self, token: Token, offset: u64, bytes: &[u8], capacity: u64) {
        for (at, &byte) in (offset..).zip(bytes) {
            assert!(at < capacity && self.buffers[token.0 as usize].0.insert(at, byte).is_none());
        }
    }
}
