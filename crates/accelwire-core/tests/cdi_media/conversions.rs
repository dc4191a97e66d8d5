//! Pixels and samples, against a model that places one bit at a time.

use accelwire_core::cdi::media::{
    ChannelGroup, Converter, Depth, Error, Fields, PixelFormat, Range, SampleFormat, Sampling,
    Video,
};

fn video(format: PixelFormat, width: u16, height: u16) -> Video {
    let mut video = Video::new(width, height, "25".parse().unwrap());
    (video.sampling, video.depth) = format.samples().unwrap_or((video.sampling, video.depth));
    video
}

fn pack(video: &Video, format: PixelFormat, frame: &[u8]) -> Vec<u8> {
    let mut payload = vec![0xee; video.frame_bytes() as usize];
    Converter::new(video, format).unwrap().pack(frame, &mut payload).unwrap();
    payload
}

fn unpack(video: &Video, format: PixelFormat, payload: &[u8]) -> Vec<u8> {
    let mut converter = Converter::new(video, format).unwrap();
    let mut frame = vec![0xee; converter.frame_bytes()];
    converter.unpack(payload, &mut frame).unwrap();
    frame
}

/// The payload that ST 2110-20 gives for planes in ffmpeg's order.
fn model(video: &Video, planes: &[Vec<Vec<u16>>; 3]) -> Vec<u8> {
    let (width, height) = (usize::from(video.width), usize::from(video.height));
    let mut rows: Vec<usize> = (0..height).collect();
    rows.sort_by_key(|row| video.interlace && row % 2 == 1);
    let mut bits = Vec::new();
    for row in rows {
        let at = |plane: usize, x: usize| planes[plane][row].get(x).copied().unwrap_or(0);
        let pixel = |x| match video.sampling {
            Sampling::YCbCr422 => vec![at(1 + x % 2, x / 2), at(0, x)],
            Sampling::YCbCr444 => vec![at(1, x), at(0, x), at(2, x)],
            _ => vec![at(2, x), at(0, x), at(1, x)],
        };
        for sample in (0..width.next_multiple_of(video.unit_pixels())).flat_map(pixel) {
            bits.extend((0..video.depth.bits()).rev().map(|bit| (sample >> bit) as u8 & 1));
        }
    }
    bits.chunks(8).map(|bits| bits.iter().fold(0, |byte, bit| byte << 1 | bit)).collect()
}

#[test]
fn every_planar_format_packs_as_the_model_does_and_comes_back() {
    let mut rng = fastrand::Rng::with_seed(7);
    for sampling in [Sampling::YCbCr422, Sampling::YCbCr444, Sampling::Rgb] {
        for depth in [Depth::Bits8, Depth::Bits10, Depth::Bits12] {
            for width in (1..=20).chain([47, 48, 49, 131]) {
                let format = PixelFormat::planar(sampling, depth);
                let mut video = video(format, width, rng.u16(1..6));
                video.interlace = rng.bool();
                let chroma = if sampling == Sampling::YCbCr422 { width.div_ceil(2) } else { width };
                let planes = [width, chroma, chroma].map(|width| {
                    let mut line = || (0..width).map(|_| rng.u16(..1 << depth.bits())).collect();
                    (0..video.height).map(|_| line()).collect::<Vec<Vec<u16>>>()
                });
                let bytes =
                    |it: &u16| it.to_le_bytes().into_iter().take(depth.bits().div_ceil(8).into());
                let frame: Vec<u8> = planes.iter().flatten().flatten().flat_map(bytes).collect();
                let payload = pack(&video, format, &frame);
                assert_eq!(payload, model(&video, &planes), "{video:?}");
                assert_eq!(unpack(&video, format, &payload), frame, "{video:?}");
            }
        }
    }
}

#[test]
fn v210_has_three_samples_to_a_word_and_lines_of_128_bytes() {
    let video = video(PixelFormat::V210, 2, 1);
    let payload = pack(&video, PixelFormat::Yuv422p10le, &[2, 0, 4, 0, 1, 0, 3, 0]);
    let frame = unpack(&video, PixelFormat::V210, &payload);
    let words = [1 | 2 << 10 | 3 << 20, 4u32].map(u32::to_le_bytes).concat();
    assert_eq!(frame, [words, vec![0; 120]].concat());
    assert_eq!(pack(&video, PixelFormat::V210, &frame), payload);
}

#[test]
fn cdis_own_packing_is_woven_and_separated() {
    let mut video = video(PixelFormat::Rgb24, 1, 3);
    video.interlace = true;
    let (woven, fields) = ([0, 0, 0, 1, 1, 1, 2, 2, 2], [0, 0, 0, 2, 2, 2, 1, 1, 1]);
    assert_eq!(pack(&video, PixelFormat::Cdi, &fields), fields);
    let mut out = [0; 9];
    let mut weaver = Converter::new(&video, PixelFormat::Cdi).unwrap().with_fields(Fields::Woven);
    weaver.unpack(&fields, &mut out).unwrap();
    assert_eq!(out, woven);
    let separate = Converter::new(&video, PixelFormat::Rgb24).unwrap();
    separate.with_fields(Fields::Separate).pack(&fields, &mut out).unwrap();
    assert_eq!(out, fields);
}

