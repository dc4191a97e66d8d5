//! Finds the job's launcher and its real ranks in `/proc`, to learn which Open MPI they are of.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, iter, process, thread};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::library::SONAME;

/// The programs that start ranks: `mpirun` and its daemon on other hosts, in 4.1 and in 5.0.
const LAUNCHERS: [&str; 5] = ["orterun", "orted", "mpirun", "prte", "prted"];

/// The parent of a Slurm step's tasks on one host.
const STEP_DAEMON: &str = "slurmstepd";

/// Our ranks hold a file of this name open, by which they know each other before `PMIx_Init`.
const MARK: &str = "accelwire-rank";

/// The pause between two looks at the other tasks is at first this, and then an eighth of the wait.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process(u32);

impl Process {
    /// The nearest of our ancestors that is `mpirun` or its daemon. A script or a debugger may lie
    /// between.
    pub(crate) fn launcher() -> Option<Self> {
        let is_launcher = |program: PathBuf| LAUNCHERS.iter().any(|name| program.ends_with(name));
        Self::ancestors().find(|process| process.program().is_some_and(is_launcher))
    }

    /// A real rank among the tasks of our Slurm step on this host.
    ///
    /// It waits until one is in `MPI_Init` or all have turned out to be ours, which joining would
    /// wait for anyway. But a rank that is linked statically never shows, so it stops at `limit`.
    pub(crate) fn real_task(limit: Duration) -> Option<Self> {
        static OUR_MARK: LazyLock<Option<OwnedFd>> =
            LazyLock::new(|| memfd_create(MARK, MFdFlags::MFD_CLOEXEC).ok());
        LazyLock::force(&OUR_MARK);
        let is_daemon = |process: &Self| process.status("Name:").as_deref() == Some(STEP_DAEMON);
        let (daemon, start) = (Self::ancestors().find(is_daemon)?, Instant::now());
        loop {
            let mut others = daemon.families_of_children();
            others.retain(|family| !family.iter().any(|process| process.is_ours()));
            let mut real = others.iter().flatten().filter(|each| each.mpi_library().is_some());
            if others.is_empty() || start.elapsed() >= limit {
                return real.next().copied();
            }
            if let Some(&found) = real.find(|each| each.has_loaded_pmix()) {
                return Some(found);
            }
            thread::sleep(SHORTEST_PAUSE.max(start.elapsed() / 8));
        }
    }

    pub(crate) fn program(self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    pub(crate) fn mpi_library(self) -> Option<PathBuf> {
        self.library("libmpi.so")
    }

    pub(crate) fn pmix_library(self) -> Option<PathBuf> {
        self.library(SONAME)
    }

    /// 4.1 may have a PMIx of its own inside a component.
    fn has_loaded_pmix(self) -> bool {
        self.pmix_library().or_else(|| self.library("mca_pmix_pmix3x.so")).is_some()
    }

    /// The file that it has mapped whose name starts with `name`.
    fn library(self, name: &str) -> Option<PathBuf> {
        let maps = fs::read(self.file("maps")).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        let fits = |path: &&str| path.rsplit('/').next().is_some_and(|end| end.starts_with(name));
        paths.find(fits).map(PathBuf::from)
    }

    fn is_ours(self) -> bool {
        let files = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        let mark = PathBuf::from(format!("/memfd:{MARK} (deleted)"));
        self.0 == process::id()
            || files.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path == mark)
    }

    /// Each child, with all its descendants.
    fn families_of_children(self) -> Vec<Vec<Self>> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self);
        let mut children = HashMap::<_, Vec<_>>::new();
        all.for_each(|process| children.entry(process.parent()).or_default().push(process));
        let tasks = children.remove(&Some(self)).unwrap_or_default();
        let family = |task| {
            let (mut family, mut visited) = (vec![task], 0);
            while let Some(&parent) = family.get(visited) {
                family.extend(children.remove(&Some(parent)).unwrap_or_default());
                visited += 1;
            }
            family
        };
        tasks.into_iter().map(family).collect()
    }

    fn ancestors() -> impl Iterator<Item = Self> {
        iter::successors(Self(process::id()).parent(), |process| process.parent())
    }

    fn parent(self) -> Option<Self> {
        self.status("PPid:")?.parse().ok().map(Self)
    }

    fn status(self, field: &str) -> Option<String> {
        let status = fs::read(self.file("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().into()))
    }

    fn file(self, name: &str) -> PathBuf {
        Path::new("/proc").join(self.0.to_string()).join(name)
    }
}
