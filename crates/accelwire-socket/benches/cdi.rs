//! CDI: time to connect, with and without loss; recovery; and memory. `cdi_video` has the speed.

use std::net::SocketAddrV4;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_socket::cdi::{Receiver, Transmitter};
use accelwire_testkit::cdi::network::{Network, Side, connection_times};
use accelwire_testkit::ratio::{Target, figure, rounds, seconds};

/// What SDK 3.0.2 takes from its first Reset to Connected, over loopback.
const SDK_CONNECT_MS: f64 = 670.0;

fn main() {
    connect();
    connect_under_loss();
    recover();
    for peers in [1, 10, 100] {
        memory(peers);
    }
}

fn bind() -> Receiver {
    Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::default()).unwrap()
}

/// A receiver in a thread of its own, until its transmitter leaves.
fn serve() -> (SocketAddrV4, JoinHandle<()>) {
    let mut receiver = bind();
    let address = receiver.local_addr();
    let serve = move || {
        while !matches!(receiver.next_event(None).unwrap(), Some(Event::Down { .. })) {}
    };
    (address, thread::spawn(serve))
}

fn connected(address: SocketAddrV4) -> Transmitter {
    let mut transmitter = Transmitter::new(address, Config::default()).unwrap();
    transmitter.wait_connected(None).unwrap();
    transmitter
}

fn connect() {
    let [times] = rounds(
        101,
        [&mut || {
            let (address, receiver) = serve();
            let time = seconds(|| drop(connected(address)));
            receiver.join().unwrap();
            time * 1e3
        }],
    );
    figure(
        "ms from first Reset to Connected",
        times.median(),
        Target::AtMost(SDK_CONNECT_MS / 20.0),
    );
}

fn connect_under_loss() {
    for (name, config, target) in [
        ("fast", Config::fast(), Target::AtMost(3.0)),
        ("default", Config::default(), Target::None),
    ] {
        let times = connection_times(&config, 0.3, 1000);
        let [median, p99, worst] = [499, 989, 999].map(|rank| times[rank].as_secs_f64());
        let name = format!(
            "s to connect at 30% loss, {name} timers, 99th percentile (median {median:.3}, worst {worst:.3})"
        );
        figure(&name, p99, target);
    }
}

/// The worst case: the receiver restarts just after it has answered a Ping.
fn recover() {
    let config = Config::default();
    let target = Target::AtMost(config.probe.ping_interval.as_secs_f64() + 1.0);
    let mut network = Network::new(config, 0);
    network.start(Side::Rx);
    network.start(Side::Tx);
    network.run(Duration::from_millis(10));
    network.start(Side::Rx);
    let time = network.run_until(Duration::from_secs(60), Network::is_agreed).unwrap();
    figure("s for an idle transmitter to find a restarted receiver", time.as_secs_f64(), target);
}

fn memory(peers: usize) {
    let heap = allocation_counter::measure(|| {
        let mut receiver = bind();
        let address = receiver.local_addr();
        let transmitters =
            thread::spawn(move || (0..peers).map(|_| connected(address)).collect::<Vec<_>>());
        while !transmitters.is_finished() {
            receiver.next_event(Some(Duration::from_millis(10))).unwrap();
        }
    });
    let target = if peers == 1 { Target::AtMost(1024.0) } else { Target::None };
    figure(
        &format!("KiB of heap for a receiver with {peers} peers"),
        heap.bytes_max as f64 / 1024.0,
        target,
    );
}
