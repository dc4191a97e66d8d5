//! `accelwire cdi` with video and audio.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use accelwire_core::cdi::endpoint::Config;
use accelwire_core::cdi::media::{Ancillary, Custom, Format, Video};
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::{Avm, AvmConfig, Metadata};
use accelwire_socket::cdi::Transmitter;
use accelwire_testkit::cdi::{pattern, tagged};
use accelwire_testkit::process::{Finished, Running};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const PATIENCE: Duration = Duration::from_secs(60);
const VIDEO: &str = "--resolution 64x36 --rate 60000/1001";
const FRAME: usize = 64 / 2 * 5 * 36;

fn cdi(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.current_dir(folder).arg("cdi").args(arguments.split(' '));
    command
}

/// A folder whose file `video` holds the frames that are given.
fn folder_with_frames(count: usize) -> (TempDir, Vec<u8>) {
    let (folder, frames) = (tempdir().unwrap(), pattern(0, count * FRAME));
    fs::write(folder.path().join("video"), &frames).unwrap();
    (folder, frames)
}

fn receiver(folder: &Path, flags: &str) -> (Running, String) {
    let mut receiver = Running::start(&mut cdi(folder, &format!("rx 127.0.0.1:0 --json {flags}")));
    let address = next(&mut receiver, "listening")["address"].as_str().unwrap().to_owned();
    (receiver, address)
}

fn objects(process: &mut Running) -> impl Iterator<Item = Value> {
    std::iter::from_fn(|| process.line()).map(|line| serde_json::from_str(&line).unwrap())
}

fn next(process: &mut Running, kind: &str) -> Value {
    objects(process).find(|object| object["type"] == kind).expect("there is more")
}

fn pick(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}

fn stamp(payload: &Value) -> Duration {
    let [seconds, nanos] =
        ["ptp_seconds", "ptp_nanoseconds"].map(|key| payload[key].as_u64().unwrap());
    Duration::new(seconds, nanos as u32)
}

#[test]
fn video_and_audio_are_paced_stamped_and_written_unchanged() {
    let ((folder, frames), sound) = (folder_with_frames(31), pattern(9, 18 * 1000));
    let (mut rx, address) = receiver(folder.path(), "--avm --once -o copy");
    let arguments = format!("tx {address} --video video {VIDEO} --audio - --channels 6");
    let (utc, start) = (SystemTime::UNIX_EPOCH.elapsed().unwrap(), Instant::now());
    assert_eq!(Finished::run(&mut cdi(folder.path(), &arguments), &sound).code, Some(0));
    assert!(start.elapsed() > Duration::from_millis(500));

    let all: Vec<Value> = objects(&mut rx).collect();
    let of =
        |kind, stream| all.iter().filter(move |it| it["type"] == kind && it["stream"] == stream);
    let formats = |stream, keys| of("format", stream).map(|it| pick(it, keys)).collect::<Value>();
    let video = json!([["video", 5, 64, 36, 10, "60000/1001"]]);
    assert_eq!(formats(0, "kind unit_bytes width height depth rate"), video);
    assert_eq!(
        formats(1, "kind unit_bytes channels sample_rate"),
        json!([["audio", 18, 6, 48000]])
    );

    let stamps = |stream| of("payload", stream).map(stamp).collect::<Vec<_>>();
    let first = stamps(0)[0];
    assert!((utc + Duration::from_secs(37)..utc + 2 * PATIENCE).contains(&first));
    let frame_times = (0..31).map(|n| first + Duration::from_nanos(n * 1_001_000_000_000 / 60_000));
    assert_eq!(stamps(0), frame_times.collect::<Vec<_>>());
    assert_eq!(stamps(1), [0, 10, 20].map(|ms| first + Duration::from_millis(ms)));
    assert_eq!(
        of("payload", 1).map(|it| it["length"].clone()).collect::<Value>(),
        json!([8640, 8640, 720])
    );
    assert!(rx.wait(PATIENCE).success() && fs::read(folder.path().join("copy")).unwrap() == frames);
}

