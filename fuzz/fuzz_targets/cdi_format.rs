//! CDI's baseline formats: no panic, and what is written reads back the same.

#![no_main]

use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::wire::AvmConfig;
use arbitrary::{Arbitrary, Unstructured};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for kind in ["video", "audio", "ancillary-data", "other"] {
        let uri = format!("https://cdi.elemental.com/specs/baseline-{kind}");
        let Ok(format) = Format::decode(&AvmConfig { uri, data: data.to_vec() }) else { continue };
        let _ = format.check_size(data.len());
        if let Ok(config) = format.encode() {
            assert_eq!(Format::decode(&config), Ok(format));
        }
    }
    if let Ok(format) = Format::arbitrary(&mut Unstructured::new(data)) {
        let _ = format.check_size(data.len());
        if let (Ok(config), false) = (format.encode(), matches!(format, Format::Custom(_))) {
            assert_eq!(Format::decode(&config).unwrap().encode(), Ok(config));
        }
    }
});
