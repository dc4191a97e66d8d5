//! Tells whether a process descends from the command that `record` starts.

use std::{fs, io, iter};

use nix::sys::prctl::set_child_subreaper;
use nix::sys::wait::{Id, waitid};

use super::application::PEEK;

/// Ends a walk that reused ids have made circular.
const MAX_GENERATIONS: usize = 4096;

pub struct Descendants {
    own: Process,
    /// Children of the shell that became this process by `exec`. They are not the command's.
    inherited: Vec<u32>,
}

/// From `/proc/PID/status`.
struct Process {
    parent: u32,
    /// Its id in the PID namespace of `/proc`, and in each one below that.
    ids: Vec<u32>,
}

impl Descendants {
    /// Call it before the command starts. From then on, a process whose parent ends becomes our
    /// child and not init's, so that a daemon is still known.
    pub fn track() -> io::Result<Self> {
        set_child_subreaper(true)?;
        let own = Process::read("self").ok_or(io::ErrorKind::NotFound)?;
        let mut inherited = Vec::new();
        if waitid(Id::All, PEEK).is_ok() {
            inherited.extend(Process::all().filter(|it| it.parent == own.id()).map(|it| it.id()));
        }
        Ok(Self { own, inherited })
    }

    /// `pid` is an id in our own PID namespace. A process that is gone is not included.
    pub fn include(&self, pid: u32) -> bool {
        match self.own.ids.len() - 1 {
            0 => Process::read(pid).is_some_and(|process| self.is_ancestor_of(process)),
            // `/proc` is that of an outer namespace, as after `unshare --pid`.
            level => Process::all()
                .filter(|process| process.ids.get(level) == Some(&pid))
                .any(|process| self.is_ancestor_of(process)),
        }
    }

    fn is_ancestor_of(&self, process: Process) -> bool {
        iter::successors(Some(process), |process| Process::read(process.parent))
            .take(MAX_GENERATIONS)
            .find(|process| process.parent == self.own.id())
            .is_some_and(|child| !self.inherited.contains(&child.id()))
    }
}

impl Process {
    fn read(name: impl std::fmt::Display) -> Option<Self> {
        let status = fs::read(format!("/proc/{name}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let numbers = |field| -> Option<Vec<u32>> {
            let line = status.lines().find_map(|line| line.strip_prefix(field))?;
            let numbers = line.split_whitespace().map(|number| number.parse().ok());
            numbers.collect::<Option<Vec<_>>>().filter(|numbers| !numbers.is_empty())
        };
        Some(Self { parent: numbers("PPid:")?[0], ids: numbers("NSpid:").or(numbers("Pid:"))? })
    }

    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.file_name().to_str()?.parse::<u32>().ok()?))
    }

    fn id(&self) -> u32 {
        self.ids[0]
    }
}
