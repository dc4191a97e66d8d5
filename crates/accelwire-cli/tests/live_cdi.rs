//! `accelwire cdi` with the real ffmpeg and the real libfabric.

use std::process::{Command, Stdio};
use std::time::Duration;

use accelwire_testkit::process::{Running, example};

const PATIENCE: Duration = Duration::from_secs(120);

/// Twelve frames of a moving test picture, in 4:2:2 at 10 bits.
const PICTURE: &str =
    "-f lavfi -i testsrc2=size=1280x720:rate=25 -frames:v 12 -pix_fmt yuv422p10le";

fn cdi(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.arg("cdi").args(arguments.split(' '));
    command
}

fn ffmpeg(arguments: &str) -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-v", "error"]).args(arguments.split(' '));
    command
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.stderr(Stdio::inherit()).output().expect("it is installed");
    assert!(output.status.success(), "{command:?}");
    output.stdout
}

fn listening(command: &mut Command) -> (Running, String) {
    let mut receiver = Running::start(command);
    let address = receiver.line().expect("it runs").replace("listening on ", "");
    (receiver, address)
}

#[test]
#[ignore = "needs ffmpeg and libfabric"]
fn a_picture_from_ffmpeg_arrives_unchanged() {
    let original = output_of(&mut ffmpeg(&format!("{PICTURE} -f rawvideo -")));
    assert_eq!(original.len(), 12 * 1280 * 720 * 4);
    let [sockets, rxm, rxd] =
        ["sockets", "tcp;ofi_rxm", "udp;ofi_rxd"].map(|name| ["--provider", name]);
    let pairs: [(&[&str], &[&str]); 5] =
        [(&[], &[]), (&sockets, &[]), (&[], &sockets), (&rxm, &rxm), (&rxd, &rxd)];
    for (tx_flags, rx_flags) in pairs {
        let folder = tempfile::tempdir().unwrap();
        let (mut rx, address) = listening(
            cdi("rx 127.0.0.1:0 --avm --once -o copy.raw").args(rx_flags).current_dir(&folder),
        );
        let mut source = ffmpeg(&format!("{PICTURE} -c:v bitpacked -f rawvideo -"));
        let mut source = source.stdout(Stdio::piped()).spawn().unwrap();
        let mut tx =
            cdi(&format!("tx {address} --video - --pix-fmt cdi --resolution 1280x720 --rate 25"));
        let mut tx = Running::start(tx.args(tx_flags).stdin(source.stdout.take().unwrap()));
        assert!(tx.wait(PATIENCE).success() && rx.wait(PATIENCE).success());
        assert!(source.wait().unwrap().success());

        let decode =
            "-f bitpacked -pixel_format yuv422p10le -video_size 1280x720 -i copy.raw -f rawvideo -";
        assert!(
            output_of(ffmpeg(decode).current_dir(&folder)) == original,
            "{tx_flags:?} to {rx_flags:?}"
        );
    }
}

/// libfabric's receiver hangs for good if the kernel merges small frames in front of it.
#[test]
#[ignore = "needs libfabric"]
fn many_small_payloads_do_not_hang_libfabric() {
    let mut peer = Command::new(example("cdi_libfabric"));
    peer.args(["rx", "127.0.0.1:0", "30000"]).env("FI_SOCKETS_PE_WAITTIME", "0");
    let (mut rx, address) = listening(&mut peer);
    let mut tx = Running::start(&mut cdi(&format!("tx {address} --size 288 --count 30000")));
    let payloads = std::thread::spawn(move || std::iter::from_fn(|| rx.line()).count());
    assert!(tx.wait(PATIENCE).success());
    // A hang would end in a timeout and a second connection.
    assert_eq!(
        std::iter::from_fn(|| tx.line()).filter(|line| line.starts_with("connected")).count(),
        1
    );
    assert_eq!(payloads.join().unwrap(), 30000);
}
