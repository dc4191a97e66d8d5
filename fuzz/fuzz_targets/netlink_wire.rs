//! The netlink and Xe Link decoders: no panic, and what decodes comes back the same once encoded.

#![no_main]

use accelwire_core::iaf::wire::{FabricId, PortId, Ports, Reply, Request};
use accelwire_core::netlink::wire::control::{self, Family};
use accelwire_core::netlink::wire::{
    Ack, Attributes, Generic, Guess, Message, Messages, write_attributes,
};

const PORT: PortId = FabricId(0x10000).subdevice(0).port(1);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A request, if one comes first, is what the replies behind it are read against.
    let mut asked = None;
    for message in Messages::new(data).flatten() {
        let mut bytes = Vec::new();
        message.encode(&mut bytes);
        assert!(Messages::new(&bytes).eq([Ok(message)]));
        ack(&message);
        let Ok(generic) = Generic::decode(message.payload) else { continue };
        attributes(generic.attributes(), 4);
        family(generic.attributes());
        asked = request(&generic).or(asked);
        asked.iter().chain(&default_request(generic.command)).for_each(|r| reply(r, &generic));
    }
    if let Ok(values) = arbitrary::Unstructured::new(data).arbitrary() {
        made_up(values);
    }
});

/// The other way round: values that no decoder has produced survive being encoded.
fn made_up((request, family, unsigned, signed): (Request, Family, u64, i64)) {
    let mut bytes = Vec::new();
    request.encode(&mut bytes);
    assert_eq!(Request::decode(request.command(), Attributes::new(&bytes)), Ok(request));

    bytes.clear();
    if family.id >= control::ID && family.encode(&mut bytes).is_ok() {
        assert_eq!(Family::decode(Attributes::new(&bytes)), Ok(family));
    }
    bytes.clear();
    write_attributes(&mut bytes, |w| {
        w.uint(1, unsigned);
        w.sint(2, signed);
    })
    .unwrap();
    let read = |kind| Attributes::new(&bytes).require(kind).unwrap();
    assert_eq!((read(1).uint(), read(2).sint()), (Ok(unsigned), Ok(signed)));
}

fn ack(message: &Message<'_>) {
    let Ok(ack) = Ack::decode(message) else { return };
    let mut bytes = Vec::new();
    // Mending a text that is not UTF-8 can make it too long.
    if ack.encode(1, 2, &mut bytes).is_ok() {
        assert_eq!(Ack::decode(&Message::decode(&mut &bytes[..]).unwrap()), Ok(ack));
    }
}

fn attributes(all: Attributes<'_>, depth: u8) {
    let mut bytes = Vec::new();
    write_attributes(&mut bytes, |w| all.clone().flatten().for_each(|a| w.attribute(a))).unwrap();
    assert!(Attributes::new(&bytes).eq(all.clone().flatten().map(Ok)));
    for attribute in all.flatten() {
        _ = (attribute.u8(), attribute.u16(), attribute.u32(), attribute.u64(), attribute.text());
        _ = (attribute.text_lossy(), attribute.unsigned());
        assert_eq!(attribute.uint().is_ok(), attribute.sint().is_ok());
        match attribute.guess() {
            Guess::Nest(mut children) => assert!(children.all(|child| child.is_ok())),
            Guess::Text(text) => assert!(!text.contains(char::is_control)),
            _ => {}
        }
        if depth > 0 {
            attributes(attribute.children(), depth - 1);
        }
    }
}

fn family(attributes: Attributes<'_>) {
    let Ok(family) = Family::decode(attributes) else { return };
    let mut bytes = Vec::new();
    if family.encode(&mut bytes).is_ok() {
        assert_eq!(Family::decode(Attributes::new(&bytes)), Ok(family));
    }
}

fn request(generic: &Generic<'_>) -> Option<Request> {
    let request = Request::decode(generic.command, generic.attributes()).ok()?;
    let mut bytes = Vec::new();
    request.encode(&mut bytes);
    assert_eq!(Request::decode(request.command(), Attributes::new(&bytes)).as_ref(), Ok(&request));
    Some(request)
}

fn default_request(command: u8) -> Option<Request> {
    let mut bytes = Vec::new();
    match command {
        19 => Request::Counters(PORT).encode(&mut bytes),
        _ => Request::Status(PORT.subdevice_id(), Ports::All).encode(&mut bytes),
    }
    Request::decode(command, Attributes::new(&bytes)).ok()
}

fn reply(request: &Request, generic: &Generic<'_>) {
    let Ok(reply) = Reply::decode(request, generic.attributes()) else { return };
    if let Reply::PortProperties(ports) = &reply {
        for port in ports {
            let speeds = [port.max_speed(), port.rx_speed(), port.tx_speed()];
            _ = speeds.map(|speed| speed.bytes_per_second());
            assert!(speeds.iter().all(|speed| speed.width.is_none_or(|w| (1..=4).contains(&w))));
        }
    }
    let mut bytes = Vec::new();
    reply.encode(&mut bytes).unwrap();
    assert_eq!(Reply::decode(request, Attributes::new(&bytes)), Ok(reply));
}
