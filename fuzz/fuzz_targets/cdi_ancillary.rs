//! CDI's ancillary payloads: no panic, and packing again changes nothing but the error flags.

#![no_main]

use accelwire_core::cdi::media::AncillaryPayload;
use arbitrary::{Arbitrary, Unstructured};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(payload) = AncillaryPayload::decode(data) {
        assert_eq!(repack(payload), Some(data.len()));
    }
    if let Ok(payload) = AncillaryPayload::arbitrary(&mut Unstructured::new(data)) {
        repack(payload);
    }
});

/// Gives the packed size, unless the payload is refused.
fn repack(mut payload: AncillaryPayload) -> Option<usize> {
    let mut bytes = Vec::new();
    payload.encode(&mut bytes).ok()?;
    for packet in &mut payload.packets {
        (packet.parity_error, packet.checksum_error) = (false, false);
    }
    assert_eq!(AncillaryPayload::decode(&bytes), Ok(payload));
    Some(bytes.len())
}
