//! The pixel formats of files and capture cards, and the shape of their planes.

use crate::cdi::media::text::keywords;
use crate::cdi::media::{Depth, Error, ProfileVersion, Sampling};

keywords! {
    /// How a frame lies in memory or in a file. It is read and shown by ffmpeg's name.
    #[doc(alias = "pix_fmt")]
    PixelFormat, "pixel format", "cdi, uyvy422, v210, rgb24, nv12, or one of yuv420p, yuv422p, \
        yuv444p and gbrp, alone or with 10le or 12le after it" {
        /// CDI's own pixel groups, at any sampling and depth.
        Cdi = "cdi",
        /// Planes of Y, Cb and Cr in 4:2:0, at 8 bits.
        Yuv420p = "yuv420p",
        /// The same at 10 bits, in little-endian words.
        Yuv420p10le = "yuv420p10le" | "yuv420p10",
        /// The same at 12 bits.
        Yuv420p12le = "yuv420p12le" | "yuv420p12",
        /// A plane of Y, and one of Cb and Cr in turn, in 4:2:0 at 8 bits.
        Nv12 = "nv12",
        /// Planes of Y, Cb and Cr in 4:2:2, at 8 bits.
        Yuv422p = "yuv422p",
        /// The same at 10 bits, in little-endian words.
        Yuv422p10le = "yuv422p10le" | "yuv422p10",
        /// The same at 12 bits.
        Yuv422p12le = "yuv422p12le" | "yuv422p12",
        /// Cb Y0 Cr Y1 at 8 bits.
        Uyvy422 = "uyvy422",
        /// Cb Y0 Cr Y1 at 10 bits, three to a little-endian word, in lines of whole 128 bytes.
        V210 = "v210",
        /// Planes of Y, Cb and Cr in 4:4:4, at 8 bits.
        Yuv444p = "yuv444p",
        /// The same at 10 bits, in little-endian words.
        Yuv444p10le = "yuv444p10le" | "yuv444p10",
        /// The same at 12 bits.
        Yuv444p12le = "yuv444p12le" | "yuv444p12",
        /// R G B at 8 bits.
        Rgb24 = "rgb24",
        /// Planes of G, B and R at 8 bits.
        Gbrp = "gbrp",
        /// The same at 10 bits, in little-endian words.
        Gbrp10le = "gbrp10le" | "gbrp10",
        /// The same at 12 bits.
        Gbrp12le = "gbrp12le" | "gbrp12",
    }
}

/// How the samples of a line are spread over planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// One plane, packed as CDI packs it.
    Groups,
    V210,
    Planar,
    Planar420,
    Nv12,
}

const V210_BLOCK_PIXELS: usize = 48;
const V210_BLOCK_BYTES: usize = 128;

impl PixelFormat {
    /// The planar format that holds these samples unchanged.
    pub fn planar(sampling: Sampling, depth: Depth) -> Self {
        let by_depth = match sampling {
            Sampling::YCbCr422 => [Self::Yuv422p, Self::Yuv422p10le, Self::Yuv422p12le],
            Sampling::YCbCr444 => [Self::Yuv444p, Self::Yuv444p10le, Self::Yuv444p12le],
            Sampling::Rgb => [Self::Gbrp, Self::Gbrp10le, Self::Gbrp12le],
        };
        by_depth[usize::from(depth.bits() - 8) / 2]
    }

    /// The sampling and the depth in which CDI carries it with nothing lost, which for 4:2:0 is
    /// 4:2:2. [`Cdi`](Self::Cdi) has none of its own.
    pub fn samples(self) -> Option<(Sampling, Depth)> {
        use {Depth::*, Sampling::*};
        Some(match self {
            Self::Cdi => return None,
            Self::Yuv420p | Self::Nv12 | Self::Yuv422p | Self::Uyvy422 => (YCbCr422, Bits8),
            Self::Yuv420p10le | Self::Yuv422p10le | Self::V210 => (YCbCr422, Bits10),
            Self::Yuv420p12le | Self::Yuv422p12le => (YCbCr422, Bits12),
            Self::Yuv444p => (YCbCr444, Bits8),
            Self::Yuv444p10le => (YCbCr444, Bits10),
            Self::Yuv444p12le => (YCbCr444, Bits12),
            Self::Rgb24 | Self::Gbrp => (Rgb, Bits8),
            Self::Gbrp10le => (Rgb, Bits10),
            Self::Gbrp12le => (Rgb, Bits12),
        })
    }

    /// Whether CDI's packing can be converted to it, which is so for all but 4:2:0.
    pub fn can_unpack(self) -> bool {
        !self.layout().halves_chroma_lines()
    }

    pub(super) fn layout(self) -> Layout {
        match self {
            Self::Cdi | Self::Uyvy422 | Self::Rgb24 => Layout::Groups,
            Self::V210 => Layout::V210,
            Self::Yuv420p | Self::Yuv420p10le | Self::Yuv420p12le => Layout::Planar420,
            Self::Nv12 => Layout::Nv12,
            _ => Layout::Planar,
        }
    }
}

/// The size of one plane, without padding. A plane that a format lacks has no lines.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub(super) line_bytes: usize,
    pub(super) lines: usize,
}

impl Shape {
    pub(super) fn bytes(self) -> usize {
        self.line_bytes * self.lines
    }
}

impl Layout {
    pub(super) fn halves_chroma_lines(self) -> bool {
        matches!(self, Self::Planar420 | Self::Nv12)
    }

    /// `group_line_bytes` is what a line takes in CDI's packing at this depth.
    pub(super) fn shapes(
        self,
        (sampling, depth): (Sampling, Depth),
        (width, lines): (usize, usize),
        group_line_bytes: usize,
    ) -> [Shape; 3] {
        let sample_bytes = usize::from(depth.bits().div_ceil(8));
        let chroma_width = if sampling == Sampling::YCbCr422 { width.div_ceil(2) } else { width };
        let chroma_lines = if self.halves_chroma_lines() { lines.div_ceil(2) } else { lines };
        let full = |line_bytes| Shape { line_bytes, lines };
        let chroma = |samples| Shape { line_bytes: samples * sample_bytes, lines: chroma_lines };
        let none = Shape::default();
        match self {
            Self::Groups => [full(group_line_bytes), none, none],
            Self::V210 => [full(width.div_ceil(V210_BLOCK_PIXELS) * V210_BLOCK_BYTES), none, none],
            Self::Planar | Self::Planar420 => {
                [full(width * sample_bytes), chroma(chroma_width), chroma(chroma_width)]
            }
            Self::Nv12 => [full(width), chroma(2 * chroma_width), none],
        }
    }
}
