//! What the SDK's results do not cover: sizes, older spellings, limits and time.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::{
    AncillaryPacket, AncillaryPayload, Audio, ChannelGroup, Colorimetry, Custom, Error, Format,
    Meter, Pacer, Rate, Rectangle, Timestamp, Video,
};
use accelwire_core::cdi::wire::{AvmConfig, Metadata};

use crate::{decode, key_of};

const VIDEO: &str = "https://cdi.elemental.com/specs/baseline-video";

fn full_hd() -> Video {
    Video::new(1920, 1080, Rate::new(25, 1).unwrap())
}

fn changed<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

#[test]
fn a_frame_is_whole_pixel_groups_on_every_line() {
    let sizes = [
        ("YCbCr-4:2:2", [4_147_200, 5_184_000, 6_220_800]),
        ("YCbCr-4:4:4", [6_220_800, 7_776_000, 9_331_200]),
        ("RGB", [6_220_800, 7_776_000, 9_331_200]),
    ];
    for (sampling, sizes) in sizes {
        for (depth, size) in ["8", "10", "12"].into_iter().zip(sizes) {
            let mut video = full_hd();
            (video.sampling, video.depth) = (sampling.parse().unwrap(), depth.parse().unwrap());
            assert_eq!(video.frame_bytes(), size);
        }
    }
    assert_eq!(changed(full_hd(), |v| v.width = 3).frame_bytes(), 10 * 1080);
    assert_eq!(changed(full_hd(), |v| v.alpha = true).frame_bytes(), 7_776_000);
    let strip = Some(Rectangle { width: 0, height: 76, x: 0, y: 100 });
    let strip = changed(full_hd(), |v| v.partial_frame = strip);
    assert_eq!(strip.frame_bytes(), 4800 * 76);
    assert_eq!(changed(strip, |v| v.interlace = true).frame_bytes(), 4800 * 152);
    let largest = changed(full_hd(), |v| (v.width, v.height) = (65535, 65535));
    assert_eq!(largest.frame_bytes(), 32768 * 5 * 65535);
}

#[test]
fn a_payload_must_fit_its_format() {
    let video = Format::from(full_hd());
    assert_eq!(video.check_size(5_184_000), Ok(()));
    let error = video.check_size(5_183_995).unwrap_err();
    assert!(matches!(error, Error::FrameSize { frame_bytes: 5_184_000, .. }));
    assert_eq!(Format::from(changed(full_hd(), |v| v.alpha = true)).check_size(7), Ok(()));

    let audio = Audio::new(ChannelGroup::Surround51);
    assert_eq!(audio.millisecond_bytes(), 864);
    let fits = [0, 18, 863, 864].map(|size| Format::from(audio.clone()).check_size(size).is_ok());
    assert_eq!(fits, [false, true, false, true]);
}

#[test]
fn the_spellings_of_older_sdks_are_read() {
    let text = "cdi_profile_version=02.00; sampling=YCbCr422; depth=10; width=1920, height=1080; \
                exactframerate=25; colorimetry=ST2065_1; PAR=0:0;\0junk=";
    let expected = changed(full_hd(), |v| v.colorimetry = Colorimetry::St2065_1);
    assert_eq!(decode(VIDEO, text), Ok(expected.into()));
    let two_versions = format!("cdi_profile_version=01.00; {text}");
    assert_eq!(key_of(decode(VIDEO, &two_versions).unwrap_err()), "cdi_profile_version");
    assert_eq!(key_of(decode(VIDEO, &text.replace("1080", "0")).unwrap_err()), "height");
}

#[test]
fn an_unknown_uri_passes_through_untouched() {
    let config = AvmConfig { uri: "urn:example:JPEG-XS".into(), data: vec![0, 255, b';'] };
    assert_eq!(Format::decode(&config).unwrap().encode(), Ok(config));
}

#[test]
fn what_a_receiver_would_misread_is_not_written() {
    let outside = Some(Rectangle { width: 65535, height: 1, x: 2, y: 0 });
    let smuggled = Some("a; ".to_owned());
    let refused: [(Format, _); 4] = [
        (changed(full_hd(), |v| v.width = 0).into(), "width"),
        (changed(full_hd(), |v| v.partial_frame = outside).into(), "partial_frame"),
        (changed(Audio::new(ChannelGroup::Mono), |a| a.language = smuggled).into(), "language"),
        (Custom::new(AvmConfig { uri: "u".repeat(256), data: vec![] }).into(), "URI"),
    ];
    for (format, key) in refused {
        assert_eq!(key_of(format.encode().unwrap_err()), key);
    }
}

