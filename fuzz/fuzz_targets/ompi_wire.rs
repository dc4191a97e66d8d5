//! No Open MPI decoder or encoder panics, and what decodes survives a round trip.

#![no_main]

use accelwire_core::ompi::wire::modex::{Address, Release};
use accelwire_core::ompi::wire::{ByteOrder, ob1, ptl};
use arbitrary::Unstructured;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = values(&mut Unstructured::new(bytes));
    Release::of_namespace(&String::from_utf8_lossy(bytes));
    for order in [ByteOrder::Little, ByteOrder::Big] {
        if let Ok(Some(hello)) = ob1::Hello::decode(bytes, order) {
            let again = encoded(|out| hello.encode(order, out));
            assert_eq!(ob1::Hello::decode(&again, order), Ok(Some(hello)));
        }
        if let Some(hello) = ptl::Hello::decode(bytes, order) {
            assert_eq!(encoded(|out| hello.encode(order, out)), bytes[..ptl::Hello::LEN]);
        }
        if let Ok(Some(header)) = ptl::Header::decode(bytes, order) {
            let again = encoded(|out| header.encode(order, out));
            assert_eq!(ptl::Header::decode(&again, order), Ok(Some(header)));
        }
        for release in [Release::V4_1, Release::V5_0] {
            let all = Address::decode_all(bytes, release, order).unwrap_or_default();
            let again = encoded(|out| all.iter().for_each(|one| one.encode(release, order, out)));
            assert_eq!(Address::decode_all(&again, release, order), Ok(all));
        }
        for padded in [false, true] {
            ob1_frames(bytes, ob1::Layout { byte_order: order, padded });
        }
    }
});

/// Starts from values, which reaches the rare headers sooner than bytes do.
fn values(input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let (layout, frame): (ob1::Layout, ob1::Frame) = input.arbitrary()?;
    ob1_frames(&encoded(|out| frame.encode(layout, out)), layout);

    let (order, header): (ByteOrder, ptl::Header) = input.arbitrary()?;
    // A header whose lengths contradict each other is refused.
    if let Ok(decoded) = ptl::Header::decode(&encoded(|out| header.encode(order, out)), order) {
        assert_eq!(decoded, Some(header));
    }
    let (release, address): (Release, Address) = input.arbitrary()?;
    let record = encoded(|out| address.encode(release, order, out));
    let decoded = Address::decode_all(&record, release, order).unwrap()[0].socket;
    assert_eq!((decoded.ip(), decoded.port()), (address.socket.ip(), address.socket.port()));
    Ok(())
}

fn ob1_frames(mut bytes: &[u8], layout: ob1::Layout) {
    while let Ok(decoded) = ob1::Frame::decode(bytes, layout) {
        let Some((frame, used)) = decoded else {
            return assert!(bytes.len() < ob1::Frame::MAX_LEN);
        };
        assert_eq!(ob1::Frame::decode(&bytes[..used - 1], layout), Ok(None));
        let again = encoded(|out| frame.encode(layout, out));
        assert_eq!(ob1::Frame::decode(&again, layout), Ok(Some((frame, used))));
        bytes = bytes[used..].get(frame.payload_len as usize..).unwrap_or_default();
    }
}

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&mut out);
    out
}
