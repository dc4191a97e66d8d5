//! Whatever its peers and its caller do, the endpoint gives each buffer back once, keeps to its
//! budget, closes every link, and ends requests the same way however its input is cut.
//!
//! The input is a byte of settings, then steps: an action, an argument, and for action 0 a length
//! and that many bytes of a stream. The harness checks the driving contract.

#![no_main]

use std::collections::BTreeMap;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{Config, Event, Request};
use accelwire_core::ompi::wire::{Handle, ob1, ptl};
use accelwire_core::ompi::{Context, Dialect, Envelope, Pattern, Rank, Tag};
use accelwire_testkit::ompi::{DIALECTS, Harness};
use arbitrary::{Arbitrary, Unstructured};

const SIZE: u32 = 3;
const BUDGET: usize = 2000;
/// Enough to reach every state, without letting a run get slow.
const MOST_STEPS: usize = 64;
/// In the settings: output is written only at action 15.
const LAGGING_WRITES: u8 = 8;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&settings, script)) = data.split_first() else { return };
    let (whole, is_comparable) = Run::new(settings, usize::MAX).play(script);
    if is_comparable {
        assert_eq!(Run::new(settings, 1 + usize::from(settings >> 4)).play(script).0, whole);
    }
});

struct Run {
    harness: Harness,
    dialect: Dialect,
    /// The most that the first few reads of each input take.
    piece: usize,
    writes_lag: bool,
    requests: Vec<Request>,
    abandoned: Vec<Request>,
}

impl Run {
    fn new(settings: u8, piece: usize) -> Self {
        let (mut config, dialect) = (Config::default(), DIALECTS[usize::from(settings % 4)]);
        config.dialect = dialect;
        // With small limits, short messages take every path that long ones do.
        (config.eager_limit, config.rndv_eager_limit, config.max_send_size) = (100, 8, 120);
        (config.max_unexpected_bytes, config.max_total_unexpected_bytes) = (BUDGET, Some(3000));
        (config.max_links, config.max_pending_links, config.reassembly.max_gaps) = (2, Some(2), 3);
        config.max_held_bytes = Some(3000);
        (config.max_resized_bytes, config.reassembly.use_put) = (1000, settings < 128);
        let mut harness = Harness::new(u32::from(settings >> 2 & 1), SIZE, config);
        harness.endpoint.keep_results(true);
        let writes_lag = settings & LAGGING_WRITES != 0;
        Self { harness, dialect, piece, writes_lag, requests: Vec::new(), abandoned: Vec::new() }
    }

    /// Gives how each request ended, and whether other cuts of the input must give the same.
    fn play(mut self, mut script: &[u8]) -> (BTreeMap<Request, Event>, bool) {
        for _ in 0..MOST_STEPS {
            let Some(&[action, argument]) = script.split_off(..2) else { break };
            // Nothing is written meanwhile, or the cuts would decide what a failure interrupts.
            self.harness.window = 0;
            self.act(action, argument, &mut script);
            if !self.writes_lag || action % 16 == 15 {
                self.harness.window = usize::MAX;
            }
            self.harness.run();
            let stats = self.harness.endpoint.stats();
            let waiting = stats.unexpected_messages.saturating_sub(self.requests.len() as u64);
            assert!(waiting <= 3000 / 256 + stats.dropped_unreceived_messages);
        }
        self.finish()
    }

    fn act(&mut self, action: u8, argument: u8, script: &mut &[u8]) {
        let Self { harness, requests, dialect, .. } = self;
        let newer_links = usize::from(action >> 4) % harness.wires.len().max(1);
        let link = harness.wires.keys().rev().nth(newer_links).copied();
        let envelope =
            Envelope::new(Rank(u32::from(argument % 4)), Tag(i32::from(argument >> 2 & 1)));
        // No setting lowers the length from which the PTL sends fragments.
        let longest =
            if action >= 0xf0 && matches!(dialect, Dialect::Ptl(_)) { 66_000 } else { 300 };
        let buf = || vec![1; [0, 3, 8, 40, 1024, 63, longest, 1][usize::from(argument >> 5)]];
        let request = requests.get(usize::from(argument / 2)).copied();
        let (endpoint, mut input) = (&mut harness.endpoint, Vec::new());
        match (action % 16, link) {
            (0, _) => {
                let len = script.split_off_first().map_or(0, |&len| usize::from(len));
                input = script.split_off(..len.min(script.len())).unwrap().to_vec();
            }
            (1, _) => input = harness.hello(envelope.rank.0),
            (2 | 3, _) => input = plausible_frame(*dialect, argument, script),
            (4, _) => _ = harness.accept(),
            (5, Some(link)) => harness.wire(link).ended = true,
            (6, Some(link)) if argument < 128 => harness.reset(link),
            (6, Some(link)) => endpoint.failed(link, take(script)),
            (7, _) if argument & 8 == 0 => requests.push(endpoint.send(envelope, buf())),
            (7, _) => requests.push(endpoint.send_shared(envelope, buf())),
            (8, _) => requests.push(endpoint.send_synchronous(envelope, buf())),
            (9, _) => requests.push(endpoint.receive(envelope.into(), buf())),
            (10, _) if argument & 8 == 0 => requests.push(endpoint.receive(Pattern::ANY, buf())),
            (10, _) => requests.push(endpoint.receive_resized(Pattern::ANY, buf())),
            (11, _) if argument.is_multiple_of(2) => {
                _ = request.map(|request| endpoint.cancel(request))
            }
            (11, _) => request.into_iter().for_each(|request| self.abandon(request)),
            (12, _) if argument & 8 == 0 => _ = endpoint.probe(Pattern::ANY),
            (12, _) => requests.push(endpoint.start_probe(envelope.into())),
            (13, _) => {
                harness.now = harness.now + Duration::from_millis(u64::from(argument).pow(3))
            }
            (14, _) if argument == 0 => endpoint.shutdown(),
            (14, _) if argument == 1 => endpoint.abort(),
            (14, _) if argument == 2 => endpoint.stop_waiting(),
            (14, _) if argument < 64 => endpoint.resume(harness.now),
            (14, _) => match *dialect {
                Dialect::Ob1(layout) => take::<ob1::Frame>(script).encode(layout, &mut input),
                Dialect::Ptl(order) => take::<ptl::Header>(script).encode(order, &mut input),
                _ => unreachable!("there are two dialects"),
            },
            _ => {}
        }
        let mut rest = &input[..];
        for _ in 0..3 {
            let piece = rest.split_off(..self.piece.min(rest.len())).unwrap();
            link.filter(|_| !piece.is_empty()).inspect(|&link| self.harness.feed(link, piece));
        }
        link.inspect(|&link| self.harness.wire(link).input.extend(rest));
        if self.harness.wires.values().any(|wire| !wire.input.is_empty()) {
            self.harness.run();
        }
    }

