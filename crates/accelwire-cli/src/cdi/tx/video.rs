//! `--video`: its flags, and its frames in CDI's packing.

use std::io::BufRead;
use std::sync::Arc;

use accelwire_core::cdi::media::playout::Cue;
use accelwire_core::cdi::media::{
    Colorimetry, Converter, Depth, Error, Format, PixelFormat, Range, Rate, Rectangle, Sampling,
    StreamId, Transfer, Video,
};
use accelwire_core::cdi::wire::Metadata;
use anyhow::{Context, Result, bail, ensure};

use super::input::{Input, advise, fill};
use super::source::{Common, Source};
use crate::cdi::files::{wav, y4m};

/// The filters leave progressive frames alone. They keep each field's colour to itself, and put the
/// top field first.
const TO_Y4M: &str = "-vf scale=interl=-1,fieldorder=tff -pix_fmt yuv422p10le -strict -1";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Video")]
#[group(requires = "video")]
pub struct VideoFlags {
    /// The stream's id
    #[arg(long, value_name = "ID", default_value_t = 0)]
    pub video_stream: u16,
    /// How a file with no header is laid out: ffmpeg's name, such as yuv422p10le, uyvy422, v210,
    /// rgb24, yuv420p or nv12; or cdi for CDI's own packing
    #[arg(long, value_name = "NAME")]
    pix_fmt: Option<PixelFormat>,
    /// The size of the whole frame, such as 1920x1080 [default: the header's]
    #[arg(long, value_name = "WxH", value_parser = |text: &str| parse_pair(text, 'x'))]
    resolution: Option<(u16, u16)>,
    /// Frames a second, such as 25, 59.94 or 60000/1001 [default: the header's]
    #[arg(long, value_name = "N", value_parser = Rate::from_nominal)]
    rate: Option<Rate>,
    /// 4:2:2, 4:4:4 or RGB [default: the file's, or 4:2:2 with `--pix-fmt cdi`]
    #[arg(long, value_parser = parse_sampling)]
    sampling: Option<Sampling>,
    /// Bits in a sample as it is sent: 8, 10 or 12 [default: the file's, or 10 with `--pix-fmt cdi`]
    #[arg(long, value_name = "BITS")]
    depth: Option<Depth>,
    /// BT601, BT709, BT2020, BT2100, ST2065-1, ST2065-3 or XYZ
    #[arg(long, default_value = "BT709")]
    colorimetry: Colorimetry,
    /// The transfer characteristic, such as SDR, PQ or HLG
    #[arg(long, default_value = "SDR")]
    tcs: Transfer,
    /// NARROW, FULLPROTECT or FULL [default: the header's; FULL for rgb24 and gbrp; else NARROW]
    #[arg(long)]
    range: Option<Range>,
    /// The shape of a pixel [default: the header's, or 1:1]
    #[arg(long, value_name = "W:H", value_parser = |text: &str| parse_pair(text, ':'))]
    par: Option<(u16, u16)>,
    /// Each frame is two fields, the top one first: woven, or with `--pix-fmt cdi` one after the other
    #[arg(long)]
    interlace: bool,
    /// Those fields are the halves of a progressive picture
    #[arg(long, requires = "interlace")]
    segmented: bool,
    /// An alpha plane follows each frame's colour; only with `--pix-fmt cdi`
    #[arg(long)]
    alpha: bool,
    /// The file holds only this part of each frame
    #[arg(long, value_name = "WxH+X+Y")]
    partial_frame: Option<Rectangle>,
}

enum Frames {
    Packed(Box<dyn BufRead>),
    Raw(Box<dyn BufRead>, Converter, Vec<u8>),
    Y4m(Box<y4m::Reader>, Converter),
}

struct VideoSource {
    frames: Frames,
    stream: StreamId,
    format: Arc<Format>,
    payload_bytes: usize,
    number: u64,
    count: u64,
    has_warned: bool,
}

