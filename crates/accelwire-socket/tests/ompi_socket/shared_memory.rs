//! The same endpoint over real shared memory.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

use accelwire_core::ompi::endpoint::shm::Config as Settings;
use accelwire_core::ompi::{Pattern, Rank, RecvBuf, SendBuf};
use accelwire_os::{Clock, Watch};
use accelwire_socket::ompi::shm::{self, Host, Segment};
use accelwire_socket::ompi::{Config, Endpoint, Error};
use accelwire_testkit::ompi::payload;

use crate::{BRIEFLY, PATIENCE, pair, to};

fn neighbours(config: &Config, settings: &Settings) -> [Endpoint; 2] {
    let mut hosts = Host::for_threads(2, settings).unwrap().into_iter();
    pair(config).map(|mut rank| (rank.share_memory(hosts.next().unwrap()).unwrap(), rank).1)
}

/// With no spin, every wait rests on the doorbell.
#[test]
fn every_length_comes_back_with_and_without_spinning_and_direct_copies() {
    for (spin, single_copy) in [(0, true), (0, false), (100, true)] {
        let (mut config, mut settings) = (Config::default(), Settings::default());
        (config.spin_timeout, settings.single_copy) = (Duration::from_micros(spin), single_copy);
        let [mut a, mut b] = neighbours(&config, &settings);
        let lengths = (0..24).flat_map(|n| [1 << n, (1 << n) + 77]).chain([8; 500]);
        let echo = thread::spawn(move || {
            let mut buf = vec![0_u8; 9 << 20];
            while let Ok(status) = b.receive_into(to(0, 1).into(), &mut buf, PATIENCE) {
                b.send_slice(to(0, 1), &buf[..status.len as usize], PATIENCE).unwrap();
            }
            b.close(PATIENCE).unwrap();
        });
        for (seed, len) in (0..).zip(lengths) {
            let mut back = vec![0_u8; len];
            a.send_slice(to(1, 1), &payload(len, seed), PATIENCE).unwrap();
            a.receive_into(to(1, 1).into(), &mut back, PATIENCE).unwrap();
            assert!(back == payload(len, seed), "{len}");
        }
        a.close(PATIENCE).unwrap();
        echo.join().unwrap();
    }
}

#[test]
fn every_kind_of_buffer_behaves_as_over_tcp_when_it_needs_no_request() {
    let [mut a, mut b] = neighbours(&Config::default(), &Settings::default());
    let from_a = Pattern::from(to(0, 1));
    // By turns a message is found with no request, and is held for the next receive.
    for _ in 0..40 {
        let mut send = |values: Vec<i32>| {
            assert_eq!(a.send(to(1, 1), SendBuf::values(values.clone()), None).unwrap(), values);
        };
        [vec![1, 2], vec![3], vec![4, 5, 6], vec![7], vec![2]].into_iter().for_each(&mut send);
        assert_eq!(b.receive_vec::<i32>(from_a, PATIENCE).unwrap().0, [1, 2]);
        let (longer, status) = b.receive(from_a, RecvBuf::values(vec![9; 2]), PATIENCE).unwrap();
        assert_eq!((longer, status.len), (vec![3, 9], 4));
        assert!(b.receive(from_a, vec![0; 8], PATIENCE).is_err(), "it is truncated");
        assert!(b.receive_vec::<f64>(from_a, PATIENCE).is_err(), "it is uneven");
        assert_eq!(b.receive_vec::<u8>(from_a, PATIENCE).unwrap().0, 7_i32.to_ne_bytes());
        assert!(b.receive_vec::<bool>(from_a, PATIENCE).is_err(), "2 is no bool");
        assert_eq!(b.send(to(0, 2), vec![8], None).unwrap(), [8]);
        let (back, _) =
            a.send_receive(to(1, 3), vec![9], to(1, 2).into(), vec![0], PATIENCE).unwrap();
        assert_eq!((back, b.receive_vec(Pattern::ANY, PATIENCE).unwrap().0), (vec![8], vec![9_u8]));
    }
}

#[test]
fn a_large_message_is_fetched_while_its_sender_computes() {
    let [mut a, mut b] = neighbours(&Config::default(), &Settings::default());
    let send = a.start_send(to(1, 1), payload(9 << 20, 1));
    a.progress().unwrap();
    assert!(b.receive_vec::<u8>(Pattern::ANY, PATIENCE).unwrap().0 == payload(9 << 20, 1));
    a.wait(send, PATIENCE).unwrap();
}

#[test]
fn a_slice_that_is_taken_back_after_a_timeout_is_not_read() {
    let [mut a, mut b] = neighbours(&Config::default(), &Settings::default());
    let mut slice = payload(1 << 20, 1);
    assert!(matches!(a.send_slice(to(1, 1), &slice, BRIEFLY), Err(Error::TimedOut { .. })));
    slice.fill(0);
    let closing = thread::spawn(move || a.close(PATIENCE).unwrap());
    assert!(b.receive_vec::<u8>(Pattern::ANY, PATIENCE).unwrap().0 == payload(1 << 20, 1));
    closing.join().unwrap();
    drop(std::hint::black_box(slice));
}

#[test]
fn the_lent_descriptor_is_quiet_until_a_message_comes() {
    let [mut a, mut b] = neighbours(&Config::default(), &Settings::default());
    let signals = |rank: &Endpoint, timeout| {
        let (clock, watch) = (Clock::new(), Watch::new(rank.as_fd(), true, false));
        accelwire_os::poll(&mut [watch], &clock, clock.after(timeout)).unwrap() == 1
    };
    for _ in 0..40 {
        let receive = b.start_receive(Pattern::ANY, vec![0; 8]);
        assert!((0..5).any(|_| (b.progress().unwrap(), !signals(&b, Some(Duration::ZERO))).1));
        a.send_slice(to(1, 1), &[7_u8], PATIENCE).unwrap();
        assert!(signals(&b, PATIENCE));
        b.progress().unwrap();
        assert_eq!(b.take(receive).unwrap().unwrap().buf[0], 7);
    }
}

#[test]
fn a_machine_that_is_taken_over_asks_for_a_timer() {
    use accelwire_core::{Time, ompi::endpoint::Step};
    let [_a, b] = neighbours(&Config::default(), &Settings::default());
    assert!(matches!(b.into_parts().machine.poll(Time(0)), Step::Wait(Some(_))));
}

#[test]
fn a_segment_is_private_allocated_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let create = || Segment::create(folder.path(), 2, Settings::default()).unwrap();
    let (ours, theirs) = (create(), create());
    let file = fs::metadata(ours.path()).unwrap();
    assert!(file.mode() & 0o777 == 0o600 && file.blocks() * 512 >= file.len());
    let keys = [(Rank(0), ours.key()), (Rank(1), theirs.key())];
    assert_eq!(ours.attach(&keys).unwrap().ranks(), 2);
    drop(theirs);
    assert!(matches!(ours.attach(&keys), Err(shm::Error::Unreachable { rank: Rank(1), .. })));
    drop(ours);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
