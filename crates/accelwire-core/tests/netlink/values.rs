//! Variable-width integers, imperfect text, and attributes of unknown type.

use accelwire_core::netlink::wire::{Attribute, Attributes, Error, Guess, write_attributes};

fn holding(payload: &[u8]) -> Attribute<'_> {
    Attribute { kind: 1, payload, ..Attribute::default() }
}

#[test]
fn uint_and_sint_are_as_wide_as_their_value_needs() {
    for (value, width) in [(0, 4), (u32::MAX.into(), 4), (1 << 32, 8), (u64::MAX, 8)] {
        let mut bytes = Vec::new();
        write_attributes(&mut bytes, |w| w.uint(1, value)).unwrap();
        let read = Attributes::new(&bytes).require(1).unwrap();
        assert_eq!((read.uint(), read.payload.len()), (Ok(value), width));
    }
    for (value, width) in [(-1, 4), (-1 << 31, 4), (1 << 31, 8), (i64::MIN, 8)] {
        let mut bytes = Vec::new();
        write_attributes(&mut bytes, |w| w.sint(1, value)).unwrap();
        let read = Attributes::new(&bytes).require(1).unwrap();
        assert_eq!((read.sint(), read.payload.len()), (Ok(value), width));
    }
    for wrong in [&[][..], &[0; 2], &[0; 6], &[0; 16]].map(holding) {
        assert!(matches!((wrong.uint(), wrong.sint()), (Err(Error::Width { .. }), Err(_))));
    }
}

#[test]
fn text_needs_no_nul_and_need_not_be_utf_8() {
    for (payload, text) in
        [(&b"eth0"[..], "eth0"), (b"eth0\0\0x", "eth0"), (b"caf\xe9\0", "caf\u{fffd}"), (b"", "")]
    {
        assert_eq!(holding(payload).text_lossy(), text);
    }
    assert_eq!(holding(b"caf\xe9\0").text_bytes(), b"caf\xe9");
}

#[test]
fn a_type_is_guessed_from_the_shape() {
    let mut nest = Vec::new();
    write_attributes(&mut nest, |w| (1..3).for_each(|kind| w.u32(kind, 7))).unwrap();
    let (short, wide) = (65_u16.to_ne_bytes(), 0x4241_u32.to_ne_bytes());
    for (payload, guess) in [
        (&[][..], Guess::Flag),
        (b"lo\0", Guess::Text("lo")),
        (b"eth\0", Guess::Text("eth")),
        (&short, Guess::Unsigned(65)),
        (&wide, Guess::Unsigned(0x4241)),
        (&nest, Guess::Nest(Attributes::new(&nest))),
        (b"a\x1b[2J\0", Guess::Bytes(b"a\x1b[2J\0")),
    ] {
        assert_eq!(holding(payload).guess(), guess);
    }
    let flagged = |payload| Attribute { nested: true, ..holding(payload) }.guess();
    assert_eq!(flagged(&nest[..8]), Guess::Nest(Attributes::new(&nest[..8])));
    assert_eq!(flagged(&nest[..7]), Guess::Bytes(&nest[..7]));
}
