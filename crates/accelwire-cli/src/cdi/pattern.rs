//! The test payloads.

use accelwire_core::cdi::wire::Metadata;

const PERIOD: usize = 251;

/// Payload `n`, built in `buffer`: its `user_data` is `n`, and byte `i` is `(i + n) mod 251`.
pub fn payload(n: u64, size: usize, mut buffer: Vec<u8>) -> (Metadata, Vec<u8>) {
    let first = (n % PERIOD as u64) as usize;
    buffer.clear();
    buffer.reserve_exact(size);
    buffer.extend((0..size.min(PERIOD)).map(|i| ((first + i) % PERIOD) as u8));
    while buffer.len() < size {
        buffer.extend_from_within(..buffer.len().min(size - buffer.len()));
    }
    // An SDK receiver counts a payload as late if it takes longer than it says it may.
    (Metadata { user_data: n, max_latency_us: 1_000_000, ..Metadata::default() }, buffer)
}
