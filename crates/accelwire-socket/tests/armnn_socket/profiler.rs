//! The listener, and the typed host and device.

use std::io::{Cursor, Read, Write};
use std::iter;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::thread;
use std::time::Duration;

use accelwire_core::armnn::device::{self, Device};
use accelwire_core::armnn::host::{self, Config, Event, Host};
use accelwire_socket::armnn::{Error, Listener, Pipe, Profiler, Reporter, connect};
use accelwire_testkit::armnn::{Chain, device_stream, host_events, join};

use crate::{AT_ONCE, Shared, TIMEOUT};

fn pair(config: Config) -> (UnixStream, Profiler) {
    let (device, host) = UnixStream::pair().unwrap();
    (device, Profiler::new(host, Host::new(config)))
}

fn all_events(profiler: &mut Profiler) -> Vec<Event> {
    let events = iter::from_fn(|| profiler.next_event(TIMEOUT).unwrap()).collect();
    assert!(profiler.is_closed());
    events
}

#[test]
fn the_name_is_padded_and_a_second_listener_is_told_why_it_fails() {
    let name = format!("accelwire-test-{:x}", accelwire_os::random_key());
    assert!(matches!(connect(&name), Err(Error::Connect { .. })));
    let listener = Listener::bind(&name).unwrap();
    assert!(matches!(listener.accept(AT_ONCE), Err(Error::TimedOut)));
    let dial = |name: &str| UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?);
    dial(&name).unwrap_err();
    dial(&format!("{name:\0<107}")).unwrap();
    listener.accept(TIMEOUT).unwrap();
    assert!(Listener::bind(&name).unwrap_err().to_string().contains(&name));
    assert!(matches!(Listener::bind(&"x".repeat(108)), Err(Error::Bind { .. })));
}

#[test]
fn a_device_that_writes_and_leaves_loses_nothing() {
    let ((mut device, mut profiler), copy) = (pair(Config::default()), Shared::default());
    profiler.copy_to(copy.clone());
    device.write_all(&device_stream("toggle")).unwrap();
    drop(device);
    assert_eq!(all_events(&mut profiler), host_events("toggle"));
    assert_eq!(copy.bytes(), device_stream("toggle"));
    assert_eq!(profiler.into_parts().1.stats().bytes, 14_451);
}

#[test]
fn a_failing_copy_is_reported_once_and_the_connection_goes_on() {
    let (mut device, mut profiler) = pair(Config::default());
    profiler.copy_to(Cursor::new([0; 10]));
    device.write_all(&device_stream("basic")).unwrap();
    drop(device);
    assert!(matches!(profiler.next_event(TIMEOUT), Err(Error::Writer { .. })));
    assert_eq!(all_events(&mut profiler), host_events("basic"));
}

#[test]
fn a_silent_peer_ends_an_endless_wait() {
    let mut config = Config::default();
    config.handshake_timeout = Duration::from_millis(10);
    let (_stranger, mut profiler) = pair(config);
    let ended = profiler.next_event(None);
    assert!(matches!(ended, Err(Error::Host { source: host::Error::Silent, .. })));
}

#[test]
fn more_than_the_socket_holds_arrives_whole() {
    let (socket, mut profiler) = pair(Config::default());
    let device = Device::new(Default::default(), Default::default(), Default::default()).unwrap();
    let mut reporter = Reporter::new(socket, device);
    let application = thread::spawn(move || {
        assert_eq!(reporter.next_event(TIMEOUT).unwrap(), Some(device::Event::Acknowledged));
        let chain = Chain::load(reporter.machine_mut(), &["in", "blur", "out"]);
        (0..1000).for_each(|start_ns| chain.run(reporter.machine_mut(), start_ns));
        reporter.close(TIMEOUT).unwrap();
        reporter.into_parts().1.stats().bytes
    });
    let (inferences, stats) = join(Default::default(), &all_events(&mut profiler));
    assert_eq!((inferences.len(), stats.missing_guids), (1000, 0));
    assert_eq!(profiler.stats().bytes, application.join().unwrap());
}

