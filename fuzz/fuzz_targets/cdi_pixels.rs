//! CDI's pixel and sample conversions: no panic at any size or stride, and no sample is lost.

#![no_main]

use accelwire_core::cdi::media::{Converter, Fields, PixelFormat, SampleFormat, Video};

#[derive(Debug, arbitrary::Arbitrary)]
struct Input<'a> {
    format: PixelFormat,
    fields: Fields,
    sound: SampleFormat,
    size: (u8, u8),
    strides: [usize; 3],
    video: Video,
    bytes: &'a [u8],
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let Input { format, fields, sound, size, strides, mut video, bytes } = input;
    let (mut payload, mut pcm, mut again) = (Vec::new(), Vec::new(), Vec::new());
    if sound.pack(bytes, &mut payload).is_ok() {
        sound.unpack(&payload, &mut pcm).unwrap();
        assert!(sound.bytes() > 3 || pcm == bytes);
        sound.pack(&pcm, &mut again).unwrap();
        assert_eq!(again, payload);
    }

    let _ = Converter::new(&video, format);
    (video.width, video.height) = (size.0.into(), (size.1 % 16).into());
    let (sampling, depth) = format.samples().unwrap_or((video.sampling, video.depth));
    video.sampling = sampling;
    let Ok(converter) = Converter::new(&video, format) else { return };
    let mut converter = converter.with_fields(fields);
    let mut payload = vec![0; video.frame_bytes() as usize];
    let _ = converter.pack_planes(&strides.map(|stride| (bytes, stride)), &mut payload);

    let mut frame: Vec<u8> = bytes.iter().copied().cycle().take(converter.frame_bytes()).collect();
    frame.resize(converter.frame_bytes(), 0);
    let _ = converter.pack(&frame, &mut payload);
    if converter.unpack(&payload, &mut frame).is_ok() && depth.bits() >= video.depth.bits() {
        let mut again = vec![0xff; payload.len()];
        converter.pack(&frame, &mut again).unwrap();
        assert_eq!(again, payload);
    }
});
