//! `--preload`: hands the application the shared object that turns profiling on, and hears from it
//! what it found. Its source is in this crate's `preload` folder.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};

const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/armnn-preload.so"));

/// Different notes that are kept. A run has a handful.
const MAX_NOTES: usize = 64;

pub struct Preload {
    /// The object is a file in memory, so that no folder must be writable or allow execution.
    _object: File,
    /// It names our descriptor and not an inherited one, which a launcher might close.
    path: PathBuf,
    socket: UnixDatagram,
    socket_name: String,
    /// Each is a word and its detail.
    notes: BTreeSet<(String, String)>,
}

impl Preload {
    pub fn new() -> Result<Self> {
        let create = || -> Result<Self> {
            let mut object = File::from(memfd_create("accelwire-preload", MFdFlags::MFD_CLOEXEC)?);
            object.write_all(OBJECT)?;
            // In a PID namespace that shares `/proc`, our own id is not the one that counts there.
            let process = fs::canonicalize("/proc/self").context("/proc must be mounted")?;
            let path = process.join(format!("fd/{}", object.as_raw_fd()));
            let socket_name = format!("accelwire-preload-{:x}", accelwire_os::random_key());
            let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&socket_name)?)?;
            socket.set_nonblocking(true)?;
            Ok(Self { _object: object, path, socket, socket_name, notes: BTreeSet::new() })
        };
        create().context("cannot prepare --preload")
    }

    /// The variables to set for the application.
    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        let append = |name, ours: OsString| {
            let theirs = env::var_os(name).filter(|theirs| !theirs.is_empty());
            (name, Vec::from_iter(theirs.into_iter().chain([ours])).join(":".as_ref()))
        };
        [
            append("LD_PRELOAD", self.path.clone().into()),
            // AddressSanitizer stops any program with a preloaded library, lest it replace `malloc`.
            append("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
            ("ACCELWIRE_PRELOAD_NOTES", self.socket_name.clone().into()),
        ]
    }

    /// Takes the notes that have come. The socket holds few, so call it often.
    pub fn read_notes(&mut self) {
        let mut buffer = [0; 1024];
        for _ in 0..MAX_NOTES {
            let Ok(length) = self.socket.recv(&mut buffer) else { break };
            let text = String::from_utf8_lossy(&buffer[..length]);
            if let Some((word, detail)) =
                text.split_once(' ').filter(|_| self.notes.len() < MAX_NOTES)
            {
                self.notes.insert((word.into(), detail.into()));
            }
        }
    }

    pub fn has_turned_profiling_on(&self) -> bool {
        self.has("configured")
    }

    pub fn why_nothing_connected(&self) -> &'static str {
        if self.has_turned_profiling_on() {
            "--preload turned profiling on, but the runtime did not use our socket: the \
             application asks for Arm NN's file mode (m_FileOnly), or --socket is not Arm NN's"
        } else if self.has("unknown") {
            "--preload does not know this release of Arm NN. The application can turn profiling on \
             itself, with m_ProfilingOptions.m_EnableProfiling and m_TimelineEnabled"
        } else if self.has("known") {
            "The application loaded Arm NN and created no runtime; or that library was linked with \
             -Bsymbolic or libc++, so that --preload cannot reach into it"
        } else {
            "--preload found no libarmnn.so in it: the application does not use Arm NN, has it \
             linked statically, or was started without our LD_PRELOAD or network namespace (as by \
             sudo, `env -i` or a container). With a static link, it must set \
             m_ProfilingOptions.m_EnableProfiling and m_TimelineEnabled itself"
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.notes.iter().filter_map(|(word, detail)| match &**word {
            "unknown" => Some(format!(
                "warning: --preload left {detail} alone, as it is not Arm NN 20.08 or 23.08"
            )),
            "forked" => Some(
                "warning: a forked child used its parent's runtime, and is not recorded. \
                 Create the runtime after the fork"
                    .into(),
            ),
            "stalled" => Some(
                "warning: this command read nothing for 10 s, so the application went on and \
                 dropped packets"
                    .into(),
            ),
            _ => None,
        })
    }

    fn has(&self, wanted: &str) -> bool {
        self.notes.iter().any(|(word, _)| word == wanted)
    }
}
