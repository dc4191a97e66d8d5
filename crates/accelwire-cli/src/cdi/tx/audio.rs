//! `--audio`: its flags, and its samples as CDI carries them.

use std::io::{Read, Take};
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::cdi::media::playout::Cue;
use accelwire_core::cdi::media::{
    Audio, ChannelGroup, Error, Format, SampleFormat, SampleRate, StreamId,
};
use accelwire_core::cdi::wire::Metadata;
use anyhow::{Context, Result, ensure};

use super::input::{Input, advise, fill};
use super::source::{Common, Source};
use crate::cdi::files::{wav, y4m};

const TO_WAV: &str = "-c:a pcm_s24le -rf64 auto";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Audio")]
#[group(requires = "audio")]
pub struct AudioFlags {
    /// The stream's id
    #[arg(long, value_name = "ID", default_value_t = 1)]
    pub audio_stream: u16,
    /// How a file with no header holds a sample: ffmpeg's name, such as s16le, s24le or f32le; or cdi
    /// for CDI's own s24be
    #[arg(long, value_name = "NAME")]
    sample_fmt: Option<SampleFormat>,
    /// A count (1, 2, 4, 6, 8 or 24), or a group: M, DM, ST, LtRt, 51, 71, 222 or SGRP [default: the
    /// header's]
    #[arg(long, value_parser = parse_channels)]
    channels: Option<ChannelGroup>,
    /// 48000 or 96000 [default: the header's]
    #[arg(long, value_name = "HZ")]
    sample_rate: Option<SampleRate>,
    /// A code of two or three letters
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// How much sound each payload holds
    #[arg(long, value_name = "MS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=50))]
    audio_ms: u8,
}

/// A file's sound, from its first sample on.
struct Sound {
    input: Take<Box<dyn Read>>,
    samples: SampleFormat,
    group: ChannelGroup,
    rate: SampleRate,
    is_wav: bool,
    /// Whether the input has to last until its limit.
    has_length: bool,
}

struct AudioSource {
    sound: Sound,
    stream: StreamId,
    format: Arc<Format>,
    common: Common,
    payload_length: Duration,
    /// Of one sample of every channel, in the file.
    unit_bytes: usize,
    units_read: u64,
    number: u64,
    pcm: Vec<u8>,
    /// Whether the input has ended inside a sample.
    is_cut_off: bool,
}

impl AudioFlags {
    pub fn open(&self, input: Input, common: &Common) -> Result<Box<dyn Source>> {
        let sound =
            if wav::is_wav(&input.start) { self.of_wav(input)? } else { self.of_raw(input)? };
        let mut audio = Audio::new(sound.group);
        (audio.version, audio.rate) = (common.version, sound.rate);
        audio.language.clone_from(&self.language);
        common.check_size(audio.millisecond_bytes() * usize::from(self.audio_ms))?;
        let format = Arc::new(Format::from(audio));
        format.encode()?;
        Ok(Box::new(AudioSource {
            unit_bytes: sound.samples.bytes() * sound.group.channels(),
            sound,
            stream: StreamId(self.audio_stream),
            format,
            common: common.clone(),
            payload_length: Duration::from_millis(self.audio_ms.into()),
            units_read: 0,
            number: 0,
            pcm: Vec::new(),
            is_cut_off: false,
        }))
    }

    fn of_raw(&self, input: Input) -> Result<Sound> {
        let refuse = |problem: &str| {
            Err(advise(&input.path, problem, &format!("-ar 48000 {TO_WAV}"), "wav"))
        };
        ensure!(!input.start.starts_with(y4m::SIGNATURE), "it is a Y4M file; give it to --video");
        let (samples, group, rate) = match (input.container(), self.sample_fmt) {
            (Some(container), _) => return refuse(&format!("it is {container}")),
            (None, None) => {
                return refuse(
                    "it has no WAV header. If it is raw samples, describe them with --sample-fmt, which is \
                 `cdi` for what `cdi rx -o` wrote, --channels and --sample-rate. Otherwise it cannot be \
                 sent as it is",
                );
            }
            (None, Some(samples)) => {
                let shape = self.channels.zip(self.sample_rate);
                let (group, rate) =
                    shape.context("raw samples need --channels and --sample-rate")?;
                (samples, group, rate)
            }
        };
        input.check_length(samples.bytes() * group.channels(), "samples")?;
        let input = (Box::new(input.reader) as Box<dyn Read>).take(u64::MAX);
        Ok(Sound { input, samples, group, rate, is_wav: false, has_length: false })
    }

