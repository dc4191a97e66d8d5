//! Every adapter against every fault that can reach it.
//!
//! A cell runs in a process of its own, and its peer in another. It passes if the adapter's job ends
//! in time with the outcome in the table, gives every buffer back, and leaves no descriptor open.
//! To add a protocol, write its peer and its job, and add a row.

mod armnn;
mod cdi;
mod cell;
mod fence;
mod netlink;
mod ompi;
mod peer;

use std::process::{Command, ExitCode};

use accelwire_testkit::process::Finished;
use libtest_mimic::{Arguments, Trial};

use crate::cell::{Cell, Fault, Outcome, State};

struct Row {
    name: &'static str,
    peer: peer::Script,
    job: fn(&mut Cell) -> Result<(), Outcome>,
    /// One letter for each of the cells that [`columns`] lists; see [`Outcome::from_letter`]. A dash
    /// is a fault that cannot reach this adapter.
    outcomes: &'static str,
}

const fn row(
    name: &'static str,
    peer: peer::Script,
    job: fn(&mut Cell) -> Result<(), Outcome>,
    outcomes: &'static str,
) -> Row {
    Row { name, peer, job, outcomes }
}

// D done, T timed out, U unreachable, G the peer has gone, C cut off, N no descriptors.
//
// The groups are: the peer refuses | is silent, and so stops reading | half-closes | resets | dies
// (each while connecting, idle and transferring) | descriptors run out for good, or for a moment |
// signals arrive, the caller is away, the loop is edge-triggered.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    row("armnn::Profiler",               armnn::application, armnn::profiler,        "- TTT GGC GGC GGC ND DDD"),
    row("armnn::Pipe",                   armnn::application, armnn::pipe,            "- TTT GGC GGC GGC ND DDD"),
    row("armnn::Reporter",               armnn::host,        armnn::reporter,        "U TTT -GG GGG GGG DD DDD"),
    row("tokio::armnn::Profiler",        armnn::application, armnn::tokio_profiler,  "- TTT GGC GGC GGC ND DD-"),
    row("tokio::armnn::Reporter",        armnn::host,        armnn::tokio_reporter,  "U TTT -GG GGG GGG DD DD-"),
    row("ompi::Endpoint",                ompi::rank,         ompi::endpoint,         "U TTT -GG UGG UGG ND DDD"),
    row("tokio::ompi::Endpoint",         ompi::rank,         ompi::tokio_endpoint,   "U TTT -GG UGG UGG ND DD-"),
    row("shm::Endpoint",                 ompi::rank,         ompi::endpoint,         "G TTT --- --- GGG DD DDD"),
    row("tokio::shm::Endpoint",          ompi::rank,         ompi::tokio_endpoint,   "G TTT --- --- GGG DD DD-"),
    row("cdi::Transmitter",              cdi::rx,            cdi::transmitter,       "T TGG -GG TGG TGG ND DDD"),
    row("cdi::Receiver",                 cdi::tx,            cdi::receiver,          "- TGG -GG TGG TGG ND DDD"),
    row("cdi::UdpTransmitter",           cdi::udp_rx,        cdi::udp_transmitter,   "D -DD --- --- -DD DD DDD"),
    row("cdi::UdpReceiver",              cdi::udp_tx,        cdi::udp_receiver,      "- TT- --- --- TT- DD DDD"),
    row("tokio::cdi::Transmitter",       cdi::rx,            cdi::tokio_transmitter, "T TGG -GG TGG TGG ND DD-"),
    row("tokio::cdi::Receiver",          cdi::tx,            cdi::tokio_receiver,    "- TGG -GG TGG TGG ND DD-"),
    row("libfabric::Transmitter",        cdi::rx,            cdi::transmitter,       "T TGG -GG TGG TGG ND DDD"),
    row("libfabric::Receiver",           cdi::tx,            cdi::receiver,          "- TGG -GG TGG TGG ND DDD"),
    row("libfabric::tokio::Transmitter", cdi::rx,            cdi::tokio_transmitter, "T TGG -GG TGG TGG ND DD-"),
    row("libfabric::tokio::Receiver",    cdi::tx,            cdi::tokio_receiver,    "- TGG -GG TGG TGG ND DD-"),
    row("netlink::Client",               netlink::emulator,  netlink::client,        "U TT- --- --- UU- N- DDD"),
    row("netlink::Fabric",               netlink::emulator,  netlink::fabric,        "U TT- --- --- UU- N- DDD"),
    row("tokio::netlink::Client",        netlink::emulator,  netlink::tokio_client,  "U TT- --- --- UU- N- DD-"),
    row("tokio::netlink::Fabric",        netlink::emulator,  netlink::tokio_fabric,  "U TT- --- --- UU- N- DD-"),
    row("fence::wait_all",               fence::producer,    fence::wait_all,        "- -T- --- --- -G- DD DD-"),
    row("fence::Completions",            fence::producer,    fence::completions,     "- -T- --- --- -G- N- DDD"),
    row("fence::FenceSet",               fence::producer,    fence::set,             "- -T- --- --- -G- N- DDD"),
    row("tokio::fence::wait",            fence::producer,    fence::tokio_wait,      "- -T- --- --- -G- N- DD-"),
    row("tokio::fence::FenceSet",        fence::producer,    fence::tokio_set,       "- -T- --- --- -G- N- DD-"),
];

fn columns() -> Vec<Fault> {
    let mut columns = vec![Fault::Dies(State::Unconnected)];
    for fault in [Fault::Silent, Fault::HalfCloses, Fault::Resets, Fault::Dies] {
        columns.extend([State::Connecting, State::Idle, State::Transferring].map(fault));
    }
    columns.extend([Fault::NoDescriptors, Fault::BrieflyNoDescriptors]);
    columns.extend([Fault::Signals, Fault::Away, Fault::EdgeTriggered]);
    columns
}

fn cells() -> impl Iterator<Item = (String, &'static Row, Fault, Outcome)> {
    ROWS.iter().flat_map(|row| {
        let letters = row.outcomes.replace(' ', "").into_bytes();
        assert_eq!(letters.len(), columns().len(), "{}", row.name);
        columns().into_iter().zip(letters).filter_map(move |(fault, letter)| {
            Some((format!("{}::{fault:?}", row.name), row, fault, Outcome::from_letter(letter)?))
        })
    })
}

/// This program again, as one end of a cell.
fn command(end: &str, cell: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("FAULT_MATRIX_END", end).env("FAULT_MATRIX_CELL", cell);
    command
}

fn main() -> ExitCode {
    if let Ok(name) = std::env::var("FAULT_MATRIX_CELL") {
        env_logger::init();
        let (name, row, fault, expected) = cells().find(|cell| cell.0 == name).unwrap();
        match &*std::env::var("FAULT_MATRIX_END").unwrap() {
            "peer" => peer::run(row.peer, &name, fault),
            _ => Cell::run(name, fault, expected, row.job),
        }
        return ExitCode::SUCCESS;
    }
    let trials = cells().map(|(name, ..)| {
        // These need Debian's libfabric1, and run with `--ignored`.
        let is_live = name.starts_with("libfabric");
        Trial::test(name.clone(), move || {
            let finished = Finished::run(&mut command("adapter", &name), &[]);
            (finished.code == Some(0)).then_some(()).ok_or(finished.stderr.into())
        })
        .with_ignored_flag(is_live)
    });
    let mut arguments = Arguments::from_args();
    // Most cells only wait.
    arguments.test_threads.get_or_insert(8);
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}
