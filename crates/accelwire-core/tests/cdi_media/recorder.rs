//! What goes into a recording, and the delay buffer.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::recorder::{
    Arrival, Config, Notice, Output, Recorder, Shortfall, Step,
};
use accelwire_core::cdi::media::{
    Ancillary, Audio, ChannelGroup, DelayBuffer, DelayConfig, Format, StreamId, Timestamp, Video,
};
use accelwire_core::cdi::wire::Metadata;

const EPOCH: u64 = 1_800_000_000_000;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn peer(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new([10, 0, 0, 1].into(), port)
}

/// A recorder whose files hold a number for each frame, or each millisecond of sound: the
/// `user_data` of its payload, or 0 for silence.
struct Rig {
    recorder: Recorder<Vec<u8>>,
    now: Time,
    sender: u16,
    /// By output and part.
    files: [[Vec<u64>; 2]; 3],
    notices: Vec<Notice>,
}

impl Rig {
    fn new(outputs: &[Output], configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        configure(&mut config);
        let mut recorder = Recorder::new(config);
        outputs.iter().for_each(|&output| _ = recorder.add_output(output, None, Duration::ZERO));
        Self { recorder, now: Time(0), sender: 1, files: Default::default(), notices: vec![] }
    }

    fn synced() -> Self {
        Self::new(&[Output::Video, Output::Audio], |_| {})
    }

    fn push(&mut self, stream: u16, format: Format, size: usize, stamp: u64, user_data: u64) {
        let mut metadata = Metadata::for_stream(StreamId(stream));
        metadata.set_timestamp(Timestamp(ms(stamp)));
        (metadata.user_data, metadata.max_latency_us) = (user_data, 40_000);
        let arrival = Arrival::new(metadata, Some(Arc::new(format)), vec![0; size]);
        self.recorder.push(self.now, peer(self.sender), arrival, false);
        self.drain();
    }

    fn frame(&mut self, stamp: u64, number: u64) {
        self.push(0, Video::new(2, 1, "25".parse().unwrap()).into(), 5, stamp, number);
    }

    fn sound(&mut self, stamp: u64, number: u64) {
        self.push(1, Audio::new(ChannelGroup::Mono).into(), 144 * 20, stamp, number);
    }

    /// Frames with their sound, in real time.
    fn clip(&mut self, epoch: u64, numbers: impl IntoIterator<Item = u64>) {
        for n in numbers {
            self.now = self.now + ms(40);
            self.sound(epoch + 40 * n, n);
            self.frame(epoch + 40 * n, n);
            self.sound(epoch + 40 * n + 20, n);
        }
    }

    fn drain(&mut self) {
        loop {
            let write = match self.recorder.poll(self.now) {
                Step::Write(write) => write,
                Step::Notice(notice) => {
                    self.notices.push(notice);
                    continue;
                }
                Step::Wait(_) => return,
            };
            let file = &mut self.files[write.output.0][write.part as usize];
            let (number, fill) = (write.arrival.metadata.user_data, write.fill as usize);
            match write.arrival.format.as_deref().unwrap() {
                Format::Audio(_) => file.extend([vec![0; fill / 48], vec![number; 20]].concat()),
                Format::Video(_) => {
                    file.extend(vec![*file.last().unwrap_or(&number); fill]);
                    file.push(number);
                }
                _ => file.push(write.position.as_millis() as u64),
            }
        }
    }

    fn finish(&mut self) -> Result<(), Shortfall> {
        let verdict = self.recorder.finish(self.now);
        self.drain();
        verdict
    }

    fn video(&self) -> &[u64] {
        &self.files[0][0]
    }

    /// The sound at the start of each frame.
    fn sound_by_frames(&self, part: usize) -> Vec<u64> {
        self.files[1][part].iter().step_by(40).copied().collect()
    }
}

#[test]
fn a_lost_frame_is_repeated_and_lost_sound_is_silence() {
    let mut rig = Rig::synced();
    rig.clip(EPOCH, [1, 2, 5, 6]);
    assert!(matches!(rig.finish(), Err(Shortfall::Lost { count: 6, .. })));
    assert_eq!(rig.video(), [1, 2, 2, 2, 5, 6]);
    assert_eq!(rig.sound_by_frames(0), [1, 2, 0, 0, 5, 6]);
    let stats = rig.recorder.stats();
    assert_eq!((stats.repeated_frames, stats.silent_samples, stats.taken), (2, 3840, 12));
}

