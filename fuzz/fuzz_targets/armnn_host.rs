//! The host, the timeline and the summary: any split gives the same events, any limits hold, and
//! nothing differs from itself.

#![no_main]

use accelwire_core::armnn::compare::{Comparison, Verdict};
use accelwire_core::armnn::summary::Summarizer;
use accelwire_core::armnn::wire::{ByteOrder, Message};
use accelwire_core::armnn::{host, timeline};
use accelwire_testkit::armnn::{join, run_host};
use accelwire_testkit::split;
use arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // Good metadata comes first, so that every input gets past the handshake.
    let order = if data.get(8) == Some(&0x45) { ByteOrder::Big } else { ByteOrder::Little };
    let mut stream = Vec::new();
    Message::Metadata(Default::default()).encode(order, &mut stream).unwrap();
    stream.extend(data);

    let mut config = host::Config::default();
    config.framing.buffer_bytes = 1024;
    let whole = run_host(config.clone(), [&stream[..]]);
    assert_eq!(run_host(config, split(&stream, 100, data.len() as u64)), whole);
    assert_eq!(whole.stats.bytes + whole.stats.dropped_bytes, stream.len() as u64);

    let mut tight = timeline::Config::default();
    (tight.max_described, tight.max_loose_workloads) = (3, 2);
    (tight.max_open_inferences, tight.max_open_records) = (1, 3);
    let any = Unstructured::new(&data[data.len().saturating_sub(40)..]).arbitrary().unwrap();
    for config in [timeline::Config::default(), tight, any] {
        let limit = config.max_open_records;
        let (inferences, stats) = join(config, &whole.events);
        assert_eq!(stats.inferences, inferences.len() as u64);
        assert!(inferences.iter().all(|inference| inference.workloads.len() <= limit));

        let mut summarizer = Summarizer::default();
        inferences.iter().for_each(|inference| summarizer.add(inference));
        let summary = summarizer.finish();
        assert_eq!((summary.inferences, summary.unfinished), (stats.inferences, stats.unfinished));
        let networks = Comparison::new(&summary, &summary, &Default::default()).networks;
        for change in networks.iter().flat_map(|network| &network.layers) {
            assert!(!matches!(change.verdict, Verdict::Slower | Verdict::Faster));
        }
    }
});
