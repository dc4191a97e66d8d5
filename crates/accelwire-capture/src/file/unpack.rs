//! Opens and decompresses a source, and puts that off until it is read.

use std::io::{self, Read};

use accelwire_os::unpack;

/// A file that is opened at its first read. `tcpdump -C` can leave more than may be open at once.
pub(crate) struct Unopened<'a, F> {
    open: F,
    source: Option<Box<dyn Read + 'a>>,
}

impl<F> Unopened<'_, F> {
    pub(crate) fn new(open: F) -> Self {
        Self { open, source: None }
    }
}

impl<'a, F: FnMut() -> io::Result<R>, R: Read + 'a> Read for Unopened<'a, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.source {
            Some(source) => source.read(buffer),
            None => self.source.insert(unpack((self.open)()?)?).read(buffer),
        }
    }
}
