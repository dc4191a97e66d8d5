//! Any facts, in any order, give a fence set the verdicts of a simple model.

#![no_main]

#[path = "../../crates/accelwire-core/tests/fence/model.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|script: &[u8]| model::check(script));
