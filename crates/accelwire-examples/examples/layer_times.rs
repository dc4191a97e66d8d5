//! The README's second program: it waits for one Arm NN application, and prints the time of each layer.
//!
//! `cargo run --example layer_times [SOCKET_NAME]`

use accelwire_core::Time;
use accelwire_core::armnn::host::{Event, Host, Step};
use accelwire_core::armnn::timeline::Timeline;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args().nth(1).unwrap_or("gatord_namespace".into());
    let address = SocketAddr::from_abstract_name(format!("{name:\0<107}"))?;
    let listener = UnixListener::bind_addr(&address)?;
    println!("start the application now");
    let (mut socket, _) = listener.accept()?;

    let mut host = Host::new(Default::default());
    let mut timeline = Timeline::new(RandomState::new().hash_one(0), Default::default());
    loop {
        // This loop has no clock, so no timer ever fires.
        match host.poll(Time(0)) {
            Step::Event(Event::Timeline { packet, .. }) => {
                for workload in timeline.push(packet.records()).flat_map(|run| run.workloads) {
                    println!("{:?} took {:?} ns", workload.layer, workload.duration_ns);
                }
            }
            Step::Event(_) => {}
            Step::Write => {
                let n = socket.write(host.write_buf())?;
                host.write_done(n);
            }
            Step::Wait(_deadline) => {
                let n = socket.read(host.read_buf().expect("a waiting host reads"))?;
                host.read_done(n);
            }
            Step::Close(result) => return Ok(result?),
        }
    }
}
