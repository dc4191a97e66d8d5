//! Random programs on a virtual clock, against a ledger of what was promised and what arrived.

use accelwire_testkit::ompi::contract::{Simulation, check};

#[test]
fn no_program_loses_a_message_hangs_or_gets_a_wrong_value() {
    run_programs(|_| Simulation::default());
}

#[test]
fn nor_in_shared_memory_with_or_without_a_rank_on_tcp() {
    run_programs(|seed| Simulation::in_shared_memory(2 + (seed % 2) as usize, seed % 3 > 0));
}

fn run_programs(new_job: impl Fn(u64) -> Simulation) {
    let seeds = std::env::var("MODEL_SEEDS").map_or(300, |count| count.parse().unwrap());
    let run = |seed: u64| {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        check(&mut new_job(seed), 40 << (seed % 5), |n| rng.usize(..n))
    };
    let received: usize = (0..seeds).map(run).sum();
    assert!(received as u64 > 10 * seeds, "{received}");
}
