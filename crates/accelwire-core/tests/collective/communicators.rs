//! `dup`, `split` and `free`, and point-to-point messages in their communicators.

use accelwire_core::ompi::collective::{Call, Error, Kind, Release, Values};
use accelwire_core::ompi::endpoint::{self, Config};
use accelwire_core::ompi::wire::ob1::Header;
use accelwire_core::ompi::{Communicator, Context, Group, Rank, Tag};
use accelwire_testkit::ompi::collective::{Case, KINDS};
use accelwire_testkit::ompi::{Harness, Network, frame, frames};

use crate::job::{check, ended, finish_all, job, made, run_all, start_all, worlds};

fn dup(job: &mut Network, parents: &[Communicator]) -> Vec<Communicator> {
    made(run_all(job, |n, rank| rank.dup(parents[n])))
}

fn free(job: &mut Network, communicators: &[Communicator]) {
    for (rank, &communicator) in job.ranks.iter_mut().zip(communicators) {
        rank.endpoint.free(communicator).unwrap();
    }
}

/// Ranks of the same parity, in reverse order.
fn halves(job: &mut Network) -> Vec<Communicator> {
    made(run_all(job, |n, rank| rank.split(rank.world(), Some(n as u32 % 2), -(n as i32))))
}

#[test]
fn a_split_orders_by_key_and_then_by_rank_and_leaves_out_those_without_a_colour() {
    let choices = [(Some(9), 5), (None, 0), (Some(9), -1), (Some(2), 0), (Some(9), 5)];
    let ends = run_all(&mut job(5), |n, rank| rank.split(rank.world(), choices[n].0, choices[n].1));
    let places =
        ends.into_iter().map(|end| end.1.unwrap().map(|made| (made.rank().0, made.size())));
    assert!(places.eq([Some((1, 3)), None, Some((0, 3)), Some((0, 1)), Some((2, 3))]));
    let ends = run_all(&mut job(2), |_, rank| rank.split(rank.world(), None, 0));
    assert!(ends.iter().all(|end| end.1 == Ok(None)));
}

#[test]
fn create_follows_each_groups_order_and_leaves_out_the_other_ranks() {
    let mut job = job(5);
    let groups: [Group; 2] = [[4, 0], [1, 3]].map(|ranks| ranks.map(Rank).into_iter().collect());
    let ends = run_all(&mut job, |n, rank| {
        rank.collective(rank.world(), Call::Create { group: &groups[n % 2] }, Values::default())
    });
    let made: Vec<_> = ends.into_iter().map(|end| end.1.unwrap()).collect();
    let ranks = made.iter().map(|made| made.map(|made| made.rank().0));
    assert!(ranks.eq([Some(1), Some(0), None, Some(1), Some(0)]));
    let (rank, pair) = (&mut job.ranks[0], made[0].unwrap());
    assert_eq!(rank.endpoint.group(pair).as_ref(), Ok(&groups[0]));
    let request =
        rank.endpoint.collective(pair, Call::Create { group: &groups[1] }, Values::default());
    let refusal = ended(rank, request).unwrap().1.unwrap_err();
    assert!(matches!(refusal, Error::NotInParent { rank: Rank(1), .. }), "{refusal}");
}

#[test]
fn random_nests_of_communicators_agree_with_the_model() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut job = job(7);
    let mut stack = vec![worlds(&job)];
    for _ in 0..60 {
        let parents = stack.last().unwrap().clone();
        match rng.u8(..4) {
            0 => stack.push(dup(&mut job, &parents)),
            1 => stack.push(made(run_all(&mut job, |n, rank| {
                rank.split(parents[n], Some(rng.u32(..2)), rng.i32(..))
            }))),
            _ if stack.len() > 1 => free(&mut job, &stack.pop().unwrap()),
            _ => {}
        }
        let (kind, seed) = (rng.choice(KINDS).unwrap(), rng.u64(..));
        check(&mut job, stack.last().unwrap(), |size| Case::new(kind, size, 3, seed));
    }
}

#[test]
fn ranks_in_sends_receives_and_probes_are_the_communicators_own() {
    let mut job = job(5);
    let halves = halves(&mut job);
    // The even half is the world's 4, 2, 0.
    for tag in 1..=3 {
        job.ranks[0].endpoint.send(halves[0].envelope(Rank(0), Tag(tag)), vec![7; 2]);
    }
    job.settle();
    let (rank, half) = (&mut job.ranks[4], halves[4]);
    assert_eq!(rank.endpoint.probe(half.pattern(Some(Rank(0)), None)), Ok(None));
    let probed = rank.endpoint.probe(half.pattern(Some(Rank(2)), None)).unwrap().unwrap();
    assert_eq!(probed.envelope, half.envelope(Rank(2), Tag(1)));
    let abandoned = rank.endpoint.receive(half.pattern(None, None), vec![0; 2]);
    assert!(rank.endpoint.abandon(abandoned));
    for (source, tag) in [(Some(Rank(2)), 1), (None, 2)] {
        let request = rank.endpoint.receive(half.pattern(source, None), vec![0; 2]);
        let status = rank.received(request).unwrap().1.unwrap();
        assert_eq!(status.envelope, half.envelope(Rank(2), Tag(tag)));
    }
    let request = rank.endpoint.receive(half.pattern(None, None), vec![0; 1]);
    let error = rank.received(request).unwrap().1.unwrap_err();
    assert!(
        matches!(error, endpoint::Error::Truncated { status, .. } if status.envelope.rank == Rank(2))
    );
    let request = rank.endpoint.send(half.envelope(Rank(3), Tag(0)), Vec::new());
    let error = rank.sent(request).unwrap().1.unwrap_err();
    assert_eq!(error.to_string(), "there is no rank 3 in communicator 3, which has 3");
}

