//! Every CDI decoder: no panic, and what decodes encodes to something that decodes the same.

#![no_main]

use accelwire_core::cdi::wire::{self, Avm, Datagram, Frame, Layout, Packet};
use accelwire_testkit::cdi::script::{encoded, mend_checksum};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for bytes in [data, &mend_checksum(data)] {
        if let Ok(datagram) = Datagram::decode(bytes) {
            let again = encoded(&datagram);
            assert_eq!((again.len(), Datagram::decode(&again)), (data.len(), Ok(datagram)));
        }
    }
    for layout in [Layout::V1, Layout::V2] {
        if let Ok(packet) = Packet::decode(data, layout) {
            let mut again = Vec::new();
            packet.encode(layout, &mut again).unwrap();
            assert_eq!(again, data);
        }
    }
    if let Ok(avm) = Avm::decode(data) {
        let mut again = Vec::new();
        avm.encode(&mut again).unwrap();
        assert_eq!(Avm::decode(&again), Ok(avm));
    }
    let length = Frame::length(data, 8961).ok().flatten();
    assert!(length.is_none_or(|length| length <= 8961 + 24));
    if let Ok(frame) = Frame::decode(length.and_then(|length| data.get(..length)).unwrap_or(data)) {
        let mut again = Vec::new();
        frame.encode(&mut again);
        assert_eq!(Frame::decode(&again), Ok(frame));
    }
    wire::is_probe(data);
});
