//! The applications in `tests/peers`, each built when it is first used.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

pub const ACCELWIRE: &str = env!("CARGO_BIN_EXE_accelwire");

pub static TINY_DEVICE: LazyLock<PathBuf> =
    LazyLock::new(|| build("tiny_device.cpp", "tiny_device", &["-larmnn"]));

pub static DEEP_NETWORK: LazyLock<PathBuf> =
    LazyLock::new(|| build("deep_network.cpp", "deep_network", &["-larmnn"]));

/// With its own dynamic linker, since it needs a newer C library than the system's.
pub static DEEP_NETWORK_23_08: LazyLock<PathBuf> = LazyLock::new(|| {
    let (headers, libraries) = (root_of_23_08().join("usr/include"), libraries_of_23_08());
    let linker = fs::read_dir(&libraries).unwrap().map(|entry| entry.unwrap().path());
    let linker = linker.filter(|path| path.to_string_lossy().contains("/ld-linux")).last().unwrap();
    let (headers, libraries, linker) = (headers.display(), libraries.display(), linker.display());
    let flags = [
        &*format!("-isystem{headers}"),
        &format!("{libraries}/libarmnn.so"),
        &format!("-Wl,-rpath,{libraries},--disable-new-dtags,--dynamic-linker={linker}"),
        "-Wl,--allow-shlib-undefined",
    ];
    build("deep_network.cpp", "deep_network_23_08", &flags)
});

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

pub fn libraries_of_23_08() -> PathBuf {
    root_of_23_08().join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH))
}

fn root_of_23_08() -> PathBuf {
    env::var_os("ARMNN_23_08").expect("ARMNN_23_08 names what .ci/install-armnn-23.08 made").into()
}
