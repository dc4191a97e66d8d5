//! Applications that know nothing of profiling, under `--preload`.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, thread};

use accelwire_testkit::process::Finished;
use elf::endian::NativeEndian;
use elf::{ElfBytes, abi};
use serde_json::Value;
use tempfile::TempDir;

use crate::applications::{ACCELWIRE, DEEP_NETWORK, build, record};
use crate::more_applications::{DEEP_NETWORK_23_08, libraries_of_23_08};

/// One run of `record`.
struct Run {
    record: Finished,
    folder: TempDir,
}

impl Run {
    /// `script` is for a shell, in which `$0` is `application`. It has no pause between inferences.
    fn new(flags: &[&str], application: &Path, script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = record(folder.path(), flags);
        command.args(["sh", "-c", script]).arg(application).env("PAUSE_US", "0");
        if application.ends_with("deep_network_23_08") {
            command.env("BACKENDS", libraries_of_23_08().join("armnn33"));
        }
        Self { record: Finished::run(&mut command, b""), folder }
    }

    fn preloaded(application: &Path, script: &str) -> Self {
        Self::new(&["--preload"], application, script)
    }

    /// Two loads of 450 layers and two inferences each, on a changed copy of Arm NN 20.08.
    fn with_changed_library(flags: &[&str], change: impl Fn(&mut [u8])) -> Self {
        let (_folder, setting) = changed_library(&DEEP_NETWORK, change);
        Self::new(flags, &DEEP_NETWORK, &format!("{setting} $0 450 2 2 && echo succeeded"))
    }

    fn assert_untouched(&self, reason: &str) {
        let Finished { code, stdout, stderr } = &self.record;
        assert!(*code == Some(1) && stdout.ends_with("succeeded\n"), "{:?}", self.record);
        assert!(stderr.contains(reason) && !self.folder.path().join("armnn.bin").exists());
    }

    /// Checks that the application succeeded and that nothing is missing, and gives the summary.
    fn assert_whole(&self, layers: usize, inferences: usize) -> Value {
        assert_eq!(self.record.code, Some(0), "{:?}", self.record);
        let mut report = Command::new(ACCELWIRE);
        report.args(["--json", "armnn", "report", "armnn.bin"]).current_dir(&self.folder);
        let report = Finished::run(&mut report, b"");
        assert_eq!((report.code, &*report.stderr), (Some(0), ""));
        let summary: Value = serde_json::from_str(report.stdout.lines().last().unwrap()).unwrap();
        assert_eq!([&summary["inferences"], &summary["missing_guids"]], [inferences, 0]);

        // 23.08 also runs a layer for each set of weights.
        let rows = summary["layers"].as_array().unwrap().iter();
        let rows = Vec::from_iter(rows.filter(|row| row["kind"] != "Constant"));
        assert_eq!(rows.len(), layers + 2);
        for (n, row) in rows[1..=layers].iter().enumerate() {
            let name = format!("{}:0:{n}", ["FullyConnected", "Relu"][n % 2]);
            assert!(row["layer"].as_str().unwrap().starts_with(&name), "{row}");
            assert_eq!(row["count"], inferences);
        }
        summary
    }
}

/// A changed copy of the application's Arm NN, and the variables that make a program use it.
fn changed_library(application: &Path, change: impl Fn(&mut [u8])) -> (TempDir, String) {
    let path = match application.ends_with("deep_network_23_08") {
        true => libraries_of_23_08().join("libarmnn.so.33"),
        false => format!("/usr/lib/{}-linux-gnu/libarmnn.so.22", env::consts::ARCH).into(),
    };
    let (mut library, folder) = (fs::read(&path).unwrap(), TempDir::new().unwrap());
    change(&mut library);
    let copy = folder.path().join(path.file_name().unwrap());
    fs::write(&copy, library).unwrap();
    // The path that is built into the application for 23.08 comes before `LD_LIBRARY_PATH`.
    let setting = match application.ends_with("deep_network_23_08") {
        true => format!("LD_PRELOAD=$LD_PRELOAD:'{}'", copy.display()),
        false => format!("LD_LIBRARY_PATH='{}'", folder.path().display()),
    };
    (folder, format!("LD_BIND_NOW=1 {setting}"))
}

