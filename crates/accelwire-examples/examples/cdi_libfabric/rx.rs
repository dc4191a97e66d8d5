//! The receiver. It ends when it has had enough payloads and their sender has left.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use accelwire_core::Time;
use accelwire_core::cdi::payload::{self, Reassembler};
use accelwire_core::cdi::probe::{Config, Event, Link, Receiver, Step};
use accelwire_core::cdi::wire;
use anyhow::{Result, ensure};

use crate::Control;
use crate::fabric::{self, Fabric};

/// One handshake's fabric endpoint.
struct Session<'library> {
    peer: SocketAddrV4,
    fabric: Fabric<'library>,
    reassembler: Reassembler,
}

pub fn run(address: SocketAddrV4, count: u64) -> Result<()> {
    let library = fabric::load()?;
    let control = Control::bind(address)?;
    let mut probe = Receiver::new(control.address, Config::default());
    let mut sessions = BTreeMap::new();
    let mut received = 0;
    println!("listening on {}", control.address);

    loop {
        let now = control.clock.now();
        match probe.poll(now) {
            Step::Event(Event::Down { .. }) if received >= count => return Ok(()),
            Step::Event(event) => eprintln!("{event:?}"),
            Step::Write => probe.write_done(control.send(probe.write_buf(), probe.write_to())?),
            Step::Open { link, remote } => {
                let mut fabric = Fabric::open(&library, *address.ip(), &[])?;
                fabric.post_receives()?;
                probe.opened(link, fabric.gid()?);
                let reassembler =
                    Reassembler::new(remote.version.layout(), payload::Config::default());
                sessions.insert(link, Session { peer: remote.peer, fabric, reassembler });
            }
            Step::SendProbes(_) => unreachable!("only a transmitter probes"),
            Step::Close(link) => {
                if let Some(mut session) = sessions.remove(&link) {
                    session.reassembler.finish();
                    received += session.print_payloads(now);
                }
                probe.closed(link);
            }
            Step::Wait(deadline) => {
                let mut busy = false;
                for (&link, session) in &mut sessions {
                    match session.work(link, &mut probe) {
                        Ok(worked) => busy |= worked,
                        Err(error) => {
                            eprintln!("{error}");
                            probe.failed(link);
                        }
                    }
                    received += session.print_payloads(now);
                }
                if let Some((n, from)) = control.receive(probe.read_buf(), deadline, busy)? {
                    probe.read_done(n, from);
                }
            }
        }
    }
}

impl Session<'_> {
    /// Takes the messages that have come, and gives whether there were any.
    fn work(&mut self, link: Link, probe: &mut Receiver) -> Result<bool> {
        let mut worked = false;
        while let Some(message) = self.fabric.next_completion()? {
            worked = true;
            if probe.state(self.peer).is_up() {
                probe.data_received(link);
                self.reassembler
                    .push(message)
                    .unwrap_or_else(|error| eprintln!("dropped: {error}"));
            } else {
                ensure!(wire::is_probe(message), "a probe message is damaged");
                probe.probes_received(link, 1);
            }
        }
        self.fabric.post_receives()?;
        Ok(worked)
    }

    fn print_payloads(&mut self, now: Time) -> u64 {
        let mut count = 0;
        while let payload::Step::Event(event) = self.reassembler.poll(now) {
            let payload::Event::Payload { payload, .. } = event else {
                eprintln!("{event:?}");
                continue;
            };
            let (length, crc32) = (payload.data.len(), crc32fast::hash(&payload.data));
            println!("payload {}: {length} bytes, crc32 {crc32:08x}", payload.metadata.user_data);
            self.reassembler.recycle(payload.data);
            count += 1;
        }
        count
    }
}
