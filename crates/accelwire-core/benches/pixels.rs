//! `Converter` beside ffmpeg's `bitpacked` encoder and decoder, on one thread. It needs `ffmpeg`.
//!
//! ffmpeg's figure is what its own `-benchmark_all` gives for the codec's calls alone, so reading
//! the file does not count against it. Both work through the same frames in turn.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;

use accelwire_core::cdi::media::{Converter, PixelFormat, Video};
use accelwire_testkit::ratio::{Target, report, rounds, seconds};

const FRAMES: usize = 16;
const ROUNDS: usize = 11;

/// Milliseconds a frame in the calls that `task` names.
fn ffmpeg(input: &str, file: &Path, output: &str, task: &str) -> f64 {
    let run = Command::new("ffmpeg")
        .args("-nostdin -nostats -benchmark_all -threads 1 -video_size 1920x1080".split(' '))
        .args(["-pixel_format", "yuv422p10le", "-f", input, "-i"])
        .arg(file)
        .args(["-threads", "1", "-c:v", output, "-f", "null", "-"])
        .output()
        .expect("ffmpeg is installed");
    let log = String::from_utf8_lossy(&run.stderr);
    let real_us = |line: &str| {
        line.split_once(&format!(" real {task}"))?.0.rsplit(' ').next()?.parse::<f64>().ok()
    };
    let total: f64 = log.lines().filter_map(real_us).sum();
    assert!(run.status.success() && total > 0.0, "{log}");
    total / 1e3 / FRAMES as f64
}

fn main() {
    let video = Video::new(1920, 1080, "60".parse().unwrap());
    let mut converter = Converter::new(&video, PixelFormat::Yuv422p10le).unwrap();
    let (payload_bytes, frame_bytes) = (video.frame_bytes() as usize, converter.frame_bytes());
    let (mut payloads, mut frames) =
        (vec![0; FRAMES * payload_bytes], vec![0; FRAMES * frame_bytes]);
    fastrand::Rng::with_seed(1).fill(&mut payloads);
    for (payload, frame) in payloads.chunks(payload_bytes).zip(frames.chunks_mut(frame_bytes)) {
        converter.unpack(payload, frame).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let [packed, planar] = [("packed", &payloads), ("planar", &frames)].map(|(name, bytes)| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    });

    // ffmpeg converts each frame just after it has read it, so ours is copied first too.
    let ours = |all: &[u8], convert: &mut dyn FnMut(&[u8])| {
        let mut input = vec![0; all.len() / FRAMES];
        let each = all.chunks(input.len()).map(|next| {
            input.copy_from_slice(next);
            seconds(|| convert(black_box(&input)))
        });
        1e3 * each.sum::<f64>() / FRAMES as f64
    };
    let (mut payload, mut frame) = (vec![0; payload_bytes], vec![0; frame_bytes]);
    let (mut packer, mut unpacker) = (converter.clone(), converter);
    let [pack, encode, unpack, decode] = rounds(
        ROUNDS,
        [
            &mut || ours(&frames, &mut |frame| packer.pack(frame, &mut payload).unwrap()),
            &mut || ffmpeg("rawvideo", &planar, "bitpacked", "encode_video"),
            &mut || ours(&payloads, &mut |payload| unpacker.unpack(payload, &mut frame).unwrap()),
            &mut || ffmpeg("bitpacked", &packed, "wrapped_avframe", "decode_video"),
        ],
    );
    let target = Target::AtLeast(2.0);
    report("packing 1080p, to ffmpeg's bitpacked encoder", &encode, &pack, "ms", target);
    report("unpacking 1080p, to ffmpeg's bitpacked decoder", &decode, &unpack, "ms", target);
}
