//! Turns payloads into the bytes of each kind of file, new or appended to.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use accelwire_core::cdi::media::recorder::Write;
use accelwire_core::cdi::media::{
    Audio, Converter, Format, PixelFormat, Rate, SampleFormat, Video,
};
use anyhow::{Context, Result, bail, ensure};
use waveadapter::FmtChunk;
use waveadapter::header::read_wav_header;

use super::sink::Sink;
use crate::cdi::files::{data_lines, wav, y4m};

const OTHER_FORMAT: &str = "it holds another format, so it cannot be appended to; name a new file";

/// Silence is written in pieces of this many samples.
const SILENCE_SAMPLES: u64 = 4800;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    BackToBack,
    Y4m,
    RawFrames(PixelFormat),
    Wav,
    DataLines,
}

pub struct Encoder {
    pub sink: Sink,
    kind: Kind,
    /// What the header of a file that is appended to says.
    old_header: Option<OldHeader>,
    state: State,
    /// The last frame, sound or line, as it was written.
    buf: Vec<u8>,
}

enum OldHeader {
    Y4m(Vec<u8>),
    Wav(FmtChunk, u64),
}

enum State {
    Unstarted,
    BackToBack,
    /// With no converter, payloads are written as they are.
    Frames(Option<Box<Converter>>),
    Wav(Audio, Vec<u8>),
    DataLines,
}

impl Encoder {
    /// Also gives how long the file plays so far. A piece that a crash left at its end is dropped.
    pub fn new(mut sink: Sink, kind: Kind) -> Result<(Self, Duration)> {
        let length = sink.length;
        let (old_header, whole, duration) = match (sink.named_file().filter(|_| length > 0), kind) {
            (Some(file), Kind::Y4m) => measure_y4m(file, length)?,
            (Some(file), Kind::Wav) => measure_wav(file, length)?,
            (Some(file), Kind::DataLines) => measure_lines(file)?,
            _ => (None, length, Duration::ZERO),
        };
        if length - whole > 1 {
            log::warn!("the unfinished end of {} is dropped", sink.path.display());
        }
        sink.length = whole;
        Ok((Self { sink, kind, old_header, state: State::Unstarted, buf: Vec::new() }, duration))
    }

