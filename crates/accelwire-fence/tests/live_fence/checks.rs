//! What runs inside the guest.

use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use accelwire_core::fence::State;
use accelwire_fence::dma_buf::{Access, export, import};
use accelwire_fence::sync_file::{self, Info, merge};
use accelwire_fence::{AsFence, Completions, Error, Fence, FenceSet, Plain};
use accelwire_fence::{all_signalled, wait_all, wait_any};
use accelwire_testkit::process::open_descriptors;
use nix::libc::{ECANCELED, EIO};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::vgem::{Gpu, Job};

pub const TIMEOUT: Option<Duration> = Some(Duration::from_secs(5));
pub const BRIEFLY: Option<Duration> = Some(Duration::from_millis(20));

pub fn run(has_deadlines: bool) {
    let gpu = Gpu::open();
    let before = open_descriptors("self");
    waiting(&gpu);
    many_in_order(&gpu);
    status(&gpu);
    merging(&gpu);
    export_and_import(&gpu);
    deadline(&gpu, has_deadlines);
    failure(&gpu);
    failure_that_the_short_status_hides(&gpu);
    failure_that_a_merge_would_lose(&gpu);
    assert_eq!(open_descriptors("self"), before);
    under_tokio(&gpu);
}

fn info(fence: impl AsFence) -> Info {
    sync_file::info(fence).unwrap().expect("it is a sync file")
}

fn jobs(gpu: &Gpu, count: usize) -> Vec<Job<'_>> {
    (0..count).map(|_| gpu.job()).collect()
}

fn waiting(gpu: &Gpu) {
    let jobs = jobs(gpu, 3);
    assert!(!all_signalled(&jobs).unwrap());
    jobs[1].signal();
    assert_eq!(wait_any(&jobs, TIMEOUT).unwrap(), 1);
    assert!(matches!(wait_all(&jobs, BRIEFLY), Err(Error::TimedOut { index: 0, pending: 2, .. })));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(BRIEFLY.unwrap());
            jobs[2].signal();
            jobs[0].signal();
        });
        wait_all(&jobs, TIMEOUT).unwrap();
    });
    assert!(all_signalled(&jobs).unwrap());

    // The status check is skipped for whatever shows more than `POLLIN`.
    let mut entries = [PollFd::new(jobs[0].as_fence().unwrap(), PollFlags::all())];
    poll(&mut entries, PollTimeout::ZERO).unwrap();
    assert_eq!(entries[0].revents(), Some(PollFlags::POLLIN));
}

fn many_in_order(gpu: &Gpu) {
    let jobs = jobs(gpu, 40);
    let mut completions = Completions::new(&jobs).unwrap();
    let order: Vec<_> = (0..40).map(|step| step * 7 % 40).collect();
    for &index in &order {
        if index == 9 { jobs[index].fail(EIO) } else { jobs[index].signal() }
    }
    for index in order {
        let done = completions.wait(TIMEOUT).unwrap().unwrap();
        assert_eq!((done.index, done.result.is_ok()), (index, index != 9));
    }
    assert!(matches!(wait_all(&jobs, None), Err(Error::Failed { index: 9, .. })));
}

fn status(gpu: &Gpu) {
    let job = gpu.job();
    let pending = info(&job);
    assert_eq!((pending.state, pending.members.len()), (State::Pending, 1));
    let member = &pending.members[0];
    assert_eq!((&*member.driver, &*member.timeline, member.timestamp), ("vgem", "unbound", None));

    let earliest = sync_file::now();
    job.signal();
    let (latest, done) = (sync_file::now(), info(&job));
    assert_eq!((done.state, done.members[0].state), (State::Signalled, State::Signalled));
    assert!((earliest..=latest).contains(&done.members[0].timestamp.unwrap()));
}

fn merging(gpu: &Gpu) {
    let jobs = jobs(gpu, 21);
    let mut fences: Vec<_> = jobs.iter().map(|job| job.fence.clone()).collect();
    fences.extend([Fence::NONE, jobs[0].fence.clone()]);
    let merged = merge(&"é".repeat(20), &fences).unwrap();
    assert_eq!((info(&merged).name, info(&merged).members.len()), ("é".repeat(15), 21));
    assert_eq!(info(merge("alone", &jobs[..1]).unwrap()).name, "alone");

    jobs[1..].iter().for_each(Job::signal);
    assert!(!all_signalled(&[&merged]).unwrap());
    assert_eq!(info(&merged).members.iter().filter(|m| m.state == State::Pending).count(), 1);
    jobs[0].signal();
    wait_all(&[&merged], TIMEOUT).unwrap();
    assert_eq!(info(merge("finished", &jobs).unwrap()).state, State::Signalled);

    fences.push(Fence::pair().unwrap().0);
    assert!(matches!(merge("mixed", &fences), Err(Error::NotSyncFile { index: 23, .. })));
}

