//! WAV, and RF64 for more than 4 GiB of it.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;

use accelwire_core::cdi::media::{Audio, ChannelGroup, SampleFormat};
use anyhow::{Result, bail};
use waveadapter::header::read_wav_header;
use waveadapter::{FmtChunk, WavParams, WavSpec, WavWriter};

/// Metadata and cover art may come before the sound, and a pipe has to be read through them.
const MAX_HEADER_BYTES: usize = 64 << 20;

/// Programs that write to a pipe put a length that is at least about 2 GiB, or 0.
const PLACEHOLDERS: [std::ops::RangeInclusive<u64>; 2] =
    [0x7fff_0000..=0x8000_0000, 0xffff_0000..=0xffff_ffff];

/// An empty chunk of this size stands where `ds64` goes if the file outgrows WAV (EBU Tech 3306).
const DS64_BYTES: usize = 28;

pub fn is_wav(start: &[u8]) -> bool {
    [b"RIFF", b"RF64", b"BW64"].iter().any(|tag| start.starts_with(*tag))
        && start.get(8..12) == Some(b"WAVE")
}

/// Reads up to the samples, without seeking. It gives the header, and the input from there on.
pub fn read_header(mut input: impl Read) -> Result<(WavParams, impl Read)> {
    let mut start = Vec::new();
    loop {
        let more = input.by_ref().take(start.len().max(256) as u64).read_to_end(&mut start)?;
        match read_wav_header(Cursor::new(&start)) {
            Ok(header) => {
                let mut start = Cursor::new(start);
                start.set_position(header.data_offset);
                return Ok((header, start.chain(input)));
            }
            Err(error) if more == 0 || start.len() >= MAX_HEADER_BYTES => bail!(error),
            Err(_) => {}
        }
    }
}

/// The bytes of sound, unless they simply run to the end of the file.
pub fn data_bytes(header: &WavParams) -> Option<u64> {
    let length = header.data_length;
    let is_placeholder =
        header.ds64_sample_count.is_none() && PLACEHOLDERS.iter().any(|it| it.contains(&length));
    let is_unfinished = length == 0 && header.chunks_after.is_empty();
    (!is_placeholder && !is_unfinished).then_some(length)
}

pub fn sample_format(chunk: &FmtChunk) -> Option<SampleFormat> {
    use waveadapter::SampleFormat::*;
    // Fewer bits, such as 20 in three bytes, lie at the top, so they read as the whole bytes do.
    let mut chunk = chunk.clone();
    if let Some(bytes @ (2 | 3)) = chunk.block_align.checked_div(chunk.channels) {
        chunk.bits_per_sample = 8 * bytes;
        if let Some(valid_bits) = chunk.extension.as_mut().and_then(|it| it.first_chunk_mut()) {
            *valid_bits = (8 * bytes).to_le_bytes();
        }
    }
    Some(match chunk.sample_format()? {
        U8 => SampleFormat::U8,
        I16 => SampleFormat::S16le,
        I24_3 => SampleFormat::S24le,
        // Where the header says 24 bits in 4 bytes, they may be at either end.
        I24_4 if chunk.bits_per_sample == 24 => return None,
        I24_4 | I32 => SampleFormat::S32le,
        F32 => SampleFormat::F32le,
        F64 => SampleFormat::F64le,
        ALAW | MULAW => return None,
    })
}

/// The speaker masks that stand for a group, with the usual one first. None means any.
pub fn speaker_masks(group: ChannelGroup) -> &'static [u32] {
    match group {
        ChannelGroup::Surround51 => &[0x3f, 0x60f, 0],
        ChannelGroup::Surround71 => &[0x63f, 0],
        _ => &[],
    }
}

/// For 24-bit samples that run to the end of the file, which stays valid wherever it is cut off.
pub fn open_header(audio: &Audio) -> Result<Vec<u8>> {
    let (channels, rate) = (audio.group.channels(), audio.rate.hertz() as usize);
    let mut spec = WavSpec::new(channels, rate, waveadapter::SampleFormat::I24_3);
    spec.channel_mask = speaker_masks(audio.group).first().copied();
    let mut header = Vec::new();
    WavWriter::new_streaming(&mut header, spec)?.into_inner()?;
    // The crate puts chunks after `fmt `, and `ds64` has to be the first.
    let room = [&b"JUNK"[..], &(DS64_BYTES as u32).to_le_bytes(), &[0; DS64_BYTES]].concat();
    header.splice(12..12, room);
    Ok(header)
}

/// Puts the lengths into a file that has an [`open_header`] and `data_bytes` of sound.
pub fn close(
    file: &File,
    mut header: Vec<u8>,
    data_bytes: u64,
    unit_bytes: usize,
) -> io::Result<()> {
    let (end, data_size_at) = (header.len() as u64 + data_bytes, header.len() - 4);
    // A chunk is padded to an even length. On a full disk the pad is the lesser loss.
    let is_padded = end % 2 == 1 && file.write_all_at(&[0], end).is_ok();
    let riff_bytes = end + u64::from(is_padded) - 8;
    if PLACEHOLDERS.iter().any(|it| it.contains(&data_bytes)) || riff_bytes > u32::MAX.into() {
        let sizes = [riff_bytes, data_bytes, data_bytes / unit_bytes as u64].map(u64::to_le_bytes);
        header[..4].copy_from_slice(b"RF64");
        header[12..16].copy_from_slice(b"ds64");
        header[20..44].copy_from_slice(sizes.as_flattened());
    } else {
        header[4..8].copy_from_slice(&(riff_bytes as u32).to_le_bytes());
        header[data_size_at..].copy_from_slice(&(data_bytes as u32).to_le_bytes());
    }
    file.write_all_at(&header, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_becomes_rf64_when_it_outgrows_wav() {
        let header = open_header(&Audio::new(ChannelGroup::Mono)).unwrap();
        for (length, is_rf64) in [(3, false), (3 << 30, false), (6 << 30, true)] {
            let file = tempfile::tempfile().unwrap();
            file.set_len(header.len() as u64 + length).unwrap();
            close(&file, header.clone(), length, 3).unwrap();
            let read = read_wav_header(&file).unwrap();
            assert_eq!((read.data_offset, data_bytes(&read)), (header.len() as u64, Some(length)));
            assert_eq!(read.ds64_sample_count, is_rf64.then_some(length / 3));
            assert_eq!(file.metadata().unwrap().len() % 2, 0);
        }
    }
}
