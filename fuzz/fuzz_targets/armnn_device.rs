//! The device: any split gives the same output, which our host reads without a fault.

#![no_main]

use accelwire_core::Time;
use accelwire_core::armnn::device::{Device, Event, Step};
use accelwire_core::armnn::wire::{Category, Counter, CounterId, Directory, Message};
use accelwire_testkit::armnn::{Chain, join, run_device, run_host, stream_of};
use accelwire_testkit::split;

fn run(data: &[u8], longest: usize) -> (Vec<Event>, Vec<u8>) {
    let counters = vec![Counter::new(CounterId(0), "a", ""), Counter::new(CounterId(4), "b", "")];
    let categories = vec![Category { name: "C".into(), counters }];
    let directory = Directory { categories, ..Directory::default() };
    let mut device = Device::new(Default::default(), directory, Default::default()).unwrap();
    let chain = Chain::load(&mut device, &["in", "x", "out"]);
    let (mut events, mut output) =
        run_device(&mut device, &stream_of(&[Message::Acknowledge]), Time(0));
    let mut now = Time(0);
    for round in data.chunks(128) {
        chain.run(&mut device, now.0);
        device.report_counters(now.0, &[(CounterId(4), 1)]).unwrap();
        now.0 += 7_000_000;
        for piece in split(round, longest, now.0) {
            let (more_events, more_output) = run_device(&mut device, piece, now);
            // Of two selections that arrive together, only the second is sampled.
            events.extend(more_events.into_iter().filter(|event| *event != Event::SampleDue));
            output.extend(more_output);
        }
        match device.poll(now) {
            Step::Wait(deadline) => assert!(deadline.is_none_or(|deadline| deadline > now)),
            // Closing drops what output the same read had caused.
            _ => return (events, Vec::new()),
        }
    }
    (events, output)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (events, output) = run(data, 1 << 20);
    let hosted = run_host(Default::default(), [&output[..]]);
    assert_eq!(hosted.stats.dropped_damaged + hosted.stats.dropped_bytes, 0);
    assert_eq!(join(Default::default(), &hosted.events).1.dropped_incomplete, 0);
    assert!(run(data, 5) == (events, output));
});
