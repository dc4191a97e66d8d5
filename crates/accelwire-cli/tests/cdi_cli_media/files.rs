//! Files as people save them give the same recording as clean ones, or a message with the cause.

use super::*;

fn chunk(id: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [id, &(body.len() as u32).to_le_bytes()[..], body, &[0][..body.len() % 2]].concat()
}

fn fmt_body(code: u16, channels: u16, rate: u32, bits: u16) -> Vec<u8> {
    let align = channels * bits / 8;
    let [code, channels, block, bits] = [code, channels, align, bits].map(u16::to_le_bytes);
    let [rate, bytes] = [rate, rate * u32::from(align)].map(u32::to_le_bytes);
    [&code[..], &channels, &rate, &bytes, &block, &bits].concat()
}

fn fmt(code: u16, channels: u16, rate: u32, bits: u16) -> Vec<u8> {
    chunk(b"fmt ", &fmt_body(code, channels, rate, bits))
}

fn extensible(channels: u16, bits: u16, mask: u32) -> Vec<u8> {
    let pcm = b"\x01\0\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71";
    let more = [&[22, 0, 24, 0][..], &mask.to_le_bytes(), pcm].concat();
    chunk(b"fmt ", &[fmt_body(0xfffe, channels, 48_000, bits), more].concat())
}

fn riff(chunks: &[&[u8]]) -> Vec<u8> {
    chunk(b"RIFF", &[b"WAVE", &chunks.concat()[..]].concat())
}

/// Sends `file` by its name, or through a pipe, and gives the recording and the format's JSON.
fn round_trip(kind: &str, file: &[u8], is_piped: bool, flags: &str) -> (Vec<u8>, Value) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("in"), file).unwrap();
    let (mut rx, address) =
        receiver(folder.path(), &format!("--fast --avm --once --{kind}-out out"));
    let name = if is_piped { "-" } else { "in" };
    let mut command =
        cdi(folder.path(), format!("tx {address} --fast --{kind} {name} {flags}").trim());
    let tx = Finished::run(&mut command, file);
    assert_eq!((tx.code, &tx.stderr[..]), (Some(0), ""));
    let format = next(&mut rx, "format");
    assert!(rx.wait(PATIENCE).success());
    (fs::read(folder.path().join("out")).unwrap(), format)
}

#[test]
fn every_kind_of_wav_gives_the_same_samples() {
    // An odd length, so that the data has a pad byte.
    let samples = pattern(3, 3 * 1001);
    let (mono, data) = (fmt(1, 1, 48_000, 24), chunk(b"data", &samples));
    let (list, cover) = (chunk(b"LIST", b"INFOx"), chunk(b"id3 ", &[7; 100_001]));
    let sized = |size: u32| [b"data", &size.to_le_bytes()[..], &data[8..]].concat();
    let unfinished =
        |size: u32| [b"RIFF", &size.to_le_bytes()[..], b"WAVE", &mono, &sized(size)].concat();
    let rf64 = |tag: &[u8], bytes: u64, rest: &[u8]| {
        let riff_bytes =
            if bytes == 0 { 0 } else { (4 + 36 + mono.len() + data.len() + rest.len()) as u64 };
        let sizes = [riff_bytes, bytes, bytes / 3].map(u64::to_le_bytes).concat();
        let ds64 = chunk(b"ds64", &[&sizes[..], &[0; 4]].concat());
        [tag, &[0xff; 4], b"WAVE", &ds64, &mono, &sized(u32::MAX), rest].concat()
    };
    let wide: Vec<u8> = samples.chunks(3).flat_map(|it| [0, it[0], it[1], it[2]]).collect();
    let scaled = |it: &[u8]| {
        (i32::from_le_bytes(it.try_into().unwrap()) as f32 / 2f32.powi(31)).to_le_bytes()
    };
    let floats: Vec<u8> = wide.chunks(4).flat_map(scaled).collect();
    for (name, file) in [
        ("metadata", riff(&[&chunk(b"JUNK", &[0; 28]), &mono, &cover, &data, &list])),
        ("extensible", riff(&[&extensible(1, 24, 4), &data])),
        ("20 bits", riff(&[&[&mono[..22], &[20, 0]].concat(), &data])),
        ("24 bits in 32", riff(&[&extensible(1, 32, 4), &chunk(b"data", &wide)])),
        ("floats", riff(&[&fmt(3, 1, 48_000, 32), &chunk(b"data", &floats)])),
        ("ffmpeg's pipe", unfinished(u32::MAX)),
        ("sox's pipe", unfinished(0x7fff_f000)),
        ("a crashed recorder", unfinished(0)),
        ("RF64", rf64(b"RF64", 3003, &list)),
        ("BW64 from a pipe", rf64(b"BW64", 0, &[])),
    ] {
        for is_piped in [false, true] {
            let (copy, format) = round_trip("audio", &file, is_piped, "");
            assert!(wav_samples(&copy) == samples && format["channels"] == 1, "{name}");
        }
    }
}

