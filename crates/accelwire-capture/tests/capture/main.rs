//! Real captures, as they were taken and as they might have been.

mod ahead;
mod blame;
mod connections;
mod damage;
mod findings;
mod formats;
mod losses;
mod memory;
mod several;

use std::io::Read;

use accelwire_capture::{Capture, Config, Error, Flaw, Stats};
use accelwire_core::ompi::observer::Finding;
use accelwire_testkit::capture::{Format, Log, Packet, Sent};

/// All that comes of reading a capture.
struct Outcome {
    log: Log,
    findings: Vec<Finding>,
    suspects: Vec<Finding>,
    is_partial: bool,
    flaws: Vec<Flaw>,
    stats: Stats,
    error: Option<Error>,
}

fn read_with(config: Config, source: impl Read) -> Outcome {
    read_all(Capture::unpack(source, config))
}

fn merge(files: &[Vec<u8>]) -> Outcome {
    read_all(Capture::merge(files.iter().map(|file| move || Ok(&file[..])), Config::default()))
}

fn read_all(opened: Result<Capture<impl Read>, Error>) -> Outcome {
    let mut log = Log::default();
    let mut capture = match opened {
        Ok(capture) => capture,
        Err(error) => {
            let (findings, suspects, is_partial, flaws, stats) = Default::default();
            return Outcome {
                log,
                findings,
                suspects,
                is_partial,
                flaws,
                stats,
                error: Some(error),
            };
        }
    };
    let error = loop {
        match capture.read(|event| log.note(event)) {
            Ok(true) => {}
            end => break end.err(),
        }
    };
    assert!(matches!(capture.read(|event| panic!("{event:?} after the end")), Ok(false)));
    assert_eq!(log.ended(), capture.stats().observer.sends);
    Outcome {
        log,
        findings: capture.findings(),
        suspects: capture.suspects(),
        is_partial: capture.jobs().any(|job| job.out_of_view().is_some()),
        flaws: capture.flaws(),
        stats: capture.stats(),
        error,
    }
}

fn read(file: &[u8]) -> Outcome {
    read_with(Config::default(), file)
}

fn read_packets<'a>(packets: impl IntoIterator<Item = &'a Packet>) -> Outcome {
    read(&Format::default().file(packets))
}

impl Outcome {
    #[track_caller]
    fn assert_flawless(&self) {
        assert!(self.error.is_none(), "{:?}", self.error);
        assert_eq!(self.flaws, []);
        assert_eq!(self.log.incomplete, []);
    }

    #[track_caller]
    fn assert_exactly(&self, listed: &[Sent]) {
        self.assert_flawless();
        assert_eq!(self.log.stalled, []);
        assert!(self.log.sent() == listed, "{} of {}", self.log.sent().len(), listed.len());
    }

    /// The job ran to its end, so whatever was lost, nothing is stalled and nothing is made up.
    #[track_caller]
    fn assert_within(&self, listed: &[Sent]) {
        assert_eq!(self.log.stalled, []);
        let mut rest = listed.to_vec();
        for sent in self.log.sent() {
            let same = |listed: &Sent| {
                *listed == Sent { destination: sent.destination.or(listed.destination), ..sent }
            };
            rest.swap_remove(rest.iter().position(same).unwrap_or_else(|| panic!("{sent:?}")));
        }
    }
}
