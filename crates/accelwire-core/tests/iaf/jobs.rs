//! Listing ports, naming far ends and reading throughput.

use std::time::Duration;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::{Config, Error, Event, Link, Port, Sample};
use accelwire_core::iaf::device::{self, Topology};
use accelwire_core::iaf::wire::{Cause, FabricId, PortId, PortSet, Ports, Refusal, Reply, Request};
use accelwire_testkit::iaf::{Pair, recorded_topology};

use crate::{FIRST, PORT, ask, commands, list};

fn links(pair: &mut Pair, ports: &[Port]) -> Result<Vec<Link>, Error> {
    pair.client.submit(Call::links(ports));
    let Some(Event::Links { result, .. }) = pair.next_event() else { panic!() };
    result
}

fn throughput(pair: &mut Pair, ports: &[PortId]) -> Result<Vec<Sample>, Error> {
    pair.client.submit(Call::throughput(ports));
    let Some(Event::Throughput { result, .. }) = pair.next_event() else { panic!() };
    result
}

fn all_ports(pair: &mut Pair) -> Vec<PortId> {
    let ports = list(pair, None).unwrap().ports.iter().map(|port| port.id).collect();
    pair.commands.clear();
    ports
}

#[test]
fn a_two_tile_device_takes_five_requests() {
    let mut pair = Pair::new(recorded_topology());
    let listing = list(&mut pair, Some(FIRST)).unwrap();
    assert_eq!((listing.ports.len(), commands(&mut pair)), (14, vec![14, 18, 16, 18, 16]));

    let causes: Vec<Vec<_>> = listing.ports.iter().map(|p| p.status.causes().collect()).collect();
    use Cause::*;
    let expected: [&[Cause]; 6] =
        [&[], &[Speed], &[LinkErrors, Speed], &[Failed, Flapping], &[], &[Failed, TrainingTimeout]];
    assert_eq!(causes[..6], expected);
    let texts = [Failed, TrainingTimeout, Flapping, LinkErrors, Speed].map(|c| c.to_string());
    assert_eq!(texts.join(", "), "failed, training timeout, flapping, link errors, speed");
    assert_eq!(listing.ports[0].properties.rx_speed().bytes_per_second(), Some(26_562_500_000));
    assert_eq!(listing.ports[3].properties.rx_speed().bytes_per_second(), None);
}

#[test]
fn devices_that_are_not_ready_neither_hide_the_others_nor_delay_them() {
    let mut pair = Pair::new(recorded_topology());
    let listing = list(&mut pair, None).unwrap();
    let out: Vec<_> =
        listing.unavailable.iter().map(|u| (u.subdevice.to_string(), &u.error)).collect();
    let again = Error::from(Refusal::Again);
    assert_eq!(out, [("0x10002.0".into(), &again), ("0x10003.0".into(), &Error::NotReady)]);
    assert!(out.iter().all(|(_, error)| error.is_retryable()));
    assert_eq!((listing.devices.len(), listing.ports.len(), pair.now.0), (4, 28, 0));
}

#[test]
fn an_empty_fabric_is_an_empty_listing_and_an_unknown_device_an_error() {
    let mut pair = Pair::new(Topology::default());
    assert_eq!(list(&mut pair, None), Ok(Default::default()));
    assert_eq!(list(&mut pair, Some(FIRST)), Err(Error::from(Refusal::UnknownFabricId)));
    assert_eq!(throughput(&mut pair, &[]), Ok(vec![]));
}

#[test]
fn too_many_subdevices_are_refused_before_any_is_asked() {
    let mut config = Config::default();
    config.max_subdevices = 3;
    let mut pair = Pair::with(Topology::mesh(2), config, device::Config::default());
    assert_eq!(list(&mut pair, None), Err(Error::TooManySubdevices));
    assert_eq!(links(&mut pair, &[]), Err(Error::TooManySubdevices));
    assert_eq!(commands(&mut pair), [1, 1]);
}

#[test]
fn far_ends_are_found_by_guid_where_the_link_is_up() {
    let mut pair = Pair::new(recorded_topology());
    let ports = list(&mut pair, Some(FIRST)).unwrap().ports;
    let far: Vec<_> = links(&mut pair, &ports[..4]).unwrap().iter().map(|l| l.far_end).collect();
    let end = |subdevice, port| Some(FabricId(0x10001).subdevice(subdevice).port(port));
    assert_eq!(far, [end(1, 4), end(0, 5), end(1, 6), None]);

    pair.emulator.faults_mut().unloaded = true;
    assert_eq!(links(&mut pair, &ports), Err(Error::NoDriver));
}

#[test]
fn every_link_of_a_mesh_leads_back() {
    for devices in [1, 2, 3, 8] {
        let mut pair = Pair::new(Topology::mesh(devices));
        let ports = list(&mut pair, None).unwrap().ports;
        let links = links(&mut pair, &ports).unwrap();
        assert_eq!(links.len(), 16 * usize::from(devices));
        for link in &links {
            let back = links.iter().find(|other| Some(other.port) == link.far_end).unwrap();
            assert!(back.far_end == Some(link.port) && back.port != link.port);
        }
    }
}

