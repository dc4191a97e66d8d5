//! Packets from a Unix socket: our pipe beside upstream's way of reading them.
//!
//! The sender makes one write for each packet, as Arm NN does. It then sets the pace, so the rates
//! are close, and what differs is the CPU time that the receiver takes from the application.

use std::hint::black_box;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use accelwire_core::armnn::wire::{Message, Metadata};
use accelwire_socket::armnn::Pipe;
use accelwire_testkit::armnn::stream_of;
use accelwire_testkit::ratio::{Samples, Target, report, rounds, seconds};
use nix::time::ClockId;

/// The bodies that Arm NN 20.08 sends for one inference: its input, its output, and then 220 bytes
/// and 260 for each layer, in packets of up to 4,088.
const SMALL_NETWORK: &[usize] = &[156, 156, 1520];
const DEEP_NETWORK: [&[usize]; 3] = [&[156, 156], &[4072; 28], &[3724]];

const PACKETS_PER_ROUND: usize = 30_000;

#[allow(unsafe_code, reason = "upstream's way begins with an ioctl")]
mod ioctl {
    nix::ioctl_read_bad!(bytes_waiting, nix::libc::FIONREAD, i32);

    pub fn waiting(socket: i32) -> i32 {
        let mut count = 0;
        // SAFETY: FIONREAD writes one int, and `count` is one.
        unsafe { bytes_waiting(socket, &mut count) }.unwrap();
        count
    }
}

type Receiver = fn(UnixStream);

/// Gives thousands of packets a second, and the receiver's microseconds of CPU for each.
fn measure(packets: &[Vec<u8>], receive: Receiver) -> (f64, f64) {
    let (mut device, host) = UnixStream::pair().unwrap();
    let cpu = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    thread::scope(|scope| {
        scope.spawn(move || {
            device.write_all(&stream_of(&[Message::Metadata(Metadata::default())])).unwrap();
            for packet in packets.iter().cycle().take(PACKETS_PER_ROUND) {
                device.write_all(packet).unwrap();
            }
        });
        let (cpu_before, count) = (cpu(), PACKETS_PER_ROUND as f64);
        let elapsed = seconds(|| receive(host));
        (count / elapsed / 1e3, (cpu() - cpu_before).as_secs_f64() * 1e6 / count)
    })
}

fn ours(socket: UnixStream) {
    let (mut pipe, mut count) = (Pipe::new(socket, Default::default()), 0);
    while let Some(packet) = pipe.wait_for_packet(None).unwrap() {
        black_box(packet.body);
        count += 1;
    }
    assert_eq!(count, PACKETS_PER_ROUND);
}

/// `BasePipeServer`'s one `ioctl`, two `read`s and one allocation for each packet. It is spared the
/// original's sleeps, and its corruption of a packet that comes in pieces.
fn upstream(mut socket: UnixStream) {
    for _ in 0..=PACKETS_PER_ROUND {
        black_box(ioctl::waiting(socket.as_raw_fd()));
        let mut header = [0; 8];
        socket.read_exact(&mut header).unwrap();
        let mut body = vec![0; u32::from_le_bytes(header[4..].try_into().unwrap()) as usize];
        socket.read_exact(&mut body).unwrap();
        black_box(body);
    }
}

/// The limit: it takes the bytes, and finds no packets in them.
fn bare(mut socket: UnixStream) {
    let mut buffer = vec![0; 128 << 10];
    while socket.read(&mut buffer).unwrap() > 0 {}
}

fn main() {
    for (network, sizes) in [("5 layers", SMALL_NETWORK), ("450 layers", &DEEP_NETWORK.concat())] {
        let packets = sizes.iter().map(|&size| stream_of(&[Message::Timeline(vec![1; size])]));
        let packets = &Vec::from_iter(packets);
        let mut cpu: [Samples; 3] = Default::default();
        let [our_cpu, upstream_cpu, bare_cpu] = &mut cpu;
        let run = |receive: Receiver, cpu: &mut Samples| {
            let (rate, microseconds) = measure(packets, receive);
            cpu.0.push(microseconds);
            rate
        };
        let [our_rate, upstream_rate, bare_rate] = rounds(
            21,
            [&mut || run(ours, our_cpu), &mut || run(upstream, upstream_cpu), &mut || {
                run(bare, bare_cpu)
            }],
        );
        // Each contender's first run was its warm-up.
        let [our_cpu, upstream_cpu, bare_cpu] = cpu.map(|cpu| Samples(cpu.0[1..].into()));

        let name = |what| format!("armnn: packets of {network}, one write each, {what}");
        let (rate, time, ahead) = ("k packets/s", "us per packet", Target::AtLeast(1.0));
        report(&name("our rate to upstream's way"), &our_rate, &upstream_rate, rate, ahead);
        report(&name("its receiver's CPU to ours"), &upstream_cpu, &our_cpu, time, ahead);
        report(&name("our rate to a bare read loop"), &our_rate, &bare_rate, rate, Target::None);
        report(&name("that loop's CPU to ours"), &bare_cpu, &our_cpu, time, Target::None);
    }
}
