//! Makes up the packets of a TCP connection.

use std::net::SocketAddr;

use accelwire_core::ompi::observer::Side;

use super::{ACK, FIN, Packet, SYN, frames};

/// A made-up TCP connection, which side A dials. Each packet takes a microsecond.
#[derive(Clone, Debug)]
pub struct Conversation {
    /// What has passed so far.
    pub packets: Vec<Packet>,
    /// The time of the last packet.
    pub time: u64,
    /// The most data in one segment.
    pub segment_len: usize,
    ends: [SocketAddr; 2],
    next: [u32; 2],
}

impl Conversation {
    /// TCP's handshake, from `port`. Both sequence numbers are about to wrap.
    pub fn connect(port: u16) -> Self {
        let mut new = Self {
            packets: Vec::new(),
            time: 1_700_000_000_000_000_000,
            segment_len: 65_000,
            ends: [([10, 0, 0, 1], port).into(), ([10, 0, 0, 2], 1024).into()],
            next: [u32::MAX - 40, u32::MAX - 70],
        };
        new.packet(Side::A, SYN, &[]).packet(Side::B, SYN | ACK, &[]).packet(Side::A, ACK, &[]);
        new
    }

    /// A connection from rank 0 to rank 1 of `job`, with both hellos sent.
    pub fn greeted(port: u16, job: u32) -> Self {
        let mut new = Self::connect(port);
        new.send(Side::A, &frames::hello(job, 0)).send(Side::B, &frames::hello(job, 1));
        new
    }

    /// Sends data.
    pub fn send(&mut self, from: Side, bytes: &[u8]) -> &mut Self {
        bytes.chunks(self.segment_len).fold(self, |this, chunk| this.packet(from, ACK, chunk))
    }

    /// Closes both directions.
    pub fn close(&mut self) -> &mut Self {
        self.packet(Side::A, FIN | ACK, &[]).packet(Side::B, FIN | ACK, &[]).packet(
            Side::A,
            ACK,
            &[],
        )
    }

    /// Sends one segment.
    pub fn packet(&mut self, from: Side, flags: u8, payload: &[u8]) -> &mut Self {
        let (from, to) = (from as usize, 1 - from as usize);
        self.time += 1000;
        self.packets.push(Packet {
            time: self.time,
            from: self.ends[from],
            to: self.ends[to],
            sequence: self.next[from],
            acknowledged: if flags & ACK == 0 { 0 } else { self.next[to] },
            flags,
            payload: payload.to_vec(),
        });
        let len = payload.len() as u32 + u32::from(flags & (SYN | FIN) != 0);
        self.next[from] = self.next[from].wrapping_add(len);
        self
    }
}
