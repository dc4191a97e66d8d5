//! What `Job::join` says when something is missing. Each case is a process with its own environment.

use std::process::Command;

use accelwire_pmix::{Config, Job};

#[test]
fn each_missing_piece_is_named() {
    if std::env::var_os("TRY_TO_JOIN").is_some() {
        let mut config = Config::default();
        config.library = "libpmix-that-is-not-installed.so".into();
        return println!("{}", Job::join(&[], config).unwrap_err());
    }
    for (namespace, expected) in [
        (None, "run it under mpirun"),
        (Some("slurm.pmix.7.0"), "\"slurm.pmix.7.0\" was not started by the mpirun of Open MPI"),
        (Some("prterun-host-9@1"), "cannot load libpmix (libpmix-that-is-not-installed.so"),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("--nocapture").env("TRY_TO_JOIN", "1").env_remove("PMIX_NAMESPACE");
        let output = child.envs(namespace.map(|name| ("PMIX_NAMESPACE", name))).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(expected), "{printed}");
    }
}
