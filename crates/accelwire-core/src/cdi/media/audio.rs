//! The baseline audio profile: interleaved PCM, in the channel groups of SMPTE ST 2110-30.

use alloc::string::String;

use super::text::{Entries, Writer, keywords};
use super::{Error, ProfileVersion};

const SAMPLE_BYTES: usize = 3;

/// The format of an audio stream.
///
/// A payload is signed 24-bit big-endian PCM with its channels interleaved. The profile asks for 1
/// to 50 ms in each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[doc(alias = "CdiAvmAudioConfig")]
#[non_exhaustive]
pub struct Audio {
    /// How it is spelled on the wire.
    pub version: ProfileVersion,
    /// The channels, and their order.
    #[doc(alias("order", "grouping"))]
    pub group: ChannelGroup,
    /// Samples a second.
    pub rate: SampleRate,
    /// A language code of two or three letters.
    pub language: Option<String>,
}

impl Audio {
    /// These channels at 48 kHz, in no stated language.
    pub fn new(group: ChannelGroup) -> Self {
        Self { version: ProfileVersion::default(), group, rate: SampleRate::Khz48, language: None }
    }

    /// The size of one sample of every channel.
    pub fn unit_bytes(&self) -> usize {
        SAMPLE_BYTES * self.group.channels()
    }

    /// The size of one millisecond.
    pub fn millisecond_bytes(&self) -> usize {
        self.unit_bytes() * (self.rate.hertz() / 1000) as usize
    }

    pub(super) fn read(entries: Entries<'_>) -> Result<Self, Error> {
        let (version, group) = (entries.version()?, entries.required("order")?.parse()?);
        let language = entries.optional("language")?.filter(|code| !code.is_empty());
        if let Some(code) = language.filter(|code| code.len() > 3) {
            return Err(Error::invalid("language", code, LANGUAGE_FORM));
        }
        let rate = entries.required("rate")?.parse()?;
        Ok(Self { version, group, rate, language: language.map(String::from) })
    }

    pub(super) fn write(&self) -> Result<Writer, Error> {
        let mut text = Writer::new(self.version);
        match self.version {
            ProfileVersion::V1 => text.entry("order", self.group),
            ProfileVersion::V2 => text.entry("order", format_args!("SMPTE2110.({})", self.group)),
        }
        text.entry("rate", self.rate);
        if let Some(code) = &self.language {
            if !matches!(code.len(), 2 | 3) || !code.bytes().all(|c| c.is_ascii_alphabetic()) {
                return Err(Error::invalid("language", code, LANGUAGE_FORM));
            }
            text.entry("language", code);
        }
        Ok(text)
    }
}

const LANGUAGE_FORM: &str = "two or three letters";

keywords! {
    /// The channels of an audio stream. One stream has one group.
    ChannelGroup, "order", "one of the groups M, DM, ST, LtRt, 51, 71, 222 and SGRP" {
        /// One channel.
        Mono = "M" | "SMPTE2110.(M)",
        /// Two unrelated channels.
        DualMono = "DM" | "SMPTE2110.(DM)",
        /// Left and right.
        Stereo = "ST" | "SMPTE2110.(ST)",
        /// Left total and right total.
        MatrixStereo = "LtRt" | "SMPTE2110.(LtRt)",
        /// 5.1, in 6 channels.
        Surround51 = "51" | "SMPTE2110.(51)",
        /// 7.1, in 8 channels.
        Surround71 = "71" | "SMPTE2110.(71)",
        /// 22.2, in 24 channels.
        Surround222 = "222" | "SMPTE2110.(222)",
        /// One SDI audio group of 4 channels.
        SdiGroup = "SGRP" | "SMPTE2110.(SGRP)",
    }
}

impl ChannelGroup {
    /// The usual group of this many channels, if there is one.
    pub fn with_channels(channels: usize) -> Option<Self> {
        use ChannelGroup::{Mono, SdiGroup, Stereo, Surround51, Surround71, Surround222};
        let usual = [Mono, Stereo, SdiGroup, Surround51, Surround71, Surround222];
        usual.into_iter().find(|group| group.channels() == channels)
    }

    /// How many channels it has.
    pub fn channels(self) -> usize {
        match self {
            Self::Mono => 1,
            Self::DualMono | Self::Stereo | Self::MatrixStereo => 2,
            Self::SdiGroup => 4,
            Self::Surround51 => 6,
            Self::Surround71 => 8,
            Self::Surround222 => 24,
        }
    }
}

// The profile's document gives the rates in hertz, which the SDK neither writes nor reads.
keywords! {
    /// Samples a second, in each channel.
    SampleRate, "rate", "48kHz or 96kHz" {
        /// 48 kHz.
        Khz48 = "48kHz" | "48000",
        /// 96 kHz.
        Khz96 = "96kHz" | "96000",
    }
}

impl SampleRate {
    /// 48000 or 96000.
    pub fn hertz(self) -> u32 {
        match self {
            Self::Khz48 => 48_000,
            Self::Khz96 => 96_000,
        }
    }
}
