//! The Open MPI receive path alone, under a transport, a memory and a matcher of our own.
//!
//! The transport is two byte queues that deliver 20 bytes at a time. The memory is one array, in
//! which tag `n` has slot `n`. A sender in the 2005 dialect stripes a message over both links.

use std::collections::VecDeque;

use accelwire_core::ompi::reassembly::{Config, Connection, Error, Event, Reassembler, Token};
use accelwire_core::ompi::wire::ptl::{First, Header};
use accelwire_core::ompi::wire::{ByteOrder, Handle};
use accelwire_core::ompi::{Context, Dialect, Rank, Tag};

const ORDER: ByteOrder = ByteOrder::Big;
const MESSAGE: &[u8] = b"fragments arrive in any order, and this end does not fit";
const FIRST_LEN: usize = 10;
const SLOT_LEN: usize = 29;

fn main() -> Result<(), Error> {
    let mut reassembler = Reassembler::new(Dialect::Ptl(ORDER), Config::default());
    let mut connections = [Connection::new(), Connection::new()];
    let mut links = [first_fragment(), VecDeque::new()];
    let mut memory = [[0; SLOT_LEN]; 4];

    while links.iter().any(|link| !link.is_empty()) {
        for (number, connection) in connections.iter_mut().enumerate() {
            let link = &mut links[number];
            let piece: Vec<u8> = link.drain(..link.len().min(20)).collect();
            let mut input = &piece[..];
            while let Some(event) = reassembler.read(connection, &mut input)? {
                print!("link {number}: ");
                match event {
                    Event::Arrived { arrival, .. } => {
                        let slot = arrival.envelope().tag.0 as u64;
                        println!(
                            "a message of {} bytes goes to slot {slot}",
                            arrival.message_len()
                        );
                        reassembler.place(connection, Token(slot), SLOT_LEN as u64);
                    }
                    Event::AckDue { ack, .. } => {
                        println!("an ack is due");
                        let mut bytes = Vec::new();
                        ack.encode(&mut bytes);
                        send_the_rest(&bytes, &mut links)?;
                    }
                    Event::Data { token, offset, bytes, .. } => {
                        println!("{} bytes at offset {offset}", bytes.len());
                        let slot = &mut memory[token.0 as usize];
                        slot[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                    }
                    Event::Discarded { len, .. } => println!("{len} bytes discarded"),
                    Event::Complete { token, .. } => {
                        println!("complete: \"{}\"", memory[token.0 as usize].escape_ascii());
                    }
                    other => println!("{other:?}"),
                }
            }
        }
    }
    assert_eq!(memory[2], MESSAGE[..SLOT_LEN]);
    Ok(())
}

fn first_fragment() -> VecDeque<u8> {
    let first = First {
        ack_wanted: true,
        context: Context::WORLD,
        source: Rank(1),
        destination: Rank(0),
        tag: Tag(2),
        message_len: MESSAGE.len() as u64,
        sequence: 0,
        payload_len: FIRST_LEN as u64,
        send: Handle(1),
    };
    frame(Header::Match(first), &MESSAGE[..FIRST_LEN]).into()
}

/// The sender's answer to our ack. The end of the message takes the idle link, and comes first.
fn send_the_rest(ack: &[u8], links: &mut [VecDeque<u8>; 2]) -> Result<(), Error> {
    let Some(Header::Ack(reply)) = Header::decode(ack, ORDER)? else { panic!("it is an ack") };
    for (link, range) in links.iter_mut().zip([FIRST_LEN..20, 20..MESSAGE.len()]) {
        let (offset, payload_len) = (range.start as u64, range.len() as u64);
        let header = Header::Frag { payload_len, offset, send: reply.send, receive: reply.receive };
        link.extend(frame(header, &MESSAGE[range]));
    }
    Ok(())
}

fn frame(header: Header, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    header.encode(ORDER, &mut bytes);
    [&bytes, payload].concat()
}
