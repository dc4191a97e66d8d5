//! The byte formats, against a real kernel's bytes and against bad ones.

use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{
    Ack, Attribute, Attributes, Error, Generic, Message, Messages, write_attributes,
};
use accelwire_testkit::iaf::{client_vectors, generic, messages, raw_vectors};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::script::encoded;

#[test]
fn recorded_headers_errors_and_families_decode_to_their_listed_values() {
    let (mut acks, mut families) = (0, 0);
    for exchange in raw_vectors().iter().chain(&client_vectors()).flat_map(|v| &v.exchanges) {
        let answers: Vec<_> = exchange.answers.iter().flat_map(|answer| messages(answer)).collect();
        assert_eq!(answers.len(), exchange.listed.len());
        for (message, listed) in answers.into_iter().zip(&exchange.listed) {
            let Message { kind, flags, seq, port_id, .. } = message;
            let header = json!(["type", "flags", "seq", "pid"].map(|field| &listed[field]));
            assert_eq!(json!([kind, flags, seq, port_id]), header);
            if kind < control::ID {
                check_ack(message, listed);
                acks += 1;
            } else if kind == control::ID {
                check_family(Generic::decode(message.payload).unwrap(), &listed["ctrl"]);
                families += 1;
            }
        }
    }
    assert!(acks > 20 && families > 10, "{acks} acks, {families} families");
}

fn check_ack(message: Message<'_>, listed: &Value) {
    let ack = Ack::decode(&message).unwrap();
    assert_eq!(listed.get("done").unwrap_or(&listed["error"]), -ack.errno);
    let details = &listed["ext_ack"];
    assert_eq!(json!([ack.text, ack.offset]), json!([details["message"], details["offset"]]));
    assert_eq!(ack.policy.map(|p| p.len() * 2), details["policy_hex"].as_str().map(str::len));
    let mut again = Vec::new();
    ack.encode(message.seq, message.port_id, &mut again).unwrap();
    assert_eq!(again, encoded(message));
}

fn check_family(generic: Generic<'_>, listed: &Value) {
    let f = Family::decode(generic.attributes()).unwrap();
    let fields = ["name", "id", "version", "hdrsize", "maxattr"].map(|field| &listed[field]);
    assert_eq!(json!([f.name, f.id, f.version, f.header_size, f.max_attribute]), json!(fields));
    let operations: Vec<_> = f.operations.iter().map(|op| [op.command, op.flags]).collect();
    assert_eq!(&json!(operations), listed.get("ops").unwrap_or(&json!([])));
    let mut again = Vec::new();
    f.encode(&mut again).unwrap();
    assert_eq!(again, generic.body);
}

#[test]
fn the_recorded_family_marks_its_privileged_commands() {
    let vectors = raw_vectors();
    let family = Family::decode(generic(&vectors[0].exchanges[0].answers[0]).attributes()).unwrap();
    let privileged = |command: &u8| family.operation(*command).is_some_and(|op| op.is_privileged());
    assert!((0..=21).filter(privileged).eq([2, 3, 5, 6, 8, 9, 12]));
}

#[test]
fn old_kernels_cap_an_ack_without_the_flag() {
    let request = encoded(Message { kind: 40, payload: &[0; 24], ..Message::default() });
    let payload = &[&[0; 4], &request[..16]].concat();
    let ack = Ack::decode(&Message { kind: Message::ERROR, payload, ..Message::default() });
    assert!(matches!(ack, Ok(Ack { errno: 0, capped: true, .. })));
    assert!(matches!(Ack::decode(&messages(&request)[0]), Err(Error::Unexpected { kind: 40, .. })));
}

#[test]
fn details_follow_an_unaligned_echo_and_end_a_dump() {
    let request = encoded(Message { kind: 40, payload: &[1; 5], ..Message::default() });
    for request in [&request[..21], &[]] {
        let mut ack = Ack::default();
        (ack.errno, ack.request, ack.cookie) = (22, request, Some(&b"abc"[..]));
        (ack.missing_attribute, ack.missing_nest) = (Some(4), Some(20));
        let mut bytes = Vec::new();
        ack.encode(1, 2, &mut bytes).unwrap();
        assert_eq!(Ack::decode(&messages(&bytes)[0]), Ok(ack));
    }
}

