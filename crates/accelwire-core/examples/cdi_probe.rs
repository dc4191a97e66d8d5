//! The CDI probe alone: both control machines on a virtual clock, over a network that loses a few
//! datagrams, with a make-believe fabric. It prints what is said and each change of state.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::probe::{Config, Event, Receiver, Step, Transmitter};
use accelwire_core::cdi::wire::{Datagram, Gid, PROBE_COUNT};

/// Which datagrams the network loses, counting from 1.
const LOST: [u32; 3] = [1, 5, 8];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (tx_address, rx_address) = ("10.0.0.1:40000".parse()?, "10.0.0.2:5000".parse()?);
    let mut tx = Transmitter::new(tx_address, rx_address, Config::default());
    let mut rx = Receiver::new(rx_address, Config::default());
    let mut network = Network::default();
    let (mut rx_link, mut states) = (None, None);

    while !tx.state().is_up() {
        let mut deadlines = Vec::new();
        match tx.poll(network.now) {
            Step::Event(event) => network.show("tx", &event),
            Step::Write => {
                let n = tx.write_buf().len();
                if network.carry("tx", tx.write_buf(), rx.read_buf())? {
                    rx.read_done(n, tx_address);
                }
                tx.write_done(n);
            }
            Step::Open { link, .. } => tx.opened(link, Gid([1; 32])),
            Step::SendProbes(link) => {
                // A real fabric would carry the messages, and each end would count them.
                rx.probes_received(rx_link.ok_or("the receiver opens first")?, PROBE_COUNT.into());
                tx.probes_completed(link, PROBE_COUNT.into());
            }
            Step::Close(link) => tx.closed(link),
            Step::Wait(deadline) => deadlines.push(deadline),
        }
        match rx.poll(network.now) {
            Step::Event(event) => network.show("rx", &event),
            Step::Write => {
                let n = rx.write_buf().len();
                if network.carry("rx", rx.write_buf(), tx.read_buf())? {
                    tx.read_done(n, rx_address);
                }
                rx.write_done(n);
            }
            Step::Open { link, .. } => rx.opened(*rx_link.insert(link), Gid([2; 32])),
            Step::SendProbes(_) => unreachable!("only a transmitter probes"),
            Step::Close(link) => rx.closed(link),
            Step::Wait(deadline) => deadlines.push(deadline),
        }
        let present = (tx.state(), rx.state(tx_address));
        if states.replace(present) != Some(present) {
            println!("{:12}tx is {}, rx is {}", "", present.0, present.1);
        }
        // Time passes only when both ends wait.
        if let [tx_deadline, rx_deadline] = deadlines[..] {
            network.now =
                tx_deadline.into_iter().chain(rx_deadline).min().ok_or("no timer runs")?;
        }
    }
    println!("connected after {:?}, with {} retries", network.elapsed(), tx.stats().retries);
    Ok(())
}

#[derive(Default)]
struct Network {
    now: Time,
    datagrams: u32,
}

impl Network {
    /// Copies a datagram to its reader, unless it is lost.
    fn carry(
        &mut self,
        from: &str,
        bytes: &[u8],
        room: Option<&mut [u8]>,
    ) -> Result<bool, Box<dyn std::error::Error>> {
        self.datagrams += 1;
        let room = room.filter(|_| !LOST.contains(&self.datagrams));
        let fate = if room.is_some() { "" } else { ": lost" };
        println!("{:>6.1?} {from} {:?}{fate}", self.elapsed(), Datagram::decode(bytes)?.body);
        Ok(room.map(|room| room[..bytes.len()].copy_from_slice(bytes)).is_some())
    }

    fn show(&self, side: &str, event: &Event) {
        println!("{:>6.1?} {side} {event:?}", self.elapsed());
    }

    fn elapsed(&self) -> Duration {
        self.now.since(Time(0))
    }
}
