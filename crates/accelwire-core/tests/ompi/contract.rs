//! Random programs on a virtual clock, against a ledger of what was promised and what arrived.

use accelwire_testkit::ompi::contract::{Simulation, check};

#[test]
fn no_program_loses_a_message_hangs_or_gets_a_wrong_value() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(300, |count| count.parse().unwrap());
    let run = |seed: u64| {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        check(&mut Simulation::default(), 40 << (seed % 5), |n| rng.usize(..n))
    };
    let received: usize = (0..seeds).map(run).sum();
    assert!(received as u64 > 10 * seeds, "{received}");
}
