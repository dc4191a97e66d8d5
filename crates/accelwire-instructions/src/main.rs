//! Counts the instructions of the hottest paths under callgrind, and compares them with `counts.txt`.
//! Unlike times, they are the same on a busy machine.
//!
//! `.ci/run instructions` checks, and `.ci/run record_instructions` writes `counts.txt` anew. To see
//! where they go, give `target/release/NAME.callgrind` to `callgrind_annotate`.

mod mpi;
mod others;

use std::io::Read;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

/// Runs in one thread and in memory, and gives how many times it did the thing that is counted.
type Workload = fn() -> u64;

const WORKLOADS: [(&str, Workload); 11] = [
    ("mpi-message-tcp", || mpi::messages(mpi::over_tcp())),
    ("mpi-message-shm", || mpi::messages(mpi::over_shared_memory())),
    ("mpi-message-shm-at-once", mpi::messages_at_once),
    ("mpi-barrier-tcp", || mpi::barriers(mpi::over_tcp())),
    ("mpi-barrier-shm", || mpi::barriers(mpi::over_shared_memory())),
    ("mpi-allreduce-tcp", || mpi::allreduces(mpi::over_tcp())),
    ("mpi-allreduce-shm", || mpi::allreduces(mpi::over_shared_memory())),
    ("cdi-1080p-frame", others::cdi_frames),
    ("armnn-record", others::armnn_records),
    ("inspect-packet", others::captured_packets),
    ("netlink-request", others::netlink_requests),
];

const COUNTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/counts.txt");

/// Room for another release of the compiler or of glibc. Valgrind shows every processor with AVX2 as
/// the same one.
const TOLERANCE: f64 = 0.10;

/// Callgrind counts `rep movsb` once for each byte, which would hide all else in a large copy.
const PLAIN_COPIES: &str = "glibc.cpu.x86_rep_movsb_threshold=0x7fffffff:\
    glibc.cpu.x86_rep_stosb_threshold=0x7fffffff:glibc.cpu.x86_non_temporal_threshold=0x7fffffff";

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        None => check(),
        Some("--record") => record(),
        Some(name) => {
            let found = WORKLOADS.iter().find(|(known, _)| *known == name);
            println!("{}", found.context("give nothing, --record or a workload's name")?.1());
            Ok(())
        }
    }
}

fn check() -> Result<()> {
    let (counts, mut slower) = (fs::read_to_string(COUNTS)?, Vec::new());
    let architecture = counts.lines().next().unwrap_or_default();
    ensure!(architecture == env::consts::ARCH, "the counts were recorded on {architecture}");
    for (name, _) in WORKLOADS {
        let recorded = counts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let recorded: u64 = recorded.with_context(|| format!("{name} has no count"))?.parse()?;
        let now = measure(name)?;
        let change = now as f64 / recorded as f64 - 1.0;
        let remark = if change < -TOLERANCE { "; record it anew to keep the gain" } else { "" };
        println!("{name:24} {now:8}, {:+.1}% of {recorded}{remark}", 100.0 * change);
        slower.extend((change > TOLERANCE).then_some(name));
    }
    if !slower.is_empty() {
        bail!("slower: {}. If that is meant, run `.ci/run record_instructions`", slower.join(", "));
    }
    Ok(())
}

fn record() -> Result<()> {
    let mut counts = format!("{}\n", env::consts::ARCH);
    for (name, _) in WORKLOADS {
        counts += &format!("{name} {}\n", measure(name)?);
    }
    print!("{counts}");
    Ok(fs::write(COUNTS, counts)?)
}

/// The instructions for one thing that the workload does.
fn measure(name: &str) -> Result<u64> {
    let program = env::current_exe()?;
    let profile = program.with_file_name(format!("{name}.callgrind"));
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--quiet", "--toggle-collect=*::counted"]);
    valgrind.arg(format!("--callgrind-out-file={}", profile.display())).arg(program).arg(name);
    let run =
        valgrind.env("GLIBC_TUNABLES", PLAIN_COPIES).output().context("cannot run valgrind")?;
    ensure!(run.status.success(), "{name} failed: {}", String::from_utf8_lossy(&run.stderr));
    let times: u64 = String::from_utf8(run.stdout)?.trim().parse()?;

    let profile = fs::read_to_string(profile)?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
    let total: u64 = total.context("callgrind gave no total")?.trim().parse()?;
    ensure!(total > times && times > 0, "nothing of {name} was counted");
    Ok(total / times)
}

/// Callgrind counts only while this function is on the stack.
#[inline(never)]
fn counted(work: &mut dyn FnMut()) {
    std::hint::black_box(work)();
    // Otherwise the call would be a jump, and leave the function.
    std::hint::black_box(());
}

/// Counts `times` calls, after as many that fill the pools and caches.
fn when_warm(times: u64, mut work: impl FnMut()) -> u64 {
    let mut repeat = || (0..times).for_each(|_| work());
    repeat();
    counted(&mut repeat);
    times
}

fn recording(name: &str) -> Vec<u8> {
    let path = format!("{}/../accelwire-testkit/recordings/{name}", env!("CARGO_MANIFEST_DIR"));
    let (mut file, mut bytes) =
        (accelwire_os::unpack(fs::File::open(path).unwrap()).unwrap(), Vec::new());
    file.read_to_end(&mut bytes).unwrap();
    bytes
}
