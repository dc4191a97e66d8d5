//! Random programs against a ledger of what was promised and what arrived.

use accelwire_testkit::cdi::model;

/// Set `CDI_PROGRAMS` for a longer run.
#[test]
fn every_program_keeps_the_contract() {
    let count = std::env::var("CDI_PROGRAMS").map_or(150, |count| count.parse().unwrap());
    let mut delivered = 0;
    for seed in 0..count {
        let mut program = [0; 97];
        fastrand::Rng::with_seed(seed).fill(&mut program);
        let result = std::panic::catch_unwind(|| model::run(&program));
        delivered += result.unwrap_or_else(|_| panic!("seed {seed} failed")) as u64;
    }
    assert!(delivered > 5 * count, "only {delivered} payloads were delivered");
}
