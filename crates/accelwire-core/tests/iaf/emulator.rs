//! The emulator against the real driver's answers, and where the recordings do not reach.

use accelwire_core::Time;
use accelwire_core::iaf::client::Error;
use accelwire_core::iaf::device::{Config, Emulator, Event, Step, Topology};
use accelwire_core::iaf::wire::{Ports, Refusal, Reply, Request};
use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{Ack, Generic, Message, Writer, write_attributes};
use accelwire_testkit::iaf::{
    Pair, Vector, client_vectors, exchange, generic, messages, number, raw_vectors,
    recorded_topology,
};

use crate::{FIRST, PORT, ask};

fn replay(vectors: &[Vector]) {
    let mut topology = recorded_topology();
    for Vector { name, json, exchanges } in vectors {
        let options = json["socket_options"].as_array().cloned().unwrap_or_default();
        let mut config = Config::default();
        config.family_id = number(&json["family_id"]);
        config.extended_ack = options.contains(&"NETLINK_EXT_ACK".into());
        config.capped_ack = options.contains(&"NETLINK_CAP_ACK".into());
        let mut emulator = Emulator::new(topology, config);
        emulator.faults_mut().unprivileged = json["privileged"] == false;
        for recorded in exchanges {
            let sender = messages(&recorded.answers[0])[0].port_id;
            let mut answers = exchange(&mut emulator, Time(0), sender, &recorded.request);
            // Intel's client asks for an acknowledgement and never reads it.
            if json.get("method").is_some() && answers.len() == 2 {
                assert_eq!(errno(&answers.pop().unwrap()), 0);
            }
            assert_eq!(answers, recorded.answers, "{name}");
        }
        topology = emulator.topology().clone();
    }
}

#[test]
fn intels_requests_get_the_drivers_answers_byte_for_byte() {
    replay(&client_vectors());
}

#[test]
fn the_other_requests_do_too_and_the_malformed_ones_the_kernels() {
    let mut vectors = raw_vectors();
    // That one lists every family of the kernel that was recorded.
    vectors.retain(|vector| vector.name != "family_dump");
    assert_eq!(vectors.len(), 47);
    replay(&vectors);
}

fn errno(answer: &[u8]) -> i32 {
    Ack::decode(&messages(answer)[0]).unwrap().errno
}

fn request(kind: u16, flags: u16, command: u8, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut out = Vec::new();
    let message = Message { kind, flags: Message::REQUEST | flags, ..Message::default() };
    message.encode_with(&mut out, |out| {
        Generic { command, version: 1, ..Generic::default() }.encode(out);
        write_attributes(out, write).unwrap();
    });
    out
}

fn answers(datagram: &[u8]) -> Vec<Vec<u8>> {
    exchange(&mut Emulator::new(Topology::mesh(1), Config::default()), Time(0), 7, datagram)
}

#[test]
fn the_controller_is_dumped_and_asked_by_id() {
    let flags = Message::DUMP | Message::ACK;
    let [dump] = answers(&request(control::ID, flags, 3, |_| ())).try_into().unwrap();
    let kinds: Vec<_> = messages(&dump).iter().map(|message| message.kind).collect();
    assert_eq!(kinds, [control::ID, control::ID, Message::DONE]);

    let by_id = answers(&request(control::ID, 0, 3, |w| w.u16(control::FAMILY_ID, 32)));
    assert_eq!(Family::decode(generic(&by_id[0]).attributes()).unwrap().name, "iaf_ze");
    assert_eq!(errno(&answers(&request(control::ID, 0, 3, |_| ()))[0]), 22);
    assert_eq!(errno(&answers(&request(control::ID, 0, 4, |_| ()))[0]), 95);
}