impl VideoFlags {
    pub fn open(&self, mut input: Input, common: &Common) -> Result<Box<dyn Source>> {
        let is_y4m = input.start.starts_with(y4m::SIGNATURE);
        let header = is_y4m.then(|| y4m::Header::read(&mut input.reader)).transpose()?;
        let (video, pixels) = match &header {
            Some(header) => self.of_y4m(header, &input, common)?,
            None => self.of_raw(&input, common)?,
        };
        let format = Format::from(video);
        format.encode()?;
        let payload_bytes = video.frame_bytes().try_into().unwrap_or(usize::MAX);
        common.check_size(payload_bytes).context("its frames are too large")?;
        let frames = if let Some(header) = header {
            let reader = y4m::Reader::new(header, input.reader)?;
            Frames::Y4m(Box::new(reader), Converter::new(&video, pixels)?)
        } else if pixels == PixelFormat::Cdi {
            input.check_length(payload_bytes, "frames")?;
            Frames::Packed(input.reader)
        } else {
            let converter = Converter::new(&video, pixels)?;
            input.check_length(converter.frame_bytes(), "frames")?;
            Frames::Raw(input.reader, converter, Vec::new())
        };
        let count = common.count.unwrap_or(u64::MAX);
        common.length.get_or_init(|| common.count.map(|count| video.rate.duration_of(count)));
        let (stream, format) = (StreamId(self.video_stream), Arc::new(format));
        let (number, has_warned) = (0, false);
        Ok(Box::new(VideoSource {
            frames,
            stream,
            format,
            payload_bytes,
            number,
            count,
            has_warned,
        }))
    }

    fn of_raw(&self, input: &Input, common: &Common) -> Result<(Video, PixelFormat)> {
        ensure!(!wav::is_wav(&input.start), "it is a WAV file; give it to --audio");
        if let Some(container) = input.container() {
            return Err(advise(&input.path, &format!("it is {container}"), TO_Y4M, "y4m"));
        }
        let Some(pixels) = self.pix_fmt else {
            let problem = "it has no Y4M header. If it is raw frames, name their layout with \
                --pix-fmt, which is `cdi` for what `cdi rx -o` wrote. Otherwise it cannot be sent as it is";
            return Err(advise(&input.path, problem, TO_Y4M, "y4m"));
        };
        let (size, rate) = (self.resolution, self.rate);
        let (size, rate) = size.zip(rate).context("raw frames need --resolution and --rate")?;
        Ok((self.video(size, rate, pixels, common)?, pixels))
    }

    fn of_y4m(
        &self,
        header: &y4m::Header,
        input: &Input,
        common: &Common,
    ) -> Result<(Video, PixelFormat)> {
        let refuse = |problem: &str| {
            let is_444 = header.format.as_ref().map_or_else(
                |name| name.starts_with("444"),
                |pixels| pixels.samples().is_some_and(|(it, _)| it == Sampling::YCbCr444),
            );
            let flags = if is_444 { TO_Y4M.replace("422p10", "444p12") } else { TO_Y4M.into() };
            Err(advise(&input.path, problem, &flags, "y4m"))
        };
        let pixels = match (&header.format, header.scan) {
            (Err(name), _) => return refuse(&format!("CDI has no samples like `C{name}`")),
            (_, b'b') => {
                return refuse("its bottom field is first, and CDI's first field is the top one");
            }
            (_, b'm') => bail!("its frames mix interlacing and progressive scan, which CDI cannot"),
            (Ok(pixels), _) => *pixels,
        };
        let (width, height) = header.size;
        ensure!(self.pix_fmt.is_none_or(|it| it == pixels), "it is {pixels}; leave --pix-fmt out");
        let rate =
            self.rate.or(header.rate).context("its header has no frame rate; give --rate")?;
        let mut video = self.video(self.resolution.unwrap_or(header.size), rate, pixels, common)?;
        video.interlace |= header.scan == b't';
        video.pixel_aspect = self.par.or(header.pixel_aspect).unwrap_or(video.pixel_aspect);
        if header.is_full_range {
            video.range = self.range.unwrap_or(Range::Full);
        }
        ensure!(
            video.sent_size() == header.size,
            "it is {width}x{height}, and --resolution and --partial-frame do not scale or crop"
        );
        Ok((video, pixels))
    }

