//! Every Arm NN body format: no panic, and what decodes survives a round trip.

#![no_main]

use accelwire_core::armnn::wire::{ByteOrder, Header, Message, Packet, Records, ThreadIdSize};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((header, body)) = data.split_first_chunk() else { return };
    for order in [ByteOrder::Little, ByteOrder::Big] {
        let Ok(Header { kind, .. }) = Header::decode(header, order) else { continue };
        if let Ok(message) = Message::decode(Packet { kind, body }, order) {
            let mut bytes = Vec::new();
            message.encode(order, &mut bytes).unwrap();
            let again = Message::decode(Packet { kind, body: &bytes[Header::SIZE..] }, order);
            assert_eq!(again, Ok(message));
        }
        for size in [ThreadIdSize::Four, ThreadIdSize::Eight] {
            let records = || Records::new(body, order, size).flatten();
            let mut bytes = Vec::new();
            records().for_each(|record| record.encode(order, size, &mut bytes).unwrap());
            assert!(Records::new(&bytes, order, size).eq(records().map(Ok)));
        }
    }
});
