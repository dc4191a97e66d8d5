//! One cell: it gives a job its peer and its fault, and checks how the job ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::process::Stdio;
use std::rc::Rc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use accelwire_os::Wake;
use accelwire_testkit::process::{Running, open_descriptors};
use mio::unix::SourceFd;
use mio::{Events, Interest, Token};
use nix::libc::{EMFILE, c_int};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use tokio::runtime::Runtime;

use crate::peer::{HOLD, MISBEHAVE};

/// Jobs shorten their machine's timers to this, so that an [`ABSENCE`] stands for minutes.
pub const TIMER: Duration = Duration::from_secs(3);
const ABSENCE: Duration = Duration::from_secs(5);

/// For a wait that should end by itself, on however busy a host.
const DEADLINE: Duration = Duration::from_secs(60);

/// More than the sockets between two processes hold, until a reader has made them grow.
pub const LARGE: usize = 24 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Silent(State),
    HalfCloses(State),
    Resets(State),
    Dies(State),
    NoDescriptors,
    BrieflyNoDescriptors,
    Signals,
    Away,
    EdgeTriggered,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum State {
    Unconnected,
    Connecting,
    Idle,
    Transferring,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    TimedOut,
    Unreachable,
    Gone,
    CutOff,
    NoDescriptors,
}

pub struct Cell {
    pub name: String,
    pub fault: Fault,
    timeout: Duration,
    peer: Option<Running>,
    edges: mio::Poll,
    runtime: Rc<Runtime>,
    hoard: Vec<File>,
    absences_left: u32,
    /// The peer has committed its fault.
    pub has_struck: bool,
    is_held: bool,
}

impl State {
    pub const ALL: [Self; 4] =
        [Self::Unconnected, Self::Connecting, Self::Idle, Self::Transferring];
}

impl Outcome {
    pub fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'D' => Self::Done,
            b'T' => Self::TimedOut,
            b'U' => Self::Unreachable,
            b'G' => Self::Gone,
            b'C' => Self::CutOff,
            b'N' => Self::NoDescriptors,
            _ => return None,
        })
    }
}

impl From<io::Error> for Outcome {
    fn from(error: io::Error) -> Self {
        assert_eq!(error.raw_os_error(), Some(EMFILE), "{error}");
        Self::NoDescriptors
    }
}

impl Cell {
    pub fn run(
        name: String,
        fault: Fault,
        expected: Outcome,
        job: fn(&mut Self) -> Result<(), Outcome>,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (runtime, edges) = (Rc::new(runtime), mio::Poll::new().unwrap());
        let timeout = if expected == Outcome::TimedOut { Duration::from_secs(1) } else { DEADLINE };
        let (peer, hoard, absences_left) = (None, Vec::new(), 2);
        let (has_struck, is_held) = (false, false);
        let mut cell = Self {
            name,
            fault,
            timeout,
            peer,
            edges,
            runtime,
            hoard,
            absences_left,
            has_struck,
            is_held,
        };
        let (runtime, descriptors) = (cell.runtime.clone(), open_descriptors("self"));
        let _entered = runtime.enter();
        thread::spawn(|| {
            thread::sleep(3 * DEADLINE);
            eprintln!("a call outlasted its timeout");
            std::process::exit(1);
        });
        if fault == Fault::Signals {
            interrupt_this_thread();
        }

        assert_eq!(job(&mut cell).err().unwrap_or(Outcome::Done), expected);

        (cell.peer, cell.hoard) = (None, Vec::new());
        // A tokio handle closes in the background.
        let deadline = Instant::now() + DEADLINE;
        while open_descriptors("self") > descriptors {
            assert!(Instant::now() < deadline, "a descriptor is left");
            runtime.block_on(tokio::time::sleep(Duration::from_millis(10)));
        }
    }

    /// Starts the peer, and gives its address.
    pub fn start_peer(&mut self, our_address: impl ToString) -> String {
        let mut command = crate::command("peer", &self.name);
        command.arg(our_address.to_string()).stdin(Stdio::piped());
        self.peer.insert(Running::start(&mut command)).line().unwrap()
    }

    /// Says that the job has come to `state`. The peer commits its fault if that is due, and
    /// otherwise goes on to what follows.
    pub fn reach(&mut self, state: State) {
        let is_due = self.strikes_at(state);
        let peer = self.order(if is_due { MISBEHAVE } else { state as u8 });
        if is_due {
            self.has_struck = true;
            if self.is_held {
                kill(peer, Signal::SIGCONT).unwrap();
            }
            wait_until_halted(peer);
        }
    }

