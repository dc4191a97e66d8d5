//! The matcher agrees with two plain lists.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| accelwire_testkit::ompi::check_matcher(script));
