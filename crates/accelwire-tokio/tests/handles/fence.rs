//! A fence, and a set of them, as futures.

use accelwire_tokio::fence::{Error, Fence, FenceSet, wait, wait_all, wait_any};
use futures_util::StreamExt;

use crate::{cancel_after, soon};

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_wait_for_one_fence() {
    let (fence, producer) = Fence::pair().unwrap();
    let tasks = [(); 8].map(|()| tokio::spawn(wait(fence.clone())));
    assert!(cancel_after(3, wait(&fence)).await.is_none());
    producer.signal().unwrap();
    for task in tasks {
        soon(task).await.unwrap().unwrap();
    }
    wait(Fence::NONE).await.unwrap();
}

#[tokio::test]
async fn a_fence_that_cannot_signal_is_an_error() {
    let ((first, _pending), (second, producer)) = (Fence::pair().unwrap(), Fence::pair().unwrap());
    let fences = [first, second];
    let abandon = async { drop(producer) };
    let waits =
        async { tokio::join!(wait(&fences[1]), wait_all(&fences), wait_any(&fences), abandon) };
    let (one, all, any, ()) = soon(waits).await;
    assert!(matches!(one, Err(Error::Abandoned { index: 0, .. })));
    assert!(matches!(all, Err(Error::Abandoned { index: 1, .. })));
    assert!(matches!(any, Err(Error::Abandoned { index: 1, .. })));

    let file = Fence::from(std::os::fd::OwnedFd::from(std::fs::File::open("/dev/null").unwrap()));
    assert!(matches!(wait(file).await, Err(Error::NotAFence { .. })));
}

#[tokio::test]
async fn dropped_waits_lose_no_signal() {
    let (fences, producers): (Vec<_>, Vec<_>) = (0..4).map(|_| Fence::pair().unwrap()).unzip();
    for (polls, producer) in producers.into_iter().enumerate().rev() {
        assert!(cancel_after(polls, wait_all(&fences)).await.is_none());
        let (any, ()) =
            tokio::join!(wait_any(&fences[..=polls]), async { producer.signal().unwrap() });
        assert_eq!(any.unwrap(), polls);
    }
    soon(wait_all(&fences)).await.unwrap();
}

#[tokio::test]
async fn a_set_gives_each_fence_once_however_often_its_future_is_dropped() {
    let mut set = FenceSet::new().unwrap();
    for key in 0..8 {
        let (fence, producer) = Fence::pair().unwrap();
        set.insert(key, fence).unwrap();
        let signal = async { producer.signal().unwrap() };
        let (first_try, ()) = tokio::join!(cancel_after(key % 4, set.next_finished()), signal);
        let finished = match first_try {
            Some(finished) => finished.unwrap().unwrap(),
            None => soon(set.next()).await.unwrap().unwrap(),
        };
        assert!(finished.key == key && finished.result.is_ok());
        assert!(set.next().await.is_none());
    }
    set.insert(9, Fence::NONE).unwrap();
    assert_eq!(soon(set.next()).await.unwrap().unwrap().key, 9);
}
