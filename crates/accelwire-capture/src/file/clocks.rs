//! Works out how far apart the clocks of several files are.
//!
//! A packet between two hosts is in the files of both, so the difference of its two times is that of
//! their clocks. The pieces of one `tcpdump -C` share no packet, and follow each other on one clock.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::io::Read;

use accelwire_core::Time;
use foldhash::quality::FixedState;

use super::{Next, Reader};
use crate::{Error, packet};

/// How many packets of a file are kept: from all over it, and from each of its ends.
const SPREAD: usize = 1024;
const AT_EACH_END: usize = 128;

/// Clocks that seem closer than this are taken for one, in nanoseconds. The measure includes the
/// network's delay, and must not put the pieces of one capture out of order.
const SAME_CLOCK: i64 = 2_000_000;

/// What is kept of one file.
#[derive(Default)]
pub(crate) struct Sample {
    /// Those of its first and its last packet.
    pub times: Option<(Time, Time)>,
    /// By a hash of the TCP numbers, which NAT leaves alone.
    packets: Vec<(u64, Time)>,
}

/// By how much one file's clock is ahead of another's.
type Difference = (usize, usize, i64);

impl Sample {
    /// Reads a whole file. Damage after its first packet is left for the second reading to report.
    pub(crate) fn take(mut reader: Reader<impl Read>) -> Result<Self, Error> {
        let Some(first) = reader.first_time()? else { return Ok(Self::default()) };
        let (mut last, mut head, mut tail) = (first, Vec::new(), VecDeque::new());
        // Each file keeps its lowest hashes, so two files keep the same ones of those they share.
        let mut lowest = BTreeMap::new();
        let mut note = |record: &super::Record<'_>| {
            last = last.max(record.time);
            let Ok(segment) = packet::segment(record) else { return Ok(()) };
            // The options' time stamps tell a retransmission from a copy.
            let numbers = (segment.start(), segment.acknowledged, segment.len() > 0, segment.fin);
            let packet = (FixedState::default().hash_one((numbers, segment.options)), record.time);
            if lowest.len() < SPREAD || lowest.last_key_value().is_some_and(|(&h, _)| packet.0 < h)
            {
                lowest.entry(packet.0).or_insert(packet.1);
                if lowest.len() > SPREAD {
                    lowest.pop_last();
                }
            }
            if head.len() < AT_EACH_END {
                head.push(packet);
            } else if tail.len() == AT_EACH_END {
                tail.pop_front();
                tail.push_back(packet);
            } else {
                tail.push_back(packet);
            }
            Ok(())
        };
        while let Ok(Next::Unread) = reader.read(Time(u64::MAX), &mut note) {}
        for (hash, time) in head.into_iter().chain(tail) {
            lowest.entry(hash).or_insert(time);
        }
        Ok(Self { times: Some((first, last)), packets: lowest.into_iter().collect() })
    }
}

/// What to add to each file's times, in nanoseconds. The first file keeps its own.
pub(crate) fn corrections(samples: &[Sample]) -> Vec<i64> {
    // Each file belongs to a set of files whose clocks are known relative to each other.
    let mut set_of: Vec<_> = (0..samples.len()).collect();
    let mut corrections = vec![0i64; samples.len()];
    for (a, b, ahead) in by_shared_packets(samples).into_iter().chain(by_succession(samples)) {
        let (kept, joined) = (set_of[a], set_of[b]);
        if kept != joined {
            let shift = corrections[a].saturating_sub(corrections[b]).saturating_sub(ahead);
            for file in
                (0..samples.len()).filter(|&file| set_of[file] == joined).collect::<Vec<_>>()
            {
                (set_of[file], corrections[file]) = (kept, corrections[file].saturating_add(shift));
            }
        }
    }
    let mut order: Vec<_> = (0..samples.len()).collect();
    order.sort_by_key(|&file| corrections[file]);
    let mut rounded = corrections.clone();
    for alike in order.chunk_by(|&a, &b| corrections[b].saturating_sub(corrections[a]) < SAME_CLOCK)
    {
        alike.iter().for_each(|&file| rounded[file] = corrections[alike[alike.len() / 2]]);
    }
    let origin = rounded.first().copied().unwrap_or(0);
    rounded.into_iter().map(|correction| correction.saturating_sub(origin)).collect()
}

/// The pairs of files that share packets, with the best founded first.
fn by_shared_packets(samples: &[Sample]) -> Vec<Difference> {
    let all = samples.iter().enumerate().flat_map(|(file, sample)| {
        sample.packets.iter().map(move |&(hash, time)| (hash, file, time))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_unstable();
    let mut by_pair = BTreeMap::<_, Vec<_>>::new();
    for copies in all.windows(2) {
        let [(hash, a, at_a), (other, b, at_b)] = [copies[0], copies[1]];
        if hash == other {
            by_pair.entry((a, b)).or_default().push(at_b.0.wrapping_sub(at_a.0).cast_signed());
        }
    }
    let mut pairs: Vec<_> = by_pair.into_iter().collect();
    // Without time stamps, successive pieces share a segment that is sent again, such as a SYN.
    pairs.retain(|&((a, b), ref differences)| {
        differences.len() > 2 || !are_successive(samples, a, b)
    });
    pairs.sort_by_key(|(_, differences)| std::cmp::Reverse(differences.len()));
    let median = |((a, b), mut differences): ((usize, usize), Vec<i64>)| {
        let middle = differences.len() / 2;
        (a, b, *differences.select_nth_unstable(middle).1)
    };
    pairs.into_iter().map(median).collect()
}

/// Whether one file may take up where the other leaves off, with little in common.
fn are_successive(samples: &[Sample], a: usize, b: usize) -> bool {
    let is_apart = |(a, b): ((Time, Time), (Time, Time))| a.1 <= b.0 || b.1 <= a.0;
    let is_mostly_other = samples[a].packets.len().min(samples[b].packets.len()) > 8;
    is_mostly_other && samples[a].times.zip(samples[b].times).is_some_and(is_apart)
}

/// Each file with the one that ends closest before it, as pieces on one clock. The closest first.
fn by_succession(samples: &[Sample]) -> Vec<Difference> {
    let timed = || samples.iter().enumerate().filter_map(|(file, s)| Some((file, s.times?)));
    let mut ends: Vec<_> = timed().map(|(file, (_, last))| (last, file)).collect();
    ends.sort_unstable();
    let mut gaps = Vec::new();
    for (file, (first, _)) in timed() {
        let earlier = &ends[..ends.partition_point(|&(last, _)| last <= first)];
        if let Some(&(last, before)) = earlier.iter().rfind(|&&(_, other)| other != file) {
            gaps.push((first.since(last), before, file));
        }
    }
    gaps.sort_unstable();
    gaps.into_iter().map(|(_, before, file)| (before, file, 0)).collect()
}