    fn abandon(&mut self, request: Request) {
        assert_ne!(self.harness.endpoint.abandon(request), self.abandoned.contains(&request));
        self.abandoned.push(request);
    }

    fn finish(self) -> (BTreeMap<Request, Event>, bool) {
        let Self { mut harness, requests, abandoned, writes_lag, .. } = self;
        harness.window = usize::MAX;
        harness.endpoint.shutdown();
        harness.endpoint.keep_results(false);
        for round in 0..20 {
            // No default timer ends a link, so those that it dials meanwhile fail too.
            let links = Vec::from_iter(harness.wires.keys().copied());
            links.into_iter().for_each(|link| harness.reset(link));
            if round == 10 {
                harness.endpoint.stop_waiting();
            }
            harness.wait(Duration::from_secs(1000));
        }
        assert!(harness.events.contains(&Event::Finished));
        assert_eq!(harness.closed.len(), harness.wires.len());

        let mut ends = BTreeMap::new();
        for event in harness.events {
            if let Some(request) = event.request() {
                assert!(ends.insert(request, event).is_none(), "a request ended twice");
            }
        }
        for request in &requests {
            assert_ne!(ends.contains_key(request), abandoned.contains(request));
        }
        // The cuts do decide which of two paused links gets ahead, and what shares a blocked write.
        (ends, harness.endpoint.stats().pauses == 0 && !writes_lag)
    }
}

/// Makes a value from the front of the script.
fn take<'a, T: Arbitrary<'a>>(script: &mut &'a [u8]) -> T {
    let mut bytes = Unstructured::new(script);
    let value = bytes.arbitrary().expect("missing bytes count as zeros");
    *script = bytes.take_rest();
    value
}

/// A frame whose handles, offsets and sequence number are small enough to hit something.
fn plausible_frame(dialect: Dialect, kind: u8, script: &mut &[u8]) -> Vec<u8> {
    let Some(&[a, b, c, d]) = script.split_off(..4) else { return Vec::new() };
    let number = |byte: u8| u64::from(byte % 64) + [0, 0, 250, 65_970][usize::from(byte >> 6)];
    let ours = Handle(u64::from(a >> 2) << 32 | u64::from(a % 4 + 1));
    let (offset, size, payload_len) = (number(b), number(c), u64::from(d % 64));
    let (context, source, tag) = (Context::WORLD, Rank(u32::from(b % 3)), Tag(i32::from(d >> 7)));
    let sequence = if a < 250 { u16::from(a % 16) } else { u16::from(a) << 8 };
    let (send, receive, transfer, address) = (ours, ours, ours, ours);
    let mut out = Vec::new();
    match dialect {
        Dialect::Ob1(layout) => {
            let (envelope, flags) = (ob1::Envelope { context, source, tag, sequence }, kind >> 3);
            let header = match kind % 8 {
                0 => ob1::Header::Match { envelope },
                1 => ob1::Header::Rendezvous { envelope, flags, message_len: size, send },
                2 => ob1::Header::Ack { flags, send, receive, offset, size },
                3 => ob1::Header::Frag { offset, send, receive },
                4 => ob1::Header::Put { flags, send, transfer, receive, offset, address, size },
                5 => ob1::Header::PutData { address },
                6 => ob1::Header::Fin { size: size as i64, transfer },
                _ => ob1::Header::Goodbye,
            };
            ob1::Frame::new(header, payload_len as u32).encode(layout, &mut out);
        }
        Dialect::Ptl(order) => {
            let (ack_wanted, destination, message_len) = (kind & 8 == 0, source, size);
            let first = ptl::First {
                ack_wanted,
                context,
                source,
                destination,
                tag,
                message_len,
                sequence,
                payload_len,
                send,
            };
            let reply = ptl::Reply { send, receive, address, size };
            let header = match kind % 4 {
                0 => ptl::Header::Match(first),
                1 => ptl::Header::Frag { payload_len, offset, send, receive },
                2 => ptl::Header::Ack(reply),
                _ => ptl::Header::Nack(reply),
            };
            header.encode(order, &mut out);
        }
        _ => unreachable!("there are two dialects"),
    }
    out.resize(out.len() + payload_len as usize, d);
    out
}
