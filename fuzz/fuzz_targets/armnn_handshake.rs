//! The handshake: any split gives the same outcome, and the framer starts at the right byte.

#![no_main]

use accelwire_core::armnn::handshake::{Error, Handshake};
use accelwire_core::armnn::{framing, wire::Metadata};
use accelwire_testkit::{Pieces, split};

fn run(data: &[u8], longest: usize) -> Result<Metadata, Error> {
    let mut config = framing::Config::default();
    config.buffer_bytes = 64;
    let mut handshake = Handshake::new(config);
    let mut stream = Pieces::new(split(data, longest, data.len() as u64));
    loop {
        let n = stream.read(handshake.read_buf().unwrap());
        handshake.read_done(n);
        if let Some((metadata, mut framer)) = handshake.try_finish()? {
            let position = framer.stats().bytes as usize;
            if let Ok(Some(packet)) = framer.next_packet() {
                assert!(data[position + 8..].starts_with(packet.body));
            }
            return Ok(metadata);
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| assert_eq!(run(data, 7), run(data, 1 << 20)));
