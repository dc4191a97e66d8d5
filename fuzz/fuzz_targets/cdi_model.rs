//! Any program of sends, pauses, closes, crashes and waits keeps CDI's contract.

#![no_main]

libfuzzer_sys::fuzz_target!(|program: &[u8]| {
    accelwire_testkit::cdi::model::run(program);
});
