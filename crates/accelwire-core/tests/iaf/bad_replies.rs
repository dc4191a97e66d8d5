//! Replies from a newer driver, and from a broken one.

use std::cell::RefCell;
use std::collections::BTreeSet;

use accelwire_core::iaf::client::Error;
use accelwire_core::iaf::device::Topology;
use accelwire_core::iaf::wire::{self, Health, Ports, Refusal, Reply, Request};
use accelwire_core::netlink::wire::{
    self as netlink, Attributes, Writer, control, write_attributes,
};
use accelwire_testkit::iaf::OVERRUN;
use accelwire_testkit::iaf::{Pair, client_vectors, generic, messages, raw_vectors};

use crate::{FIRST, PORT, ask, list};

const NESTS: [u16; 3] = [8, 24, 85];

/// Copies attributes at every depth, as `edit` sees fit.
fn rewrite(attributes: Attributes<'_>, edit: &dyn Fn(u16, &mut Writer<'_>) -> bool) -> Vec<u8> {
    let mut out = Vec::new();
    let written = write_attributes(&mut out, |w| {
        for attribute in attributes.flatten() {
            match (edit(attribute.kind, w), NESTS.contains(&attribute.kind)) {
                (false, _) => {}
                // Without the flag, which a reader must not need.
                (true, true) => w.bytes(attribute.kind, &rewrite(attribute.children(), edit)),
                (true, false) => w.attribute(attribute),
            }
        }
    });
    written.map(|()| out).unwrap()
}

/// Each recorded success that our types can ask for, with its attributes.
fn recorded() -> impl Iterator<Item = (Request, Reply, Vec<u8>)> {
    let exchanges = client_vectors().into_iter().chain(raw_vectors()).flat_map(|v| v.exchanges);
    exchanges.filter(|e| messages(&e.answers[0])[0].kind > control::ID).filter_map(|exchange| {
        let (request, answer) = (generic(&exchange.request), generic(&exchange.answers[0]));
        let request = Request::decode(request.command, request.attributes()).ok()?;
        let reply = Reply::decode(&request, answer.attributes()).unwrap();
        (!matches!(reply, Reply::Refused(_))).then(|| (request, reply, answer.body.to_vec()))
    })
}

#[test]
fn padding_and_unknown_attributes_are_skipped_at_every_depth() {
    for (request, reply, bytes) in recorded() {
        let padded = rewrite(Attributes::new(&bytes), &|_, w| {
            w.bytes(6, &[]);
            w.nest(200, |w| w.u8(25, 99));
            true
        });
        assert_eq!(Reply::decode(&request, Attributes::new(&padded)), Ok(reply));
    }
}

#[test]
fn a_missing_or_resized_field_is_an_error() {
    let optional = |kind: &u16| matches!(kind, 2 | 24 | 27 | 32..=39);
    let mut kinds = BTreeSet::new();
    let mut commands = BTreeSet::new();
    for (request, _, bytes) in recorded().filter(|(request, ..)| commands.insert(request.command()))
    {
        let seen = RefCell::new(BTreeSet::new());
        rewrite(Attributes::new(&bytes), &|kind, _| {
            seen.borrow_mut().insert(kind);
            true
        });
        for victim in seen.take().into_iter().filter(|kind| !optional(kind)) {
            let missing = rewrite(Attributes::new(&bytes), &|kind, _| kind != victim);
            let resized = rewrite(Attributes::new(&bytes), &|kind, w| {
                (kind == victim).then(|| w.bytes(kind, &[1; 3])).is_none()
            });
            for bad in [missing, resized] {
                assert!(Reply::decode(&request, Attributes::new(&bad)).is_err(), "{victim}");
            }
            kinds.insert(victim);
        }
    }
    assert!(kinds.len() > 65, "{kinds:?}");
}

