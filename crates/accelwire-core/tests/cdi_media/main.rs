//! CDI's baseline formats, ancillary packets and pacing.

mod conversions;
mod playout;
mod recorder;
mod rules;
mod vectors;

use accelwire_core::cdi::media::{Error, Format};
use accelwire_core::cdi::wire::AvmConfig;

fn decode(uri: &str, text: &str) -> Result<Format, Error> {
    Format::decode(&AvmConfig { uri: uri.into(), data: text.into() })
}

/// The key that an error names.
fn key_of(error: Error) -> &'static str {
    match error {
        Error::Missing { key, .. } | Error::Invalid { key, .. } => key,
        other => panic!("{other:?} names no key"),
    }
}
