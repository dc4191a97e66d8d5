//! The transmitter. Payload `n` has `user_data` `n`, and its byte `i` is `(i + n) mod 251`.

use std::net::{SocketAddrV4, UdpSocket};

use accelwire_core::cdi::payload::{self, Cutter};
use accelwire_core::cdi::probe::{Config, Event, Link, Step, Transmitter};
use accelwire_core::cdi::wire::{self, Layout, Metadata, PROBE_COUNT};
use anyhow::Result;

use crate::Control;
use crate::fabric::{self, Fabric};

const PERIOD: usize = 251;

/// One handshake's fabric endpoint, and how far sending has come on it.
struct Session<'library> {
    link: Link,
    fabric: Fabric<'library>,
    layout: Layout,
    probes: std::ops::Range<u16>,
    payloads: std::ops::Range<u64>,
    cutter: Cutter,
    /// Where the present payload starts in the registered data.
    start: usize,
}

pub fn run(receiver: SocketAddrV4, count: u64, size: usize) -> Result<()> {
    let library = fabric::load()?;
    let control = Control::bind(own_address(receiver)?)?;
    let mut probe = Transmitter::new(control.address, receiver, Config::default());
    // Every payload is a window into this.
    let data: Vec<u8> = (0..size + PERIOD).map(|i| (i % PERIOD) as u8).collect();
    let mut session: Option<Session<'_>> = None;

    loop {
        match probe.poll(control.clock.now()) {
            Step::Event(event) => {
                eprintln!("{event:?}");
                if let (Event::Up { .. }, Some(session)) = (event, &mut session) {
                    session.payloads = 0..count;
                }
            }
            Step::Write => probe.write_done(control.send(probe.write_buf(), probe.write_to())?),
            Step::Open { link, remote } => {
                let mut fabric = Fabric::open(&library, *control.address.ip(), &data)?;
                match fabric.set_peer(&remote.gid) {
                    Ok(()) => probe.opened(link, fabric.gid()?),
                    Err(_) => probe.failed(link),
                }
                let layout = remote.version.layout();
                let cutter = Cutter::new(layout, payload::Config::default());
                session = Some(Session {
                    link,
                    fabric,
                    layout,
                    probes: 0..0,
                    payloads: 0..0,
                    cutter,
                    start: 0,
                });
            }
            Step::SendProbes(_) => {
                session.iter_mut().for_each(|session| session.probes = 0..PROBE_COUNT)
            }
            Step::Close(link) => {
                session = None;
                probe.closed(link);
            }
            // Only a closed transmitter has no timer.
            Step::Wait(None) => return Ok(()),
            Step::Wait(deadline) => {
                let mut busy = false;
                if let Some(session) = &mut session {
                    let is_up = probe.state().is_up();
                    match session.work(size) {
                        Ok(0) if is_up && session.fabric.is_idle() => {
                            println!("sent {count} payloads");
                            probe.close();
                        }
                        Ok(completed) => {
                            probe.probes_completed(session.link, completed);
                            busy = completed > 0;
                        }
                        Err(error) => {
                            eprintln!("{error}");
                            probe.failed(session.link);
                        }
                    }
                }
                if let Some((n, from)) = control.receive(probe.read_buf(), deadline, busy)? {
                    probe.read_done(n, from);
                }
            }
        }
    }
}

impl Session<'_> {
    /// Takes completions, sends as much as there is room for, and gives how many completed.
    fn work(&mut self, size: usize) -> Result<usize> {
        let mut completed = 0;
        while self.fabric.next_completion()?.is_some() {
            completed += 1;
        }
        while self.fabric.has_room() {
            if let Some(index) = self.probes.next() {
                let mut message = Vec::new();
                wire::encode_probe(index, self.layout, &mut message);
                self.fabric.send(&message, 0..0)?;
            } else if let Some((header, range)) = self.cutter.next_packet() {
                self.fabric.send(header, self.start + range.start..self.start + range.end)?;
            } else if let Some(n) = self.payloads.next() {
                self.start = (n % PERIOD as u64) as usize;
                self.cutter.start(Metadata { user_data: n, ..Metadata::default() }, size)?;
            } else {
                break;
            }
        }
        Ok(completed)
    }
}

/// The address from which this host reaches `receiver`, with any port.
fn own_address(receiver: SocketAddrV4) -> Result<SocketAddrV4> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.connect(receiver)?;
    match socket.local_addr()? {
        std::net::SocketAddr::V4(address) => Ok(SocketAddrV4::new(*address.ip(), 0)),
        std::net::SocketAddr::V6(_) => unreachable!("the socket is IPv4"),
    }
}
