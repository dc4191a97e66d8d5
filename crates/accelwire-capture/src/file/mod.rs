//! Cuts a byte source into the packets of a pcap or pcapng file.

mod pcap;
mod pcapng;

use std::io::{ErrorKind, Read};

use accelwire_core::Time;

use crate::Error;

/// Small enough that what was just read is still in the processor's cache when it is parsed.
const USUAL_BUFFER_LEN: usize = 256 << 10;

/// One captured packet.
pub(crate) struct Record<'a> {
    pub time: Time,
    pub link_type: u16,
    pub bytes: &'a [u8],
    /// How much more there was on the wire.
    pub snapped: u32,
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
    reported_drops: u64,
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
}

/// A record's length, and its packet if it holds one.
type Parsed<'a> = Result<(usize, Option<Record<'a>>), Stop>;

impl<R: Read> Reader<R> {
    pub(crate) fn new(source: R, max_record_bytes: usize) -> Self {
        Self {
            source,
            buffer: vec![0; USUAL_BUFFER_LEN],
            start: 0,
            end: 0,
            offset: 0,
            max_record_bytes,
            needed: 0,
            format: Format::Unknown,
            reported_drops: 0,
        }
    }

    /// The time of the first packet, which stays unread.
    pub(crate) fn first_time(&mut self) -> Result<Option<Time>, Error> {
        let mut first = None;
        loop {
            self.parse(|record| {
                first = Some(record.time);
                Ok(false)
            })?;
            if first.is_some() || !self.fill()? {
                return Ok(first);
            }
        }
    }

    /// Reads if it must, gives every whole packet at hand, and says whether there may be more.
    pub(crate) fn read(
        &mut self,
        mut each: impl FnMut(Record<'_>) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        if self.needed > 0 && !self.fill()? {
            return Ok(false);
        }
        self.parse(|record| each(record).map(|()| true))?;
        Ok(true)
    }

    /// How many packets the capturing program says that it dropped.
    pub(crate) fn reported_drops(&self) -> u64 {
        self.reported_drops
    }

    /// Goes on until `take` refuses a packet or the bytes run out.
    fn parse(
        &mut self,
        mut take: impl FnMut(Record<'_>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        self.needed = 0;
        loop {
            let offset = self.offset;
            let bytes = &self.buffer[self.start..self.end];
            match self.format.parse(bytes, &mut self.reported_drops) {
                Ok((len, _)) if len > self.max_record_bytes => {
                    return Err(Error::RecordTooLong { offset, len: len as u64 });
                }
                Ok((len, record)) => {
                    if !record.map_or(Ok(true), &mut take)? {
                        return Ok(());
                    }
                    self.start += len;
                    self.offset += len as u64;
                }
                Err(Stop::Needs(len)) if len > self.max_record_bytes as u64 => {
                    return Err(Error::RecordTooLong { offset, len });
                }
                Err(Stop::Needs(len)) => {
                    self.needed = len as usize;
                    return Ok(());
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
            self.buffer.resize(self.needed.clamp(self.end + 1, 2 * self.end), 0);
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
                // That is how a gzip stream breaks off.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(cut),
                Err(source) => Err(Error::Read { offset: self.offset + self.end as u64, source }),
            };
        }
    }
}

impl Format {
    /// A file header may come at any record, as when `cat` has joined the files of `tcpdump -C`.
    #[inline]
    fn parse<'a>(&mut self, bytes: &'a [u8], reported_drops: &mut u64) -> Parsed<'a> {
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
            Self::PcapNg(section) => section.block(bytes, reported_drops),
        }
    }
}
