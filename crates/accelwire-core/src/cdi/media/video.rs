//! The baseline video profile: uncompressed frames of SMPTE ST 2110-20 pixel groups.

use core::fmt;
use core::str::FromStr;

use super::text::{Entries, Writer, keywords, number};
use super::{Error, ProfileVersion, Rate};

/// The format of a video stream.
///
/// A payload is one frame: pixel groups, line after line, with no headers. Samples are packed most
/// significant bit first, as Cb Y0 Cr Y1, Cb Y Cr or R G B. An interlaced frame is its first field
/// and then its second. Alpha follows all of the colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiAvmVideoConfig")]
#[non_exhaustive]
pub struct Video {
    /// How it is spelled on the wire.
    pub version: ProfileVersion,
    /// Pixels in a line of the whole frame.
    pub width: u16,
    /// Lines in the whole frame.
    pub height: u16,
    /// Frames a second, never fields.
    #[doc(alias = "exactframerate")]
    pub rate: Rate,
    /// Which samples a pixel has.
    pub sampling: Sampling,
    /// Bits in a sample.
    pub depth: Depth,
    /// The colour space.
    pub colorimetry: Colorimetry,
    /// Whether a frame is two fields.
    pub interlace: bool,
    /// Whether those two fields are the halves of one progressive picture. It needs `interlace`.
    pub segmented: bool,
    /// How sample values map to light.
    pub transfer: Transfer,
    /// Which sample values are in use.
    pub range: Range,
    /// A pixel's shape, as width and height.
    #[doc(alias = "PAR")]
    pub pixel_aspect: (u16, u16),
    /// Whether an alpha plane follows the colour.
    pub alpha: bool,
    /// The part of the frame that is sent, if not all of it is.
    pub partial_frame: Option<Rectangle>,
}

impl Video {
    /// Progressive YCbCr 4:2:2 at 10 bits, in BT.709, with square pixels.
    pub fn new(width: u16, height: u16, rate: Rate) -> Self {
        Self {
            version: ProfileVersion::default(),
            width,
            height,
            rate,
            sampling: Sampling::YCbCr422,
            depth: Depth::Bits10,
            colorimetry: Colorimetry::Bt709,
            interlace: false,
            segmented: false,
            transfer: Transfer::default(),
            range: Range::default(),
            pixel_aspect: (1, 1),
            alpha: false,
            partial_frame: None,
        }
    }

    /// The size of a pixel group: the fewest pixels that fill whole bytes.
    #[doc(alias = "pgroup")]
    pub fn unit_bytes(&self) -> usize {
        let samples_per_pixel = if self.sampling == Sampling::YCbCr422 { 2 } else { 3 };
        self.unit_pixels() * samples_per_pixel * usize::from(self.depth.bits()) / 8
    }

    /// How many pixels such a group holds.
    pub fn unit_pixels(&self) -> usize {
        match (self.sampling, self.depth) {
            (Sampling::YCbCr422, _) | (_, Depth::Bits12) => 2,
            (_, Depth::Bits8) => 1,
            (_, Depth::Bits10) => 4,
        }
    }

    /// The size of a payload. Each line is filled up to a whole pixel group, and each line of alpha
    /// to a whole byte.
    pub fn frame_bytes(&self) -> u64 {
        let (pixels, lines) = self.sent_size();
        let alpha_bits = if self.alpha { usize::from(self.depth.bits()) } else { 0 };
        let alpha = (usize::from(pixels) * alpha_bits).div_ceil(8);
        (self.line_bytes() + alpha) as u64 * u64::from(lines)
    }

    /// The width and the height of what a payload holds: the whole frame, or its partial frame.
    pub fn sent_size(&self) -> (u16, u16) {
        let part = self.partial_frame.unwrap_or_default();
        let lines = match part.height {
            0 => self.height,
            // The rectangle counts lines of the first field, and the second field's come too.
            lines if self.interlace => lines.saturating_mul(2).min(self.height),
            lines => lines,
        };
        (if part.width == 0 { self.width } else { part.width }, lines)
    }

    /// The size of a line's colour.
    pub(super) fn line_bytes(&self) -> usize {
        usize::from(self.sent_size().0).div_ceil(self.unit_pixels()) * self.unit_bytes()
    }