#[test]
fn a_chosen_stream_goes_to_a_pipe_with_nothing_else() {
    let ((folder, _), sound) = (folder_with_frames(3), pattern(9, 2 * 2880));
    let mut command = cdi(folder.path(), "rx 127.0.0.1:0 -o - --stream audio --count 2");
    let mut rx = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let greeting = rx.stderr.as_mut().unwrap();
    let line = std::iter::repeat_with(|| {
        let mut byte = [0];
        greeting.read_exact(&mut byte).map(|()| char::from(byte[0])).unwrap()
    });
    let address = line.take_while(|&c| c != '\n').collect::<String>().replace("listening on ", "");
    fs::write(folder.path().join("audio"), &sound).unwrap();
    let arguments = format!("tx {address} --video video {VIDEO} --audio audio");
    let _tx = Running::start(&mut cdi(folder.path(), &arguments));
    let output = rx.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == sound);
}

#[test]
fn a_file_carries_on_with_its_format_after_a_reconnect() {
    let (folder, frames) = folder_with_frames(8);
    let (mut first, address) = receiver(folder.path(), "--count 2 -o first");
    let arguments = format!("tx {address} --video video --resolution 64x36 --rate 4");
    let mut tx = Running::start(&mut cdi(folder.path(), &arguments));
    assert!(first.wait(PATIENCE).success());
    let arguments = format!("rx {address} --json --avm --once -o second");
    let mut second = Running::start(&mut cdi(folder.path(), &arguments));
    assert_eq!(next(&mut second, "format")["width"], 64);
    assert!(tx.wait(PATIENCE).success() && second.wait(PATIENCE).success());
    let [first, second] =
        ["first", "second"].map(|name| fs::read(folder.path().join(name)).unwrap());
    assert!(first == frames[..2 * FRAME] && !second.is_empty() && frames.ends_with(&second));
}

#[test]
fn plain_udp_carries_video_too() {
    let (folder, frames) = folder_with_frames(5);
    let (mut rx, address) = receiver(folder.path(), "--udp --avm --count 3 -o copy");
    let arguments = format!("tx {address} --udp --video video {VIDEO} --count 3");
    assert_eq!(Finished::run(&mut cdi(folder.path(), &arguments), b"").code, Some(0));
    assert_eq!(next(&mut rx, "format")["frame_bytes"], FRAME);
    assert!(rx.wait(PATIENCE).success());
    assert!(fs::read(folder.path().join("copy")).unwrap() == frames[..3 * FRAME]);
}

#[test]
fn odd_formats_and_sizes_are_reported_and_it_goes_on() {
    let folder = tempdir().unwrap();
    let (mut rx, address) = receiver(folder.path(), "--avm");
    let mut tx = Transmitter::new(address.parse().unwrap(), Config::default()).unwrap();
    tx.wait_connected(Some(PATIENCE)).unwrap();
    let mut send = |config: Option<AvmConfig>, size| {
        let mut metadata = Metadata::default();
        Avm { stream_id: 7, config }.encode(&mut metadata.extra).unwrap();
        tx.send_slice(metadata, &pattern(0, size), Some(PATIENCE)).unwrap();
        objects(&mut rx)
            .skip_while(|it| it["type"] == "connected")
            .take_while(|it| it["type"] != "payload")
            .collect::<Vec<_>>()
    };
    let video = Format::from(Video::new(64, 36, "25".parse().unwrap())).encode().unwrap();
    assert_eq!(send(Some(video.clone()), FRAME)[0]["kind"], "video");
    assert!(send(Some(video.clone()), FRAME).is_empty());
    assert_eq!(pick(&send(None, 100)[0], "type stream length"), json!(["wrong_size", 7, 100]));

    let unreadable = AvmConfig { data: b"cdi_profile_version=02.00;".into(), ..video };
    assert_eq!(
        pick(&send(Some(unreadable), 1)[0], "type reason"),
        json!(["format_error", "the format has no `sampling`"])
    );
    let custom = Custom::new(AvmConfig { uri: "urn:x".into(), data: b"a=\"1\"".into() });
    assert_eq!(
        pick(&send(Some(custom.config), 1)[0], "kind uri data"),
        json!(["custom", "urn:x", "a=\"1\""])
    );
    tx.set_format(StreamId(2), &Ancillary::default().into()).unwrap();
    tx.send_slice(Metadata::for_stream(StreamId(2)), &[0; 4], Some(PATIENCE)).unwrap();
    assert_eq!(
        pick(&next(&mut rx, "format"), "stream kind unit_bytes"),
        json!([2, "ancillary", 4])
    );
}

