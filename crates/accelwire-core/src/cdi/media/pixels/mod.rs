//! Converts frames between CDI's pixel groups and the pixel formats of files and capture cards.
//!
//! Each line goes through a buffer of 16-bit samples that stays in the first-level cache, so every
//! layout and every depth is written once, and any two combine.

mod bits;
mod format;
mod line;

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use fearless_simd::{Level, Simd, dispatch};

pub use format::PixelFormat;

use super::{Error, Range, Sampling, Video};
use format::{Layout, Shape};
use line::Line;

/// Where the lines of an interlaced frame lie. CDI's first field is the top one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Fields {
    /// The two fields take turns, as in files.
    Woven,
    /// In each plane the first field comes before the second, as in CDI.
    Separate,
}

/// Converts the frames of one [`Video`] from and to one [`PixelFormat`].
///
/// No sample changes if the two have the same depth. Otherwise samples are scaled, as their range
/// asks. 4:2:0 can only be packed, and its missing chroma lines are interpolated within each field.
///
/// ```
/// use accelwire_core::cdi::media::{Converter, PixelFormat, Video};
///
/// let video = Video::new(2, 1, "25".parse()?);
/// let mut converter = Converter::new(&video, PixelFormat::Yuv422p10le)?;
/// let frame = [0x3ff_u16, 0, 0x200, 0x200].map(u16::to_le_bytes).concat(); // Y0 Y1, Cb, Cr
///
/// let mut payload = vec![0; video.frame_bytes() as usize];
/// converter.pack(&frame, &mut payload)?;
/// assert_eq!(payload, [0x80, 0x3f, 0xf8, 0x00, 0x00]);
///
/// let mut copy = vec![0; converter.frame_bytes()];
/// converter.unpack(&payload, &mut copy)?;
/// assert_eq!(copy, frame);
/// # Ok::<(), accelwire_core::cdi::media::Error>(())
/// ```
#[derive(Clone)]
pub struct Converter {
    video: Video,
    format: PixelFormat,
    line: Line,
    fields: Fields,
    shapes: [Shape; 3],
    payload: Shape,
    /// The samples of a line that belong to a pixel. The rest are zero.
    line_samples: usize,
    spans_range: [bool; 24],
    level: Level,
    samples: Vec<u16>,
    /// The same line with the chroma of its other neighbour, for 4:2:0.
    neighbour: Vec<u16>,
}

impl Converter {
    /// Fails unless `format` has the video's sampling, and for video with alpha. A partial frame is
    /// converted at its own size. Interlaced frames are taken to be woven, except in
    /// [`PixelFormat::Cdi`].
    pub fn new(video: &Video, format: PixelFormat) -> Result<Self, Error> {
        video.check_geometry()?;
        let (sampling, depth) = format.samples().unwrap_or((video.sampling, video.depth));
        if sampling != video.sampling {
            return Err(Error::invalid("pixel format", format, "one with the video's sampling"));
        }
        if video.alpha {
            return Err(Error::invalid("alpha_included", "enabled", "off to convert pixels"));
        }
        let (width, lines) = video.sent_size();
        let (width, lines) = (usize::from(width), usize::from(lines));
        // No pixel format takes more than 6 bytes a pixel, or pads a line by more than 128.
        if (6 * width + 128).checked_mul(lines).is_none() {
            return Err(Error::invalid("height", lines, "small enough for this host's memory"));
        }
        let (layout, mut own_depth) = (format.layout(), *video);
        own_depth.depth = depth;
        let (line_samples, pattern): (_, &[bool]) = match sampling {
            Sampling::YCbCr422 => (2 * width + width % 2, &[false, true]),
            Sampling::YCbCr444 => (3 * width, &[false, true, false]),
            Sampling::Rgb => (3 * width, &[true]),
        };
        let samples = vec![0; line_samples.next_multiple_of(line::PADDING)];
        Ok(Self {
            video: *video,
            format,
            line: Line { layout, sampling, depth },
            fields: if format == PixelFormat::Cdi { Fields::Separate } else { Fields::Woven },
            shapes: layout.shapes((sampling, depth), (width, lines), own_depth.line_bytes()),
            payload: Shape { line_bytes: video.line_bytes(), lines },
            line_samples,
            spans_range: core::array::from_fn(|i| {
                video.range == Range::Full && pattern[i % pattern.len()]
            }),
            level: Level::try_detect().unwrap_or(Level::baseline()),
            neighbour: samples.clone(),
            samples,
        })
    }

    /// Says where the fields of an interlaced frame lie in the pixel format. With
    /// [`PixelFormat::Cdi`] and [`Fields::Woven`], it only weaves and separates them.
    #[must_use]
    pub fn with_fields(self, fields: Fields) -> Self {
        Self { fields, ..self }
    }