#[test]
fn throughput_goes_in_chunks_and_gives_rates() {
    let mut pair = Pair::new(Topology::mesh(10));
    let ports = all_ports(&mut pair);
    let earlier = throughput(&mut pair, &ports).unwrap();
    assert_eq!(commands(&mut pair), [20; 3]);
    pair.now = pair.now + Duration::from_secs(2);
    let later = throughput(&mut pair, &ports).unwrap();
    assert!(later.iter().map(|sample| sample.port).eq(ports));
    for (earlier, later) in earlier.iter().zip(&later) {
        let (rate, number) = (later.rate_since(earlier), f64::from(later.port.number));
        assert_eq!((rate.rx, rate.tx), (Some((9.0 - number) * 1e9), Some(number * 1e9)));
    }
    assert_eq!(later[0].rate_since(&later[0]), Default::default());
    assert_eq!(later[0].rate_since(&earlier[1]), Default::default());
}

#[test]
fn a_counter_that_falls_or_is_clamped_has_no_rate() {
    let mut pair = Pair::new(Topology::mesh(1));
    let counters = &mut pair.emulator.topology_mut().port_mut(PORT).unwrap().counters;
    (counters.rx_bytes, counters.tx_bytes) = (u64::MAX - 5, 1 << 50);
    let earlier = throughput(&mut pair, &[PORT]).unwrap();
    pair.emulator.topology_mut().port_mut(PORT).unwrap().counters.tx_bytes = 0;
    pair.now = pair.now + Duration::from_secs(1);
    let later = throughput(&mut pair, &[PORT]).unwrap();
    assert_eq!(later[0].rate_since(&earlier[0]), Default::default());
}

#[test]
fn an_old_driver_is_asked_port_by_port() {
    let mut pair = Pair::new(Topology::mesh(1));
    pair.emulator.faults_mut().no_throughput_command = true;
    let ports = [PORT, FIRST.subdevice(1).port(8)];
    // The first job starts before the lookup has told which commands there are.
    for expected in [&[20, 19, 19][..], &[19, 19]] {
        let samples = throughput(&mut pair, &ports).unwrap();
        assert!(samples.iter().all(|sample| sample.counters.is_ok()));
        assert_eq!(commands(&mut pair), expected);
    }
}

#[test]
fn a_failing_port_does_not_hide_the_others() {
    let mut pair = Pair::new(recorded_topology());
    let bad = [(0x10001, 1, 7), (0x10003, 0, 1), (0x10000, 2, 1)];
    let [a, b, c] = bad.map(|(id, subdevice, port)| FabricId(id).subdevice(subdevice).port(port));
    let samples = throughput(&mut pair, &[b, PORT, a, c]).unwrap();
    let errors: Vec<_> = samples.iter().map(|sample| sample.counters.clone().err()).collect();
    let refused = |refusal| Some(Error::from(refusal));
    let expected =
        [Some(Error::NotReady), None, refused(Refusal::Mailbox), refused(Refusal::SubdeviceRange)];
    assert_eq!(errors, expected);
    assert_eq!(samples[0].rate_since(&samples[0]), Default::default());
    assert_eq!(ask(&mut pair, Request::Throughput(vec![PORT, b])), Err(Error::NotReady));
}

#[test]
fn a_job_fails_once_when_the_driver_goes_and_works_when_it_is_back() {
    let mut pair = Pair::new(Topology::mesh(8));
    let ports = all_ports(&mut pair);
    pair.emulator.faults_mut().unloaded = true;
    assert_eq!(throughput(&mut pair, &ports), Err(Error::NoDriver));
    assert_eq!((pair.next_event(), pair.client.stats().dropped_orphaned), (None, 1));
    pair.emulator.faults_mut().unloaded = false;
    assert!(throughput(&mut pair, &ports).is_ok());
    pair.emulator.reload();
    assert_eq!(all_ports(&mut pair), ports);
    assert_eq!(pair.client.stats().netlink.lookups, 4);
}

#[test]
fn replies_never_fill_more_of_the_socket_than_the_window() {
    let id = FIRST.subdevice(0);
    let requests = [
        Request::Devices,
        Request::Generation,
        Request::DeviceProperties(FIRST),
        Request::SubdeviceProperties(id),
        Request::TrapCounts(id),
        Request::Usage(id, Ports::All),
        Request::Routed(id, PortSet::new(1..=8).unwrap()),
        Request::Status(id, Ports::All),
        Request::PortProperties(id, Ports::All),
        Request::PortProperties(id, Ports::Only(PortSet::new(1..=6).unwrap())),
        Request::Throughput(vec![PORT; 128]),
    ];
    for request in requests {
        let mut pair = Pair::new(Topology::mesh(16));
        let jobs: Vec<_> =
            (0..120).map(|_| pair.client.submit(Call::request(request.clone())).id()).collect();
        for job in jobs {
            let event = pair.next_event().unwrap();
            assert!(matches!(event, Event::Reply { result: Ok(_), .. }) && event.job() == job);
        }
        assert!(pair.peak_queue_bytes <= pair.client.config().netlink.max_window_bytes);
    }
}

#[test]
fn a_port_set_is_never_empty() {
    assert_eq!(PortSet::new([]), None);
    let set = PortSet::new([8, 255, 1, 8, 0]).unwrap();
    assert_eq!(format!("{set:?}"), "{0, 1, 8, 255}");
    let mut pair = Pair::new(Topology::mesh(1));
    let reply = ask(&mut pair, Request::BeaconEnable(FIRST.subdevice(0), Ports::All));
    assert_eq!(reply, Ok(Reply::Accepted));
    assert!(pair.emulator.topology().devices[0].subdevices[0].ports.iter().all(|port| port.beacon));
}
