//! Finds the messages of Open MPI jobs in a packet capture, and why a job hangs.
//!
//! A [`Capture`] reads pcap or pcapng, puts each TCP connection back in order, and drives the
//! core's [`observer`] with those that begin with Open MPI's hello, on any port. It streams, so
//! its memory does not grow with the capture. Once it has been read, [`Capture::findings`] says
//! what is wrong with the job, and [`Capture::flaws`] what is wrong with the capture.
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
//! assert_eq!(capture.findings(), []);
//! assert!(lengths.contains(&1_048_576));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ahead;
mod file;
mod findings;
mod flaw;
mod packet;
mod tcp;

use std::fmt;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::ompi::observer::{self, Event, Finding, Job};

pub use flaw::Flaw;

use ahead::Ahead;
use file::clocks::{self, Sample};
use file::{Merge, Reader, Unopened};
use tcp::Connections;

/// Settings of a [`Capture`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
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
    /// taken for the start of a new one. The default is 4,096. A job with more raises it.
    pub max_other_connections: usize,
    /// How long, by the capture's clock, a packet may lag behind its acknowledgement or behind
    /// the end of its connection. The default is 1 second.
    pub reorder_timeout: Duration,
    /// The ports on which the ranks listen. A connection that fails has no hello, so only its ports
    /// tell whether it is the job's. By default they are guessed from the other connections.
    pub listen_ports: Option<RangeInclusive<u16>>,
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
            listen_ports: None,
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
    /// It is compressed, and not even its start can be unpacked.
    #[error("the capture is compressed in a way that cannot be read; unpack it first")]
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
    /// One of the files given to [`Capture::merge`] has a fault.
    #[error("in file {} of the capture", index + 1)]
    #[non_exhaustive]
    InFile {
        /// Which, counted from 0.
        index: usize,
        /// The fault.
        source: Box<Error>,
    },
}

impl Error {
    fn in_file(self, index: usize) -> Self {
        Self::InFile { index, source: Box::new(self) }
    }
}

/// A capture that is being read. Its times count from the Unix epoch.
pub struct Capture<R> {
    files: Files<R>,
    connections: Connections,
    times: Option<(Time, Time)>,
    watched_until: Time,
    ended: bool,
}

enum Files<R> {
    Here(Merge<R>),
    Ahead(Ahead),
}

impl<'a> Capture<Box<dyn Read + 'a>> {
    /// As [`new`](Self::new), for a source that may be compressed with gzip, zstd, lz4 or xz.
    pub fn unpack(source: impl Read + 'a, config: Config) -> Result<Self, Error> {
        let source = accelwire_os::unpack(source);
        Self::new(source.map_err(|source| Error::Read { offset: 0, source })?, config)
    }

    /// As [`unpack`](Self::unpack), and the events are the same. Where an uncompressed file has short
    /// packets, a second thread reads a little ahead. A pipe could keep that thread waiting.
    pub fn read_ahead(
        mut source: impl Read + Send + 'static,
        config: Config,
    ) -> Result<Self, Error> {
        let mut start = Vec::new();
        let peeked = source.by_ref().take(4).read_to_end(&mut start);
        peeked.map_err(|source| Error::Read { offset: 0, source })?;
        let (is_plain, source) = (file::is_magic(&start), io::Cursor::new(start).chain(source));
        if !is_plain {
            return Self::unpack(source, config);
        }
        let source: Box<dyn Read + Send> = Box::new(source);
        let mut reader = Box::new(Reader::new(source, config.max_record_bytes));
        let first = reader.first_time()?;
        Ok(Self::of(Files::Ahead(Ahead::new(reader)), first, config))
    }