fn export_and_import(gpu: &Gpu) {
    let (buffer, reader, writer) = (gpu.buffer().dma_buf, gpu.job(), gpu.job());
    let free_for = |access| all_signalled(&[export(&buffer, access).unwrap()]).unwrap();
    let free = || [Access::Read, Access::Write].map(free_for);
    let snapshot = export(&buffer, Access::Write).unwrap();
    import(&buffer, Access::Write, Fence::NONE).unwrap();
    assert_eq!(free(), [true, true]);
    import(&buffer, Access::Read, &reader).unwrap();
    assert_eq!(free(), [true, false]);
    import(&buffer, Access::Write, &writer).unwrap();
    assert_eq!(free(), [false, false]);
    assert!(all_signalled(&[snapshot]).unwrap());
    writer.signal();
    assert_eq!(free(), [true, false]);
    reader.signal();
    assert_eq!(free(), [true, true]);

    let refusal = import(&writer.buffer.dma_buf, Access::Read, Fence::pair().unwrap().0);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::InvalidInput);
}

fn deadline(gpu: &Gpu, supported: bool) {
    let job = gpu.job();
    assert_eq!(sync_file::set_deadline(&job, sync_file::now()).unwrap(), supported);
    assert!(matches!(wait_all(&[&job], BRIEFLY), Err(Error::TimedOut { .. })));
    job.signal();
}

fn failure(gpu: &Gpu) {
    let jobs = jobs(gpu, 2);
    let verdict = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(BRIEFLY.unwrap());
            jobs[1].fail(EIO);
        });
        wait_all(&jobs, TIMEOUT)
    });
    assert!(matches!(verdict, Err(Error::Failed { index: 1, errno: EIO, .. })));
    assert!(matches!(all_signalled(&jobs), Err(Error::Failed { index: 1, errno: EIO, .. })));
    assert!(matches!(wait_any(&jobs, None), Err(Error::Failed { index: 1, errno: EIO, .. })));
    let mut set = FenceSet::new().unwrap();
    set.insert("commit", jobs[1].fence.clone()).unwrap();
    let result = set.next_finished(TIMEOUT).unwrap().unwrap().result;
    assert!(matches!(result, Err(Error::Failed { errno: EIO, .. })));
    assert!(matches!(info(&jobs[1]).members[0].state, State::Failed { errno: EIO, .. }));
    assert!(all_signalled(&[Plain(jobs[1].as_fence().unwrap())]).unwrap(), "unchecked, as asked");
    jobs[0].signal();
}

#[tokio::main(flavor = "current_thread")]
async fn under_tokio(gpu: &Gpu) {
    use accelwire_tokio::fence::wait;
    let jobs = jobs(gpu, 2);
    let finish = async {
        tokio::time::sleep(BRIEFLY.unwrap()).await;
        jobs[0].signal();
        jobs[1].fail(EIO);
    };
    let results = tokio::join!(wait(&jobs[0]), wait(&jobs[1]), finish);
    assert!(matches!(results, (Ok(()), Err(Error::Failed { errno: EIO, .. }), ())), "{results:?}");
}

/// Reading the status before any poll is what makes the kernel's short status say "signalled".
fn failure_that_the_short_status_hides(gpu: &Gpu) {
    for (failing, errno) in [(0, EIO), (1, ECANCELED)] {
        let jobs = jobs(gpu, 2);
        let merged = merge("hidden", &jobs).unwrap();
        jobs[failing].fail(errno);
        assert_eq!(info(&merged).state, State::Pending);
        jobs[1 - failing].signal();
        assert!(matches!(info(&merged).state, State::Failed { errno: seen, .. } if seen == errno));
        let verdict = wait_all(&[merged], TIMEOUT);
        assert!(matches!(verdict, Err(Error::Failed { errno: seen, .. }) if seen == errno));
    }
}

fn failure_that_a_merge_would_lose(gpu: &Gpu) {
    let jobs = jobs(gpu, 2);
    let half_failed = merge("half", &jobs).unwrap();
    jobs[1].fail(EIO);
    assert!(matches!(merge("", &jobs), Err(Error::Failed { index: 1, errno: EIO, .. })));
    assert!(matches!(merge("", &jobs[1..]), Err(Error::Failed { index: 0, errno: EIO, .. })));
    assert!(matches!(merge("", &[half_failed]), Err(Error::Failed { index: 0, errno: EIO, .. })));
    jobs[0].signal();
}
