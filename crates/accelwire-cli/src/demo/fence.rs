//! A producer thread draws frames, and each crosses a CDI link once its fence has signalled.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use accelwire_core::cdi::endpoint::{Config, Event};
use accelwire_core::cdi::wire::Metadata;
use accelwire_fence::{Completion, Completions, Error, Fence, Plain, Producer, wait_any};
use accelwire_socket::cdi::{Receiver, Transmitter};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::output::Output;

/// The producer gives up on the frame that is missing here.
const DRAWING_ORDER: [usize; 3] = [1, 0, 3];
const FRAMES: usize = 4;
const FRAME_SIZE: usize = 1280 * 720 * 2;
const DRAWING_TIME: Duration = Duration::from_millis(16);
const AT_ONCE: Option<Duration> = Some(Duration::ZERO);
const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

type Frame = Mutex<Vec<u8>>;

/// Both ends of a CDI link, run by this one thread.
struct Link {
    tx: Transmitter,
    rx: Receiver,
    arrived: usize,
}

pub fn run(output: &mut Output) -> Result<()> {
    let rx = Receiver::bind(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), Config::default())?;
    let tx = Transmitter::new(rx.local_addr(), Config::default())?;
    let mut link = Link { tx, rx, arrived: 0 };
    link.work_until(|link| link.tx.state().is_up())?;

    let frames: [Frame; FRAMES] = Default::default();
    let (fences, producers): (Vec<_>, Vec<_>) =
        frames.iter().map(|_| Fence::pair()).collect::<io::Result<_>>()?;
    let mut completions = Completions::new(&fences)?;
    let start = Instant::now();
    thread::scope(|scope| {
        let drawing = scope.spawn(|| draw(&frames, producers));
        while let Some(Completion { index, result, .. }) = link.next_frame(&mut completions)? {
            let time = start.elapsed();
            match &result {
                Ok(()) => {
                    link.send(index, mem::take(&mut frames[index].lock().expect("no panic")))?;
                    output.text(format_args!("frame {index}: signalled at {time:.0?}, so sent"))?;
                }
                Err(error) => output.text(format_args!("frame {index}: not sent: {error}"))?,
            }
            output.json(|| json!({ "type": "fence", "frame": index, "sent": result.is_ok() }))?;
        }
        anyhow::Ok(drawing.join().expect("no panic")?)
    })?;

    link.work_until(|link| link.arrived == DRAWING_ORDER.len() && link.tx.pending() == 0)?;
    let arrived = link.arrived;
    output.text(format_args!("{arrived} frames of {FRAME_SIZE} bytes crossed CDI, all whole"))?;
    Ok(link.tx.close()?)
}

fn draw(frames: &[Frame], producers: Vec<Producer>) -> io::Result<()> {
    let mut producers: Vec<_> = producers.into_iter().map(Some).collect();
    for index in DRAWING_ORDER {
        thread::sleep(DRAWING_TIME);
        *frames[index].lock().expect("no panic") = picture(index as u64);
        producers[index].take().map_or(Ok(()), Producer::signal)?;
    }
    Ok(())
}

fn picture(number: u64) -> Vec<u8> {
    vec![number as u8; FRAME_SIZE]
}

impl Link {
    fn send(&mut self, index: usize, pixels: Vec<u8>) -> Result<()> {
        self.tx.send(Metadata { user_data: index as u64, ..Metadata::default() }, pixels)?;
        Ok(())
    }

    /// Keeps the link going until another fence has finished.
    fn next_frame(&mut self, fences: &mut Completions<'_, Fence>) -> Result<Option<Completion>> {
        loop {
            self.work()?;
            match fences.wait(AT_ONCE) {
                Err(Error::TimedOut { .. }) => {}
                next => return Ok(next?),
            }
            wait_any(&[fences.as_fd(), self.tx.as_fd(), self.rx.as_fd()].map(Plain), PATIENCE)?;
        }
    }

    fn work_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            self.work()?;
            if done(self) {
                return Ok(());
            }
            ensure!(Some(start.elapsed()) < PATIENCE, "the CDI link has stalled");
            wait_any(&[self.tx.as_fd(), self.rx.as_fd()].map(Plain), PATIENCE)?;
        }
    }

    fn work(&mut self) -> Result<()> {
        while let Some(event) = self.tx.next_event(AT_ONCE)? {
            if let Event::Sent { result, .. } = event {
                result?;
            }
        }
        while let Some(event) = self.rx.next_event(AT_ONCE)? {
            if let Event::Payload { payload, .. } = event {
                let number = payload.metadata.user_data;
                ensure!(payload.data == picture(number), "frame {number} left before it was drawn");
                self.arrived += 1;
            }
        }
        Ok(())
    }
}
