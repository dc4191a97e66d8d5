//! Clips and live sources through outages, pauses and slow links, on a virtual clock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::playout::{Config, Cue, Outcome, Playout, Stats, Step, TrackId};
use accelwire_core::cdi::media::{Audio, ChannelGroup, Format, Pacer, Rate, Timestamp, Video};
use accelwire_core::cdi::wire::Metadata;

/// TAI at time 0, in milliseconds. It is a point of the grid at 25 frames a second.
const EPOCH: u64 = 1_800_000_000_000;

fn at(ms: u64) -> Time {
    Time(ms * 1_000_000)
}

fn tai(ms: u64) -> Timestamp {
    Timestamp(Duration::from_millis(EPOCH + ms))
}

struct Scene {
    live: bool,
    /// When the source has the content of this millisecond of the clip ready.
    source: fn(u64) -> u64,
    outage: Range<u64>,
    /// How long the link takes for a frame.
    frame_ms: u64,
    clip_ms: u64,
}

const CLIP: Scene =
    Scene { live: false, source: |ms| ms, outage: 0..0, frame_ms: 1, clip_ms: 6000 };
const LIVE: Scene = Scene { live: true, ..CLIP };

/// All in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Delivery {
    content: u64,
    stamp: u64,
    time: u64,
}

/// Plays frames of 40 ms and sound of 10 ms over a link that drops what has waited 200 ms if live.
fn play(scene: &Scene) -> [(Vec<Delivery>, Stats); 2] {
    let mut config = Config::default();
    config.live = scene.live;
    let mut playout = Playout::new(config);
    let video = Format::from(Video::new(2, 1, "25".parse().unwrap()));
    let sound = Format::from(Audio::new(ChannelGroup::Mono));
    let mut sources = [(video, 5, 40), (sound, 1440, 10)]
        .map(|(format, size, step)| (playout.add_track(), Arc::new(format), size, step, 0));
    let (mut link, mut busy_until) = (VecDeque::<(TrackId, Cue, u64)>::new(), None);
    let mut delivered = [vec![], vec![]];
    for ms in 0..2_000_000 {
        if scene.outage.contains(&ms) {
            link.drain(..)
                .for_each(|(_, cue, _)| drop(playout.sent(cue.data, Outcome::Interrupted)));
            playout.disconnected();
            busy_until = None;
        } else {
            playout.connected();
        }
        loop {
            for (track, format, size, step, next) in &mut sources {
                while (scene.source)(*next) <= ms && playout.has_room(at(ms), *track) {
                    let metadata = Metadata { user_data: *next, ..Metadata::default() };
                    playout.push(
                        at(ms),
                        *track,
                        Cue::new(metadata, Some(format.clone()), vec![0; *size]),
                    );
                    *next += *step;
                    if *next >= scene.clip_ms {
                        playout.end(*track);
                    }
                }
            }
            match playout.poll(at(ms), tai(ms)) {
                Step::Send { track, cue } => link.push_back((track, cue, ms)),
                Step::Dropped { .. } => {}
                Step::Wait(until) => break assert!(until.is_none_or(|until| until > at(ms))),
            }
        }
        while let Some(&(track, _, since)) = link.front() {
            let is_stale = scene.live && busy_until.is_none() && ms - since > 200;
            let takes = if track.0 == 0 && !is_stale { scene.frame_ms } else { 0 };
            if ms < *busy_until.get_or_insert(ms + takes) {
                break;
            }
            let (_, Cue { metadata, data, .. }, _) = link.pop_front().unwrap();
            busy_until = None;
            let is_late = 1000 * (ms - since) > metadata.max_latency_us;
            let outcome = if is_late { Outcome::Late } else { Outcome::OnTime };
            playout.sent(data, if is_stale { Outcome::Stale } else { outcome });
            let stamp = metadata.timestamp().0.as_millis() as u64 - EPOCH;
            let delivery = Delivery { content: metadata.user_data, stamp, time: ms };
            delivered[track.0].extend((!is_stale).then_some(delivery));
        }
        if playout.is_done() {
            assert!(delivered[0].iter().all(|frame| frame.stamp % 40 == 0));
            return [0, 1].map(|i| {
                let (all, stats) = (std::mem::take(&mut delivered[i]), playout.stats(TrackId(i)));
                assert!(all.is_sorted_by(|a, b| a.stamp < b.stamp && a.content < b.content));
                assert!(all.iter().all(|it| it.stamp <= it.time));
                assert_eq!(stats.completed, all.len() as u64);
                let dropped = stats.dropped_stale + stats.dropped_interrupted;
                assert_eq!(stats.played, stats.completed + dropped);
                assert_eq!(stats.played, scene.clip_ms.div_ceil(sources[i].3));
                (all, stats)
            });
        }
    }
    panic!("it never ended");
}

fn keeps_its_own_time(all: &[Delivery]) -> bool {
    all.iter().all(|it| it.stamp == it.content)
}

#[test]
fn a_healthy_source_loses_nothing_in_either_mode() {
    let file = |_| 0;
    for scene in [CLIP, LIVE, Scene { source: file, ..CLIP }, Scene { source: file, ..LIVE }] {
        for (all, stats) in play(&scene) {
            assert!(keeps_its_own_time(&all) && all.iter().all(|it| it.time <= it.stamp + 1));
            assert_eq!((stats.completed, stats.late), (stats.played, 0));
        }
    }
}

