//! The Arm NN adapters over real sockets.

mod event_loop;
mod listener;
mod pipe;
mod profiler;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));
const AT_ONCE: Option<Duration> = Some(Duration::ZERO);

/// A writer that the test can still read after giving it away.
#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    fn bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
