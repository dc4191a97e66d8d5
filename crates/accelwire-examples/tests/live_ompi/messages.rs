//! Point-to-point messages with real ranks.

use std::net::TcpListener;
use std::time::Duration;

use accelwire::ompi::{self, Config, Endpoint, Envelope, Rank, Tag, pmix};

use crate::job::{Cluster, example, is_a_rank, this_test};

/// Enough for the 16-bit sequence number to wrap in both directions.
const PAST_THE_WRAP: usize = 66_000;

/// Each message of `exchange.c` between us and another rank. Its tag is its length.
fn exchanged_envelopes(size: u32) -> Vec<Envelope> {
    let each_peer = |len| (0..size).map(move |rank| Envelope::new(Rank(rank), Tag(len)));
    [0, 1000, 1 << 20].into_iter().flat_map(each_peer).collect()
}

fn exchanged_message(sender: Rank, Tag(len): Tag) -> Vec<u8> {
    (0..len as u32).map(|i| (i % 251 + sender.0) as u8).collect()
}

/// What `exchange.c` does.
fn exchange(endpoint: &mut Endpoint) -> anyhow::Result<()> {
    let (us, all) = (endpoint.name().rank, exchanged_envelopes(endpoint.size()));
    let send = |to: &Envelope| endpoint.start_send_synchronous(*to, exchanged_message(us, to.tag));
    let sends: Vec<_> = all.iter().map(send).collect();
    for from in all {
        let (buf, _) = endpoint.receive(from.into(), vec![0; from.tag.0 as usize], None)?;
        assert!(buf == exchanged_message(from.rank, from.tag));
    }
    sends.into_iter().try_for_each(|send| endpoint.wait(send, None).map(drop))?;
    println!("exchanged");
    Ok(())
}

/// `echo_rank` never dials. Here this very test is a rank that does, alone or in a race.
#[test]
#[ignore = "needs Open MPI"]
fn dials_real_ranks() -> anyhow::Result<()> {
    if is_a_rank() {
        let mut rank = ompi::join()?;
        exchange(&mut rank)?;
        return Ok(rank.finalize()?);
    }
    for mut cluster in Cluster::each(2) {
        cluster.exchange("", "rc", "receive");
        cluster.exchange("", "cr cc", "send");
        cluster.hosts.add_network();
        cluster.exchange("", "c r", "receive");
        cluster.exchange("--mca btl self,tcp", "crc", "send");
    }
    Ok(())
}

/// As [`exchange`], with a task for each message.
async fn exchange_on_tokio() -> anyhow::Result<()> {
    let rank = accelwire::tokio::ompi::join().await?;
    let mut tasks = tokio::task::JoinSet::new();
    for peer in exchanged_envelopes(rank.size()) {
        let (sender, receiver) = (rank.clone(), rank.clone());
        let message = exchanged_message(rank.rank(), peer.tag);
        tasks.spawn(async move { sender.send_synchronous(peer, message).await.map(drop) });
        tasks.spawn(async move {
            let (message, _) = receiver.receive_vec::<u8>(peer.into()).await?;
            assert!(message == exchanged_message(peer.rank, peer.tag));
            Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect::<Result<(), _>>()?;
    println!("exchanged");
    Ok(rank.finalize().await?)
}

#[test]
#[ignore = "needs Open MPI"]
fn the_tokio_endpoint_meets_real_ranks() -> anyhow::Result<()> {
    if is_a_rank() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return runtime.block_on(exchange_on_tokio());
    }
    for cluster in Cluster::each(2) {
        let rust = this_test("messages::the_tokio_endpoint_meets_real_ranks");
        let job = cluster.run("", "c rc", &cluster.c("exchange", &["send"]), &rust);
        assert_eq!(job.stdout.matches("exchanged").count(), 3);
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn joins_with_a_listener_of_the_callers() -> anyhow::Result<()> {
    if is_a_rank() {
        let listener = TcpListener::bind("0.0.0.0:0")?;
        let mut job = pmix::Job::join(&[listener.local_addr()?], pmix::Config::default())?;
        let addresses = job.addresses().to_vec();
        let mut endpoint = Endpoint::new(job.name(), vec![listener], addresses, Config::default())?;
        exchange(&mut endpoint)?;
        while !job.poll_finalize()? {
            endpoint.progress()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        endpoint.close(None)?;
        return Ok(job.finalize()?);
    }
    for cluster in Cluster::each(2) {
        let rust = this_test("messages::joins_with_a_listener_of_the_callers");
        let job = cluster.run("", "c r", &cluster.c("exchange", &["send"]), &rust);
        assert_eq!(job.stdout.matches("exchanged").count(), 2);
    }
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_never_joins_is_waited_for_until_the_timeout() {
    if is_a_rank() {
        let mut launcher = pmix::Config::default();
        launcher.timeout = Some(Duration::from_millis(300));
        panic!("{}", ompi::join_with(Config::default(), launcher).unwrap_err());
    }
    let rust = this_test("messages::a_rank_that_never_joins_is_waited_for_until_the_timeout");
    let sleep = vec!["sleep".into(), "200".into()];
    for cluster in Cluster::each(1) {
        cluster.refuse("", "cr", [&sleep, &rust], &["waited 300ms", "MPI_Init"]);
        if cluster.is_v5 {
            cluster.refuse("OMPI_VERSION=5.0.99", "cr", [&sleep, &rust], &["5.0.99 is newer"]);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn as_the_first_rank_and_as_the_last() {
    for cluster in Cluster::each(2) {
        cluster.echo("", "rc", PAST_THE_WRAP);
        cluster.echo("", "cc cr", 500);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn with_a_peer_that_has_no_put() {
    for cluster in Cluster::each(1) {
        cluster.echo("--mca btl self,tcp --mca btl_tcp_flags send,inplace", "cr", 500);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn with_a_peer_that_allows_overtaking() {
    for cluster in Cluster::each(2) {
        for (messages_before, layout) in [("0", "c r"), ("7", "c r"), ("7", "cr")] {
            let c = cluster.c("overtaking", &[messages_before]);
            assert_eq!(cluster.run("", layout, &c, &example("echo_rank", &[])).stdout, "echoed\n");
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn over_loopback() {
    for cluster in Cluster::each(1) {
        cluster.echo("--mca btl self,tcp --mca btl_tcp_if_include lo", "cr", 500);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn over_ipv6() {
    for cluster in Cluster::each(2) {
        cluster.hosts.run(0, "ip address add fd00::1/64 dev eth0 nodad");
        cluster.hosts.run(1, "ip address add fd00::2/64 dev eth0 nodad");
        cluster.echo("--mca btl_tcp_disable_family 4", "r c", 500);
    }
}

/// Open MPI dials over each interface, and spreads its messages over both.
#[test]
#[ignore = "needs Open MPI"]
fn over_two_interfaces() {
    for mut cluster in Cluster::each(2) {
        cluster.hosts.add_network();
        cluster.echo("", "r c", PAST_THE_WRAP);
        cluster.echo("--mca btl self,tcp", "cr", 500);
    }
}
