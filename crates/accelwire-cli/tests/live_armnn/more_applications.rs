//! The applications that only the tests use, each built when it is first used.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::applications::build;

pub static TINY_DEVICE: LazyLock<PathBuf> =
    LazyLock::new(|| build("tiny_device.cpp", "tiny_device", &["-larmnn"]));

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

pub fn libraries_of_23_08() -> PathBuf {
    root_of_23_08().join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH))
}

fn root_of_23_08() -> PathBuf {
    env::var_os("ARMNN_23_08").expect("ARMNN_23_08 names what .ci/install-armnn-23.08 made").into()
}
