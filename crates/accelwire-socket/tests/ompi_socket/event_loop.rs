//! Ranks that never wait in a call, and are run by an edge-triggered loop.

use accelwire_core::ompi::Pattern;
use accelwire_socket::ompi::{Config, Endpoint, Error};
use accelwire_testkit::ompi::payload;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::{connected, pair, to};

/// Makes progress on a rank only when its descriptor has signalled.
fn run_until(ranks: &mut [Endpoint; 2], mut is_done: impl FnMut(&mut [Endpoint; 2]) -> bool) {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    for (n, rank) in (0..).zip(&mut *ranks) {
        epoll.add(&*rank, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, n)).unwrap();
        rank.progress().unwrap();
    }
    while !is_done(ranks) {
        let mut event = [EpollEvent::empty()];
        assert_eq!(epoll.wait(&mut event, 60_000_u16), Ok(1), "a signal was lost");
        ranks[event[0].data() as usize].progress().unwrap();
    }
}

#[test]
fn a_whole_job_runs_on_signals_alone() {
    let mut ranks = pair(&Config::default());
    let messages = [0, 100, 10_000_000].map(|len| payload(len, 1));
    let receives = messages.each_ref().map(|message| {
        _ = ranks[0].start_send_shared(to(1, 1), message.clone());
        ranks[1].start_receive_resized(Pattern::ANY, Vec::new())
    });
    let mut ended = Vec::new();
    run_until(&mut ranks, |ranks| {
        ended.extend(ranks[1].newly_ended());
        ended.len() >= 3
    });
    assert_eq!(ended, receives);
    assert!(receives.map(|receive| ranks[1].take(receive).unwrap().unwrap().buf) == messages);
    ranks.iter_mut().for_each(Endpoint::start_close);
    run_until(&mut ranks, |ranks| ranks.iter().all(Endpoint::is_closed));
}

#[test]
fn a_loop_can_take_results_until_there_is_none() {
    let mut ranks = pair(&Config::default());
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    for (n, rank) in (0..).zip(&mut ranks) {
        epoll.add(&*rank, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, n)).unwrap();
        assert_eq!(rank.try_wait_any().unwrap(), None);
    }
    let messages = [0, 100, 10_000_000].map(|len| payload(len, 1));
    messages.iter().for_each(|it| _ = ranks[0].start_send_shared(to(1, 1), it.clone()));
    _ = ranks[1].start_receive_resized(Pattern::ANY, Vec::new());
    let mut received = Vec::new();
    while received.len() < messages.len() {
        let mut event = [EpollEvent::empty()];
        assert_eq!(epoll.wait(&mut event, 60_000_u16), Ok(1), "a signal was lost");
        let rank = &mut ranks[event[0].data() as usize];
        while let Some(done) = rank.try_wait_any().unwrap() {
            if done.status.is_some() {
                received.push(done.buf);
                _ = rank.start_receive_resized(Pattern::ANY, Vec::new());
            }
        }
    }
    assert!(received == messages);
    ranks.iter_mut().for_each(Endpoint::abort);
}

#[test]
fn each_end_is_announced_once_in_whatever_order_results_are_taken() {
    let [mut rank, _peer] = connected(&Config::default());
    let sends = [0; 4].map(|_| rank.start_send(to(1, 1), vec![1; 1000]));
    rank.progress().unwrap();
    let done = rank.take(sends[2]).unwrap().unwrap();
    assert!(format!("{done:?}").contains("buf: [1000 bytes]"));
    assert!(rank.newly_ended().eq([sends[0], sends[1], sends[3]]));
    let later = rank.start_send(to(1, 1), vec![]);
    rank.progress().unwrap();
    assert!(rank.take(sends[2]).is_none() && rank.newly_ended().eq([later]));
    assert_eq!(rank.newly_ended().count(), 0);
}

#[test]
fn an_abandoned_result_goes_to_the_next_receive() {
    let mut ranks = pair(&Config::default());
    let [first, second] = [0; 2].map(|_| ranks[1].start_receive(Pattern::ANY, vec![0]));
    let text = ranks[1].timeout_error(Some(first)).to_string();
    assert_eq!(text, "timed out: no matching message has come");
    let send = ranks[0].start_send(to(1, 1), vec![7]);
    ranks[0].abandon(send);
    run_until(&mut ranks, |ranks| ranks[1].stats().results_waiting == 1);
    ranks[1].abandon(first);
    assert_eq!(ranks[1].try_wait(second).unwrap().unwrap().buf, [7]);
    assert!(ranks.iter_mut().all(|rank| matches!(rank.wait_any(None), Err(Error::NoRequests))));
}

#[test]
fn a_command_signals_unless_that_is_turned_off() {
    let [mut rank, _peer] = pair(&Config::default());
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    epoll.add(&rank, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
    for signal in [true, false] {
        if !signal {
            rank.leave_waking_to_caller();
        }
        rank.progress().unwrap();
        _ = rank.start_receive(Pattern::ANY, Vec::new());
        assert_eq!(epoll.wait(&mut [EpollEvent::empty()], 0_u16), Ok(signal.into()));
    }
}
