//! The application's end of an Arm NN connection.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use accelwire_core::armnn::device::{Device, Event, Stats};
use accelwire_socket::armnn as blocking;

use super::Error;
use crate::background::{
    Adapter, EVENTS_PER_TURN, Events, Handle, Turn, Waiter, Waiters, event_stream,
};
use crate::linger::Linger;

/// No readiness tells when a full backlog has room, so a connect is tried again this often.
const CONNECT_INTERVAL: Duration = Duration::from_millis(10);

/// Reports to a profiler, as an Arm NN application does. The profiler's requests are answered
/// whatever you await.
///
/// When the last clone is dropped, what is queued is still sent, for up to 30 s, and the log says
/// what could not be.
#[derive(Clone, Debug)]
pub struct Reporter {
    handle: Handle<Connection>,
    stream: Waiter<Connection>,
}

#[derive(Debug)]
struct Connection {
    reporter: blocking::Reporter,
    events: Events<Event, Error>,
    linger: Linger,
}

impl Reporter {
    /// Connects to the profiler that listens on `name`. It waits only while that one's backlog is
    /// full.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, no connection has been made.
    pub async fn connect(name: &str, device: Device) -> Result<Self, Error> {
        loop {
            if let Some(socket) = blocking::try_connect(name)? {
                return Self::new(socket, device);
            }
            tokio::time::sleep(CONNECT_INTERVAL).await;
        }
    }

    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, device: Device) -> Result<Self, Error> {
        let (reporter, events) = (blocking::Reporter::new(socket, device), Events::new(256 << 10));
        let handle = Handle::spawn(Connection { reporter, events, linger: Linger::default() })?;
        Ok(Self { stream: handle.waiter(()), handle })
    }

    /// Waits for an event. `None` means that the connection has ended. You need not take
    /// these: some thousands are kept, and later ones only counted.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Option<Event>, Error> {
        self.handle.until((), |c| c.events.take()).await?.transpose()
    }

    /// Gives the machine reports, such as [`Device::report_inference`]. They leave together when
    /// you next await. `report` must not use this reporter.
    pub fn with_machine<T>(&self, report: impl FnOnce(&mut Device) -> T) -> T {
        self.handle.command(|c| report(c.reporter.machine_mut()))
    }

    /// Waits until every report so far is in the socket. Without it, a slow profiler makes the
    /// machine drop reports at `max_queued_bytes`.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, the reports still leave.
    pub async fn flush(&self) -> Result<(), Error> {
        let is_flushed = |c: &mut Connection| match c.reporter.stats().dropped_unsent_bytes {
            0 => (!c.reporter.next_wake().writable).then_some(Ok(())),
            _ => Some(Err(Error::Closed)),
        };
        self.handle.until((), is_flushed).await?
    }

    /// Sends what is queued, ends the stream and discards the events. It gives `Ok` only if every
    /// report that the profiler had asked for has been written.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, the close goes on, and it can be awaited again.
    pub async fn close(&self) -> Result<(), Error> {
        self.with_machine(Device::shutdown);
        let end = |c: &mut Connection| {
            c.events.clear();
            // Once it has closed, each call gives how.
            c.reporter.is_closed().then(|| c.reporter.close(Some(Duration::ZERO)))
        };
        self.handle.until((), end).await?
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        self.handle.access(|c| c.reporter.stats())
    }
}

event_stream!(Reporter, Event, Error, |c| c.events.take());

impl Adapter for Connection {
    type Topic = ();

    fn turn(&mut self, waiters: &mut Waiters<()>) -> Turn {
        waiters.wake(());
        for _ in 0..EVENTS_PER_TURN {
            let next = self.reporter.next_event(Some(Duration::ZERO)).transpose();
            let is_idle = next.is_none();
            match next {
                Some(Err(error)) if self.linger.has_started() => log::warn!("Arm NN: {error}"),
                Some(Err(error)) => self.events.push(Err(error), 0),
                event => event.into_iter().for_each(|event| self.events.push_or_drop(event)),
            }
            if self.reporter.is_closed() {
                self.events.end();
                return Turn::Done;
            } else if is_idle {
                let turn =
                    self.linger.limit(self.reporter.next_wake(), || "the profiler does not read");
                if let Turn::Done = turn {
                    self.reporter.machine_mut().abort();
                }
                return turn;
            }
        }
        Turn::Again
    }

    fn release(&mut self) {
        self.linger.start();
        self.reporter.machine_mut().shutdown();
    }

    fn finish(&mut self) {
        if let Err(error) = self.reporter.close(Some(accelwire_os::LINGER)) {
            log::warn!("the runtime ended before the last Arm NN reports had left: {error}");
            self.reporter.machine_mut().abort();
        }
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.reporter.as_raw_fd()
    }
}
