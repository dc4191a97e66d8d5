//! Buffers and pending fences from the kernel's virtual GPU.

#![expect(unsafe_code, reason = "ioctls")]

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use accelwire_fence::dma_buf::{self, Access};
use accelwire_fence::{AsFence, Fence};
use nix::libc;

// The numbers are those of x86-64, which the guest is.
const MODE_CREATE_DUMB: u32 = 0xc020_64b2;
const PRIME_HANDLE_TO_FD: u32 = 0xc00c_642d;
const VGEM_FENCE_ATTACH: u32 = 0xc010_6441;
const VGEM_FENCE_SIGNAL: u32 = 0x4008_6442;
const VGEM_FENCE_WRITE: u32 = 1;

pub struct Gpu(File);

pub struct Buffer {
    handle: u32,
    pub dma_buf: OwnedFd,
}

/// Work that writes a buffer of its own. vgem ends it by itself after ten seconds.
pub struct Job<'a> {
    gpu: &'a Gpu,
    id: u32,
    pub buffer: Buffer,
    pub fence: Fence,
}

impl Gpu {
    pub fn open() -> Self {
        Self(File::options().read(true).write(true).open("/dev/dri/card0").unwrap())
    }

    pub fn buffer(&self) -> Buffer {
        let handle = self.call(MODE_CREATE_DUMB, [1, 1, 32, 0, 0, 0, 0, 0])[4];
        let flags = (libc::O_CLOEXEC | libc::O_RDWR).cast_unsigned();
        let fd = self.call(PRIME_HANDLE_TO_FD, [handle, flags, 0])[2];
        // SAFETY: the call has just opened it.
        Buffer { handle, dma_buf: unsafe { OwnedFd::from_raw_fd(fd.cast_signed()) } }
    }

    pub fn job(&self) -> Job<'_> {
        let buffer = self.buffer();
        let id = self.call(VGEM_FENCE_ATTACH, [buffer.handle, VGEM_FENCE_WRITE, 0, 0])[2];
        let fence = dma_buf::export(&buffer.dma_buf, Access::Read).unwrap();
        Job { gpu: self, id, buffer, fence }
    }

    fn call<const N: usize>(&self, request: u32, mut words: [u32; N]) -> [u32; N] {
        assert_eq!(size_of_val(&words), (request >> 16 & 0x3fff) as usize);
        // SAFETY: `words` has the size that the request names, and holds no pointer.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, words.as_mut_ptr()) };
        nix::errno::Errno::result(result).unwrap();
        words
    }
}

impl Job<'_> {
    pub fn signal(&self) {
        self.gpu.call(VGEM_FENCE_SIGNAL, [self.id, 0]);
    }

    pub fn fail(&self, errno: i32) {
        let fd = self.fence.as_fence().unwrap().as_raw_fd();
        fs::write("/sys/module/fail_fence/parameters/fail", format!("{fd} {errno}")).unwrap();
    }
}

impl AsFence for Job<'_> {
    fn as_fence(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.fence.as_fence()
    }
}
