//! The input serves twice. As a capture file, it gives the same events however it is read. As a
//! recipe for cutting, repeating, reordering and dropping a real job's segments, it makes up no
//! message and no stall, and loses none without saying so.

#![no_main]

use std::io::{self, Read};
use std::sync::LazyLock;

use accelwire_capture::{Capture, Config, Flaw};
use accelwire_testkit::capture::{self, FIN, Format, Log, Packet, RST, SYN, Sent};

/// One connection, with eager, synchronous and put flows. The rest of the job is left out.
static JOB: LazyLock<(Vec<Packet>, Vec<Sent>)> = LazyLock::new(|| {
    let mut packets = capture::packets("v41-matching");
    let longest = packets.iter().max_by_key(|packet| packet.payload.len()).unwrap();
    let ends = [longest.from, longest.to];
    packets.retain(|packet| ends.contains(&packet.from) && ends.contains(&packet.to));
    let sent = read(&Format::default().file(&packets)[..], Config::default()).0.sent();
    assert!(sent.len() > 10);
    (packets, sent)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let is_file = data.first().is_some_and(|first| b"\xd4\xa1\x4d\x34\x0a".contains(first));
    if is_file { as_file(data) } else { as_recipe(data) }
});

fn as_file(file: &[u8]) {
    let mut config = Config::default();
    (config.max_reorder_bytes, config.max_record_bytes) = (1000, 1 << 20);
    (config.max_connections, config.max_other_connections) = (4, 3);
    assert!(read(file, config.clone()) == read(Trickle(file), config));
}

fn as_recipe(recipe: &[u8]) {
    let (original, sent) = &*JOB;
    let (mut packets, mut dropped) = (original.clone(), false);
    for &[action, place, amount] in recipe.as_chunks().0.iter().take(40) {
        let at = usize::from(place) * packets.len() / 256;
        // Nothing can place a byte before the handshake, or show that the very end is missing.
        if packets[at].flags & (SYN | FIN | RST) != 0 {
            continue;
        }
        let later = (at + usize::from(amount % 16)).min(packets.len() - 1);
        let longest = (packets[at].payload.len() * usize::from(amount) / 256).max(1);
        let pieces = packets[at].resegment(longest.max(packets[at].payload.len() / 4));
        match action % 4 {
            0 => _ = packets.splice(at..=at, pieces),
            1 => _ = packets.splice(later..later, pieces),
            2 => packets[at..=later].rotate_left(1),
            _ => dropped |= !packets.remove(at).payload.is_empty(),
        }
    }
    let (log, flaws, error) = read(&Format::default().file(&packets)[..], Config::default());
    assert_eq!((&log.stalled[..], error), (&[][..], None));
    if flaws.is_empty() {
        assert_eq!(&log.sent(), sent);
    }
    assert!(dropped || flaws.is_empty(), "{flaws:?}");
    for seen in log.sent() {
        let is_it = |real: &Sent| *real == Sent { destination: real.destination, ..seen };
        assert!(sent.iter().any(is_it), "{seen:?} was never sent");
    }
}

fn read(source: impl Read, config: Config) -> (Log, Vec<Flaw>, Option<String>) {
    let mut log = Log::default();
    let mut capture = match Capture::new(source, config) {
        Ok(capture) => capture,
        Err(error) => return (log, Vec::new(), Some(error.to_string())),
    };
    let error = loop {
        match capture.read(|event| log.note(event)) {
            Ok(true) => {}
            end => break end.err().map(|error| error.to_string()),
        }
    };
    assert_eq!(log.ended(), capture.stats().observer.sends);
    assert!(capture.findings().iter().all(|finding| finding.ranks.len() <= 2));
    (log, capture.flaws(), error)
}

struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let len = buf.len().min(1 + self.0.len() % 61);
        self.0.read(&mut buf[..len])
    }
}
