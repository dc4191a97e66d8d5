//! Edits a real hung job's packets, and deals them out to several files with different clocks.
//! Whatever comes of it, every send ends once and each finding blames at most two ranks.
//!
//! The first byte picks the job. Each four bytes after it are one edit.

#![no_main]

use std::sync::LazyLock;

use accelwire_capture::{Capture, Config};
use accelwire_testkit::capture::{Log, Pcap};

static JOBS: LazyLock<[Pcap; 7]> = LazyLock::new(|| {
    ["docker0-only", "firewall-drops", "firewall-rejects", "first-send", "killed", "mtu", "nat"]
        .map(|name| Pcap::hang(&format!("v41-{name}")))
});

/// Where the IP packet begins in a record.
const IP: usize = 36;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&job, edits)) = data.split_first() else { return };
    let mut files = vec![JOBS[usize::from(job) % JOBS.len()].clone()];
    for &[action, place, offset, value] in edits.as_chunks().0.iter().take(24) {
        let (count, file) = (files.len(), &mut files[0]);
        let Some(at) = usize::from(place).checked_rem(file.records.len()) else { break };
        let mut other = file.clone().shifted(i32::from(value.cast_signed()));
        match action % 6 {
            0 => _ = file.records.remove(at),
            1 => file
                .records
                .insert(at, other.records.swap_remove(usize::from(offset) % file.records.len())),
            2 if count < 4 => {
                other.records.drain(..at);
                file.records.truncate(at + usize::from(offset));
                files.push(other);
            }
            3 => file.records[at][usize::from(offset % 4)] = value,
            _ => {
                let packet = &mut file.records[at][IP..];
                packet[usize::from(offset) % packet.len()] = value;
            }
        }
    }

    let files: Vec<_> = files.iter().map(Pcap::file).collect();
    let opened = Capture::merge(files.iter().map(|file| move || Ok(&file[..])), Config::default());
    let (Ok(mut capture), mut log) = (opened, Log::default()) else { return };
    while let Ok(true) = capture.read(|event| log.note(event)) {}
    assert_eq!(log.ended(), capture.stats().observer.sends);
    assert!(capture.findings().iter().all(|finding| finding.ranks.len() <= 2));
    drop(capture.flaws());
});
