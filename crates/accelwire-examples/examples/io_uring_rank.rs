//! An Open MPI rank under `io_uring`. It sends messages of many sizes to a rank that returns them.
//!
//! The kernel uses a buffer until its operation completes, and a machine's slices last only until
//! its next call. So each link has buffers of its own, and bytes are copied once each way.
//!
//! `cargo run --example io_uring_rank`

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use accelwire_core::Operation as Call;
use accelwire_core::ompi::endpoint::{Endpoint, Event, Link, Step};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_os::Clock;
use anyhow::{Context, Result, ensure};
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, opcode};
use nix::libc;

const SIZES: [usize; 4] = [0, 100, 100_000, 10_000_000];
const BUFFER_SIZE: usize = 256 << 10;

fn main() -> Result<()> {
    let ring = Ring::new().context("cannot use io_uring; this host may have turned it off")?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let echo = std::thread::spawn(move || run_echo(listener, address));

    let name = Name { job: 1, rank: Rank(0) };
    let mut endpoint = Endpoint::new(name, 2, accelwire_os::random_key(), Default::default());
    for size in SIZES {
        endpoint.receive(Pattern::ANY, vec![0; size]);
        endpoint.send(Envelope::new(Rank(1), Tag(1)), vec![7; size]);
    }
    drive(endpoint, ring, address)?;
    echo.join().expect("the echo does not panic")
}

/// A link's socket, and what has been read from it and not yet given to the machine.
struct Connection {
    socket: TcpStream,
    unread: VecDeque<u8>,
    is_reading: bool,
    is_writing: bool,
}

fn drive(mut endpoint: Endpoint, mut ring: Ring, peer: SocketAddr) -> Result<()> {
    let (clock, mut links, mut returned) = (Clock::new(), HashMap::new(), 0);
    loop {
        match endpoint.poll(clock.now()) {
            Step::Event(Event::Sent { result, .. }) => result?,
            Step::Event(Event::Received { buf, result, .. }) => {
                ensure!(buf.iter().all(|&byte| byte == 7), "a message is damaged");
                println!("{} bytes came back", result?.len);
                returned += 1;
                if returned == SIZES.len() {
                    endpoint.shutdown();
                }
            }
            Step::Event(Event::Finished) => return Ok(()),
            Step::Event(_) | Step::Write(_) => {}
            // On loopback this does not wait. Across a network, submit a `Connect`.
            Step::Dial { link, .. } => {
                let socket = TcpStream::connect(peer)?;
                socket.set_nodelay(true)?;
                let unread = VecDeque::new();
                links.insert(
                    link,
                    Connection { socket, unread, is_reading: false, is_writing: false },
                );
            }
            Step::CloseOutput(link) => _ = links[&link].socket.shutdown(Shutdown::Write),
            // Closing alone would leave a read pending, because the ring holds the socket too.
            Step::Close(link) => _ = links.remove(&link).map(|c| c.socket.shutdown(Shutdown::Both)),
            Step::Wait(deadline) => {
                let mut gave_input = false;
                for (&link, connection) in &mut links {
                    gave_input |= connection.serve(link, &mut endpoint, &mut ring)?;
                }
                let timeout = deadline.map(|deadline| clock.until(deadline));
                for (operation, result) in
                    ring.wait(if gave_input { Some(Duration::ZERO) } else { timeout })?
                {
                    if let Some(connection) = links.get_mut(&operation.link) {
                        connection.complete(operation, result, &mut endpoint);
                    }
                }
            }
        }
    }
}

