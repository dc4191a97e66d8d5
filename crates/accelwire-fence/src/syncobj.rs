//! DRM sync objects (`drm_syncobj`), which Wayland's explicit sync and Vulkan's timeline semaphores
//! pass between processes.
//!
//! A sync object is a timeline of numbered *points*, each of which is given a fence when its work is
//! submitted. Point 0 is the single fence of an object that is no timeline. The object's own
//! descriptor is no fence: [`Device::import`] it, and wait for a point.
//!
//! ```no_run
//! use accelwire_fence::{FenceSet, syncobj::Device};
//!
//! # let (timeline_fd, acquire_point, release_point) = (std::io::stdin(), 1, 2);
//! let gpu = Device::open("/dev/dri/renderD128")?;
//! let timeline = gpu.import(timeline_fd)?; // from the client
//!
//! let mut commits = FenceSet::new()?;
//! commits.insert("surface 7", timeline.fence(acquire_point)?)?;
//! while let Some(commit) = commits.next_finished(None)? {
//!     println!("{} can be drawn", commit.key);
//!     timeline.signal(release_point)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::fence;
use drm_ffi::syncobj as drm;
use nix::errno::Errno;
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::{AsFence, Error, Fence, ioctl, sync_file};

/// An open DRM device, through which sync objects are used. Any GPU whose driver has timelines will
/// do, whichever made the object. Clones share one descriptor.
#[derive(Clone, Debug)]
pub struct Device(Arc<OwnedFd>);

/// A sync object, as one [`Device`] knows it.
#[derive(Debug)]
#[doc(alias = "drm_syncobj", alias = "timeline")]
pub struct SyncObject {
    device: Device,
    handle: u32,
}

impl Device {
    /// Opens a node such as `/dev/dri/renderD128`. For one that is open already, use `From`.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(OwnedFd::from(File::options().read(true).write(true).open(path)?).into())
    }

    /// Makes a sync object with no points yet.
    #[doc(alias = "drmSyncobjCreate")]
    pub fn create(&self) -> io::Result<SyncObject> {
        let handle = drm::create(self.as_fd(), false).map_err(explain(NO_SYNC_OBJECTS))?.handle;
        Ok(SyncObject { device: self.clone(), handle })
    }

    /// Opens the sync object behind a descriptor, which stays open and may then be closed.
    #[doc(alias = "drmSyncobjFDToHandle")]
    pub fn import(&self, fd: impl AsFd) -> io::Result<SyncObject> {
        let handle = drm::fd_to_handle(self.as_fd(), fd.as_fd(), false)
            .map_err(explain("the descriptor is not a DRM sync object"))?
            .handle;
        Ok(SyncObject { device: self.clone(), handle })
    }
}

impl SyncObject {
    /// A new descriptor for the whole object, to send to another process.
    #[doc(alias = "drmSyncobjHandleToFD")]
    pub fn export(&self) -> io::Result<OwnedFd> {
        ioctl::export_sync_object(self.device.as_fd(), self.handle, false)
    }

    /// A fence that signals when `point` has finished, even if its work has not been submitted yet.
    /// It needs Linux 6.6.
    ///
    /// It is an eventfd, so it cannot show that the work failed, and a driver will not take it. For
    /// either, use [`to_sync_file`](Self::to_sync_file). If the point is never submitted, as when
    /// a client dies, the fence stays pending.
    #[doc(alias = "drmSyncobjEventfd")]
    pub fn fence(&self, point: u64) -> io::Result<Fence> {
        self.eventfd(point, false)
    }

    /// A fence that signals when the work for `point` has been submitted, from when on
    /// [`to_sync_file`](Self::to_sync_file) can give it to a driver. It needs Linux 6.6.
    #[doc(alias = "DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE")]
    pub fn submitted(&self, point: u64) -> io::Result<Fence> {
        self.eventfd(point, true)
    }

    fn eventfd(&self, point: u64, once_submitted: bool) -> io::Result<Fence> {
        let (gpu, eventfd) =
            (self.device.as_fd(), OwnedFd::from(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?));
        match drm::eventfd(gpu, self.handle, point, eventfd.as_fd(), once_submitted) {
            Ok(_) => Ok(eventfd.into()),
            Err(error) if errno(&error) == Errno::EINVAL => Err(io::Error::new(
                ErrorKind::Unsupported,
                "a fence for a point needs Linux 6.6; use wait or to_sync_file",
            )),
            Err(error) => Err(explain(NO_SYNC_OBJECTS)(error)),
        }
    }

