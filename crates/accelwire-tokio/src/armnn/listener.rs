//! The abstract Unix socket to which Arm NN applications connect.

use std::iter;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use accelwire_core::armnn::host::{Config, Host};
use accelwire_socket::armnn as blocking;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime;

use super::{Credentials, Error, Profiler};
use crate::register::register;

/// Where applications connect. Any process in the network namespace can, but only those of this
/// process's user are accepted, unless you [`admit`](Self::admit) others.
///
/// Dropping it does no harm to applications that were refused, or have connected and were never
/// accepted: each is treated as by a dropped [`Profiler`].
#[derive(Debug)]
pub struct Listener {
    socket: AsyncFd<blocking::Listener>,
    runtime: runtime::Handle,
}

impl Listener {
    /// Listens on `name`. Do this before the application starts, because it tries only once.
    pub fn bind(name: &str) -> Result<Self, Error> {
        let socket = register(blocking::Listener::bind(name)?, Interest::READABLE)?;
        Ok(Self { socket, runtime: runtime::Handle::current() })
    }

    /// Accepts the peers for which `rule` is true, as [`blocking::Listener::admit`] does.
    pub fn admit(&mut self, rule: impl Fn(&Credentials) -> bool + Send + Sync + 'static) {
        self.socket.get_mut().admit(rule);
    }

    /// Waits for the next application that is admitted, and profiles it with the default settings.
    /// [`Profiler::credentials`] tells whose it is.
    ///
    /// # Cancel safety
    ///
    /// Safe in `select!`: if the future is dropped, no admitted connection has been taken.
    pub async fn accept(&self) -> Result<Profiler, Error> {
        self.accept_with(Config::default()).await
    }

    /// As [`accept`](Self::accept), with your own settings.
    ///
    /// # Cancel safety
    ///
    /// Safe in `select!`: if the future is dropped, no admitted connection has been taken.
    pub async fn accept_with(&self, config: Config) -> Result<Profiler, Error> {
        loop {
            let mut ready = self.socket.readable().await?;
            match self.try_accept() {
                Err(Error::TimedOut) if self.is_behind() => tokio::task::yield_now().await,
                Err(Error::TimedOut) => ready.clear_ready(),
                accepted => return Profiler::new(accepted?, Host::new(config)),
            }
        }
    }

    fn try_accept(&self) -> Result<UnixStream, Error> {
        self.socket.get_ref().accept(Some(Duration::ZERO))
    }

    /// Whether refusals used up the last try, so that connections may still be waiting.
    fn is_behind(&self) -> bool {
        self.socket.get_ref().next_wake().timeout.is_some()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.admit(|_| true);
        let _entered = self.runtime.enter();
        let refused = self.socket.get_ref().take_refused();
        for socket in iter::from_fn(|| self.try_accept().ok()).chain(refused) {
            if let Err(error) = Profiler::new(socket, Host::new(Config::default())) {
                log::warn!("an Arm NN application that was never accepted is cut off: {error}");
            }
        }
    }
}