#[test]
fn a_message_from_outside_a_communicator_is_not_taken_for_a_members() {
    let mut job = job(3);
    let halves = halves(&mut job);
    job.ranks[1].endpoint.free(halves[1]).unwrap();
    let mut stranger = Harness::new(1, 3, Config::default());
    stranger.endpoint.send(halves[0].envelope(Rank(2), Tag(0)), Vec::new());
    stranger.run();
    let link = stranger.dials[0].0;
    stranger.feed(link, &stranger.hello(2));
    let (rank, bytes) = (&mut job.ranks[2], stranger.output(link));
    let link = rank.accept();
    rank.feed(link, &bytes);
    let request = rank.endpoint.receive(halves[2].pattern(None, None), Vec::new());
    let error = rank.received(request).unwrap().1.unwrap_err();
    assert!(matches!(error, endpoint::Error::NotAMember { peer: Rank(1), .. }), "{error}");
}

#[test]
fn a_freed_communicator_is_refused_even_after_its_id_is_used_again() {
    let mut job = job(2);
    let worlds = worlds(&job);
    let old = dup(&mut job, &worlds);
    free(&mut job, &old);
    let request = job.ranks[0].endpoint.send(old[0].envelope(Rank(1), Tag(0)), Vec::new());
    assert!(matches!(job.ranks[0].sent(request).unwrap().1, Err(endpoint::Error::Freed { .. })));
    assert_eq!(dup(&mut job, &worlds)[0].context().id(), old[0].context().id());
    let rank = &mut job.ranks[0];
    let request = rank.endpoint.send(old[0].envelope(Rank(1), Tag(0)), Vec::new());
    assert!(matches!(rank.sent(request).unwrap().1, Err(endpoint::Error::Freed { .. })));
    let probed = rank.endpoint.probe(old[0].pattern(None, None));
    assert!(matches!(probed, Err(endpoint::Error::Freed { .. })));
    let request = rank.endpoint.collective(old[0], Call::Barrier, Values::default());
    assert_eq!(ended(rank, request).unwrap().1, Err(Error::Freed));
    assert_eq!(rank.endpoint.free(old[0]), Err(Error::Freed));
    assert_eq!(rank.endpoint.free(worlds[0]), Err(Error::FreeingWorld));
}

#[test]
fn an_id_is_not_used_again_while_one_rank_has_it_or_receives_in_it() {
    let mut job = job(2);
    let worlds = worlds(&job);
    let [first, second] = [(); 2].map(|()| dup(&mut job, &worlds));
    let receive = job.ranks[0].endpoint.receive(first[0].pattern(None, None), Vec::new());
    free(&mut job, &first);
    // Rank 0 offers 4, which rank 1 still has.
    job.ranks[0].endpoint.free(second[0]).unwrap();
    assert_eq!(dup(&mut job, &worlds)[1].context(), Context(5));
    job.ranks[0].endpoint.cancel(receive);
    assert_eq!(dup(&mut job, &worlds)[1].context().id(), 3);
}

#[test]
fn agreements_that_run_side_by_side_get_different_ids() {
    for seed in 0..8 {
        let mut job = Network::new(3, &Config::default(), seed);
        let worlds = worlds(&job);
        let parents = [dup(&mut job, &worlds), worlds];
        let order =
            [0, 1].map(|turn| start_all(&mut job, |n, rank| rank.dup(parents[(n + turn) % 2][n])));
        let [a, b] = [0, 1].map(|parent| {
            let requests = (0..3).map(|n| order[(n + parent) % 2][n]).collect();
            made(finish_all(&mut job, requests))
        });
        assert!(a[0].context() != b[0].context() && a[0].context().max(b[0].context()).0 < 10);
        for communicators in [a, b] {
            check(&mut job, &communicators, |size| Case::new(Kind::Allreduce, size, 2, seed));
        }
    }
}

#[test]
fn an_abandoned_dup_frees_what_it_makes() {
    let mut job = job(2);
    let requests = start_all(&mut job, |_, rank| rank.dup(rank.world()));
    assert!(job.ranks[0].endpoint.abandon(requests[0]));
    job.settle();
    assert!(
        ended(&mut job.ranks[1], requests[1])
            .is_some_and(|end| job.ranks[1].endpoint.free(end.1.unwrap().unwrap()).is_ok())
    );
    let worlds = worlds(&job);
    assert_eq!(dup(&mut job, &worlds)[0].context().id(), 3);
}

#[test]
fn a_context_that_is_used_again_numbers_its_messages_afresh() {
    let mut config = Config::default();
    config.collective.release = Release::new(4, 1, Some(4));
    let mut rank = Harness::new(1, 2, config);
    let (link, mut tag) = (rank.connect(0), -27);
    for _ in 0..2 {
        let request = rank.endpoint.dup(rank.endpoint.world());
        // The other rank agrees to each of our three values, with the same tag and number.
        for ours in [3, i32::MAX, 1] {
            let [(sent, payload)] = &frames(&rank.output(link))[..] else { panic!("one message") };
            let Header::Match { mut envelope } = sent.header else { panic!("a short one") };
            assert_eq!((envelope.tag, &payload[..]), (Tag(tag), &ours.to_ne_bytes()[..]));
            (envelope.source, tag) = (Rank(0), tag - 1);
            rank.feed(link, &frame(Header::Match { envelope }, payload));
        }
        let made = ended(&mut rank, request).unwrap().1.unwrap().unwrap();
        rank.endpoint.send(made.envelope(Rank(0), Tag(0)), Vec::new());
        let Header::Match { envelope } = frames(&rank.output(link))[0].0.header else { panic!() };
        assert_eq!((envelope.context, envelope.sequence), (Context(3), 1));
        rank.endpoint.free(made).unwrap();
    }
}
