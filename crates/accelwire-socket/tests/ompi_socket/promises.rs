//! What `Ok`, a timeout and a drop promise.

use std::thread;
use std::time::Duration;

use accelwire_core::ompi::collective::Op;
use accelwire_core::ompi::{Pattern, RecvBuf, SendBuf, endpoint};
use accelwire_socket::ompi::{Config, Endpoint, Error};
use accelwire_testkit::ompi::payload;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::{BRIEFLY, PATIENCE, connected, to};

const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

#[test]
fn a_receive_that_is_retried_after_timeouts_gets_every_message() {
    let [mut sender, mut receiver] = connected(&Config::default());
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..20).for_each(|n| _ = sender.send(to(1, 1), vec![n; 8 << 20], PATIENCE).unwrap())
        });
        let mut buf = vec![0; 8 << 20];
        for n in 0..20 {
            buf = loop {
                match receiver.receive(Pattern::ANY, buf, AT_ONCE) {
                    Err(Error::TimedOut { buf: back, .. }) => buf = back.unwrap(),
                    result => break result.unwrap().0,
                }
            };
            assert!(buf == vec![n; 8 << 20], "message {n}");
        }
    });
}

#[test]
fn a_collective_that_timed_out_is_resumed_and_never_repeated() {
    let [mut ours, mut theirs] = connected(&Config::default());
    let mut value = 1_u32;
    assert!(matches!(
        ours.world().timeout(BRIEFLY).allreduce(&mut value, Op::Sum),
        Err(Error::TimedOut { .. })
    ));
    let refusal = ours.world().allreduce(&mut value, Op::Sum).unwrap_err().to_string();
    assert!(refusal.contains("`resume` it") && value == 1, "{refusal}");
    thread::scope(|scope| {
        scope.spawn(|| {
            [100, 200].map(|mut n: u32| theirs.world().allreduce(&mut n, Op::Sum).unwrap())
        });
        ours.world().resume(&mut value).unwrap();
        let mut next = 2_u32;
        ours.world().allreduce(&mut next, Op::Sum).unwrap();
        assert_eq!([value, next], [101, 202]);
    });
}

#[test]
fn a_drop_delivers_the_sends_that_succeeded_to_a_peer_that_is_late() {
    let [mut sender, mut receiver] = connected(&Config::default());
    let sending = thread::spawn(move || {
        (0..1000).for_each(|n| sender.send_slice(to(1, 1), &payload(1000, n), PATIENCE).unwrap());
    });
    thread::sleep(Duration::from_millis(300));
    _ = receiver.send(to(0, 1), vec![1], PATIENCE);
    for n in 0..1000 {
        assert!(receiver.receive_vec::<u8>(Pattern::ANY, PATIENCE).unwrap().0 == payload(1000, n));
    }
    sending.join().unwrap();
}

#[test]
fn a_close_says_that_a_send_to_a_rank_that_had_gone_did_not_arrive() {
    let [mut sender, mut receiver] = connected(&Config::default());
    receiver.abort();
    let send = sender.start_send(to(1, 1), vec![1]);
    sender.take(send).unwrap().unwrap();
    let error = sender.close(PATIENCE).unwrap_err();
    assert!(
        matches!(error, Error::Undelivered { error: endpoint::Error::Unconfirmed { .. }, .. }),
        "{error}"
    );
}

#[test]
fn two_ranks_that_close_with_unmatched_sends_to_each_other_both_hear_of_it() {
    let mut ranks = connected(&Config::default());
    for (rank, peer) in ranks.iter_mut().zip([1, 0]) {
        rank.send(to(peer, 1), vec![0; 100_000], AT_ONCE).unwrap_err();
    }
    for closing in ranks.map(|mut rank| thread::spawn(move || rank.close(PATIENCE))) {
        assert!(matches!(closing.join().unwrap(), Err(Error::Undelivered { .. })));
    }
}

