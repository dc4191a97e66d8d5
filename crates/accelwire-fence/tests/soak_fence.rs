//! A minute of producers that signal, stall and vanish.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use accelwire_fence::{Completions, Error, Fence, Producer, wait_all, wait_any};
use accelwire_testkit::process::{open_descriptors, status};

const BRIEFLY: Option<Duration> = Some(Duration::from_millis(1));

#[test]
#[ignore = "takes a minute"]
fn memory_and_descriptors_stay_flat() {
    let descriptors = open_descriptors("self");
    churn(Duration::from_secs(5));
    let memory = status("self", "VmRSS");
    let (fences, timeouts) = churn(Duration::from_secs(55));
    let (descriptors_after, memory_after) = (open_descriptors("self"), status("self", "VmRSS"));
    println!("{fences} fences, {timeouts} timeouts");
    println!("descriptors {descriptors} -> {descriptors_after}, KiB {memory} -> {memory_after}");
    assert_eq!(descriptors_after, descriptors);
    assert!(memory_after < memory + 1024);
}

/// Checks each fence's verdict against its fate, and counts the fences and the timeouts.
fn churn(length: Duration) -> (usize, usize) {
    let (work, queue) = mpsc::channel::<Vec<(Producer, bool)>>();
    let worker = thread::spawn(move || {
        for (producer, signals) in queue.into_iter().flatten() {
            if fastrand::u32(..500) == 0 {
                thread::sleep(Duration::from_millis(3));
            }
            if signals {
                producer.signal().unwrap();
            }
        }
    });
    let (mut rng, start) = (fastrand::Rng::with_seed(1), Instant::now());
    let (mut total, mut timeouts) = (0, 0);
    while start.elapsed() < length {
        let fates: Vec<bool> = (0..rng.usize(1..200)).map(|_| rng.u8(..100) != 0).collect();
        let (fences, producers): (Vec<_>, Vec<_>) =
            fates.iter().map(|_| Fence::pair().unwrap()).unzip();
        let mut producers: Vec<_> = producers.into_iter().zip(fates.clone()).collect();
        rng.shuffle(&mut producers);
        work.send(producers).unwrap();

        let verdict = match rng.u8(..3) {
            0 => wait_all(&fences, None),
            1 => wait_any(&fences, None).map(|index| assert!(fates[index])),
            _ => Ok(()),
        };
        assert!(verdict.err().is_none_or(|error| !fates[error.index().unwrap()]));
        let mut completions = Completions::new(&fences).unwrap();
        loop {
            match completions.wait(BRIEFLY) {
                Ok(Some(done)) => assert_eq!(done.result.is_ok(), fates[done.index]),
                Ok(None) => break,
                Err(Error::TimedOut { .. }) => timeouts += 1,
                Err(error) => panic!("{error}"),
            }
        }
        total += fences.len();
    }
    drop(work);
    worker.join().unwrap();
    (total, timeouts)
}
