//! YUV4MPEG2: a line of text, and then planar frames.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use accelwire_core::cdi::media::{PixelFormat, Range, Rate, Sampling, Video};
use anyhow::{Context, Result, anyhow, bail, ensure};
use y4m::{Colorspace, Decoder, Limits};

pub const SIGNATURE: &[u8] = b"YUV4MPEG2 ";
pub const FRAME_MARK: &[u8] = b"FRAME\n";

/// The decoder takes no longer one.
const MAX_HEADER_BYTES: u64 = 1024;

/// What the first line says.
pub struct Header {
    pub line: Vec<u8>,
    pub size: (u16, u16),
    pub rate: Option<Rate>,
    pub pixel_aspect: Option<(u16, u16)>,
    /// The value of `I`: `p`, `t`, `b`, `m` or `?`.
    pub scan: u8,
    pub is_full_range: bool,
    /// The value of `C`, if CDI has no place for it.
    pub format: Result<PixelFormat, String>,
}

pub struct Reader {
    decoder: Decoder<Counted>,
    bytes_read: Rc<Cell<u64>>,
    frames: u64,
}

/// The decoder gives the same error at the end of a file and in the middle of a frame.
struct Counted(Box<dyn Read>, Rc<Cell<u64>>);

impl Read for Counted {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.read(buf).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}

impl Header {
    /// The decoder leaves interlacing and extensions to its user, takes 25 for a missing rate, and
    /// allocates a frame before its size can be checked.
    pub fn read(input: &mut impl BufRead) -> Result<Self> {
        let mut line = Vec::new();
        input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)?;
        let text = line.strip_prefix(SIGNATURE).and_then(|rest| rest.strip_suffix(b"\n"));
        let text =
            String::from_utf8_lossy(text.context("it has no whole Y4M header")?).into_owned();
        ensure!(!text.ends_with('\r'), "it was copied as text, which has changed its bytes");
        let value = |key: &str| text.rsplit(' ').find_map(|field| field.strip_prefix(key));
        let ratio = |key| {
            let ratio = y4m::Ratio::parse(value(key)?.as_bytes()).ok()?;
            Some((ratio.num, ratio.den)).filter(|&(a, b)| a != 0 && b != 0)
        };
        let side = |key| {
            let side = value(key).and_then(|it| it.parse().ok()).filter(|&side| side != 0);
            side.with_context(|| format!("its header needs a {key} from 1 to 65535"))
        };
        let colours = value("C").unwrap_or("420");
        let smallest = format!("YUV4MPEG2 W1 H1 C{colours}\n");
        let colours =
            y4m::decode(smallest.as_bytes()).ok().and_then(|it| planar(it.get_colorspace()));
        Ok(Self {
            size: (side("W")?, side("H")?),
            rate: ratio("F").and_then(|(n, d)| Rate::new(n.try_into().ok()?, d.try_into().ok()?)),
            pixel_aspect: ratio("A").map(|(across, down)| {
                let divisor = across.max(down).div_ceil(u16::MAX.into());
                [across, down].map(|side| (side / divisor).max(1) as u16).into()
            }),
            scan: value("I").and_then(|it| it.bytes().next()).unwrap_or(b'?'),
            is_full_range: value("XCOLORRANGE=") == Some("FULL"),
            format: colours.ok_or_else(|| value("C").unwrap_or_default().into()),
            line,
        })
    }
}

impl Reader {
    /// `input` follows the header, whose size has been found acceptable.
    pub fn new(header: Header, input: impl Read + 'static) -> Result<Self> {
        let bytes_read = Rc::new(Cell::new(0));
        let whole =
            Counted(Box::new(io::Cursor::new(header.line).chain(input)), bytes_read.clone());
        let decoder = Decoder::new_with_limits(whole, Limits { bytes: usize::MAX });
        let decoder = decoder.map_err(|error| anyhow!("its Y4M header is damaged: {error}"))?;
        Ok(Self { decoder, bytes_read, frames: 0 })
    }

    /// Gives `use_planes` the next frame's planes with their strides.
    pub fn next<T>(
        &mut self,
        use_planes: impl FnOnce(&[(&[u8], usize)]) -> T,
    ) -> Result<Option<T>> {
        let (before, frames) = (self.bytes_read.get(), self.frames);
        let (width, sample_bytes) = (self.decoder.get_width(), self.decoder.get_bytes_per_sample());
        let format = planar(self.decoder.get_colorspace()).and_then(PixelFormat::samples);
        let is_whole = format.is_some_and(|(sampling, _)| sampling == Sampling::YCbCr444);
        let chroma = sample_bytes * if is_whole { width } else { width.div_ceil(2) };
        match self.decoder.read_frame() {
            Ok(frame) => {
                self.frames += 1;
                let (y, cb, cr) = (frame.get_y_plane(), frame.get_u_plane(), frame.get_v_plane());
                Ok(Some(use_planes(&[(y, sample_bytes * width), (cb, chroma), (cr, chroma)])))
            }
            Err(y4m::Error::EOF) if self.bytes_read.get() == before => Ok(None),
            Err(y4m::Error::EOF) => bail!("it ends inside a frame, after {frames} whole ones"),
            Err(y4m::Error::IoError(error)) => Err(error.into()),
            Err(_) => bail!("it is damaged after {frames} frames, where `FRAME` should follow"),
        }
    }
}

fn planar(colours: Colorspace) -> Option<PixelFormat> {
    use Colorspace::*;
    Some(match colours {
        C420 | C420jpeg | C420paldv | C420mpeg2 => PixelFormat::Yuv420p,
        C420p10 => PixelFormat::Yuv420p10le,
        C420p12 => PixelFormat::Yuv420p12le,
        C422 => PixelFormat::Yuv422p,
        C422p10 => PixelFormat::Yuv422p10le,
        C422p12 => PixelFormat::Yuv422p12le,
        C444 => PixelFormat::Yuv444p,
        C444p10 => PixelFormat::Yuv444p10le,
        C444p12 => PixelFormat::Yuv444p12le,
        _ => return None,
    })
}

/// The first line for frames in [`PixelFormat::planar`]. The crate's encoder cannot say that they
/// are interlaced.
pub fn header_line(video: &Video) -> Result<String> {
    let sampling = match video.sampling {
        Sampling::YCbCr422 => "422",
        Sampling::YCbCr444 => "444",
        _ => {
            let format = PixelFormat::planar(video.sampling, video.depth);
            bail!("Y4M cannot hold RGB; add `--pix-fmt {format}` to write frames with no header");
        }
    };
    let ((width, height), (across, down)) = (video.sent_size(), video.pixel_aspect);
    let (numerator, denominator) = (video.rate.numerator(), video.rate.denominator());
    let scan = if video.interlace && !video.segmented { 't' } else { 'p' };
    let depth = if video.depth.bits() == 8 { String::new() } else { format!("p{}", video.depth) };
    let range = if video.range == Range::Narrow { "LIMITED" } else { "FULL" };
    Ok(format!(
        "YUV4MPEG2 W{width} H{height} F{numerator}:{denominator} I{scan} A{across}:{down} \
         C{sampling}{depth} XCOLORRANGE={range}\n"
    ))
}
