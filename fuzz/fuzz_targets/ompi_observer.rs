//! Frames, raw bytes and gaps on several links: the observer keeps its promises and its limits,
//! and how the bytes are split changes nothing.
//!
//! The input is a list of steps, each a control byte, a length byte and that many bytes.

#![no_main]

use accelwire_core::Time;
use accelwire_core::ompi::observer::{Config, Ending, Observer, Side};
use accelwire_core::ompi::wire::ob1::{Frame, Layout};
use accelwire_testkit::capture::{Log, frames};
use accelwire_testkit::split;

const MAX_OPEN_SENDS: usize = 6;
const LINKS: usize = 4;

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let (_, clean_steps) = observe(steps, usize::MAX, 256);
    // After a gap or an error, the stream resumes at the start of a slice, so splits do matter.
    let [whole, pieces] = [256, 7].map(|longest| observe(steps, clean_steps, longest).0);
    assert!(whole == pieces);
});

/// Takes `most` steps. Also gives how many came before the first gap or error.
fn observe(mut steps: &[u8], most: usize, longest: usize) -> (Log, usize) {
    let mut config = Config::default();
    (config.max_open_sends, config.max_pieces) = (MAX_OPEN_SENDS, 3);
    let (mut observer, mut log) = (Observer::new(config), Log::default());
    let mut links = [(); LINKS].map(|()| observer.open());
    // The last link is left for the input to greet on.
    for (link, peer) in links.into_iter().zip([1, 1, 2]) {
        for (side, rank) in [(Side::A, 0), (Side::B, peer)] {
            observer.feed(link, side, Time(0), &frames::hello(1, rank), |_| {}).unwrap();
        }
    }

    let (mut taken, mut clean_steps) = (0, usize::MAX);
    while let [control, len, rest @ ..] = steps
        && taken < most
    {
        let bytes;
        (bytes, steps) = rest.split_at(rest.len().min((*len).into()));
        let link = &mut links[usize::from(control >> 1) % LINKS];
        let side = if control & 1 == 0 { Side::A } else { Side::B };
        let now = Time((taken as u64) ^ u64::from(control >> 6));
        let mut feed = |bytes: &[u8]| {
            let mut pieces = split(bytes, longest, taken as u64);
            let mut feed = |bytes| observer.feed(*link, side, now, bytes, |e| log.note(e)).is_ok();
            if longest > 255 { feed(bytes) } else { pieces.all(feed) }
        };
        let is_clean = match control >> 3 & 7 {
            0..=2 => feed(bytes),
            3..=5 => feed(&with_its_payload(bytes)),
            6 => {
                observer.gap(*link, side, bytes.len() as u64, |event| log.note(event));
                false
            }
            _ => {
                observer.close(*link, |event| log.note(event));
                *link = observer.open();
                true
            }
        };
        if !is_clean {
            clean_steps = clean_steps.min(taken);
        }
        taken += 1;
        // Each stream may also be within an eager message.
        assert!(observer.stats().sends - log.ended() <= (MAX_OPEN_SENDS + 2 * LINKS) as u64);
    }
    links.into_iter().for_each(|link| observer.close(link, |event| log.note(event)));
    assert_eq!(log.ended(), observer.stats().sends);
    for job in observer.jobs() {
        assert!(
            job.findings(Time(u64::MAX), Ending::Closed).iter().all(|found| found.ranks.len() <= 2)
        );
    }
    (log, clean_steps)
}

/// Keeps a stream in step when the size in a header is mutated.
fn with_its_payload(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let Ok(Some((frame, used))) = Frame::decode(&bytes, Layout::LITTLE) {
        bytes.resize(used + frame.payload_len.min(2000) as usize, 0x41);
    }
    bytes
}