#[test]
fn requests_that_were_not_recorded_get_what_the_source_says() {
    let mut leftover = Vec::new();
    Message { kind: 32, flags: 1, payload: &[13, 1, 0, 0, 9], ..Message::default() }
        .encode(&mut leftover);
    let mut headless = Vec::new();
    Message { kind: 32, flags: 1, ..Message::default() }.encode(&mut headless);
    let short_nest = request(32, 0, 20, |w| w.nest(24, |_| ()));
    let short_nest = [&short_nest[..20], &5_u16.to_ne_bytes(), &short_nest[22..], &[0; 4]].concat();
    let short_nest = [&28_u32.to_ne_bytes(), &short_nest[4..]].concat();
    let other_family = request(33, 0, 13, |_| ());
    for (datagram, expected) in
        [(leftover, 22), (headless, 22), (short_nest, 34), (other_family, 2)]
    {
        assert_eq!(errno(&answers(&datagram)[0]), expected);
    }

    let refusal = |nest: fn(&mut Writer<'_>)| {
        let answer = answers(&request(32, 0, 20, |w| (w.u8(1, 0), w.nest(24, nest)).0));
        Reply::decode(&Request::Sweep, generic(&answer[0]).attributes()).unwrap()
    };
    assert_eq!(refusal(|_| ()), Reply::Refused(Refusal::MissingFabricId));
    assert_eq!(refusal(|w| (w.u32(4, 1), w.u8(5, 0)).0), Reply::Refused(Refusal::MissingPort));
    assert_eq!(refusal(|w| w.u8(4, 1)), Reply::Refused(Refusal::Failure));
}

#[test]
fn a_length_beyond_the_datagram_gets_no_answer() {
    let sound = request(32, Message::ACK, 13, |w| w.u8(1, 0));
    let mut emulator = Emulator::new(Topology::mesh(1), Config::default());
    assert_eq!(exchange(&mut emulator, Time(0), 7, &[&sound, &sound[..24]].concat()).len(), 2);
    assert_eq!(emulator.stats().dropped_malformed, 1);
}

#[test]
fn output_is_bounded() {
    let mut config = Config::default();
    config.max_output_bytes = 520;
    let mut emulator = Emulator::new(Topology::mesh(1), config);
    let flood = request(32, 0, 13, |w| w.u8(1, 0)).repeat(100);
    assert_eq!(exchange(&mut emulator, Time(0), 7, &flood).len(), 10);
    assert_eq!(emulator.stats().dropped_overflow, 90);
}

#[test]
fn a_throughput_request_holds_240_ports_but_not_256() {
    let mut pair = Pair::new(Topology::mesh(1));
    assert!(ask(&mut pair, Request::Throughput(vec![PORT; 240])).is_ok());
    let refused = ask(&mut pair, Request::Throughput(vec![PORT; 256]));
    assert_eq!(refused, Err(Error::from(Refusal::MessageSize)));
}

#[test]
fn each_driver_fault_has_its_error() {
    let mut pair = Pair::new(Topology::mesh(1));
    pair.emulator.faults_mut().unloaded = true;
    assert_eq!(ask(&mut pair, Request::Devices), Err(Error::NoDriver));
    pair.emulator.faults_mut().unloaded = false;
    pair.emulator.faults_mut().no_throughput_command = true;
    assert_eq!(ask(&mut pair, Request::Throughput(vec![PORT])), Err(Error::Unsupported));
    pair.emulator.faults_mut().refusal = Some(Refusal::Other(99));
    assert_eq!(ask(&mut pair, Request::Devices), Err(Error::from(Refusal::Other(99))));
    pair.emulator.faults_mut().silent = true;
    assert!(ask(&mut pair, Request::Devices).unwrap_err().is_retryable());
    assert_eq!((pair.emulator.stats().dropped_silenced, pair.client.stats().refusals), (1, 1));
}

#[test]
fn changes_and_sweeps_are_reported() {
    let mut body = Vec::new();
    Request::BeaconEnable(FIRST.subdevice(0), Ports::one(1)).encode(&mut body);
    let attributes = accelwire_core::netlink::wire::Attributes::new(&body).flatten();
    let beacon = request(32, 0, 8, |w| attributes.for_each(|a| w.attribute(a)));
    let datagram = [beacon, request(32, 0, 12, |w| w.u8(1, 0))].concat();
    let mut emulator = Emulator::new(Topology::mesh(1), Config::default());
    emulator.read_buf().unwrap()[..datagram.len()].copy_from_slice(&datagram);
    emulator.read_done(datagram.len(), 7);
    let step = emulator.poll(Time(0));
    assert!(matches!(step, Step::Event(Event::Switched { port: PORT, beacon: true, .. })));
    assert_eq!(emulator.poll(Time(0)), Step::Write);
    assert_eq!(emulator.poll(Time(0)), Step::Wait(Some(Time(100_000_000))));
    let step = emulator.poll(Time(200_000_000));
    assert!(matches!(step, Step::Event(Event::Swept { generation, .. }) if generation.end == 1));
}