fn status(ports: Ports, write: impl FnOnce(&mut Writer<'_>)) -> Result<Reply, wire::Error> {
    let mut bytes = Vec::new();
    write_attributes(&mut bytes, write).unwrap();
    Reply::Accepted.encode(&mut bytes).unwrap();
    Reply::decode(&Request::Status(FIRST.subdevice(0), ports), Attributes::new(&bytes))
}

fn port(w: &mut Writer<'_>, number: u8, health: u8) {
    w.nest(24, |w| (w.u8(25, number), w.u8(31, health)).0);
}

#[test]
fn an_unknown_health_is_kept() {
    let Ok(Reply::Status(ports)) = status(Ports::one(1), |w| port(w, 1, 9)) else { panic!() };
    assert_eq!((ports[0].health, ports[0].health.name()), (Health::Other(9), None));
    assert_eq!((Health::Off.name(), u8::from(ports[0].health)), (Some("off"), 9));
}

#[test]
fn a_reply_about_other_ports_is_an_error() {
    let mismatches = [
        status(Ports::one(1), |_| ()),
        status(Ports::one(1), |w| port(w, 2, 3)),
        status(Ports::one(1), |w| (port(w, 1, 3), port(w, 2, 3)).0),
        status(Ports::All, |w| (port(w, 1, 3), port(w, 1, 3)).0),
    ];
    assert!(
        mismatches.iter().all(|r| matches!(r, Err(wire::Error::Mismatch { attribute: 25, .. })))
    );
    let over_nested = status(Ports::one(1), |w| w.nest(24, |w| port(w, 1, 3)));
    assert!(matches!(over_nested, Err(wire::Error::Netlink(netlink::Error::Missing { .. }))));

    let mut echoed = Vec::new();
    Request::Sweep.encode(&mut echoed);
    assert!(Reply::decode(&Request::Sweep, Attributes::new(&echoed)).is_err());
}

#[test]
fn the_client_reports_a_bad_reply_and_carries_on() {
    let mut pair = Pair::new(Topology::mesh(1));
    assert!(ask(&mut pair, Request::Generation).is_ok());
    pair.tamper = |answer| answer[16] = 20;
    let error = ask(&mut pair, Request::Counters(PORT)).unwrap_err();
    assert!(matches!(
        error,
        Error::Malformed { error: wire::Error::Command { command: 20, .. }, .. }
    ));
    pair.tamper = |answer| answer[20..22].fill(0xff);
    assert!(matches!(
        list(&mut pair, None),
        Err(Error::Malformed { error: wire::Error::Netlink(_), .. })
    ));
    pair.tamper = |_| ();
    pair.client.failed(OVERRUN);
    assert_eq!(list(&mut pair, None).unwrap().ports.len(), 16);
}

#[test]
fn a_failed_range_check_is_not_passed_off_as_a_missing_subdevice() {
    let mut pair = Pair::new(Topology::mesh(1));
    pair.emulator.topology_mut().devices[0].subdevices[0].firmware_stopped = true;
    pair.tamper = |answer| {
        if messages(answer)[0].kind > control::ID && generic(answer).command == 1 {
            answer.clear();
        }
    };
    assert!(matches!(ask(&mut pair, Request::Counters(PORT)), Err(Error::Netlink { .. })));
}

/// Replaces the attributes of each reply to the status command.
fn replace_status(answer: &mut Vec<u8>, reply: Reply) {
    if messages(answer)[0].kind > control::ID && generic(answer).command == 16 {
        answer.truncate(20);
        reply.encode(answer).unwrap();
        let length = answer.len() as u32;
        answer[..4].copy_from_slice(&length.to_ne_bytes());
    }
}

#[test]
fn a_listing_needs_a_status_for_each_port() {
    let mut pair = Pair::new(Topology::mesh(1));
    pair.tamper = |answer| replace_status(answer, Reply::Status(vec![]));
    assert!(matches!(
        list(&mut pair, None),
        Err(Error::Malformed { error: wire::Error::Mismatch { .. }, .. })
    ));
    pair.tamper = |answer| replace_status(answer, Reply::Refused(Refusal::PortRange));
    assert_eq!(list(&mut pair, None).unwrap().unavailable[1].error, Error::NotReady);
}
