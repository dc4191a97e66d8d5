//! Judging a fabric: its faults, its connections, its changes, and the state of one port.

use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::iaf::client::{Call, Config, Error, PortReport};
use accelwire_core::iaf::device::{self, PortFault, Topology};
use accelwire_core::iaf::health::{self, Connection, Monitor};
use accelwire_testkit::iaf::Pair;

use crate::{FIRST, PORT, commands, list};

fn call<T>(pair: &mut Pair, call: Call<T>) -> Result<T, Error> {
    let job = pair.client.submit(call);
    job.result(pair.next_event().unwrap())
}

fn port(pair: &mut Pair) -> &mut device::Port {
    pair.emulator.topology_mut().port_mut(PORT).unwrap()
}

fn words<T: ToString>(items: Vec<T>) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

fn faults(pair: &mut Pair, expected_ports: Option<usize>) -> Vec<String> {
    words(health::faults(&call(pair, Call::read_health(None)).unwrap(), expected_ports))
}

#[test]
fn each_fault_of_a_port_makes_the_node_unfit() {
    let mut pair = Pair::new(Topology::mesh(2));
    assert_eq!(faults(&mut pair, Some(32)), [""; 0]);
    for (fault, text) in [
        (PortFault::Degraded, "port 0x10000.0.1 is degraded (speed)"),
        (PortFault::Failed, "port 0x10000.0.1 is failed (training timeout)"),
        (PortFault::Disconnected, "31 ports are connected, where 32 are expected"),
    ] {
        port(&mut pair).fault = Some(fault);
        assert_eq!(faults(&mut pair, Some(32)), [text]);
    }
    assert_eq!(faults(&mut pair, None), [""; 0], "only the count shows a missing cable");

    port(&mut pair).fault = None;
    port(&mut pair).set_barred(true);
    let text = "port 0x10000.0.1 is not routed, although its link is healthy";
    assert_eq!(faults(&mut pair, None), [text]);
    call(&mut pair, Call::take_down(PORT)).unwrap();
    assert_eq!(faults(&mut pair, None), ["port 0x10000.0.1 is off"]);
}

#[test]
fn so_does_a_device_that_is_missing_or_not_ready() {
    assert_eq!(
        faults(&mut Pair::new(Topology::mesh(0)), None),
        ["the driver lists no Xe Link device"]
    );
    let mut topology = Topology::mesh(4);
    topology.devices[1].initialising = true;
    topology.devices[2].subdevices[1].firmware_stopped = true;
    topology.devices[3].subdevices.clear();
    let found = faults(&mut Pair::new(topology), None);
    let names = Vec::from_iter(found.iter().map(|fault| fault.split(' ').nth(1).unwrap()));
    assert_eq!(names, ["0x10003", "0x10001.0", "0x10001.1", "0x10002.1"]);
}

#[test]
fn a_connection_counts_each_link_for_its_slower_end() {
    const LINK: u64 = 53_125_000_000 * 4 / 8;
    let mut pair = Pair::new(Topology::mesh(2));
    let connections = |pair: &mut Pair| {
        let ports = list(pair, None).unwrap().ports;
        health::connections(&ports, &call(pair, Call::links(&ports)).unwrap())
    };
    let summary = |c: &Connection| (c.links, c.bytes_per_second.unwrap(), c.is_fit);
    assert_eq!(
        Vec::from_iter(connections(&mut pair).iter().map(summary)),
        [(8, 8 * LINK, true); 4]
    );

    port(&mut pair).fault = Some(PortFault::Degraded);
    let all = connections(&mut pair);
    assert_eq!((all[0].from, all[2].to), (FIRST.subdevice(0), Some(FIRST.subdevice(0))));
    assert_eq!([&all[0], &all[2]].map(summary), [(8, 7 * LINK + LINK / 2, false); 2]);

    for (fault, barred) in [(Some(PortFault::Failed), false), (None, true)] {
        port(&mut pair).fault = fault;
        port(&mut pair).set_barred(barred);
        let all = connections(&mut pair);
        assert_eq!([&all[0], &all[2]].map(summary), [(8, 7 * LINK, false); 2]);
    }
    pair.emulator.topology_mut().devices[1].initialising = true;
    assert!(connections(&mut pair).iter().all(|connection| connection.to.is_none()));
}

