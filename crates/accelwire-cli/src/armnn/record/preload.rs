//! `--preload`: hands the application the shared object that turns profiling on, and hears from it
//! what it found. Its source is in this crate's `preload` folder.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::private_folder;
use crate::output::note;

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/armnn-preload.so"));
const OBJECT_NAME: &str = "armnn-preload.so";
const NOTES_NAME: &str = "notes";

/// Different notes that are kept. A run has a handful.
const MAX_NOTES: usize = 64;

const SET_THE_OPTIONS: &str = "The application can turn profiling on itself, with \
    m_ProfilingOptions.m_EnableProfiling and m_TimelineEnabled";

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Turn profiling on in an unchanged application, and keep it from running out of buffers
    #[arg(long, requires = "command")]
    preload: bool,
    /// Keep --preload's library here. Whoever can write in or above DIR can run code as you
    #[arg(long, value_name = "DIR", requires = "preload")]
    preload_dir: Option<PathBuf>,
    /// Also try --preload on an untested release that has all the functions; it may crash
    #[arg(long, requires = "preload")]
    any_release: bool,
}

pub struct Preload {
    folder: TempDir,
    /// The object appends a line for each note. Our lock on the file tells it that we still run.
    notes_file: BufReader<File>,
    /// Each is a word and its detail.
    notes: BTreeSet<(String, String)>,
    any_release: bool,
}

impl Preload {
    /// `None` if it was not asked for.
    pub fn new(arguments: &Arguments) -> Result<Option<Self>> {
        let create = || -> Result<Self> {
            let folder = private_folder::create(arguments.preload_dir.as_deref())?;
            let notes_file = create_file(&folder.path().join(NOTES_NAME), 0o600)?;
            // Where there are no locks, the object cannot take one either.
            _ = notes_file.try_lock();
            create_file(&folder.path().join(OBJECT_NAME), 0o400)?.write_all(OBJECT)?;
            folder.path().parent().into_iter().for_each(remove_folders_of_killed_runs);
            let (notes_file, any_release) = (BufReader::new(notes_file), arguments.any_release);
            Ok(Self { folder, notes_file, notes: BTreeSet::new(), any_release })
        };
        arguments.preload.then(create).transpose().context("cannot prepare --preload")
    }

    /// The variables to set for the application.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let append = |name, ours: OsString| {
            let theirs = env::var_os(name).filter(|theirs| !theirs.is_empty());
            (name, Vec::from_iter(theirs.into_iter().chain([ours])).join(":".as_ref()))
        };
        let always = [
            append("LD_PRELOAD", self.folder.path().join(OBJECT_NAME).into()),
            // AddressSanitizer stops any program with a preloaded library, lest it replace `malloc`.
            append("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
            ("ACCELWIRE_PRELOAD_NOTES", self.folder.path().join(NOTES_NAME).into()),
        ];
        always.into_iter().chain(self.any_release.then(|| ("ACCELWIRE_ANY_RELEASE", "1".into())))
    }

    /// Takes the notes that have come, and prints the warnings among the new ones.
    pub fn read_notes(&mut self) {
        for line in (&mut self.notes_file).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            if let Some((word, detail)) = line.split_once(' ')
                && self.notes.len() < MAX_NOTES
                && self.notes.insert((word.into(), detail.into()))
                && let Some(warning) = warning(word, detail)
            {
                note(format_args!("warning: {warning}"));
            }
        }
    }

    pub fn has_turned_profiling_on(&self) -> bool {
        self.has("configured")
    }

    pub fn why_nothing_connected(&self) -> String {
        if self.has_turned_profiling_on() {
            "--preload turned profiling on, but the runtime did not use our socket: the \
             application asks for Arm NN's file mode (m_FileOnly), is in another network \
             namespace, or --socket is not Arm NN's"
                .into()
        } else if self.has("unknown") || self.has("bound") || self.has("different") {
            format!("--preload cannot work with this Arm NN. {SET_THE_OPTIONS}")
        } else if self.has("known") || self.has("untested") {
            "The application loaded Arm NN and created no runtime".into()
        } else {
            format!(
                "--preload found no libarmnn.so in it: the application does not use Arm NN, has \
                 it linked statically, or was started without our LD_PRELOAD (as by sudo, \
                 `env -i` or a container). {SET_THE_OPTIONS}"
            )
        }
    }

    fn has(&self, wanted: &str) -> bool {
        self.notes.iter().any(|(word, _)| word == wanted)
    }
}

fn warning(word: &str, library: &str) -> Option<String> {
    Some(match word {
        "unknown" => format!(
            "--preload left {library} alone, as it is not Arm NN 20.08 or 23.08. It has the \
             functions that --preload needs, so --any-release may work"
        ),
        "untested" => format!("{library} is a release that --preload was never tested with"),
        "different" => format!(
            "--preload left {library} alone, as it lacks functions of Arm NN 20.08 and 23.08: it \
             is another release, or was built with libc++"
        ),
        "bound" => format!(
            "--preload left {library} alone, as it was linked with -Bsymbolic-functions and its \
             code cannot be patched here: that takes x86-64 or AArch64, and leave to write to code, \
             which SELinux or systemd may deny. Use a build without that flag"
        ),
        "forked" => "a forked child used its parent's runtime, and is not recorded. Create the \
                     runtime after the fork"
            .into(),
        "stalled" => {
            "this command read nothing for 10 s, so the application went on and dropped packets"
                .into()
        }
        _ => return None,
    })
}

fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(mode).open(path)
}

/// A run takes its lock before it writes the object, so a folder with an object and no lock is dead.
fn remove_folders_of_killed_runs(place: &Path) {
    for entry in fs::read_dir(place).into_iter().flatten().flatten() {
        let [object, notes] = [OBJECT_NAME, NOTES_NAME].map(|name| entry.path().join(name));
        if entry.file_name().to_string_lossy().starts_with(private_folder::PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && object.is_file()
            && notes.is_file()
            && File::open(&notes).is_ok_and(|notes| notes.try_lock_shared().is_ok())
        {
            _ = [object, notes].iter().try_for_each(fs::remove_file);
            _ = fs::remove_dir(entry.path());
        }
    }
}
