//! No arguments make a plan panic or reach outside its areas, and valid ones agree with the model.

#![no_main]

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Action, Call, Caller, Config, Op, Plan};
use accelwire_testkit::ompi::collective::{Case, KINDS};

#[derive(arbitrary::Arbitrary, Debug)]
struct Input {
    kind: u8,
    size: u8,
    count: u8,
    width_log: u8,
    seed: u64,
    config: Config,
    caller: Caller,
    root: u16,
    share: usize,
    counts: [Vec<usize>; 2],
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    any_arguments(&input);
    let Input { kind, size, count, width_log, seed, mut config, caller, .. } = input;
    config.refusal = None;
    config.release.patch.get_or_insert(0);
    let width = 1 << (width_log % 21);
    let kind = KINDS[usize::from(kind) % KINDS.len()];
    let case = Case::new(kind, usize::from(size % 70) + 1, usize::from(count % 80), seed);
    case.check_plans(width, caller.han_pending && width <= 4, &config);
});

fn any_arguments(input: &Input) {
    let (root, count, [counts, receive_counts]) =
        (Rank(input.root.into()), input.share, &input.counts);
    let calls = [
        Call::Barrier,
        Call::Bcast { root },
        Call::Reduce { op: Op::Sum, root },
        Call::Allreduce { op: Op::Sum },
        Call::Gather { root },
        Call::Gatherv { counts, root },
        Call::Scatter { count, root },
        Call::Scatterv { counts, count, root },
        Call::Allgather,
        Call::Allgatherv { counts },
        Call::Alltoall,
        Call::Alltoallv { send_counts: counts, receive_counts },
    ];
    let mut caller = input.caller;
    // Plans grow with the job, and no choice changes beyond 4,096 ranks.
    caller.size %= 5000;
    let call = calls[usize::from(input.kind) % calls.len()];
    let Ok(plan) = Plan::new(call, caller, &input.config) else { return };
    for action in plan.actions() {
        let regions = match *action {
            Action::Send { peer, from: region, .. }
            | Action::Receive { peer, into: region, .. } => {
                assert!(peer.0 < caller.size && peer != caller.rank);
                [region; 2]
            }
            Action::Copy { from, into } | Action::Combine { from, into, .. } => [from, into],
            Action::Store { into, .. } => [into; 2],
            Action::Wait => continue,
        };
        assert_eq!(regions[0].len, regions[1].len);
        assert!(regions.iter().all(|region| region.range().end <= plan.area_len(region.area)));
    }
}
