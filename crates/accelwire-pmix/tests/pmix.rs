//! What `Job::join` says when something is missing. Each case is a process with its own environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use accelwire_pmix::{Config, Job};

const NAMESPACE: (&str, &str) = ("PMIX_NAMESPACE", "prterun-host-9@1");

/// Runs [`each_missing_piece_is_named`] in a child, where it tries to join, and gives all it prints.
fn join(variables: &[(&str, &str)], library: impl AsRef<OsStr>) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--nocapture", "each_missing_piece_is_named"]).env_clear();
    let output = child.env("TRY_TO_JOIN", library).envs(variables.to_vec()).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

#[test]
fn each_missing_piece_is_named() {
    if let Some(library) = env::var_os("TRY_TO_JOIN") {
        let mut config = Config::default();
        config.library = library;
        let before: Vec<_> = env::vars_os().collect();
        let joining = thread::spawn(|| Job::join(&[], config).map(|job| job.size()));
        println!("{:?}", joining.join().unwrap());
        return println!("unchanged: {}", env::vars_os().eq(before));
    }
    let several = "Err(this process is one of several tasks, but their launcher offers no PMIx";
    for (variables, expected) in [
        (&[][..], "Ok(1)"),
        (&[("SLURM_NTASKS", "4"), ("SLURM_PROCID", "0")], "Ok(1)"),
        (&[("SLURM_STEP_NUM_TASKS", "1"), ("PMI_SIZE", "1")], "Ok(1)"),
        (&[("SLURM_STEP_NUM_TASKS", "4")], several),
        (&[("PMI_SIZE", "2")], several),
        (&[("PMI_ID", "1")], several),
        (&[NAMESPACE], "cannot join the job: cannot load libpmix (libpmix.so.2.999: cannot open"),
    ] {
        let printed = join(variables, "libpmix.so.2.999");
        assert!(printed.contains(expected), "{variables:?}: {printed}");
    }
}

/// Builds `libpmix.so.2` in `folder`.
fn build(folder: &Path, code: &str, options: &[&str]) -> PathBuf {
    let (source, library) = (folder.join("library.c"), folder.join("libpmix.so.2"));
    fs::write(&source, code).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC"]).args(options).arg("-o").arg(&library).arg(&source);
    assert!(cc.status().unwrap().success());
    library
}

#[test]
fn the_library_changes_only_its_own_environment() {
    let mut code = String::from(
        r#"#include <stdio.h>
        #include <stdlib.h>
        extern char **environ;
        int PMIx_Init(void) {
            setenv("KEPT", "new", 0);
            setenv("REPLACED", "new", 1);
            unsetenv("REMOVED");
            putenv("PUT=new");
            printf("%s %s %s %d", getenv("KEPT"), getenv("REPLACED"), getenv("PUT"), !getenv("REMOVED"));
            environ[0] = NULL;
            printf(" %d\n", !getenv("KEPT"));
            return -1;
        }
        const char *PMIx_Error_string(void) { return "NO"; }
        "#,
    );
    for name in ["Put", "Commit", "Fence_nb", "Get", "Job_control", "Abort", "Finalize"] {
        code += &format!("void PMIx_{name}(void) {{}}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    // The table of imports is writable, then read-only, and then calls go straight through it.
    for option in ["-Wl,-z,lazy,-z,norelro", "-Wl,-z,now,-z,relro", "-fno-plt"] {
        let library = build(folder.path(), &code, &[option, "-Wl,-soname,libpmix.so.2"]);
        let variables = [NAMESPACE, ("KEPT", "old"), ("REPLACED", "old"), ("REMOVED", "old")];
        let printed = join(&variables, library);
        assert!(printed.contains("old new new 1 1\n"), "{printed}");
        assert!(printed.contains("unchanged: true"), "{printed}");
    }
}

#[test]
fn a_library_that_sets_a_variable_as_it_loads_is_refused_beside_threads() {
    let code = r#"#include <stdlib.h>
        __attribute__((constructor)) static void run(void) { setenv("SYSMAN", "1", 0); }"#;
    let folder = tempfile::tempdir().unwrap();
    let library = build(folder.path(), code, &["-Wl,-soname,libpmix.so.2"]);
    let printed = join(&[NAMESPACE], &library);
    assert!(printed.contains("would set \"SYSMAN=1\"") && printed.contains("unchanged: true"));
    assert!(join(&[NAMESPACE, ("SYSMAN", "1")], &library).contains("undefined symbol: PMIx_Init"));
}

#[test]
fn no_code_of_another_library_runs() {
    let folder = tempfile::tempdir().unwrap();
    let code = "#include <stdio.h>\n\
                __attribute__((constructor)) static void run(void) { puts(\"it ran\"); }\n";
    let with_soname = |soname: &str| {
        join(&[NAMESPACE], build(folder.path(), code, &[&format!("-Wl,-soname,{soname}")]))
    };
    let printed = with_soname("libother.so.1");
    assert!(printed.contains("its SONAME is not") && !printed.contains("it ran"), "{printed}");
    let printed = with_soname("libpmix.so.2");
    assert!(printed.contains("PMIx_Init") && printed.contains("it ran"), "{printed}");

    for (library, why) in
        [("libm.so.6", "its name is not"), ("$ORIGIN/x.so", "has a $"), ("/", "not a file")]
    {
        assert!(join(&[NAMESPACE], library).contains(why), "{library}");
    }
}
