//! No arguments make a plan panic or reach outside its areas, and valid ones agree with the model.

#![no_main]

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{
    Action, Call, Caller, Component, Config, Form, Han, Op, Plan,
};
use accelwire_testkit::ompi::collective::{Case, KINDS, hans};

#[derive(arbitrary::Arbitrary, Debug)]
struct Input {
    kind: u8,
    size: u8,
    count: u8,
    width_log: u8,
    seed: u64,
    form: u8,
    /// Under `han`, the calls that come first.
    earlier_kinds: [Option<u8>; 2],
    config: Config,
    caller: Caller,
    root: u16,
    share: usize,
    counts: [Vec<usize>; 2],
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    any_arguments(&input);
    let Input { kind, size, count, width_log, seed, form, earlier_kinds, mut config, .. } = input;
    config.refusal = None;
    config.release.patch.get_or_insert(0);
    let width = 1 << (width_log % 21);
    let size = usize::from(size % 70) + 1;
    let mut hans = hans(&hosts(&config, size));
    if !hans.is_empty() {
        config.component = Component::Tuned;
    }
    for kind in earlier_kinds.into_iter().flatten().chain([kind]) {
        let case =
            Case::new(KINDS[usize::from(kind) % KINDS.len()], size, (count % 80).into(), seed);
        case.varied(form).check_plans(width, &mut hans, &config);
    }
});

/// The input's hosts, repeated as often as it takes.
fn hosts(config: &Config, size: usize) -> Vec<u32> {
    config.hosts.iter().cycle().take(if config.han { size } else { 0 }).copied().collect()
}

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
        Call::Scan { op: Op::Sum },
        Call::Exscan { op: Op::Sum },
        Call::ReduceScatter { counts, op: Op::Sum },
        Call::ReduceScatterBlock { op: Op::Sum },
    ];
    let mut caller = input.caller;
    // Plans grow with the job, and no choice changes beyond 4,096 ranks.
    caller.size %= 5000;
    let mut form = Form::from(calls[usize::from(input.kind) % calls.len()]);
    (form.is_non_blocking, form.is_in_place) = (input.form & 1 != 0, input.form & 2 != 0);
    let han = Han::new(&hosts(&input.config, caller.size as usize), caller.rank);
    if han.is_some() || form.is_non_blocking {
        // These also grow with the message, which they cut into pieces.
        (caller.count, caller.element_size) = (caller.count % 5000, caller.element_size % 70_000);
    }
    let Ok(plan) = (match han {
        Some(mut han) => han.plan(form, caller, &input.config),
        None => Plan::new(form, caller, &input.config),
    }) else {
        return;
    };
    for action in plan.actions() {
        let regions = match *action {
            Action::Send { peer, from: region, .. }
            | Action::Receive { peer, into: region, .. } => {
                assert!(peer.0 < caller.size && peer != caller.rank);
                [region; 2]
            }
            Action::Copy { from, into } | Action::Combine { from, into, .. } => [from, into],
            Action::Store { into, .. } => [into; 2],
            Action::Wait | Action::TakeTag { .. } | Action::Agree { .. } => continue,
        };
        assert_eq!(regions[0].len, regions[1].len);
        assert!(regions.iter().all(|region| region.range().end <= plan.area_len(region.area)));
    }
}
