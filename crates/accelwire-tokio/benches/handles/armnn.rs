//! A profiler takes the packets of a real recording, with one write for each, as Arm NN sends them.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use accelwire_core::armnn::host::{Event, Host};
use accelwire_core::armnn::wire::{ByteOrder, Kind, Message};
use accelwire_testkit::armnn::{device_stream, packets, stream_of};
use accelwire_testkit::ratio::seconds;

use crate::{TARGET, block_on, both, compare};

const PACKETS: usize = 50_000;

pub fn run() {
    let tokio = |socket| {
        block_on(async {
            let profiler = accelwire_tokio::armnn::Profiler::new(socket, host()).unwrap();
            let mut count = 0;
            while let Some(event) = profiler.next_event().await.unwrap() {
                count += usize::from(matches!(event, Event::Timeline { .. }));
            }
            count
        })
    };
    let blocking = |socket| {
        let mut profiler = accelwire_socket::armnn::Profiler::new(socket, host());
        let events = std::iter::from_fn(|| profiler.next_event(None).unwrap());
        events.filter(|event| matches!(event, Event::Timeline { .. })).count()
    };
    compare("Arm NN packets", "k/s", TARGET, || rate(tokio), || rate(blocking));
}

fn host() -> Host {
    Host::new(Default::default())
}

fn rate(profile: impl Fn(UnixStream) -> usize) -> f64 {
    let (mut application, socket) = UnixStream::pair().unwrap();
    let stream = device_stream("basic");
    let timeline = packets(&stream, ByteOrder::Little).filter(|p| p.kind == Kind::TIMELINE);
    let timeline = Vec::from_iter(timeline.map(|p| stream_of(&[Message::Timeline(p.body.into())])));
    let run = move || {
        application.write_all(&stream).unwrap();
        // The last three packets are one inference.
        for packet in timeline[timeline.len() - 3..].iter().cycle().take(PACKETS) {
            application.write_all(packet).unwrap();
        }
        application.shutdown(Shutdown::Write).unwrap();
        _ = io::copy(&mut application, &mut io::sink());
    };
    both(run, || PACKETS as f64 / 1e3 / seconds(|| assert!(profile(socket) >= PACKETS)))
}
