//! Finds the messages of Open MPI jobs in a packet capture.
//!
//! A [`Capture`] reads pcap or pcapng, puts each TCP connection back in order, and drives the
//! core's [`observer`] with those that begin with Open MPI's hello, on any port. It streams, so
//! its memory does not grow with the capture.
//!
//! ```
//! use accelwire_capture::{Capture, Config};
//! use accelwire_core::ompi::observer::Event;
//!
//! # let path = accelwire_testkit::recording_path("capture/v41-large.pcap.gz");
//! let mut capture = Capture::unpack(std::fs::File::open(path)?, Config::default())?;
//! let mut lengths = Vec::new();
//! while capture.read(|event| match event {
//!     Event::Message { message, .. } => lengths.push(message.length),
//!     Event::Stalled { message, .. } => println!("{} is stuck", message.source),
//!     _ => {}
//! })? {}
//! assert_eq!(capture.flaws(), []);
//! assert!(lengths.contains(&1_048_576));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod file;
mod flaw;
mod packet;
mod tcp;

use std::fmt;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{self, Event};

pub use flaw::Flaw;

use file::Reader;
use tcp::Connections;

/// Settings of a [`Capture`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The observer's own.
    pub observer: observer::Config,
    /// The longest packet or block in the file. The default is 16 MiB.
    pub max_record_bytes: usize,
    /// The most memory, over all connections, for segments that wait for earlier ones. Past it,
    /// the oldest wait is given up and becomes a gap. The default is 32 MiB.
    pub max_reorder_bytes: usize,
    /// The most Open MPI connections that may be open at once. The default is 1,048,576.
    pub max_connections: usize,
    /// How many closed and unrelated connections are remembered, so that their packets are not
    /// taken for the start of a new one. The default is 4,096.
    pub max_other_connections: usize,
    /// How long, by the capture's clock, a packet may lag behind its acknowledgement or behind
    /// the end of its connection. The default is 1 second.
    pub reorder_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            observer: observer::Config::default(),
            max_record_bytes: 16 << 20,
            max_reorder_bytes: 32 << 20,
            max_connections: 1 << 20,
            max_other_connections: 1 << 12,
            reorder_timeout: Duration::from_secs(1),
        }
    }
}

/// What a [`Capture`] has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Packets in the file.
    pub packets: u64,
    /// Connections with a hello, refused dials included.
    pub connections: u64,
    /// Connections that look like Open MPI's but cannot be followed, as their start is missing.
    pub dropped_late_connections: u64,
    /// Packets of other programs and protocols, or of connections that had ended.
    pub dropped_other_packets: u64,
    /// Packets of an unknown link type, IP fragments, and those whose headers are cut or damaged.
    pub dropped_unreadable_packets: u64,
    /// Segments whose every byte had been seen before.
    pub dropped_duplicate_packets: u64,
    /// The observer's own.
    pub observer: observer::Stats,
}

/// Why a file could not be read to its end. Offsets count unpacked bytes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source failed, or its compression is damaged.
    #[error("cannot read the capture beyond byte {offset}")]
    #[non_exhaustive]
    Read {
        /// How much had been read.
        offset: u64,
        /// The failure.
        source: io::Error,
    },
    /// It does not begin as a capture does.
    #[error("this is not a pcap or pcapng file; write one with `tcpdump -w FILE`")]
    NotACapture,
    /// It is compressed, but not with gzip.
    #[error("the capture is compressed with something other than gzip; unpack it first")]
    Compressed,
    /// It ends within a record.
    #[error(
        "the capture is cut short: it breaks off after byte {offset}. Stop tcpdump with Ctrl-C or \
         SIGTERM, not SIGKILL, and check that the disk has room"
    )]
    #[non_exhaustive]
    Cut {
        /// Where its last whole record ends.
        offset: u64,
    },
    /// A record makes no sense.
    #[error("the capture is damaged at byte {offset}, and cannot be read further")]
    #[non_exhaustive]
    Damaged {
        /// Where the record starts.
        offset: u64,
    },
    /// A record is longer than [`Config::max_record_bytes`].
    #[error(
        "the capture is damaged at byte {offset}, where a record claims {len} bytes; if that is \
         right, raise `max_record_bytes`"
    )]
    #[non_exhaustive]
    RecordTooLong {
        /// Where the record starts.
        offset: u64,
        /// Its length.
        len: u64,
    },
    /// [`Config::max_connections`] was reached.
    #[error("the capture has too many connections open at once; raise `max_connections`")]
    TooManyConnections,
}

/// A capture that is being read. Its times count from the Unix epoch.
pub struct Capture<R> {
    reader: Reader<R>,
    connections: Connections,
    times: Option<(Time, Time)>,
    ended: bool,
}

impl<'a> Capture<Box<dyn Read + 'a>> {
    /// As [`new`](Self::new), for a source that may be gzipped.
    pub fn unpack(source: impl Read + 'a, config: Config) -> Result<Self, Error> {
        match niffler::get_reader(Box::new(source)) {
            Ok((source, _)) => Self::new(source, config),
            Err(niffler::Error::FeatureDisabled) => Err(Error::Compressed),
            Err(_) => Err(Error::NotACapture),
        }
    }
}

impl<R: Read> Capture<R> {
    /// Reads `source` as far as its first packet. It needs no buffering, and may be a pipe.
    pub fn new(source: R, config: Config) -> Result<Self, Error> {
        let mut reader = Reader::new(source, config.max_record_bytes);
        let times = reader.first_time()?.map(|time| (time, time));
        Ok(Self { reader, connections: Connections::new(config), times, ended: false })
    }

    /// Gives the events of the next stretch of the capture, and says whether there is more.
    ///
    /// It waits for the source at most once, before any event. The call that meets the end, or an
    /// error, gives the events of every send that is still open. After an error those are
    /// [`Event::Incomplete`], since the rest of the file might have completed them.
    pub fn read(&mut self, mut emit: impl FnMut(Event<'_>)) -> Result<bool, Error> {
        if self.ended {
            return Ok(false);
        }
        let (connections, times) = (&mut self.connections, &mut self.times);
        let more = self.reader.read(|record| {
            let (first, last) = times.get_or_insert((record.time, record.time));
            (*first, *last) = (record.time.min(*first), record.time.max(*last));
            connections.packet(&record, &mut emit)
        });
        if !matches!(more, Ok(true)) {
            self.ended = true;
            self.connections.finish(more.is_err(), self.reader.reported_drops(), &mut emit);
        }
        more
    }
}

impl<R> Capture<R> {
    /// What is wrong with how the capture was taken. Ask when it has been read to its end.
    pub fn flaws(&self) -> Vec<Flaw> {
        self.connections.flaws()
    }

    /// The times of the earliest and the latest packet so far, unless there is no packet at all.
    pub fn times(&self) -> Option<RangeInclusive<Time>> {
        self.times.map(|(first, last)| first..=last)
    }

    /// The counts so far.
    pub fn stats(&self) -> Stats {
        self.connections.stats()
    }
}

impl<R> fmt::Debug for Capture<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
