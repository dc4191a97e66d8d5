//! Opens and decompresses a source, and puts that off until it is read.

use std::cell::RefCell;
use std::io::{self, Read};
use std::rc::Rc;

use autocompress::{Decoder, Format};

/// The longest of the formats' magic numbers: xz's.
const MAGIC_LEN: u64 = 6;

/// Reads gzip, zstd, lz4 and xz, and passes anything else on as it is.
pub(crate) fn unpack<'a>(source: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, Format)> {
    let source = Shared(Rc::new(RefCell::new(source)));
    let (decoder, format) = source.decoder()?;
    Ok((
        if format == Format::Unknown { decoder } else { Box::new(Joined { source, decoder }) },
        format,
    ))
}

/// Compressed files that `cat` has joined. lz4's decoder ends with the first.
struct Joined<'a, R> {
    source: Shared<R>,
    decoder: Box<dyn Read + 'a>,
}

struct Shared<R>(Rc<RefCell<R>>);

impl<'a, R: Read + 'a> Shared<R> {
    fn decoder(&self) -> io::Result<(Box<dyn Read + 'a>, Format)> {
        let (mut source, mut magic) = (Self(Rc::clone(&self.0)), Vec::new());
        source.by_ref().take(MAGIC_LEN).read_to_end(&mut magic)?;
        let format = autocompress::suggest_format(&magic[..])?;
        Ok((Box::new(Decoder::new(io::Cursor::new(magic).chain(source), format)?), format))
    }
}

impl<R: Read> Read for Shared<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}

impl<'a, R: Read + 'a> Read for Joined<'a, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.decoder.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let format;
            (self.decoder, format) = self.source.decoder()?;
            if format == Format::Unknown {
                return self.decoder.read(buffer);
            }
        }
    }
}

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
            None => self.source.insert(unpack((self.open)()?)?.0).read(buffer),
        }
    }
}
