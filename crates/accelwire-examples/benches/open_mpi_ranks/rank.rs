//! Our side of the benchmark. `rank.c` is Open MPI's, and does the same.

use std::io::{BufRead, BufReader, ErrorKind::WouldBlock, Read, Write};
use std::mem;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use accelwire_core::ompi::{Envelope, Pattern, Rank, Tag};
use accelwire_pmix::Job;
use accelwire_socket::ompi::{Config, Endpoint};
use accelwire_testkit::process::status;
use anyhow::{Context, Result};
use nix::time::{ClockId, clock_gettime};

const MATCHES: u32 = 20;
const BARE_ADDRESS: &str = "127.0.0.1:5000";

struct Bench {
    endpoint: Endpoint,
    me: Rank,
    other: Rank,
    small: Vec<u8>,
    posted: i32,
}

pub fn serve(control: &str, config: Config) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let job = Job::join(&[listener.local_addr()?], accelwire_pmix::Config::default())?;
    let endpoint = Endpoint::new(job.name(), vec![listener], job.addresses().to_vec(), config)?;
    let me = job.name().rank;
    let mut bench = Bench { endpoint, me, other: Rank(me.0 ^ 1), small: vec![1; 8], posted: 0 };
    let (mut small, mut large) = (vec![vec![1; 8]; 64], vec![vec![1; 1 << 20]; 8]);

    let control = UnixStream::connect(control)?;
    for order in BufReader::new(&control).lines() {
        let order = order?;
        let (test, count) = order.split_once(' ').context("an order has two words")?;
        let count = count.parse()?;
        bench.round_trip()?;
        let figure = match test {
            "latency" => bench.latency(count),
            "bare" => bench.bare_latency(count),
            "shift" => bench.shift(count),
            "token" => bench.token(count),
            "idle" => bench.idle(count),
            "posted" => bench.windows(count, &mut small),
            "large" => bench.windows(count, &mut large),
            "blocking" => bench.one_at_a_time(count),
            "deepest" => bench.deepest(count),
            _ => bench.unexpected(count),
        }?;
        (&control).write_all(format!("{me} {figure}\n").as_bytes())?;
    }
    bench.endpoint.close(None)?;
    Ok(job.finalize()?)
}

impl Bench {
    fn latency(&mut self, count: i32) -> Result<f64> {
        let start = Instant::now();
        (0..count).try_for_each(|_| self.round_trip())?;
        Ok(start.elapsed().as_secs_f64() / f64::from(count) / 2.0)
    }

    /// The same over a plain socket that is read in a spin: the least that TCP allows.
    fn bare_latency(&mut self, count: i32) -> Result<f64> {
        // The job has a network namespace to itself.
        let listener = (self.me == Rank(0)).then(|| TcpListener::bind(BARE_ADDRESS)).transpose()?;
        self.round_trip()?;
        let mut socket = match listener {
            Some(listener) => listener.accept()?.0,
            None => TcpStream::connect(BARE_ADDRESS)?,
        };
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let start = Instant::now();
        for turn in 0..2 * count as u32 {
            if turn % 2 == self.me.0 {
                socket.write_all(&self.small)?;
            } else {
                while socket.read(&mut self.small).is_err_and(|error| error.kind() == WouldBlock) {}
            }
        }
        Ok(start.elapsed().as_secs_f64() / f64::from(count) / 2.0)
    }

    fn shift(&mut self, count: i32) -> Result<f64> {
        let (start, (previous, next)) = (Instant::now(), self.neighbours());
        for _ in 0..count {
            self.send(next, 2)?;
            self.receive(previous, 2)?;
        }
        Ok(start.elapsed().as_secs_f64() / f64::from(count))
    }

    fn token(&mut self, count: i32) -> Result<f64> {
        let (start, (previous, next)) = (Instant::now(), self.neighbours());
        for _ in 0..count {
            if self.me == Rank(0) {
                self.send(next, 2)?;
            }
            self.receive(previous, 2)?;
            if self.me != Rank(0) {
                self.send(next, 2)?;
            }
        }
        Ok(start.elapsed().as_secs_f64() / f64::from(count) / f64::from(self.endpoint.size()))
    }

