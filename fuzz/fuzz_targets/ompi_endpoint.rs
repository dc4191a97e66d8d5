//! Whatever its peers and its caller do, the endpoint gives each buffer back once, keeps to its
//! budget, closes every link, and ends requests the same way however its input is cut.
//!
//! The input is a byte of settings, then steps: an action, an argument, and for action 0 a length
//! and that many bytes of a stream. The harness checks the driving contract.

#![no_main]

use std::collections::BTreeMap;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{Config, Event, Link, Request, Stage};
use accelwire_core::ompi::wire::{Handle, ob1, ptl};
use accelwire_core::ompi::{Context, Dialect, Envelope, Pattern, Rank, Tag};
use accelwire_testkit::ompi::{DIALECTS, Harness};

const SIZE: u32 = 3;
const BUDGET: usize = 2000;
/// In the settings: output is written only at action 15.
const LAGGING_WRITES: u8 = 8;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&settings, script)) = data.split_first() else { return };
    let (whole, pauses) = run(settings, script, usize::MAX);
    let (in_pieces, _) = run(settings, script, 1 + usize::from(settings >> 4));
    // The cuts do decide which of two paused links gets ahead, and what shares a blocked write.
    assert!(pauses > 0 || settings & LAGGING_WRITES != 0 || whole == in_pieces);
});

fn run(settings: u8, mut script: &[u8], piece: usize) -> (BTreeMap<Request, Event>, u64) {
    let mut config = Config::default();
    config.dialect = DIALECTS[usize::from(settings % 4)];
    config.max_unexpected_bytes = BUDGET;
    (config.max_links, config.max_pending_links, config.reassembly.max_gaps) = (2, 2, 3);
    let (dialect, mut harness) =
        (config.dialect, Harness::new(u32::from(settings >> 2 & 1), SIZE, config));
    let (mut requests, writes_lag) = (Vec::new(), settings & LAGGING_WRITES != 0);
    // Enough to reach every state, without letting a run get slow.
    for _ in 0..200 {
        let Some(&[action, argument]) = script.split_off(..2) else { break };
        let links: Vec<Link> = harness.wires.keys().copied().collect();
        let link = links.iter().rev().nth(usize::from(action >> 4) % links.len().max(1)).copied();
        let envelope =
            Envelope::new(Rank(u32::from(argument % 4)), Tag(i32::from(argument >> 2 & 1)));
        let buf = vec![1; [0, 3, 8, 40, 1024, 20_000, 66_000, 1][usize::from(argument >> 5)]];
        let mut input = Vec::new();
        match (action % 16, link) {
            (0, _) => {
                let len = script.split_off_first().map_or(0, |&len| usize::from(len));
                input = script.split_off(..len.min(script.len())).unwrap().to_vec();
            }
            (1, _) => input = harness.hello(envelope.rank.0),
            (2 | 3, _) => input = plausible_frame(dialect, argument, &mut script),
            (4, _) => _ = harness.accept(),
            (5, Some(link)) => harness.end(link),
            (6, Some(link)) => harness.endpoint.link_lost(link),
            (7, _) => requests.push(harness.endpoint.send(envelope, buf)),
            (8, _) => requests.push(harness.endpoint.send_synchronous(envelope, buf)),
            (9, _) => requests.push(harness.endpoint.receive(envelope.into(), buf)),
            (10, _) => requests.push(harness.endpoint.receive(Pattern::ANY, buf)),
            (11, _) => _ = requests.get(usize::from(argument)).map(|&r| harness.endpoint.cancel(r)),
            (12, _) => _ = harness.endpoint.probe(Pattern::ANY),
            (13, _) => harness.wait(Duration::from_millis(u64::from(argument).pow(3))),
            (14, _) if argument == 0 => harness.endpoint.shutdown(),
            _ => {}
        }
        // Nothing is written meanwhile, or the cuts would decide what a failure interrupts.
        (harness.piece, harness.window) = (piece, 0);
        link.inspect(|&link| harness.feed(link, &input));
        harness.run();
        (harness.piece, harness.window) = (usize::MAX, usize::MAX);
        if !writes_lag || action % 16 == 15 {
            harness.run();
        }
        harness.window = 0;
        let stats = harness.endpoint.stats();
        let waiting = stats.unexpected_messages.saturating_sub(requests.len() as u64);
        assert!(
            waiting <= u64::from(SIZE) * (BUDGET as u64 / 256) + stats.dropped_unreceived_messages
        );
    }
    finish(harness, &requests)
}

fn finish(mut harness: Harness, requests: &[Request]) -> (BTreeMap<Request, Event>, u64) {
    harness.window = usize::MAX;
    harness.endpoint.shutdown();
    for link in harness.wires.keys().copied().collect::<Vec<_>>() {
        harness.endpoint.link_lost(link);
    }
    (0..4).for_each(|_| harness.wait(Duration::from_secs(1000)));

    let finished = harness.events.contains(&Event::Finished);
    let mut ends = BTreeMap::new();
    for event in harness.events {
        if let Event::Sent { request, .. } | Event::Received { request, .. } = event {
            assert!(ends.insert(request, event).is_none(), "a request ended twice");
        }
    }
    // Only a send to our own rank, which no receive matched, can still be waiting.
    let own = harness.endpoint.name().rank;
    for request in requests {
        match harness.endpoint.stage(*request) {
            None => assert!(ends.contains_key(request)),
            Some(Stage::AwaitingReceive { peer, .. }) => assert!(peer == own && !finished),
            Some(stage) => panic!("{stage}"),
        }
    }
    assert_eq!(finished, ends.len() == requests.len());
    assert_eq!(harness.closed.len(), harness.wires.len());
    (ends, harness.endpoint.stats().pauses)
}

/// A frame whose handles, offsets and sequence number are small enough to hit something.
fn plausible_frame(dialect: Dialect, kind: u8, script: &mut &[u8]) -> Vec<u8> {
    let Some(&[a, b, c, d]) = script.split_off(..4) else { return Vec::new() };
    let number = |byte: u8| u64::from(byte % 64) + [0, 0, 65_450, 65_970][usize::from(byte >> 6)];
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
