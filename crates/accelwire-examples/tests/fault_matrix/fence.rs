//! Fences: the peer holds the writing end of a pipe.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use accelwire::fence::{self, Completions, Error, Fence, FenceSet};
use accelwire::tokio::fence as asynchronous;

use crate::cell::{Cell, Outcome, State, no_timer};

pub fn producer(_: &str, path: &str) -> (String, Box<dyn FnMut(State)>) {
    let mut writer = File::options().write(true).open(path).unwrap();
    let step = move |_| {
        thread::sleep(Duration::from_millis(100));
        _ = writer.write_all(&[1]);
    };
    (String::new(), Box::new(step))
}

pub fn wait_all(cell: &mut Cell) -> Result<(), Outcome> {
    let mut fence = start(cell);
    cell.wait(&mut fence, no_timer, |fence, timeout| {
        unless_timed_out(fence::wait_all(&[&*fence], timeout))
    })
}

pub fn completions(cell: &mut Cell) -> Result<(), Outcome> {
    let fences = [start(cell)];
    let first = cell.wait(&mut Completions::new(&fences)?, no_timer, |completions, timeout| {
        unless_timed_out(completions.wait(timeout))
    })?;
    Ok(first.unwrap().result?)
}

pub fn set(cell: &mut Cell) -> Result<(), Outcome> {
    let (fence, mut set) = (start(cell), FenceSet::new()?);
    set.insert((), fence)?;
    let finished = cell.wait(&mut set, no_timer, |set, timeout| Ok(set.next_finished(timeout)?));
    assert_eq!(finished.is_err(), set.remove(&()).is_some());
    Ok(finished?.result?)
}

pub fn tokio_wait(cell: &mut Cell) -> Result<(), Outcome> {
    let fence = start(cell);
    Ok(cell.block_on(asynchronous::wait(fence))??)
}

pub fn tokio_set(cell: &mut Cell) -> Result<(), Outcome> {
    let (fence, mut set) = (start(cell), asynchronous::FenceSet::new()?);
    set.insert((), fence)?;
    let finished = cell.block_on(set.next_finished());
    assert_eq!(finished.is_err(), set.remove(&()).is_some());
    Ok(finished??.unwrap().result?)
}

fn start(cell: &mut Cell) -> Fence {
    let (reader, writer) = std::io::pipe().unwrap();
    cell.start_peer(format!("/proc/{}/fd/{}", std::process::id(), writer.as_raw_fd()));
    drop(writer);
    cell.use_up_descriptors();
    cell.reach(State::Idle);
    OwnedFd::from(reader).into()
}

fn unless_timed_out<T>(result: Result<T, Error>) -> Result<Option<T>, Outcome> {
    match result {
        Err(Error::TimedOut { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Abandoned { .. } => Self::Gone,
            Error::Io { source, .. } => source.into(),
            error => panic!("{error:?}"),
        }
    }
}
