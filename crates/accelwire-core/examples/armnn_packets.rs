//! Lists the packets of an Arm NN recording, with nothing but the handshake and the framer.
//!
//! `cargo run --example armnn_packets < crates/accelwire-cli/assets/armnn-basic.bin`

use std::error::Error;
use std::io::{self, Read};

use accelwire_core::armnn::framing::Config;
use accelwire_core::armnn::handshake::Handshake;

fn main() -> Result<(), Box<dyn Error>> {
    let mut input = io::stdin().lock();

    let mut handshake = Handshake::new(Config::default());
    let (metadata, mut framer) = loop {
        let n = input.read(handshake.read_buf().ok_or("the handshake wants no input")?)?;
        handshake.read_done(n);
        if let Some(established) = handshake.try_finish()? {
            break established;
        }
    };
    println!("{:?}, pid {}, {:?}-endian", metadata.process_name, metadata.pid, framer.byte_order());

    loop {
        // The framer already holds whatever came with the metadata.
        while let Some(packet) = framer.next_packet()? {
            println!("{}\t{} bytes", packet.kind, packet.body.len());
        }
        let Some(buffer) = framer.read_buf() else { return Ok(()) };
        let n = input.read(buffer)?;
        framer.read_done(n);
    }
}