impl Connection {
    /// Starts what can be started, and says whether the machine got input.
    fn serve(&mut self, link: Link, endpoint: &mut Endpoint, ring: &mut Ring) -> io::Result<bool> {
        // Offered bytes stay as they are until `write_done`, so that can wait for the completion.
        let output = endpoint.write_buf(link);
        if !output.is_empty() && !std::mem::replace(&mut self.is_writing, true) {
            let buffer = output[..output.len().min(BUFFER_SIZE)].to_vec();
            ring.submit(&self.socket, Operation { link, is_write: true, buffer })?;
        }
        let Some(room) = endpoint.read_buf(link) else { return Ok(false) };
        let n = io::Read::read(&mut self.unread, room)?;
        if n > 0 {
            endpoint.read_done(link, n);
        } else if !std::mem::replace(&mut self.is_reading, true) {
            let buffer = vec![0; BUFFER_SIZE];
            ring.submit(&self.socket, Operation { link, is_write: false, buffer })?;
        }
        Ok(n > 0)
    }

    fn complete(&mut self, operation: Operation, result: i32, endpoint: &mut Endpoint) {
        let Operation { link, is_write, mut buffer } = operation;
        match usize::try_from(result) {
            Err(_) => {
                let call = if is_write { Call::Write } else { Call::Read };
                let error = io::Error::from_raw_os_error(-result);
                endpoint.failed(link, accelwire_os::failure(call, &error));
            }
            Ok(n) if is_write => {
                self.is_writing = false;
                endpoint.write_done(link, n);
            }
            Ok(0) => endpoint.read_done(link, 0),
            Ok(n) => {
                buffer.truncate(n);
                (self.unread, self.is_reading) = (buffer.into(), false);
            }
        }
    }
}

struct Operation {
    link: Link,
    is_write: bool,
    buffer: Vec<u8>,
}

/// Owns each buffer for as long as the kernel may use it.
struct Ring {
    ring: IoUring,
    in_flight: HashMap<u64, Operation>,
    submitted: u64,
}

impl Ring {
    fn new() -> io::Result<Self> {
        Ok(Self { ring: IoUring::new(64)?, in_flight: HashMap::new(), submitted: 0 })
    }

    #[allow(unsafe_code, reason = "the kernel is lent a buffer")]
    fn submit(&mut self, socket: &TcpStream, operation: Operation) -> io::Result<()> {
        self.submitted += 1;
        let Operation { is_write, buffer, .. } =
            self.in_flight.entry(self.submitted).or_insert(operation);
        let (socket, length) = (Fd(socket.as_raw_fd()), buffer.len() as u32);
        let entry = if *is_write {
            opcode::Send::new(socket, buffer.as_ptr(), length).flags(libc::MSG_NOSIGNAL).build()
        } else {
            opcode::Recv::new(socket, buffer.as_mut_ptr(), length).build()
        };
        // SAFETY: the buffer's bytes stay in place, untouched, until its completion or for ever.
        unsafe { self.ring.submission().push(&entry.user_data(self.submitted)) }
            .map_err(io::Error::other)
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Vec<(Operation, i32)>> {
        let timeout = timeout.map(Timespec::from);
        let arguments = timeout.iter().fold(SubmitArgs::new(), SubmitArgs::timespec);
        match self.ring.submitter().submit_with_args(1, &arguments) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR)) => {}
            result => _ = result?,
        }
        let completions = self.ring.completion();
        Ok(completions
            .filter_map(|c| Some((self.in_flight.remove(&c.user_data())?, c.result())))
            .collect())
    }
}

impl Drop for Ring {
    /// The kernel cancels operations only some time after the ring closes.
    fn drop(&mut self) {
        self.in_flight.drain().for_each(std::mem::forget);
    }
}

/// The peer, on the blocking adapter.
fn run_echo(listener: TcpListener, address: SocketAddr) -> Result<()> {
    let (name, addresses) = (Name { job: 1, rank: Rank(1) }, vec![Vec::new(), vec![address]]);
    let mut rank =
        accelwire_socket::ompi::Endpoint::new(name, vec![listener], addresses, Default::default())?;
    for size in SIZES {
        let (message, status) = rank.receive(Pattern::ANY, vec![0; size], None)?;
        rank.send(status.envelope, message, None)?;
    }
    Ok(rank.close(None)?)
}
