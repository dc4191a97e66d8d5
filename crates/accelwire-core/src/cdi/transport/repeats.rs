//! Recognises payloads that a transmitter sends again after a reconnect.
//!
//! A broken connection can lose the confirmations of payloads that did arrive. Payload numbers
//! start again at 0, so those are known only by what they look like.

use alloc::collections::VecDeque;
use core::hash::BuildHasher;
use core::net::SocketAddrV4;

use foldhash::quality::FixedState;

use crate::cdi::fabric::WINDOW;
use crate::cdi::media::Format;
use crate::cdi::payload::Payload;

/// How many bytes from each end of a payload go into its fingerprint.
const SAMPLE: usize = 32;

/// What one transmitter has delivered lately. Sound overtakes pictures, so each keeps its own order.
#[derive(Debug, Default)]
pub(super) struct History {
    sound: Lane,
    others: Lane,
}

impl History {
    /// Takes note of a payload, and gives whether it belongs to a run at the start of a connection
    /// that repeats the end of an earlier one.
    pub(super) fn is_repeat(&mut self, payload: &Payload) -> bool {
        let format = payload.stream.as_ref().and_then(|it| it.format.as_ref()?.as_deref().ok());
        let is_sound = matches!(format, Some(Format::Audio(_)));
        if is_sound { &mut self.sound } else { &mut self.others }.is_repeat(payload)
    }
}

/// Fingerprints of the latest payloads: as many as a transmitter can have unconfirmed.
#[derive(derive_more::Debug, Default)]
struct Lane {
    #[debug(skip)]
    fingerprints: VecDeque<u64>,
    /// How many at the end the transmitter is about to repeat. `None` until the connection's first
    /// payload has shown that.
    expected: Option<usize>,
}

impl Lane {
    fn is_repeat(&mut self, payload: &Payload) -> bool {
        let (fingerprint, known) = (fingerprint(payload), &mut self.fingerprints);
        let expected = self.expected.unwrap_or_else(|| {
            let mut matches = known.iter().rev().zip(1..).filter(|(old, _)| **old == fingerprint);
            match (matches.next(), matches.next()) {
                (Some((_, from_the_end)), None) => from_the_end,
                // Payloads that all look alike cannot be told from new ones.
                _ => 0,
            }
        });
        let is_repeat = expected > 0 && known[known.len() - expected] == fingerprint;
        self.expected = Some(if is_repeat { expected - 1 } else { 0 });
        if !is_repeat {
            if known.len() == WINDOW {
                known.pop_front();
            }
            known.push_back(fingerprint);
        }
        is_repeat
    }
}

/// It leaves out what changes from one try to the next: the start time and an attached format.
fn fingerprint(Payload { metadata, data, stream, .. }: &Payload) -> u64 {
    let sample = data.len().min(SAMPLE);
    FixedState::default().hash_one((
        (metadata.user_data, metadata.ptp_seconds, metadata.ptp_nanoseconds),
        stream.as_ref().map(|stream| stream.id),
        (data.len(), &data[..sample], &data[data.len() - sample..]),
    ))
}

/// The histories of the latest transmitters whose connections broke.
#[derive(Debug)]
pub(super) struct Departed {
    histories: VecDeque<(SocketAddrV4, History)>,
    limit: usize,
}

impl Departed {
    pub(super) fn new(limit: usize) -> Self {
        Self { histories: VecDeque::new(), limit }
    }

    pub(super) fn keep(&mut self, peer: SocketAddrV4, mut history: History) {
        if !(history.sound.fingerprints.is_empty() && history.others.fingerprints.is_empty()) {
            if self.histories.len() >= self.limit {
                self.histories.pop_front();
            }
            (history.sound.expected, history.others.expected) = (None, None);
            self.histories.push_back((peer, history));
        }
    }

    pub(super) fn take(&mut self, peer: SocketAddrV4) -> History {
        let index = self.histories.iter().position(|(address, _)| *address == peer);
        index.and_then(|index| self.histories.remove(index)).map(|(_, h)| h).unwrap_or_default()
    }
}
