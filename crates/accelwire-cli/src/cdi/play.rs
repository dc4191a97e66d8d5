//! Sends tracks of video and audio, each payload when it is due.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::cdi::media::Pacer;
use accelwire_core::cdi::wire::Metadata;
use accelwire_os::Clock;
use accelwire_socket::cdi::tai_now;
use anyhow::Result;

use super::live_line::shortest;
use super::session::{News, Session};
use super::track::{Piece, Track};

/// A track's buffers hold a quarter of a second, which covers a long round trip, within these limits.
const BUFFERED_BYTES: u64 = 64 << 20;
const FEWEST_BUFFERS: u64 = 4;
const MOST_BUFFERS: u64 = 1024;

/// How long the first track that is ready waits for the other, so that they start together.
const START_WAIT: Duration = Duration::from_secs(1);

/// While a payload is overdue from its file, the connection and the file are looked at in turn.
const BUSY_TURN: Duration = Duration::from_millis(1);
const IDLE_TURN: Duration = Duration::from_millis(20);

struct Playing<'a> {
    track: &'a Track,
    give_buffer: mpsc::Sender<Vec<u8>>,
    ready: VecDeque<Vec<u8>>,
    has_ended: bool,
    /// `None` until the start.
    pacer: Option<Pacer>,
    sent: u64,
}

struct Player<'a> {
    tracks: Vec<Playing<'a>>,
    pieces: mpsc::Receiver<Piece>,
    clock: Clock,
    start_by: Option<Time>,
    /// Why a file ended early. What came before it is still sent.
    failure: Option<anyhow::Error>,
}

/// Returns once every payload is confirmed, with how many each track had or why one ended early.
pub fn play(tracks: &[Track], session: &mut Session<'_>) -> Result<Result<Vec<u64>>> {
    tracks.iter().try_for_each(|track| session.set_format(track.stream, &track.format))?;
    let mut player = Player::new(tracks);
    loop {
        while let Ok(piece) = player.pieces.try_recv() {
            player.take(piece);
        }
        player.send_due(session)?;
        if session.unconfirmed() == 0 && !player.tracks.iter().any(Playing::has_more) {
            let counts = player.tracks.iter().map(|playing| playing.sent).collect();
            return Ok(player.failure.map_or(Ok(counts), Err));
        }
        let timeout = player.next_timeout(session);
        match session.work(timeout)? {
            Some(News::Up) => player.skip_outage(),
            Some(News::Confirmed(stream, buf)) => {
                let owner = player.tracks.iter().find(|it| Some(it.track.stream) == stream);
                // Its reader is gone once the file has ended.
                _ = owner.map(|playing| playing.give_buffer.send(buf));
            }
            None => {}
        }
    }
}

impl<'a> Player<'a> {
    fn new(tracks: &'a [Track]) -> Self {
        let (give_piece, pieces) = mpsc::channel();
        let tracks = tracks.iter().map(|track| Playing::new(track, give_piece.clone())).collect();
        Self { tracks, pieces, clock: Clock::new(), start_by: None, failure: None }
    }

    fn take(&mut self, (stream, piece): Piece) {
        let Some(playing) = self.tracks.iter_mut().find(|it| it.track.stream == stream) else {
            return;
        };
        match piece {
            Ok(Some(buf)) => playing.ready.push_back(buf),
            Ok(None) => playing.has_ended = true,
            Err(error) => {
                playing.has_ended = true;
                self.failure.get_or_insert(error);
            }
        }
    }

    fn send_due(&mut self, session: &mut Session<'_>) -> Result<()> {
        if session.is_ready() && self.tracks[0].pacer.is_none() {
            self.start_if_ready();
        }
        // Sound that queues behind a frame is not late until that frame is.
        let longest = self.tracks.iter().map(|it| it.track.rate.duration_of(1)).max();
        let max_latency_us = longest.unwrap_or_default().as_micros() as u64;
        let now = self.clock.now();
        while session.is_ready()
            && let Some(playing) = (self.tracks.iter_mut())
                .filter(|it| !it.ready.is_empty() && it.due().is_some_and(|due| due <= now))
                .min_by_key(|it| it.due())
            && let (Some(pacer), Some(buf)) = (&mut playing.pacer, playing.ready.pop_front())
        {
            let stream = playing.track.stream;
            let metadata = Metadata {
                user_data: playing.sent,
                max_latency_us,
                ..Metadata::for_stream(stream)
            };
            session.send(Some(stream), pacer.stamp(metadata), buf)?;
            playing.sent += 1;
        }
        Ok(())
    }

    /// One program may feed both pipes and be blocked on the first, so the wait for the second ends.
    fn start_if_ready(&mut self) {
        if self.tracks.iter().all(|it| it.ready.is_empty()) {
            return;
        }
        let (now, stamp) = (self.clock.now(), tai_now());
        let start_by = *self.start_by.get_or_insert(now + START_WAIT);
        if start_by <= now || !self.tracks.iter().any(Playing::awaits_file) {
            for playing in &mut self.tracks {
                playing.pacer = Some(Pacer::new(playing.track.rate, now, stamp));
            }
        }
    }

    /// Goes on from now at the normal rate, instead of rushing to catch up.
    fn skip_outage(&mut self) {
        let due = self.tracks.iter().filter(|it| it.has_more()).filter_map(Playing::due).min();
        let outage = due.map_or(Duration::ZERO, |due| self.clock.now().since(due));
        self.tracks
            .iter_mut()
            .flat_map(|it| &mut it.pacer)
            .for_each(|pacer| pacer.postpone(outage));
    }

    /// How long the connection may be waited on. If it has nothing to do and a file does, this waits
    /// on the file instead.
    fn next_timeout(&mut self, session: &Session<'_>) -> Option<Duration> {
        if !session.is_ready() {
            // A file's end needs no connection.
            return self.tracks.iter().any(Playing::awaits_file).then_some(IDLE_TURN);
        }
        let until_due = |it: &Playing<'_>| it.due().map(|due| self.clock.until(due));
        let next_send =
            shortest(self.tracks.iter().filter(|it| !it.ready.is_empty()).map(until_due));
        let awaiting = self.tracks.iter().filter(|it| it.awaits_file());
        let Some(next_needed) = awaiting.map(|it| until_due(it).unwrap_or_default()).min() else {
            return next_send;
        };
        if session.unconfirmed() > 0 {
            return shortest([next_send, Some(next_needed.max(BUSY_TURN))]);
        }
        if let Ok(piece) = self.pieces.recv_timeout(next_send.unwrap_or(IDLE_TURN).min(IDLE_TURN)) {
            self.take(piece);
        }
        Some(Duration::ZERO)
    }
}

impl<'a> Playing<'a> {
    fn new(track: &'a Track, pieces: mpsc::Sender<Piece>) -> Self {
        let give_buffer = track.start_reading(pieces);
        let per_second = u64::from(track.rate.numerator() / track.rate.denominator());
        let count = (per_second / 4).min(BUFFERED_BYTES / track.payload_bytes);
        for _ in 0..count.clamp(FEWEST_BUFFERS, MOST_BUFFERS) {
            _ = give_buffer.send(Vec::new());
        }
        Self { track, give_buffer, ready: VecDeque::new(), has_ended: false, pacer: None, sent: 0 }
    }

    fn due(&self) -> Option<Time> {
        self.pacer.as_ref().map(Pacer::due)
    }

    fn has_more(&self) -> bool {
        !self.ready.is_empty() || !self.has_ended
    }

    fn awaits_file(&self) -> bool {
        self.ready.is_empty() && !self.has_ended
    }
}
