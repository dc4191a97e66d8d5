//! `--preload` around programs that have no Arm NN. The live tests have the real library.

use accelwire_testkit::process::Finished;

use crate::{armnn, folder_with, unique_name};

#[test]
fn the_users_own_preload_is_kept_and_children_run_unharmed() {
    let script = "echo $LD_PRELOAD; sh -c 'grep -c accelwire-preload /proc/self/maps'; exit 7";
    let mut record = armnn(&["record", "--preload", "--socket", &unique_name()]);
    let folder = folder_with(&[]);
    record.args(["--", "sh", "-c", script]).env("LD_PRELOAD", "libm.so.6").current_dir(&folder);
    let run = Finished::run(&mut record, b"");

    let (preload, mappings) = run.stdout.trim().split_once('\n').unwrap();
    assert!(preload.starts_with("libm.so.6:/proc/") && mappings != "0", "{run:?}");
    assert_eq!(run.code, Some(7));
    assert!(run.stderr.lines().all(|line| line.starts_with("accelwire: ")), "{run:?}");
    assert!(run.stderr.contains("does not use Arm NN, has it linked statically"), "{run:?}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}
