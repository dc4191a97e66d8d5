//! Every CDI decoder: no panic, and what decodes encodes to something that decodes the same.
//! The input also makes arbitrary values, whose encodings have to decode to what encodes the same.

#![no_main]

use accelwire_core::cdi::wire::{self, Avm, Datagram, Frame, Layout, Packet};
use accelwire_testkit::cdi::script::{encoded, mend_checksum};
use arbitrary::Unstructured;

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
    _ = encode_values(&mut Unstructured::new(data));
});

fn encode_values(input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let mut bytes = Vec::new();
    match input.int_in_range(0..=3)? {
        // Text is cut to its field, and a version or a command may be one that we refuse.
        0 => {
            if let Ok(datagram) = Datagram::decode(&encoded(&input.arbitrary()?)) {
                assert_eq!(Datagram::decode(&encoded(&datagram)), Ok(datagram));
            }
        }
        // The position may disagree with the kind, and then reads as another.
        1 => {
            let (layout, packet): (Layout, Packet<'_>) = input.arbitrary()?;
            if packet.encode(layout, &mut bytes).is_ok()
                && let Ok(decoded) = Packet::decode(&bytes, layout)
            {
                let mut again = Vec::new();
                decoded.encode(layout, &mut again).unwrap();
                assert_eq!(again, bytes);
            }
        }
        2 => {
            let avm: Avm = input.arbitrary()?;
            if avm.encode(&mut bytes).is_ok() {
                assert_eq!(Avm::decode(&bytes), Ok(avm));
            }
        }
        _ => {
            let frame: Frame<'_> = input.arbitrary()?;
            frame.encode(&mut bytes);
            assert_eq!(Frame::decode(&bytes), Ok(frame));
        }
    }
    Ok(())
}
