//! A transmitter connects, sends a frame, loses its receiver and finds the new one.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_os::{Clock, Watch};
use accelwire_socket::cdi::{Receiver, Transmitter};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::cdi::pattern;
use crate::output::Output;

/// 1080p in 10-bit 4:2:2.
const FRAME_SIZE: usize = 5_184_000;
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run(output: &mut Output) -> Result<()> {
    let any_port = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);
    let mut receiver = Receiver::bind(any_port, Config::default())?;
    let address = receiver.local_addr();
    let mut transmitter = Transmitter::new(address, Config::default())?;
    deliver(0, &mut transmitter, &mut receiver, output)?;

    drop(receiver);
    let mut receiver = Receiver::bind(address, Config::default())?;
    output.text("the receiver vanishes without a word, and a new one takes its port")?;
    deliver(1, &mut transmitter, &mut receiver, output)?;
    Ok(transmitter.close()?)
}

/// Runs both ends in this one thread until they have connected and frame `n` has crossed.
fn deliver(n: u64, tx: &mut Transmitter, rx: &mut Receiver, output: &mut Output) -> Result<()> {
    let (clock, mut since) = (Clock::new(), Instant::now());
    let deadline = clock.after(Some(PATIENCE));
    let (metadata, frame) = pattern::payload(n, FRAME_SIZE, Vec::new());
    loop {
        while let Some(event) = rx.next_event(Some(Duration::ZERO))? {
            let Event::Payload { payload, .. } = event else { continue };
            ensure!(payload.data == frame, "frame {n} arrived damaged");
            let (length, time) = (payload.data.len(), since.elapsed());
            output.text(format_args!("frame {n}: {length} bytes arrived intact in {time:.1?}"))?;
            output.json(|| json!({ "type": "payload", "user_data": n, "length": length }))?;
        }
        while let Some(event) = tx.next_event(Some(Duration::ZERO))? {
            match event {
                Event::Up { peer, version, .. } => {
                    let time = since.elapsed();
                    output.text(format_args!(
                        "connected to {peer} in {time:.1?}: protocol {version}, 1000 probe messages"
                    ))?;
                    output.json(|| json!({ "type": "connected", "peer": peer.to_string() }))?;
                    let copy = frame.clone();
                    since = Instant::now();
                    tx.send(metadata.clone(), copy)?;
                }
                Event::Down { reason, .. } => {
                    output.text(format_args!("the transmitter notices: {reason}"))?;
                    output
                        .json(|| json!({ "type": "disconnected", "reason": reason.to_string() }))?;
                }
                Event::Sent { result: Ok(()), .. } => return Ok(()),
                _ => {}
            }
        }
        let mut watches = [tx.as_fd(), rx.as_fd()].map(|fd| Watch::new(fd, true, false));
        ensure!(accelwire_os::poll(&mut watches, &clock, deadline)? > 0, "frame {n} never arrived");
    }
}
