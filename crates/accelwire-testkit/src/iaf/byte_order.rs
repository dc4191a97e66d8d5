//! Rewrites a little-endian recording as a big-endian kernel would have made it. It uses none of
//! the code under test.

/// Which attributes of a container are text, and which are nests.
#[derive(Clone, Copy)]
enum Schema {
    Driver,
    Family,
    List(&'static Schema),
    Group,
    ExtendedAck,
    Integers,
}

pub(super) fn swap_datagram(mut bytes: &mut [u8]) {
    while !bytes.is_empty() {
        let length = swap_message(bytes, true);
        bytes = &mut bytes[length..];
    }
}

/// Gives the bytes that the message takes.
fn swap_message(bytes: &mut [u8], whole: bool) -> usize {
    let [length, kind, flags, ..] = [0..4, 4..6, 6..8, 8..12, 12..16].map(|r| swap(&mut bytes[r]));
    if !whole {
        return 16;
    }
    let payload = &mut bytes[16..length];
    if let 2 | 3 = kind {
        let (code, rest) = payload.split_at_mut(4);
        swap(code);
        let echo = if kind == 2 { swap_message(rest, flags & 0x100 == 0) } else { 0 };
        swap_attributes(&mut rest[echo..], Schema::ExtendedAck);
    } else {
        swap(&mut payload[2..4]);
        swap_attributes(
            &mut payload[4..],
            if kind == 16 { Schema::Family } else { Schema::Driver },
        );
    }
    length.next_multiple_of(4)
}

fn swap_attributes(mut bytes: &mut [u8], schema: Schema) {
    while !bytes.is_empty() {
        let (length, kind) = (swap(&mut bytes[0..2]), swap(&mut bytes[2..4]) & 0x3fff);
        let payload = &mut bytes[4..length];
        match (schema, kind) {
            (Schema::Driver, 9 | 10) | (Schema::Family, 2) => {}
            (Schema::Group | Schema::ExtendedAck, 1) => {}
            (Schema::Driver, 8 | 24 | 85) => swap_attributes(payload, Schema::Driver),
            (Schema::Family, 6) => swap_attributes(payload, Schema::List(&Schema::Integers)),
            (Schema::Family, 7) => swap_attributes(payload, Schema::List(&Schema::Group)),
            (Schema::List(item), _) => swap_attributes(payload, *item),
            (Schema::ExtendedAck, 4) => swap_attributes(payload, Schema::Integers),
            _ => payload.reverse(),
        }
        bytes = &mut bytes[length.next_multiple_of(4)..];
    }
}

/// Reverses an integer of up to four bytes, and gives its value.
fn swap(integer: &mut [u8]) -> usize {
    integer.reverse();
    integer.iter().fold(0, |value, byte| value << 8 | usize::from(*byte))
}
