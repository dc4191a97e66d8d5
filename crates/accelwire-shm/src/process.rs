//! The process of another rank: whether it has ended, and copies to and from its memory.
//!
//! A published pid may be of another pid namespace, and name a stranger here. So it is used only
//! once the process has shown that it is that rank. We never ask Yama to let others in.

use std::fs;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use accelwire_core::ompi::wire::shm::Key;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

#[derive(Debug, Default)]
pub(crate) struct Process {
    /// It is readable once the process has ended. Our own has none.
    pub pidfd: Option<OwnedFd>,
    /// `None` if we cannot copy.
    pid: Option<Pid>,
}

impl Process {
    /// This process, which keeps `token` at `address`.
    pub(crate) fn ours(token: u64, address: u64) -> Self {
        Self { pidfd: None, pid: Some(Pid::this()).filter(|&pid| holds(pid, token, address)) }
    }

    pub(crate) fn find(key: &Key) -> Self {
        let pid = Pid::from_raw(key.pid.cast_signed());
        if pid == Pid::this() {
            return key.extension.map_or(Self::default(), |e| Self::ours(e.token, e.token_address));
        }
        let Some(pidfd) = pidfd_open(pid) else { return Self::default() };
        if key.extension.is_some_and(|ours| holds(pid, ours.token, ours.token_address)) {
            return Self { pidfd: Some(pidfd), pid: Some(pid) };
        }
        // Every rank maps every segment, so this shows only that it is a rank of this host. But a
        // pid from another namespace would be that by chance alone.
        let name = key.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let has_segment = |listing: Vec<u8>| {
            String::from_utf8_lossy(&listing).contains(&*String::from_utf8_lossy(name))
        };
        let is_rank = fs::read(format!("/proc/{pid}/maps")).is_ok_and(has_segment);
        Self { pidfd: is_rank.then_some(pidfd), pid: None }
    }

    pub(crate) fn is_reachable(&self) -> bool {
        self.pid.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.pidfd.as_ref().is_some_and(|pidfd| {
            let watch = PollFd::new(pidfd.as_fd(), PollFlags::POLLIN);
            nix::poll::poll(&mut [watch], PollTimeout::ZERO) == Ok(1)
        })
    }

    /// Once it has ended, its pid may be a stranger's.
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.pid.is_some_and(|pid| read(pid, address, into)) && !self.has_ended()
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> bool {
        let (Some(pid), Ok(base)) = (self.pid, address.try_into()) else { return false };
        let remote = [RemoteIoVec { base, len: bytes.len() }];
        !self.has_ended()
            && process_vm_writev(pid, &[IoSlice::new(bytes)], &remote) == Ok(bytes.len())
    }
}

fn holds(pid: Pid, token: u64, address: u64) -> bool {
    let mut found = [0; 8];
    read(pid, address, &mut found) && found == token.to_ne_bytes()
}

fn read(pid: Pid, address: u64, into: &mut [u8]) -> bool {
    let (Ok(base), len) = (address.try_into(), into.len()) else { return false };
    process_vm_readv(pid, &mut [IoSliceMut::new(into)], &[RemoteIoVec { base, len }]) == Ok(len)
}

/// `None` before Linux 5.3 too.
#[expect(unsafe_code, reason = "neither std nor nix has this call")]
fn pidfd_open(pid: Pid) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) })
}
