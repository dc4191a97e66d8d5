//! DRM sync objects, inside a guest that has `virtio-gpu`. Their pending fences come from `vgem`.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::thread;

use accelwire_fence::syncobj::{Device, SyncObject};
use accelwire_fence::{Error, Fence, FenceSet, all_signalled, wait_all, wait_any};
use accelwire_testkit::process::open_descriptors;
use nix::libc::EIO;

use crate::checks::{BRIEFLY, TIMEOUT};
use crate::vgem::Gpu;

pub fn run() {
    let (gpu, before) = (Gpu::open(), open_descriptors("self"));
    let without = Device::open("/dev/dri/renderD128").unwrap().create();
    assert_eq!(without.unwrap_err().kind(), ErrorKind::Unsupported, "vgem has none");
    its_own_descriptor_is_no_fence();
    waiting_before_the_work_is_submitted(&gpu);
    a_compositors_frames(&gpu);
    to_and_from_sync_files(&gpu);
    point_zero(&gpu);
    assert_eq!(open_descriptors("self"), before);
}

fn virtio_gpu() -> Device {
    Device::open("/dev/dri/renderD129").unwrap()
}

/// One timeline, as a client and a compositor each know it.
fn shared() -> (SyncObject, SyncObject) {
    let client = virtio_gpu().create().unwrap();
    let compositor = virtio_gpu().import(client.export().unwrap()).unwrap();
    (client, compositor)
}

fn has_signalled(fence: &Fence) -> bool {
    all_signalled(&[fence]).unwrap()
}

fn its_own_descriptor_is_no_fence() {
    let fd = virtio_gpu().create().unwrap().export().unwrap();
    assert!(matches!(all_signalled(&[&fd]), Err(Error::NotAFence { index: 0, .. })));
    assert!(matches!(wait_all(&[&fd; 40], TIMEOUT), Err(Error::NotAFence { .. })));
    assert!(matches!(wait_any(&[&fd], TIMEOUT), Err(Error::NotAFence { .. })));
    let mut set = FenceSet::new().unwrap();
    set.insert((), fd).unwrap();
    let finished = set.next_finished(TIMEOUT).unwrap().unwrap();
    assert!(matches!(finished.result, Err(Error::NotAFence { .. })));

    let refusal = virtio_gpu().import(Fence::pair().unwrap().0.as_fd()).unwrap_err();
    assert!(refusal.to_string().contains("not a DRM sync object"));
}

fn waiting_before_the_work_is_submitted(gpu: &Gpu) {
    let ((client, compositor), job) = (shared(), gpu.job());
    let (submitted, finished) = (compositor.submitted(5).unwrap(), compositor.fence(5).unwrap());
    assert!(matches!(compositor.wait(5, BRIEFLY), Err(Error::TimedOut { .. })));
    assert_eq!([&submitted, &finished].map(has_signalled), [false, false]);

    client.set_sync_file(5, &job).unwrap();
    assert!(matches!(compositor.wait(5, BRIEFLY), Err(Error::TimedOut { .. })));
    assert_eq!([&submitted, &finished].map(has_signalled), [true, false]);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(BRIEFLY.unwrap());
            job.signal();
        });
        compositor.wait(5, None).unwrap();
    });
    wait_all(&[finished, compositor.fence(3).unwrap()], TIMEOUT).unwrap();
    assert!(!has_signalled(&compositor.fence(6).unwrap()));
}

fn a_compositors_frames(gpu: &Gpu) {
    let ((client, compositor), mut commits) = (shared(), FenceSet::new().unwrap());
    for acquire in (1..40).step_by(2) {
        let job = gpu.job();
        commits.insert(acquire, compositor.fence(acquire).unwrap()).unwrap();
        client.set_sync_file(acquire, &job).unwrap();
        assert!(commits.next_finished(Some(Default::default())).unwrap().is_none());
        job.signal();
        let commit = commits.next_finished(TIMEOUT).unwrap().unwrap();
        assert_eq!(commit.result.map(|()| commit.key).unwrap(), acquire);
        compositor.signal(acquire + 1).unwrap();
        client.wait(acquire + 1, TIMEOUT).unwrap();
    }
}

fn to_and_from_sync_files(gpu: &Gpu) {
    let ((client, compositor), first, second) = (shared(), gpu.job(), gpu.job());
    assert_eq!(compositor.to_sync_file(1).unwrap_err().kind(), ErrorKind::InvalidInput);
    let refusal = client.set_sync_file(1, Fence::pair().unwrap().0);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::InvalidInput);

    client.set_sync_file(1, &first).unwrap();
    client.set_sync_file(2, &second).unwrap();
    client.set_sync_file(3, Fence::NONE).unwrap();
    let files = [1, 2, 3].map(|point| compositor.to_sync_file(point).unwrap());
    first.signal();
    wait_all(&files[..1], TIMEOUT).unwrap();
    assert_eq!(files.each_ref().map(has_signalled), [true, false, false]);
    second.fail(EIO);
    assert!(matches!(wait_all(&files[1..2], TIMEOUT), Err(Error::Failed { errno: EIO, .. })));
}

fn point_zero(gpu: &Gpu) {
    let ((client, compositor), failing, overtaken) = (shared(), gpu.job(), gpu.job());
    client.set_sync_file(0, &failing).unwrap();
    let file = compositor.to_sync_file(0).unwrap();
    assert!(!has_signalled(&file));
    failing.fail(EIO);
    assert!(matches!(wait_all(&[file], TIMEOUT), Err(Error::Failed { errno: EIO, .. })));
    assert!(matches!(compositor.wait(0, TIMEOUT), Err(Error::Failed { errno: EIO, .. })));

    client.set_sync_file(0, &overtaken).unwrap();
    client.signal(0).unwrap();
    compositor.wait(0, BRIEFLY).unwrap();
    overtaken.signal();
}