#[test]
fn a_y4m_header_gives_the_format_and_comes_back() {
    let fields = "F30000:1001 It A16:11 C422 XCOLORRANGE=FULL";
    let (copy, format) = round_trip("video", &y4m(fields, 1..4), false, "--video-stream 7");
    assert_eq!(copy, y4m(fields, 1..4));
    let expected = json!([7, "30000/1001", true, "16:11", "FULL", 8]);
    assert_eq!(pick(&format, "stream rate interlace par range depth"), expected);

    let mut odd = y4m("C422  XYSCSS=422 I? A0:0 F25:1 XNOTE=\u{e9}", [1]);
    odd.extend([&b"FRAME Ip XTIME=1\n"[..], &[2; 16]].concat());
    assert_eq!(round_trip("video", &odd, true, "").0, y4m(AS_WRITTEN, 1..3));
}

#[test]
fn raw_frames_are_converted_to_the_depth_that_is_asked_for() {
    let flags = "--pix-fmt nv12 --resolution 4x2 --rate 25 --depth 10";
    let (copy, _) = round_trip("video", &[16; 12], true, flags);
    let header = b"YUV4MPEG2 W4 H2 F25:1 Ip A1:1 C422p10 XCOLORRANGE=LIMITED\nFRAME\n";
    assert_eq!(copy, [&header[..], &[64, 0].repeat(16)].concat());
}

#[test]
fn data_keeps_its_streams_lengths_and_times() {
    let lines = "\u{feff}{\"stream\":2,\"time_ns\":0,\"hex\":\"00000000\"}\r\n\r\n\
        {\"stream\":9,\"time_ns\":12345678,\"uri\":\"urn:x\",\"config_hex\":\"ff\",\"hex\":\"0A0b0c\",\"user_data\":5}";
    let read = |file: &[u8]| -> Vec<Value> {
        serde_json::Deserializer::from_slice(file).into_iter().map(Result::unwrap).collect()
    };
    let (copy, _) = round_trip("data", lines.as_bytes(), false, "");
    let (again, _) = round_trip("data", &copy, true, "");
    for lines in [read(&copy), read(&again)] {
        let keys = "stream time_ns length hex uri config_hex user_data";
        assert_eq!(pick(&lines[0], keys), json!([2, 0, 4, "00000000", null, null, 0]));
        assert_eq!(pick(&lines[1], keys), json!([9, 12345678, 3, "0a0b0c", "urn:x", "ff", 5]));
        assert_eq!(stamp(&lines[1]) - stamp(&lines[0]), Duration::from_nanos(12345678));
    }
}

#[test]
fn a_stored_recording_of_bare_payloads_still_plays() {
    let (folder, frames) = folder_with_frames(3);
    let (mut rx, address) = receiver(folder.path(), "--fast --once --video-out copy --pix-fmt cdi");
    let mut tx =
        cdi(folder.path(), &format!("tx {address} --fast --video video {VIDEO} --interlace"));
    assert_eq!(Finished::run(&mut tx, b"").code, Some(0));
    assert!(rx.wait(PATIENCE).success() && fs::read(folder.path().join("copy")).unwrap() == frames);
}

#[test]
fn a_y4m_file_that_is_cut_off_fails_after_its_whole_frames() {
    let folder = tempdir().unwrap();
    let (mut rx, address) = receiver(folder.path(), "--fast --once --video-out copy");
    let file = y4m(AS_WRITTEN, 1..4);
    let mut command = cdi(folder.path(), &format!("tx {address} --fast --video -"));
    let tx = Finished::run(&mut command, &file[..file.len() - 1]);
    assert!(tx.code == Some(1) && tx.stderr.contains("inside a frame, after 2 whole"), "{tx:?}");
    assert!(rx.wait(PATIENCE).success());
    assert_eq!(fs::read(folder.path().join("copy")).unwrap(), y4m(AS_WRITTEN, 1..3));
}

