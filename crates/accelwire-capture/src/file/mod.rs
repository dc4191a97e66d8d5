//! Reads capture files. A [`Reader`] cuts one byte source into the packets of a pcap or pcapng file.

pub(crate) mod clocks;
mod merge;
mod pcap;
mod pcapng;
mod unpack;

use std::io::{ErrorKind, Read};

use accelwire_core::Time;

pub(crate) use merge::Merge;
pub(crate) use unpack::Unopened;

use crate::Error;

/// Small enough that what was just read is still in the processor's cache when it is parsed.
const USUAL_BUFFER_LEN: usize = 256 << 10;

/// How bzip2, zip, zstd, lz4 and xz begin. One that gets this far was not unpacked.
const PACKED: [&[u8]; 5] =
    [b"BZh", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\xfd7zX"];

/// One captured packet.
pub(crate) struct Record<'a> {
    pub time: Time,
    pub link_type: u16,
    pub bytes: &'a [u8],
    /// How much more there was on the wire.
    pub snapped: u32,
    /// Which of several files it is from.
    pub file: u32,
}

/// What the capturing program says about its own work. Only pcapng has room for that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remarks {
    pub dropped_packets: u64,
    /// The latest time at which it was still capturing.
    pub watched_until: Time,
    /// Whether it has stored packets without a time stamp.
    pub has_untimed_packets: bool,
}

/// Where a [`Reader`] has stopped.
pub(crate) enum Next {
    /// Before a packet of this time.
    Packet(Time),
    /// At the end of the bytes at hand.
    Unread,
    End,
}

pub(crate) struct Reader<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Where `start` is in the file.
    offset: u64,
    max_record_bytes: usize,
    /// How many bytes the record at `start` is known to need. Zero if it has not been looked at.
    needed: usize,
    format: Format,
    remarks: Remarks,
    file: u32,
    /// What to add to its times, in nanoseconds.
    correction: i64,
}

enum Format {
    Unknown,
    Pcap(pcap::File),
    PcapNg(pcapng::Section),
}

/// Why the bytes at hand gave no record.
enum Stop {
    /// It is at least this long.
    Needs(u64),
    Damaged,
    /// The damage began this many bytes earlier.
    DamagedSince(u64),
}

/// A record's length, and its packet if it holds one.
type Parsed<'a> = Result<(usize, Option<Record<'a>>), Stop>;

