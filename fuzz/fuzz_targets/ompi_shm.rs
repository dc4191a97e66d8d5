//! Three ranks talk through shared memory while anything scribbles on it.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| accelwire_testkit::ompi::check_shared_memory(script));
