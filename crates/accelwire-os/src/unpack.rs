//! Decompresses the files that users bring: captures and recordings.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The longest of the formats' magic numbers: xz's.
const MAGIC_BYTES: u64 = 6;
const BUFFER_BYTES: usize = 64 << 10;
/// Four times what `xz -9` needs.
const MAX_XZ_KIB: u32 = 256 << 10;

/// Reads gzip, zstd, lz4 and xz, also as `cat` joins them, and passes anything else on as it is.
///
/// A file that is cut short gives what it holds, and then `UnexpectedEof`. One that needs a window
/// of more than 128 MiB (zstd, whose own command has that limit) or 256 MiB (xz) is an error.
///
/// ```
/// use std::io::Read;
///
/// let mut text = String::new();
/// accelwire_os::unpack(&b"not compressed"[..])?.read_to_string(&mut text)?;
/// assert_eq!(text, "not compressed");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn unpack<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(source);
    let buffered = |whole| BufReader::with_capacity(BUFFER_BYTES, whole);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(buffered(whole))),
        // `pzstd` starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Zstd { source: buffered(whole), frame: FrameDecoder::new(), fault: None })
        }
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            Box::new(Lz4(lz4_flex::frame::FrameDecoder::new(buffered(whole))))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(XzReader::new_mem_limit(buffered(whole), true, MAX_XZ_KIB))
        }
        _ => Box::new(whole),
    })
}

/// Goes on from frame to frame, where the decoder stops after each.
struct Lz4<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4<R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        loop {
            let n = self.0.read(buf)?;
            if n > 0 || buf.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(n);
            }
        }
    }
}

/// Goes on from frame to frame and compares checksums, which the decoder leaves to its user.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
    /// To be given once what came before it has been read.
    fault: Option<(ErrorKind, String)>,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if let Some((kind, text)) = &self.fault {
                return Err(io::Error::new(*kind, format!("zstd: {text}")));
            }
            if !self.frame.is_finished() {
                self.next_block()?;
            } else if !self.next_frame()? {
                return Ok(0);
            }
        }
        self.frame.read(buf)
    }
}

impl<R: BufRead> Zstd<R> {
    fn next_block(&mut self) -> io::Result<()> {
        /// An empty last block, and room for a checksum.
        const END_OF_FRAME: &[u8] = &[1, 0, 0, 0, 0, 0, 0];
        let one = || BlockDecodingStrategy::UptoBlocks(1);
        if let Err(error) = self.frame.decode_blocks(&mut self.source, one()) {
            self.fail(error)?;
            // The decoder holds back a window of megabytes until its frame ends.
            _ = self.frame.decode_blocks(END_OF_FRAME, one());
        }
        Ok(())
    }

    /// False at the end of the file.
    fn next_frame(&mut self) -> io::Result<bool> {
        let stored = self.frame.get_checksum_from_data();
        if stored.is_some() && stored != self.frame.get_calculated_checksum() {
            self.fault = Some((ErrorKind::InvalidData, "the checksum is wrong".into()));
            return Ok(true);
        }
        if self.source.fill_buf()?.is_empty() {
            return Ok(false);
        }
        match self.frame.init(&mut self.source) {
            Ok(()) => {}
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                if io::copy(&mut skipped, &mut io::sink())? < length.into() {
                    self.fault = Some((ErrorKind::UnexpectedEof, "the file is cut short".into()));
                }
            }
            Err(error) => self.fail(error)?,
        }
        Ok(true)
    }

    fn fail(&mut self, error: FrameDecoderError) -> io::Result<()> {
        let is_cut = self.source.fill_buf()?.is_empty();
        let kind = if is_cut { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData };
        self.fault = Some((kind, error.to_string()));
        Ok(())
    }
}