#[test]
fn a_monitor_tells_each_change_once() {
    let (mut pair, mut monitor) = (Pair::new(Topology::mesh(1)), Monitor::default());
    let mut expect = |change: &dyn Fn(&mut Pair), start: &str| {
        change(&mut pair);
        let changes = words(monitor.update(list(&mut pair, None).as_ref()));
        assert!(changes.len() == 1 && changes[0].starts_with(start), "{changes:?}");
        assert_eq!(monitor.update(list(&mut pair, None).as_ref()), []);
    };
    let fault = |fault| move |pair: &mut Pair| port(pair).fault = fault;
    let stopped = |stopped| {
        move |pair: &mut Pair| {
            pair.emulator.topology_mut().devices[0].subdevices[0].firmware_stopped = stopped;
        }
    };
    let unloaded = |unloaded| move |pair: &mut Pair| pair.emulator.faults_mut().unloaded = unloaded;
    expect(&fault(Some(PortFault::Degraded)), "port 0x10000.0.1 is degraded (speed)");
    expect(&fault(None), "port 0x10000.0.1 is healthy; it was degraded");
    expect(&stopped(true), "subdevice 0x10000.0 is unavailable");
    expect(&stopped(false), "subdevice 0x10000.0 is ready");
    expect(&unloaded(true), "the fabric cannot be read: no Xe Link driver");
    expect(&unloaded(false), "the fabric can be read again");
    expect(&|pair| port(pair).set_barred(true), "port 0x10000.0.1 is not routed");
    expect(&fault(Some(PortFault::Disconnected)), "port 0x10000.0.1 is disconnected");
}

#[test]
fn a_port_that_stays_down_is_reported_without_a_long_wait() {
    for (fault, end) in [
        (None, "its link is healthy, and routing uses it"),
        (Some(PortFault::Failed), "is failed (training timeout), and routing does not use it"),
        (Some(PortFault::Disconnected), "but nothing is connected to it"),
    ] {
        let mut pair = Pair::new(Topology::mesh(1));
        port(&mut pair).fault = fault;
        call(&mut pair, Call::bring_up(PORT)).unwrap();
        let (start, report) = (pair.now, call(&mut pair, Call::wait_for_link(PORT)).unwrap());
        assert!(report.to_string().ends_with(end), "{report}");
        assert_eq!((report.condition.carries_traffic(), pair.now), (fault.is_none(), start));
    }
}

#[test]
fn a_link_that_never_comes_up_is_waited_for_until_the_timeout() {
    let mut pair = Pair::new(Topology::mesh(1));
    port(&mut pair).properties.routed = false;
    let report = call(&mut pair, Call::wait_for_link(PORT)).unwrap();
    assert_eq!((report.condition.name(), pair.now), ("not routed", Time(60_000_000_000)));
    assert!(!commands(&mut pair).contains(&18), "that command holds up routing");
}

#[test]
fn a_report_shows_what_a_half_done_change_left() {
    let mut pair = Pair::new(Topology::mesh(1));
    pair.emulator.faults_mut().failing_sweeps = true;
    assert_eq!(call(&mut pair, Call::take_down(PORT)), Err(Error::SweepTimedOut));
    let PortReport { enabled, condition, .. } = call(&mut pair, Call::port_report(PORT)).unwrap();
    assert_eq!((enabled, condition.barred, condition.routed), (true, true, true));
    let text = "port 0x10000.0.1 is barred from routing, although its link is healthy";
    assert_eq!(faults(&mut pair, None), [text]);
}

#[test]
fn every_timer_may_be_zero_or_the_maximum() {
    let (zero, most) = (Duration::ZERO, Duration::MAX);
    for (timeout, interval, device_interval, result) in [
        (zero, zero, zero, Ok(())),
        (zero, most, most, Err(Error::SweepTimedOut)),
        (most, zero, Duration::from_millis(5), Ok(())),
        (Duration::from_secs(1), most, zero, Ok(())),
    ] {
        let (mut client, mut device) = (Config::default(), device::Config::default());
        (client.sweep_timeout, client.sweep_interval) = (timeout, interval);
        device.sweep_interval = device_interval;
        let mut pair = Pair::with(Topology::mesh(1), client, device);
        assert_eq!(call(&mut pair, Call::take_down(PORT)), result);
    }
}

#[test]
fn a_cancelled_job_sends_nothing_more_and_has_no_event() {
    let mut pair = Pair::new(Topology::mesh(1));
    let job = pair.client.submit(Call::take_down(PORT));
    list(&mut pair, None).unwrap();
    pair.client.cancel(job.id());
    assert_eq!(pair.next_event(), None);
    assert!(!commands(&mut pair).contains(&3) && port(&mut pair).enabled);
}
