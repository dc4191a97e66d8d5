//! What only a kernel sync file can do: show its members, merge, and take a deadline hint.
//!
//! ```
//! use accelwire_fence::{Fence, sync_file};
//! use std::time::Duration;
//!
//! # let (rendered, decoded) = (Fence::NONE, Fence::NONE);
//! let frame = sync_file::merge("frame 7", &[rendered, decoded])?;
//! sync_file::set_deadline(&frame, sync_file::now() + Duration::from_millis(16))?;
//! accelwire_fence::wait_all(&[&frame], None)?;
//!
//! for member in sync_file::info(&frame)?.iter().flat_map(|info| &info.members) {
//!     println!("{:?} finished at {:?}", member.driver, member.timestamp);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use accelwire_core::Time;
use accelwire_core::fence::{self, State};
use nix::errno::Errno;
use nix::time::ClockId;

use crate::ioctl::{self, Name, SyncFenceInfo};
use crate::{AsFence, Error, Fence};

/// A sync file at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The name given to [`merge`], or one that the kernel made up.
    pub name: String,
    /// Pending while any member is; then failed if any member has.
    pub state: State,
    /// The drivers' fences in it, at least one.
    pub members: Vec<Member>,
}

/// One driver's fence within a sync file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The driver that made it.
    pub driver: String,
    /// The driver's name for the queue of work that it is on.
    pub timeline: String,
    /// Pending, signalled or failed.
    pub state: State,
    /// When it finished, on the clock of [`now`].
    pub timestamp: Option<Time>,
}

/// Reads `CLOCK_MONOTONIC`, the clock of timestamps and deadlines.
pub fn now() -> Time {
    let now = ClockId::CLOCK_MONOTONIC.now().expect("Linux always has a monotonic clock");
    Time(0) + now.into()
}

/// The state and members of a sync file. `None` for any other descriptor, and for no fence.
#[doc(alias = "sync_file_info")]
pub fn info(fence: impl AsFence) -> io::Result<Option<Info>> {
    let Some(fd) = fence.as_fence() else { return Ok(None) };
    Ok(ioctl::file_info(fd)?.map(|info| Info {
        name: text(&info.name),
        state: State::from_statuses(info.statuses()),
        members: info.members.iter().map(member).collect(),
    }))
}

/// Makes one sync file that finishes when all of `fences` have. They stay open.
///
/// "No fence" is skipped, and if nothing else is given the result is [`Fence::NONE`]. The kernel
/// keeps the first 31 bytes of `name`. Of several fences on one timeline it keeps the latest, so
/// wait on the originals if an earlier one's error matters.
///
/// # Errors
///
/// The kernel leaves out members that have finished, and their errors with them. So a fence with a
/// member that has failed by the end of the merge is [`Error::Failed`]. Any other kind of
/// descriptor is [`Error::NotSyncFile`].
#[doc(alias = "sync_merge")]
pub fn merge<F: AsFence>(name: &str, fences: &[F]) -> Result<Fence, Error> {
    let fds: Vec<_> = fences.iter().filter_map(F::as_fence).collect();
    if fds.is_empty() {
        return Ok(Fence::NONE);
    }
    let mut field = Name::default();
    let name = &name[..name.floor_char_boundary(field.len() - 1)];
    field[..name.len()].copy_from_slice(name.as_bytes());

    let merged = merge_halves(field, &fds);
    // Checked afterwards, so that no failure can slip in between the check and the merge.
    for (index, fence) in fences.iter().enumerate() {
        fence.as_fence().map_or(Ok(()), |fd| check_merged(index, fd))?;
    }
    Ok(merged.map_err(io::Error::from)?.into())
}

/// Tells the producer when the fence is wanted, on the clock of [`now`], so that it may speed up.
///
/// Nothing happens when the deadline passes. `false` means that there was nobody to tell: it is no
/// sync file, or Linux is older than 6.8.
pub fn set_deadline(fence: impl AsFence, deadline: Time) -> io::Result<bool> {
    let Some(fd) = fence.as_fence() else { return Ok(false) };
    // The kernel's times are signed, so "never" would wrap into the past.
    match ioctl::set_deadline(fd, deadline.0.min(i64::MAX.cast_unsigned())) {
        Ok(()) => Ok(true),
        Err(errno) if ioctl::is_unknown_request(errno) => Ok(false),
        Err(errno) if ioctl::is_denied_to_other_file(errno, fd) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// The kernel merges two at a time and copies both, so one by one would take quadratic time.
fn merge_halves(name: Name, fds: &[BorrowedFd<'_>]) -> nix::Result<OwnedFd> {
    match *fds {
        [only] => ioctl::merge(name, only, only),
        [a, b] => ioctl::merge(name, a, b),
        _ => {
            let (left, right) = fds.split_at(fds.len() / 2);
            let (left, right) = (merge_halves(name, left)?, merge_halves(name, right)?);
            ioctl::merge(name, left.as_fd(), right.as_fd())
        }
    }
}

fn check_merged(index: usize, fd: BorrowedFd<'_>) -> Result<(), Error> {
    let info = match ioctl::file_info(fd) {
        Ok(Some(info)) => info,
        Ok(None) => return Err(fence::Error::not_sync_file(index).with_io()),
        Err(Errno::EBADF) => return Err(fence::Error::bad_descriptor(index).with_io()),
        Err(errno) => return Err(io::Error::from(errno).into()),
    };
    match State::from_statuses(info.statuses().filter(|&status| status != 0)) {
        State::Failed { errno, .. } => Err(fence::Error::failed(index, errno).with_io()),
        _ => Ok(()),
    }
}

fn member(raw: &SyncFenceInfo) -> Member {
    Member {
        driver: text(&raw.driver_name),
        timeline: text(&raw.obj_name),
        state: State::from_statuses([raw.status]),
        timestamp: (raw.status != 0).then_some(Time(raw.timestamp_ns)),
    }
}

fn text(name: &Name) -> String {
    let length = name.iter().position(|&byte| byte == 0).unwrap_or(name.len());
    String::from_utf8_lossy(&name[..length]).into_owned()
}
