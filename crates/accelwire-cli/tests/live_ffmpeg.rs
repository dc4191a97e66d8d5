//! `cdi::media` and `accelwire cdi` against the real ffmpeg.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use accelwire_core::cdi::media::{Converter, Depth, PixelFormat, Range, SampleFormat, Video};
use accelwire_testkit::process::{Finished, Running};
use tempfile::tempdir;

const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a line of `sh` in `folder`, in which `accelwire` is ours and ffmpeg is quiet.
fn shell(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("sh");
    let prelude =
        r#"accelwire() { "$0" "$@"; }; ffmpeg() { command ffmpeg -nostdin -v error "$@"; }"#;
    let script = format!("{prelude}; set -e; {line}");
    command.current_dir(folder).args(["-c", &script, env!("CARGO_BIN_EXE_accelwire")]);
    command
}

fn output_of(folder: &Path, line: &str) -> Vec<u8> {
    let output = shell(folder, line).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// What ffmpeg makes of `input`.
fn ffmpeg(input: &[u8], from: &str, to: &str) -> Vec<u8> {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let output = output_of(folder.path(), &format!("ffmpeg {from} -i in {to} -"));
    assert!(!output.is_empty(), "{from} to {to}");
    output
}

fn video(name: &str, width: u16, height: u16) -> Video {
    let mut video = Video::new(width, height, "25".parse().unwrap());
    (video.sampling, video.depth) = name.parse::<PixelFormat>().unwrap().samples().unwrap();
    video
}

fn raw(video: &Video, name: &str) -> String {
    format!("-f rawvideo -pixel_format {name} -video_size {}x{}", video.width, video.height)
}

/// Samples that SDI allows, since ffmpeg's v210 encoder clips to those.
fn noise(video: &Video, name: &str) -> Vec<u8> {
    let format: PixelFormat = name.parse().unwrap();
    let (mut rng, bits) = (fastrand::Rng::with_seed(1), format.samples().unwrap().1.bits());
    let mut sample =
        || rng.u16(4..(1 << bits) - 4).to_le_bytes().into_iter().take(bits.div_ceil(8).into());
    let length = Converter::new(video, format).unwrap().frame_bytes();
    std::iter::repeat_with(&mut sample).flatten().take(length).collect()
}

fn pack(video: &Video, name: &str, frame: &[u8]) -> Vec<u8> {
    let mut payload = vec![0; video.frame_bytes() as usize];
    Converter::new(video, name.parse().unwrap()).unwrap().pack(frame, &mut payload).unwrap();
    payload
}

fn unpack(video: &Video, name: &str, payload: &[u8]) -> Vec<u8> {
    let mut converter = Converter::new(video, name.parse().unwrap()).unwrap();
    let mut frame = vec![0; converter.frame_bytes()];
    converter.unpack(payload, &mut frame).unwrap();
    frame
}

/// Starts a receiver in `folder`, runs `send` with its address in `$TO`, and waits for both.
fn transfer(folder: &Path, receive: &str, send: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.current_dir(folder).args(["cdi", "rx", "127.0.0.1:0", "--once", "--force"]);
    let mut rx = Running::start(command.args(receive.split(' ')));
    let address = rx.line().unwrap().replace("listening on ", "");
    output_of(folder, &format!("TO='{address} --timeout 60'; {send}"));
    while rx.line().is_some() {}
    assert!(rx.wait(PATIENCE).success(), "{send}");
}

#[test]
#[ignore = "needs ffmpeg"]
fn each_packed_form_is_ffmpegs() {
    for (planar, packed, codec, widths) in [
        ("yuv422p10le", "cdi", "-c:v bitpacked", &[2, 50, 1280][..]),
        ("yuv422p10le", "v210", "-c:v v210", &[2, 46, 48, 50, 1280]),
        ("yuv422p", "uyvy422", "-pix_fmt uyvy422", &[2, 50, 1280]),
        ("gbrp", "rgb24", "-pix_fmt rgb24", &[1, 51, 1280]),
    ] {
        for &width in widths {
            let video = video(planar, width, 4);
            let frame = noise(&video, planar);
            let theirs = ffmpeg(&frame, &raw(&video, planar), &format!("{codec} -f rawvideo"));
            let payload = pack(&video, planar, &frame);
            assert!(unpack(&video, packed, &payload) == theirs, "{packed} at {width}");
            assert!(pack(&video, packed, &theirs) == payload, "{packed} at {width}");
            assert!(unpack(&video, planar, &payload) == frame);
        }
    }
}

/// ffmpeg cannot write these packings, so each plane that it extracts is looked for in the payload.
#[test]
#[ignore = "needs ffmpeg"]
fn each_planar_form_has_ffmpegs_planes_at_odd_sizes() {
    for sampling in ["yuv422p", "yuv444p", "gbrp"] {
        for name in ["", "10le", "12le"].map(|depth| format!("{sampling}{depth}")) {
            let video = video(&name, 37, 3);
            let (frame, bits) = (noise(&video, &name), usize::from(video.depth.bits()));
            let payload = pack(&video, &name, &frame);
            let (order, stride): (&[_], _) = match sampling {
                "yuv422p" => (&[("u", 4, 0), ("y", 2, 1), ("v", 4, 2)], 19 * 4),
                "yuv444p" => (
                    &[("u", 3, 0), ("y", 3, 1), ("v", 3, 2)],
                    3 * 37usize.next_multiple_of(video.unit_pixels()),
                ),
                _ => (
                    &[("r", 3, 0), ("g", 3, 1), ("b", 3, 2)],
                    3 * 37usize.next_multiple_of(video.unit_pixels()),
                ),
            };
            let sample = |index: usize| {
                let bit = |at: usize| u16::from(payload[at / 8] >> (7 - at % 8) & 1);
                (index * bits..(index + 1) * bits).fold(0, |sample, at| sample << 1 | bit(at))
            };
            for &(plane, step, first) in order {
                let theirs = ffmpeg(
                    &frame,
                    &raw(&video, &name),
                    &format!("-vf extractplanes={plane} -f rawvideo"),
                );
                let width = if step == 4 { 19 } else { 37 };
                let places =
                    (0..3).flat_map(|y| (0..width).map(move |x| y * stride + first + x * step));
                let ours = places
                    .flat_map(|at| sample(at).to_le_bytes().into_iter().take(bits.div_ceil(8)));
                assert!(ours.eq(theirs), "{plane} of {name}");
            }
            assert!(unpack(&video, &name, &payload) == frame, "{name}");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg_reads_our_packed_forms_at_an_odd_width() {
    let video = video("yuv422p", 37, 4);
    let frame = noise(&video, "yuv422p");
    let ours = unpack(&video, "uyvy422", &pack(&video, "yuv422p", &frame));
    assert!(ffmpeg(&ours, &raw(&video, "uyvy422"), "-pix_fmt yuv422p -f rawvideo") == frame);
}

#[test]
#[ignore = "needs ffmpeg"]
fn fields_depths_and_420_are_as_ffmpeg_has_them() {
    let mut interlaced = video("yuv422p10le", 50, 6);
    interlaced.interlace = true;
    let frame = noise(&interlaced, "yuv422p10le");
    let fields = "-vf il=l=d:c=d -c:v bitpacked -f rawvideo";
    assert!(
        ffmpeg(&frame, &raw(&interlaced, "yuv422p10le"), fields)
            == pack(&interlaced, "yuv422p10le", &frame)
    );

    for (range, name) in [(Range::Narrow, "tv"), (Range::Full, "pc")] {
        let mut deeper = video("yuv422p", 50, 4);
        (deeper.depth, deeper.range) = (Depth::Bits10, range);
        let frame = noise(&deeper, "yuv422p");
        let to = format!(
            "-vf scale=in_range={name}:out_range={name},format=yuv422p10le -c:v bitpacked -f rawvideo"
        );
        assert!(
            ffmpeg(&frame, &raw(&deeper, "yuv422p"), &to) == pack(&deeper, "yuv422p", &frame),
            "{name}"
        );
    }

    for (name, width, interlace) in
        [("yuv420p", 37, false), ("nv12", 37, false), ("yuv420p", 64, true)]
    {
        let mut video = video(name, width, 16);
        video.interlace = interlace;
        let frame = noise(&video, name);
        let scale = format!("scale=interl={}:flags=bilinear+accurate_rnd", u8::from(interlace));
        let theirs =
            ffmpeg(&frame, &raw(&video, name), &format!("-vf {scale},format=yuv422p -f rawvideo"));
        let ours = unpack(&video, "yuv422p", &pack(&video, name, &frame));
        let luma = usize::from(width) * 16;
        let error = ours.iter().zip(&theirs).map(|(a, b)| a.abs_diff(*b)).max();
        assert!(
            ours[..luma] == theirs[..luma] && error <= Some(1),
            "{name}, {interlace}: {error:?}"
        );
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn each_sample_format_is_ffmpegs() {
    for name in ["u8", "s16le", "s16be", "s24le", "s32le", "f32le", "f64le"] {
        let source = "-f lavfi -i 'aevalsrc=2.2*random(0)-1.1:s=48000:d=0.1'";
        let pcm = output_of(Path::new("."), &format!("ffmpeg {source} -f {name} -"));
        let format: SampleFormat = name.parse().unwrap();
        let (mut payload, mut back) = (Vec::new(), Vec::new());
        format.pack(&pcm, &mut payload).unwrap();
        assert!(payload == ffmpeg(&pcm, &format!("-f {name}"), "-f s24be"), "{name}");
        format.unpack(&payload, &mut back).unwrap();
        assert!(back == ffmpeg(&payload, "-f s24be", &format!("-f {name}")), "{name}");
    }
}

const CLIP: &str =
    "-f lavfi -i testsrc2=size=160x90:rate=30000/1001:d=1 -f lavfi -i anoisesrc=r=48000:d=1:seed=1";

#[test]
#[ignore = "needs ffmpeg"]
fn a_clip_with_sound_comes_back_with_every_sample() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let seven_one =
        "-af 'pan=7.1|c0=c0|c1=0.9*c0|c2=0.8*c0|c3=0.7*c0|c4=0.6*c0|c5=0.5*c0|c6=0.4*c0|c7=0.3*c0'";
    for (picture, sound) in [
        ("-pix_fmt yuv422p10le -vf setfield=tff", "-c:a pcm_s16le"),
        (
            "-pix_fmt yuv444p12le -s 161x91",
            &*format!("{seven_one} -c:a pcm_s24le -ar 96000 -rf64 always"),
        ),
    ] {
        output_of(folder, &format!("ffmpeg -y {CLIP} {picture} -strict -1 in.y4m {sound} in.wav"));
        let send = "accelwire cdi tx $TO --video in.y4m --audio in.wav";
        transfer(folder, "--video-out out.y4m --audio-out out.wav -o bare --stream audio", send);
        let [before, after] = ["in", "out"].map(|name| {
            let facts = "stream=width,height,pix_fmt,field_order,r_frame_rate,sample_rate,channels";
            let probe = format!("for f in {name}.y4m {name}.wav; do ffprobe -v error -show_entries {facts} $f; done");
            output_of(folder, &format!("{probe}; ffmpeg -i {name}.y4m -f md5 -; ffmpeg -i {name}.wav -c:a pcm_s32le -f md5 -"))
        });
        assert_eq!(String::from_utf8(before), String::from_utf8(after));
    }
    let in_cdi_order = "ffmpeg -i in.wav -af 'channelmap=FL|FR|FC|LFE|SL|SR|BL|BR:7.1' -f s24be -";
    assert!(output_of(folder, in_cdi_order) == std::fs::read(folder.join("bare")).unwrap());
}

#[test]
#[ignore = "needs ffmpeg"]
fn one_ffmpeg_feeds_two_pipes_and_another_reads_two() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    output_of(folder, "mkfifo in.y4m in.wav out.y4m out.wav");
    let (picture, sound) = ("-map 0 -pix_fmt yuv422p", "-map 1 -c:a pcm_s24le");
    let hashes = format!("{picture} {sound} -f streamhash");
    let mut reader =
        shell(folder, &format!("ffmpeg -i out.y4m -i out.wav {hashes} hashes")).spawn().unwrap();
    let send = format!(
        "ffmpeg -y {CLIP} {picture} in.y4m {sound} in.wav & accelwire cdi tx $TO --video in.y4m --audio in.wav; wait $!"
    );
    transfer(folder, "--video-out out.y4m --audio-out out.wav", &send);
    assert!(reader.wait().unwrap().success());
    assert_eq!(
        output_of(folder, &format!("ffmpeg {CLIP} {hashes} -")),
        output_of(folder, "cat hashes")
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn the_advice_for_a_refused_file_works_as_it_is_printed() {
    let (sine, picture) = ("-f lavfi -i sine=d=0.2:r=", "-f lavfi -i testsrc2=size=64x36:d=0.2");
    for (kind, name, make) in [
        ("audio", "a $b's: c.wav", format!("{sine}44100")),
        ("audio", "a.aiff", format!("{sine}44100")),
        ("audio", "-a.wav", format!("{sine}48000 -c:a pcm_alaw -ac 3")),
        ("audio", "five.wav", format!("{sine}48000 -ac 5")),
        ("audio", "sixteen.wav", format!("{sine}192000 -ac 16")),
        ("audio", "hexagon.wav", format!("{sine}48000 -af aformat=channel_layouts=hexagonal")),
        ("audio", "a.mkv", format!("{sine}48000 {picture} -c:v ffv1 -c:a flac")),
        ("video", "a.mkv", format!("{sine}48000 {picture} -c:v ffv1 -c:a flac")),
        ("video", "a.ts", picture.into()),
        ("video", "bottom.mov", format!("{picture} -vf setfield=bff -c:v prores -flags +ildct")),
        ("video", "deep.y4m", format!("{picture} -pix_fmt yuv444p16le -strict -1")),
        ("video", "grey.y4m", format!("{picture} -pix_fmt gray")),
        ("video", "bottom.y4m", format!("{picture} -vf setfield=bff")),
    ] {
        let folder = tempdir().unwrap();
        let (folder, quoted) = (folder.path(), shlex::try_quote(name).unwrap());
        output_of(folder, &format!("ffmpeg {make} file:{quoted}"));
        let send = |file: &str| format!("accelwire cdi tx $TO --{kind}={file}");
        let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let refuse =
            format!("TO='{} --timeout 5'; {}", silent.local_addr().unwrap(), send(&quoted));
        let refusal = Finished::run(&mut shell(folder, &refuse), b"").stderr;
        let advice = refusal.split_once("convert it with: ").expect(&refusal).1.trim_end();
        output_of(folder, advice);
        transfer(folder, &format!("--{kind}-out out"), &send(r#""$(ls ./*-cdi.*)""#));
        let seconds =
            output_of(folder, "ffprobe -v error -show_entries format=duration -of csv=p=0 out");
        let seconds: f64 = String::from_utf8(seconds).unwrap().trim().parse().unwrap();
        assert!((seconds - 0.2).abs() < 0.002, "{name}: {seconds}");
    }
}
