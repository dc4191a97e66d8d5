//! A recording is never damaged in silence.

use accelwire_core::cdi::media::{Audio, ChannelGroup, Depth, Timestamp};

use super::*;

/// Sends 4x2 frames at 25 a second, and mono sound, with the stamps that their numbers give.
struct Camera(Transmitter);

impl Camera {
    fn connect(address: &str) -> Self {
        let mut camera =
            Self(Transmitter::new(address.parse().unwrap(), Config::default()).unwrap());
        camera.set_width(4);
        camera.0.set_format(StreamId(2), &Audio::new(ChannelGroup::Mono).into()).unwrap();
        camera.0.wait_connected(Some(PATIENCE)).unwrap();
        camera
    }

    fn set_width(&mut self, width: u16) {
        let mut video = Video::new(width, 2, "25".parse().unwrap());
        video.depth = Depth::Bits8;
        self.0.set_format(StreamId(1), &video.into()).unwrap();
    }

    fn send(&mut self, stream: u16, number: u8, size: usize) {
        let mut metadata = Metadata::for_stream(StreamId(stream));
        metadata
            .set_timestamp(Timestamp(Duration::from_millis(1_000_000 + 40 * u64::from(number))));
        self.0.send_slice(metadata, &vec![number; size], Some(PATIENCE)).unwrap();
    }

    fn clip(&mut self, numbers: impl IntoIterator<Item = u8>) {
        for number in numbers {
            self.send(1, number, 16);
            self.send(2, number, SOUND_BYTES);
        }
    }
}

const SOUND_BYTES: usize = 40 * 48 * 3;
const BOTH: &str = "--video-out a.y4m --audio-out a.wav";

fn start(folder: &Path, flags: &str) -> (Running, String) {
    start_command(cdi(folder, &format!("rx 127.0.0.1:0 --json {flags}")))
}

fn start_command(mut command: Command) -> (Running, String) {
    let mut receiver = Running::start(command.stderr(Stdio::piped()));
    let address = next(&mut receiver, "listening")["address"].as_str().unwrap().to_owned();
    (receiver, address)
}

/// Its exit code, its summary and its standard error.
fn end(mut rx: Running) -> (i32, Value, String) {
    let (summary, mut stderr) = (next(&mut rx, "summary"), String::new());
    rx.child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    (rx.wait(PATIENCE).code().unwrap(), summary, stderr)
}

fn assert_holds(folder: &Path, frames: &[u8], sound: &[u8]) {
    assert_eq!(fs::read(folder.join("a.y4m")).unwrap(), y4m(AS_WRITTEN, frames.iter().copied()));
    let expected: Vec<u8> = sound.iter().flat_map(|&byte| [byte; SOUND_BYTES]).collect();
    assert!(wav_samples(&fs::read(folder.join("a.wav")).unwrap()) == expected);
}

#[test]
fn what_is_lost_is_filled_counted_and_a_failure() {
    let folder = tempdir().unwrap();
    let (rx, address) = start(folder.path(), &format!("--once {BOTH}"));
    let mut camera = Camera::connect(&address);
    camera.clip([1, 2, 5]);
    camera.0.close().unwrap();
    let (code, summary, stderr) = end(rx);
    assert!(code == 1 && stderr.contains("lost"), "{stderr}");
    let keys = "received written lost repeated_frames silent_samples";
    assert_eq!(pick(&summary, keys), json!([6, 6, 4, 2, 3840]));
    assert_holds(folder.path(), &[1, 2, 2, 2, 5], &[1, 2, 0, 0, 5]);
}

#[test]
fn a_stray_sender_is_named_and_changes_nothing() {
    let folder = tempdir().unwrap();
    let (rx, address) = start(folder.path(), &format!("--once {BOTH}"));
    let mut camera = Camera::connect(&address);
    camera.clip([1]);
    let mut stray = Camera::connect(&address);
    stray.clip([100, 101]);
    let warning =
        format!("{} is not recorded, because {}", stray.0.local_addr(), camera.0.local_addr());
    stray.0.close().unwrap();
    camera.clip([2, 3]);
    camera.0.close().unwrap();
    let (code, summary, stderr) = end(rx);
    assert!(code == 0 && summary["other_senders"] == 4 && stderr.contains(&warning), "{stderr}");
    assert_holds(folder.path(), &[1, 2, 3], &[1, 2, 3]);
}

#[test]
fn another_size_never_goes_into_the_same_file() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.2.raw"), "older").unwrap();
    let (rx, address) = start(folder.path(), "--once -o a.raw");
    let mut camera = Camera::connect(&address);
    camera.send(1, 1, 16);
    camera.set_width(2);
    camera.send(1, 2, 8);
    // A format that travels with the payload is not checked by the transmitter.
    let config = Format::from(Video::new(2, 2, "25".parse().unwrap())).encode().unwrap();
    let mut metadata = Metadata::default();
    Avm { stream_id: 1, config: Some(config) }.encode(&mut metadata.extra).unwrap();
    camera.0.send_slice(metadata, &[3; 9], Some(PATIENCE)).unwrap();
    camera.0.close().unwrap();
    let (code, summary, stderr) = end(rx);
    assert!(code == 1 && summary["wrong_size"] == 1 && stderr.contains("a.3.raw"), "{stderr}");
    let files =
        ["a.raw", "a.2.raw", "a.3.raw"].map(|name| fs::read(folder.path().join(name)).unwrap());
    assert_eq!(files, [&[1; 16][..], b"older", &[2; 8]]);
}

