//! A producer thread fills frames, and each goes out over CDI once its fence has signalled.
//!
//! `cargo run --example frames_over_cdi [ADDR:PORT]`. Without an address it starts a receiver of
//! its own. The producer gives up halfway through one frame, which must never be sent.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{env, io, mem, thread};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Metadata;
use accelwire_fence::{AsFence, Error, Fence, wait_any};
use accelwire_socket::cdi::{Receiver, Transmitter};
use anyhow::Result;

const FRAMES: u8 = 6;
const SPOILED_FRAME: u8 = 3;
const FRAME_SIZE: usize = 640 * 360 * 2;
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(30));

/// Handed over before it is drawn, as a GPU's frames are. Only `drawn` says when it is whole.
struct Frame {
    number: u8,
    pixels: Arc<Mutex<Vec<u8>>>,
    drawn: Fence,
}

fn main() -> Result<()> {
    if let Some(address) = env::args().nth(1) {
        return transmit(address.parse()?);
    }
    let receiver = Receiver::bind(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), Config::default())?;
    let address = receiver.local_addr();
    let receiving = thread::spawn(|| receive(receiver));
    transmit(address)?;
    receiving.join().expect("the receiver does not panic")
}

fn transmit(address: SocketAddrV4) -> Result<()> {
    let mut transmitter = Transmitter::new(address, Config::default())?;
    transmitter.wait_connected(TIMEOUT)?;
    let (queue, frames) = mpsc::sync_channel(2);
    let producer = thread::spawn(move || produce(&queue));

    for Frame { number, pixels, drawn } in frames {
        if !wait_until_drawn(&drawn, &mut transmitter)? {
            println!("frame {number}: abandoned, so not sent");
            continue;
        }
        let pixels = mem::take(&mut *pixels.lock().expect("the producer does not panic"));
        transmitter.send(Metadata { user_data: number.into(), ..Metadata::default() }, pixels)?;
        println!("frame {number}: signalled, so sent");
    }
    transmitter.close()?;
    Ok(producer.join().expect("the producer does not panic")?)
}

/// Gives `false` if the frame never will be. Earlier frames and pings go out meanwhile, because
/// the transmitter's descriptor is readable when it has work, and so can be waited on as a fence.
fn wait_until_drawn(drawn: &Fence, transmitter: &mut Transmitter) -> Result<bool> {
    loop {
        while let Some(event) = transmitter.next_event(Some(Duration::ZERO))? {
            if let Event::Sent { result, .. } = event {
                result?;
            }
        }
        match wait_any(&[drawn.as_fence(), Some(transmitter.as_fd())], TIMEOUT) {
            Ok(0) => return Ok(true),
            Ok(_) => {}
            Err(Error::Abandoned { .. } | Error::Failed { .. }) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
}

fn produce(queue: &mpsc::SyncSender<Frame>) -> io::Result<()> {
    for number in 1..=FRAMES {
        let (drawn, producer) = Fence::pair()?;
        let pixels = Arc::new(Mutex::new(vec![0; FRAME_SIZE]));
        if queue.send(Frame { number, pixels: pixels.clone(), drawn }).is_err() {
            break;
        }
        let draw = |part: std::ops::Range<usize>| {
            thread::sleep(Duration::from_millis(8));
            pixels.lock().expect("the transmitter does not panic")[part].fill(number);
        };
        draw(0..FRAME_SIZE / 2);
        if number != SPOILED_FRAME {
            draw(FRAME_SIZE / 2..FRAME_SIZE);
            producer.signal()?;
        }
    }
    Ok(())
}

fn receive(mut receiver: Receiver) -> Result<()> {
    while let Some(event) = receiver.next_event(TIMEOUT)? {
        let Event::Payload { payload, .. } = event else { continue };
        let number = payload.metadata.user_data;
        let drawn = payload.data.iter().filter(|&&byte| u64::from(byte) == number).count();
        println!("frame {number}: arrived with {drawn} of {FRAME_SIZE} bytes drawn");
        if number == u64::from(FRAMES) {
            break;
        }
    }
    Ok(receiver.close(TIMEOUT)?)
}
