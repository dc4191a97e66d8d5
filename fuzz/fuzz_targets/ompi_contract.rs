//! A whole job's program, against a ledger of what was promised and what arrived.

#![no_main]

use accelwire_testkit::ompi::contract::{Simulation, check};

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let mut choices = script.iter().map(|&choice| usize::from(choice));
    let steps = (script.len() / 4).min(1000);
    check(&mut Simulation::default(), steps, |n| choices.next().unwrap_or(0) % n);
});
