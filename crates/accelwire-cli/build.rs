//! Builds the shared object of `armnn record --preload`, which the command embeds. It needs only the
//! C compiler that rustc links with.

use std::path::PathBuf;
use std::{env, process};

const SOURCES: [&str; 8] = [
    "bound.c",
    "detours.c",
    "hooks.c",
    "notes.c",
    "objects.c",
    "releases.c",
    "runtimes.c",
    "socket.c",
];

fn main() {
    println!("cargo::rerun-if-changed=preload");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    // `cc` itself makes only static libraries, so it is asked just for the target's compiler.
    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).pic(true).warnings(true).inherit_rustflags(false);
    let mut compile = build.get_compiler().to_command();
    compile.args(["-std=gnu11", "-D_GNU_SOURCE", "-fexceptions", "-fvisibility=hidden"]);
    compile.args(SOURCES.map(|name| format!("preload/{name}")));
    compile.args(["-shared", "-s", "-pthread", "-ldl", "-o"]).arg(out.join("armnn-preload.so"));
    let status = compile.status();
    if !status.as_ref().is_ok_and(process::ExitStatus::success) {
        panic!("cannot build the preload object; set CC to a C compiler: {compile:?}: {status:?}");
    }
}