#[test]
fn joining_in_the_middle_pads_the_start_and_is_no_loss() {
    let mut rig = Rig::new(&[Output::Video, Output::Audio, Output::Data], |_| {});
    rig.push(2, Ancillary::default().into(), 4, EPOCH + 45, 0);
    rig.sound(EPOCH + 20, 9);
    rig.clip(EPOCH, [1, 2]);
    assert_eq!(rig.finish(), Ok(()));
    assert_eq!((rig.video(), &rig.files[2][0][..]), (&[1, 1, 2][..], &[45][..]));
    assert_eq!(rig.files[1][0][..60], [[0; 20], [9; 20], [1; 20]].concat());
}

#[test]
fn sound_that_starts_late_or_never_does_not_hold_the_picture_up() {
    let mut rig = Rig::synced();
    for n in 1..=30 {
        rig.now = rig.now + ms(40);
        rig.frame(EPOCH + 40 * n, n);
    }
    assert_eq!(rig.video().len(), 30);
    rig.clip(EPOCH, [31]);
    assert_eq!(rig.sound_by_frames(0), [vec![0; 30], vec![31]].concat());

    let mut rig = Rig::synced();
    rig.frame(EPOCH, 1);
    assert_eq!(rig.finish().unwrap_err().to_string(), "no audio came");
    assert_eq!(rig.video(), [1]);
}

#[test]
fn stamps_that_jitter_or_are_absent_change_nothing() {
    let mut rng = fastrand::Rng::with_seed(3);
    for scale in [1, 0] {
        let mut rig = Rig::synced();
        for n in 1..=100 {
            rig.frame(scale * (EPOCH + 40 * n + rng.u64(..8) * u64::from(n > 1)), n);
            [0, 20].into_iter().for_each(|at| {
                rig.sound(scale * (EPOCH + 40 * n + at + rng.u64(..8) * u64::from(n > 1)), n)
            });
        }
        assert_eq!(rig.finish(), Ok(()));
        assert!(rig.video().iter().copied().eq(1..=100) && rig.sound_by_frames(0) == rig.video());
    }
}

#[test]
fn a_step_of_the_senders_clock_keeps_the_sync_and_fills_no_hours() {
    for epoch in [EPOCH + 3_600_000, EPOCH - 3_600_000] {
        let mut rig = Rig::synced();
        rig.clip(EPOCH, 1..=3);
        rig.clip(epoch, 4..=6);
        assert_eq!(rig.finish().is_ok(), epoch < EPOCH);
        assert!(rig.video().iter().copied().eq(1..=6) && rig.sound_by_frames(0) == rig.video());
        assert_eq!(rig.notices, [Notice::Jump]);
    }
}

#[test]
fn a_stream_that_runs_ahead_of_its_stamps_is_kept_and_the_other_waits_for_it() {
    let mut rig = Rig::synced();
    rig.clip(EPOCH, 1..=3);
    [(40, 7), (80, 8), (120, 9)]
        .into_iter()
        .for_each(|(stamp, number)| rig.frame(EPOCH + stamp, number));
    rig.clip(EPOCH, 4..=5);
    assert_eq!(rig.video(), [1, 2, 3, 7, 8, 9, 4, 5]);
    assert_eq!(rig.sound_by_frames(0), [1, 2, 3, 0, 0, 0, 4, 5]);
}

#[test]
fn stamps_cannot_fill_a_disk_faster_than_the_clock() {
    let mut rig = Rig::new(&[Output::Video], |_| {});
    (0..100).for_each(|n| rig.frame(EPOCH + 50_000 * n, n));
    assert!(rig.video().len() <= 100 + 60 * 25);
}

#[test]
fn nor_can_a_frame_that_lasts_for_a_day() {
    let mut rig = Rig::synced();
    rig.push(0, Video::new(2, 1, "1/86400".parse().unwrap()).into(), 5, EPOCH, 1);
    rig.sound(EPOCH, 1);
    rig.sound(1, 2);
    _ = rig.finish();
    assert!(rig.recorder.stats().silent_samples <= 60 * 48_000);
}

