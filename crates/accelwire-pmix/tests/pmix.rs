//! What `Job::join` says when something is missing. Each case is a process with its own environment.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, fs};

use accelwire_pmix::{Config, Job};

const NAMESPACE: &str = "prterun-host-9@1";

/// Runs [`each_missing_piece_is_named`] in a child, where it tries to join, and gives the error.
fn error(namespace: Option<&str>, library: impl AsRef<OsStr>) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--nocapture", "each_missing_piece_is_named"]).env("TRY_TO_JOIN", library);
    child.env_remove("PMIX_NAMESPACE").envs(namespace.map(|name| ("PMIX_NAMESPACE", name)));
    String::from_utf8_lossy(&child.output().unwrap().stdout).into()
}

#[test]
fn each_missing_piece_is_named() {
    if let Some(library) = env::var_os("TRY_TO_JOIN") {
        let mut config = Config::default();
        config.library = library;
        return println!("{}", Job::join(&[], config).unwrap_err());
    }
    for (namespace, expected) in [
        (None, "run it under mpirun"),
        (Some("slurm.pmix.7.0"), "\"slurm.pmix.7.0\" was not started by the mpirun of Open MPI"),
        (Some(NAMESPACE), "cannot load libpmix (libpmix.so.2.999: cannot open"),
    ] {
        let printed = error(namespace, "libpmix.so.2.999");
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn no_code_of_another_library_runs() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("other.c"), folder.path().join("libpmix.so.2"));
    let code = "#include <stdio.h>\n\
                __attribute__((constructor)) static void run(void) { puts(\"it ran\"); }\n";
    fs::write(&source, code).unwrap();
    let with_soname = |soname: &str| {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{soname}"), "-o"]);
        assert!(cc.arg(&library).arg(&source).status().unwrap().success());
        error(Some(NAMESPACE), &library)
    };
    let printed = with_soname("libother.so.1");
    assert!(printed.contains("its SONAME is not") && !printed.contains("it ran"), "{printed}");
    let printed = with_soname("libpmix.so.2");
    assert!(printed.contains("PMIx_Init") && printed.contains("it ran"), "{printed}");

    for (library, why) in
        [("libm.so.6", "its name is not"), ("$ORIGIN/x.so", "has a $"), ("/", "not a file")]
    {
        assert!(error(Some(NAMESPACE), library).contains(why), "{library}");
    }
}
