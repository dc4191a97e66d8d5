//! Builds the applications in `tests/peers`, and records them. The benchmark shares this file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const ACCELWIRE: &str = env!("CARGO_BIN_EXE_accelwire");

pub static DEEP_NETWORK: LazyLock<PathBuf> =
    LazyLock::new(|| build("deep_network.cpp", "deep_network", &["-larmnn"]));

/// `armnn record FLAGS --`, which saves `armnn.bin` in `folder`. The application is still to add.
pub fn record(folder: &Path, flags: &[&str]) -> Command {
    let mut record = Command::new("unshare");
    record.args(["-Urn", ACCELWIRE, "armnn", "record"]).args(flags).arg("--").current_dir(folder);
    record
}

pub fn build(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Another test process may be running the program that is there.
    let draft = built.with_extension(std::process::id().to_string());
    let mut compile = Command::new(if source.ends_with(".c") { "gcc" } else { "g++" });
    compile.arg(format!("{}/tests/peers/{source}", env!("CARGO_MANIFEST_DIR")));
    compile.args(["-Wall", "-Wextra", "-Werror", "-o"]).arg(&draft).args(flags);
    assert!(compile.status().expect("g++ is installed").success());
    fs::rename(draft, &built).unwrap();
    built
}
