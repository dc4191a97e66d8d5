//! The host's end of one Arm NN connection.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::mpsc;
use std::time::Duration;

use accelwire_core::armnn::host::{Event, Host, Stats};
use accelwire_socket::armnn as blocking;

use super::{Credentials, Error};
use crate::background::{
    Adapter, EVENTS_PER_TURN, Events, Handle, Turn, Waiter, Waiters, event_stream,
};

/// How much may wait to be taken, by default.
const MAX_BYTES: usize = 64 << 20;

/// Profiles one application, which is read promptly whatever you await.
///
/// Arm NN can abort if its profiler closes first. So when the last clone is dropped, profiling is
/// turned off, and the socket stays open until the application closes it. The end of this process
/// still closes it: to avoid that, await [`close`](Self::close).
#[derive(Clone, Debug)]
pub struct Profiler {
    handle: Handle<Connection>,
    stream: Waiter<Connection>,
}

#[derive(Debug)]
struct Connection {
    profiler: blocking::Profiler,
    events: Events<Event, Error>,
    /// The stream so far, until an event is taken: the task may read before `copy_to` is called.
    start: Option<mpsc::Receiver<Vec<u8>>>,
    is_paused: bool,
    /// Nobody will take another event.
    is_released: bool,
}

impl Profiler {
    /// Takes a connected stream socket, in either blocking mode.
    pub fn new(socket: impl Into<OwnedFd>, host: Host) -> Result<Self, Error> {
        let (mut profiler, events) =
            (blocking::Profiler::new(socket, host), Events::new(MAX_BYTES));
        let (sender, start) = mpsc::channel();
        profiler.copy_to(KeepStart { sender, room: 2 * MAX_BYTES });
        let connection = Connection {
            profiler,
            events,
            start: Some(start),
            is_paused: false,
            is_released: false,
        };
        let handle = Handle::spawn(connection)?;
        Ok(Self { stream: handle.waiter(()), handle })
    }

    /// Waits for an event. `None` means that the application has closed.
    ///
    /// # Cancel safety
    ///
    /// Safe: if the future is dropped, no event has been taken.
    pub async fn next_event(&self) -> Result<Option<Event>, Error> {
        self.handle.until((), Connection::take).await?.transpose()
    }

    /// Gives the machine commands, such as [`Host::select`]. `command` must not use this profiler.
    pub fn with_machine<T>(&self, command: impl FnOnce(&mut Host) -> T) -> T {
        self.handle.command(|c| command(c.profiler.machine_mut()))
    }

    /// Copies the application's bytes to `writer`, which makes a recording and must not block.
    /// Called before the first event is taken, it also copies all that has been read so far.
    pub fn copy_to(&self, mut writer: impl Write + Send + 'static) {
        self.handle.command(|c| {
            let start = c.start.take().map(|start| Vec::from_iter(start.try_iter()));
            match start.iter().flatten().try_for_each(|bytes| writer.write_all(bytes)) {
                Ok(()) => c.profiler.copy_to(writer),
                Err(error) => c.events.push(Err(error.into()), 0),
            }
        });
    }

    /// How much may wait to be taken; 64 MiB by default. Then reading stops until half of it is
    /// gone, and Arm NN drops what does not fit its socket.
    pub fn set_max_queued_bytes(&self, bytes: usize) {
        self.handle.command(|c| c.events.set_max_bytes(bytes));
    }

    /// Turns profiling off, and discards events until the application closes. To keep them, give
    /// [`Host::shutdown`] instead and go on with [`next_event`](Self::next_event).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, profiling stays off, and the events discarded so far are gone.
    pub async fn close(&self) -> Result<(), Error> {
        self.with_machine(Host::shutdown);
        while self.next_event().await?.is_some() {}
        Ok(())
    }

    /// Who the application is, by the kernel's word.
    pub fn credentials(&self) -> Result<Credentials, Error> {
        self.handle.access(|c| Credentials::of(&c.profiler))
    }

    /// What has passed so far.
    pub fn stats(&self) -> Stats {
        self.handle.access(|c| c.profiler.stats())
    }
}

event_stream!(Profiler, Event, Error, Connection::take);

/// Keeps what is written to it for as long as somebody may want it.
struct KeepStart {
    sender: mpsc::Sender<Vec<u8>>,
    /// Reading pauses long before this is used up, unless the stream gives no events.
    room: usize,
}

impl Write for KeepStart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.saturating_sub(size_of::<Vec<u8>>() + bytes.len());
        if self.room > 0 && self.sender.send(bytes.into()).is_err() {
            self.room = 0;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Connection {
    fn take(&mut self) -> Option<Option<Result<Event, Error>>> {
        self.events.take().inspect(|_| self.start = None)
    }

    fn read_events(&mut self) -> Turn {
        for _ in 0..EVENTS_PER_TURN {
            if self.events.is_full() {
                // Commands must still leave.
                if let Err(error) = self.profiler.flush() {
                    self.events.push(Err(error), 0);
                }
                self.is_paused = true;
                return Turn::Paused;
            }
            let bytes_before = self.profiler.stats().bytes;
            let next = self.profiler.next_event(Some(Duration::ZERO)).transpose();
            let is_idle = next.is_none();
            if let Some(event) = next.filter(|_| !self.is_released) {
                self.events.push(event, (self.profiler.stats().bytes - bytes_before) as usize);
            }
            if self.profiler.is_closed() {
                self.events.end();
                return Turn::Done;
            } else if is_idle {
                return Turn::Wait(self.profiler.next_wake());
            }
        }
        Turn::Again
    }
}

impl Adapter for Connection {
    type Topic = ();

    fn turn(&mut self, waiters: &mut Waiters<()>) -> Turn {
        self.is_paused = false;
        let turn = self.read_events();
        if self.events.has_news() {
            waiters.wake(());
        }
        turn
    }

    fn is_due(&self) -> bool {
        self.is_paused && !self.events.is_full()
    }

    fn release(&mut self) {
        (self.is_released, self.start) = (true, None);
        self.events.clear();
        self.profiler.machine_mut().shutdown();
    }

    fn finish(&mut self) {
        _ = self.profiler.close(Some(Duration::ZERO));
    }
}

impl AsRawFd for Connection {
    fn as_raw_fd(&self) -> RawFd {
        self.profiler.as_raw_fd()
    }
}