#[test]
fn a_sender_that_reconnects_without_its_formats_is_still_recorded() {
    let mut rig = Rig::new(&[Output::Video], |_| {});
    rig.frame(0, 1);
    rig.recorder.disconnected(rig.now, peer(1), false);
    let metadata = Metadata { user_data: 2, ..Metadata::for_stream(StreamId(0)) };
    rig.recorder.push(rig.now, peer(1), Arrival::new(metadata, None, vec![0; 5]), false);
    assert_eq!((rig.finish(), rig.video()), (Ok(()), &[1, 2][..]));
}

#[test]
fn a_stray_sender_is_named_once_and_its_goodbye_ends_nothing() {
    let mut rig = Rig::new(&[Output::BackToBack { kind: None }], |config| config.once = true);
    [2, 1].into_iter().for_each(|port| rig.recorder.connected(peer(port)));
    for (sender, n) in [(1, 1), (2, 1000), (1, 2), (2, 1001), (1, 3)] {
        rig.sender = sender;
        rig.frame(EPOCH + 40 * n, n);
    }
    rig.recorder.lost(peer(2), 5);
    rig.recorder.disconnected(rig.now, peer(2), true);
    assert!(!rig.recorder.is_done(rig.now));
    assert!(matches!(rig.finish(), Err(Shortfall::NoGoodbye { .. })));
    rig.recorder.disconnected(rig.now, peer(1), true);
    assert!(rig.recorder.is_done(rig.now) && rig.finish().is_ok() && rig.video() == [1, 2, 3]);
    let notices: Vec<_> = rig.notices.iter().map(Notice::to_string).collect();
    assert_eq!(notices, ["10.0.0.1:2 is not recorded, because 10.0.0.1:1 came first"]);
}

#[test]
fn after_a_break_a_stray_waits_and_a_restarted_sender_does_not() {
    let mut rig = Rig::new(&[Output::Video], |_| {});
    let send = |rig: &mut Rig, sender, n| {
        rig.sender = sender;
        rig.recorder.connected(peer(sender));
        rig.frame(EPOCH + 40 * n, 100 * u64::from(sender) + n);
    };
    [1, 2].into_iter().for_each(|sender| send(&mut rig, sender, 1));
    rig.recorder.disconnected(rig.now, peer(1), false);
    [2, 3].into_iter().for_each(|sender| send(&mut rig, sender, 3));
    rig.recorder.disconnected(rig.now, peer(3), false);
    rig.now = rig.now + ms(3000);
    send(&mut rig, 2, 4);
    assert_eq!(rig.video(), [101, 101, 303, 204]);
}

#[test]
fn the_next_programme_after_a_goodbye_follows_without_a_gap() {
    let mut rig = Rig::synced();
    rig.clip(EPOCH, 1..=2);
    rig.frame(EPOCH + 120, 3);
    rig.recorder.disconnected(rig.now, peer(1), true);
    rig.sender = 2;
    rig.clip(EPOCH + 30_000, 4..=5);
    assert_eq!(rig.finish(), Ok(()));
    assert_eq!(
        (rig.video(), &rig.sound_by_frames(0)[..]),
        (&[1, 2, 3, 4, 5][..], &[1, 2, 0, 4, 5][..])
    );
}

#[test]
fn another_format_begins_new_parts_and_a_wrong_size_is_left_out() {
    let mut rig = Rig::synced();
    let wide = || Format::from(Video::new(4, 1, "25".parse().unwrap()));
    rig.clip(EPOCH, 1..=2);
    rig.push(0, wide(), 10, EPOCH + 120, 3);
    rig.sound(EPOCH + 120, 3);
    assert!(matches!(rig.finish(), Err(Shortfall::Split { parts: 2, .. })));
    assert_eq!((&rig.files[0], &rig.sound_by_frames(1)), (&[vec![1, 2], vec![3]], &vec![3]));

    let mut rig = Rig::new(&[Output::Video], |_| {});
    [(1, 10), (2, 9), (3, 11), (4, 10)]
        .into_iter()
        .for_each(|(n, size)| rig.push(0, wide(), size, EPOCH + 40 * n, n));
    assert!(matches!(rig.finish(), Err(Shortfall::Lost { count: 2, .. })));
    assert!(rig.video() == [1, 1, 1, 4] && matches!(rig.notices[..], [Notice::WrongSize { .. }]));
}

