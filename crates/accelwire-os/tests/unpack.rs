//! Files that each format's own command has packed: two halves of one capture, joined.

use std::io::{ErrorKind, Read};

use accelwire_testkit::{recording, recording_path};

const FORMATS: [&str; 3] = ["zst", "lz4", "xz"];

fn packed(format: &str) -> Vec<u8> {
    std::fs::read(recording_path(&format!("hangs/v41-clean.pcap.{format}"))).unwrap()
}

fn unpack(file: &[u8]) -> (Vec<u8>, Option<ErrorKind>) {
    let mut bytes = Vec::new();
    let result = accelwire_os::unpack(file).unwrap().read_to_end(&mut bytes);
    (bytes, result.err().map(|error| error.kind()))
}

/// The capture, with its file header again before the second half.
fn plain() -> Vec<u8> {
    let (whole, halves) = (recording("hangs/v41-clean.pcap.gz"), unpack(&packed("xz")).0);
    let second = (1..halves.len()).find(|&at| halves[at..].starts_with(&whole[..24])).unwrap();
    assert!([&halves[..second], &halves[second + 24..]].concat() == whole);
    halves
}

#[test]
fn every_format_is_read_through_all_its_frames() {
    let plain = plain();
    for format in FORMATS {
        assert!(unpack(&packed(format).repeat(2)) == (plain.repeat(2), None), "{format}");
    }
    assert!(unpack(&packed("gz").repeat(2)).0 == recording("hangs/v41-clean.pcap.gz").repeat(2));
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 7, 7];
    assert!(unpack(&[&skippable, &packed("zst")[..], &skippable].concat()) == (plain, None));
}

#[test]
fn a_cut_file_gives_a_true_start_and_then_says_that_it_is_cut() {
    let plain = plain();
    for format in FORMATS {
        let file = packed(format);
        for len in [7, file.len() / 4, file.len() * 3 / 4, file.len() - 1] {
            let (bytes, error) = unpack(&file[..len]);
            assert!(plain.starts_with(&bytes), "{format} at {len}");
            assert_eq!(error, Some(ErrorKind::UnexpectedEof), "{format} at {len}");
        }
    }
}

#[test]
fn a_cut_zstd_frame_gives_its_whole_blocks() {
    // A window of 1 MiB, a raw block of five bytes, and one of which four are missing.
    let file = b"\x28\xb5\x2f\xfd\x00\x50\x28\0\0whole\x28\0\0c";
    assert_eq!(unpack(file), (b"whole".into(), Some(ErrorKind::UnexpectedEof)));
}

#[test]
fn damage_never_passes_for_other_content() {
    let plain = plain();
    for format in FORMATS {
        let file = packed(format);
        for at in (6..file.len()).step_by(file.len() / 60) {
            let mut damaged = file.clone();
            damaged[at] ^= 0x10;
            let (bytes, error) = unpack(&damaged);
            assert!(error.is_some() || bytes == plain, "{format} at {at}");
        }
    }
}