#[test]
fn mistakes_are_named_before_any_connection() {
    let (folder, _) = folder_with_frames(1);
    let data = chunk(b"data", &[0; 48]);
    for (name, file) in [
        ("a.y4m", y4m(AS_WRITTEN, [1])),
        ("no-rate.y4m", y4m("F0:0 C422", [1])),
        ("no-frames.y4m", y4m(AS_WRITTEN, [])),
        ("bottom.y4m", y4m("F25:1 Ib C422", [1])),
        ("grey.y4m", y4m("F25:1 Cmono", [1])),
        ("dos.y4m", y4m("F25:1 C422\r", [1])),
        ("huge.y4m", y4m("F25:1 W18446744073709551615", [1])),
        ("large.y4m", y4m("F25:1 W65535 H65535 C444p12", [1])),
        ("a.wav", riff(&[&fmt(1, 2, 48_000, 16), &data])),
        ("it's.wav", riff(&[&fmt(1, 1, 44_100, 16), &data])),
        ("three.wav", riff(&[&fmt(1, 3, 48_000, 16), &data])),
        ("alaw.wav", riff(&[&fmt(6, 1, 48_000, 8), &data])),
        ("hexagon.wav", riff(&[&extensible(6, 32, 0x137), &data])),
        ("cut.wav", riff(&[&fmt(1, 2, 48_000, 16), &data])[..60].into()),
        ("headless.wav", b"RIFF\x24\0\0\0WAVEfmt   ".into()),
        ("a.aiff", b"FORM\0\0\0\0AIFFCOMM".into()),
        ("a.mkv", b"\x1a\x45\xdf\xa3 and so on".into()),
        ("a.jsonl", b"{\"stream\":1,\"time_ns\":0,\"hex\":\"00000000\"}\n{\"stream\":1}".into()),
    ] {
        fs::write(folder.path().join(name), file).unwrap();
    }
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let raw = "--video video --rate 25 --resolution";
    for (flags, code, cause) in [
        (&*format!("{raw} 64x36"), 1, "--pix-fmt, which is `cdi` for what `cdi rx -o` wrote"),
        (&format!("{raw} 1920x1080 --pix-fmt cdi"), 1, "whole frames of 5184000 bytes"),
        (&format!("{raw} 64x36 --pix-fmt cdi --depth 8 --sampling rgb"), 1, "of 6912 bytes"),
        (&format!("{raw} 64x36 --pix-fmt yuv420p"), 1, "of 3456 bytes"),
        (&format!("{raw} 40x36 --pix-fmt yuv422p10le"), 1, "too large for yuv422p10le"),
        (&format!("{raw} 64x36 --pix-fmt v210 --sampling rgb"), 1, "leave --sampling out"),
        (&format!("{raw} 64x36 --pix-fmt cdi --partial-frame 9x9+60+0"), 1, "inside the frame"),
        (&format!("{raw} 65535x65535 --pix-fmt cdi"), 1, "too large"),
        (&format!("{raw} 64x36 --pix-fmt bgra"), 2, "uyvy422"),
        ("--video video --pix-fmt cdi --rate 25", 1, "--resolution"),
        ("--video -", 1, "standard input: it is empty"),
        ("--video no-rate.y4m", 1, "give --rate"),
        ("--video no-frames.y4m", 1, "no frames"),
        ("--video bottom.y4m", 1, "fieldorder=tff"),
        ("--video grey.y4m", 1, "`Cmono`; convert it with: ffmpeg -i grey.y4m"),
        ("--video dos.y4m", 1, "copied as text"),
        ("--video huge.y4m", 1, "a W from 1 to 65535"),
        ("--video large.y4m", 1, "too large"),
        ("--video a.y4m --resolution 8x2", 1, "it is 4x2"),
        ("--video a.mkv --pix-fmt cdi", 1, "Matroska file; convert it with: ffmpeg -i a.mkv"),
        ("--video a.y4m --audio a.wav --video-stream 1", 1, "both stream 1"),
        ("--video a.wav", 1, "give it to --audio"),
        ("--audio a.y4m", 1, "give it to --video"),
        ("--video - --audio -", 1, "only one"),
        ("--audio video", 1, "--sample-fmt"),
        ("--audio video --sample-fmt s16le", 1, "need --channels and --sample-rate"),
        (
            "--audio it's.wav",
            1,
            "ffmpeg -i \"it's.wav\" -ar 48000 -c:a pcm_s24le -rf64 auto \"it's-cdi.wav\"",
        ),
        ("--audio three.wav", 1, "it has 3 channels"),
        ("--audio alaw.wav", 1, "not plain PCM"),
        ("--audio hexagon.wav", 1, "speakers"),
        ("--audio cut.wav", 1, "shorter than its header says"),
        ("--audio headless.wav", 1, "fmt and data"),
        ("--audio a.aiff", 1, "an AIFF file"),
        ("--audio a.wav --channels 1", 1, "it is 2-channel s16le at 48000 Hz"),
        ("--audio missing", 1, "missing: it cannot be opened"),
        ("--audio video --channels 3", 2, "--channels"),
        ("--data a.jsonl", 1, "line 2 is not a payload: missing field `time_ns`"),
        ("--data a.jsonl --audio a.wav", 1, "its stream 1 is taken"),
        ("--depth 8", 2, "--video"),
        ("--provider nonesuch", 1, "libfabric"),
    ] {
        let arguments = format!("tx {} --timeout 30 {flags}", silent.local_addr().unwrap());
        let tx = Finished::run(&mut cdi(folder.path(), &arguments), b"");
        assert!(tx.code == Some(code) && tx.stderr.contains(cause), "{flags}: {tx:?}");
    }
}
