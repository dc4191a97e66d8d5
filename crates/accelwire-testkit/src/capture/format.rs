//! Writes packets as pcap or pcapng files.

use std::net::IpAddr;

use super::Packet;

/// A way to write packets into a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Format {
    /// The file format.
    pub container: Container,
    /// The byte order of the file's own fields.
    pub big_endian: bool,
    /// What precedes the IP header.
    pub link_type: LinkType,
    /// How many VLAN tags follow an Ethernet or cooked header.
    pub vlan_tags: usize,
    /// Whether long packets say that their IP length is 0, as offloaded ones may.
    pub zero_ip_length: bool,
    /// The most of a packet that is stored.
    pub snap_len: Option<usize>,
}

/// A file format.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Container {
    /// pcap, in microseconds.
    #[default]
    Pcap,
    /// pcap, in nanoseconds.
    PcapNano,
    /// One pcapng section. Packets take turns on two interfaces: one as the format says, in
    /// microseconds, and one of raw IP, in nanoseconds from an offset.
    PcapNg,
}

/// A `LINKTYPE_` number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LinkType {
    /// The loopback interface of BSD and macOS.
    Null = 0,
    /// Ethernet.
    #[default]
    Ethernet = 1,
    /// No header.
    Raw = 101,
    /// Wi-Fi, which the product does not read.
    Wireless = 105,
    /// What `-i any` gives in older releases of libpcap.
    Cooked = 113,
    /// What it gives in newer ones.
    CookedV2 = 276,
}

const SECOND: u64 = 1_000_000_000;
const OFFSET_SECONDS: u64 = 1_000_000;

impl Format {
    /// A whole file.
    pub fn file<'a>(&self, packets: impl IntoIterator<Item = &'a Packet>) -> Vec<u8> {
        let mut file = self.header();
        packets.into_iter().for_each(|packet| self.record(packet, &mut file));
        file
    }

    /// What precedes the packets.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let magic = match self.container {
            Container::Pcap => 0xa1b2_c3d4,
            Container::PcapNano => 0xa1b2_3c4d,
            Container::PcapNg => {
                let version = self.halves(1, 0);
                self.block(0x0a0d_0d0a, &[0x1a2b_3c4d, version, u32::MAX, u32::MAX], &[], &mut out);
                self.block(1, &[self.halves(self.link_type as u16, 0), 0], &[], &mut out);
                let resolution = if self.big_endian { 9 << 24 } else { 9 };
                let [first, second] = self.long(OFFSET_SECONDS);
                let raw = self.halves(LinkType::Raw as u16, 0);
                let words =
                    [raw, 0, self.halves(9, 1), resolution, self.halves(14, 8), first, second];
                self.block(1, &words, &[], &mut out);
                self.block(0x0bad, &[0], b"a custom block", &mut out);
                return out;
            }
        };
        let snap_len = self.snap_len.unwrap_or(262_144) as u32;
        self.words(&[magic, self.halves(2, 4), 0, 0, snap_len, self.link_type as u32], &mut out);
        out
    }

    /// Appends one packet.
    pub fn record(&self, packet: &Packet, out: &mut Vec<u8>) {
        let second_interface = self.container == Container::PcapNg && packet.time / 1000 % 2 == 1;
        let bytes =
            self.wire(if second_interface { LinkType::Raw } else { self.link_type }, packet);
        let stored = &bytes[..bytes.len().min(self.snap_len.unwrap_or(usize::MAX))];
        let (stored_len, len, time) = (stored.len() as u32, bytes.len() as u32, packet.time);
        if self.container == Container::PcapNg {
            let ticks = if second_interface { time - OFFSET_SECONDS * SECOND } else { time / 1000 };
            let words =
                [second_interface.into(), (ticks >> 32) as u32, ticks as u32, stored_len, len];
            return self.block(6, &words, stored, out);
        }
        let fraction = time % SECOND / if self.container == Container::Pcap { 1000 } else { 1 };
        self.words(&[(time / SECOND) as u32, fraction as u32, stored_len, len], out);
        out.extend_from_slice(stored);
    }

    /// Appends a pcapng block that says how many packets the first interface dropped.
    pub fn statistics(&self, dropped: u64, out: &mut Vec<u8>) {
        let [first, second] = self.long(dropped);
        self.block(5, &[0, 0, 0, self.halves(5, 8), first, second], &[], out);
    }

    /// Appends any pcapng block.
    pub fn block(&self, kind: u32, words: &[u32], data: &[u8], out: &mut Vec<u8>) {
        let padded = data.len().next_multiple_of(4);
        let len = (12 + 4 * words.len() + padded) as u32;
        self.words(&[&[kind, len], words].concat(), out);
        out.extend_from_slice(data);
        out.resize(out.len() + padded - data.len(), 0);
        self.words(&[len], out);
    }

    /// A packet as an interface of `link_type` shows it.
    pub fn wire(&self, link_type: LinkType, packet: &Packet) -> Vec<u8> {
        let ip_type: u16 = if packet.from.is_ipv4() { 0x0800 } else { 0x86dd };
        let mut types = [0x88a8, 0x8100][2 - self.vlan_tags..].to_vec();
        types.push(ip_type);
        let outer = types[0].to_be_bytes();
        let mut out = match link_type {
            LinkType::Null => vec![2, 0, 0, 0],
            LinkType::Raw | LinkType::Wireless => Vec::new(),
            LinkType::Ethernet => [&[0; 12][..], &outer].concat(),
            LinkType::Cooked => [&[0; 14][..], &outer].concat(),
            LinkType::CookedV2 => [&outer[..], &[0; 18]].concat(),
        };
        if out.len() > 4 {
            types[1..].iter().for_each(|inner| out.extend([[0, 7], inner.to_be_bytes()].concat()));
        }
        self.ip(packet, &mut out);
        if link_type == LinkType::Ethernet && out.len() < 60 {
            out.resize(60, 0xee);
        }
        out
    }

    fn ip(&self, packet: &Packet, out: &mut Vec<u8>) {
        let length = |headers: usize| match packet.payload.len() {
            1501.. if self.zero_ip_length => [0; 2],
            len => u16::try_from(headers + len).expect("it fits in a packet").to_be_bytes(),
        };
        match (packet.from.ip(), packet.to.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                out.extend([[0x45, 0], length(40), [0, 0], [0x40, 0], [64, 6], [0, 0]].concat());
                out.extend([from.octets(), to.octets()].concat());
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                out.extend([[0x60, 0], [0, 0], length(20), [6, 64]].concat());
                out.extend([from.octets(), to.octets()].concat());
            }
            _ => panic!("{packet:?} mixes IP versions"),
        }
        out.extend([packet.from.port(), packet.to.port()].map(u16::to_be_bytes).concat());
        out.extend([packet.sequence, packet.acknowledged].map(u32::to_be_bytes).concat());
        out.extend([5 << 4, packet.flags, 0xff, 0xff, 0, 0, 0, 0]);
        out.extend_from_slice(&packet.payload);
    }

    fn words(&self, words: &[u32], out: &mut Vec<u8>) {
        let bytes = if self.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        out.extend(words.iter().copied().flat_map(bytes));
    }

    /// The word that holds two 16-bit fields.
    fn halves(&self, first: u16, second: u16) -> u32 {
        let (high, low) = if self.big_endian { (first, second) } else { (second, first) };
        u32::from(high) << 16 | u32::from(low)
    }

    /// The words that hold a 64-bit field.
    fn long(&self, value: u64) -> [u32; 2] {
        let (high, low) = ((value >> 32) as u32, value as u32);
        if self.big_endian { [high, low] } else { [low, high] }
    }
}
