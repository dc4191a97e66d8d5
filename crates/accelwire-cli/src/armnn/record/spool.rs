//! A queue in front of a slow writer. Arm NN drops packets if we wait for a disk or a terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

/// Minutes of output from the busiest application.
const MAX_BACKLOG: usize = 512 << 20;

/// The end that never blocks.
#[derive(Clone)]
pub struct Spool {
    chunks: mpsc::Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

/// The other end. It belongs in another thread.
pub struct Drain {
    chunks: mpsc::Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

pub fn spool() -> (Spool, Drain) {
    let ((sender, receiver), backlog) = (mpsc::channel(), Arc::default());
    (Spool { chunks: sender, backlog: Arc::clone(&backlog) }, Drain { chunks: receiver, backlog })
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.backlog.fetch_add(bytes.len(), Relaxed) > MAX_BACKLOG {
            return Err(io::Error::other("512 MiB wait to be written; use a faster disk"));
        }
        self.chunks.send(bytes.into()).map_err(|_| io::Error::other("its writer has failed"))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drain {
    /// The bytes that wait.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    /// Writes until every [`Spool`] is dropped.
    pub fn feed(mut self, mut writer: impl Write) -> io::Result<()> {
        self.try_for_each(|chunk| writer.write_all(&chunk))
    }
}

/// Waits for each piece, and ends when every [`Spool`] is dropped.
impl Iterator for Drain {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let chunk = self.chunks.recv().ok()?;
        self.backlog.fetch_sub(chunk.len(), Relaxed);
        Some(chunk)
    }
}
