//! Whose applications `record` takes, and what becomes of the others. Another user needs root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use accelwire_socket::armnn::{Credentials, Error, Listener, connect};
use accelwire_testkit::process::Finished;
use tempfile::TempDir;

use crate::applications::{ACCELWIRE, DEEP_NETWORK};

/// What the scripts can call. Only the names of the two applications differ.
const PRELUDE: &str = r#"
    record() { "$0" --json armnn record "$@"; }
    other_user() { setpriv --reuid 54321 --regid 54321 --clear-groups "$@"; }
    await() { for _ in $(seq 6000); do "$@" && return; sleep 0.01; done; exit 9; }
    listening() { grep -q @gatord_namespace /proc/net/unix; }
    connected() { [ "$(grep -c @gatord_namespace /proc/net/unix)" -gt 1 ]; }
"#;

/// Runs `script` in a network namespace of its own, and gives the processes that were recorded.
fn recorded_by(script: &str) -> (Vec<String>, Finished) {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    for name in ["mine", "theirs"] {
        fs::copy(&*DEEP_NETWORK, folder.path().join(name)).unwrap();
    }
    let mut shell = Command::new("unshare");
    shell.args(["--net", "sh", "-c", &format!("{PRELUDE}{script}"), ACCELWIRE]);
    let run = Finished::run(shell.current_dir(&folder), b"");
    assert_eq!(run.code, Some(0), "{run:?}");
    let recordings = run.stdout.lines().filter(|line| line.starts_with('{'));
    let name = |line| {
        let recording: serde_json::Value = serde_json::from_str(line).unwrap();
        recording["process_name"].as_str().unwrap().to_owned()
    };
    (recordings.map(name).collect(), run)
}

#[test]
#[ignore = "needs root, and what .ci/live/armnn installs"]
fn another_users_application_that_connects_first_is_not_taken_and_runs_on() {
    let (recorded, run) = recorded_by(
        "mkfifo go
         (await listening; other_user env PROFILE=1 ./theirs 2 100; echo theirs $?) &
         (await connected; echo >go) &
         record --preload -- sh -c 'read _ <go; ./mine 2 3'; echo record $?; wait",
    );
    assert_eq!(recorded, ["mine"]);
    assert!(run.stderr.contains("of uid 54321"), "{run:?}");
    assert!(run.stdout.contains("record 0\n") && run.stdout.contains("theirs 0\n"), "{run:?}");
}

#[test]
#[ignore = "needs root, and what .ci/live/armnn installs"]
fn without_a_command_only_our_user_is_taken_unless_another_is_named() {
    for (flags, wanted) in
        [("", &["mine"][..]), ("--from 54321", &["theirs"]), ("--from anyone", &["theirs", "mine"])]
    {
        let (recorded, _) = recorded_by(&format!(
            r#"export PROFILE=1; "$0" --json armnn record {flags} & await listening
               other_user ./theirs 2 3 && ./mine 2 3 && kill $! && wait $!"#
        ));
        assert_eq!(recorded, wanted, "{flags}");
    }
}

#[test]
#[ignore = "needs root, and what .ci/live/armnn installs"]
fn descendants_are_taken_as_daemons_as_other_users_and_in_pid_namespaces() {
    for script in [
        "record --preload -- sh -c '(setsid sh -c \"sleep 0.2; ./mine 2 3\" &) | cat'",
        "record -- setpriv --reuid 54321 env PROFILE=1 ./mine 2 3",
        "record --preload -- unshare --pid --fork ./mine 2 3",
        r#"unshare --pid --fork "$0" --json armnn record --preload -- sh -c './mine 2 3; true'"#,
    ] {
        assert_eq!(recorded_by(script).0, ["mine"], "{script}");
    }
}

#[test]
#[ignore = "needs root, and what .ci/live/armnn installs"]
fn a_job_of_the_shell_that_became_the_recorder_is_no_descendant() {
    let (recorded, _) = recorded_by(
        r#"mkfifo go; (await listening; PROFILE=1 ./theirs 2 3; echo >go) &
           exec "$0" --json armnn record --preload -- sh -c 'read _ <go; ./mine 2 3'"#,
    );
    assert_eq!(recorded, ["mine"]);
}

#[test]
#[ignore = "needs root, and what .ci/live/armnn installs"]
fn what_a_killed_run_left_behind_does_not_report_to_the_next_profiler() {
    let (recorded, run) = recorded_by(
        r#"record --preload -- sh -c 'env | grep PRELOAD >left; kill -KILL $PPID'
           record -- env $(cat left) sh -c 'ls $LD_PRELOAD && ./mine 2 3'; echo record $?"#,
    );
    assert!(recorded.is_empty() && run.stdout.contains("armnn-preload.so\n"), "{run:?}");
    assert!(run.stdout.ends_with("record 1\n") && !run.stderr.contains("exited"), "{run:?}");
}

fn connect_as_other_user(name: &str) {
    let script = r#"socket S, AF_UNIX, SOCK_STREAM, 0;
                    connect S, pack("Sa108", AF_UNIX, "\0$ARGV[0]") or die"#;
    let mut perl = Command::new("perl");
    perl.args(["-MSocket", "-e", script, name]).uid(54321).gid(54322).current_dir("/");
    assert!(perl.status().unwrap().success());
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_librarys_listeners_take_another_user_only_when_told() {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    let mut listener = Listener::bind(&name).unwrap();
    connect_as_other_user(&name);
    assert!(matches!(listener.accept(Some(Duration::ZERO)), Err(Error::TimedOut)));
    listener.admit(|peer| peer.uid == 54321);
    connect_as_other_user(&name);
    let peer = Credentials::of(listener.accept(Some(Duration::ZERO)).unwrap()).unwrap();
    assert_eq!((peer.uid, peer.gid, peer.is_own_user()), (54321, 54322, false));

    let name = name + "-tokio";
    let listener = accelwire_tokio::armnn::Listener::bind(&name).unwrap();
    connect_as_other_user(&name);
    let _ours = connect(&name).unwrap();
    let peer = listener.accept().await.unwrap().credentials().unwrap();
    assert_eq!(peer.pid, Some(std::process::id()));
}