    fn idle(&mut self, milliseconds: i32) -> Result<f64> {
        let cpu = || clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map(Duration::from);
        let (start, pause) = (cpu()?, Duration::from_millis(milliseconds as u64));
        if self.me == Rank(1) {
            std::thread::sleep(pause);
        }
        self.round_trip()?;
        Ok((cpu()? - start).div_duration_f64(pause))
    }

    fn neighbours(&self) -> (Rank, Rank) {
        let size = self.endpoint.size();
        (Rank((self.me.0 + size - 1) % size), Rank((self.me.0 + 1) % size))
    }

    fn windows(&mut self, count: i32, bufs: &mut Vec<Vec<u8>>) -> Result<f64> {
        let envelope = Envelope::new(self.other, Tag(1));
        let mut requests = Vec::with_capacity(bufs.len());
        let start = Instant::now();
        for _ in (0..count).step_by(bufs.len()) {
            requests.extend(bufs.drain(..).map(|buf| match self.me {
                Rank(0) => self.endpoint.start_send(envelope, buf),
                _ => self.endpoint.start_receive(envelope.into(), buf),
            }));
            for request in requests.drain(..) {
                bufs.push(self.endpoint.wait(request, None)?.buf);
            }
            self.pass(Rank(1), 0)?;
        }
        Ok(f64::from(count) / start.elapsed().as_secs_f64())
    }

    fn one_at_a_time(&mut self, count: i32) -> Result<f64> {
        let start = Instant::now();
        (0..count).try_for_each(|_| self.pass(Rank(0), 1))?;
        self.round_trip()?;
        Ok(f64::from(count) / start.elapsed().as_secs_f64())
    }

    fn deepest(&mut self, count: i32) -> Result<f64> {
        if self.me == Rank(1) {
            return Ok(0.0);
        }
        while self.posted < count - 1 {
            let source = (self.posted % 2 == 0).then_some(self.me);
            let pattern = Pattern { source, ..Pattern::new(self.me, Tag(10 + self.posted)) };
            _ = self.endpoint.start_receive(pattern, vec![0; 8]);
            self.posted += 1;
        }
        let mut buf = vec![0; 8];
        let start = Instant::now();
        for _ in 0..MATCHES {
            let request = self.endpoint.start_receive(Pattern::new(self.me, Tag(1)), buf);
            self.send(self.me, 1)?;
            buf = self.endpoint.wait(request, None)?.buf;
        }
        Ok(start.elapsed().as_secs_f64() / f64::from(MATCHES))
    }

    fn unexpected(&mut self, count: i32) -> Result<f64> {
        let before = status("self", "VmRSS");
        if self.me == Rank(1) {
            (0..count).try_for_each(|i| self.send(self.other, 10 + i))?;
        }
        self.round_trip()?;
        let grown = status("self", "VmRSS").saturating_sub(before);
        if self.me == Rank(0) {
            (0..count).try_for_each(|i| self.receive(self.other, 10 + i))?;
        }
        Ok(grown as f64 * 1024.0 / f64::from(count))
    }

    fn round_trip(&mut self) -> Result<()> {
        self.pass(self.me.min(self.other), 0)?;
        self.pass(self.me.max(self.other), 0)
    }

    /// Does this rank's part in one small message.
    fn pass(&mut self, from: Rank, tag: i32) -> Result<()> {
        if self.me == from { self.send(self.other, tag) } else { self.receive(self.other, tag) }
    }

    fn send(&mut self, to: Rank, tag: i32) -> Result<()> {
        let buf = mem::take(&mut self.small);
        self.small = self.endpoint.send(Envelope::new(to, Tag(tag)), buf, None)?;
        Ok(())
    }

    fn receive(&mut self, from: Rank, tag: i32) -> Result<()> {
        let buf = mem::take(&mut self.small);
        (self.small, _) = self.endpoint.receive(Pattern::new(from, Tag(tag)), buf, None)?;
        Ok(())
    }
}