#[test]
fn a_payload_that_is_sent_again_is_counted_and_written_once() {
    let folder = tempdir().unwrap();
    let (mut rx, address) = receiver(folder.path(), "--count 3 -o copy");
    let mut local = "127.0.0.1:0".parse().unwrap();
    for numbers in [[0, 1], [1, 2]] {
        let mut tx = Transmitter::bind(local, address.parse().unwrap(), Config::default()).unwrap();
        local = tx.local_addr();
        tx.wait_connected(Some(PATIENCE)).unwrap();
        for n in numbers {
            tx.send_slice(tagged(n), &pattern(n, 10), Some(PATIENCE)).unwrap();
        }
    }
    assert_eq!(next(&mut rx, "repeated")["user_data"], 1);
    assert!(rx.wait(PATIENCE).success());
    assert_eq!(
        fs::read(folder.path().join("copy")).unwrap(),
        [0, 1, 2].map(|n| pattern(n, 10)).concat()
    );
}

#[test]
fn an_old_file_stays_until_a_payload_comes_and_a_signal_keeps_the_new_one() {
    let (folder, frames) = folder_with_frames(1);
    let (mut rx, address) = receiver(folder.path(), "-o video");
    assert!(fs::read(folder.path().join("video")).unwrap() == frames);
    let _tx = Running::start(&mut cdi(folder.path(), &format!("tx {address} --count 2 --size 5")));
    (0..2).for_each(|n| assert_eq!(next(&mut rx, "payload")["user_data"], n));
    let pid = nix::unistd::Pid::from_raw(rx.child.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGINT).unwrap();
    assert!(rx.wait(PATIENCE).success());
    assert_eq!(
        fs::read(folder.path().join("video")).unwrap(),
        [pattern(0, 5), pattern(1, 5)].concat()
    );
}

#[test]
fn a_pipe_that_ends_inside_a_frame_fails_after_its_whole_frames() {
    let (folder, frames) = folder_with_frames(3);
    let (mut rx, address) = receiver(folder.path(), "--once -o copy");
    let mut command = cdi(folder.path(), &format!("tx {address} --video - {VIDEO}"));
    let tx = Finished::run(&mut command, &frames[..3 * FRAME - 1]);
    assert!(tx.code == Some(1) && tx.stderr.contains("whole frames of 5760 bytes"), "{tx:?}");
    assert!(rx.wait(PATIENCE).success());
    assert!(fs::read(folder.path().join("copy")).unwrap() == frames[..2 * FRAME]);
}

#[test]
fn mistakes_are_named_before_any_connection() {
    let (folder, _) = folder_with_frames(1);
    fs::write(folder.path().join("a.wav"), b"RIFF\x24\0\0\0WAVEfmt   ").unwrap();
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for (flags, code, cause) in [
        ("--video video --resolution 1920x1080 --rate 25", 1, "whole frames of 5184000 bytes"),
        ("--video video --resolution 64x36 --rate 25 --depth 8 --sampling rgb", 1, "of 6912 bytes"),
        ("--video video --resolution 64x36 --rate 25 --sampling 4:4:4", 1, "of 8640 bytes"),
        ("--video - --resolution 64x36 --rate 25", 1, "standard input has 0 bytes"),
        (
            "--video video --resolution 64x36 --rate 25 --partial-frame 9x9+60+0",
            1,
            "inside the frame",
        ),
        ("--video video --resolution 65535x65535 --rate 25", 1, "too large"),
        ("--video video --resolution 64x36 --rate 59.94", 2, "60000/1001"),
        ("--video video --rate 25", 2, "--resolution"),
        ("--video - --audio - --resolution 64x36 --rate 25", 1, "only one"),
        ("--audio a.wav", 1, "is a WAV file"),
        ("--audio missing", 1, "cannot open missing"),
        ("--audio video --channels 3", 2, "--channels"),
        ("--depth 8", 2, "--video"),
        ("--provider nonesuch", 1, "libfabric"),
    ] {
        let arguments = format!("tx {} --timeout 30 {flags}", silent.local_addr().unwrap());
        let tx = Finished::run(&mut cdi(folder.path(), &arguments), b"");
        assert!(tx.code == Some(code) && tx.stderr.contains(cause), "{flags}: {tx:?}");
    }
}
