//! `accelwire cdi` with video and audio.

mod files;
mod recording;
mod time;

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
const VIDEO: &str = "--pix-fmt cdi --resolution 64x36 --rate 59.94";
const SOUND: &str = "--sample-fmt cdi --sample-rate 48000";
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

fn interrupt(process: &Running) {
    let pid = nix::unistd::Pid::from_raw(process.child.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGINT).unwrap();
}

/// A Y4M file of 4x2 frames in 8-bit 4:2:2, each filled with one byte.
fn y4m(fields: &str, frames: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let frames = frames.into_iter().flat_map(|byte| [&b"FRAME\n"[..], &[byte; 16]].concat());
    format!("YUV4MPEG2 W4 H2 {fields}\n").bytes().chain(frames).collect()
}

/// The fields that `cdi rx` writes for such frames at 25 a second.
const AS_WRITTEN: &str = "F25:1 Ip A1:1 C422 XCOLORRANGE=LIMITED";

/// The samples of a WAV file, by its header's length.
fn wav_samples(file: &[u8]) -> &[u8] {
    let header = waveadapter::header::read_wav_header(std::io::Cursor::new(file)).unwrap();
    &file[header.data_offset as usize..][..header.data_length as usize]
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
    let (mut rx, address) = receiver(folder.path(), "--avm --once --stream video -o copy");
    let arguments = format!("tx {address} --video video {VIDEO} --audio - {SOUND} --channels 6");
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
    let on_grid = (first.as_nanos() * 60_000).div_ceil(1_001_000_000_000);
    let frame_times = (on_grid..on_grid + 31)
        .map(|n| Duration::from_nanos((n * 1_001_000_000_000 / 60_000) as u64));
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
    let arguments =
        format!("tx {address} --video video {VIDEO} --audio audio {SOUND} --channels 2");
    let _tx = Running::start(&mut cdi(folder.path(), &arguments));
    let output = rx.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == sound);
}

#[test]
fn a_file_carries_on_with_its_format_after_a_reconnect() {
    let (folder, frames) = folder_with_frames(8);
    let (mut first, address) = receiver(folder.path(), "--count 2 -o first");
    let arguments = format!("tx {address} --video video --pix-fmt cdi --resolution 64x36 --rate 4");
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
        // With no goodbye.
        drop(tx.into_parts());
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
    let (mut rx, address) = receiver(folder.path(), "-o video --force");
    assert!(fs::read(folder.path().join("video")).unwrap() == frames);
    let _tx = Running::start(&mut cdi(folder.path(), &format!("tx {address} --count 2 --size 5")));
    (0..2).for_each(|n| assert_eq!(next(&mut rx, "payload")["user_data"], n));
    interrupt(&rx);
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
