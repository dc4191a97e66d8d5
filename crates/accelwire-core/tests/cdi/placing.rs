//! Packets that are read straight into their payload.

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::payload::{self, Cutter};
use accelwire_core::cdi::wire::Version;
use accelwire_testkit::cdi::script::{Dialled, framed};
use accelwire_testkit::cdi::{TX, pattern, short_probe, tagged};
use accelwire_testkit::split;

use crate::endpoint::brief;
use crate::payload::cut;

fn connected(config: Config, version: Version) -> Dialled {
    let mut dialled = Dialled::new(config, version);
    dialled.stream(&framed([[]; 2]));
    dialled
}

#[test]
fn the_places_are_in_the_buffer_that_is_delivered() {
    let mut dialled = connected(short_probe(), Version::LATEST);
    let buf = vec![0xee; 200_000];
    let whole = buf.as_ptr_range();
    dialled.receiver.supply(buf);
    let mut cutter = Cutter::new(Version::LATEST.layout(), Default::default());
    let stream = framed(cut(&mut cutter, tagged(0), &pattern(0, 150_000)));
    dialled.stream(&stream[..30_000]);

    let mut places: [&mut [u8]; 128] = std::array::from_fn(|_| Default::default());
    let count = dialled.receiver.read_bufs(dialled.link.into(), &mut places);
    let inside = places[..count].iter().filter(|place| whole.contains(&place.as_ptr()));
    assert!(inside.map(|place| place.len()).sum::<usize>() > 120_000);

    dialled.stream(&stream[30_000..]);
    let Some(Event::Payload { payload, .. }) = dialled.events.pop() else { panic!() };
    assert!(payload.data.as_ptr() == whole.start && payload.data == pattern(0, 150_000));
}

#[test]
fn completions_that_nobody_waits_for_share_a_write() {
    let mut cutter = Cutter::new(Version::LATEST.layout(), Default::default());
    let packets = cut(&mut cutter, tagged(0), &pattern(0, 12_000_000));
    for vectored in [false, true] {
        let mut dialled = connected(short_probe(), Version::LATEST);
        (dialled.vectored, dialled.completions) = (vectored, Vec::new());
        dialled.receiver.supply(vec![0; 12_000_000]);
        let mut writes = Vec::new();
        for (n, packet) in (1..).zip(&packets) {
            let mut frame = framed([packet]);
            frame[11] |= u8::from(n < packets.len()) << 6;
            dialled.now = dialled.now + crate::ms(if n == 100 { 10 } else { 0 });
            dialled.stream(&frame);
            writes.push(std::mem::take(&mut dialled.completions).len() / 40);
        }
        writes.retain(|&count| count > 0);
        assert_eq!(writes, [100, 1024, packets.len() - 1124]);
    }
}

/// Packets are swapped, repeated and interleaved at random, so that guesses miss in every way.
#[test]
fn any_stream_gives_what_it_gives_when_it_is_copied() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let version = if rng.bool() { Version::LATEST } else { Version::new(1, 0, 0) };
        let mut sizes = payload::Config::default();
        sizes.max_message_bytes = rng.usize(1000..4000);
        let mut cutter = Cutter::new(version.layout(), sizes);
        let payload = |n| cut(&mut cutter, tagged(n), &pattern(n, rng.usize(..60_000)));
        let mut packets: Vec<_> = (0..4).flat_map(payload).collect();
        for _ in 0..rng.u8(..4) {
            let (a, b) = (rng.usize(..packets.len()), rng.usize(..packets.len()));
            match rng.u8(..4) {
                0 => packets.insert(a, packets[b].clone()),
                1 => _ = packets[a].pop(),
                _ => packets.swap(a, b),
            }
        }
        let (stream, longest) = (framed(packets), rng.usize(100..50_000));
        let [copied, placed] = [false, true].map(|vectored| {
            let mut dialled = connected(short_probe(), version);
            dialled.vectored = vectored;
            (0..2).for_each(|_| dialled.receiver.recycle(TX, vec![0xee; 50_000]));
            split(&stream, longest, seed).for_each(|piece| dialled.stream(piece));
            dialled.receiver.abort();
            dialled.settle();
            (brief(dialled.events), dialled.completions)
        });
        assert!(copied == placed, "seed {seed}: {} and {}", copied.0, placed.0);
    }
}