    /// Reads several files as one capture: one from each host, the pieces of `tcpdump -C`, or both,
    /// in any order. Each may be compressed. A packet that two hosts saw counts once.
    ///
    /// Each item opens one file, and is called twice. The first reading, here, finds out how far the
    /// hosts' clocks are apart. All times are then given by the clock of the first file.
    ///
    /// ```
    /// # use accelwire_capture::{Capture, Config};
    /// # let paths = [accelwire_testkit::recording_path("capture/v41-large.pcap.gz")];
    /// let files = paths.iter().map(|path| move || std::fs::File::open(path));
    /// let mut capture = Capture::merge(files, Config::default())?;
    /// while capture.read(|_| {})? {}
    /// for finding in capture.findings() {
    ///     println!("{finding}\n{}", finding.advice);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "mergecap")]
    pub fn merge<F, R>(files: impl IntoIterator<Item = F>, config: Config) -> Result<Self, Error>
    where
        F: FnMut() -> io::Result<R> + 'a,
        R: Read + 'a,
    {
        let (mut files, longest) = (Vec::from_iter(files), config.max_record_bytes);
        let samples = files.iter_mut().enumerate().map(|(index, open)| {
            let sample = Sample::take(Reader::new(Unopened::new(open), longest));
            sample.map_err(|error| error.in_file(index))
        });
        let samples = samples.collect::<Result<Vec<_>, _>>()?;
        let corrections = clocks::corrections(&samples);
        let first = |index: usize| {
            let (Time(first), _) = samples[index].times?;
            Some(Time(first.saturating_add_signed(corrections[index])))
        };
        let readers = files.into_iter().enumerate().map(|(index, open)| {
            let source: Box<dyn Read + 'a> = Box::new(Unopened::new(open));
            let reader = Reader::new(source, longest).among_others(index, corrections[index]);
            (reader, first(index).unwrap_or_default())
        });
        let earliest = (0..samples.len()).filter_map(first).min();
        Ok(Self::of(Files::Here(Merge::new(readers)), earliest, config))
    }
}

impl<R: Read> Capture<R> {
    /// Reads `source` as far as its first packet. It needs no buffering, and may be a pipe.
    pub fn new(source: R, config: Config) -> Result<Self, Error> {
        let mut reader = Reader::new(source, config.max_record_bytes);
        let first = reader.first_time()?;
        Ok(Self::of(Files::Here(Merge::new([(reader, Time(0))])), first, config))
    }

    fn of(files: Files<R>, first: Option<Time>, config: Config) -> Self {
        let (connections, times) = (Connections::new(config), first.map(|time| (time, time)));
        Self { files, connections, times, watched_until: Time(0), ended: false }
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
        let mut note_time = |time: Time| {
            let (first, last) = times.get_or_insert((time, time));
            (*first, *last) = (time.min(*first), time.max(*last));
        };
        let more = match &mut self.files {
            Files::Here(files) => files.read(|record| {
                note_time(record.time);
                connections.packet(record, &mut emit)
            }),
            Files::Ahead(ahead) => ahead.read(|packet, bytes| {
                note_time(packet.time);
                if let Some((segment, payload)) = &packet.ordinary
                    && connections.ordinary(
                        segment,
                        packet.time,
                        &bytes[payload.clone()],
                        &mut emit,
                    )
                {
                    return Ok(());
                }
                connections.any_packet(&packet.record(bytes), &mut emit)
            }),
        };
        if !matches!(more, Ok(true)) {
            self.ended = true;
            let remarks = match &mut self.files {
                Files::Here(files) => files.close(),
                Files::Ahead(ahead) => ahead.close(),
            };
            self.watched_until = self.watched_until.max(remarks.watched_until);
            let is_timeless = self.times.is_some_and(|(first, last)| first == last);
            self.connections.lacks_times(remarks.has_untimed_packets || is_timeless);
            self.connections.finish(more.is_err(), remarks.dropped_packets, &mut emit);
        }
        more
    }
}

impl<R> Capture<R> {
    /// Why the job hangs, with the likeliest root cause first. Ask when the capture has been read to
    /// its end. A fault that the wire does not show has no finding: then look at each rank's last
    /// [`activity`](Job::activity), and at whether the job was [partly out of view](Job::out_of_view).
    pub fn findings(&self) -> Vec<Finding> {
        self.connections
            .findings(self.end())
            .into_iter()
            .filter(|found| !found.is_suspect)
            .collect()
    }

    /// For the jobs that have no finding: what falls short of one, such as a wait that had only just
    /// begun when the capture ended. A healthy job has these too, if it was cut off or ended by force.
    pub fn suspects(&self) -> Vec<Finding> {
        self.connections.findings(self.end()).into_iter().filter(|found| found.is_suspect).collect()
    }

    /// The jobs that have been seen, with their totals and what each rank did last.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.connections.observer.jobs()
    }

    /// The latest time at which the capture is known to have been running.
    ///
    /// A pcap file ends at its last packet, however long the job was still after that. pcapng may
    /// say more, and so may the caller: see [`watched_until`](Self::watched_until).
    pub fn end(&self) -> Time {
        self.times.map_or(Time(0), |(_, last)| last).max(self.watched_until)
    }

    /// Says that the capture was still running at `time`, although no packet shows it.
    pub fn watched_until(&mut self, time: Time) {
        self.watched_until = self.watched_until.max(time);
    }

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
