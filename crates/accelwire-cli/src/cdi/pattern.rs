//! The test payloads.

use accelwire_core::cdi::wire::Metadata;

const PERIOD: usize = 251;

/// Payload `n`, built in `buf`: its `user_data` is `n`, and byte `i` is `(i + n) mod 251`.
pub fn payload(n: u64, size: usize, mut buf: Vec<u8>) -> (Metadata, Vec<u8>) {
    let first = (n % PERIOD as u64) as usize;
    buf.clear();
    buf.reserve_exact(size);
    buf.extend((0..size.min(PERIOD)).map(|i| ((first + i) % PERIOD) as u8));
    while buf.len() < size {
        buf.extend_from_within(..buf.len().min(size - buf.len()));
    }
    // An SDK receiver counts a payload as late if it takes longer than it says it may.
    (Metadata { user_data: n, max_latency_us: 1_000_000, ..Metadata::default() }, buf)
}
