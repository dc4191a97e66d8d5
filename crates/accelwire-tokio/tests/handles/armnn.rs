//! The Arm NN listener, profiler and reporter.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use accelwire_core::armnn::device::{self, Device};
use accelwire_core::armnn::host::{Event, Host};
use accelwire_testkit::armnn::{Chain, device_stream, host_events, join};
use accelwire_tokio::armnn::{Listener, Profiler, Reporter};
use futures_util::TryStreamExt;

use crate::{cancel_after, eventually, soon};

fn listener() -> (Listener, String) {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    (Listener::bind(&name).unwrap(), name)
}

fn device() -> Device {
    Device::new(Default::default(), Default::default(), Default::default()).unwrap()
}

async fn acknowledged_pair() -> (Profiler, Reporter) {
    let (listener, name) = listener();
    let reporter = Reporter::connect(&name, device()).await.unwrap();
    let profiler = soon(listener.accept()).await.unwrap();
    assert_eq!(soon(reporter.next_event()).await.unwrap(), Some(device::Event::Acknowledged));
    (profiler, reporter)
}

async fn report(reporter: &Reporter, inferences: u64) {
    let chain = reporter.with_machine(|device| Chain::load(device, &["in", "blur", "out"]));
    for n in 0..inferences {
        reporter.with_machine(|device| chain.run(device, n * 100));
        reporter.flush().await.unwrap();
    }
}

async fn inferences(profiler: Profiler) -> usize {
    let events: Vec<Event> = soon(profiler.try_collect()).await.unwrap();
    join(Default::default(), &events).0.len()
}

