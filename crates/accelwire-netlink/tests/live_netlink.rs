//! The kernel's `ethtool` family, in a network namespace of each test's own. It needs root,
//! `ip` and `ethtool`.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::netlink::client::{self, Config, Event, Loss, Notification, Request, Step};
use accelwire_core::netlink::wire::{Attributes, Messages, Writer, write_attributes};
use accelwire_netlink::{Client, Error, Socket};
use accelwire_os::{Clock, Watch};
use accelwire_testkit::process::Finished;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{setsockopt, sockopt};

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

// From `linux/ethtool_netlink.h`.
const FEATURES_GET: u8 = 11;
const FEATURES_NOTIFICATION: u8 = 13;
const FEATURES_SET: u8 = 12;
const FEATURES_WANTED: u16 = 3;
const HEADER: u16 = 1;
const HEADER_DEVICE_NAME: u16 = 2;
const BITSET_BITS: u16 = 3;
const BIT: u16 = 1;
const BIT_NAME: u16 = 2;
const BIT_VALUE: u16 = 3;

/// Moves this thread, and the programs that it starts, to a new namespace with `v0`, `v1` and so on.
fn enter_namespace(interfaces: usize) {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let add = |n| format!("link add name v{n} type veth peer name v{}\n", n + 1);
    run("ip -batch -", &String::from_iter((0..interfaces).step_by(2).map(add)));
}

fn run(command: &str, input: &str) {
    let words = Vec::from_iter(command.split(' '));
    let finished = Finished::run(Command::new(words[0]).args(&words[1..]), input.as_bytes());
    assert_eq!(finished.code, Some(0), "{command}: {finished:?}");
}

fn switch_gro(device: &str, on: bool) {
    run(&format!("ethtool -K {device} gro {}", if on { "on" } else { "off" }), "");
}

fn about(device: &str) -> Vec<u8> {
    let mut buf = Vec::new();
    write_attributes(&mut buf, |w| w.nest(HEADER, |w| w.text(HEADER_DEVICE_NAME, device))).unwrap();
    buf
}

/// The attributes of `FEATURES_SET` for `ethtool -K DEVICE gro on`, or `off`.
fn set_gro(device: &str, on: bool) -> Vec<u8> {
    let mut buf = about(device);
    let bit = |w: &mut Writer<'_>| {
        w.text(BIT_NAME, "rx-gro");
        if on {
            w.flag(BIT_VALUE);
        }
    };
    let bits = |w: &mut Writer<'_>| w.nest(BITSET_BITS, |w| w.nest(BIT, bit));
    write_attributes(&mut buf, |w| w.nest(FEATURES_WANTED, bits)).unwrap();
    buf
}

fn device(attributes: Attributes<'_>) -> String {
    let header = attributes.require(HEADER).unwrap().children();
    header.require(HEADER_DEVICE_NAME).unwrap().text_lossy().into()
}

fn notification(event: Option<Event>) -> Notification {
    let Some(Event::Notification { notification, .. }) = event else { panic!("{event:?}") };
    assert_eq!((&*notification.group, notification.command), ("monitor", FEATURES_NOTIFICATION));
    notification
}

fn signals(client: &Client) -> bool {
    let mut watch = [Watch::new(client.as_fd(), true, false)];
    accelwire_os::poll(&mut watch, &Clock::new(), Some(Time(0))).unwrap() == 1
}

fn subscriber() -> Client {
    let mut client = Client::open("ethtool").unwrap();
    client.subscribe("monitor").unwrap();
    client
}

