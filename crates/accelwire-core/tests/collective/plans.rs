//! Every rank's plan, run in memory against a plain model.

use accelwire_core::ompi::collective::{
    Action, Call, Caller, Component, Config, Error, Kind, Op, Plan, Release,
};
use accelwire_core::ompi::{Rank, Tag};
use accelwire_testkit::ompi::collective::{Case, KINDS};
use accelwire_testkit::recording;

fn with(component: Component, release: Release) -> Config {
    let mut config = Config::default();
    (config.component, config.release) = (component, release);
    config
}

fn basic() -> Config {
    with(Component::Basic, Release::new(4, 1, Some(4)))
}

fn plan(call: Call<'_>, (rank, size): (u32, u32), count: usize, width: usize) -> Plan {
    Plan::new(call, Caller::new(Rank(rank), size, count, width), &Config::default()).unwrap()
}

/// The destination, tag and length of each send.
fn sends(plan: &Plan) -> Vec<(u32, i32, usize)> {
    let send = |action: &Action| match *action {
        Action::Send { peer, tag, from } => Some((peer.0, tag.0, from.len)),
        _ => None,
    };
    plan.actions().iter().filter_map(send).collect()
}

/// Whether the ranks together may send a message for each pair of them.
fn is_quadratic(kind: Kind) -> bool {
    matches!(kind, Kind::Allgather | Kind::Allgatherv | Kind::Alltoall | Kind::Alltoallv)
}

#[test]
fn every_size_of_job_up_to_300_agrees_with_the_model() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in 1..=300 {
        for kind in KINDS {
            // Large jobs take turns at the calls that are slow to run.
            if is_quadratic(kind) && size > 40 && rng.u8(..100) > 0 {
                continue;
            }
            let cuts_values = matches!(kind, Kind::Bcast | Kind::Allreduce) && size <= 70;
            let count = rng.usize(1..=if cuts_values { 2 * size } else { 3 });
            let config = if rng.u8(..4) == 0 { basic() } else { Config::default() };
            let case = Case::new(kind, size, count, rng.u64(..));
            case.check_plans(1 << rng.u8(..19), false, &config);
        }
    }
}

#[test]
fn every_choice_up_to_300_ranks_agrees_with_the_model() {
    let table = String::from_utf8(recording("ompi/tuned-choices.tsv")).unwrap();
    let mut rng = fastrand::Rng::with_seed(2);
    for row in table.lines().skip(1) {
        let [call, ranks, bytes, _] = row.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        let kind =
            KINDS.into_iter().find(|kind| format!("{kind:?}").to_lowercase() == call).unwrap();
        let (ranks, bytes): (usize, usize) = (ranks.parse().unwrap(), bytes.parse().unwrap());
        // A power of two, an odd number, and an even one that is no power of two.
        let sizes = if is_quadratic(kind) && ranks > 64 { ranks + 2.. } else { ranks.. };
        for size in sizes.take_while(|&size| size <= (ranks + 2).min(300)) {
            // Most algorithms that cut the values give way to another if there are too few.
            let cuts_values = matches!(kind, Kind::Bcast | Kind::Reduce | Kind::Allreduce);
            let counts = if cuts_values { vec![1, 2, size + 1] } else { vec![2] };
            for count in counts {
                let usual_count = if kind == Kind::Allgatherv { 1 } else { count };
                let width = (bytes + bytes / 4).div_ceil(usual_count).max(1);
                let case = Case::new(kind, size, count, rng.u64(..));
                case.check_plans(width, false, &Config::default());
            }
        }
    }
}

#[test]
fn small_jobs_agree_with_the_model_with_either_component_and_with_han() {
    let mut rng = fastrand::Rng::with_seed(3);
    let old = with(Component::Tuned, Release::new(4, 1, Some(6)));
    for size in 1..=19 {
        for kind in KINDS {
            for config in [&Config::default(), &old, &basic()] {
                for count in [0, 1, rng.usize(2..=size + 2)] {
                    let case = Case::new(kind, size, count, rng.u64(..));
                    case.check_plans(1 << rng.u8(..3), rng.bool(), config);
                }
            }
        }
    }
}