fn attribute(length: u16, kind: u16, rest: &[u8]) -> Vec<u8> {
    [&length.to_ne_bytes(), &kind.to_ne_bytes(), rest].concat()
}

#[test]
fn flags_are_masked_padding_is_skipped_and_the_last_may_lack_it() {
    let bytes = [attribute(6, 0x4001, &[1, 2, 9, 9]), attribute(5, 0x8002, &[7])].concat();
    let attributes = Attributes::new(&bytes);
    assert_eq!(attributes.require(1).unwrap().u16(), Ok(0x0102));
    assert!(matches!(attributes.get(2), Ok(Some(Attribute { nested: true, payload: [7], .. }))));
    assert!(matches!(attributes.require(3), Err(Error::Missing { attribute: 3, .. })));
}

#[test]
fn an_impossible_length_ends_the_walk() {
    for length in [0, 3, 9, u16::MAX] {
        let items: Vec<_> =
            Attributes::new(&attribute(length, 1, &[0; 4])).map(Result::err).collect();
        assert!(matches!(items[..], [Some(Error::Length { available: 8, .. })]));
    }
    for length in [0, 15, 17, u32::MAX] {
        let bytes = [&length.to_ne_bytes()[..], &[0; 12]].concat();
        let items: Vec<_> = Messages::new(&bytes).collect();
        assert!(matches!(items[..], [Err(Error::Length { .. })]));
    }
    assert!(Attributes::new(&[4, 0]).eq([Err(Error::Truncated)]));
}

#[test]
fn values_must_have_their_width_and_text_its_end() {
    let of = |payload| Attribute { kind: 5, payload, ..Attribute::default() };
    assert!(matches!(of(&[0; 4]).u8(), Err(Error::Width { expected: 1, actual: 4, .. })));
    assert!(of(&[0; 4]).u64().is_err() && of(&[]).u32().is_err());
    assert!(of(b"open").text().is_err() && of(b"\xff\0").text().is_err());
    assert_eq!(of(b"padded\0\0\0").text(), Ok("padded"));
}

#[test]
fn what_does_not_fit_is_refused_whole() {
    let mut out = vec![1];
    let nest = write_attributes(&mut out, |w| w.nest(9, |w| (0..9000).for_each(|n| w.u32(1, n))));
    assert!(matches!(nest, Err(Error::Oversized { attribute: 9, .. })));
    assert!(write_attributes(&mut out, |w| w.u8(0x4000, 0)).is_err());
    assert!(write_attributes(&mut out, |w| w.bytes(1, &[0; 65_532])).is_err());
    assert_eq!(out, [1]);
    assert!(write_attributes(&mut out, |w| w.bytes(1, &[0; 65_531])).is_ok());
}

#[test]
fn the_deepest_possible_nest_costs_no_stack() {
    let bytes: Vec<u8> = (1..16_384).rev().flat_map(|n| attribute(n * 4, 6, &[])).collect();
    assert!(matches!(Family::decode(Attributes::new(&bytes)), Err(Error::Missing { .. })));
    let inner = |outer: &Attribute<'_>| outer.children().flatten().next().map(|a| a.payload.len());
    assert_eq!(inner(&Attributes::new(&bytes).require(6).unwrap()), Some(bytes.len() - 8));
}

proptest! {
    #![proptest_config(accelwire_testkit::seeded(128))]

    #[test]
    fn attributes_come_back_as_written(
        written in vec((0..0x4000_u16, any::<[bool; 2]>(), vec(any::<u8>(), 0..20)), 0..10),
    ) {
        let attributes = written.iter().map(|&(kind, [nested, network_order], ref payload)| {
            Attribute { kind, nested, network_order, payload }
        });
        let mut bytes = Vec::new();
        write_attributes(&mut bytes, |w| attributes.clone().for_each(|a| w.attribute(a))).unwrap();
        prop_assert!(bytes.len() % 4 == 0 && Attributes::new(&bytes).eq(attributes.map(Ok)));
    }
}