/// Runs `work` beside a spinning thread for each core.
fn with_busy_cores(work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let result = scope.spawn(work).join();
        is_done.store(true, Relaxed);
        result.unwrap();
    });
}

fn both_releases() -> [&'static Path; 2] {
    [&DEEP_NETWORK, &DEEP_NETWORK_23_08]
}

fn record_deep_and_often(application: &Path, times: usize) {
    for _ in 0..times {
        Run::preloaded(application, "exec $0 450 3").assert_whole(450, 3);
        Run::preloaded(application, "exec $0 10 2 24").assert_whole(10, 48);
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn deep_networks_and_many_loads_are_whole_twenty_times_of_twenty_even_on_busy_cores() {
    record_deep_and_often(&DEEP_NETWORK, 20);
    with_busy_cores(|| record_deep_and_often(&DEEP_NETWORK, 20));
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn so_they_are_with_release_23_08() {
    record_deep_and_often(&DEEP_NETWORK_23_08, 3);
    with_busy_cores(|| record_deep_and_often(&DEEP_NETWORK_23_08, 3));
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn more_loads_than_there_are_buffers_succeed() {
    Run::preloaded(&DEEP_NETWORK, "exec $0 1 1 3500").assert_whole(1, 3500);
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn a_recorder_that_stops_reading_holds_the_application_up_and_loses_nothing() {
    let script = "(until [ -s armnn.bin ]; do sleep 0.01; done
                   kill -STOP $PPID; sleep 2; kill -CONT $PPID) & exec $0 2 5000";
    for application in both_releases() {
        Run::new(&["--preload", "--counters", "all"], application, script).assert_whole(2, 5000);
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn the_application_outlives_a_recorder_that_is_killed() {
    let script = "(until [ -s armnn.bin ]; do sleep 0.01; done; kill -KILL $PPID) &
                  PAUSE_US=10000 $0 10 150; echo status $?";
    for application in both_releases() {
        let run = Run::preloaded(application, script).record;
        assert!(run.code.is_none() && run.stdout.ends_with("status 0\n"), "{run:?}");
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn forks_early_exits_and_any_layer_name_do_no_harm() {
    for application in both_releases() {
        let forked = Run::preloaded(application, "FORK=1500 exec $0 2 3 2");
        forked.assert_whole(2, 6);
        assert!(forked.record.stderr.contains("a forked child"));
        Run::preloaded(application, "LEAK=1 exec $0 100 5").assert_whole(100, 5);
        Run::preloaded(application, "PROFILE=1 exec $0 450 1").assert_whole(450, 1);
        Run::preloaded(application, "NAME=$(printf %05000d 1) exec $0 2 1").assert_whole(2, 1);
        let summary = Run::preloaded(application, "NAME=/größe exec $0 2 1").assert_whole(2, 1);
        assert!(summary["layers"].to_string().contains("Relu:0:1/größe"));
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn a_library_that_is_opened_locally_is_found() {
    let plugin = build("deep_network.cpp", "plugin.so", &["-shared", "-fPIC", "-larmnn"]);
    let opener = build("open_locally.c", "open_locally", &[]);
    let (_folder, bound) = changed_library(&opener, bind_own_functions);
    for setting in ["", &bound] {
        let script = format!("{setting} $0 '{}' 450 2", plugin.display());
        Run::preloaded(&opener, &script).assert_whole(450, 2);
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn another_release_runs_untouched_and_is_named_unless_it_is_asked_for() {
    let change_version = |library: &mut [u8]| {
        let version = library.windows(7).position(|text| text == b"22.0.0\0").unwrap();
        library[version + 3] = b'1';
    };
    let run = Run::with_changed_library(&["--preload"], change_version);
    run.assert_untouched("libarmnn.so.22 alone, as it is not Arm NN 20.08 or 23.08");
    let run = Run::with_changed_library(&["--preload", "--any-release"], change_version);
    run.assert_whole(450, 4);
    assert!(run.record.stderr.contains("never tested with"), "{:?}", run.record);
}

/// Does to a library what `-Bsymbolic-functions` does: each relocation that names one of its own
/// functions becomes that function's address.
fn bind_own_functions(library: &mut [u8]) {
    let elf = ElfBytes::<NativeEndian>::minimal_parse(library).unwrap();
    let (symbols, _) = elf.dynamic_symbol_table().unwrap().unwrap();
    let relative = u64::from(match elf.ehdr.e_machine {
        abi::EM_X86_64 => abi::R_X86_64_RELATIVE,
        _ => abi::R_AARCH64_RELATIVE,
    });
    let mut changes = Vec::new();
    for table in elf.section_headers().unwrap().iter().filter(|it| it.sh_type == abi::SHT_RELA) {
        for (n, relocation) in elf.section_data_as_relas(&table).unwrap().enumerate() {
            let symbol = symbols.get(relocation.r_sym as usize).unwrap();
            if symbol.st_symtype() == abi::STT_FUNC && !symbol.is_undefined() {
                let address = symbol.st_value.wrapping_add_signed(relocation.r_addend);
                let fields = [relative, address].map(u64::to_ne_bytes).concat();
                changes.push((table.sh_offset as usize + 24 * n + 8, fields));
            }
        }
    }
    changes.iter().for_each(|(at, fields)| library[*at..][..16].copy_from_slice(fields));
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn a_library_that_is_bound_to_itself_is_recorded_all_the_same() {
    for application in both_releases() {
        let (_folder, bound) = changed_library(application, bind_own_functions);
        let run = |rest: &str| Run::preloaded(application, &format!("{bound} {rest}"));
        run("$0 450 3").assert_whole(450, 3);
        run("$0 1 1 3500").assert_whole(1, 3500);
        run("NAME=/größe FORK=100 $0 2 3 2").assert_whole(2, 6);
        let killing = "(until [ -s armnn.bin ]; do sleep 0.01; done; kill -KILL $PPID) &";
        let script = format!("{killing} {bound} PAUSE_US=10000 $0 10 150; echo status $?");
        let killed = Run::preloaded(application, &script).record;
        assert!(killed.code.is_none() && killed.stdout.ends_with("status 0\n"), "{killed:?}");
    }
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn one_that_cannot_be_patched_runs_untouched_and_is_named() {
    let run = Run::with_changed_library(&["--preload"], |library| {
        bind_own_functions(library);
        let elf = ElfBytes::<NativeEndian>::minimal_parse(library).unwrap();
        let (symbols, names) = elf.dynamic_symbol_table().unwrap().unwrap();
        let is_wanted = |name: &str| name.contains("WriteTimelineLabelBinaryPacket");
        let symbol = symbols.iter().find(|it| is_wanted(names.get(it.st_name as usize).unwrap()));
        // A branch on both processors, and never reached while profiling is off.
        let entry = symbol.unwrap().st_value as usize;
        library[entry..][..4].copy_from_slice(&[0xeb, 0, 0, 0x14]);
    });
    run.assert_untouched("-Bsymbolic-functions");
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn without_the_flag_a_failure_for_lack_of_buffers_points_to_it() {
    let run = Run::new(&[], &DEEP_NETWORK, "PROFILE=1 PAUSE_US=5000 exec $0 10 1 24").record;
    assert!(run.code != Some(0) && run.stderr.contains("Record with --preload"), "{run:?}");
}

#[test]
#[ignore = "needs what .ci/live/armnn installs"]
fn a_network_loaded_before_the_acknowledgement_is_described_again() {
    let script = "kill -STOP $PPID; (sleep 5; kill -CONT $PPID) &
                  PROFILE=1 PAUSE_US=100000 exec $0 6 50";
    let run = Run::new(&["--json"], &DEEP_NETWORK, script);
    let recording: Value = serde_json::from_str(run.record.stdout.lines().last().unwrap()).unwrap();
    assert!((3..50).contains(&recording["inferences"].as_u64().unwrap()), "{recording}");
    // One inference, of 8 layers, can run between the acknowledgement and the next command.
    let mut warnings = recording["warnings"].as_array().unwrap().iter().flat_map(Value::as_str);
    assert!(warnings.all(|it| !it.contains("no name") || it.starts_with("8 ")), "{recording}");
}