#[test]
fn a_clip_keeps_its_time_and_shows_any_delay_as_late_frames() {
    let paused = Scene { source: |ms| if ms < 1000 { ms } else { ms + 2000 }, ..CLIP };
    let (outage, slow) = (Scene { outage: 1001..3000, ..CLIP }, Scene { frame_ms: 80, ..CLIP });
    for (scene, late) in [(outage, 51), (paused, 125), (slow, 150)] {
        let [(frames, stats), (sound, _)] = play(&scene);
        assert!(keeps_its_own_time(&frames) && keeps_its_own_time(&sound));
        assert_eq!((stats.completed, stats.late), (150, late));
    }
}

#[test]
fn a_live_feed_is_back_with_its_camera_after_an_outage() {
    for (all, stats) in play(&Scene { outage: 1001..3000, ..LIVE }) {
        assert!(keeps_its_own_time(&all) && all.iter().all(|it| it.time <= it.stamp + 210));
        assert!(all.iter().filter(|it| it.stamp > 3040).all(|it| it.time <= it.stamp + 1));
        assert!((69..=71).contains(&(stats.completed * 100 / stats.played)));
    }
}

#[test]
fn live_stamps_follow_the_clock_after_a_pause_and_stay_in_sync() {
    let scene = Scene { source: |ms| if ms < 990 { ms } else { ms + 2013 }, ..LIVE };
    for (all, stats) in play(&scene) {
        assert!(
            all.iter().all(|it| it.stamp == it.content + if it.content < 990 { 0 } else { 2040 })
        );
        assert_eq!((stats.completed, stats.late), (stats.played, 0));
    }
}

#[test]
fn the_backlog_of_a_live_source_that_was_held_up_is_dropped() {
    let at_once = |ms: u64| if ms < 1000 { ms } else { ms.max(3000) };
    let slowly = |ms: u64| if ms < 1000 { ms } else { ms.max(3000 + (ms - 1000) / 2) };
    for source in [at_once, slowly] {
        for (all, _) in play(&Scene { source, clip_ms: 8000, ..LIVE }) {
            let end: Vec<_> = all.into_iter().filter(|it| it.content >= 6000).collect();
            assert!(end.len() >= 50 && keeps_its_own_time(&end), "{end:?}");
        }
    }
}

#[test]
fn a_slow_link_drops_live_frames_and_does_not_fall_behind() {
    let [(frames, stats), _] = play(&Scene { frame_ms: 80, ..LIVE });
    assert!(keeps_its_own_time(&frames) && frames.iter().all(|it| it.time <= it.stamp + 280));
    assert_eq!((stats.completed, stats.late), (78, 78));
}

#[test]
fn a_camera_whose_clock_differs_is_followed() {
    let (slow, fast): (fn(u64) -> u64, _) = (|ms| ms + ms / 500, |ms: u64| ms - ms / 500);
    for source in [slow, fast] {
        let [(frames, stats), _] = play(&Scene { source, clip_ms: 400_000, ..LIVE });
        assert!(frames.iter().all(|it| it.stamp.abs_diff(source(it.content)) <= 210));
        assert!(stats.dropped_stale <= 20 && stats.late < stats.played / 25, "{stats:?}");
    }
}

#[test]
fn a_track_that_is_not_ready_holds_the_start_up_for_a_second() {
    let mut playout = Playout::new(Config::default());
    let (ready, _silent) = (playout.add_track(), playout.add_track());
    let mut cue = Cue::new(Metadata::default(), None, vec![1]);
    cue.position = Some(Duration::from_millis(7));
    playout.push(at(0), ready, cue);
    assert_eq!(playout.poll(at(0), tai(0)), Step::Wait(None));
    playout.connected();
    assert_eq!(playout.poll(at(500), tai(500)), Step::Wait(Some(at(1500))));
    assert_eq!(playout.poll(at(1500), tai(1500)), Step::Wait(Some(at(1507))));
}

#[test]
fn stamps_lie_on_the_grid_at_60000_over_1001() {
    let rate = Rate::new(60_000, 1001).unwrap();
    let mut pacer = Pacer::new(rate, at(0), tai(3)).on_grid();
    let mut sound = pacer.beside("100".parse().unwrap());
    assert_eq!(sound.due(), pacer.due());
    let first_sound = sound.stamp(Metadata::default()).timestamp();

    let mut playout = Playout::new(Config::default());
    let (track, format) = (playout.add_track(), Arc::new(Format::from(Video::new(2, 1, rate))));
    playout.connected();
    let first = (u128::from(EPOCH + 3) * 60).div_ceil(1001);
    assert_eq!(first_sound.0.as_nanos(), first * 1_001_000_000_000 / 60_000);
    for frame in first..first + 100 {
        playout.push(at(0), track, Cue::new(Metadata::default(), Some(format.clone()), vec![0; 5]));
        assert_eq!(playout.poll(at(0), tai(3)), Step::Wait(Some(pacer.due())));
        let now = pacer.due() + Duration::from_millis(10);
        let Step::Send { cue, .. } = playout.poll(now, tai(0)) else { panic!() };
        assert_eq!(cue.metadata.timestamp().0.as_nanos(), frame * 1_001_000_000_000 / 60_000);
        assert_eq!(cue.metadata.max_latency_us, 6683);
        assert_eq!(cue.metadata, pacer.stamp_at(now, Metadata::default()));
    }
}
