//! CDI over libfabric: `probe` and `payload` drive the real library, from memory that this program
//! registers itself. An EFA back end has the same shape.
//!
//! ```text
//! cdi_libfabric rx 127.0.0.1:5000 COUNT
//! cdi_libfabric tx 127.0.0.1:5000 COUNT SIZE
//! ```
//!
//! It loads `libfabric.so.1` at run time and uses the `sockets` provider, so the other end may be
//! `accelwire cdi`, or an SDK with the `SOCKET_LIBFABRIC` adapter. That provider busy-waits unless
//! `FI_SOCKETS_PE_WAITTIME=0` is set.

mod abi;
mod fabric;
mod rx;
mod tx;

use std::io::ErrorKind;
use std::net::{SocketAddr, SocketAddrV4, UdpSocket};
use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_os::{Clock, Watch};
use anyhow::{Result, bail};

/// A completion queue has to be looked at, so no sleep is longer than this.
const NAP: Duration = Duration::from_micros(200);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["rx", address, count] => rx::run(address.parse()?, count.parse()?),
        ["tx", address, count, size] => tx::run(address.parse()?, count.parse()?, size.parse()?),
        _ => bail!("usage: cdi_libfabric rx ADDR:PORT COUNT | tx ADDR:PORT COUNT SIZE"),
    }
}

/// The control channel's socket.
struct Control {
    socket: UdpSocket,
    address: SocketAddrV4,
    clock: Clock,
}

impl Control {
    fn bind(mut address: SocketAddrV4) -> Result<Self> {
        let socket = UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        address.set_port(socket.local_addr()?.port());
        Ok(Self { socket, address, clock: Clock::new() })
    }

    fn send(&self, datagram: &[u8], to: Option<SocketAddrV4>) -> Result<usize> {
        Ok(self.socket.send_to(datagram, to.expect("a Write has a destination"))?)
    }

    /// Reads a datagram if one comes soon. After a `busy` turn of the fabric it does not sleep.
    fn receive(
        &self,
        room: Option<&mut [u8]>,
        deadline: Option<Time>,
        busy: bool,
    ) -> Result<Option<(usize, SocketAddrV4)>> {
        if !busy {
            let deadline = accelwire_os::earliest(deadline, self.clock.after(Some(NAP)));
            accelwire_os::poll(
                &mut [Watch::new(self.socket.as_fd(), true, false)],
                &self.clock,
                deadline,
            )?;
        }
        match room.map(|room| self.socket.recv_from(room)) {
            Some(Ok((n, SocketAddr::V4(from)))) => Ok(Some((n, from))),
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(None),
        }
    }
}
