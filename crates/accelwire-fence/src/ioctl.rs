//! Safe wrappers of the calls in `linux/sync_file.h` and `linux/dma-buf.h`.
//!
//! Structs are in host byte order. The `DRM_IOCTL_SYNCOBJ_*` calls
//! go through `drm-ffi`.
//!
//! | Call | Request | Size |
//! |---|---|---|
//! | `SYNC_IOC_MERGE` | `_IOWR('>', 3)` | 48 |
//! | `SYNC_IOC_FILE_INFO` | `_IOWR('>', 4)` | 56, and 80 for each member |
//! | `SYNC_IOC_SET_DEADLINE` | `_IOW('>', 5)` | 16 |
//! | `DMA_BUF_IOCTL_EXPORT_SYNC_FILE` | `_IOWR('b', 2)` | 8 |
//! | `DMA_BUF_IOCTL_IMPORT_SYNC_FILE` | `_IOW('b', 3)` | 8 |
//!
//! - A status is 0 for pending, 1 for signalled, or a negative errno. Times are `CLOCK_MONOTONIC`,
//!   which `sync_file::now` reads.
//! - A sync file that failed polls just like one that succeeded, and the file's own status can read 1
//!   although a member failed. So the status check is two calls: one for the count, one for the members.
//! - A sync file never shows `POLLOUT`, `POLLHUP` or `POLLRDNORM`. A descriptor that does, such as an
//!   eventfd, a pipe or a pidfd, needs no check. Any other costs one refused call, unless it is `Plain`.
//!   Where that call is denied, as by Android's SELinux, the name in `/proc/self/fd` tells the kind.
//! - A file that cannot be polled shows `POLLIN`, `POLLOUT` and `POLLRDNORM` at once. So can a socket;
//!   `fstat`, and whether `epoll` takes the file, tell them apart.
//! - The kernel's merge leaves out finished members, errors included. `merge` checks its inputs
//!   afterwards and returns such an error. Of several fences on one timeline only the latest is kept.

#![expect(unsafe_code, reason = "ioctls")]

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

/// Text that ends at its first zero byte.
pub(crate) type Name = [u8; 32];

/// All that the kernel says about a sync file.
pub(crate) struct FileInfo {
    pub(crate) name: Name,
    short_status: i32,
    pub(crate) members: Vec<SyncFenceInfo>,
}

#[repr(C)]
#[derive(Clone, Default)]
pub(crate) struct SyncFenceInfo {
    pub(crate) obj_name: Name,
    pub(crate) driver_name: Name,
    pub(crate) status: i32,
    flags: u32,
    pub(crate) timestamp_ns: u64,
}

#[repr(C)]
#[derive(Default)]
struct SyncFileInfo {
    name: Name,
    status: i32,
    flags: u32,
    num_fences: u32,
    pad: u32,
    sync_fence_info: u64,
}

#[repr(C)]
#[derive(Default)]
struct SyncMergeData {
    name: Name,
    fd2: i32,
    fence: i32,
    flags: u32,
    pad: u32,
}

#[repr(C)]
struct SyncSetDeadline {
    deadline_ns: u64,
    pad: u64,
}

#[repr(C)]
struct DmaBufSyncFile {
    flags: u32,
    fd: i32,
}

// Each size is part of a request's number, and the same on every target.
const _: () = {
    assert!(size_of::<SyncFenceInfo>() == 80);
    assert!(size_of::<SyncFileInfo>() == 56);
    assert!(size_of::<SyncMergeData>() == 48);
    assert!(size_of::<SyncSetDeadline>() == 16);
    assert!(size_of::<DmaBufSyncFile>() == 8);
};

#[allow(private_interfaces, reason = "the macros make public functions")]
mod raw {
    use super::{DmaBufSyncFile, SyncFileInfo, SyncMergeData, SyncSetDeadline};

    nix::ioctl_readwrite!(merge, b'>', 3, SyncMergeData);
    nix::ioctl_readwrite!(file_info, b'>', 4, SyncFileInfo);
    nix::ioctl_write_ptr!(set_deadline, b'>', 5, SyncSetDeadline);
    nix::ioctl_readwrite!(export_sync_file, b'b', 2, DmaBufSyncFile);
    nix::ioctl_write_ptr!(import_sync_file, b'b', 3, DmaBufSyncFile);
    nix::ioctl_readwrite!(syncobj_fd_to_handle, b'd', 0xc2, drm_ffi::drm_syncobj_handle);
}

impl FileInfo {
    /// Each member's status, then the file's own if that is an error.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = i32> {
        let own = Some(self.short_status).filter(|&status| status < 0);
        self.members.iter().map(|member| member.status).chain(own)
    }
}

