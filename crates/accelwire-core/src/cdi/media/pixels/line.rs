//! Moves one line between the planes of a pixel format and 16-bit samples in CDI's order.
//!
//! The loops are plain, and inlined into a function for each instruction set, where the compiler
//! turns them into vector code.

use fearless_simd::Simd;

use super::bits;
use super::format::Layout;
use crate::cdi::media::{Depth, Sampling};

/// A line of samples is padded to a multiple of this, which is one block of v210.
pub(super) const PADDING: usize = 96;

/// What a pixel format holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub(super) layout: Layout,
    pub(super) sampling: Sampling,
    pub(super) depth: Depth,
}

impl Line {
    #[inline(always)]
    pub(super) fn read<S: Simd>(self, simd: S, planes: [&[u8]; 3], samples: &mut [u16]) {
        match self.layout {
            Layout::Groups => bits::unpack(simd, self.depth, planes[0], samples),
            Layout::V210 => {
                for (three, &word) in samples.as_chunks_mut().0.iter_mut().zip(words(planes[0])) {
                    let word = u32::from_le_bytes(word);
                    let sample = |shift: u32| (word >> shift) as u16 & 0x3ff;
                    *three = [sample(0), sample(10), sample(20)];
                }
            }
            Layout::Nv12 => {
                for (pair, &chroma) in samples.as_chunks_mut::<2>().0.iter_mut().zip(planes[1]) {
                    pair[0] = chroma.into();
                }
                for (pair, &luma) in samples.as_chunks_mut::<2>().0.iter_mut().zip(planes[0]) {
                    pair[1] = luma.into();
                }
            }
            _ if self.depth == Depth::Bits8 => interleave::<1>(self.sampling, planes, samples),
            _ => interleave::<2>(self.sampling, planes, samples),
        }
    }

    /// Not for 4:2:0.
    #[inline(always)]
    pub(super) fn write<S: Simd>(self, simd: S, samples: &[u16], planes: [&mut [u8]; 3]) {
        match self.layout {
            Layout::Groups => bits::pack(simd, self.depth, samples, planes[0]),
            Layout::V210 => {
                let words = planes[0].as_chunks_mut().0;
                for (word, &[a, b, c]) in words.iter_mut().zip(samples.as_chunks().0) {
                    *word = (u32::from(a) | u32::from(b) << 10 | u32::from(c) << 20).to_le_bytes();
                }
            }
            _ if self.depth == Depth::Bits8 => separate::<1>(self.sampling, samples, planes),
            _ => separate::<2>(self.sampling, samples, planes),
        }
    }
}

#[inline(always)]
fn words<const N: usize>(plane: &[u8]) -> &[[u8; N]] {
    plane.as_chunks().0
}

#[inline(always)]
fn load<const N: usize>(word: [u8; N]) -> u16 {
    let mut bytes = [0; 2];
    bytes[..N].copy_from_slice(&word);
    u16::from_le_bytes(bytes)
}

#[inline(always)]
fn store<const N: usize>(sample: u16, word: &mut [u8; N]) {
    word.copy_from_slice(&sample.to_le_bytes()[..N]);
}

/// Y, Cb, Cr go as Cb Y Cr; G, B, R go as R G B.
#[inline(always)]
fn in_cdi_order<T>(sampling: Sampling, [first, second, third]: [T; 3]) -> [T; 3] {
    if sampling == Sampling::Rgb { [third, first, second] } else { [second, first, third] }
}

#[inline(always)]
fn interleave<const N: usize>(sampling: Sampling, planes: [&[u8]; 3], samples: &mut [u16]) {
    let [a, b, c] = in_cdi_order(sampling, planes).map(words::<N>);
    if sampling != Sampling::YCbCr422 {
        for (((pixel, &a), &b), &c) in samples.as_chunks_mut().0.iter_mut().zip(a).zip(b).zip(c) {
            *pixel = [load(a), load(b), load(c)];
        }
        return;
    }
    let (groups, (pairs, odd)) = (samples.as_chunks_mut().0, b.as_chunks());
    for (((group, &cb), &[y0, y1]), &cr) in groups.iter_mut().zip(a).zip(pairs).zip(c) {
        *group = [load(cb), load(y0), load(cr), load(y1)];
    }
    if let (&[y], last) = (odd, pairs.len()) {
        groups[last] = [load(a[last]), load(y), load(c[last]), 0];
    }
}

#[inline(always)]
fn separate<const N: usize>(sampling: Sampling, samples: &[u16], planes: [&mut [u8]; 3]) {
    let [a, b, c] = in_cdi_order(sampling, planes).map(|plane| plane.as_chunks_mut::<N>().0);
    if sampling != Sampling::YCbCr422 {
        for (((pixel, a), b), c) in samples.as_chunks::<3>().0.iter().zip(a).zip(b).zip(c) {
            store(pixel[0], a);
            store(pixel[1], b);
            store(pixel[2], c);
        }
        return;
    }
    for (y, pair) in b.iter_mut().zip(samples.as_chunks::<2>().0) {
        store(pair[1], y);
    }
    for ((cb, cr), group) in a.iter_mut().zip(c).zip(samples.as_chunks::<4>().0) {
        store(group[0], cb);
        store(group[2], cr);
    }
}

/// Cuts samples that are wider than `depth` down to its largest value, and says if there were any.
#[inline(always)]
pub(super) fn clip(depth: Depth, samples: &mut [u16]) -> bool {
    let (largest, mut all_bits) = ((1 << depth.bits()) - 1, 0);
    for &sample in &*samples {
        all_bits |= sample;
    }
    if all_bits > largest {
        samples.iter_mut().for_each(|sample| *sample = largest.min(*sample));
    }
    all_bits > largest
}

/// Mixes `eighths` of `other` into `samples`.
#[inline(always)]
pub(super) fn blend(samples: &mut [u16], other: &[u16], eighths: u16) {
    for (sample, &other) in samples.iter_mut().zip(other) {
        *sample = (*sample * (8 - eighths) + other * eighths + 4) / 8;
    }
}

/// Changes the depth. Narrow-range samples and colour differences scale by a power of two. Those
/// that `spans_range` marks, in a pattern that repeats, keep white at the largest value instead.
#[inline(always)]
pub(super) fn rescale(from: Depth, to: Depth, spans_range: &[bool; 24], samples: &mut [u16]) {
    let (from, to) = (from.bits(), to.bits());
    let masks = spans_range.map(|spans| if spans { u16::MAX } else { 0 });
    let runs = samples.as_chunks_mut::<24>().0;
    if from < to {
        for run in runs {
            for (sample, mask) in run.iter_mut().zip(&masks) {
                *sample = *sample << (to - from) | *sample >> (2 * from - to) & mask;
            }
        }
    } else if from > to {
        let (half, largest) = (1 << (from - to - 1), (1 << to) - 1);
        for run in runs {
            for (sample, mask) in run.iter_mut().zip(&masks) {
                *sample = ((*sample + (half & !mask)) >> (from - to)).min(largest);
            }
        }
    }
}