    fn video(
        &self,
        size: (u16, u16),
        rate: Rate,
        pixels: PixelFormat,
        common: &Common,
    ) -> Result<Video> {
        let mut video = Video::new(size.0, size.1, rate);
        let given = (self.sampling.unwrap_or(video.sampling), video.depth);
        let (sampling, depth) = pixels.samples().unwrap_or(given);
        let is_as_asked = self.sampling.is_none_or(|asked| asked == sampling);
        ensure!(is_as_asked, "{pixels} is sent as {sampling}; leave --sampling out");
        (video.sampling, video.depth) = (sampling, self.depth.unwrap_or(depth));
        let is_full = sampling == Sampling::Rgb && pixels != PixelFormat::Cdi;
        video.range = self.range.unwrap_or(if is_full { Range::Full } else { Range::Narrow });
        (video.version, video.colorimetry) = (common.version, self.colorimetry);
        (video.interlace, video.segmented) = (self.interlace, self.segmented);
        (video.pixel_aspect, video.alpha) = (self.par.unwrap_or((1, 1)), self.alpha);
        (video.transfer, video.partial_frame) = (self.tcs, self.partial_frame);
        Ok(video)
    }
}

impl Source for VideoSource {
    fn next(&mut self, mut payload: Vec<u8>) -> Result<Option<Cue>> {
        if self.number == self.count {
            return Ok(None);
        }
        let number = self.number;
        let read_frame = |input, length, buf: &mut Vec<u8>| {
            fill(input, length, buf)?;
            let is_whole = buf.is_empty() || buf.len() == length;
            ensure!(
                is_whole,
                "it ends inside a frame, after {number} whole frames of {length} bytes"
            );
            Ok(!buf.is_empty())
        };
        let packed = match &mut self.frames {
            Frames::Packed(input) => {
                read_frame(input, self.payload_bytes, &mut payload)?.then_some(Ok(()))
            }
            Frames::Raw(input, converter, frame) => {
                payload.resize(self.payload_bytes, 0);
                read_frame(input, converter.frame_bytes(), frame)?
                    .then(|| converter.pack(frame, &mut payload))
            }
            Frames::Y4m(reader, converter) => {
                payload.resize(self.payload_bytes, 0);
                reader.next(|planes| converter.pack_planes(planes, &mut payload))?
            }
        };
        match packed {
            None if number == 0 => bail!("it has no frames"),
            None => return Ok(None),
            // From the start it is another format. Later on it is a filter's overshoot.
            Some(Err(Error::SampleTooWide { .. })) if number > 0 => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    log::warn!("frame {number} has samples above its depth; all such are clipped");
                }
            }
            Some(result) => result?,
        }
        self.number += 1;
        let metadata = Metadata { user_data: number, ..Metadata::for_stream(self.stream) };
        Ok(Some(Cue::new(metadata, Some(self.format.clone()), payload)))
    }
}

fn parse_pair(text: &str, separator: char) -> Result<(u16, u16), String> {
    let number = |text: &str| text.parse().ok().filter(|&number| number > 0);
    let text = text.to_ascii_lowercase();
    let pair = text.split_once(separator).and_then(|(a, b)| number(a).zip(number(b)));
    pair.ok_or_else(|| format!("expected two numbers from 1 to 65535, with `{separator}` between"))
}

fn parse_sampling(text: &str) -> Result<Sampling, Error> {
    format!("YCbCr{}", text.replace(':', "")).parse().or_else(|_| text.parse())
}
