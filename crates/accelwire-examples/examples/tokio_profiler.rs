//! An Arm NN host in a spawned `tokio` task, which takes commands and gives events over channels.
//!
//! `cargo run --example tokio_profiler`

use std::io::{self, ErrorKind};
use std::time::Duration;

use accelwire_core::armnn::device::{self, Device};
use accelwire_core::armnn::host::{Event, Host, Step};
use accelwire_core::armnn::wire::{Category, Counter, CounterId, Directory, Selection};
use accelwire_os::Clock;
use accelwire_socket::armnn::Reporter;
use anyhow::Result;
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = theirs.into_std()?;
    let application = tokio::task::spawn_blocking(|| run_application(theirs));

    let ((select, selections), (news, mut events)) = (unbounded_channel(), unbounded_channel());
    let profiler = tokio::spawn(run_host(ours, selections, news));
    let mut samples = 0;
    while let Some(event) = events.recv().await {
        match event {
            Event::Directory { directory, .. } => {
                let counters = directory.counters().flat_map(Counter::ids).collect();
                select.send(Some(Selection { period_us: 10_000, counters }))?;
            }
            Event::Capture { capture, .. } if samples < 3 => {
                println!("sample {}", capture.values[0].1);
                samples += 1;
                if samples == 3 {
                    select.send(None)?;
                }
            }
            _ => {}
        }
    }
    profiler.await??;
    application.await?
}

/// One task owns the machine. It waits for readiness and then makes a call that cannot block, so
/// no branch of the `select!` holds a buffer, and none loses anything when it is cancelled.
async fn run_host(
    socket: UnixStream,
    mut selections: UnboundedReceiver<Option<Selection>>,
    news: UnboundedSender<Event>,
) -> Result<()> {
    let (mut host, clock) = (Host::new(Default::default()), Clock::new());
    loop {
        let deadline = match host.poll(clock.now()) {
            Step::Event(event) => {
                news.send(event)?;
                continue;
            }
            // The `select!` writes whenever there is output.
            Step::Write => continue,
            Step::Wait(deadline) => deadline,
            Step::Close(result) => return Ok(result?),
        };
        let (input, output) = (host.read_buf().is_some(), !host.write_buf().is_empty());
        let timeout = deadline.map_or(Duration::MAX, |deadline| clock.until(deadline));
        tokio::select! {
            ready = socket.readable(), if input => {
                ready?;
                let read = host.read_buf().map(|buffer| unless_blocked(socket.try_read(buffer)));
                read.transpose()?.flatten().into_iter().for_each(|n| host.read_done(n));
            }
            ready = socket.writable(), if output => {
                ready?;
                let written = unless_blocked(socket.try_write(host.write_buf()))?;
                written.into_iter().for_each(|n| host.write_done(n));
            }
            Some(selection) = selections.recv() => host.select(selection),
            () = tokio::time::sleep(timeout) => {}
        }
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

/// The peer: it counts its own samples, and leaves when they are no longer wanted.
fn run_application(socket: std::os::unix::net::UnixStream) -> Result<()> {
    let (id, clock) = (CounterId(0), Clock::new());
    let counters = vec![Counter::new(id, "Samples", "How many were taken")];
    let categories = vec![Category { name: "Example".into(), counters }];
    let directory = Directory { categories, ..Directory::default() };
    let device = Device::new(Default::default(), directory, Default::default())?;
    let (mut reporter, mut taken) = (Reporter::new(socket, device), 0);
    while let Some(event) = reporter.next_event(None)? {
        match event {
            device::Event::SampleDue => {
                taken += 1;
                reporter.machine_mut().report_counters(clock.now().0, &[(id, taken)])?;
            }
            device::Event::Selection { selection, .. } if selection.counters.is_empty() => break,
            _ => {}
        }
    }
    Ok(reporter.close(None)?)
}
