//! Long-lived handles serve peers that come, stall and vanish, under timeouts, for a minute.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use accelwire_core::armnn::device::Device;
use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::netlink::client::Request;
use accelwire_core::netlink::wire::control;
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_testkit::armnn::Chain;
use accelwire_testkit::process::{open_descriptors, status};
use accelwire_tokio::{armnn, cdi, fence, netlink, ompi};
use tokio::time::{sleep, timeout};

/// So short that many futures are dropped halfway.
const HASTE: Duration = Duration::from_millis(1);

fn ranks() -> [ompi::Endpoint; 2] {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = Vec::from_iter(listeners.iter().map(|l| vec![l.local_addr().unwrap()]));
    let mut names = (0..).map(|n| Name { job: 1, rank: Rank(n) });
    listeners.map(|listener| {
        let name = names.next().unwrap();
        ompi::Endpoint::new(name, vec![listener], addresses.clone(), Default::default()).unwrap()
    })
}

async fn exchange([sender, receiver]: &[ompi::Endpoint; 2], round: usize) {
    let message = vec![round as u8; [8, 2_000_000][round % 2]];
    drop(sender.start_send(Envelope::new(Rank(1), Tag(1)), message.clone()));
    loop {
        if let Ok(received) = timeout(HASTE, receiver.receive_vec::<u8>(Pattern::ANY)).await {
            return assert!(received.unwrap().0 == message);
        }
    }
}

async fn transmit(receiver: &cdi::Receiver, round: usize) {
    let transmitter = cdi::Transmitter::new(receiver.local_addr(), Config::fast()).unwrap();
    transmitter.wait_connected().await.unwrap();
    _ = timeout(HASTE, transmitter.send(Default::default(), vec![7; 2_000_000])).await;
    if round.is_multiple_of(3) {
        transmitter.abort();
    }
    drop(transmitter);
    while !matches!(timeout(HASTE, receiver.next_event()).await, Ok(Ok(Some(Event::Down { .. })))) {
    }
}

async fn profile(listener: &armnn::Listener, name: &str, round: usize) {
    let device = Device::new(Default::default(), Default::default(), Default::default()).unwrap();
    let reporter = armnn::Reporter::connect(name, device).await.unwrap();
    let profiler = listener.accept().await.unwrap();
    reporter.next_event().await.unwrap();
    let chain = reporter.with_machine(|device| Chain::load(device, &["in", "blur", "out"]));
    reporter.with_machine(|device| (0..500).for_each(|n| chain.run(device, n * 100)));
    drop(reporter);
    while round.is_multiple_of(2) && profiler.next_event().await.unwrap().is_some() {}
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a minute"]
async fn memory_tasks_and_descriptors_stay_flat() {
    let name = format!("accelwire-soak-{:x}", accelwire_os::random_key());
    let listener = armnn::Listener::bind(&name).unwrap();
    let receiver = cdi::Receiver::bind("127.0.0.1:0".parse().unwrap(), Config::fast()).unwrap();
    let (lasting, client) = (ranks(), netlink::Client::open(control::NAME).unwrap());
    let (never, _producer) = fence::Fence::pair().unwrap();

    let (mut round, mut samples) = (0, Vec::new());
    for _ in 0..3 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(19) {
            let (passing, mut buf) = (ranks(), Vec::new());
            let all = async {
                tokio::join!(
                    exchange(&lasting, round),
                    exchange(&passing, round),
                    transmit(&receiver, round),
                    profile(&listener, &name, round),
                    timeout(HASTE, client.call(Request::dump(control::GET_FAMILY, 1), &mut buf)),
                    timeout(HASTE, fence::wait(&never)),
                )
            };
            _ = timeout(Duration::from_secs(30), all).await.expect("a round ends");
            round += 1;
        }
        sleep(Duration::from_secs(1)).await;
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        samples.push((open_descriptors("self"), tasks, status("self", "VmRSS")));
    }
    println!("{round} rounds; descriptors, tasks and KiB after each third: {samples:?}");
    let (first, last) = (samples[0], samples[2]);
    assert_eq!((first.0, first.1), (last.0, last.1));
    assert!(last.2 < first.2 + (32 << 10));
}
