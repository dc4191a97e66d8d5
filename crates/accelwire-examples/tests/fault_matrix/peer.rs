//! The peer's process. It is healthy until the cell's process tells it to commit the fault, which it
//! does to all its sockets alike.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use accelwire_os::{Clock, Watch};
use nix::libc::linger;
use nix::sys::signal::{Signal, raise};
use nix::sys::socket::{Shutdown, setsockopt, shutdown, sockopt};

use crate::cell::{Fault, State};

/// Sets a peer up, from the cell's name and the adapter's address if that listens. It gives its own
/// address, and a function that does a moment's work for the state that the job has passed.
pub type Script = fn(&str, &str) -> (String, Box<dyn FnMut(State)>);

/// How long one step of a script may wait.
pub const MOMENT: Option<Duration> = Some(Duration::from_millis(5));

/// The orders to commit the fault, and to stop until the next order. Any other is the number of a
/// [`State`].
pub const MISBEHAVE: u8 = u8::MAX;
pub const HOLD: u8 = u8::MAX - 1;

pub fn run(script: Script, cell: &str, fault: Fault) {
    let (address, mut step) = script(cell, &std::env::args().nth(1).unwrap());
    println!("{address}");
    // Standard input has a buffer, which would hide an order from `poll`.
    let mut orders = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    let (clock, mut passed) = (Clock::new(), State::Unconnected);
    loop {
        // Until the job is past connecting, the peer answers nothing.
        let deadline = (passed != State::Unconnected).then(|| clock.now());
        let watch = Watch::new(orders.as_fd(), true, false);
        if accelwire_os::poll(&mut [watch], &clock, deadline).unwrap() == 0 {
            step(passed);
            continue;
        }
        let mut order = [0];
        match orders.read_exact(&mut order).map(|()| order[0]) {
            Err(_) => return,
            Ok(MISBEHAVE) => misbehave(fault),
            Ok(HOLD) => raise(Signal::SIGSTOP).unwrap(),
            Ok(number) => passed = State::ALL[usize::from(number)],
        }
    }
}

fn misbehave(fault: Fault) {
    // Descriptors that are not connected sockets refuse these calls.
    for fd in 3..100 {
        match fault {
            Fault::HalfCloses(_) => _ = shutdown(fd, Shutdown::Write),
            Fault::Resets(_) => {
                #[expect(unsafe_code, reason = "the adapters keep their sockets to themselves")]
                // SAFETY: a number that is not open gives `EBADF`, and nothing is closed meanwhile.
                let socket = unsafe { BorrowedFd::borrow_raw(fd) };
                _ = setsockopt(&socket, sockopt::Linger, &linger { l_onoff: 1, l_linger: 0 });
            }
            _ => {}
        }
    }
    let stays = matches!(fault, Fault::Silent(_) | Fault::HalfCloses(_));
    raise(if stays { Signal::SIGSTOP } else { Signal::SIGKILL }).unwrap();
}
