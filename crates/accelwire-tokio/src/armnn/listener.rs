//! The abstract Unix socket to which Arm NN applications connect.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use accelwire_core::armnn::host::{Config, Host};
use accelwire_socket::armnn as blocking;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime;

use super::{Error, Profiler};
use crate::register::register;

/// Where applications connect. Any process in the network namespace can.
///
/// Dropping it does no harm to applications that have connected and were never accepted: each is
/// treated as by a dropped [`Profiler`].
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

    /// Waits for the next application, and profiles it with the default settings.
    ///
    /// If the future is dropped, no connection has been taken.
    pub async fn accept(&self) -> Result<Profiler, Error> {
        self.accept_with(Config::default()).await
    }

    /// As [`accept`](Self::accept), with your own settings.
    pub async fn accept_with(&self, config: Config) -> Result<Profiler, Error> {
        loop {
            let mut ready = self.socket.readable().await?;
            match self.try_accept() {
                Err(Error::TimedOut) => ready.clear_ready(),
                accepted => return Profiler::new(accepted?, Host::new(config)),
            }
        }
    }

    fn try_accept(&self) -> Result<UnixStream, Error> {
        self.socket.get_ref().accept(Some(Duration::ZERO))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _entered = self.runtime.enter();
        while let Ok(socket) = self.try_accept() {
            if let Err(error) = Profiler::new(socket, Host::new(Config::default())) {
                log::warn!("an Arm NN application that was never accepted is cut off: {error}");
            }
        }
    }
}
