//! `--preload` around programs that have no Arm NN. The live tests have the real library.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use accelwire_testkit::process::Finished;

use crate::{armnn, folder_with, unique_name};

/// Runs `script` under `--preload`, with `place` as every folder that the environment can name.
fn preloaded(place: &Path, flags: &[&str], script: &str) -> Finished {
    let mut record = armnn(&["record", "--preload", "--socket", &unique_name()]);
    record.args(flags).args(["--", "sh", "-c", script]).env_remove("LD_PRELOAD");
    record.env("XDG_RUNTIME_DIR", place).env("XDG_CACHE_HOME", place).current_dir(place);
    Finished::run(&mut record, b"")
}

#[test]
fn the_users_own_preload_is_kept_and_children_run_unharmed() {
    let script = "echo $LD_PRELOAD; sh -c 'grep -c accelwire-preload /proc/self/maps'; exit 7";
    let mut record = armnn(&["record", "--preload", "--socket", &unique_name()]);
    let folder = folder_with(&[]);
    record.args(["--", "sh", "-c", script]).env("LD_PRELOAD", "libm.so.6").current_dir(&folder);
    let run = Finished::run(&mut record, b"");

    let (preload, mappings) = run.stdout.trim().split_once('\n').unwrap();
    assert!(preload.starts_with("libm.so.6:/") && mappings != "0", "{run:?}");
    assert_eq!(run.code, Some(7));
    assert!(run.stderr.lines().all(|line| line.starts_with("accelwire: ")), "{run:?}");
    assert!(run.stderr.contains("does not use Arm NN, has it linked statically"), "{run:?}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn the_object_is_read_only_and_no_other_user_can_ever_make_its_name() {
    let shared = folder_with(&[]);
    fs::set_permissions(&shared, Permissions::from_mode(0o1777)).unwrap();
    let own = shared.path().join("own");
    fs::create_dir(&own).unwrap();
    let run = preloaded(&own, &[], "echo $LD_PRELOAD; stat -c %a $LD_PRELOAD ${LD_PRELOAD%/*}");

    let (object, modes) = run.stdout.split_once('\n').expect(&run.stderr);
    assert_eq!(modes, "400\n700\n");
    let folder = Path::new(object).parent().unwrap();
    assert!(!folder.exists() && !folder.starts_with("/proc"), "{object}");
    for above in folder.ancestors().skip(1) {
        assert_eq!(above.metadata().unwrap().mode() & 0o022, 0, "{}", above.display());
    }
}

#[test]
fn what_a_killed_run_leaves_is_removed_by_the_next_and_a_live_one_is_not() {
    let (place, flags) = (folder_with(&[("notes", b"mine")]), ["--preload-dir", "."]);
    let killed = preloaded(place.path(), &flags, "echo $LD_PRELOAD; kill -KILL $PPID");
    let left = PathBuf::from(killed.stdout.trim());
    assert!(left.exists(), "{killed:?}");

    let nested = format!(
        "'{}' armnn record --preload --preload-dir . --socket {} -- true; ls $LD_PRELOAD",
        env!("CARGO_BIN_EXE_accelwire"),
        unique_name()
    );
    let next = preloaded(place.path(), &flags, &nested);
    assert!(next.stdout.ends_with("armnn-preload.so\n"), "{next:?}");
    assert!(!left.exists() && place.path().join("notes").exists());
}

#[test]
fn a_folder_that_the_dynamic_linker_would_misread_is_refused() {
    let place = folder_with(&[]);
    fs::create_dir(place.path().join("a b")).unwrap();
    let run = preloaded(place.path(), &["--preload-dir", "a b"], "echo started");
    assert!(run.code == Some(1) && run.stdout.is_empty() && run.stderr.contains("a space"));
}
