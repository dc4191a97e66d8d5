//! Who holds which descriptor, and what the sync-file calls make of other kinds.

#![expect(unsafe_code, reason = "raw descriptors and a signal's default action")]

use std::io::ErrorKind;
use std::os::fd::{AsRawFd, IntoRawFd};

use accelwire_fence::dma_buf::{self, Access};
use accelwire_fence::{
    AsFence, Completions, Error, Fence, Producer, all_signalled, sync_file, wait_all, wait_any,
};
use accelwire_testkit::process::open_descriptors;
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::{BRIEFLY, SIZES, alone, eventfd, limit_descriptors, pairs};

#[test]
fn the_types_can_cross_threads() {
    fn check<T: Send + Sync + std::fmt::Debug>() {}
    check::<(Fence, Producer, Error, Completions<'_, Fence>)>();
}

#[test]
fn a_descriptor_goes_in_and_comes_out_unchanged() {
    let number = eventfd(1).into_raw_fd();
    // SAFETY: `into_raw_fd` gave it up.
    let fence = unsafe { Fence::from_raw(number) }.unwrap();
    let duplicate = fence.clone().into_fd().unwrap().unwrap();
    assert_ne!(duplicate.as_raw_fd(), number);
    assert!(all_signalled(&[duplicate]).unwrap());
    assert_eq!(fence.into_fd().unwrap().unwrap().as_raw_fd(), number);
    assert!(Fence::default().into_fd().unwrap().is_none());
}

#[test]
fn signalling_a_fence_that_nobody_holds_raises_no_sigpipe() {
    alone(|| {
        // SAFETY: the default action runs no code of ours.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        let (fence, producer) = Fence::pair().unwrap();
        drop(fence.into_fd());
        producer.signal().unwrap();
    });
}

#[test]
fn sync_file_calls_tell_other_descriptors_apart() {
    let (plain, deadline) = (eventfd(1), sync_file::now());
    for fence in [Some(&plain), None] {
        assert_eq!(sync_file::info(fence).unwrap(), None);
        assert!(!sync_file::set_deadline(fence, deadline).unwrap());
    }
    let verdict = sync_file::merge("", &[None, Some(&plain)]);
    assert!(matches!(verdict, Err(Error::NotSyncFile { index: 1, .. })));
    assert!(sync_file::merge("", &[Fence::NONE]).unwrap().as_fence().is_none());

    assert_eq!(dma_buf::export(&plain, Access::Read).unwrap_err().kind(), ErrorKind::Unsupported);
    let refusal = dma_buf::import(&plain, Access::Write, &plain).unwrap_err();
    assert!(refusal.to_string().contains("not a dma-buf"), "{refusal}");
}

#[test]
fn no_path_leaks_a_descriptor() {
    fn try_everything(fences: &[Fence]) {
        _ = all_signalled(fences);
        _ = wait_all(fences, BRIEFLY);
        _ = wait_any(fences, BRIEFLY);
        _ = Completions::new(fences).map(|mut completions| completions.wait(BRIEFLY));
        _ = sync_file::merge("leak", fences);
        _ = dma_buf::export(fences[0].as_fence().unwrap(), Access::Read);
        _ = fences[0].clone().into_fd();
    }
    alone(|| {
        let before = open_descriptors("self");
        for count in SIZES {
            let (fences, mut producers) = pairs(count);
            try_everything(&fences);
            drop(producers.pop());
            try_everything(&fences);
            producers.into_iter().for_each(|producer| producer.signal().unwrap());
            try_everything(&fences);
            try_everything(&fences[..count - 1]);
            assert_eq!(open_descriptors("self"), before + count);
        }

        limit_descriptors(64);
        let (fences, producers): (Vec<_>, Vec<_>) = (0..).map_while(|_| Fence::pair().ok()).unzip();
        let spare = fences[0].clone().into_fd();
        assert!(matches!(Completions::new(&fences), Err(Error::Io { .. })));
        try_everything(&fences);
        drop((fences, producers, spare));
        assert_eq!(open_descriptors("self"), before);
    });
}