    /// The size of a frame in the pixel format, with its planes back to back.
    pub fn frame_bytes(&self) -> usize {
        self.shapes.iter().map(|shape| shape.bytes()).sum()
    }

    /// Converts a `frame` of [`frame_bytes`](Self::frame_bytes) to a `payload` of
    /// [`Video::frame_bytes`]. After [`Error::SampleTooWide`] the payload is whole, with those samples
    /// at their largest value.
    pub fn pack(&mut self, frame: &[u8], payload: &mut [u8]) -> Result<(), Error> {
        check_size(frame.len(), self.frame_bytes())?;
        let [a, b, c] = self.shapes;
        let (first, rest) = frame.split_at(a.bytes());
        let (second, third) = rest.split_at(b.bytes());
        let planes = [(first, a.line_bytes), (second, b.line_bytes), (third, c.line_bytes)];
        self.pack_planes(&planes, payload)
    }

    /// The same for planes that lie apart, as a decoder gives them. Each comes with its stride: the
    /// bytes from one line to the next.
    pub fn pack_planes(
        &mut self,
        planes: &[(&[u8], usize)],
        payload: &mut [u8],
    ) -> Result<(), Error> {
        let planes = [0, 1, 2].map(|i| planes.get(i).copied().unwrap_or_default());
        self.check(planes.map(|(plane, stride)| (plane.len(), stride)), payload.len())?;
        match dispatch!(self.level, simd => self.pack_lines(simd, planes, payload)) {
            true => Err(Error::SampleTooWide { format: self.format }),
            false => Ok(()),
        }
    }

    /// Converts a `payload` to a `frame` of [`frame_bytes`](Self::frame_bytes).
    pub fn unpack(&mut self, payload: &[u8], frame: &mut [u8]) -> Result<(), Error> {
        check_size(frame.len(), self.frame_bytes())?;
        let [a, b, c] = self.shapes;
        let (first, rest) = frame.split_at_mut(a.bytes());
        let (second, third) = rest.split_at_mut(b.bytes());
        let mut planes = [(first, a.line_bytes), (second, b.line_bytes), (third, c.line_bytes)];
        self.unpack_planes(payload, &mut planes)
    }

    /// The same for planes that lie apart, each with its stride. Their padding is left as it is.
    pub fn unpack_planes(
        &mut self,
        payload: &[u8],
        planes: &mut [(&mut [u8], usize)],
    ) -> Result<(), Error> {
        if !self.format.can_unpack() {
            return Err(Error::invalid("pixel format", self.format, "other than 4:2:0 to unpack"));
        }
        let mut given = planes.iter_mut().map(|(plane, stride)| (&mut **plane, *stride));
        let planes = [(); 3].map(|()| given.next().unwrap_or_default());
        self.check(planes.each_ref().map(|(plane, stride)| (plane.len(), *stride)), payload.len())?;
        dispatch!(self.level, simd => self.unpack_lines(simd, payload, planes));
        Ok(())
    }

    fn check(&self, planes: [(usize, usize); 3], payload_bytes: usize) -> Result<(), Error> {
        for (plane, ((length, stride), shape)) in planes.into_iter().zip(self.shapes).enumerate() {
            let Shape { line_bytes, lines } = shape;
            let needed = stride.saturating_mul(lines.saturating_sub(1)).saturating_add(line_bytes);
            if stride < line_bytes || length < needed {
                return Err(Error::PlaneSize { plane, line_bytes, lines });
            }
        }
        check_size(payload_bytes, self.payload.bytes())
    }

    /// Gives whether any sample was too wide.
    #[inline(always)]
    fn pack_lines<S: Simd>(
        &mut self,
        simd: S,
        planes: [(&[u8], usize); 3],
        payload: &mut [u8],
    ) -> bool {
        let (depth, mut too_wide) = (self.line.depth, false);
        let has_spare_bits =
            depth.bits() > 8 && matches!(self.line.layout, Layout::Planar | Layout::Planar420);
        for (number, out) in payload.chunks_exact_mut(self.payload.line_bytes).enumerate() {
            let (row, chroma_rows, eighths) = self.rows_of(number);
            let buffers = [&mut self.samples, &mut self.neighbour];
            let count = if eighths == 0 { 1 } else { 2 };
            for (samples, chroma_row) in buffers.into_iter().zip(chroma_rows).take(count) {
                let lines = [(0, row), (1, chroma_row), (2, chroma_row)]
                    .map(|(i, row)| &planes[i].0[self.shapes[i].line(row, planes[i].1)]);
                self.line.read(simd, lines, samples);
                samples[self.line_samples..].fill(0);
                too_wide |= has_spare_bits && line::clip(depth, samples);
                line::rescale(depth, self.video.depth, &self.spans_range, samples);
            }
            if eighths != 0 {
                line::blend(&mut self.samples, &self.neighbour, eighths);
            }
            bits::pack(simd, self.video.depth, &self.samples, out);
        }
        too_wide
    }

