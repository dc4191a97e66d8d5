//! An emulator in a thread.

use std::io::ErrorKind;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use accelwire_core::iaf::client::{self, Client};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_netlink::{Fabric, Server, Socket};

pub const TIMEOUT: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(2);

type Change = Box<dyn FnOnce(&mut Emulator) + Send>;

pub struct Emulated {
    changes: Option<Sender<Change>>,
    thread: Option<JoinHandle<()>>,
    pub port_id: u32,
}

/// The kernel hands out process ids and negative numbers, so no other socket gets one of these.
pub fn unused_port_id() -> u32 {
    0x4000_0000 | accelwire_os::random_key() as u32 >> 2
}

pub fn connect(port_id: u32, request_timeout: Duration) -> Fabric {
    let mut config = client::Config::default();
    (config.netlink.request_timeout, config.sweep_interval) = (request_timeout, TICK);
    Fabric::new(Socket::connect_usersock(port_id).unwrap(), Client::new(config)).unwrap()
}

impl Emulated {
    pub fn start(topology: Topology, port_id: u32, family_id: u16) -> Self {
        let mut config = device::Config::default();
        (config.family_id, config.sweep_interval) = (family_id, TICK);
        let mut server = Server::new(bind(port_id), Emulator::new(topology, config));
        let (changes, inbox) = mpsc::channel::<Change>();
        let thread = thread::spawn(move || {
            loop {
                match inbox.try_recv() {
                    Ok(change) => change(server.machine_mut()),
                    Err(TryRecvError::Empty) => _ = server.next_event(Some(TICK)).unwrap(),
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        });
        Self { changes: Some(changes), thread: Some(thread), port_id }
    }

    /// Returns once the change is made.
    pub fn change(&self, change: impl FnOnce(&mut Emulator) + Send + 'static) {
        let (done, wait) = mpsc::channel();
        let change = move |emulator: &mut Emulator| {
            change(emulator);
            done.send(()).unwrap();
        };
        self.changes.as_ref().unwrap().send(Box::new(change)).unwrap();
        wait.recv().unwrap();
    }
}

/// A process that another test is starting holds our last socket open until its `exec`.
fn bind(port_id: u32) -> Socket {
    let start = Instant::now();
    loop {
        match Socket::bind_usersock(port_id) {
            Err(e) if e.kind() == ErrorKind::AddrInUse && start.elapsed() < TIMEOUT => {
                thread::yield_now();
            }
            result => return result.unwrap(),
        }
    }
}

impl Drop for Emulated {
    fn drop(&mut self) {
        self.changes = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}
