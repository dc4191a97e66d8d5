//! The two `connection` machines, with any limits, formats and metadata, over a fabric that delays,
//! reorders and breaks. Every buffer comes back once and in order, and every payload arrives intact.

#![no_main]

use std::time::Duration;

use accelwire_core::cdi::connection::Event;
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::payload;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use accelwire_testkit::cdi::pair::Pair;
use accelwire_testkit::cdi::{BROKEN, pattern, short_probe};
use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
struct Input {
    limits: Option<payload::Config>,
    stale_after: Option<Duration>,
    actions: Vec<Action>,
}

#[derive(Arbitrary, Debug)]
enum Action {
    Send {
        metadata: Metadata,
        size: u16,
    },
    SendOnStream {
        stream: bool,
        size: u16,
    },
    SetFormat {
        stream: bool,
        format: Format,
    },
    /// Delivers one of the messages that are on their way.
    Deliver(u8),
    DeliverAll,
    Wait {
        milliseconds: u16,
    },
    Pause(bool),
    Supply {
        capacity: u16,
    },
    Break,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let mut config = short_probe();
    (config.payload, config.stale_after) = (input.limits.unwrap_or_default(), input.stale_after);
    let mut pair = Pair::connected(config);
    let (mut in_flight, mut link, mut sizes) = (Vec::new(), pair.tx_link, Vec::new());
    for action in input.actions.into_iter().take(32) {
        let mut send = |metadata: Metadata, size: u16| {
            let (user_data, size) = (sizes.len() as u64, usize::from(size % 20_000));
            pair.tx.send(Metadata { user_data, ..metadata }, pattern(user_data, size));
            sizes.push(size);
        };
        match action {
            Action::Send { metadata, size } => send(metadata, size),
            Action::SendOnStream { stream, size } => {
                send(Metadata::for_stream(StreamId(stream.into())), size);
            }
            Action::SetFormat { stream, format } => {
                _ = pair.tx.set_format(StreamId(stream.into()), &format);
            }
            Action::Deliver(_) if in_flight.is_empty() => {}
            Action::Deliver(index) => {
                pair.deliver(&[in_flight.remove(usize::from(index) % in_flight.len())]);
            }
            Action::DeliverAll => pair.deliver(&std::mem::take(&mut in_flight)),
            Action::Wait { milliseconds } => pair.wait(Duration::from_millis(milliseconds.into())),
            Action::Pause(paused) => pair.rx.set_paused(paused),
            Action::Supply { capacity } => pair.rx.supply(Vec::with_capacity(capacity.into())),
            Action::Break => pair.tx.failed(link, BROKEN),
        }
        let messages = pair.take_messages();
        if std::mem::replace(&mut link, pair.tx_link) != pair.tx_link {
            in_flight.clear();
        }
        in_flight.extend(messages);
    }
    pair.tx.abort();
    pair.rx.abort();
    assert_eq!(pair.settle(), None);

    let returned = pair.tx_events.iter().filter_map(|event| match event {
        Event::Sent { id, buf, .. } => Some((id.0 as usize, buf.len())),
        _ => None,
    });
    assert!(returned.eq(sizes.iter().copied().enumerate()));
    for payload in pair.payloads() {
        let n = payload.metadata.user_data;
        assert!(payload.data == pattern(n, sizes[n as usize]));
    }
});