    #[inline(always)]
    fn unpack_lines<S: Simd>(
        &mut self,
        simd: S,
        payload: &[u8],
        mut planes: [(&mut [u8], usize); 3],
    ) {
        for (number, bytes) in payload.chunks_exact(self.payload.line_bytes).enumerate() {
            let (row, ..) = self.rows_of(number);
            bits::unpack(simd, self.video.depth, bytes, &mut self.samples);
            self.samples[self.line_samples..].fill(0);
            line::rescale(self.video.depth, self.line.depth, &self.spans_range, &mut self.samples);
            let [a, b, c] = planes.each_mut();
            let lines = [(0, a), (1, b), (2, c)]
                .map(|(i, (plane, stride))| &mut plane[self.shapes[i].line(row, *stride)]);
            self.line.write(simd, &self.samples, lines);
        }
    }

    /// For a line of the payload: its row in the first plane, the nearest and the next nearest row
    /// of chroma, and the weight of the latter in eighths.
    fn rows_of(&self, number: usize) -> (usize, [usize; 2], u16) {
        let (interlace, lines) = (self.video.interlace, self.payload.lines);
        let second = usize::from(interlace && number >= lines.div_ceil(2));
        let in_field = number - second * lines.div_ceil(2);
        let row = |in_field: usize, lines: usize| match self.fields {
            _ if !interlace => in_field,
            Fields::Woven => 2 * in_field + second,
            Fields::Separate => in_field + second * lines.div_ceil(2),
        };
        let luma = row(in_field, lines);
        if !self.line.layout.halves_chroma_lines() {
            return (luma, [luma; 2], 0);
        }
        let chroma_lines = self.shapes[1].lines;
        // The halves of a segmented frame are one picture, whose chroma was not cut by fields.
        let by_fields = interlace && !self.video.segmented && chroma_lines > 1;
        let (line, chroma_in_field) = match (by_fields, interlace) {
            (true, _) => (in_field, (chroma_lines + 1 - second) / 2),
            (false, true) => (2 * in_field + second, chroma_lines),
            (false, false) => (in_field, chroma_lines),
        };
        let (near, is_below) = (line / 2, line % 2 == 1);
        let far = if is_below { near + 1 } else { near.saturating_sub(1) };
        let [near, far] = [near, far].map(|line| line.min(chroma_in_field - 1));
        if !by_fields {
            return (luma, [near, far], 2);
        }
        // As in MPEG-2, the top field's chroma lies a quarter of the way down from one of its lines
        // to the next, and the bottom field's three quarters.
        let eighths = if is_below == (second == 1) { 1 } else { 3 };
        (luma, [near, far].map(|line| row(line, chroma_lines)), eighths)
    }
}

impl Shape {
    fn line(self, row: usize, stride: usize) -> core::ops::Range<usize> {
        let start = if self.lines == 0 { 0 } else { row * stride };
        start..start + self.line_bytes
    }
}

fn check_size(size: usize, frame_bytes: usize) -> Result<(), Error> {
    let error = Error::FrameSize { size, frame_bytes: frame_bytes as u64 };
    if size == frame_bytes { Ok(()) } else { Err(error) }
}

impl fmt::Debug for Converter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Converter")
            .field("video", &self.video)
            .field("format", &self.format)
            .field("fields", &self.fields)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdi::media::Depth;

    /// The other tests see only the best instructions of the host that they run on.
    #[test]
    fn the_baseline_instructions_give_the_same_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (width, depth) in (1..40).flat_map(|w| [(w, Depth::Bits10), (w, Depth::Bits12)]) {
            let mut video = Video::new(width, 2, "25".parse().unwrap());
            (video.sampling, video.depth) = (Sampling::Rgb, depth);
            let best = Converter::new(&video, PixelFormat::Gbrp12le).unwrap();
            let payload: Vec<u8> = (0..video.frame_bytes()).map(|_| rng.u8(..)).collect();
            let plain = Converter { level: Level::baseline(), ..best.clone() };
            let [best, plain] = [best, plain].map(|mut converter| {
                let (mut frame, mut again) = (vec![0; converter.frame_bytes()], payload.clone());
                converter.unpack(&payload, &mut frame).unwrap();
                converter.pack(&frame, &mut again).unwrap();
                (frame, again)
            });
            assert_eq!(best, plain);
        }
    }
}
