//! Every rank's plan, run in memory against a plain model.

use accelwire_core::ompi::collective::{
    Action, Call, Caller, Component, Config, Error, Han, Kind, Op, Plan, Release,
};
use accelwire_core::ompi::{Rank, Tag};
use accelwire_testkit::ompi::collective::{Case, KINDS, hans};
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
        Action::Send { peer, tag, from, .. } => Some((peer.0, tag.0, from.len)),
        _ => None,
    };
    plan.actions().iter().filter_map(send).collect()
}

/// Whether the ranks together may send a message for each pair of them.
fn is_quadratic(kind: Kind) -> bool {
    use Kind::{Allgather, Allgatherv, Alltoall, Alltoallv, ReduceScatter, ReduceScatterBlock};
    matches!(
        kind,
        Allgather | Allgatherv | Alltoall | Alltoallv | ReduceScatter | ReduceScatterBlock
    )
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
            let choice = if rng.bool() { rng.u8(..) } else { 0 };
            let case = Case::new(kind, size, count, rng.u64(..)).varied(choice);
            case.check_plans(1 << rng.u8(..19), &mut [], &config);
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
                case.check_plans(width, &mut [], &Config::default());
            }
        }
    }
}

#[test]
fn small_jobs_agree_with_the_model_in_every_form_with_either_component() {
    let mut rng = fastrand::Rng::with_seed(3);
    let old = with(Component::Tuned, Release::new(4, 1, Some(6)));
    for size in 1..=19 {
        for kind in KINDS {
            for config in [&Config::default(), &old, &basic()] {
                for count in [0, 1, rng.usize(2..=size + 2)] {
                    let case = Case::new(kind, size, count, rng.u64(..)).varied(rng.u8(..));
                    case.check_plans(1 << rng.u8(..18), &mut [], config);
                }
            }
        }
    }
}

#[test]
fn every_algorithm_of_the_reductions_agrees_with_the_model() {
    let kinds = [Kind::Reduce, Kind::Allreduce, Kind::ReduceScatter, Kind::ReduceScatterBlock];
    for (size, kind) in (2..=9).chain([16, 19, 32, 35]).flat_map(|n| kinds.map(|kind| (n, kind))) {
        let counts = [1, if is_quadratic(kind) { 2 } else { size + 1 }];
        for (bits, choice) in (0..23).flat_map(|bits| [0, 1, 4, 5].map(|choice| (bits, choice))) {
            let case = Case::new(kind, size, counts[bits % 2], bits as u64).varied(choice);
            case.check_plans(1 << bits, &mut [], &Config::default());
        }
    }
}

#[test]
fn calls_in_any_order_agree_with_the_model_under_han_however_the_ranks_lie() {
    let mut rng = fastrand::Rng::with_seed(6);
    for round in 0..240 {
        let (host_count, per_host) = (rng.u32(2..=6), rng.u32(1..=5));
        let mut hosts: Vec<u32> = (0..host_count * per_host).map(|rank| rank / per_host).collect();
        match round % 4 {
            0 => {}
            1 => (0..).zip(&mut hosts).for_each(|(rank, host)| *host = rank % host_count),
            2 => rng.shuffle(&mut hosts),
            _ => hosts.insert(rng.usize(..hosts.len()), 0),
        }
        let (mut hans, mut config) = (hans(&hosts), Config::default());
        config.coll_cuda = rng.bool();
        for _ in 0..10 {
            let (kind, choice) = (rng.choice(KINDS).unwrap(), rng.choice([0, 0, 0, 1, 4]).unwrap());
            let count = rng.usize(..if is_quadratic(kind) { 3 } else { 40 });
            let case = Case::new(kind, hosts.len(), count, rng.u64(..)).varied(choice);
            case.check_plans(3 << rng.u8(..16), &mut hans, &config);
        }
    }
}

#[test]
fn a_bcast_in_blocks_reaches_the_ranks_that_have_no_partner() {
    for size in 16..32 {
        for count in [size, size + 1, 2 * size - 1, 3 * size + 2] {
            Case::new(Kind::Bcast, size, count, 4).check_plans(
                1 << 20,
                &mut [],
                &Config::default(),
            );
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

/// Rank 0's plans for these calls of one `i32`, one after another.
fn han_plans(hosts: &[u32], calls: &[Call<'_>], config: &Config) -> Result<Vec<Plan>, Error> {
    let (mut han, size) = (Han::new(hosts, Rank(0)).unwrap(), hosts.len() as u32);
    calls.iter().map(|&call| han.plan(call, Caller::new(Rank(0), size, 1, 4), config)).collect()
}

#[test]
fn han_counts_the_ranks_on_each_host_once_and_steps_aside_if_each_has_one() {
    let plans = han_plans(&[7, 8], &[Call::Barrier; 2], &Config::default()).unwrap();
    assert_eq!(sends(&plans[0]), [(1, -12, 4), (1, -16, 0)]);
    assert_eq!(sends(&plans[1]), [(1, -16, 0)]);
}

#[test]
fn on_unequal_hosts_only_coll_cuda_makes_every_reduce_begin_with_a_survey() {
    for (coll_cuda, expected) in [(false, vec![]), (true, vec![(2, -12, 12), (1, -17, 8)])] {
        let mut config = Config::default();
        config.coll_cuda = coll_cuda;
        let reduces = [Call::Reduce { op: Op::Sum, root: Rank(0) }; 2];
        let mut sent = sends(&han_plans(&[7, 7, 8], &reduces, &config).unwrap()[1]);
        sent.retain(|send| send.1 != -21);
        assert_eq!(sent, expected);
    }
}

#[test]
fn han_is_refused_where_it_would_misplace_shares_or_run_on_basic() {
    let gather = |root| han_plans(&[7, 8, 8, 7], &[Call::Gather { root }], &Config::default());
    assert!(gather(Rank(1)).is_ok());
    let refusal = gather(Rank(2)).unwrap_err().to_string();
    assert!(refusal.contains("this MPI_Gather") && refusal.contains("--mca coll ^han"));
    assert_eq!(han_plans(&[7, 7, 8], &[Call::Barrier], &basic()).unwrap_err(), Error::Han);
}

#[test]
fn each_release_has_its_own_first_non_blocking_tag() {
    for (release, tag, is_new) in [
        ((4, 1, 8), -27, false),
        ((4, 1, 9), -29, false),
        ((4, 1, 10), -29, true),
        ((5, 0, 0), -33, false),
        ((5, 0, 10), -33, false),
        ((5, 0, 11), -34, false),
        ((5, 0, 12), -34, true),
    ] {
        let release = Release::new(release.0, release.1, Some(release.2));
        let found = (release.first_non_blocking_tag(), release.is_newer_than_known());
        assert_eq!(found, (Some(Tag(tag)), is_new));
    }
    let unknown = with(Component::Tuned, Release::new(5, 0, None));
    for call in [Call::Dup.into(), Call::Barrier.non_blocking()] {
        let refusal = Plan::new(call, Caller::new(Rank(0), 2, 0, 1), &unknown).unwrap_err();
        assert_eq!(refusal, Error::UnknownRelease);
    }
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
