//! Memory does not grow with the capture.

use accelwire_capture::{Capture, Config};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{eager, fin, put, put_data, rendezvous};
use accelwire_testkit::capture::{Conversation, Format, Packet};

/// Asserts that ten times the packets take no more memory.
#[track_caller]
fn assert_flat(packets: impl Fn(u16) -> Vec<Packet>) {
    let [small, large] = [400, 4000].map(|count| {
        let file = Format::default().file(&packets(count));
        let mut config = Config::default();
        (config.max_other_connections, config.max_reorder_bytes) = (100, 50_000);
        let allocated = allocation_counter::measure(|| {
            let mut capture = Capture::new(&file[..], config).unwrap();
            while capture.read(|_| {}).unwrap() {}
        });
        allocated.bytes_max
    });
    assert!(large <= small + small / 10, "{small} bytes, then {large}");
}

fn exchange(job: &mut Conversation, round: u16) {
    let handle = u64::from(round) + 1;
    job.send(A, &rendezvous(round, handle, 500, &[])).send(B, &put(handle, handle, handle, 0..500));
    job.send(A, &put_data(handle, &[0; 500])).send(A, &fin(handle, 500));
    job.send(B, &eager(round, b"done"));
}

fn long_job(rounds: u16) -> Vec<Packet> {
    let mut job = Conversation::greeted(5000, 1);
    (1..=rounds).for_each(|round| exchange(&mut job, round));
    job.packets
}

#[test]
fn in_a_long_job() {
    assert_flat(long_job);
}

#[test]
fn with_dropped_packets() {
    assert_flat(|rounds| {
        let packets = long_job(rounds).into_iter().enumerate();
        packets.filter(|(i, _)| i % 37 != 36).map(|(_, packet)| packet).collect()
    });
}

#[test]
fn over_many_jobs_and_unrelated_connections() {
    assert_flat(|jobs| {
        let mut packets = Vec::new();
        for number in 0..jobs {
            let mut job = Conversation::greeted(10_000 + number, number.into());
            exchange(&mut job, 1);
            if number % 2 == 0 {
                // One hello is dropped.
                job.packets.remove(4);
            }
            packets.append(&mut job.close().packets);
            packets.append(&mut Conversation::connect(20_000 + number).packets);
            packets.append(&mut Conversation::connect(30_000 + number).send(A, &[1; 99]).packets);
        }
        // A connection with a gap lingers for a second after its end.
        (0..).zip(&mut packets).for_each(|(turn, packet)| packet.time += turn * 1_000_000);
        packets
    });
}
