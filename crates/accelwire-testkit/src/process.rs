//! Other programs, and facts about running ones.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Builds one of the workspace's examples, in the profile of the caller, and gives its path.
pub fn example(name: &str) -> PathBuf {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let built = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--quiet", "--workspace", "--message-format=json-render-diagnostics"])
        .args(["--profile", profile, "--example", name])
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo runs");
    assert!(built.status.success(), "the example {name} does not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter();
    let executable = |message: serde_json::Value| Some(message["executable"].as_str()?.into());
    messages.flatten().filter_map(executable).last().expect("cargo names the executable")
}

/// What a program printed, and how it ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Runs `command` to its end, with `input` as its standard input.
    pub fn run(command: &mut Command, input: &[u8]) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|e| panic!("cannot start {command:?}: {e}"));
        let mut stdin = child.stdin.take().expect("it was piped");
        let output = std::thread::scope(|scope| {
            // A program may end without reading all its input.
            scope.spawn(move || _ = stdin.write_all(input));
            child.wait_with_output().expect("it is our child")
        });
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).expect("it is text"));
        Self { code: output.status.code(), stdout, stderr }
    }

    /// The JSON lines whose `type` is `kind`. Every line must be JSON.
    pub fn objects(&self, kind: &str) -> Vec<serde_json::Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{line}: {e}"));
        self.stdout.lines().map(parse).filter(|o: &serde_json::Value| o["type"] == kind).collect()
    }
}

/// A child process that is killed when a test ends, however it ends.
#[derive(Debug)]
pub struct Running {
    /// The process.
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    /// Starts `command` with its standard output piped to [`line`](Self::line).
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|e| panic!("cannot start {command:?}: {e}"));
        let stdout = BufReader::new(child.stdout.take().expect("it was piped"));
        Self { child, stdout }
    }

    /// Waits for the next line of standard output. `None` is its end.
    pub fn line(&mut self) -> Option<String> {
        (&mut self.stdout).lines().next().map(|line| line.expect("the output is text"))
    }

    /// Waits for the process to end, and fails the test if it has not after `patience`.
    pub fn wait(&mut self, patience: Duration) -> ExitStatus {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(status) = self.child.try_wait().expect("it is our child") {
                return status;
            }
            assert!(Instant::now() < deadline, "still running after {patience:?}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// How many descriptors a process, given by its id or as `"self"`, has open.
pub fn open_descriptors(process: &str) -> usize {
    std::fs::read_dir(format!("/proc/{process}/fd")).expect("it is running").count()
}

/// A line of `/proc/PROCESS/status` as a number, such as `VmRSS` or `VmHWM` (in KiB) or `Threads`.
pub fn status(process: &str, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("it is running");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).expect("a numeric field")
}
