//! CDI over the real libfabric.
//!
//! ```text
//! cdi_libfabric rx 127.0.0.1:5000 COUNT
//! cdi_libfabric tx 127.0.0.1:5000 COUNT SIZE
//! ```
//!
//! It uses the `sockets` provider, so the other end may be `accelwire cdi`, or an SDK with the
//! `SOCKET_LIBFABRIC` adapter.

use std::net::SocketAddrV4;

use accelwire::cdi::{Config, Event, Metadata};
use accelwire_libfabric::Provider;
use anyhow::{Result, bail};

fn main() -> Result<()> {
    env_logger::init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["rx", address, count] => receive(address.parse()?, count.parse()?),
        ["tx", address, count, size] => transmit(address.parse()?, count.parse()?, size.parse()?),
        _ => bail!("usage: cdi_libfabric rx ADDR:PORT COUNT | tx ADDR:PORT COUNT SIZE"),
    }
}

/// Ends when it has had enough payloads and their sender has left.
fn receive(address: SocketAddrV4, count: u64) -> Result<()> {
    let mut receiver = Provider::load("sockets")?.receiver(address, Config::default())?;
    println!("listening on {}", receiver.local_addr());
    let mut received = 0;
    while let Some(event) = receiver.next_event(None)? {
        match event {
            Event::Payload { peer, payload, .. } => {
                let (length, crc32) = (payload.data.len(), crc32fast::hash(&payload.data));
                println!(
                    "payload {}: {length} bytes, crc32 {crc32:08x}",
                    payload.metadata.user_data
                );
                receiver.recycle(peer, payload.data);
                received += 1;
            }
            Event::Down { .. } if received >= count => break,
            event => eprintln!("{event:?}"),
        }
    }
    Ok(())
}

/// Payload `n` has `user_data` `n`, and its byte `i` is `(i + n) mod 251`.
fn transmit(receiver: SocketAddrV4, count: u64, size: usize) -> Result<()> {
    let mut transmitter = Provider::load("sockets")?.transmitter(receiver, Config::default())?;
    let pattern: Vec<u8> = (0..size + 251).map(|i| (i % 251) as u8).collect();
    let mut sent = 0;
    while sent < count {
        transmitter.wait_connected(None)?;
        let metadata = Metadata { user_data: sent, ..Metadata::default() };
        match transmitter.send_slice(metadata, &pattern[(sent % 251) as usize..][..size], None) {
            Ok(()) => sent += 1,
            Err(_) if !transmitter.state().is_up() => eprintln!("connecting again"),
            Err(error) => return Err(error.into()),
        }
    }
    println!("sent {count} payloads");
    Ok(transmitter.close()?)
}