#[test]
fn closing_turns_the_device_off_and_lets_it_leave_first() {
    let (socket, mut profiler) = pair(Config::default());
    let device = Device::new(Default::default(), Default::default(), Default::default()).unwrap();
    let mut reporter = Reporter::new(socket, device);
    let application = thread::spawn(move || {
        let events = [(); 3].map(|()| reporter.next_event(TIMEOUT).unwrap().unwrap());
        assert!(matches!(events[1], device::Event::Timeline { on: false, .. }));
        assert_eq!(reporter.next_event(Some(Duration::from_millis(20))).unwrap(), None);
        assert!(!reporter.is_closed());
    });
    profiler.close(TIMEOUT).unwrap();
    application.join().unwrap();
}

/// An acknowledged reporter that has been given 1,000 inferences, and has sent none.
fn busy_reporter(max_queued_bytes: usize) -> (Reporter, Profiler, Chain) {
    let ((socket, mut profiler), mut config) = (pair(Config::default()), device::Config::default());
    config.max_queued_bytes = max_queued_bytes;
    let device = Device::new(Default::default(), Default::default(), config).unwrap();
    let mut reporter = Reporter::new(socket, device);
    while reporter.next_event(AT_ONCE).unwrap().is_none() {
        profiler.next_event(AT_ONCE).unwrap();
    }
    let chain = Chain::load(reporter.machine_mut(), &["in", "blur", "out"]);
    (0..1000).for_each(|start_ns| chain.run(reporter.machine_mut(), start_ns));
    (reporter, profiler, chain)
}

fn count_inferences(mut profiler: Profiler) -> thread::JoinHandle<usize> {
    thread::spawn(move || join(Default::default(), &all_events(&mut profiler)).0.len())
}

#[test]
fn a_dropped_reporter_sends_what_is_queued() {
    let (reporter, profiler, _) = busy_reporter(16 << 20);
    let count = count_inferences(profiler);
    drop(reporter);
    assert_eq!(count.join().unwrap(), 1000);
}

#[test]
fn a_flush_waits_for_room_and_a_close_ends_the_stream() {
    let (mut reporter, profiler, chain) = busy_reporter(4 << 20);
    assert!(matches!(reporter.flush(AT_ONCE), Err(Error::TimedOut)));
    let count = count_inferences(profiler);
    for start_ns in 1000..5000 {
        reporter.flush(TIMEOUT).unwrap();
        chain.run(reporter.machine_mut(), start_ns);
    }
    reporter.close(TIMEOUT).unwrap();
    assert_eq!(count.join().unwrap(), 5000);
}

#[test]
fn close_tells_of_reports_that_were_dropped_or_never_sent() {
    let lost = |reporter: &mut Reporter| match reporter.close(TIMEOUT) {
        Err(Error::Device { source: device::Error::Undelivered { dropped, .. }, .. }) => dropped,
        other => panic!("{other:?}"),
    };
    let (mut reporter, profiler, _) = busy_reporter(100_000);
    let count = count_inferences(profiler);
    assert_eq!(lost(&mut reporter) as usize + count.join().unwrap(), 1000);

    let (mut reporter, profiler, _) = busy_reporter(16 << 20);
    drop(profiler.into_parts());
    assert!(matches!(reporter.flush(TIMEOUT), Err(Error::Closed)));
    assert_eq!(lost(&mut reporter), 0);

    let (mut reporter, _profiler, _) = busy_reporter(16 << 20);
    reporter.machine_mut().abort();
    assert_eq!(lost(&mut reporter), 0);
}

#[test]
fn a_dropped_host_silences_the_device_and_closes_only_after_it() {
    let drops: [fn(UnixStream); 2] = [
        |socket| _ = Profiler::new(socket, Host::new(Config::default())).next_event(TIMEOUT),
        |socket| _ = Pipe::new(socket, Default::default()).wait_for_metadata(TIMEOUT),
    ];
    for use_and_drop in drops {
        let (mut device, host) = UnixStream::pair().unwrap();
        device.write_all(&device_stream("basic")).unwrap();
        use_and_drop(host);

        // More than a socket holds, of metadata and all.
        device.set_write_timeout(TIMEOUT).unwrap();
        (0..200).for_each(|_| device.write_all(&device_stream("basic")).unwrap());
        device.shutdown(Shutdown::Write).unwrap();
        let mut commands = Vec::new();
        device.set_read_timeout(TIMEOUT).unwrap();
        device.read_to_end(&mut commands).unwrap();
        let [timeline_off, no_counters] = [7, 4].map(|id| [0, 0, id, 0, 0, 0, 0, 0]);
        assert!(commands.ends_with(&[timeline_off, no_counters].concat()), "{commands:?}");
    }
}