    fn of_wav(&self, Input { path, length, reader, .. }: Input) -> Result<Sound> {
        let (header, rest) = wav::read_header(reader)?;
        let (channels, hertz) = (header.channels(), header.sample_rate());
        let (samples, rate) = (wav::sample_format(&header.fmt), hertz.to_string().parse().ok());
        let named = self.channels.filter(|group| group.channels() == channels);
        let group = named.or(ChannelGroup::with_channels(channels));
        let masks = group.map(wav::speaker_masks).filter(|it| !it.is_empty() && named.is_none());
        let data_bytes = wav::data_bytes(&header);
        let is_cut_off = |(data, file)| header.data_offset.saturating_add(data) > file;

        let (mut problems, mut flags) = (Vec::new(), String::new());
        if rate.is_none() {
            problems.push(format!("it is at {hertz} Hz, and CDI has only 48 and 96 kHz"));
            flags += if hertz > 48_000 { "-ar 96000 " } else { "-ar 48000 " };
        }
        if group.is_none() {
            problems.push(format!("it has {channels} channels, and CDI has 1, 2, 4, 6, 8 or 24"));
            flags += &widening_flags(channels);
        } else if masks.is_some_and(|it| !it.contains(&header.channel_mask().unwrap_or(0))) {
            problems.push("its speakers are not those of 5.1 or 7.1".into());
            flags += if channels == 6 { "-channel_layout 5.1 " } else { "-channel_layout 7.1 " };
        }
        problems.extend(samples.is_none().then(|| "its samples are not plain PCM".into()));
        let is_cut_off = data_bytes.zip(length).is_some_and(is_cut_off);
        problems.extend(is_cut_off.then(|| "it is shorter than its header says".into()));
        let (Some(samples), Some(group), Some(rate), []) = (samples, group, rate, &problems[..])
        else {
            return Err(advise(&path, &problems.join("; "), &(flags + TO_WAV), "wav"));
        };
        ensure!(
            self.channels == named
                && self.sample_rate.is_none_or(|it| it == rate)
                && self.sample_fmt.is_none_or(|it| it == samples),
            "it is {channels}-channel {samples} at {hertz} Hz, and the flags do not convert it; leave them out"
        );
        let input = (Box::new(rest) as Box<dyn Read>).take(data_bytes.unwrap_or(u64::MAX));
        Ok(Sound { input, samples, group, rate, is_wav: true, has_length: data_bytes.is_some() })
    }
}

/// Makes ffmpeg add silent channels up to the next group.
fn widening_flags(channels: usize) -> String {
    if matches!(channels, 5 | 7) {
        return format!("-ac {} ", channels + 1);
    }
    let kept: String = (0..channels.min(24)).map(|it| format!("|c{it}=c{it}")).collect();
    format!("-af 'pan={}c{kept}' ", if channels == 3 { 4 } else { 24 })
}

impl Source for AudioSource {
    fn next(&mut self, mut payload: Vec<u8>) -> Result<Option<Cue>> {
        let Sound { input, samples, group, rate, is_wav, has_length } = &mut self.sound;
        let units_in = |time: Duration| {
            let units = (time.as_nanos() * u128::from(rate.hertz())).div_ceil(1_000_000_000);
            u64::try_from(units).unwrap_or(u64::MAX)
        };
        let left = match (self.common.video_length(), self.common.count) {
            (Some(length), _) => units_in(length) - self.units_read,
            (None, count) if count == Some(self.number) => 0,
            _ => u64::MAX,
        };
        if left == 0 {
            return Ok(None);
        }
        fill(
            input,
            units_in(self.payload_length).min(left) as usize * self.unit_bytes,
            &mut self.pcm,
        )?;
        let (units, rest) = (self.pcm.len() / self.unit_bytes, self.pcm.len() % self.unit_bytes);
        self.units_read += units as u64;
        // WAV pads an odd length with one byte, and a pipe's header does not say where that is.
        let is_pad = *is_wav && rest == 1 && self.units_read * self.unit_bytes as u64 % 2 == 1;
        self.is_cut_off |= rest != 0 && !is_pad;
        if units == 0 {
            let whole = self.units_read;
            ensure!(!self.is_cut_off, "it ends inside a sample, after {whole} whole ones");
            ensure!(!*has_length || input.limit() == 0, "it is shorter than its header says");
            ensure!(whole > 0, "it has no sound");
            return Ok(None);
        }
        payload.clear();
        samples.pack(&self.pcm[..units * self.unit_bytes], &mut payload)?;
        if *is_wav {
            group.swap_wav_order(&mut payload);
        }
        let metadata = Metadata { user_data: self.number, ..Metadata::for_stream(self.stream) };
        self.number += 1;
        Ok(Some(Cue::new(metadata, Some(self.format.clone()), payload)))
    }
}

fn parse_channels(text: &str) -> Result<ChannelGroup, Error> {
    text.parse().ok().and_then(ChannelGroup::with_channels).map_or_else(|| text.parse(), Ok)
}
