//! Sync files and other fences as futures.
//!
//! Nothing here spawns a task.
//!
//! ```
//! use accelwire_tokio::fence::{self, Fence};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (rendered, producer) = Fence::pair()?;
//! tokio::spawn(async { producer.signal() });
//! fence::wait(&rendered).await?;
//! # Ok(())
//! # }
//! ```

use std::borrow::Borrow;
use std::future::poll_fn;
use std::hash::Hash;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

pub use accelwire_fence::{AsFence, Error, Fence, Finished, Producer};
use accelwire_fence::{Completion, Completions, all_signalled};
use futures_core::Stream;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Waits for one fence to signal. One that failed or was abandoned is an error.
///
/// # Cancel safety
///
/// Safe: waiting changes no fence.
#[doc(alias = "sync_wait")]
pub async fn wait(fence: impl AsFence) -> Result<(), Error> {
    if all_signalled(&[&fence])? {
        return Ok(());
    }
    let Some(fd) = fence.as_fence() else { return Ok(()) };
    // tokio takes a descriptor once, and other tasks may wait for the same fence.
    let watched = watch(fd.try_clone_to_owned()?)?;
    loop {
        watched.ready(Interest::READABLE | Interest::ERROR).await?.clear_ready();
        if all_signalled(&[&fence])? {
            return Ok(());
        }
    }
}

/// Waits for every fence to signal. The first that fails or is abandoned ends the wait.
///
/// # Cancel safety
///
/// Safe: waiting changes no fence.
pub async fn wait_all<F: AsFence>(fences: &[F]) -> Result<(), Error> {
    if !all_signalled(fences)? {
        let mut completions = watch(Completions::new(fences)?)?;
        while let Some(completion) = next_completion(&mut completions).await? {
            completion.result?;
        }
    }
    Ok(())
}

/// Waits for any fence to signal, and gives its index, as [`accelwire_fence::wait_any`] does.
///
/// # Cancel safety
///
/// Safe: waiting changes no fence.
pub async fn wait_any<F: AsFence>(fences: &[F]) -> Result<usize, Error> {
    match accelwire_fence::wait_any(fences, Some(Duration::ZERO)) {
        Err(Error::TimedOut { .. }) => {}
        result => return result,
    }
    let first = next_completion(&mut watch(Completions::new(fences)?)?).await?;
    let Completion { index, result, .. } = first.ok_or(Error::Empty)?;
    result.map(|()| index)
}

/// Owns fences under keys of your choice, and gives each back when it has finished, in that order.
///
/// As with tokio's `JoinSet`, an empty set gives `None`, and can be filled again.
#[derive(Debug)]
pub struct FenceSet<K>(AsyncFd<accelwire_fence::FenceSet<K>>);

impl<K: Clone + Eq + Hash> FenceSet<K> {
    /// An empty set, which takes three descriptors.
    pub fn new() -> io::Result<Self> {
        watch(accelwire_fence::FenceSet::new()?).map(Self)
    }

    /// Adds a fence, and gives back the one that had this key. After an error the set is unchanged.
    pub fn insert(&mut self, key: K, fence: impl Into<Fence>) -> io::Result<Option<Fence>> {
        self.0.get_mut().insert(key, fence)
    }

    /// Takes a fence out, finished or not.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<Fence>
    where
        K: Borrow<Q>,
    {
        self.0.get_mut().remove(key)
    }

    /// Waits for a fence to finish, and takes it out.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, no fence has been taken.
    pub async fn next_finished(&mut self) -> io::Result<Option<Finished<K>>> {
        poll_fn(|cx| self.poll_finished(cx)).await
    }

    fn poll_finished(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Finished<K>>>> {
        while !self.is_empty() {
            let mut ready = ready!(self.0.poll_read_ready_mut(cx))?;
            match ready.get_inner_mut().next_finished(Some(Duration::ZERO))? {
                None => ready.clear_ready(),
                finished => return Poll::Ready(Ok(finished)),
            }
        }
        Poll::Ready(Ok(None))
    }
}

/// The fences of [`next_finished`](Self::next_finished).
impl<K: Clone + Eq + Hash> Stream for FenceSet<K> {
    type Item = io::Result<Finished<K>>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_finished(cx).map(Result::transpose)
    }
}

/// For `get`, `len`, `is_empty` and `stats`.
impl<K> Deref for FenceSet<K> {
    type Target = accelwire_fence::FenceSet<K>;

    fn deref(&self) -> &Self::Target {
        self.0.get_ref()
    }
}

/// No key is ever pinned.
impl<K> Unpin for FenceSet<K> {}

fn watch<T: AsRawFd>(inner: T) -> io::Result<AsyncFd<T>> {
    crate::register::register(inner, Interest::READABLE)
}

async fn next_completion<F: AsFence>(
    completions: &mut AsyncFd<Completions<'_, F>>,
) -> Result<Option<Completion>, Error> {
    loop {
        match completions.get_mut().wait(Some(Duration::ZERO)) {
            Err(Error::TimedOut { .. }) => completions.readable().await?.clear_ready(),
            result => return result,
        }
    }
}
