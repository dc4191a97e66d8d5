//! Both endpoints. With an even first byte, the rest is a stream for a connected receiver, and any
//! split of it has to give the same events. With an odd one, the rest is a series of records that
//! meddle with a connected pair, which has to give every buffer back and to recover.

#![no_main]

use std::time::Duration;

use accelwire_core::cdi::endpoint::{Channel, Config, Event};
use accelwire_core::cdi::wire::Version;
use accelwire_testkit::cdi::network::{Network, Side};
use accelwire_testkit::cdi::script::{Dialled, framed, mend_checksum, records};
use accelwire_testkit::cdi::{pattern, short_probe, tagged};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&mode, rest)) = data.split_first() else { return };
    // The real probe is a megabyte, and would take nearly all of the time.
    let mut config = short_probe();
    config.probe.probe_count = 1;
    (config.payload.max_payload_bytes, config.payload.max_buffered_bytes) = (30_000, 40_000);
    if mode & 2 != 0 {
        config.probe.version = Version::new(1, 0, 0);
    }
    if mode & 1 == 0 {
        let longest = usize::from(mode >> 2) + 1;
        assert_eq!(receive(&config, rest, usize::MAX), receive(&config, rest, longest));
    } else {
        meddle(config, rest);
    }
});

fn receive(config: &Config, stream: &[u8], longest: usize) -> (Vec<Event>, Vec<u8>) {
    let mut dialled = Dialled::new(config.clone(), config.probe.version);
    dialled.vectored = longest < usize::MAX;
    dialled.stream(&framed([[]]));
    dialled.completions.clear();
    accelwire_testkit::split(stream, longest, 1).for_each(|piece| dialled.stream(piece));
    // Which completions still wait for a write depends on the split.
    dialled.completions.extend(dialled.receiver.write_buf(Channel::Link(dialled.link)));
    // Completions that were not yet written are lost with a link that breaks.
    if dialled.receiver.peers().all(|(_, state)| !state.is_up()) {
        dialled.completions.clear();
    }
    dialled.receiver.abort();
    assert_eq!(dialled.settle(), None);
    (dialled.events, dialled.completions)
}

fn meddle(config: Config, data: &[u8]) {
    let mut network = Network::new(config, 0);
    network.start(Side::Rx);
    network.start(Side::Tx);
    network.run(Duration::from_millis(10));
    let mut sends = 0;
    for (action, bytes) in records(data).take(16) {
        let side = if action & 8 == 0 { Side::Rx } else { Side::Tx };
        match action % 8 {
            0 => network.inject_datagram(side, mend_checksum(bytes)),
            1 => network.inject_stream(side, bytes.to_vec()),
            2 => network.inject_stream(side, framed([bytes])),
            3 if side == Side::Rx => network.start(Side::Rx),
            3 => network
                .rx
                .as_mut()
                .unwrap()
                .shutdown(Duration::from_millis(u64::from(action >> 4) * 50)),
            4 => network.faults.loss = f64::from(action >> 4) / 16.0,
            5 => network.run(Duration::from_millis(u64::from(action >> 4) * 500)),
            _ => {
                network
                    .tx
                    .as_mut()
                    .unwrap()
                    .send(tagged(sends), pattern(sends, bytes.len().min(128) * 300));
                sends += 1;
            }
        }
        network.run(Duration::from_micros(150));
    }
    network.faults.loss = 0.0;
    network.run(Duration::from_secs(1));
    if network.rx.as_ref().unwrap().is_closed() {
        network.start(Side::Rx);
    }
    let has_recovered = |it: &Network| it.is_agreed() && it.tx.as_ref().unwrap().pending() == 0;
    assert!(network.run_until(Duration::from_secs(45), has_recovered).is_some());

    network.tx.as_mut().unwrap().abort();
    network.run(Duration::ZERO);
    let returned = network.events.iter().filter_map(|(.., event)| match event {
        Event::Sent { id, .. } => Some(id.0),
        _ => None,
    });
    assert!(returned.eq(0..sends));
}