    /// If the fault is to come in mid-transfer, stops the peer until then. A peer that went on could
    /// finish the transfer first.
    pub fn hold_peer(&mut self) {
        self.is_held = self.strikes_at(State::Transferring);
        if self.is_held {
            wait_until_halted(self.order(HOLD));
        }
    }

    fn strikes_at(&self, state: State) -> bool {
        use Fault::{Dies, HalfCloses, Resets, Silent};
        matches!(self.fault, Silent(s) | HalfCloses(s) | Resets(s) | Dies(s) if s == state)
    }

    fn order(&mut self, order: u8) -> Pid {
        let peer = &mut self.peer.as_mut().unwrap().child;
        // A peer that has died takes no orders.
        _ = peer.stdin.as_mut().unwrap().write_all(&[order]);
        Pid::from_raw(peer.id() as i32)
    }

    /// From here on, descriptors are scarce if that is the fault.
    pub fn use_up_descriptors(&mut self) {
        if let Fault::NoDescriptors | Fault::BrieflyNoDescriptors = self.fault {
            setrlimit(Resource::RLIMIT_NOFILE, 256, 256).unwrap();
            self.hoard.extend(std::iter::from_fn(|| File::open("/dev/null").ok()));
        }
        if self.fault == Fault::BrieflyNoDescriptors {
            let hoard = std::mem::take(&mut self.hoard);
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(300));
                drop(hoard);
            });
        }
    }

    /// Calls a blocking adapter until `call` gives something. `None` is its timeout.
    pub fn wait<A: AsRawFd, T>(
        &mut self,
        adapter: &mut A,
        next_wake: impl Fn(&A) -> Wake,
        mut call: impl FnMut(&mut A, Option<Duration>) -> Result<Option<T>, Outcome>,
    ) -> Result<T, Outcome> {
        if self.fault == Fault::EdgeTriggered {
            // Only the first registration succeeds, so a later wait gets no edge for free.
            let (fd, both) = (adapter.as_raw_fd(), Interest::READABLE | Interest::WRITABLE);
            _ = self.edges.registry().register(&mut SourceFd(&fd), Token(0), both);
            loop {
                if let Some(output) = call(adapter, Some(Duration::ZERO))? {
                    return Ok(output);
                }
                let (mut events, timer) = (Events::with_capacity(4), next_wake(adapter).timeout);
                self.edges.poll(&mut events, timer.or(Some(DEADLINE))).unwrap();
                assert!(timer.is_some() || !events.is_empty(), "the descriptor never signalled");
            }
        }
        if self.will_be_away() {
            match call(adapter, Some(Duration::ZERO))? {
                Some(output) => return Ok(output),
                None => self.stay_away(),
            }
        }
        call(adapter, self.timeout())?.ok_or(Outcome::TimedOut)
    }

    /// Awaits a tokio handle. Nothing runs in the background outside this call.
    pub fn block_on<F: Future>(&mut self, future: F) -> Result<F::Output, Outcome> {
        self.runtime.clone().block_on(async {
            let mut future = pin!(future);
            if self.will_be_away() {
                tokio::task::yield_now().await;
                match std::future::poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await {
                    Poll::Ready(output) => return Ok(output),
                    Poll::Pending => self.stay_away(),
                }
            }
            tokio::time::timeout(self.timeout, future).await.map_err(|_| Outcome::TimedOut)
        })
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }

    fn will_be_away(&self) -> bool {
        self.fault == Fault::Away && self.absences_left > 0
    }

    fn stay_away(&mut self) {
        self.absences_left -= 1;
        thread::sleep(ABSENCE);
    }
}

/// For an adapter whose descriptor stands for its timers too.
pub fn no_timer<A>(_: &A) -> Wake {
    Wake::default()
}

fn wait_until_halted(peer: Pid) {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(peer), flags).unwrap();
}

/// Without `SA_RESTART`, so that every call that can fails with `EINTR`.
fn interrupt_this_thread() {
    extern "C" fn nothing(_: c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
    #[expect(unsafe_code, reason = "no safe call installs a handler without SA_RESTART")]
    // SAFETY: the handler does nothing.
    unsafe { sigaction(Signal::SIGUSR1, &action) }.unwrap();
    let target = pthread_self();
    thread::spawn(move || {
        while pthread_kill(target, Signal::SIGUSR1).is_ok() {
            thread::sleep(Duration::from_micros(300));
        }
    });
}
