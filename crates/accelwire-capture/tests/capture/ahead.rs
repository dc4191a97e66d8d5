//! Reading on a second thread changes nothing.

use std::io::{self, Cursor, Read};

use accelwire_capture::{Capture, Config};
use accelwire_testkit::capture::{Format, file_name, names, packets};

use crate::{read_all, read_with};

/// Gives at most so many bytes at a time.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

#[track_caller]
fn assert_same(file: &[u8], piece: usize, config: &Config) {
    let source = Trickle(Cursor::new(file.to_vec()), piece);
    let ahead = read_all(Capture::read_ahead(source, config.clone()));
    let [ahead, here] = [ahead, read_with(config.clone(), file)].map(|it| {
        let error = it.error.map(|error| error.to_string());
        (error, it.stats, it.flaws, it.findings, it.suspects, it.log.sent())
    });
    assert_eq!(ahead, here);
}

#[test]
fn real_captures_give_the_same_however_they_arrive_or_end() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in names() {
        let mut file = accelwire_testkit::recording(&file_name(&name));
        assert_same(&file, 5000, &Config::default());
        file.truncate(rng.usize(..file.len().min(300_000)));
        assert_same(&file, rng.usize(1..3000), &Config::default());
    }
}

#[test]
fn so_do_other_files_and_limits() {
    let file = Format::default().file(&packets("v41-mixed-mtu1500"));
    for start in [&b""[..], b"some text", b"\x1f\x8b broken", &file[..24], &file[..30]] {
        assert_same(start, 7, &Config::default());
    }
    let (mut few_connections, mut short_records) = (Config::default(), Config::default());
    (few_connections.max_connections, short_records.max_record_bytes) = (0, 1000);
    assert_same(&file, 500, &few_connections);
    let tiny = Format::default().file(&packets("v41-comms"));
    let large = Format::default().file(&packets("v50-frags"));
    // These make the reader go to its thread and come back, and meet a limit there.
    assert_same(&[&tiny[..], &large, &tiny, &large].concat(), 1000, &Config::default());
    assert_same(&[&tiny[..], &large].concat(), 1000, &short_records);
    assert_same(&file, 500, &short_records);
}
