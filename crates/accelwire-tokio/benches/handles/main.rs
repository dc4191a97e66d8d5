//! Each tokio handle beside its blocking adapter, both with default settings.
//!
//! The two ends of a connection are of the same kind, and each has a thread. Under tokio that thread
//! is a current-thread runtime.

mod armnn;
mod cdi;
mod netlink;
mod ompi;

use accelwire_testkit::ratio::{Target, report, rounds};

const TARGET: Target = Target::AtLeast(0.9);

fn main() {
    armnn::run();
    ompi::run();
    cdi::run();
    netlink::run();
}

/// Prints tokio's rate over the blocking one. An argument picks the figures that have it in their name.
fn compare(
    name: &str,
    unit: &str,
    target: Target,
    tokio: impl Fn() -> f64,
    blocking: impl Fn() -> f64,
) {
    if std::env::args().skip(1).all(|word| word.starts_with('-') || name.contains(&word)) {
        let [tokio, blocking] = rounds(9, [&mut &tokio, &mut &blocking]);
        report(&format!("tokio : blocking, {name}"), &tokio, &blocking, unit, target);
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Runs the two ends, and gives what the second measured.
fn both(first: impl FnOnce() + Send, second: impl FnOnce() -> f64) -> f64 {
    std::thread::scope(|scope| {
        scope.spawn(first);
        second()
    })
}