#[test]
fn a_restarted_receiver_keeps_its_recording_and_can_append_after_a_crash() {
    let folder = tempdir().unwrap();
    let record = |flags: &str, numbers: &[u8]| {
        let (rx, address) = start(folder.path(), &format!("{BOTH} {flags}"));
        let mut camera = Camera::connect(&address);
        camera.clip(numbers.iter().copied());
        camera.0.close().unwrap();
        assert_eq!(end(rx).0, 0);
    };
    record("--once", &[1, 2]);
    let again = Finished::run(&mut cdi(folder.path(), &format!("rx 127.0.0.1:0 {BOTH}")), b"");
    assert!(again.code == Some(1) && again.stderr.contains("a.y4m exists; add --force"));
    record("--once --append", &[50]);
    assert_holds(folder.path(), &[1, 2, 50], &[1, 2, 50]);

    let video = fs::File::options().write(true).open(folder.path().join("a.y4m")).unwrap();
    video.set_len(video.metadata().unwrap().len() - 5).unwrap();
    record("--once --append", &[60]);
    assert_holds(folder.path(), &[1, 2, 60, 60], &[1, 2, 50, 60]);
    record("--once --force", &[7]);
    assert_holds(folder.path(), &[7], &[7]);

    let (rx, address) = start(folder.path(), "--append --video-out a.y4m");
    let mut camera = Camera::connect(&address);
    camera.set_width(2);
    camera.send(1, 1, 8);
    drop(camera);
    assert!(end(rx).2.contains("another format"));
    assert_holds(folder.path(), &[7], &[7]);
}

#[test]
fn a_name_that_promises_an_encoder_is_refused() {
    let folder = tempdir().unwrap();
    let rx = Finished::run(&mut cdi(folder.path(), "rx 127.0.0.1:0 --video-out a.MP4"), b"");
    assert!(rx.code == Some(1) && rx.stderr.contains("name a .y4m or .wav file"), "{rx:?}");
}

#[test]
fn less_than_was_asked_for_is_a_failure_and_leaves_no_empty_file() {
    for (flags, numbers, cause) in [
        ("--once -o out", &[][..], "no payload came"),
        ("--once -o out --stream 9", &[1], "no payload came in stream 9"),
        ("--once --data-out out", &[1], "no ancillary or custom data came"),
        ("--once --count 5 --stream video", &[1, 2], "only 2 of 5 payloads came"),
    ] {
        let folder = tempdir().unwrap();
        let (rx, address) = start(folder.path(), flags);
        let mut camera = Camera::connect(&address);
        camera.clip(numbers.iter().copied());
        camera.0.close().unwrap();
        let (code, _, stderr) = end(rx);
        assert!(code == 1 && stderr.contains(cause), "{flags}: {stderr}");
        assert!(!folder.path().join("out").exists());
    }
    let (code, _, stderr) = end(start(Path::new("."), "--timeout 0.05").0);
    assert!(code == 1 && stderr.contains("no payload has come for 50ms"), "{stderr}");
}

#[test]
fn a_sender_that_is_killed_fails_once_and_one_that_is_interrupted_says_goodbye() {
    for is_killed in [true, false] {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("in"), y4m(AS_WRITTEN, [1; 25 * 600])).unwrap();
        let (mut rx, address) = start(folder.path(), "--once --video-out out");
        let mut tx =
            Running::start(&mut cdi(folder.path(), &format!("tx {address} --json --video in")));
        next(&mut rx, "payload");
        if is_killed {
            drop(tx);
            next(&mut rx, "disconnected");
            interrupt(&rx);
            let (code, _, stderr) = end(rx);
            assert!(code == 1 && stderr.contains("never said goodbye"), "{stderr}");
        } else {
            interrupt(&tx);
            let (sent, (code, received, _)) = (next(&mut tx, "summary"), end(rx));
            assert_eq!((tx.wait(PATIENCE).code(), code), (Some(1), 0));
            assert_eq!(sent["delivered"], received["written"]);
        }
    }
}

#[test]
fn a_full_disk_leaves_whole_frames() {
    let (folder, frames) = folder_with_frames(4);
    let mut command = Command::new("sh");
    let script = "ulimit -f 30; exec \"$0\" cdi rx 127.0.0.1:0 --json -o copy";
    command.current_dir(&folder).args(["-c", script, env!("CARGO_BIN_EXE_accelwire")]);
    let (rx, address) = start_command(command);
    let _tx =
        Running::start(&mut cdi(folder.path(), &format!("tx {address} --video video {VIDEO}")));
    let (code, summary, stderr) = end(rx);
    assert!(
        code == 1 && summary["written"] == 2 && stderr.contains("cannot write copy"),
        "{stderr}"
    );
    assert!(fs::read(folder.path().join("copy")).unwrap() == frames[..2 * FRAME]);
}

#[test]
fn two_pipes_may_be_read_one_after_the_other() {
    let folder = tempdir().unwrap();
    for name in ["a.y4m", "a.wav"] {
        nix::unistd::mkfifo(&folder.path().join(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    let (rx, address) = start(folder.path(), &format!("--once {BOTH}"));
    let mut camera = Camera::connect(&address);
    camera.clip(1..=30);
    camera.0.close().unwrap();
    assert_eq!(fs::read(folder.path().join("a.y4m")).unwrap(), y4m(AS_WRITTEN, 1..=30));
    assert!(fs::read(folder.path().join("a.wav")).unwrap().len() > 30 * SOUND_BYTES);
    assert_eq!(end(rx).0, 0);
}

#[test]
fn the_delay_buffer_passes_payloads_on_by_their_stamps() {
    let (mut rx, address) = start(Path::new("."), "--avm --delay-ms 100000");
    let mut camera = Camera::connect(&address);
    camera.send(2, 2, SOUND_BYTES);
    camera.send(1, 1, 16);
    camera.0.close().unwrap();
    assert_eq!([(); 2].map(|()| next(&mut rx, "payload")["stream"].clone()), [1, 2]);
}
