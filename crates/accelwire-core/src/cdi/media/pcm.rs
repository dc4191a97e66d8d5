//! Converts between CDI's 24-bit big-endian samples and the PCM of files and sound cards.

use alloc::vec::Vec;

use super::text::keywords;
use super::{ChannelGroup, Error, ProfileVersion};

keywords! {
    /// How a sample of interleaved PCM is stored. It is read and shown by ffmpeg's name.
    ///
    /// Samples of up to 24 bits pass unchanged. Wider ones lose their low bits, and floats clip at
    /// full scale.
    ///
    /// ```
    /// use accelwire_core::cdi::media::SampleFormat;
    ///
    /// let mut payload = Vec::new();
    /// SampleFormat::S16le.pack(&[0x34, 0x12], &mut payload)?;
    /// assert_eq!(payload, [0x12, 0x34, 0x00]);
    /// # Ok::<(), accelwire_core::cdi::media::Error>(())
    /// ```
    SampleFormat, "sample format", "cdi, u8, s16le, s16be, s24le, s24be, s32le, f32le or f64le" {
        /// Unsigned, with silence at 128.
        U8 = "u8",
        /// 16 bits, little-endian.
        S16le = "s16le",
        /// 16 bits, big-endian.
        S16be = "s16be",
        /// 24 bits in three bytes, little-endian.
        S24le = "s24le",
        /// 24 bits in three bytes, big-endian: CDI's own, so it is also read as `cdi`.
        S24be = "s24be" | "cdi",
        /// 32 bits, little-endian.
        S32le = "s32le",
        /// A little-endian `f32` from -1 to 1.
        F32le = "f32le",
        /// A little-endian `f64` from -1 to 1.
        F64le = "f64le",
    }
}

const FULL_SCALE: f64 = (1u32 << 31) as f64;

impl SampleFormat {
    /// The size of one sample of one channel.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::S16le | Self::S16be => 2,
            Self::S24le | Self::S24be => 3,
            Self::S32le | Self::F32le => 4,
            Self::F64le => 8,
        }
    }

    /// Appends `pcm`, which has to be whole samples, to a payload.
    pub fn pack(self, pcm: &[u8], payload: &mut Vec<u8>) -> Result<(), Error> {
        match self {
            Self::U8 => convert(pcm, payload, |[a]| [a ^ 0x80, 0, 0]),
            Self::S16le => convert(pcm, payload, |[b, a]| [a, b, 0]),
            Self::S16be => convert(pcm, payload, |[a, b]| [a, b, 0]),
            Self::S24le => convert(pcm, payload, |[c, b, a]| [a, b, c]),
            Self::S24be => convert(pcm, payload, |sample: [u8; 3]| sample),
            Self::S32le => convert(pcm, payload, |[_, c, b, a]| [a, b, c]),
            Self::F32le => convert(pcm, payload, |it| from_float(f32::from_le_bytes(it).into())),
            Self::F64le => convert(pcm, payload, |it| from_float(f64::from_le_bytes(it))),
        }
    }

    /// Appends the samples of `payload` to `pcm`.
    pub fn unpack(self, payload: &[u8], pcm: &mut Vec<u8>) -> Result<(), Error> {
        match self {
            Self::U8 => convert(payload, pcm, |[a, _, _]| [a ^ 0x80]),
            Self::S16le => convert(payload, pcm, |[a, b, _]| [b, a]),
            Self::S16be => convert(payload, pcm, |[a, b, _]| [a, b]),
            Self::S24le | Self::S24be => self.pack(payload, pcm),
            Self::S32le => convert(payload, pcm, |[a, b, c]| [0, c, b, a]),
            Self::F32le => convert(payload, pcm, |it| (to_float(it) as f32).to_le_bytes()),
            Self::F64le => convert(payload, pcm, |it| to_float(it).to_le_bytes()),
        }
    }
}

impl ChannelGroup {
    /// Changes a payload from the channel order of WAV and ffmpeg to CDI's, or back. They differ
    /// only in 7.1, where CDI has the side pair before the rear pair.
    pub fn swap_wav_order(self, payload: &mut [u8]) {
        if self == Self::Surround71 {
            payload.as_chunks_mut::<24>().0.iter_mut().for_each(|all| all[12..].rotate_left(6));
        }
    }
}

fn convert<const FROM: usize, const TO: usize>(
    from: &[u8],
    to: &mut Vec<u8>,
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) -> Result<(), Error> {
    let (samples, []) = from.as_chunks() else {
        return Err(Error::PartialUnit { size: from.len(), unit_bytes: FROM });
    };
    to.extend(samples.iter().flat_map(|&sample| convert(sample)));
    Ok(())
}

fn from_float(sample: f64) -> [u8; 3] {
    // `core` has no `round`. Adding this leaves no bits for a fraction.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let [a, b, c, _] = ((sample * FULL_SCALE + ROUNDER - ROUNDER) as i32).to_be_bytes();
    [a, b, c]
}

fn to_float([a, b, c]: [u8; 3]) -> f64 {
    f64::from(i32::from_be_bytes([a, b, c, 0])) / FULL_SCALE
}