    pub(super) fn read(entries: Entries<'_>) -> Result<Self, Error> {
        let size =
            |key, text: &str| number(text).ok_or_else(|| Error::invalid(key, text, SIZE_RANGE));
        let version = entries.version()?;
        let (sampling, depth) = (entries.required("sampling")?, entries.required("depth")?);
        // SDKs before 2.3.0 write `width=1920, height=1080;`.
        let width = entries.required("width")?;
        let video = Self {
            version,
            sampling: sampling.parse()?,
            depth: depth.parse()?,
            width: size("width", width.strip_suffix(',').unwrap_or(width))?,
            height: size("height", entries.required("height")?)?,
            rate: entries.required("exactframerate")?.parse()?,
            colorimetry: entries.required("colorimetry")?.parse()?,
            interlace: entries.flag("interlace")?,
            segmented: entries.flag("segmented")?,
            transfer: entries.or_default("TCS")?,
            range: entries.or_default("RANGE")?,
            pixel_aspect: entries.optional("PAR")?.map_or(Ok((1, 1)), read_aspect)?,
            alpha: entries.optional("alpha_included")?.map_or(Ok(false), read_alpha)?,
            partial_frame: (entries
                .optional("partial_frame")?
                .map(Rectangle::from_str)
                .transpose()?)
            .filter(|&part| part != Rectangle::default()),
        };
        video.check_geometry().map(|()| video)
    }

    pub(super) fn write(&self) -> Result<Writer, Error> {
        self.check_geometry()?;
        let (version, (across, down)) = (self.version, self.pixel_aspect);
        if across == 0 || down == 0 {
            return Err(Error::invalid("PAR", format_args!("{across}:{down}"), ASPECT_FORM));
        }
        if self.segmented && !self.interlace {
            return Err(Error::invalid("segmented", true, "off unless interlace is on"));
        }
        let mut text = Writer::new(version);
        text.entry("sampling", self.sampling.spelling(version));
        text.entry("depth", self.depth);
        text.entry("width", self.width);
        text.entry("height", self.height);
        text.entry("exactframerate", self.rate);
        text.entry("colorimetry", self.colorimetry);
        text.flag("interlace", self.interlace);
        text.flag("segmented", self.segmented);
        if self.transfer != Transfer::default() {
            text.entry("TCS", self.transfer.spelling(version));
        }
        if self.range != Range::default() {
            text.entry("RANGE", self.range.spelling(version));
        }
        if self.pixel_aspect != (1, 1) {
            text.entry("PAR", format_args!("{across}:{down}"));
        }
        if self.alpha {
            text.entry("alpha_included", "enabled");
        }
        if let Some(part) = self.partial_frame.filter(|&part| part != Rectangle::default()) {
            text.entry("partial_frame", part);
        }
        Ok(text)
    }

    pub(super) fn check_geometry(&self) -> Result<(), Error> {
        let part = self.partial_frame.unwrap_or_default();
        let sides = [
            ("width", self.width, part.x, part.width),
            ("height", self.height, part.y, part.height),
        ];
        for (key, whole, start, length) in sides {
            if whole == 0 {
                return Err(Error::invalid(key, 0, SIZE_RANGE));
            }
            let length = if length == 0 { whole } else { length };
            if start.checked_add(length).is_none_or(|end| end > whole) {
                return Err(Error::invalid("partial_frame", part, "inside the frame"));
            }
        }
        Ok(())
    }
}

const SIZE_RANGE: &str = "a number from 1 to 65535";
const ASPECT_FORM: &str = "W:H, both from 1 to 65535";

fn read_aspect(text: &str) -> Result<(u16, u16), Error> {
    let (across, down) = text.split_once(':').unwrap_or((text, "1"));
    match number(across).zip(number(down)) {
        // An SDK application that leaves the field unset sends 0:0.
        Some((0, _) | (_, 0)) => Ok((1, 1)),
        Some(aspect) => Ok(aspect),
        None => Err(Error::invalid("PAR", text, ASPECT_FORM)),
    }
}

fn read_alpha(text: &str) -> Result<bool, Error> {
    let enabled = text.eq_ignore_ascii_case("enabled");
    let known = enabled || text.eq_ignore_ascii_case("disabled");
    known
        .then_some(enabled)
        .ok_or_else(|| Error::invalid("alpha_included", text, "enabled or disabled"))
}

