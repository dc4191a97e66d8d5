//! The Open MPI that is first on `PATH`.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Compiles an MPI program into `folder`.
pub fn compile(source: &Path, folder: &Path) -> PathBuf {
    let program = folder.join(source.file_stem().expect("it names a file"));
    let mut mpicc = Command::new("mpicc");
    mpicc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program).arg(source);
    assert!(mpicc.status().expect("mpicc runs: install libopenmpi-dev").success(), "{mpicc:?}");
    program
}

/// `mpirun` for ob1 over TCP, in a network namespace of its own that has loopback and whatever the
/// shell commands in `network` add. Append options, then the programs.
pub fn command(network: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args([
        "-Urn",
        "sh",
        "-ec",
        &format!("ip link set lo up\n{network}\nexec \"$@\""),
        "sh",
    ]);
    command.args(["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    command.args(["--timeout", "100", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]);
    command
}