    pub fn write(&mut self, write: &Write<impl AsRef<[u8]>>) -> Result<()> {
        if matches!(self.state, State::Unstarted) {
            self.state = self.start(write.arrival.format.as_deref())?;
        }
        let (sink, buf, data) = (&mut self.sink, &mut self.buf, write.arrival.data.as_ref());
        match &mut self.state {
            State::Unstarted | State::BackToBack => sink.write(&[data])?,
            State::Frames(converter) => {
                let mark = if self.kind == Kind::Y4m { y4m::FRAME_MARK } else { &[] };
                let (before, after) =
                    if buf.is_empty() { (0, write.fill) } else { (write.fill, 0) };
                (0..before).try_for_each(|_| sink.write(&[mark, buf]))?;
                match converter {
                    Some(converter) => {
                        buf.resize(converter.frame_bytes(), 0);
                        converter.unpack(data, buf)?;
                    }
                    None => data.clone_into(buf),
                }
                (0..=after).try_for_each(|_| sink.write(&[mark, buf]))?;
            }
            State::Wav(audio, _) => {
                for done in (0..write.fill).step_by(SILENCE_SAMPLES as usize) {
                    let samples = (write.fill - done).min(SILENCE_SAMPLES) as usize;
                    sink.write(&[&vec![0; samples * audio.unit_bytes()]])?;
                }
                buf.clear();
                SampleFormat::S24le.unpack(data, buf)?;
                audio.group.swap_wav_order(buf);
                sink.write(&[buf])?;
            }
            State::DataLines => {
                buf.clear();
                data_lines::encode(&write.arrival, write.position, buf)?;
                sink.write(&[buf])?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        if let (State::Wav(audio, header), Some(file)) = (&self.state, self.sink.named_file()) {
            let data_bytes = self.sink.length - header.len() as u64;
            wav::close(file, header.clone(), data_bytes, audio.unit_bytes())?;
        }
        Ok(self.sink.finish()?)
    }

    fn start(&mut self, format: Option<&Format>) -> Result<State> {
        let check_whole = |unit_bytes: u64| {
            let problem = "it is not whole frames or samples of this format; name a new file";
            self.sink.length.is_multiple_of(unit_bytes).then_some(()).context(problem)
        };
        Ok(match (self.kind, format) {
            (Kind::DataLines, _) => State::DataLines,
            (Kind::BackToBack | Kind::RawFrames(PixelFormat::Cdi), format) => {
                match format {
                    Some(Format::Video(video)) => check_whole(video.frame_bytes())?,
                    other => check_whole(other.map_or(1, |it| it.unit_bytes() as u64))?,
                }
                if self.kind == Kind::BackToBack { State::BackToBack } else { State::Frames(None) }
            }
            (Kind::RawFrames(pixels), Some(Format::Video(video))) => {
                let converter = converter(video, pixels)?;
                check_whole(converter.frame_bytes() as u64)?;
                State::Frames(Some(converter))
            }
            (Kind::Y4m, Some(Format::Video(video))) => {
                let converter = converter(video, PixelFormat::planar(video.sampling, video.depth))?;
                let line = y4m::header_line(video)?;
                match &self.old_header {
                    Some(OldHeader::Y4m(old)) => ensure!(old == line.as_bytes(), OTHER_FORMAT),
                    _ => self.sink.write(&[line.as_bytes()])?,
                }
                State::Frames(Some(converter))
            }
            (Kind::Wav, Some(Format::Audio(audio))) => {
                let header = wav::open_header(audio)?;
                if let (Some(OldHeader::Wav(old, offset)), Some(file)) =
                    (&self.old_header, self.sink.named_file())
                {
                    let (new, _) = wav::read_header(&header[..])?;
                    ensure!((old, *offset) == (&new.fmt, new.data_offset), OTHER_FORMAT);
                    file.write_all_at(&header, 0)?;
                } else {
                    self.sink.write(&[&header])?;
                }
                State::Wav(audio.clone(), header)
            }
            _ => unreachable!("the recorder gives each output only its own kind"),
        })
    }
}

fn converter(video: &Video, pixels: PixelFormat) -> Result<Box<Converter>> {
    ensure!(!video.alpha, "the video has alpha; add `--pix-fmt cdi` to write it as it comes");
    let own = PixelFormat::planar(video.sampling, video.depth);
    let converter = Converter::new(video, pixels).with_context(|| format!("the video is {own}"))?;
    Ok(Box::new(converter))
}

type Measure = (Option<OldHeader>, u64, Duration);

fn measure_y4m(file: &File, length: u64) -> Result<Measure> {
    let header = y4m::Header::read(&mut BufReader::new(file))?;
    let (Some(rate), &Ok(pixels)) = (header.rate, &header.format) else { bail!(OTHER_FORMAT) };
    let mut video = Video::new(header.size.0, header.size.1, rate);
    video.sampling = pixels.samples().map_or(video.sampling, |(sampling, _)| sampling);
    let each = (y4m::FRAME_MARK.len() + Converter::new(&video, pixels)?.frame_bytes()) as u64;
    let start = header.line.len() as u64;
    let frames = (length - start) / each;
    Ok((Some(OldHeader::Y4m(header.line)), start + frames * each, rate.duration_of(frames)))
}

fn measure_wav(file: &File, length: u64) -> Result<Measure> {
    let header = read_wav_header(file)?;
    let (rate, unit_bytes) = (Rate::new(header.fmt.sample_rate, 1), header.frame_bytes() as u64);
    let rate = rate.filter(|_| unit_bytes > 0).context(OTHER_FORMAT)?;
    ensure!(header.chunks_after.is_empty(), "it has metadata after its sound; name a new file");
    let data_bytes = wav::data_bytes(&header).unwrap_or(u64::MAX).min(length - header.data_offset);
    let samples = data_bytes / unit_bytes;
    let whole = header.data_offset + samples * unit_bytes;
    Ok((Some(OldHeader::Wav(header.fmt, header.data_offset)), whole, rate.duration_of(samples)))
}

fn measure_lines(file: &File) -> Result<Measure> {
    let mut lines = data_lines::Reader::new(BufReader::new(file), Default::default(), usize::MAX);
    let (mut whole, mut duration) = (0, Duration::ZERO);
    loop {
        match lines.next() {
            Ok(Some(cue)) => {
                ensure!(lines.has_newline, "its last line has no line end");
                (whole, duration) =
                    (lines.whole_bytes, duration.max(cue.position.unwrap_or_default()));
            }
            Ok(None) => return Ok((None, lines.whole_bytes, duration)),
            Err(_) if !lines.has_newline && whole > 0 => return Ok((None, whole, duration)),
            Err(error) => return Err(error),
        }
    }
}
