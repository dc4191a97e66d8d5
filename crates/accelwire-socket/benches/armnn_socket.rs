//! Raw packets from a Unix socket: our pipe beside upstream's way and beside a bare `read` loop.

use std::hint::black_box;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{env, thread};

use accelwire_core::armnn::wire::{Message, Metadata};
use accelwire_socket::armnn::Pipe;
use accelwire_testkit::armnn::stream_of;
use accelwire_testkit::ratio::{Target, figure, report, rounds, seconds};

const WRITE_SIZE: usize = 64 << 10;

/// Makes this program only receive, for `strace` to count.
const COUNT_CALLS: &str = "ACCELWIRE_COUNT_CALLS";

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

struct Load {
    hello: Vec<u8>,
    packets: Vec<u8>,
    count: usize,
    repeats: usize,
}

impl Load {
    fn new(size: usize, count: usize, repeats: usize) -> Self {
        let hello = stream_of(&[Message::Metadata(Metadata::default())]);
        let packets = stream_of(&vec![Message::Timeline(vec![1; size]); count]);
        Self { hello, packets, count: count * repeats, repeats }
    }

    /// Thousands of packets a second that `receive` takes, while another thread sends.
    fn rate(&self, receive: fn(&Self, UnixStream)) -> f64 {
        let (mut device, host) = UnixStream::pair().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || {
                device.write_all(&self.hello).unwrap();
                for _ in 0..self.repeats {
                    self.packets.chunks(WRITE_SIZE).for_each(|c| device.write_all(c).unwrap());
                }
            });
            self.count as f64 / seconds(|| receive(self, host)) / 1e3
        })
    }

    fn ours(&self, socket: UnixStream) {
        let (mut pipe, mut count) = (Pipe::new(socket, Default::default()), 0);
        while let Some(packet) = pipe.wait_for_packet(None).unwrap() {
            black_box(packet.body);
            count += 1;
        }
        assert_eq!(count, self.count);
    }

    /// One `ioctl`, two `read`s and one allocation for each packet, without upstream's sleeps.
    fn upstream(&self, mut socket: UnixStream) {
        for _ in 0..=self.count {
            black_box(ioctl::waiting(socket.as_raw_fd()));
            let mut header = [0; 8];
            socket.read_exact(&mut header).unwrap();
            let mut body = vec![0; u32::from_le_bytes(header[4..].try_into().unwrap()) as usize];
            socket.read_exact(&mut body).unwrap();
            black_box(body);
        }
    }

    fn bare(&self, mut socket: UnixStream) {
        let mut buffer = vec![0; 2 * WRITE_SIZE];
        while socket.read(&mut buffer).unwrap() > 0 {}
    }
}

fn main() {
    let counted = |size| Load::new(size, 50_000, 20);
    if let Ok(size) = env::var(COUNT_CALLS) {
        counted(size.parse().unwrap()).rate(Load::ours);
        return;
    }
    for size in [16, 256] {
        let (long, short) = (Load::new(size, 10_000, 30), Load::new(size, 10_000, 3));
        let [ours, upstream] =
            rounds(31, [&mut || long.rate(Load::ours), &mut || short.rate(Load::upstream)]);
        let name = format!("armnn: socket, {size} B, rate to upstream's way");
        report(&name, &ours, &upstream, "k packets/s", Target::AtLeast(10.0));

        let calls = system_calls(size) as f64 / counted(size).count as f64;
        let name = format!("armnn: socket, {size} B, system calls per packet");
        figure(&name, calls, Target::AtMost(0.01));
    }
    let load = Load::new(64 << 10, 16, 128);
    let [ours, bare] = rounds(31, [&mut || load.rate(Load::ours), &mut || load.rate(Load::bare)]);
    let name = "armnn: socket, 64 KiB, rate to a bare read loop";
    report(name, &ours, &bare, "k packets/s", Target::AtLeast(0.85));
}

/// Every call of the receiving thread, start-up included.
fn system_calls(size: usize) -> usize {
    let mut strace = Command::new("strace");
    strace.arg(env::current_exe().unwrap()).env(COUNT_CALLS, size.to_string());
    let traced = strace.output().expect("strace is installed");
    assert!(traced.status.success());
    String::from_utf8_lossy(&traced.stderr).lines().count()
}
