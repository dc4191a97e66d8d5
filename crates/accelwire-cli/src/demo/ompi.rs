//! Two ranks exchange small and large messages over loopback TCP.

use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint};
use anyhow::{Result, ensure};

use crate::output::Output;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
const GOODBYE: Tag = Tag(0);

/// How each flow is named, a length that takes it, and how many to send.
const FLOWS: [(&str, usize, usize); 2] =
    [("eager", 8, 1000), ("by rendezvous and PUT", 4 << 20, 4)];

pub fn run(output: &mut Output) -> Result<()> {
    let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (first, second) = (listen()?, listen()?);
    let addresses = vec![vec![first.local_addr()?], vec![second.local_addr()?]];
    output.text(format_args!(
        "rank 0 dials rank 1 at {}, which returns each message",
        addresses[1][0]
    ))?;
    let rank = |n, listener| {
        let name = Name { job: 1, rank: Rank(n) };
        Endpoint::new(name, vec![listener], addresses.clone(), Config::default())
    };
    let (mut ours, theirs) = (rank(0, first)?, rank(1, second)?);
    let echo = thread::spawn(|| echo(theirs));

    for (flow, len, count) in FLOWS {
        let elapsed = exchange(&mut ours, len, count)?;
        output.text(format_args!(
            "{count} messages of {len} bytes, {flow}, came back intact in {elapsed:.1?}"
        ))?;
    }
    ours.send(Envelope::new(Rank(1), GOODBYE), Vec::new(), PATIENCE)?;
    ours.close(PATIENCE)?;
    echo.join().expect("the echo does not panic")?;
    let stats = ours.stats();
    let (messages, bytes) = (stats.messages_received, stats.bytes_received);
    output
        .text(format_args!("rank 0 received {messages} messages, {bytes} bytes, and said goodbye"))
}

/// Sends `count` messages, and takes the replies by tag in the opposite order.
fn exchange(endpoint: &mut Endpoint, len: usize, count: usize) -> Result<Duration> {
    let envelope = |n| Envelope::new(Rank(1), Tag(n as i32));
    let message = |n: usize| (n as u64).to_le_bytes().repeat(len / 8);
    let start = Instant::now();
    let sends: Vec<_> = (1..=count).map(|n| endpoint.start_send(envelope(n), message(n))).collect();
    for n in (1..=count).rev() {
        let (reply, _) = endpoint.receive(envelope(n).into(), vec![0; len], PATIENCE)?;
        ensure!(reply == message(n), "message {n} came back changed");
    }
    for send in sends {
        endpoint.wait(send, PATIENCE)?;
    }
    Ok(start.elapsed())
}

fn echo(mut endpoint: Endpoint) -> Result<()> {
    loop {
        let next = endpoint.probe(Pattern::ANY, PATIENCE)?;
        let (message, _) =
            endpoint.receive(next.envelope.into(), vec![0; next.len as usize], PATIENCE)?;
        if next.envelope.tag == GOODBYE {
            return Ok(endpoint.close(PATIENCE)?);
        }
        let reply = endpoint.start_send(next.envelope, message);
        endpoint.abandon(reply);
    }
}