#[test]
fn ancillary_values_are_refused_rather_than_cut_down() {
    let packet = || AncillaryPacket::new(0x61, 1, &[]);
    let refused = [
        vec![changed(packet(), |p| p.line = 2048)],
        vec![changed(packet(), |p| p.horizontal_offset = 4096)],
        vec![changed(packet(), |p| p.source_stream = 128)],
        vec![packet(), changed(packet(), |p| p.words = vec![1024])],
        vec![changed(packet(), |p| p.words = vec![0; 256])],
        vec![packet(); 65536],
    ];
    for packets in refused {
        let mut bytes = Vec::new();
        let result = AncillaryPayload { packets, ..Default::default() }.encode(&mut bytes);
        assert!(matches!(result, Err(Error::Invalid { .. })) && bytes.is_empty());
    }
}

#[test]
fn ancillary_words_keep_all_ten_bits_at_every_length() {
    for length in 0..=255 {
        let words = (0..length).map(|i| 1023 - 3 * i).collect();
        let packets = vec![changed(AncillaryPacket::new(0x41, 5, &[]), |p| p.words = words); 2];
        let (payload, mut bytes) = (AncillaryPayload { packets, ..Default::default() }, Vec::new());
        payload.encode(&mut bytes).unwrap();
        assert_eq!(bytes.len(), 4 + 2 * 4 * (72 + 10 * usize::from(length)).div_ceil(32));
        assert_eq!(AncillaryPayload::decode(&bytes), Ok(payload));
    }
}

#[test]
fn a_day_at_60000_over_1001_does_not_drift() {
    let first = Duration::new(1_700_000_000, 999_999_999);
    let mut pacer = Pacer::new("60000/1001".parse().unwrap(), Time(5), Timestamp(first));
    // 87 times 1001 s is just over a day.
    for round in 0..=87 {
        let elapsed = Duration::from_secs(1001 * round);
        assert_eq!(pacer.due(), Time(5) + elapsed);
        let metadata = pacer.stamp(Metadata::default());
        assert_eq!((metadata.timestamp().0, metadata.max_latency_us), (first + elapsed, 16_683));
        (1..60_000).for_each(|_| drop(pacer.stamp(Metadata::default())));
    }
}

#[test]
fn a_delay_is_taken_off_the_time_that_a_payload_may_take() {
    let mut pacer = Pacer::new(Rate::new(25, 1).unwrap(), Time(0), Timestamp::default());
    let limited = pacer.stamp(Metadata { max_latency_us: 7, ..Metadata::default() });
    assert_eq!(limited.max_latency_us, 7);
    let overdue = pacer.stamp_at(Time(3_000_000_000), Metadata::default());
    assert_eq!((overdue.timestamp().0, overdue.max_latency_us), (Duration::from_millis(40), 1));
    assert_eq!(Rate::new(1, u32::MAX).unwrap().duration_of(u64::MAX).as_nanos(), u64::MAX.into());
}

#[test]
fn rates_are_read_as_people_write_them() {
    for (nominal, exact) in [
        ("29.97", "30000/1001"),
        ("29.970030", "30000/1001"),
        ("59.94", "60000/1001"),
        ("23.976", "24000/1001"),
        ("23.98", "24000/1001"),
        ("119.88", "120000/1001"),
        ("12.5", "25/2"),
        ("25.00", "25"),
        ("29.9", "299/10"),
        ("120/2", "120/2"),
    ] {
        assert_eq!(Rate::from_nominal(nominal), exact.parse(), "{nominal}");
    }
    for wrong in ["0.0", "29,97", ".5", "5.", "-1.5", "1.5/2", "4294967295.5"] {
        assert!(Rate::from_nominal(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn tai_is_the_hosts_own_or_utc_plus_37() {
    let at = |tai| Timestamp::from_clocks(Duration::from_secs(1000), tai, Timestamp::UTC_OFFSET).0;
    assert_eq!(at(Duration::new(1000, 80)), Duration::from_secs(1037));
    assert_eq!(at(Duration::new(1038, 80)), Duration::new(1038, 80));
}

#[test]
fn audio_beside_video_adds_bits_but_no_frames() {
    let (video, audio) = (full_hd().into(), Audio::new(ChannelGroup::Stereo).into());
    let mut meter = Meter::new(Time(0));
    (0..50).for_each(|_| meter.record(Some(&video), 1000));
    (0..200).for_each(|_| meter.record(Some(&audio), 10));
    let both = meter.take(Time(2_000_000_000));
    assert_eq!((both.frames_per_second, both.bits_per_second), (25.0, 208_000.0));
    meter.record(None, 1);
    assert_eq!(meter.take(Time(3_000_000_000)).frames_per_second, 1.0);
    assert_eq!(meter.take(Time(3_000_000_000)).bits_per_second, 0.0);
}
