//! Safe wrappers of the sync object calls in `drm/drm.h`. A handle is a sync object's number within
//! one open DRM device.

#![expect(unsafe_code, reason = "ioctls")]

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use crate::ioctl::adopt;

/// The descriptor in [`Handle`] is a sync file, and not the sync object itself.
const SYNC_FILE: u32 = 1;
/// Wait even if no work has been submitted for the point yet.
const WAIT_FOR_SUBMIT: u32 = 2;
/// Wait only until work has been submitted for the point.
pub(super) const WAIT_AVAILABLE: u32 = 4;

/// `drm_syncobj_create` and `drm_syncobj_destroy`, whose second word is 0 here.
type Lifetime = [u32; 2];

#[repr(C)]
#[derive(Default)]
struct Handle {
    handle: u32,
    flags: u32,
    fd: i32,
    pad: u32,
}

#[repr(C)]
#[derive(Default)]
struct TimelineWait {
    handles: u64,
    points: u64,
    timeout_nsec: i64,
    count_handles: u32,
    flags: u32,
    first_signaled: u32,
    pad: u32,
}

#[repr(C)]
struct Array {
    handles: u64,
    count_handles: u32,
    pad: u32,
}

#[repr(C)]
struct TimelineArray {
    handles: u64,
    points: u64,
    count_handles: u32,
    flags: u32,
}

#[repr(C)]
#[derive(Default)]
struct Transfer {
    src_handle: u32,
    dst_handle: u32,
    src_point: u64,
    dst_point: u64,
    flags: u32,
    pad: u32,
}

#[repr(C)]
struct Eventfd {
    handle: u32,
    flags: u32,
    point: u64,
    fd: i32,
    pad: u32,
}

// Newer kernels append fields to two of these, and take a missing field as 0.
const _: () = {
    assert!(size_of::<Handle>() == 16);
    assert!(size_of::<TimelineWait>() == 40);
    assert!(size_of::<Array>() == 16);
    assert!(size_of::<TimelineArray>() == 24);
    assert!(size_of::<Transfer>() == 32);
    assert!(size_of::<Eventfd>() == 24);
};

#[allow(private_interfaces, reason = "the macros make public functions")]
mod raw {
    use super::{Array, Eventfd, Handle, Lifetime, TimelineArray, TimelineWait, Transfer};

    nix::ioctl_readwrite!(create, b'd', 0xbf, Lifetime);
    nix::ioctl_readwrite!(destroy, b'd', 0xc0, Lifetime);
    nix::ioctl_readwrite!(handle_to_fd, b'd', 0xc1, Handle);
    nix::ioctl_readwrite!(fd_to_handle, b'd', 0xc2, Handle);
    nix::ioctl_readwrite!(signal, b'd', 0xc5, Array);
    nix::ioctl_readwrite!(timeline_wait, b'd', 0xca, TimelineWait);
    nix::ioctl_readwrite!(transfer, b'd', 0xcc, Transfer);
    nix::ioctl_readwrite!(timeline_signal, b'd', 0xcd, TimelineArray);
    nix::ioctl_readwrite!(eventfd, b'd', 0xcf, Eventfd);
}

pub(super) fn create(drm: BorrowedFd<'_>) -> nix::Result<u32> {
    let mut data = [0, 0];
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::create(drm.as_raw_fd(), &raw mut data) }.map(|_| data[0])
}

pub(super) fn destroy(drm: BorrowedFd<'_>, handle: u32) -> nix::Result<()> {
    // SAFETY: the kernel writes to the array alone.
    unsafe { raw::destroy(drm.as_raw_fd(), &mut [handle, 0]) }.map(drop)
}

pub(super) fn export(drm: BorrowedFd<'_>, handle: u32) -> nix::Result<OwnedFd> {
    handle_to_fd(drm, Handle { handle, fd: -1, ..Handle::default() })
}

pub(super) fn export_sync_file(drm: BorrowedFd<'_>, handle: u32) -> nix::Result<OwnedFd> {
    handle_to_fd(drm, Handle { handle, flags: SYNC_FILE, fd: -1, pad: 0 })
}

fn handle_to_fd(drm: BorrowedFd<'_>, mut data: Handle) -> nix::Result<OwnedFd> {
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::handle_to_fd(drm.as_raw_fd(), &raw mut data) }?;
    // SAFETY: the call has just opened it.
    unsafe { adopt(data.fd) }
}

pub(super) fn import(drm: BorrowedFd<'_>, fd: BorrowedFd<'_>) -> nix::Result<u32> {
    let mut data = Handle { fd: fd.as_raw_fd(), ..Handle::default() };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::fd_to_handle(drm.as_raw_fd(), &raw mut data) }.map(|_| data.handle)
}

pub(super) fn import_sync_file(
    drm: BorrowedFd<'_>,
    handle: u32,
    fd: BorrowedFd<'_>,
) -> nix::Result<()> {
    let mut data = Handle { handle, flags: SYNC_FILE, fd: fd.as_raw_fd(), pad: 0 };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::fd_to_handle(drm.as_raw_fd(), &raw mut data) }.map(drop)
}

/// `deadline_ns` is a time on `CLOCK_MONOTONIC`.
pub(super) fn wait(
    drm: BorrowedFd<'_>,
    handle: u32,
    point: u64,
    deadline_ns: i64,
) -> nix::Result<()> {
    let mut data = TimelineWait {
        handles: address(&handle),
        points: address(&point),
        timeout_nsec: deadline_ns,
        count_handles: 1,
        flags: WAIT_FOR_SUBMIT,
        ..TimelineWait::default()
    };
    // SAFETY: the kernel reads one handle and one point, and writes to `data` alone.
    unsafe { raw::timeline_wait(drm.as_raw_fd(), &raw mut data) }.map(drop)
}

pub(super) fn signal(drm: BorrowedFd<'_>, handle: u32, point: u64) -> nix::Result<()> {
    let (handles, points) = (address(&handle), address(&point));
    // The timeline call would put point 0 behind the object's fence, instead of in its place.
    if point == 0 {
        let mut data = Array { handles, count_handles: 1, pad: 0 };
        // SAFETY: the kernel reads one handle, and writes to `data` alone.
        return unsafe { raw::signal(drm.as_raw_fd(), &raw mut data) }.map(drop);
    }
    let mut data = TimelineArray { handles, points, count_handles: 1, flags: 0 };
    // SAFETY: the kernel reads one handle and one point, and writes to `data` alone.
    unsafe { raw::timeline_signal(drm.as_raw_fd(), &raw mut data) }.map(drop)
}

/// Copies the fence at one handle and point to another.
pub(super) fn transfer(drm: BorrowedFd<'_>, from: (u32, u64), to: (u32, u64)) -> nix::Result<()> {
    let ((src_handle, src_point), (dst_handle, dst_point)) = (from, to);
    let mut data = Transfer { src_handle, dst_handle, src_point, dst_point, ..Transfer::default() };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::transfer(drm.as_raw_fd(), &raw mut data) }.map(drop)
}

pub(super) fn signal_eventfd_at(
    drm: BorrowedFd<'_>,
    handle: u32,
    point: u64,
    flags: u32,
    eventfd: BorrowedFd<'_>,
) -> nix::Result<()> {
    let mut data = Eventfd { handle, flags, point, fd: eventfd.as_raw_fd(), pad: 0 };
    // SAFETY: the kernel writes to `data` alone.
    unsafe { raw::eventfd(drm.as_raw_fd(), &raw mut data) }.map(drop)
}

fn address<T>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}
