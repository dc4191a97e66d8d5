//! Packs a line of samples into 8, 10 or 12 bits each, most significant bit first, and back.
//!
//! Eight samples fill as many bytes as a sample has bits, and no sample touches more than two
//! bytes. So a multiplication puts each in its place in a 16-bit window, and a byte shuffle lays the
//! windows over one another.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8};

use crate::cdi::media::Depth;

/// `samples` is padded to a multiple of 8, and none is wider than `depth`.
#[inline(always)]
pub(super) fn pack<S: Simd>(simd: S, depth: Depth, samples: &[u16], line: &mut [u8]) {
    match depth {
        Depth::Bits8 => {
            for (byte, &sample) in line.iter_mut().zip(samples) {
                *byte = sample as u8;
            }
        }
        Depth::Bits10 => Windows::<10>::pack(simd, samples, line),
        Depth::Bits12 => Windows::<12>::pack(simd, samples, line),
    }
}

/// `samples` is padded to a multiple of 8.
#[inline(always)]
pub(super) fn unpack<S: Simd>(simd: S, depth: Depth, line: &[u8], samples: &mut [u16]) {
    match depth {
        Depth::Bits8 => {
            for (sample, &byte) in samples.iter_mut().zip(line) {
                *sample = byte.into();
            }
        }
        Depth::Bits10 => Windows::<10>::unpack(simd, line, samples),
        Depth::Bits12 => Windows::<12>::unpack(simd, line, samples),
    }
}

struct Windows<const BITS: usize>;

/// A shuffle index that gives a zero byte.
const ZERO: u8 = 0x80;

impl<const BITS: usize> Windows<BITS> {
    /// Moves each sample from the bottom of its window to its place.
    const TO_PLACE: [u16; 8] = Self::factors(true);
    /// Moves each sample from its place to the top of its window.
    const TO_TOP: [u16; 8] = Self::factors(false);
    /// The windows of the even samples do not overlap, and nor do those of the odd ones.
    const LAY_EVEN: [u8; 16] = Self::lay(0);
    const LAY_ODD: [u8; 16] = Self::lay(1);
    const PICK: [u8; 16] = {
        let (mut indices, mut i) = ([0; 16], 0);
        while i < 8 {
            let first = (i * BITS / 8) as u8;
            (indices[2 * i], indices[2 * i + 1], i) = (first + 1, first, i + 1);
        }
        indices
    };

    const fn factors(to_place: bool) -> [u16; 8] {
        let (mut factors, mut i) = ([0; 8], 0);
        while i < 8 {
            let above = i * BITS % 8;
            (factors[i], i) = (1 << if to_place { 16 - BITS - above } else { above }, i + 1);
        }
        factors
    }

    const fn lay(mut i: usize) -> [u8; 16] {
        let mut indices = [ZERO; 16];
        while i < 8 {
            let first = i * BITS / 8;
            (indices[first], indices[first + 1], i) = (2 * i as u8 + 1, 2 * i as u8, i + 2);
        }
        indices
    }

    /// How many runs of eight samples the vector loop takes. Each touches 16 bytes.
    #[inline(always)]
    fn vector_runs<S: Simd>(simd: S, line_bytes: usize) -> usize {
        let level = simd.level();
        // SSE2 has no byte shuffle, and plain code beats an emulated one.
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let has_shuffle = level.as_sse4_2().is_some();
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let has_shuffle = !level.is_fallback() && cfg!(target_endian = "little");
        if has_shuffle { line_bytes.saturating_sub(16 - BITS) / BITS } else { 0 }
    }

    #[inline(always)]
    fn pack<S: Simd>(simd: S, samples: &[u16], line: &mut [u8]) {
        let runs = Self::vector_runs(simd, line.len());
        let to_place = u16x8::simd_from(simd, Self::TO_PLACE);
        let even = u8x16::simd_from(simd, Self::LAY_EVEN);
        let odd = u8x16::simd_from(simd, Self::LAY_ODD);
        for (i, &run) in samples.as_chunks::<8>().0[..runs].iter().enumerate() {
            let windows = (u16x8::simd_from(simd, run) * to_place).to_bytes();
            let bytes = windows.swizzle_dyn_precise(even) | windows.swizzle_dyn_precise(odd);
            bytes.store_slice(&mut line[i * BITS..i * BITS + 16]);
        }

        let join = |four: &[u16; 4]| {
            let bits = four.iter().fold(0, |bits, &sample| bits << BITS | u64::from(sample));
            (bits << (64 - 4 * BITS)).to_be_bytes()
        };
        let mut fours = samples[8 * runs..].as_chunks::<4>().0.iter();
        let mut pieces = line[runs * BITS..].chunks_exact_mut(BITS / 2);
        for (piece, four) in pieces.by_ref().zip(&mut fours) {
            piece.copy_from_slice(&join(four)[..BITS / 2]);
        }
        if let (rest, Some(four)) = (pieces.into_remainder(), fours.next()) {
            rest.copy_from_slice(&join(four)[..rest.len()]);
        }
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, line: &[u8], samples: &mut [u16]) {
        let runs = Self::vector_runs(simd, line.len());
        let to_top = u16x8::simd_from(simd, Self::TO_TOP);
        let pick = u8x16::simd_from(simd, Self::PICK);
        for (i, run) in samples.as_chunks_mut::<8>().0[..runs].iter_mut().enumerate() {
            let bytes = u8x16::from_slice(simd, &line[i * BITS..i * BITS + 16]);
            let windows = u16x8::from_bytes(bytes.swizzle_dyn(pick));
            ((windows * to_top) >> (16 - BITS as u32)).store_slice(run);
        }

        let split = |piece: &[u8]| {
            let bits = piece.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let bits = bits << (4 * BITS - 8 * piece.len());
            [3, 2, 1, 0].map(|place| (bits >> (place * BITS)) as u16 & ((1 << BITS) - 1))
        };
        let mut fours = samples[8 * runs..].as_chunks_mut::<4>().0.iter_mut();
        let mut pieces = line[runs * BITS..].chunks_exact(BITS / 2);
        for (piece, four) in pieces.by_ref().zip(&mut fours) {
            *four = split(piece);
        }
        if let Some(four) = fours.next() {
            *four = split(pieces.remainder());
        }
    }
}
