//! The adapters in somebody else's event loop: zero timeouts, the lent descriptor and `next_wake`.

use std::os::fd::AsFd;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::iaf::wire::FabricId;
use accelwire_netlink::{Error, Fabric, Server, Socket};
use accelwire_os::{Clock, Wake, Watch};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::emulated::{Emulated, TIMEOUT, connect, unused_port_id};

const NOW: Option<Duration> = Some(Duration::ZERO);

/// Sleeps until an edge, or until the emulator is due. The client needs no timeout of the loop's.
fn sleep(epoll: &Epoll, emulator: Wake) {
    let timeout = emulator.timeout.unwrap_or(TIMEOUT) + Duration::from_millis(1);
    let ready = epoll.wait(&mut [EpollEvent::empty(); 2], EpollTimeout::try_from(timeout).unwrap());
    assert!(ready.unwrap() > 0 || emulator.timeout.is_some(), "the client never signalled");
}

fn signals(fabric: &Fabric) -> bool {
    let mut watch = [Watch::new(fabric.as_fd(), true, false)];
    accelwire_os::poll(&mut watch, &Clock::new(), Some(Time(0))).unwrap() == 1
}

#[test]
fn one_edge_triggered_thread_runs_a_client_and_its_emulator() -> Result<(), Error> {
    let mut config = device::Config::default();
    config.sweep_interval = Duration::from_millis(2);
    let mut server =
        Server::new(Socket::bind_usersock(0)?, Emulator::new(Topology::mesh(32), config));
    let mut fabric = connect(server.port_id(), TIMEOUT);
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap();
    for fd in [server.as_fd(), fabric.as_fd()] {
        epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0)).unwrap();
    }

    let listing = fabric.submit(Call::list_ports(None));
    let change = fabric.submit(Call::take_down(FabricId(0x10000).subdevice(0).port(1)));
    assert_eq!(fabric.next_wake().timeout, NOW, "a command makes a call due");
    let mut ends = Vec::new();
    while ends.len() < 2 {
        sleep(&epoll, server.next_wake());
        while server.next_event(NOW)?.is_some() {}
        while let Some(event) = fabric.next_event(NOW)? {
            ends.push(event);
        }
    }
    ends.sort_by_key(|event| event.job());
    change.result(ends.remove(1))?;
    assert_eq!(listing.result(ends.remove(0))?.ports.len(), 512);
    assert_eq!((fabric.stats().netlink.timeouts, fabric.next_wake().timeout), (0, None));
    Ok(())
}

#[test]
fn a_blocking_call_keeps_the_ends_of_submitted_jobs_unless_they_are_cancelled() -> Result<(), Error>
{
    let emulated = Emulated::start(Topology::mesh(2), unused_port_id(), 32);
    let mut fabric = Fabric::open_usersock(emulated.port_id)?;
    let [kept, cancelled] = [(); 2].map(|()| fabric.submit(Call::devices()));
    assert_eq!(fabric.check(Some(32))?, []);
    fabric.cancel(cancelled.id());
    assert!(signals(&fabric) && fabric.next_wake().timeout == NOW);
    assert_eq!(kept.result(fabric.next_event(NOW)?.unwrap())?.len(), 2);
    assert_eq!((fabric.next_event(None)?, signals(&fabric)), (None, false));
    Ok(())
}

#[test]
fn a_drop_finishes_a_change_and_waits_for_no_query() -> Result<(), Error> {
    let emulated = Emulated::start(Topology::mesh(2), unused_port_id(), 32);
    let port = FabricId(0x10000).subdevice(0).port(1);
    connect(emulated.port_id, TIMEOUT).submit(Call::take_down(port));
    let report = connect(emulated.port_id, TIMEOUT).port_report(port)?;
    assert!(!report.enabled && !report.condition.barred, "{report:?}");

    let silent = Socket::bind_usersock(0)?;
    let start = std::time::Instant::now();
    connect(silent.port_id(), TIMEOUT).submit(Call::devices());
    assert!(start.elapsed() < accelwire_os::LINGER);
    Ok(())
}