#[test]
fn the_first_started_send_leaves_with_no_further_call() {
    let [mut sender, mut receiver] = connected(&Config::default());
    for n in 0..3 {
        let _started = sender.start_send(to(1, 1), vec![n]);
        assert_eq!(receiver.receive_vec::<u8>(Pattern::ANY, PATIENCE).unwrap().0, [n]);
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_result_that_a_probe_has_read_makes_the_descriptor_signal() {
    let [mut sender, mut receiver] = connected(&Config::default());
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    epoll.add(&receiver, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
    let posted = receiver.start_receive(to(0, 1).into(), vec![0]);
    receiver.progress().unwrap();
    sender.send(to(1, 1), vec![7], PATIENCE).unwrap();
    while receiver.stats().results_waiting == 0 {
        assert_eq!(receiver.try_probe(to(0, 2).into()).unwrap(), None);
    }
    assert_eq!(epoll.wait(&mut [EpollEvent::empty()], 0_u16), Ok(1));
    assert!(receiver.newly_ended().eq([posted]));
}

#[test]
fn sends_that_timed_out_keep_no_copy_and_few_results() {
    let mut config = Config::default();
    config.endpoint.max_interrupted_sends = 5;
    let [mut sender, mut receiver] = connected(&config);
    let (values, mut buf) = (vec![7_u8; 200_000], vec![0_u8; 200_000]);
    let mut round = |_| {
        sender.send_slice(to(1, 1), &values, AT_ONCE).unwrap_err();
        while receiver.receive_into(Pattern::ANY, &mut buf, AT_ONCE).is_err() {
            sender.progress().unwrap();
        }
    };
    (0..10).for_each(&mut round);
    let heap = allocation_counter::measure(|| (0..50).for_each(round));
    assert!(heap.bytes_current < 100_000 && sender.stats().results_waiting == 5, "{heap:?}");
}

#[test]
fn typed_buffers_are_moved_there_and_back() {
    let [mut sender, mut receiver] = connected(&Config::default());
    let (column, room) = (vec![1.5_f64; 50_000], vec![0_f64; 60_000]);
    let places = [column.as_ptr(), room.as_ptr()];
    let send = sender.start_send_synchronous(to(1, 1), SendBuf::values(column));
    let receiving =
        thread::spawn(move || receiver.receive(Pattern::ANY, RecvBuf::values(room), PATIENCE));
    let column = sender.wait_all(&[send], PATIENCE).unwrap().remove(0).into_vec::<f64>();
    let (room, status) = receiving.join().unwrap().unwrap();
    assert_eq!(([column.as_ptr(), room.as_ptr()], status.count::<f64>()), (places, Some(50_000)));
    assert!(room[..50_000] == column);
}

#[test]
fn large_messages_cross_in_one_call() {
    let cross = |(n, mut rank): (u8, Endpoint)| {
        let peer = to(n.into(), 1);
        thread::spawn(move || {
            let (got, _) = rank
                .send_receive(peer, vec![n; 1 << 20], peer.into(), vec![9; 1 << 20], PATIENCE)
                .unwrap();
            assert!(got == vec![1 - n; 1 << 20]);
        })
    };
    let crossing = Vec::from_iter([1, 0].into_iter().zip(connected(&Config::default())).map(cross));
    crossing.into_iter().for_each(|rank| rank.join().unwrap());
}

#[test]
fn a_matched_message_is_kept_from_other_receives_and_a_failure_hides_no_result() {
    let [mut sender, mut receiver] = connected(&Config::default());
    (1..=3).for_each(|n| sender.send_slice(to(1, 1), &[n; 2], PATIENCE).unwrap());
    let (matched, status) = receiver.matched_probe(Pattern::ANY, PATIENCE).unwrap();
    let others = [1, 8].map(|len| receiver.start_receive(Pattern::ANY, vec![0; len]));
    let Err(Error::Several { results, .. }) = receiver.wait_all(&others, PATIENCE) else {
        panic!()
    };
    assert!(
        results[0].is_err()
            && results[1].as_ref().unwrap().buf == bytemuck::cast_slice::<i32, u8>(&[3; 2])
    );
    let room = RecvBuf::values(vec![0_i32; status.count::<i32>().unwrap()]);
    assert_eq!(receiver.receive_matched(matched, room, PATIENCE).unwrap().0, [1, 1]);
}
