//! A tokio service that uses every protocol and a fence, against built-in peers.
//!
//! `cargo run --example tokio_all`

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use accelwire::armnn::device::Layer;
use accelwire::armnn::{Device, Timeline};
use accelwire::iaf::device::{Emulator, Topology};
use accelwire::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire::os::random_key;
use accelwire::tokio::{armnn, cdi, fence, netlink, ompi};
use anyhow::{Result, ensure};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let all = async { tokio::try_join!(profile(), exchange(), send_a_frame(), list_ports()) };
    tokio::time::timeout(Duration::from_secs(60), all).await??;
    Ok(())
}

/// A device reports inferences, and a profiler times them.
async fn profile() -> Result<()> {
    let name = format!("accelwire-{:x}", random_key());
    let listener = armnn::Listener::bind(&name)?;
    let device = Device::new(Default::default(), Default::default(), Default::default())?;
    let application = tokio::spawn(infer(armnn::Reporter::connect(&name, device).await?));

    let profiler = listener.accept().await?;
    let (mut timeline, mut inferences) = (Timeline::new(random_key(), Default::default()), 0);
    while let Some(event) = profiler.next_event().await? {
        if let accelwire::armnn::Event::Timeline { packet, .. } = event {
            inferences += timeline.push(packet.records()).count();
        }
    }
    application.await??;
    ensure!(inferences == 2000, "only {inferences} inferences arrived");
    println!("armnn: timed {inferences} inferences");
    Ok(())
}

async fn infer(reporter: armnn::Reporter) -> Result<()> {
    reporter.next_event().await?; // The profiler's acknowledgement.
    let layer = reporter.with_machine(Device::new_guid);
    let layers = vec![Layer::new(layer, "blur", "Rust")];
    let network = reporter.with_machine(|device| device.load_network(layers, 1, 0))?;
    for start in (0..2000).map(|n| n * 1000) {
        let (whole, layers) = (start..start + 900, [(layer, start..start + 800)]);
        reporter.with_machine(|device| device.report_inference(network, 1, whole, &layers))?;
    }
    Ok(reporter.close().await?)
}

/// Two ranks swap large messages.
async fn exchange() -> Result<()> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let addresses = vec![vec![first.local_addr()?], vec![second.local_addr()?]];
    let rank = async |n, listener| {
        let name = Name { job: 1, rank: Rank(n) };
        let rank =
            ompi::Endpoint::new(name, vec![listener], addresses.clone(), Default::default())?;
        let send = rank.send(Envelope::new(Rank(1 - n), Tag(7)), vec![7; 8 << 20]);
        let (sent, (got, status)) = tokio::try_join!(send, rank.receive_vec::<u8>(Pattern::ANY))?;
        ensure!(got == sent, "the message is damaged");
        println!("ompi: {} bytes came from rank {}", status.len, status.envelope.rank);
        Ok(rank.close().await?)
    };
    tokio::try_join!(rank(0, first), rank(1, second)).map(drop)
}

/// A 1080p frame leaves over CDI once its fence has signalled.
async fn send_a_frame() -> Result<()> {
    let receiver = cdi::Receiver::bind("127.0.0.1:0".parse()?, Default::default())?;
    let transmitter = cdi::Transmitter::new(receiver.local_addr(), Default::default())?;
    let frame: Arc<[u8]> = vec![7; 5_184_000].into();

    let (rendered, gpu) = fence::Fence::pair()?;
    tokio::spawn(async { gpu.signal() });
    fence::wait(&rendered).await?;
    println!("fence: signalled, so the frame may leave");

    transmitter.wait_connected().await?;
    transmitter.send_shared(Default::default(), frame.clone()).await?;
    loop {
        if let Some(accelwire::cdi::Event::Payload { payload, .. }) = receiver.next_event().await? {
            ensure!(payload.data == *frame, "the frame is damaged");
            println!("cdi: a frame of {} bytes arrived", payload.data.len());
            break;
        }
    }
    transmitter.close().await?;
    Ok(receiver.close().await?)
}

/// A client lists the ports of an Xe Link fabric. A thread stands in for the kernel's driver.
async fn list_ports() -> Result<()> {
    let emulator = Emulator::new(Topology::mesh(4), Default::default());
    let mut driver = accelwire::iaf::Server::new(netlink::Socket::bind_usersock(0)?, emulator);
    let fabric = netlink::Fabric::open_usersock(driver.port_id())?;
    std::thread::spawn(move || while driver.next_event(None).is_ok() {});

    let ports = fabric.list_ports(None).await?.ports;
    ensure!(ports.len() == 64, "four GPUs have 64 connected ports");
    println!("fabric: listed {} ports", ports.len());
    Ok(())
}
