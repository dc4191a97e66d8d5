//! Sleeps until the connection, a file's thread or a signal has something to say.

use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use accelwire_core::Time;
use accelwire_os::{Clock, Watch};
use signal_hook::consts::{SIGINT, SIGTERM};

pub struct Sleeper {
    pub clock: Clock,
    bell: UnixStream,
    waker: Waker,
    interrupted: Arc<AtomicBool>,
}

#[derive(Clone)]
pub struct Waker(Arc<UnixStream>);

impl Sleeper {
    /// From here on, Ctrl-C and `kill` only set [`is_interrupted`](Self::is_interrupted).
    pub fn new() -> io::Result<Self> {
        let ((bell, button), interrupted) = (UnixStream::pair()?, Arc::default());
        bell.set_nonblocking(true)?;
        button.set_nonblocking(true)?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
            signal_hook::low_level::pipe::register(signal, button.try_clone()?)?;
        }
        Ok(Self { clock: Clock::new(), bell, waker: Waker(Arc::new(button)), interrupted })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Ends at the earliest of `deadlines`, if not before.
    pub fn sleep(
        &self,
        connection: Option<BorrowedFd<'_>>,
        deadlines: impl IntoIterator<Item = Option<Time>>,
    ) -> io::Result<()> {
        let bell = std::os::fd::AsFd::as_fd(&self.bell);
        let mut watches = [bell, connection.unwrap_or(bell)].map(|fd| Watch::new(fd, true, false));
        accelwire_os::poll(&mut watches, &self.clock, deadlines.into_iter().flatten().min())?;
        if watches[0].readable() {
            // What is left only ends the next sleep early.
            _ = (&self.bell).read(&mut [0; 512]);
        }
        Ok(())
    }
}

impl Waker {
    pub fn wake(&self) {
        // A full socket is awake enough.
        _ = (&*self.0).write(&[0]);
    }
}