#[tokio::test]
async fn a_device_is_read_while_the_user_awaits_something_else() {
    let (profiler, reporter) = acknowledged_pair().await;
    soon(report(&reporter, 2000)).await;
    soon(reporter.close()).await.unwrap();
    drop(reporter);
    assert_eq!(inferences(profiler).await, 2000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_consumer_holds_the_device_back_and_loses_nothing() {
    let (profiler, reporter) = acknowledged_pair().await;
    profiler.set_max_queued_bytes(1000);
    let application = tokio::spawn(async move { report(&reporter, 5000).await });
    eventually(|| profiler.stats().packets >= 3).await;
    assert!(cancel_after(200, std::future::pending::<()>()).await.is_none());
    assert!(!application.is_finished() && profiler.stats().packets < 10);
    assert_eq!(inferences(profiler).await, 5000);
}

#[tokio::test]
async fn dropped_futures_lose_no_connection_and_no_event() {
    let (listener, name) = listener();
    assert!(cancel_after(2, listener.accept()).await.is_none());
    let mut application = accelwire_socket::armnn::connect(&name).unwrap();
    let profiler = soon(listener.accept()).await.unwrap();

    let (stream, mut events) = (device_stream("basic"), Vec::new());
    for (n, piece) in stream.chunks(100).enumerate() {
        let write = async { application.write_all(piece).unwrap() };
        let (event, ()) = tokio::join!(cancel_after(n % 3, profiler.next_event()), write);
        events.extend(event.and_then(Result::unwrap));
    }
    application.shutdown(std::net::Shutdown::Write).unwrap();
    while let Some(event) = soon(profiler.next_event()).await.unwrap() {
        events.push(event);
    }
    assert_eq!(events, host_events("basic"));
}

#[tokio::test]
async fn a_dropped_close_goes_on() {
    for polls in 1..4 {
        let (profiler, reporter) = acknowledged_pair().await;
        let chain = reporter.with_machine(|device| Chain::load(device, &["in", "blur", "out"]));
        reporter.with_machine(|device| (0..1000).for_each(|n| chain.run(device, n * 100)));
        cancel_after(polls, reporter.flush()).await.transpose().unwrap();
        cancel_after(polls, reporter.close()).await.transpose().unwrap();
        drop(reporter);
        assert_eq!(inferences(profiler).await, 1000);
    }
}

#[tokio::test]
async fn an_application_outlives_a_dropped_profiler_or_listener() {
    let (profiler, accepted) = acknowledged_pair().await;
    assert!(cancel_after(2, profiler.close()).await.is_none());
    let (listener, name) = listener();
    let never_accepted = Reporter::connect(&name, device()).await.unwrap();
    drop((profiler, listener));
    for reporter in [accepted, never_accepted] {
        while let Some(event) = cancel_after(100, reporter.next_event()).await {
            assert!(event.unwrap().is_some(), "the profiler closed first");
        }
        soon(report(&reporter, 10)).await;
        soon(reporter.close()).await.unwrap();
    }
}

#[tokio::test]
async fn strangers_are_passed_over_and_outlive_the_listener() {
    let ((mut listener, name), seen) = (listener(), AtomicUsize::new(0));
    listener.admit(move |_| seen.fetch_add(1, Relaxed) >= 100);
    let peers = (0..101).map(|_| accelwire_socket::armnn::connect(&name).unwrap());
    let mut peers = Vec::from_iter(peers);
    let profiler = soon(listener.accept()).await.unwrap();
    assert_eq!(profiler.credentials().unwrap().pid, Some(std::process::id()));
    peers[100].write_all(&device_stream("basic")).unwrap();
    assert!(matches!(soon(profiler.next_event()).await, Ok(Some(Event::Metadata { .. }))));

    drop(listener);
    peers[0].set_nonblocking(true).unwrap();
    assert_eq!(peers[0].read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_application_outlives_the_runtime() {
    let (mut application, socket) = UnixStream::pair().unwrap();
    application.write_all(&device_stream("basic")).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let profiler = Profiler::new(socket, Host::new(Default::default())).unwrap();
        profiler.next_event().await.unwrap();
    });
    drop(runtime);
    application.set_nonblocking(true).unwrap();
    let error = application.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn flush_and_close_tell_of_reports_that_the_profiler_left_unread() {
    let (mut host, socket) = UnixStream::pair().unwrap();
    let reporter = Reporter::new(socket, device()).unwrap();
    host.write_all(&[0, 0, 1, 0, 0, 0, 0, 0]).unwrap();
    assert_eq!(soon(reporter.next_event()).await.unwrap(), Some(device::Event::Acknowledged));
    let chain = reporter.with_machine(|device| Chain::load(device, &["in", "blur", "out"]));
    reporter.with_machine(|device| (0..1000).for_each(|n| chain.run(device, n * 100)));
    drop(host);
    soon(reporter.flush()).await.unwrap_err();
    for _ in 0..2 {
        assert!(soon(reporter.close()).await.unwrap_err().to_string().contains("unsent"));
    }
}

#[tokio::test]
async fn a_copy_that_is_asked_for_after_the_task_has_read_is_whole() {
    let ((mut application, socket), stream) = (UnixStream::pair().unwrap(), device_stream("basic"));
    let profiler = Profiler::new(socket, Host::new(Default::default())).unwrap();
    application.write_all(&stream[..1000]).unwrap();
    eventually(|| profiler.stats().packets > 0).await;
    let (mut copy, writer) = std::io::pipe().unwrap();
    profiler.copy_to(writer);
    application.write_all(&stream[1000..]).unwrap();
    drop(application);
    while soon(profiler.next_event()).await.unwrap().is_some() {}
    let mut bytes = vec![0; stream.len()];
    copy.read_exact(&mut bytes).unwrap();
    assert_eq!(bytes, stream);
}

#[test]
fn the_runtimes_end_waits_for_a_slow_profiler() {
    let (mut host, socket) = UnixStream::pair().unwrap();
    host.write_all(&[0, 0, 1, 0, 0, 0, 0, 0]).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let queued = runtime.block_on(async {
        let reporter = Reporter::new(socket, device()).unwrap();
        reporter.next_event().await.unwrap();
        let chain = reporter.with_machine(|device| Chain::load(device, &["in", "blur", "out"]));
        reporter.with_machine(|device| (0..1000).for_each(|n| chain.run(device, n * 100)));
        reporter.stats().bytes
    });
    let reader = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        host.read_to_end(&mut Vec::new()).unwrap()
    });
    drop(runtime);
    assert_eq!(reader.join().unwrap() as u64, queued);
}
