//! Checks the FIFO, a fast box and the doorbell under every interleaving and reordering, with `loom`.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use super::fifo::{self, BODY, Fifo};
use super::layout::{Layout, Pool, SLEEP};
use super::memory::Segments;
use super::transport::Transport;
use super::{Config, Location, Memory, Neighbour, fast_box};
use crate::ompi::Rank;

/// Only the words that a test names exist. Bodies are whole words, read and written with no order.
struct Words {
    words: Vec<(Location, AtomicU64)>,
    rung: (Mutex<bool>, Condvar),
}

impl Words {
    fn new(segments: u32, offsets: &[u32]) -> Arc<Self> {
        let each = |segment| offsets.iter().map(move |&offset| Location { segment, offset });
        let words = (0..segments).flat_map(each).map(|at| (at, AtomicU64::new(0))).collect();
        Arc::new(Self { words, rung: Default::default() })
    }

    fn with_fifos(segments: u32, offsets: &[u32]) -> Arc<Self> {
        let words = Self::new(segments, &[&[0, 8, 16], offsets].concat());
        for segment in 0..segments {
            words.write(Location { segment, offset: 0 }, bytemuck::cast_slice(&fifo::empty(0)));
        }
        words
    }

    fn word(&self, at: Location) -> &AtomicU64 {
        &self.words.iter().find(|word| word.0 == at).expect("the test has named it").1
    }

    fn sleep(&self) {
        let mut rung = self.rung.0.lock().unwrap();
        while !core::mem::take(&mut *rung) {
            rung = self.rung.1.wait(rung).unwrap();
        }
    }
}

impl Memory for Words {
    fn size(&self, _: u32) -> usize {
        1 << 20
    }

    fn load(&self, at: Location) -> u64 {
        self.word(at).load(Acquire)
    }

    fn store(&self, at: Location, value: u64) {
        self.word(at).store(value, Release);
    }

    fn swap(&self, at: Location, value: u64) -> u64 {
        self.word(at).swap(value, AcqRel)
    }

    fn replace(&self, at: Location, old: u64, new: u64) -> bool {
        self.word(at).compare_exchange(old, new, AcqRel, Acquire).is_ok()
    }

    fn fence(&self) {
        fence(SeqCst);
    }

    fn read(&self, at: Location, into: &mut [u8]) {
        for (n, bytes) in (0..).zip(into.chunks_mut(8)) {
            bytes.copy_from_slice(&self.word(at.plus(8 * n)).load(Relaxed).to_ne_bytes());
        }
    }

    fn write(&self, at: Location, bytes: &[u8]) {
        for (n, bytes) in (0..).zip(bytes.chunks(8)) {
            self.word(at.plus(8 * n)).store(bytemuck::pod_read_unaligned(bytes), Relaxed);
        }
    }

    fn ring(&self, _: u32) {
        *self.rung.0.lock().unwrap() = true;
        self.rung.1.notify_one();
    }
}

fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 10_000);
    builder.check(model);
}

fn read_word(memory: &dyn Memory, at: Location) -> u64 {
    let mut bytes = [0; 8];
    memory.read(at, &mut bytes);
    u64::from_ne_bytes(bytes)
}

#[test]
fn the_fifo_gives_each_fragment_once_whole_and_in_its_senders_order() {
    check(|| {
        let words = Words::with_fifos(3, &[64, 64 + BODY, 128, 128 + BODY]);
        let senders = [(1, &[64, 128][..]), (2, &[64])].map(|(own, offsets)| {
            let segments = Segments::new(words.clone(), 3, own, 0);
            thread::spawn(move || {
                for fragment in offsets.iter().map(|&offset| segments.ours(offset)) {
                    let body = segments.reference(fragment).to_ne_bytes();
                    segments.memory.write(fragment.plus(BODY), &body);
                    fifo::push(&segments, 0, fragment).unwrap();
                }
            })
        });
        let (segments, mut fifo) = (Segments::new(words.clone(), 3, 0, 0), Fifo::default());
        let mut popped = Vec::new();
        let mut pop = || {
            let fragment = fifo.pop(&segments).unwrap();
            popped.extend(fragment.map(|fragment| read_word(&*words, fragment.plus(BODY))));
        };
        (0..2).for_each(|_| pop());
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        (0..4).for_each(|_| pop());
        popped.sort_by_key(|reference| reference >> 32);
        assert_eq!(popped, [1 << 32 | 64, 1 << 32 | 128, 2 << 32 | 64]);
        assert!(fifo.is_empty(&segments));
    });
}

/// The bodies look like the headers of later records, which come to lie where they were.
#[test]
fn a_box_wraps_with_no_record_lost_overwritten_or_invented() {
    const LEN: u32 = 128;
    const WORDS: [u32; 4] = [4, 4, 1, 1];
    fn body(n: usize) -> u64 {
        super::memory::word([8, bytemuck::cast([0x41, n as u16 + 3])])
    }
    check(|| {
        let words = Words::new(1, &Vec::from_iter((0..LEN).step_by(8)));
        let start = Location { segment: 0, offset: 0 };
        let (mut writer, theirs) = (fast_box::Writer::new(&*words, start, LEN), words.clone());
        let writing = thread::spawn(move || {
            for (n, count) in WORDS.into_iter().enumerate() {
                while !writer.reserve(&*theirs, 8 * count) {
                    thread::yield_now();
                }
                let bytes = body(n).to_ne_bytes().repeat(count as usize);
                writer.write(&*theirs, 0x41, [&bytes, &[]]);
            }
        });
        let mut reader = fast_box::Reader::new(start, LEN);
        for (n, count) in WORDS.into_iter().enumerate() {
            let record = loop {
                match reader.peek(&*words).unwrap() {
                    Some(record) => break record,
                    None => thread::yield_now(),
                }
            };
            assert_eq!(record.len, 8 * count);
            assert_eq!(read_word(&*words, record.body.plus(record.len - 8)), body(n));
            reader.free(&*words, record.len);
        }
        writing.join().unwrap();
        assert!(!reader.has_input(&*words));
    });
}

/// Rank 1 returns a fragment, which is no reason to ring, while rank 2 sends a message behind it.
#[test]
fn a_sleeper_is_woken_for_every_message() {
    check(|| {
        let config = Config { segment_size: 0, fbox_max: 0, ..Config::default() };
        let mut pool = Pool::new(Layout::new(&config, 3));
        let fragments = [0, 1].map(|to| pool.take(to, 8).unwrap());
        let offsets = fragments.map(|at| [at, at + 16, at + BODY]);
        let words = Words::with_fifos(3, &[offsets.as_flattened(), &[SLEEP]].concat());
        let all = [0, 1, 2].map(|rank| Neighbour::new(Rank(rank), true, true));
        let [mut sleeper, mut returner, mut sender] =
            [0, 1, 2].map(|own| Transport::new(words.clone(), &all, own, config.clone()));
        assert!(sleeper.send(1, [&[0x41; 8], &[]]));
        returner.drain_fifo();
        let held = returner.peek(0).unwrap().unwrap();
        let threads = [
            thread::spawn(move || (returner.release(held), returner.ring()).1),
            thread::spawn(move || (sender.send(0, [&[0x41; 8], &[]]), sender.ring()).1),
        ];
        while (sleeper.look().unwrap(), sleeper.peek(2).unwrap()).1.is_none() {
            if sleeper.fall_asleep() { words.sleep() } else { thread::yield_now() }
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
