//! Files that break off or make no sense.

use std::io::{self, Read};

use accelwire_capture::{Config, Error};
use accelwire_testkit::capture::{self, Container, Format};
use accelwire_testkit::{recording, recording_path};

use crate::{read, read_with};

const NAME: &str = "v41-matching";

#[test]
fn a_file_cut_within_a_record_says_where_and_has_no_stall() {
    let (packets, listed) = (capture::packets(NAME), capture::listed(NAME));
    for container in [Container::Pcap, Container::PcapNg] {
        let format = Format { container, ..Format::default() };
        let (mut file, mut messages) = (format.header(), 0);
        for packet in &packets {
            let whole = file.len();
            format.record(packet, &mut file);
            for cut in [whole + 1, whole + 15, file.len() - 1] {
                let outcome = read(&file[..cut]);
                assert!(
                    matches!(outcome.error, Some(Error::Cut { offset, .. }) if offset == whole as u64)
                );
                assert_eq!(outcome.flaws, []);
                outcome.assert_within(&listed);
                assert!(outcome.log.sent().len() >= messages);
                messages = outcome.log.sent().len();
            }
        }
        assert_eq!(messages, listed.len());
    }
}

#[test]
fn a_cut_gzip_stream_gives_what_it_holds() {
    let file = std::fs::read(recording_path(&capture::file_name("v41-comms"))).unwrap();
    let outcome = read(&file[..file.len() * 3 / 4]);
    assert!(matches!(outcome.error, Some(Error::Cut { .. })), "{:?}", outcome.error);
    outcome.assert_within(&capture::listed("v41-comms"));
    assert!(!outcome.log.sent().is_empty());
}

#[test]
fn damage_is_located() {
    let packets = capture::packets(NAME);
    for container in [Container::Pcap, Container::PcapNg] {
        let file = Format { container, ..Format::default() }.file(&packets);
        for tail in [[0; 64], [0x11; 64]] {
            let outcome = read(&[&file[..], &tail].concat());
            let Some(Error::Damaged { offset, .. } | Error::RecordTooLong { offset, .. }) =
                outcome.error
            else {
                panic!("{:?}", outcome.error)
            };
            assert_eq!(offset, file.len() as u64);
            assert_eq!(outcome.log.sent(), capture::listed(NAME));
        }
    }
}

#[test]
fn a_packet_block_must_fit_itself_and_name_an_interface() {
    let format = Format { container: Container::PcapNg, ..Format::default() };
    for words in [[0, 0, 0, 5000, 5000], [9, 0, 0, 4, 4]] {
        let mut file = format.header();
        format.block(6, &words, b"data", &mut file);
        assert!(matches!(read(&file).error, Some(Error::Damaged { .. })));
    }
}

#[test]
fn a_record_over_the_limit_is_refused() {
    let mut config = Config::default();
    config.max_record_bytes = 1000;
    let outcome = read_with(config, &recording(&capture::file_name(NAME))[..]);
    assert!(matches!(outcome.error, Some(Error::RecordTooLong { len: 1001.., .. })));
}

#[test]
fn other_files_are_named_as_such() {
    let text = b"12:00:00.000000 IP localhost.1024 > localhost.40000: Flags [S]\n";
    for file in [&b""[..], b"\n", text, b"\n\r\r\n but no section"] {
        assert!(matches!(read(file).error, Some(Error::NotACapture)), "{file:?}");
    }
    for file in [&b"PK\x03\x04 zip"[..], b"BZh91AY&SY"] {
        assert!(matches!(read(file).error, Some(Error::Compressed)), "{file:?}");
    }
}

#[test]
fn a_failing_source_is_reported() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk failed"))
        }
    }
    let file = recording(&capture::file_name(NAME));
    let outcome = read_with(Config::default(), file[..5000].chain(Failing));
    assert!(matches!(outcome.error, Some(Error::Read { offset: 5000, .. })));
}
