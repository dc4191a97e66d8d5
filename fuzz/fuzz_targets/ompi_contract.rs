//! A whole job's program, against a ledger of what was promised and what arrived.

#![no_main]

use accelwire_testkit::ompi::contract::{Simulation, check};

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let mut choices = script.iter().map(|&choice| usize::from(choice));
    let steps = (script.len() / 4).min(1000);
    // The bytes that fill no step choose the transport.
    let mut job = match script.len() % 4 {
        0 | 1 => Simulation::default(),
        count => Simulation::in_shared_memory(count, !steps.is_multiple_of(3)),
    };
    check(&mut job, steps, |n| choices.next().unwrap_or(0) % n);
});
