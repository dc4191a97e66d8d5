//! A set of fences that changes while it is waited on, as a compositor's does with every frame.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use accelwire_core::fence::{Readiness, Stats};
use accelwire_os::{Interest, Reactor, Token};
use nix::errno::Errno;

use crate::{AsFence, Error, Fence, all_signalled, inspect};

/// Owns fences under keys of your choice, and gives each back when it has finished, in that order.
///
/// No operation costs more in a larger set. The descriptor that it lends becomes readable when a
/// fence has finished. An event loop then calls [`next_finished`](Self::next_finished) with a zero
/// timeout until it gives `None`.
///
/// ```
/// use accelwire_fence::{Fence, FenceSet};
///
/// let ((slow, _rendering), (fast, rendered)) = (Fence::pair()?, Fence::pair()?);
/// let mut commits = FenceSet::new()?;
/// commits.insert("video", slow)?;
/// commits.insert("cursor", fast)?;
/// rendered.signal()?;
///
/// let done = commits.next_finished(None)?.unwrap();
/// assert!(done.key == "cursor" && done.result.is_ok());
/// commits.remove("video"); // its window has closed
/// assert!(commits.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct FenceSet<K> {
    reactor: Reactor,
    tokens: HashMap<K, Token>,
    entries: HashMap<Token, Entry<K>>,
    /// Those that `epoll` cannot take. They have finished from the start.
    unwatched: BTreeSet<Token>,
    inserted: u64,
    stats: Stats,
}

/// A fence that has finished and left its [`FenceSet`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished<K> {
    /// The key that it was inserted with.
    pub key: K,
    /// The fence.
    pub fence: Fence,
    /// `Ok` if it signalled. An error calls it fence 0, since the key names it.
    pub result: Result<(), Error>,
}

#[derive(Debug)]
struct Entry<K> {
    key: K,
    fence: Fence,
    /// `epoll` takes a descriptor once, so a clone of a fence in the set is watched by a duplicate.
    duplicate: Option<OwnedFd>,
}

impl<K: Clone + Eq + Hash> FenceSet<K> {
    /// An empty set, which takes three descriptors.
    pub fn new() -> io::Result<Self> {
        let (tokens, entries, unwatched, stats) = Default::default();
        Ok(Self { reactor: Reactor::new()?, tokens, entries, unwatched, inserted: 0, stats })
    }

    /// Adds a fence, and gives back the one that had this key. After an error the set is unchanged.
    ///
    /// A descriptor that is no fence finishes at once, with [`Error::NotAFence`].
    pub fn insert(&mut self, key: K, fence: impl Into<Fence>) -> io::Result<Option<Fence>> {
        let (fence, token) = (fence.into(), Token(self.inserted));
        let mut duplicate = None;
        let watch = |fd: BorrowedFd<'_>| self.reactor.add(fd, token, Interest::READ);
        match fence.as_fence().map(|fd| (fd, watch(fd))) {
            Some((_, Ok(()))) => {}
            Some((fd, Err(error))) if error.kind() == ErrorKind::AlreadyExists => {
                watch(duplicate.insert(fd.try_clone_to_owned()?).as_fd())?;
            }
            Some((_, Err(error))) if !is_unpollable(&error) => return Err(error),
            _ => {
                self.unwatched.insert(token);
                self.reactor.wake();
            }
        }
        self.inserted += 1;
        self.entries.insert(token, Entry { key: key.clone(), fence, duplicate });
        let replaced = self.tokens.insert(key, token);
        Ok(replaced.and_then(|token| self.take(token)).map(|entry| entry.fence))
    }

    /// Takes a fence out, finished or not.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<Fence>
    where
        K: Borrow<Q>,
    {
        let token = self.tokens.remove(key)?;
        self.take(token).map(|entry| entry.fence)
    }

    /// Waits for a fence to finish, and takes it out. `None` if `timeout` passes, or the set is
    /// empty. A zero timeout never sleeps.
    pub fn next_finished(&mut self, timeout: Option<Duration>) -> io::Result<Option<Finished<K>>> {
        let clock = *self.reactor.clock();
        let give_up = clock.after(timeout);
        loop {
            if let Some(finished) = self.take_finished() {
                return Ok(Some(finished));
            }
            // Even an empty set looks once, which clears what the lent descriptor has signalled.
            let until = if self.is_empty() { Some(clock.now()) } else { give_up };
            if !self.reactor.wait(until)? && until.is_some_and(|until| until <= clock.now()) {
                return Ok(None);
            }
        }
    }

    /// The fence that has this key.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&Fence>
    where
        K: Borrow<Q>,
    {
        Some(&self.entries.get(self.tokens.get(key)?)?.fence)
    }

    /// How many fences it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many fences it has given back as finished, and how.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    fn take_finished(&mut self) -> Option<Finished<K>> {
        let (Entry { key, fence, .. }, readiness) = loop {
            let (token, readiness) = match self.unwatched.first() {
                Some(&token) => (token, None),
                None => self.reactor.next_ready().map(|r| (r.token(), Some(r.revents())))?,
            };
            // It may have been removed since the reactor saw it.
            if let Some(entry) = self.take(token) {
                break (entry, readiness);
            }
        };
        self.tokens.remove(&key);
        let result = match readiness.map(Readiness).zip(fence.as_fence()) {
            Some((seen, fd)) => {
                inspect::result(fd, false, seen | inspect::kind_of_readable(fd, seen))
            }
            None => all_signalled(&[&fence]).map(drop),
        };
        self.stats.signalled += u64::from(result.is_ok());
        self.stats.unsuccessful += u64::from(result.is_err());
        Some(Finished { key, fence, result })
    }

    fn take(&mut self, token: Token) -> Option<Entry<K>> {
        let entry = self.entries.remove(&token)?;
        let watched = entry.duplicate.as_ref().map(AsFd::as_fd).or(entry.fence.as_fence());
        if !self.unwatched.remove(&token)
            && let Some(Err(error)) = watched.map(|fd| self.reactor.remove(fd))
        {
            log::warn!("cannot stop watching a fence: {error}");
        }
        Some(entry)
    }
}

fn is_unpollable(error: &io::Error) -> bool {
    [Errno::EPERM, Errno::EBADF].map(|errno| Some(errno as i32)).contains(&error.raw_os_error())
}

impl<K> AsFd for FenceSet<K> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reactor.as_fd()
    }
}

impl<K> AsRawFd for FenceSet<K> {
    fn as_raw_fd(&self) -> RawFd {
        self.reactor.as_raw_fd()
    }
}
