//! The observer on the byte streams of real jobs.

use std::collections::HashMap;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Config, Observer, Side};
use accelwire_testkit::capture::{self, Log};
use accelwire_testkit::split;

/// These recordings have no segment repeated or out of order, so they need no reassembly.
const IN_ORDER: [&str; 8] = [
    "v41-comms",
    "v41-eager",
    "v41-frags",
    "v41-links-equal",
    "v50-collectives-ipv6",
    "v50-excid",
    "v50-links-reordered",
    "v50-matching",
];

fn observe(name: &str, longest: usize) -> Log {
    let (mut observer, mut log) = (Observer::new(Config::default()), Log::default());
    let mut links = HashMap::new();
    for packet in capture::packets(name) {
        let ends = (packet.from.min(packet.to), packet.from.max(packet.to));
        let link = *links.entry(ends).or_insert_with(|| observer.open());
        let from = if packet.from < packet.to { Side::A } else { Side::B };
        for piece in split(&packet.payload, longest, packet.time) {
            observer.feed(link, from, Time(packet.time), piece, |event| log.note(event)).unwrap();
        }
    }
    links.into_values().for_each(|link| observer.close(link, |event| log.note(event)));
    assert_eq!(observer.stats().messages, observer.stats().sends);
    log
}

#[test]
fn real_streams_give_their_listed_messages_however_they_are_split() {
    for name in IN_ORDER {
        let whole = observe(name, 1 << 20);
        assert_eq!(whole.sent(), capture::listed(name), "{name}");
        assert!(observe(name, 100) == whole, "{name}");
    }
    assert!(observe("v41-comms", 1) == observe("v41-comms", 1 << 20));
}