/// A part of a frame. In interlaced video, `y` and `height` count lines of the first field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Rectangle {
    /// Pixels across, or 0 for all.
    pub width: u16,
    /// Lines down, or 0 for all.
    pub height: u16,
    /// Pixels to its left.
    pub x: u16,
    /// Lines above it.
    pub y: u16,
}

/// Reads `WxH+X+Y`.
impl FromStr for Rectangle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let read = || {
            let (width, rest) = text.split_once('x')?;
            let (height, rest) = rest.split_once('+')?;
            let (x, y) = rest.split_once('+')?;
            Some(Self {
                width: number(width)?,
                height: number(height)?,
                x: number(x)?,
                y: number(y)?,
            })
        };
        read().ok_or_else(|| Error::invalid("partial_frame", text, "WxH+X+Y"))
    }
}

impl fmt::Display for Rectangle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}+{}+{}", self.width, self.height, self.x, self.y)
    }
}

keywords! {
    /// Which samples a pixel has.
    Sampling, "sampling", "YCbCr-4:2:2, YCbCr-4:4:4 or RGB" {
        /// Luma and both colour differences.
        YCbCr444 = "YCbCr-4:4:4" [V1 = "YCbCr444"],
        /// Luma, and colour differences that two pixels share.
        YCbCr422 = "YCbCr-4:2:2" [V1 = "YCbCr422"],
        /// Red, green and blue.
        Rgb = "RGB",
    }
}

keywords! {
    /// Bits in a sample.
    Depth, "depth", "8, 10 or 12" {
        /// 8 bits.
        Bits8 = "8",
        /// 10 bits.
        Bits10 = "10",
        /// 12 bits.
        Bits12 = "12",
    }
}

impl Depth {
    /// 8, 10 or 12.
    pub fn bits(self) -> u8 {
        match self {
            Self::Bits8 => 8,
            Self::Bits10 => 10,
            Self::Bits12 => 12,
        }
    }
}

// SDKs before 2.2.0 spell the SMPTE names with `_`.
keywords! {
    /// A colour space.
    Colorimetry, "colorimetry", "BT601, BT709, BT2020, BT2100, ST2065-1, ST2065-3 or XYZ" {
        /// ITU-R BT.601, standard definition.
        Bt601 = "BT601",
        /// ITU-R BT.709, high definition.
        Bt709 = "BT709",
        /// ITU-R BT.2020, ultra-high definition.
        Bt2020 = "BT2020",
        /// ITU-R BT.2100, high dynamic range.
        Bt2100 = "BT2100",
        /// SMPTE ST 2065-1, ACES.
        St2065_1 = "ST2065-1" | "ST2065_1",
        /// SMPTE ST 2065-3, ADX.
        St2065_3 = "ST2065-3" | "ST2065_3",
        /// CIE 1931 XYZ.
        Xyz = "XYZ",
    }
}

keywords! {
    /// A transfer characteristic system: how sample values map to light.
    #[derive(Default)]
    #[doc(alias = "TCS")]
    Transfer, "TCS", "SDR, PQ, HLG, LINEAR, BT2100LINPQ, BT2100LINHLG, ST2065-1, ST428-1 or DENSITY" {
        /// Standard dynamic range.
        #[default]
        Sdr = "SDR",
        /// Perceptual quantisation.
        Pq = "PQ",
        /// Hybrid log-gamma.
        Hlg = "HLG",
        /// Linear light.
        Linear = "LINEAR" [V1 = "Linear"],
        /// Linear light, normalised from PQ.
        Bt2100LinearPq = "BT2100LINPQ",
        /// Linear light, normalised from HLG.
        Bt2100LinearHlg = "BT2100LINHLG",
        /// SMPTE ST 2065-1, ACES.
        St2065_1 = "ST2065-1" | "ST2065_1",
        /// SMPTE ST 428-1, digital cinema.
        St428_1 = "ST428-1" | "ST428_1",
        /// Film density.
        Density = "DENSITY" [V1 = "Density"],
    }
}

keywords! {
    /// Which sample values are in use.
    #[derive(Default)]
    Range, "RANGE", "NARROW, FULLPROTECT or FULL" {
        /// The broadcast range, with room below black and above white.
        #[default]
        Narrow = "NARROW" [V1 = "Narrow"],
        /// All but the values that SDI reserves.
        FullProtect = "FULLPROTECT" [V1 = "FullProtect"],
        /// All of them.
        Full = "FULL" [V1 = "Full"],
    }
}
