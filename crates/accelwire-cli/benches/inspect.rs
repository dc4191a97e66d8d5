//! `mpi inspect` on captures of 1 GB, beside reading the same file and summing its CRC-32.
//!
//! Each capture repeats a real job under new ports. An argument names a real capture to use instead.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use accelwire_testkit::capture::{self, Format};
use accelwire_testkit::process;
use accelwire_testkit::ratio::{self, Target};

const GIGABYTE: usize = 1_000_000_000;
const COMMAND: &str = env!("CARGO_BIN_EXE_accelwire");

fn main() {
    if let Some(path) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        return speed(&path, Path::new(&path), Target::AtMost(3.0));
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("job.pcap");
    for (title, name) in
        [("mixed sizes, MTU 1500", "v41-mixed-mtu1500"), ("large, offloaded", "v50-frags")]
    {
        write_capture(&path, name, GIGABYTE / 10);
        let tenth = peak_mebibytes(&path);
        write_capture(&path, name, GIGABYTE);
        let whole = peak_mebibytes(&path);
        ratio::figure(&format!("{title}: peak MiB at 1 GB"), whole, Target::AtMost(64.0));
        ratio::figure(&format!("{title}: peak MiB at 0.1 GB"), tenth, Target::AtMost(64.0));
        speed(title, &path, Target::AtMost(3.0));
    }
    // Here the work goes by messages and not by bytes, and the JSON is longer than the capture.
    write_capture(&path, "v41-comms", GIGABYTE / 10);
    speed("small messages, 0.1 GB", &path, Target::AtMost(6.0));
}

fn write_capture(path: &Path, name: &str, len: usize) {
    let (mut packets, format) = (capture::packets(name), Format::default());
    let mut file = BufWriter::new(File::create(path).unwrap());
    let (mut bytes, mut written) = (format.header(), 0);
    while written < len {
        for packet in &mut packets {
            format.record(packet, &mut bytes);
            packet.time += 2_000_000_000;
            for end in [&mut packet.from, &mut packet.to] {
                end.set_port(end.port().wrapping_add(1));
            }
        }
        file.write_all(&bytes).unwrap();
        written += bytes.len();
        bytes.clear();
    }
    file.into_inner().unwrap().sync_all().unwrap();
}

fn speed(title: &str, path: &Path, target: Target) {
    let inspect = |flags: &[&str]| {
        let mut command = Command::new(COMMAND);
        command.args(["mpi", "inspect"]).arg(path).args(flags).stdout(Stdio::null());
        ratio::seconds(|| assert!(command.status().unwrap().success()))
    };
    let [json, report, baseline] = ratio::rounds(
        5,
        [&mut || inspect(&["--json"]), &mut || inspect(&[]), &mut || {
            ratio::seconds(|| checksum(path))
        }],
    );
    ratio::report(&format!("{title}: --json / read and CRC-32"), &json, &baseline, "s", target);
    ratio::report(&format!("{title}: report / read and CRC-32"), &report, &baseline, "s", target);
}

fn checksum(path: &Path) {
    let (mut file, mut buffer) = (File::open(path).unwrap(), vec![0; 256 << 10]);
    let mut hasher = crc32fast::Hasher::new();
    while let len @ 1.. = file.read(&mut buffer).unwrap() {
        hasher.update(&buffer[..len]);
    }
    std::hint::black_box(hasher.finalize());
}

/// Feeds the command through a pipe, so that it is still there to be asked when it has had it all.
fn peak_mebibytes(path: &Path) -> f64 {
    let mut command = Command::new(COMMAND);
    command.args(["mpi", "inspect", "--json", "-"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.spawn().unwrap();
    std::io::copy(&mut File::open(path).unwrap(), child.stdin.as_mut().unwrap()).unwrap();
    let peak = process::status(&child.id().to_string(), "VmHWM");
    assert!(child.wait().unwrap().success());
    peak as f64 / 1024.0
}