#[test]
fn a_bcast_in_blocks_reaches_the_ranks_that_have_no_partner() {
    for size in 16..32 {
        for count in [size, size + 1, 2 * size - 1, 3 * size + 2] {
            Case::new(Kind::Bcast, size, count, 4).check_plans(1 << 20, false, &Config::default());
        }
    }
}

#[test]
fn a_call_made_of_others_uses_their_tags() {
    let sum = Call::Allreduce { op: Op::Sum };
    assert_eq!(sends(&plan(sum, (1, 4), 1, 8192)), [(0, -21, 8192)]);
    assert_eq!(
        sends(&plan(sum, (0, 4), 1, 8192)),
        [(1, -17, 8192), (2, -17, 8192), (3, -17, 8192)]
    );
    let uneven = Call::Allgatherv { counts: &[1, 2, 0] };
    assert_eq!(sends(&plan(uneven, (1, 3), 2, 1)), [(0, -20, 2), (2, -17, 3)]);
}

#[test]
fn an_invited_rank_follows_its_share_with_an_empty_message() {
    let gather = Call::Gather { root: Rank(0) };
    assert_eq!(sends(&plan(gather, (0, 2), 1, 1)), [(1, -19, 0)]);
    assert_eq!(sends(&plan(gather, (1, 2), 1, 1)), [(0, -19, 1), (0, -19, 0)]);
}

#[test]
fn han_counts_the_ranks_on_each_host_before_the_call() {
    let mut caller = Caller::new(Rank(0), 2, 0, 1);
    caller.han_pending = true;
    let barrier = Plan::new(Call::Barrier, caller, &Config::default()).unwrap();
    assert!(barrier.checks_han());
    assert_eq!(sends(&barrier), [(1, -12, 4), (1, -16, 0)]);
    caller.count = 2;
    assert!(!Plan::new(Call::Alltoall, caller, &Config::default()).unwrap().checks_han());
}

#[test]
fn whether_an_alltoallv_sends_an_empty_share_depends_on_the_release() {
    let sends_empty = |size: usize, release| {
        let counts = vec![0; size];
        let call = Call::Alltoallv { send_counts: &counts, receive_counts: &counts };
        let caller = Caller::new(Rank(0), size as u32, 0, 1);
        Plan::new(call, caller, &with(Component::Tuned, release))
            .map(|plan| !sends(&plan).is_empty())
    };
    for ((major, minor, patch), pairwise, linear) in [
        ((4, 1, 5), true, true),
        ((4, 1, 6), true, false),
        ((5, 0, 2), true, false),
        ((5, 0, 3), false, false),
    ] {
        let release = Release::new(major, minor, Some(patch));
        assert_eq!((sends_empty(3, release), sends_empty(4, release)), (Ok(pairwise), Ok(linear)));
    }
    assert_eq!(sends_empty(3, Release::new(4, 1, None)), Ok(true));
    assert_eq!(sends_empty(4, Release::new(4, 1, None)), Err(Error::UnknownRelease));
}

#[test]
fn bad_arguments_are_refused_with_their_numbers() {
    let refusal = |call, count| {
        let caller = Caller::new(Rank(0), 3, count, 8);
        Plan::new(call, caller, &Config::default()).unwrap_err().to_string()
    };
    assert!(refusal(Call::Bcast { root: Rank(3) }, 1).contains("no rank 3 in a communicator of 3"));
    assert!(refusal(Call::Allgatherv { counts: &[1, 1] }, 1).contains("2 counts were given for 3"));
    assert!(refusal(Call::Allgatherv { counts: &[2, 1, 1] }, 1).contains("1 values were given"));
    assert!(refusal(Call::Alltoall, 4).contains("4 values were given"));
    assert!(refusal(Call::Allgatherv { counts: &[1, usize::MAX, 1] }, 1).contains("too large"));
    assert!(refusal(Call::Allgather, usize::MAX / 8).contains("too large"));
}

#[test]
fn tags_and_kinds_name_each_other() {
    for kind in KINDS {
        assert_eq!(kind.tag().and_then(Kind::of_tag), Some(kind));
    }
    assert_eq!(Kind::of_tag(Tag(-16)).unwrap().to_string(), "MPI_Barrier");
    assert_eq!(Kind::of_tag(Tag(-27)), Some(Kind::NonBlocking));
    assert_eq!([0, -9, i32::MAX].map(|tag| Kind::of_tag(Tag(tag))), [None; 3]);
}
