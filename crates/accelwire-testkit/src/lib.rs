//! What accelwire's tests, fuzz targets and benchmarks share.
//!
//! The core's tests also run on a 32-bit big-endian target. With `qemu-user-static`,
//! `gcc-powerpc-linux-gnu` and `rust-src`:
//!
//! ```sh
//! export CARGO_TARGET_POWERPC_UNKNOWN_LINUX_GNU_LINKER=powerpc-linux-gnu-gcc
//! export CARGO_TARGET_POWERPC_UNKNOWN_LINUX_GNU_RUNNER="qemu-ppc-static -L /usr/powerpc-linux-gnu"
//! RUSTC_BOOTSTRAP=1 cargo test -Zbuild-std --target powerpc-unknown-linux-gnu -p accelwire-core --all-features --tests
//! ```

pub mod armnn;
pub mod capture;
pub mod cdi;
pub mod iaf;
pub mod ompi;
pub mod process;
pub mod ratio;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// Where the recording `name` lies, such as `"armnn/basic.bin"`.
pub fn recording_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("recordings").join(name)
}

/// The bytes of a recording, unpacked if its name ends in `.gz`.
pub fn recording(name: &str) -> Vec<u8> {
    let mut file = File::open(recording_path(name)).unwrap_or_else(|e| panic!("{name}: {e}"));
    let mut bytes = Vec::new();
    let read = if name.ends_with(".gz") {
        flate2::read::MultiGzDecoder::new(file).read_to_end(&mut bytes)
    } else {
        file.read_to_end(&mut bytes)
    };
    read.unwrap_or_else(|e| panic!("{name}: {e}"));
    bytes
}

/// A recording's JSON file.
pub fn recording_json(name: &str) -> serde_json::Value {
    serde_json::from_slice(&recording(name)).unwrap_or_else(|e| panic!("{name}: {e}"))
}

/// Cuts `stream` into pieces of 1 to `longest` bytes, the same way for the same `seed`.
pub fn split(mut stream: &[u8], longest: usize, seed: u64) -> impl Iterator<Item = &[u8]> {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::from_fn(move || {
        let length = rng.usize(1..=longest).min(stream.len());
        stream.split_off(..length).filter(|piece| !piece.is_empty())
    })
}

/// A stream that arrives in given pieces, as from a socket.
#[derive(Debug)]
pub struct Pieces<'a, I> {
    current: &'a [u8],
    later: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Pieces<'a, I> {
    /// Empty pieces are skipped.
    pub fn new(pieces: impl IntoIterator<IntoIter = I>) -> Self {
        Self { current: &[], later: pieces.into_iter() }
    }

    /// Copies as much of the next piece as fits. Zero is the stream's end.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        assert!(!buffer.is_empty(), "a machine never offers an empty buffer");
        if self.current.is_empty() {
            self.current = self.later.find(|piece| !piece.is_empty()).unwrap_or_default();
        }
        self.current.read(buffer).expect("a slice reads")
    }
}

/// Settings for a property test that runs the same `cases` every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