#[test]
fn chroma_of_420_is_interpolated_and_never_across_fields() {
    let chroma = |interlace, format, planes: &[u8]| {
        let mut video = video(format, 2, 8);
        video.interlace = interlace;
        let frame = [&[77; 16], planes].concat();
        let planar = unpack(&video, PixelFormat::Yuv422p, &pack(&video, format, &frame));
        assert_eq!((&planar[..16], &planar[24..]), (&[77; 16][..], &[9; 8][..]));
        planar[16..24].to_vec()
    };
    let (planar, nv12) = ([0, 200, 80, 120, 9, 9, 9, 9], [0, 9, 200, 9, 80, 9, 120, 9]);
    for (format, planes) in [(PixelFormat::Yuv420p, planar), (PixelFormat::Nv12, nv12)] {
        assert_eq!(chroma(false, format, &planes), [0, 50, 150, 170, 110, 90, 110, 120]);
        assert_eq!(chroma(true, format, &planes), [0, 200, 30, 190, 70, 150, 80, 120]);
    }
}

#[test]
fn another_depth_keeps_black_white_and_grey() {
    for (range, white, wide_white) in [(Range::Narrow, 235, 940), (Range::Full, 255, 1023)] {
        let mut video = video(PixelFormat::Yuv422p10le, 2, 1);
        video.range = range;
        let payload = pack(&video, PixelFormat::Yuv422p, &[16, white, 128, 128]);
        let wide = [64, wide_white, 512, 512u16].map(u16::to_le_bytes).concat();
        assert_eq!(unpack(&video, PixelFormat::Yuv422p10le, &payload), wide);
        assert_eq!(unpack(&video, PixelFormat::Yuv422p, &payload), [16, white, 128, 128]);
        assert_eq!(unpack(&video, PixelFormat::Uyvy422, &[0xff; 5]), [0xff; 4]);
    }
}

#[test]
fn planes_may_lie_apart_and_keep_their_padding() {
    let video = video(PixelFormat::Yuv422p, 2, 2);
    let mut converter = Converter::new(&video, PixelFormat::Yuv422p).unwrap();
    let mut payload = [0; 8];
    let planes: [(&[u8], _); 3] = [(&[1, 2, 9, 3, 4], 3), (&[5, 9, 6], 2), (&[7, 8], 1)];
    converter.pack_planes(&planes, &mut payload).unwrap();
    assert_eq!(payload, [5, 1, 7, 2, 6, 3, 8, 4]);
    let (mut y, mut cb, mut cr) = ([9; 5], [9; 3], [9; 2]);
    converter.unpack_planes(&payload, &mut [(&mut y, 3), (&mut cb, 2), (&mut cr, 1)]).unwrap();
    assert_eq!([&y[..], &cb, &cr], planes.map(|(plane, _)| plane));
    let missing = converter.pack_planes(&planes[..2], &mut payload);
    assert!(matches!(missing, Err(Error::PlaneSize { plane: 2, lines: 2, .. })));
}

#[test]
fn what_does_not_fit_is_refused() {
    let mut video = video(PixelFormat::Yuv422p10le, 2, 1);
    let mut converter = Converter::new(&video, PixelFormat::Yuv422p10le).unwrap();
    let mut payload = [0; 5];
    let short = converter.pack(&[0; 7], &mut payload);
    assert!(matches!(short, Err(Error::FrameSize { size: 7, frame_bytes: 8, .. })));
    let wide = converter.pack(&[0, 4, 0, 0, 0, 0, 0, 0], &mut payload);
    assert!(matches!(wide, Err(Error::SampleTooWide { .. })));
    assert_eq!(payload, [0, 0x3f, 0xf0, 0, 0]);
    let mut from_420 = Converter::new(&video, PixelFormat::Nv12).unwrap();
    assert_eq!(crate::key_of(from_420.unpack(&payload, &mut [0; 4]).unwrap_err()), "pixel format");
    assert!(Converter::new(&video, PixelFormat::Rgb24).is_err());
    video.alpha = true;
    assert!(Converter::new(&video, PixelFormat::V210).is_err());
}

#[test]
fn samples_of_every_format_become_24_bits_and_come_back() {
    let expected = [0x40, 0, 0, 0x80, 0, 0];
    for (name, pcm) in [
        ("u8", vec![0xc0, 0]),
        ("s16le", vec![0, 0x40, 0, 0x80]),
        ("s16be", vec![0x40, 0, 0x80, 0]),
        ("s24le", vec![0, 0, 0x40, 0, 0, 0x80]),
        ("cdi", expected.to_vec()),
        ("s32le", [1 << 30, i32::MIN].map(i32::to_le_bytes).concat()),
        ("f32le", [0.5, -1.0].map(f32::to_le_bytes).concat()),
        ("f64le", [0.5, -1.0].map(f64::to_le_bytes).concat()),
    ] {
        let format: SampleFormat = name.parse().unwrap();
        let (mut payload, mut back) = (Vec::new(), Vec::new());
        format.pack(&pcm, &mut payload).unwrap();
        format.unpack(&payload, &mut back).unwrap();
        assert_eq!((&payload[..], &back), (&expected[..], &pcm), "{name}");
    }
    let mut payload = Vec::new();
    let loud = [2.0, f32::NEG_INFINITY, f32::NAN].map(f32::to_le_bytes).concat();
    SampleFormat::F32le.pack(&loud, &mut payload).unwrap();
    assert_eq!(payload, [0x7f, 0xff, 0xff, 0x80, 0, 0, 0, 0, 0]);
    assert!(SampleFormat::S16le.pack(&[0; 3], &mut payload).is_err());
}

#[test]
fn the_side_pair_of_7_1_comes_before_the_rear_pair() {
    let mut payload = [0, 1, 2, 3, 4, 5, 6, 7].map(|channel| [channel; 3]).concat();
    ChannelGroup::Surround71.swap_wav_order(&mut payload);
    assert_eq!(payload, [0, 1, 2, 3, 6, 7, 4, 5].map(|channel| [channel; 3]).concat());
}
