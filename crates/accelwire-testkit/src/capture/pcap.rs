//! A real pcap file as a list of records, to cut, shift and rewrite.

use crate::recording;

const HEADER_LEN: usize = 24;
/// A record's own header, and then that of `tcpdump -i any`.
const IP_OFFSET: usize = 16 + 20;

/// A little-endian pcap file of `tcpdump -i any`, in microseconds.
#[derive(Clone, Debug)]
pub struct Pcap {
    header: Vec<u8>,
    /// Each with its header.
    pub records: Vec<Vec<u8>>,
}

impl Pcap {
    /// The recording `hangs/NAME.pcap.gz`.
    pub fn hang(name: &str) -> Self {
        Self::parse(&recording(&format!("hangs/{name}.pcap.gz")))
    }

    /// Splits a whole file.
    pub fn parse(file: &[u8]) -> Self {
        let (header, mut rest) = file.split_at(HEADER_LEN);
        let mut records = Vec::new();
        while !rest.is_empty() {
            let record;
            (record, rest) = rest.split_at(16 + word(rest, 8) as usize);
            records.push(record.to_vec());
        }
        Self { header: header.to_vec(), records }
    }

    /// The whole file.
    pub fn file(&self) -> Vec<u8> {
        self.file_of(&self.records)
    }

    /// A file with the same header and other records.
    pub fn file_of(&self, records: &[Vec<u8>]) -> Vec<u8> {
        [self.header.clone(), records.concat()].concat()
    }

    /// As a host whose clock is `seconds` ahead would have written it.
    pub fn shifted(mut self, seconds: i32) -> Self {
        for record in &mut self.records {
            let shifted = word(record, 0).wrapping_add_signed(seconds);
            record[..4].copy_from_slice(&shifted.to_le_bytes());
        }
        self
    }

    /// Lets `rewrite` change each IP packet, and its length.
    pub fn rewritten(mut self, mut rewrite: impl FnMut(&mut Vec<u8>)) -> Self {
        for record in &mut self.records {
            let mut packet = record.split_off(IP_OFFSET);
            rewrite(&mut packet);
            record.append(&mut packet);
            let len = (record.len() as u32 - 16).to_le_bytes();
            record[8..16].copy_from_slice(&[len, len].concat());
        }
        self
    }

    /// The time of a record, in nanoseconds since 1970.
    pub fn time(record: &[u8]) -> u64 {
        u64::from(word(record, 0)) * 1_000_000_000 + u64::from(word(record, 4)) * 1000
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the file is whole"))
}