#[test]
#[ignore = "needs root"]
fn a_dump_that_timed_out_part_way_does_not_block_the_next() -> Result<(), Error> {
    enter_namespace(600);
    let (mut socket, mut machine) =
        (Socket::kernel()?, client::Client::new("ethtool", Config::default()));
    machine.request(Request::dump(FEATURES_GET, 1), Vec::new());
    // The clock is ours, so that the timeout comes after the lookup's answer and four parts.
    let (mut now, mut reads) = (Time(0), 0..5);
    let result = loop {
        match machine.poll(now) {
            Step::Event(Event::Done { result, .. }) => break result,
            Step::Write => machine.write_done(socket.send(machine.write_buf())?),
            Step::Wait(_) if reads.next().is_some() => {
                let n = socket.recv(machine.read_buf().unwrap())?;
                machine.read_done(n);
            }
            Step::Wait(deadline) => now = deadline.unwrap(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(result, Err(client::Error::timed_out(true)));

    let mut client = Client::new(socket, machine)?;
    for _ in 0..2 {
        let mut buf = Vec::new();
        client.call(Request::dump(FEATURES_GET, 1), &mut buf)?;
        assert!(Messages::new(&buf).count() > 600);
    }
    assert!(client.stats().dropped_stale > 300, "most of the first dump was left");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn dumps_that_keep_timing_out_are_never_refused() -> Result<(), Error> {
    // An overdue request still gets 256 reads, so this dump must take more.
    enter_namespace(1200);
    let mut config = Config::default();
    (config.request_timeout, config.max_datagram_bytes) = (Duration::ZERO, 8 << 10);
    let mut client = Client::new(Socket::kernel()?, client::Client::new("ethtool", config))?;
    for _ in 0..30 {
        let result = client.call(Request::dump(FEATURES_GET, 1), &mut Vec::new());
        assert!(result.as_ref().err().is_none_or(Error::is_retryable), "{result:?}");
    }
    assert!(client.stats().timeouts > 0);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn notifications_come_in_order_between_replies_until_the_group_is_left() -> Result<(), Error> {
    enter_namespace(2);
    let mut client = subscriber();
    assert!(signals(&client), "it has yet to be asked");
    // The kernel numbers its notifications from 1, as the client does its requests.
    for round in 0..10 {
        switch_gro("v0", round % 2 == 0);
        let request = client.submit(Request::query(FEATURES_GET, 1), about("v1"));
        assert_eq!(device(notification(client.next_event(TIMEOUT)?).attributes()), "v0");
        let reply = client.next_event(TIMEOUT)?;
        assert!(
            matches!(reply, Some(Event::Done { request: id, result: Ok(()), .. }) if id == request)
        );
        assert_eq!((client.next_event(Some(Duration::ZERO))?, signals(&client)), (None, false));
        switch_gro("v1", round % 2 == 0);
        client.call(Request::query(FEATURES_GET, 1), &mut about("v0"))?;
        assert!(signals(&client), "the call held one back");
        assert_eq!(device(notification(client.next_event(TIMEOUT)?).attributes()), "v1");
    }
    client.unsubscribe("monitor");
    assert_eq!(client.next_event(None)?, None);
    switch_gro("v0", true);
    let left = client.into_parts().0.recv(&mut [0; 16]);
    assert_eq!(left.unwrap_err().kind(), ErrorKind::WouldBlock);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn an_overrun_is_an_event_and_the_subscription_stands() -> Result<(), Error> {
    enter_namespace(2);
    let socket = Socket::kernel()?;
    let same_socket = socket.as_fd().try_clone_to_owned()?;
    let mut client = Client::new(socket, client::Client::new("ethtool", Config::default()))?;
    client.subscribe("monitor")?;
    setsockopt(&same_socket, sockopt::RcvBuf, &8192).unwrap();
    (0..40).for_each(|round| switch_gro("v0", round % 2 == 0));
    let mut fitted = 0;
    loop {
        match client.next_event(TIMEOUT)? {
            Some(Event::NotificationsLost { cause: Loss::Overrun, .. }) => break,
            other => _ = (notification(other), fitted += 1),
        }
    }
    assert!((1..40).contains(&fitted), "{fitted}");
    switch_gro("v1", true);
    assert_eq!(device(notification(client.next_event(TIMEOUT)?).attributes()), "v1");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_refusal_has_the_kernels_text_and_the_errnos_name() {
    enter_namespace(0);
    let refused = subscriber().call(Request::query(FEATURES_GET, 1), &mut about("missing"));
    let text = refused.unwrap_err().to_string();
    assert!(text.contains("no device matches name: no such device (ENODEV, errno 19)"), "{text}");
    assert!(text.ends_with("the fault is in the attribute at byte 4"), "{text}");
}

#[test]
#[ignore = "needs root"]
fn a_request_after_a_burst_of_notifications_succeeds() -> Result<(), Error> {
    enter_namespace(2);
    let (mut client, mut changer) = (subscriber(), Client::open("ethtool")?);
    for burst in [5000, 400, 5000] {
        for round in 0..burst {
            changer.call(Request::action(FEATURES_SET, 1), &mut set_gro("v0", round % 2 == 0))?;
        }
        client.call(Request::action(FEATURES_SET, 1), &mut set_gro("v1", burst == 400))?;
        client.call(Request::query(FEATURES_GET, 1), &mut about("v1"))?;
    }
    assert!(client.stats().overruns > 0);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_drop_sends_what_was_submitted() -> Result<(), Error> {
    enter_namespace(2);
    let (mut witness, mut changer) = (subscriber(), Client::open("ethtool")?);
    for round in 0..100 {
        changer.submit(Request::action(FEATURES_SET, 1), set_gro("v0", round % 2 == 0));
    }
    drop(changer);
    let seen = std::iter::from_fn(|| witness.next_event(Some(Duration::ZERO)).unwrap());
    assert_eq!(seen.filter(|event| matches!(event, Event::Notification { .. })).count(), 100);
    Ok(())
}

#[tokio::test]
#[ignore = "needs root"]
async fn under_tokio_notifications_come_beside_a_long_dump() -> Result<(), Error> {
    enter_namespace(600);
    let client = accelwire_tokio::netlink::Client::open("ethtool")?;
    client.subscribe("monitor").await?;
    for name in ["v0", "v599"] {
        let change = async {
            let mut buf = Vec::new();
            client.call(Request::dump(FEATURES_GET, 1), &mut buf).await.unwrap();
            assert!(Messages::new(&buf).count() > 600);
            switch_gro(name, true);
        };
        let (event, ()) =
            tokio::join!(tokio::time::timeout(TIMEOUT.unwrap(), client.next_event()), change);
        assert_eq!(device(notification(Some(event.unwrap()?)).attributes()), name);
    }
    Ok(())
}
