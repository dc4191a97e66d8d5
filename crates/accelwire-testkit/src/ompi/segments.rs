//! Shared memory for simulations, and a job in it on which anything may scribble at any moment.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use accelwire_core::ompi::endpoint::shm::{self, Location, Memory, Neighbour};
use accelwire_core::ompi::endpoint::{Config, Event, Request};
use accelwire_core::ompi::wire::modex::Release;
use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};

use super::{Network, payload};

/// The segments of one host. It panics at an access that the endpoint promises not to make.
#[derive(Debug)]
pub struct Segments(Mutex<State>);

#[derive(Debug)]
struct State {
    segments: Vec<Vec<u8>>,
    /// After how many more accesses, which word changes to what. `None` is the word then accessed.
    scribbles: Vec<(u8, Option<Location>, u64)>,
    is_scribbled: bool,
    /// How many more copies between processes work.
    copies: usize,
}

impl Segments {
    /// For a host with that many ranks.
    pub fn new(ranks: usize, config: &shm::Config) -> Arc<Self> {
        let (len, mut segment) = config.new_segment(ranks);
        segment.resize(len, 0);
        let segments = vec![segment; ranks];
        let state = State { segments, scribbles: Vec::new(), is_scribbled: false, copies: 0 };
        Arc::new(Self(Mutex::new(state)))
    }

    /// Lets the next `count` copies between processes work. It says how many were left.
    pub fn allow_copies(&self, count: usize) -> usize {
        std::mem::replace(&mut self.state().copies, count)
    }