#[test]
fn a_count_of_frames_takes_the_sound_that_goes_with_them() {
    let mut rig = Rig::new(&[Output::Video, Output::Audio], |config| config.count = Some(2));
    rig.clip(EPOCH, [1]);
    assert!(matches!(
        rig.recorder.finish(rig.now),
        Err(Shortfall::Short { taken: 1, count: 2, .. })
    ));
    rig.frame(EPOCH + 80, 2);
    assert!(!rig.recorder.is_done(rig.now));
    [80, 100].into_iter().for_each(|stamp| rig.sound(EPOCH + stamp, 2));
    assert!(rig.recorder.is_done(rig.now));
    rig.clip(EPOCH, [3]);
    assert_eq!((rig.finish(), rig.video().len(), rig.files[1][0].len()), (Ok(()), 2, 80));
}

#[test]
fn appended_files_of_unequal_length_are_levelled_first() {
    let mut rig = Rig::new(&[], |_| {});
    rig.recorder.add_output(Output::Video, None, ms(400));
    rig.recorder.add_output(Output::Audio, None, ms(430));
    rig.clip(EPOCH, [1]);
    assert_eq!((rig.video(), &rig.files[1][0][9..11]), (&[1, 1][..], &[0, 1][..]));
}

#[test]
fn a_clip_that_goes_on_where_its_appended_files_end_is_not_filled() {
    let mut rig = Rig::new(&[], |_| {});
    rig.recorder.add_output(Output::Video, None, ms(400));
    rig.recorder.add_output(Output::Audio, None, ms(380));
    rig.sound(EPOCH + 380, 9);
    rig.clip(EPOCH, [10, 11]);
    let stats = rig.recorder.stats();
    assert_eq!((rig.video(), stats.repeated_frames, stats.silent_samples), (&[10, 11][..], 0, 0));
}

#[test]
fn what_a_break_cut_off_is_lost_only_if_it_does_not_come_again() {
    for (next, lost) in [(Some(2), 0), (Some(3), 1), (None, 1)] {
        let mut rig = Rig::new(&[Output::BackToBack { kind: None }], |_| {});
        rig.frame(EPOCH + 40, 1);
        rig.recorder.lost(peer(1), 1);
        rig.recorder.disconnected(rig.now, peer(1), false);
        next.into_iter().for_each(|n| rig.frame(EPOCH + 40 * n, n));
        assert_eq!(rig.recorder.stats().lost, lost);
    }
}

#[test]
fn a_sender_that_falls_behind_its_stamps_is_late() {
    let mut rig = Rig::new(&[Output::Count { kind: None }], |_| {});
    rig.clip(EPOCH, 1..=10);
    rig.now = rig.now + ms(2000);
    rig.clip(EPOCH, 11..=15);
    assert_eq!((rig.recorder.stats().late, rig.finish()), (15, Ok(())));
}

#[test]
fn the_delay_buffer_evens_out_jitter_and_survives_a_step_of_the_clock() {
    let mut rng = fastrand::Rng::with_seed(5);
    // A payload every 10 ms takes up to 60 ms, and the sender's clock goes back an hour at 3 s.
    let stamp = |n: u64| Timestamp(ms(EPOCH + 10 * n - if n < 300 { 0 } else { 3_600_000 }));
    let arrivals: Vec<u64> =
        (0..700).map(|n| 10 * n + if n % 5 == 0 { 0 } else { rng.u64(..60) }).collect();
    let (mut buffer, mut left) = (DelayBuffer::new(DelayConfig::default()), Vec::new());
    for now in 0..8000 {
        for n in (0..700).filter(|&n| arrivals[n as usize] == now) {
            buffer.push(Time(0) + ms(now), stamp(n), 1, n);
        }
        left.extend(std::iter::from_fn(|| buffer.pop(Time(0) + ms(now))).map(|n| (n, now)));
    }
    assert_eq!(left.len(), 700);
    for steady in [&left[..280], &left[450..]] {
        assert!(steady.is_sorted());
        assert!(steady.iter().all(|(n, time)| (67..=68).contains(&(time - 10 * n))), "{steady:?}");
    }
}

#[test]
fn a_full_delay_buffer_lets_the_oldest_go_early() {
    let mut config = DelayConfig::default();
    config.max_bytes = 10;
    let mut buffer = DelayBuffer::new(config);
    [2, 1].into_iter().for_each(|n| buffer.push(Time(0), Timestamp(ms(n)), 6, n));
    assert_eq!([buffer.pop(Time(0)), buffer.pop(Time(0))], [Some(1), None]);
}