impl<R: Read> Reader<R> {
    pub(crate) fn new(source: R, max_record_bytes: usize) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            max_record_bytes,
            needed: 0,
            format: Format::Unknown,
            remarks: Remarks::default(),
            file: 0,
            correction: 0,
        }
    }

    /// Makes it one of several, whose clock needs `correction`.
    pub(crate) fn among_others(self, file: usize, correction: i64) -> Self {
        Self { file: file as u32, correction, ..self }
    }

    /// The time of the first packet, which stays unread.
    pub(crate) fn first_time(&mut self) -> Result<Option<Time>, Error> {
        loop {
            if let Next::Packet(time) = self.parse(|_| Ok(false))? {
                return Ok(Some(time));
            }
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// Reads if it must, and gives every whole packet at hand up to the first after `until`.
    pub(crate) fn read(
        &mut self,
        until: Time,
        mut each: impl FnMut(&Record<'_>) -> Result<(), Error>,
    ) -> Result<Next, Error> {
        if self.needed > 0 && !self.fill()? {
            return Ok(Next::End);
        }
        self.parse(
            |record| if record.time > until { Ok(false) } else { each(record).map(|()| true) },
        )
    }

    /// Reads until it has packets, gives each with the address of the buffer, and then changes that
    /// for `spare`. False is the end of the file.
    pub(crate) fn read_into(
        &mut self,
        spare: &mut Vec<u8>,
        mut each: impl FnMut(&Record<'_>, usize),
    ) -> Result<bool, Error> {
        let (mut has_packets, mut parsed) = (false, Ok(Next::Unread));
        while !has_packets && parsed.is_ok() {
            if self.needed > 0 && !self.fill()? {
                return Ok(false);
            }
            let address = self.buffer.as_ptr().addr();
            parsed = self.parse(|record| {
                each(record, address);
                has_packets = true;
                Ok(true)
            });
        }
        let rest = &self.buffer[self.start..self.end];
        spare.resize(spare.len().max(rest.len()), 0);
        spare[..rest.len()].copy_from_slice(rest);
        (self.start, self.end) = (0, rest.len());
        std::mem::swap(&mut self.buffer, spare);
        parsed.map(|_| true)
    }

    pub(crate) fn remarks(&self) -> Remarks {
        let Time(until) = self.remarks.watched_until;
        let correction = if until == 0 { 0 } else { self.correction };
        Remarks { watched_until: Time(until.saturating_add_signed(correction)), ..self.remarks }
    }

    /// Goes on until `take` refuses a packet or the bytes run out.
    fn parse(
        &mut self,
        mut take: impl FnMut(&Record<'_>) -> Result<bool, Error>,
    ) -> Result<Next, Error> {
        self.needed = 0;
        loop {
            let offset = self.offset;
            let bytes = &self.buffer[self.start..self.end];
            match self.format.parse(bytes, &mut self.remarks) {
                Ok((len, _)) if len > self.max_record_bytes => {
                    return Err(Error::RecordTooLong { offset, len: len as u64 });
                }
                Ok((len, record)) => {
                    if let Some(mut record) = record {
                        record.time.0 = record.time.0.saturating_add_signed(self.correction);
                        record.file = self.file;
                        if !take(&record)? {
                            return Ok(Next::Packet(record.time));
                        }
                    }
                    self.start += len;
                    self.offset += len as u64;
                }
                Err(Stop::Needs(len)) if len > self.max_record_bytes as u64 => {
                    return Err(Error::RecordTooLong { offset, len });
                }
                Err(Stop::Needs(len)) => {
                    self.needed = len as usize;
                    return Ok(Next::Unread);
                }
                Err(Stop::DamagedSince(len)) => {
                    return Err(Error::Damaged { offset: offset - len });
                }
                Err(Stop::Damaged)
                    if offset == 0 && PACKED.iter().any(|m| bytes.starts_with(m)) =>
                {
                    return Err(Error::Compressed);
                }
                Err(Stop::Damaged) if offset == 0 => return Err(Error::NotACapture),
                Err(Stop::Damaged) => return Err(Error::Damaged { offset }),
            }
        }
    }

    /// Reads once. False is the end of the file, between two records.
    fn fill(&mut self) -> Result<bool, Error> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            // Growing only as bytes arrive means that a damaged length costs no memory.
            self.buffer
                .resize(self.needed.min(2 * self.end).max(self.end + 1).max(USUAL_BUFFER_LEN), 0);
        }
        let cut = Error::Cut { offset: self.offset };
        loop {
            return match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) if self.offset + (self.end as u64) < 4 => Err(Error::NotACapture),
                Ok(0) if self.end == 0 => Ok(false),
                Ok(0) => Err(cut),
                Ok(len) => {
                    self.end += len;
                    Ok(true)
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                // That is how a compressed stream breaks off.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(cut),
                Err(source) => Err(Error::Read { offset: self.offset + self.end as u64, source }),
            };
        }
    }
}

/// Whether a file that starts so is a capture, and not a compressed one.
pub(crate) fn is_magic(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(|&magic| pcap::is_magic(magic) || pcapng::is_magic(magic))
}

impl Remarks {
    fn add(&mut self, other: Self) {
        self.dropped_packets = self.dropped_packets.saturating_add(other.dropped_packets);
        self.watched_until = self.watched_until.max(other.watched_until);
        self.has_untimed_packets |= other.has_untimed_packets;
    }
}

impl Format {
    /// A file header may come at any record, as when `cat` has joined the files of `tcpdump -C`.
    #[inline(always)]
    fn parse<'a>(&mut self, bytes: &'a [u8], remarks: &mut Remarks) -> Parsed<'a> {
        let magic = *bytes.first_chunk().ok_or(Stop::Needs(4))?;
        if pcap::is_magic(magic) {
            let (len, file) = pcap::File::parse(bytes)?;
            *self = Self::Pcap(file);
            return Ok((len, None));
        }
        if pcapng::is_magic(magic) {
            let (len, section) = pcapng::Section::parse(bytes)?;
            *self = Self::PcapNg(section);
            return Ok((len, None));
        }
        match self {
            Self::Unknown => Err(Stop::Damaged),
            Self::Pcap(file) => file.record(bytes),
            Self::PcapNg(section) => section.block(bytes, remarks),
        }
    }
}