    /// The memory of this process, if one more copy may work.
    fn process(&self) -> Option<File> {
        let copies = &mut self.state().copies;
        *copies = copies.checked_sub(1)?;
        Some(File::options().read(true).write(true).open("/proc/self/mem").expect("it is our own"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no access has panicked")
    }

    fn with<T>(&self, at: Location, len: usize, access: impl FnOnce(&mut [u8]) -> T) -> T {
        let State { segments, scribbles, .. } = &mut *self.state();
        if let Some((accesses, place, value)) = scribbles.last_mut() {
            let Location { segment, offset } = place.unwrap_or(at);
            match accesses.checked_sub(1) {
                Some(left) => *accesses = left,
                None => {
                    let segment = &mut segments[segment as usize];
                    let start = offset as usize / 8 % (segment.len() / 8) * 8;
                    segment[start..][..8].copy_from_slice(&value.to_ne_bytes());
                    scribbles.pop();
                }
            }
        }
        access(&mut segments[at.segment as usize][at.offset as usize..][..len])
    }

    fn update(&self, at: Location, new: impl FnOnce(u64) -> u64) -> u64 {
        assert!(at.offset.is_multiple_of(8));
        self.with(at, 8, |bytes| {
            let old = u64::from_ne_bytes(bytes.try_into().expect("it is a word"));
            bytes.copy_from_slice(&new(old).to_ne_bytes());
            old
        })
    }
}

impl Memory for Segments {
    fn size(&self, segment: u32) -> usize {
        self.state().segments[segment as usize].len()
    }

    fn load(&self, at: Location) -> u64 {
        self.update(at, |old| old)
    }

    fn store(&self, at: Location, value: u64) {
        self.swap(at, value);
    }

    fn swap(&self, at: Location, value: u64) -> u64 {
        self.update(at, |_| value)
    }

    fn replace(&self, at: Location, old: u64, new: u64) -> bool {
        self.update(at, |found| if found == old { new } else { found }) == old
    }

    fn fence(&self) {}

    fn read(&self, at: Location, into: &mut [u8]) {
        self.with(at, into.len(), |bytes| into.copy_from_slice(bytes));
    }

    fn write(&self, at: Location, bytes: &[u8]) {
        self.with(at, bytes.len(), |room| room.copy_from_slice(bytes));
    }

    fn has_doorbell(&self) -> bool {
        true
    }

    /// Unless they are allowed, copies are denied, as by Yama. Once the bytes no longer matter they seem to work.
    fn reaches_process(&self, _: u32) -> bool {
        true
    }

    fn read_process(&self, _: u32, address: u64, into: &mut [u8]) -> bool {
        self.process().is_some_and(|memory| memory.read_exact_at(into, address).is_ok())
            || self.state().is_scribbled
    }

    fn write_process(&self, _: u32, address: u64, bytes: &[u8]) -> bool {
        self.process().is_some_and(|memory| memory.write_all_at(bytes, address).is_ok())
    }

    fn has_ended(&self, _: u32) -> bool {
        self.state().is_scribbled
    }
}

impl Network {
    /// Puts `ranks` on one host, in that order. Unless they `are_ours`, they treat each other as
    /// real ranks.
    pub fn share_memory(
        &mut self,
        ranks: &[u32],
        are_ours: bool,
        config: &shm::Config,
    ) -> Arc<Segments> {
        let segments = Segments::new(ranks.len(), config);
        let all: Vec<_> = ranks.iter().map(|&n| Neighbour::new(Rank(n), are_ours, true)).collect();
        for &rank in ranks {
            self.ranks[rank as usize].endpoint.share_memory(segments.clone(), &all, config.clone());
        }
        segments
    }
}

/// Runs three ranks of one host as `script` says. Whatever it scribbles, none may panic or hang, and
/// every request ends. If it scribbles nothing, every message arrives whole and in order.
pub fn check_shared_memory(script: &[u8]) {
    let Some((&[setup, sizes], script)) = script.split_first_chunk() else { return };
    let mut config = shm::Config::default();
    config.release = if setup & 1 == 0 { Release::V4_1 } else { Release::V5_0 };
    (config.segment_size, config.fbox_size) = (usize::from(sizes & 7) << 13, 256);
    (config.eager_limit, config.max_send_size) = (2048, 128 << (sizes >> 3 & 7));
    (config.fbox_threshold, config.fbox_max) = ((setup >> 2 & 3).into(), (sizes >> 6).into());
    let mut limits = Config::default();
    (limits.max_unexpected_bytes, limits.max_resized_bytes) = (1 << (10 + (setup >> 5)), 1 << 20);
    let mut network = Network::new(3, &limits, 0);
    let segments = network.share_memory(&[2, 0, 1], setup & 2 == 0, &config);

    let mut sent: [[Vec<Vec<u8>>; 3]; 3] = Default::default();
    let mut receives: [[Vec<Request>; 3]; 3] = Default::default();
    let mut sends = Vec::new();
    let pattern = |from: usize| Pattern::new(Rank(from as u32), Tag(7));
    for (seed, &[action, who, a, b]) in (0..).zip(script.as_chunks().0) {
        let (us, them) = (usize::from(who % 3), usize::from(who % 3 + 1 + who / 3 % 2) % 3);
        let (endpoint, to) =
            (&mut network.ranks[us].endpoint, Envelope::new(Rank(them as u32), Tag(7)));
        match action % 16 {
            kind @ 0..=6 => {
                let message = payload(usize::from(a) << (b % 10), seed);
                match kind {
                    0 => sends.push((us, endpoint.send_synchronous(to, message.clone()))),
                    1 if endpoint.send_now(to, &message) => {}
                    _ => sends.push((us, endpoint.send(to, message.clone()))),
                }
                sent[us][them].push(message);
            }
            7..=9 if receives[them][us].len() < sent[them][us].len() => {
                receives[them][us].push(endpoint.receive_resized(pattern(them), Vec::new()));
            }
            10 => {
                let (mut into, next) = (vec![0; 2048], receives[them][us].len());
                if let Some(status) =
                    endpoint.receive_now(pattern(them), |len| into.get_mut(..len), || false)
                    && !segments.state().is_scribbled
                {
                    assert!(into[..status.len as usize] == sent[them][us].remove(next));
                }
            }
            15 if setup & 16 != 0 => {
                let place = Location { segment: us as u32, offset: u32::from(b) * 8 };
                let near = u64::from(a & 3) << 32 | (4096 + u64::from(b) * 64);
                let values = [near, u64::from(b), u64::from(b) << 32 | 0x41, !u64::from(b)];
                let state = &mut *segments.state();
                state.scribbles.push((
                    a >> 2,
                    (who >= 192).then_some(place),
                    values[usize::from(action >> 6)],
                ));
                state.is_scribbled = true;
            }
            _ => _ = network.ranks[us].run(),
        }
    }
    for (from, to) in (0..9).map(|n| (n / 3, n % 3)) {
        let receive = || network.ranks[to].endpoint.receive_resized(pattern(from), Vec::new());
        receives[from][to].resize_with(sent[from][to].len(), receive);
    }
    network.settle();
    network.ranks.iter_mut().for_each(|rank| rank.endpoint.abort());
    network.settle();

    let is_sound = !segments.state().is_scribbled;
    for (rank, send) in sends {
        let (_, result) = network.ranks[rank].sent(send).expect("every request ends");
        assert!(result.is_ok() || !is_sound, "{result:?}");
    }
    for (from, to) in (0..9).map(|n| (n / 3, n % 3)) {
        for (&receive, message) in receives[from][to].iter().zip(&sent[from][to]) {
            let (buf, result) = network.ranks[to].received(receive).expect("every request ends");
            assert!(!is_sound || (result.is_ok() && buf == *message), "{result:?}");
        }
    }
    assert!(network.ranks.iter().all(|rank| rank.events.contains(&Event::Finished)));
}
