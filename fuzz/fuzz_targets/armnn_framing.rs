//! The framer, under any split, against a reader that has the whole stream.

#![no_main]

use accelwire_core::armnn::framing::{Config, Framer};
use accelwire_core::armnn::wire::ByteOrder;
use accelwire_testkit::armnn::packets;
use accelwire_testkit::{Pieces, split};

const LIMIT: usize = 3000;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for (order, longest) in [(ByteOrder::Little, 9), (ByteOrder::Big, 500)] {
        let mut config = Config::default();
        (config.buffer_bytes, config.max_body_bytes) = (data.len() % 100, LIMIT as u32);
        let mut framer = Framer::new(order, config);
        let mut stream = Pieces::new(split(data, longest, data.len() as u64));
        let mut expected = packets(data, order).take_while(|packet| packet.body.len() <= LIMIT);
        while let Ok(packet) = framer.next_packet() {
            if packet.is_some() {
                assert_eq!(packet, expected.next());
                continue;
            }
            let Some(buffer) = framer.read_buf() else { break };
            assert!(buffer.len() <= LIMIT + 16);
            let n = stream.read(buffer);
            framer.read_done(n);
        }
        assert_eq!(expected.next(), None);
        assert_eq!(framer.is_finished(), framer.stats().bytes == data.len() as u64);
    }
});