/// Some files refuse a foreign request with another errno than `ENOTTY`. A sync file gives none of
/// these to a well-formed request that it knows.
pub(crate) fn is_unknown_request(errno: Errno) -> bool {
    matches!(errno, Errno::ENOTTY | Errno::EINVAL | Errno::ENOSYS | Errno::EOPNOTSUPP)
}

/// SELinux and seccomp deny an ioctl before the file sees it, so the errno says nothing about the
/// kind of file. procfs does: a sync file is `anon_inode:sync_file`, or on old Android `sync_fence`.
pub(crate) fn is_denied_to_other_file(errno: Errno, fd: BorrowedFd<'_>) -> bool {
    matches!(errno, Errno::EACCES | Errno::EPERM)
        && fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
            .is_ok_and(|kind| !kind.to_string_lossy().starts_with("anon_inode:sync_f"))
}

/// `None` for a descriptor that is no sync file.
pub(crate) fn file_info(fd: BorrowedFd<'_>) -> nix::Result<Option<FileInfo>> {
    let mut short = SyncFileInfo::default();
    // SAFETY: with `num_fences` 0, the kernel writes to `short` alone.
    match unsafe { raw::file_info(fd.as_raw_fd(), &raw mut short) } {
        Err(errno) if is_unknown_request(errno) || is_denied_to_other_file(errno, fd) => {
            return Ok(None);
        }
        // A sync file has at least one member, so this driver ignored the request.
        Ok(_) if short.num_fences == 0 => return Ok(None),
        result => result?,
    };
    let mut members = vec![SyncFenceInfo::default(); short.num_fences as usize];
    let mut full = SyncFileInfo {
        num_fences: short.num_fences,
        sync_fence_info: members.as_mut_ptr().expose_provenance() as u64,
        ..SyncFileInfo::default()
    };
    // SAFETY: the kernel writes to `full`, and to at most `num_fences` entries of `members`.
    unsafe { raw::file_info(fd.as_raw_fd(), &raw mut full) }?;
    members.truncate(full.num_fences as usize);
    Ok(Some(FileInfo { name: full.name, short_status: short.status, members }))
}

pub(crate) fn merge(name: Name, a: BorrowedFd<'_>, b: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    let mut data = SyncMergeData { name, fd2: b.as_raw_fd(), fence: -1, ..Default::default() };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::merge(a.as_raw_fd(), &raw mut data) }?;
    // SAFETY: the call has just opened it.
    unsafe { adopt(data.fence) }
}

pub(crate) fn set_deadline(fd: BorrowedFd<'_>, deadline_ns: u64) -> nix::Result<()> {
    let data = SyncSetDeadline { deadline_ns, pad: 0 };
    // SAFETY: the kernel only reads `data`.
    unsafe { raw::set_deadline(fd.as_raw_fd(), &raw const data) }.map(drop)
}

pub(crate) fn export(dma_buf: BorrowedFd<'_>, flags: u32) -> nix::Result<OwnedFd> {
    let mut data = DmaBufSyncFile { flags, fd: -1 };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::export_sync_file(dma_buf.as_raw_fd(), &raw mut data) }?;
    // SAFETY: the call has just opened it.
    unsafe { adopt(data.fd) }
}

pub(crate) fn import(dma_buf: BorrowedFd<'_>, flags: u32, fd: BorrowedFd<'_>) -> nix::Result<()> {
    let data = DmaBufSyncFile { flags, fd: fd.as_raw_fd() };
    // SAFETY: the kernel only reads `data`.
    unsafe { raw::import_sync_file(dma_buf.as_raw_fd(), &raw const data) }.map(drop)
}

/// # Safety
///
/// `fd` is a new descriptor, or still -1 because a driver took the request without knowing it.
unsafe fn adopt(fd: i32) -> nix::Result<OwnedFd> {
    if fd < 0 {
        return Err(Errno::ENOTTY);
    }
    // SAFETY: it is open and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A new descriptor for a DRM sync object, or for its fence as a sync file.
pub(crate) fn export_sync_object(
    gpu: BorrowedFd<'_>,
    handle: u32,
    as_sync_file: bool,
) -> std::io::Result<OwnedFd> {
    let exported = drm_ffi::syncobj::handle_to_fd(gpu, handle, as_sync_file)?;
    // SAFETY: the call has just opened it.
    Ok(unsafe { adopt(exported.fd) }?)
}

/// Puts a sync file's fence into a DRM sync object. `drm-ffi`'s form of this call cannot name one.
pub(crate) fn set_sync_object(
    gpu: BorrowedFd<'_>,
    handle: u32,
    sync_file: BorrowedFd<'_>,
) -> std::io::Result<()> {
    let (flags, fd) =
        (drm_ffi::DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE, sync_file.as_raw_fd());
    let mut data = drm_ffi::drm_syncobj_handle { handle, flags, fd, ..Default::default() };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::syncobj_fd_to_handle(gpu.as_raw_fd(), &raw mut data) }?;
    Ok(())
}
