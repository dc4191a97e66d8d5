//! `accelwire demo`, and what every command shares.

use std::process::{Command, Stdio};

use accelwire_testkit::process::Finished;

fn accelwire(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_accelwire"));
    command.args(arguments);
    command
}

#[test]
fn the_demo_runs_every_part_in_any_folder_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let run = Finished::run(accelwire(&["demo"]).current_dir(&folder), b"");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    for result in ["3 inferences", "came back intact", "frame 1:", "read 32 ports", "all whole"] {
        assert!(run.stdout.contains(result), "{result:?} is not in {}", run.stdout);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn with_json_it_prints_nothing_else() {
    let run = Finished::run(&mut accelwire(&["demo", "--json"]), b"");
    assert_eq!((run.code, run.objects("demo").len()), (Some(0), 5), "{}", run.stderr);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = accelwire(&["demo"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn wrong_usage_exits_with_2() {
    assert_eq!(Finished::run(&mut accelwire(&["armnn", "report"]), b"").code, Some(2));
}
