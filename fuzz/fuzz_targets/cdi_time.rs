//! The recorder, the delay buffer and the playout, with any stamps, rates and events: no panic, no
//! payload goes missing uncounted, and no gap is filled past the clock.

#![no_main]

use std::collections::VecDeque;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::playout::{self, Cue, Outcome, Playout};
use accelwire_core::cdi::media::recorder::{self, Arrival, Output, Recorder};
use accelwire_core::cdi::media::{
    Ancillary, Audio, ChannelGroup, DelayBuffer, Format, Rate, StreamId, Timestamp, Video,
};
use accelwire_core::cdi::wire::Metadata;

#[derive(Debug, arbitrary::Arbitrary)]
enum Action {
    /// With no stamp of its own, it is stamped by the clock.
    Payload {
        kind: u8,
        stray: bool,
        stamp: Option<(u32, u32)>,
        skew_ms: i16,
    },
    SetRate(Rate),
    Pass {
        ms: u16,
    },
    Up {
        stray: bool,
    },
    Down {
        stray: bool,
        goodbye: bool,
    },
    Lost(u64),
    Sent(Outcome),
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Action>)| {
    let (live, actions) = input;
    let mut recorder = Recorder::new(Default::default());
    for output in [Output::Video, Output::Audio, Output::Data] {
        recorder.add_output(output, None, Duration::ZERO);
    }
    let mut config = playout::Config::default();
    config.live = live;
    let (mut playout, mut sending) = (Playout::new(config), VecDeque::new());
    let tracks = [(); 3].map(|()| playout.add_track());
    let mut delay = DelayBuffer::new(Default::default());
    let peer = |stray: bool| SocketAddrV4::new([10, 0, 0, 1].into(), stray.into());
    let (mut now, mut rate) = (Time(0), Rate::new(25, 1).unwrap());
    let (mut pushed, mut written, mut released) = (0, 0, 0);
    let mut drain = |recorder: &mut Recorder<Vec<u8>>, now| loop {
        match recorder.poll(now) {
            recorder::Step::Write(_) => written += 1,
            recorder::Step::Notice(_) => {}
            recorder::Step::Wait(_) => break,
        }
    };

    for action in actions {
        let tai = Timestamp(Duration::from_secs(1_800_000_000) + now.since(Time(0)));
        match action {
            Action::Payload { kind, stray, stamp, skew_ms } => {
                let (format, size): (Format, _) = match kind % 3 {
                    0 => (Video::new(2, 1, rate).into(), 5),
                    1 => (Audio::new(ChannelGroup::Mono).into(), 3 * usize::from(kind)),
                    _ => (Ancillary::default().into(), 4),
                };
                let skew = Duration::from_millis(skew_ms.unsigned_abs().into());
                let mut metadata = Metadata::for_stream(StreamId((kind % 3).into()));
                metadata.set_timestamp(Timestamp(if skew_ms < 0 {
                    tai.0 - skew
                } else {
                    tai.0 + skew
                }));
                if let Some(stamp) = stamp {
                    (metadata.ptp_seconds, metadata.ptp_nanoseconds) = stamp;
                }
                delay.push(now, metadata.timestamp(), size, ());
                let mut cue = Cue::new(metadata.clone(), Some(Arc::new(format)), vec![0; size]);
                cue.position = stamp.map(|_| metadata.timestamp().0);
                let arrival = Arrival::new(metadata, cue.format.clone(), cue.data.clone());
                recorder.push(now, peer(stray), arrival, false);
                playout.push(now, tracks[usize::from(kind % 3)], cue);
                pushed += 1;
            }
            Action::SetRate(new) => rate = new,
            Action::Pass { ms } => now = now + Duration::from_millis(ms.into()),
            Action::Up { stray } => {
                recorder.connected(peer(stray));
                playout.connected();
            }
            Action::Down { stray, goodbye } => {
                recorder.disconnected(now, peer(stray), goodbye);
                playout.disconnected();
            }
            Action::Lost(count) => recorder.lost(peer(false), count),
            Action::Sent(outcome) => {
                _ = sending.pop_front().map(|data| playout.sent(data, outcome))
            }
        }
        drain(&mut recorder, now);
        released += std::iter::from_fn(|| delay.pop(now)).count();
        loop {
            match playout.poll(now, tai) {
                playout::Step::Send { cue, .. } => sending.push_back(cue.data),
                playout::Step::Dropped { .. } => assert!(live),
                playout::Step::Wait(until) => break assert!(until.is_none_or(|until| until > now)),
            }
        }
    }

    let _ = recorder.finish(now);
    drain(&mut recorder, now);
    let (stats, most_ms) = (recorder.stats(), 61_000 + now.0 / 1_000_000);
    assert_eq!((written, stats.taken + stats.dropped_other_senders), (stats.taken, pushed));
    assert!(stats.silent_samples <= 48 * most_ms && stats.repeated_frames <= most_ms);
    assert_eq!(
        released + std::iter::from_fn(|| delay.pop(Time(u64::MAX))).count(),
        pushed as usize
    );
    playout.stop();
    sending.into_iter().for_each(|data| _ = playout.sent(data, Outcome::OnTime));
    for stats in tracks.map(|track| playout.stats(track)) {
        assert_eq!(stats.played, stats.completed + stats.dropped_stale + stats.dropped_interrupted);
    }
});
