//! Starts the command that `record` was given, and says how it ended.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::Signal::{self, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

use super::preload::Preload;
use crate::output::note;

/// The signals that a program brings on itself.
const CRASHES: [Signal; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

/// A shell reports death by a signal as this plus the signal's number.
const SIGNAL_BASE: i32 = 128;

/// Asks whether a child has ended, without waiting and without clearing it away.
pub const PEEK: WaitPidFlag =
    WaitPidFlag::WEXITED.union(WaitPidFlag::WNOHANG).union(WaitPidFlag::WNOWAIT);

/// The command's process. Those that it leaves behind become our children too.
pub struct Application {
    child: Child,
    status: Option<ExitStatus>,
}

impl Application {
    /// If our standard output `is_taken` by the recording, the application's goes to standard error.
    pub fn start(
        command: &[OsString],
        preload: Option<&Preload>,
        is_taken: bool,
    ) -> Result<Option<Self>> {
        let Some((program, arguments)) = command.split_first() else {
            note("listening; start the application now, and press Ctrl-C to stop");
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments).envs(preload.into_iter().flat_map(Preload::environment));
        if is_taken {
            command.stdout(io::stderr());
        }
        let child =
            command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Some(Self { child, status: None }))
    }

    /// It leaves the process in `/proc`, so that a connection of its can still be known as ours.
    pub fn has_ended(&self) -> bool {
        self.status.is_some() || waitid(Id::Pid(self.pid()), PEEK) != Ok(WaitStatus::StillAlive)
    }

    /// Clears away the orphans that have ended, and the command if it [has](Self::has_ended).
    pub fn reap(&mut self, has_ended: bool) -> io::Result<Option<ExitStatus>> {
        if has_ended && self.status.is_none() {
            self.status = Some(self.child.wait()?);
        }
        while let Some(pid) = waitid(Id::All, PEEK).ok().and_then(|status| status.pid())
            && (pid != self.pid() || self.status.is_some())
        {
            waitpid(pid, None)?;
        }
        Ok(self.status)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|n| SIGNAL_BASE + n)).map_or(1, |code| code as u8)
}

/// What follows "the application", for one that has failed.
pub fn describe_end(status: ExitStatus) -> String {
    match (status.code(), signal(status)) {
        (None, Some(signal)) if CRASHES.contains(&signal) => format!("crashed ({signal})"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => format!("was killed by {status}"),
        (Some(code), Some(signal)) if CRASHES.contains(&signal) => {
            format!("exited with status {code}, which from a shell means it crashed ({signal})")
        }
        (Some(code), _) => format!("exited with status {code}"),
    }
}

/// Whether it ended as one does that gets an exception. One that is not caught aborts at once, and
/// may leave no sign in the stream.
pub fn may_have_thrown(status: ExitStatus, stream_suggests_it: bool) -> bool {
    signal(status).map_or(stream_suggests_it, |signal| signal == SIGABRT)
}

/// The signal that ended it, or that ended the program of which it is the shell.
fn signal(status: ExitStatus) -> Option<Signal> {
    Signal::try_from(i32::from(exit_code(status)) - SIGNAL_BASE).ok()
}
