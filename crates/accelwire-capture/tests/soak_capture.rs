//! A minute of an endless capture, in which jobs finish, hang, are reset, lose packets and come back
//! on the same ports, among unrelated connections.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use accelwire_capture::{Capture, Config};
use accelwire_core::ompi::observer::Side::{A, B};
use accelwire_testkit::capture::frames::{ack, eager, frag, rendezvous};
use accelwire_testkit::capture::{ACK, Conversation, Format, RST};
use accelwire_testkit::process::{open_descriptors, status};

struct Endless {
    bytes: io::Cursor<Vec<u8>>,
    jobs: u32,
    rng: fastrand::Rng,
}

impl Endless {
    fn next_job(&mut self) -> Vec<u8> {
        self.jobs += 1;
        let mut job = Conversation::greeted(self.rng.u16(5000..5200), self.jobs);
        job.send(A, &eager(1, b"ping")).send(A, &rendezvous(2, 1, 9000, &[]));
        match self.rng.u8(..4) {
            0 => {}
            1 => _ = job.packet(B, RST | ACK, &[]),
            ending => {
                job.send(B, &ack(1, 1, 0)).send(A, &frag(1, 1, 0, &[0; 9000])).close();
                if ending == 2 {
                    job.packets.remove(self.rng.usize(3..9));
                }
            }
        }
        let mut other = Conversation::connect(self.rng.u16(6000..));
        job.packets.append(&mut other.send(A, b"GET / HTTP/1.1\r\n").packets);
        let (mut bytes, shift) = (Vec::new(), self.rng.u32(..));
        for packet in &mut job.packets {
            packet.time += u64::from(self.jobs) * 10_000_000;
            packet.sequence = packet.sequence.wrapping_add(shift);
            packet.acknowledged = packet.acknowledged.wrapping_add(shift);
            Format::default().record(packet, &mut bytes);
        }
        bytes
    }
}

impl Read for Endless {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if self.bytes.position() == self.bytes.get_ref().len() as u64 {
            self.bytes = io::Cursor::new(self.next_job());
        }
        self.bytes.read(buf)
    }
}

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let bytes = io::Cursor::new(Format::default().header());
    let source = Endless { bytes, jobs: 0, rng: fastrand::Rng::with_seed(1) };
    let mut capture = Capture::new(source, Config::default()).unwrap();
    let [early, late] = [20, 40].map(|seconds| {
        let deadline = Instant::now() + Duration::from_secs(seconds);
        while Instant::now() < deadline {
            assert!(capture.read(|_| {}).unwrap());
        }
        (status("self", "VmRSS"), open_descriptors("self"))
    });
    let stats = capture.stats();
    println!("KiB and descriptors: {early:?} after 20 s, {late:?} after 60 s\n{stats:#?}");
    assert!(stats.observer.stalled > 1000 && stats.observer.incomplete > 1000);
    assert!(late.0 <= early.0 + 1024 && late.1 == early.1);
}
