//! Endpoints joined through memory, with calls that run a collective on all of them.

use accelwire_core::ompi::Communicator;
use accelwire_core::ompi::collective::{Error, Values};
use accelwire_core::ompi::endpoint::{Config, Endpoint, Event, Request};
use accelwire_testkit::ompi::collective::Case;
use accelwire_testkit::ompi::{Harness, Network};

pub type End = (Values, Result<Option<Communicator>, Error>);

pub fn job(size: u32) -> Network {
    Network::new(size, &Config::default(), size.into())
}

pub fn worlds(job: &Network) -> Vec<Communicator> {
    job.ranks.iter().map(|rank| rank.endpoint.world()).collect()
}

/// Takes the end of a collective, if it has ended.
pub fn ended(rank: &mut Harness, request: Request) -> Option<End> {
    rank.run();
    let at = rank.events.iter().position(|event| event.request() == Some(request))?;
    let Event::Collective { values, result, .. } = rank.events.remove(at) else { panic!() };
    Some((values, result))
}

pub fn start_all(
    job: &mut Network,
    mut start: impl FnMut(usize, &mut Endpoint) -> Request,
) -> Vec<Request> {
    job.ranks.iter_mut().enumerate().map(|(n, rank)| start(n, &mut rank.endpoint)).collect()
}

pub fn finish_all(job: &mut Network, requests: Vec<Request>) -> Vec<End> {
    job.settle();
    let end = |(rank, request)| ended(rank, request).expect("nothing holds it up");
    job.ranks.iter_mut().zip(requests).map(end).collect()
}

pub fn run_all(job: &mut Network, start: impl FnMut(usize, &mut Endpoint) -> Request) -> Vec<End> {
    let requests = start_all(job, start);
    finish_all(job, requests)
}

/// The communicators that a `dup` or a `split` gave, where every rank got one.
pub fn made(ends: Vec<End>) -> Vec<Communicator> {
    ends.into_iter().map(|(_, result)| result.unwrap().unwrap()).collect()
}

/// Runs a case in each rank's communicator, and checks the results against the model.
pub fn check(job: &mut Network, communicators: &[Communicator], case_for: impl Fn(usize) -> Case) {
    let case =
        |n: usize| (case_for(communicators[n].size() as usize), communicators[n].rank().0 as usize);
    let ends = run_all(job, |n, endpoint| {
        let (case, rank) = case(n);
        endpoint.collective(communicators[n], case.call(rank), case.values(rank).to_vec().into())
    });
    for (n, (values, result)) in ends.into_iter().enumerate() {
        let (case, rank) = case(n);
        assert_eq!(result, Ok(None));
        assert!(
            values.into_vec() == Some(case.expected(rank)),
            "{:?}, rank {rank}",
            case.call(rank)
        );
    }
}