    /// Waits until `point` has been submitted and has finished, or until `timeout` has passed.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], or [`Error::Failed`] if the kernel still knows that the work failed. A
    /// timeline forgets the errors of its finished points, so take a
    /// [sync file](Self::to_sync_file) while the work is pending if they matter.
    #[doc(alias = "drmSyncobjTimelineWait", alias = "drmSyncobjWait")]
    pub fn wait(&self, point: u64, timeout: Option<Duration>) -> Result<(), Error> {
        let deadline = sync_file::now() + timeout.unwrap_or(Duration::MAX);
        let deadline = i64::try_from(deadline.0).unwrap_or(i64::MAX);
        let (gpu, all, for_submit, available) = (self.device.as_fd(), false, true, false);
        while let Err(error) =
            drm::timeline_wait(gpu, &[self.handle], &[point], deadline, all, for_submit, available)
        {
            match errno(&error) {
                Errno::EINTR => {}
                Errno::ETIME => return Err(fence::Error::timed_out(0, 1).with_io()),
                _ => return Err(explain(NO_SYNC_OBJECTS)(error).into()),
            }
        }
        match self.to_sync_file(point) {
            Ok(fence) => crate::all_signalled(&[fence]).map(drop),
            // Its owner has reset it since it finished.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Marks `point` as finished. On a timeline, that shows once the points before it have finished.
    #[doc(alias = "drmSyncobjTimelineSignal", alias = "drmSyncobjSignal")]
    pub fn signal(&self, point: u64) -> io::Result<()> {
        let signalled = match point {
            // The timeline call would put point 0 behind the object's fence, instead of in its place.
            0 => drm::signal(self.device.as_fd(), &[self.handle]).map(drop),
            _ => drm::timeline_signal(self.device.as_fd(), &[self.handle], &[point]).map(drop),
        };
        signalled.map_err(explain(NO_SYNC_OBJECTS))
    }

    /// The fence at `point`, as a sync file. It is `InvalidInput` if none has been submitted yet.
    #[doc(alias = "drmSyncobjExportSyncFile")]
    pub fn to_sync_file(&self, point: u64) -> io::Result<Fence> {
        let gpu = self.device.as_fd();
        // Most kernels convert only point 0, so other points pass through a temporary object.
        let temporary = (point != 0).then(|| self.device.create()).transpose()?;
        let exported = match &temporary {
            Some(copy) => drm::transfer(gpu, self.handle, copy.handle, point, 0)
                .and_then(|_| ioctl::export_sync_object(gpu, copy.handle, true)),
            None => ioctl::export_sync_object(gpu, self.handle, true),
        };
        exported.map(Fence::from).map_err(explain("no work has been submitted for this point yet"))
    }

    /// Makes `point` finish when this sync file does. With "no fence", it has finished at once.
    #[doc(alias = "drmSyncobjImportSyncFile")]
    pub fn set_sync_file(&self, point: u64, fence: impl AsFence) -> io::Result<()> {
        let Some(fd) = fence.as_fence() else { return self.signal(point) };
        let gpu = self.device.as_fd();
        let temporary = (point != 0).then(|| self.device.create()).transpose()?;
        let imported = match &temporary {
            Some(copy) => ioctl::set_sync_object(gpu, copy.handle, fd)
                .and_then(|()| drm::transfer(gpu, copy.handle, self.handle, 0, point).map(drop)),
            None => ioctl::set_sync_object(gpu, self.handle, fd),
        };
        imported.map_err(explain("the fence is not a sync file, so a sync object cannot hold it"))
    }
}

impl Drop for SyncObject {
    fn drop(&mut self) {
        if let Err(error) = drm::destroy(self.device.as_fd(), self.handle) {
            log::warn!("cannot release a DRM sync object: {error}");
        }
    }
}

impl From<OwnedFd> for Device {
    fn from(fd: OwnedFd) -> Self {
        Self(Arc::new(fd))
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Device {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

const NO_SYNC_OBJECTS: &str = "the device is no GPU with timeline sync objects; try another node";

/// Puts an errno into words. `invalid` is what `EINVAL` means for the call.
fn explain(invalid: &'static str) -> impl Fn(io::Error) -> io::Error {
    move |error| match errno(&error) {
        Errno::EINVAL => io::Error::new(ErrorKind::InvalidInput, invalid),
        Errno::EOPNOTSUPP | Errno::ENOTTY => {
            io::Error::new(ErrorKind::Unsupported, NO_SYNC_OBJECTS)
        }
        _ => error,
    }
}

fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}
