//! Every protocol, both of its ends, and a fence, on one thread under edge-triggered `mio`.
//!
//! `cargo run --example mio_all`

mod armnn;
mod cdi;
mod fabric;
mod ompi;
mod reactor;

use anyhow::Result;
use mio::net::TcpStream;

use reactor::Reactor;

/// One machine and its sockets.
trait Task {
    /// Follows `poll` until it says `Wait`, then tries each socket once. Says whether it is done.
    fn turn(&mut self, reactor: &mut Reactor) -> Result<bool>;
}

type Pair = [Box<dyn Task>; 2];

fn main() -> Result<()> {
    let reactor = &mut Reactor::new()?;
    let pairs = [
        armnn::start(reactor)?,
        ompi::start(reactor)?,
        cdi::start(reactor)?,
        fabric::start(reactor)?,
    ];
    let mut tasks: Vec<_> = pairs.into_iter().flatten().collect();
    loop {
        let mut all_done = true;
        for task in &mut tasks {
            all_done &= task.turn(reactor)?;
        }
        if all_done {
            return Ok(());
        }
        reactor.sleep()?;
    }
}

fn no_delay(stream: TcpStream) -> std::io::Result<TcpStream> {
    stream.set_nodelay(true).map(|()| stream)
}
