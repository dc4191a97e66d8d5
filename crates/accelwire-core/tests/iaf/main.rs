//! Xe Link: the codecs, the client and the emulator against the real driver's recorded answers,
//! and against each other.

mod bad_replies;
mod changes;
mod emulator;
mod health;
mod intel_client;
mod jobs;
mod listed_values;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::client::{Error, Event, Listing};
use accelwire_core::iaf::wire::{FabricId, PortId, Reply, Request};
use accelwire_testkit::iaf::Pair;

const FIRST: FabricId = FabricId(0x10000);
const PORT: PortId = FIRST.subdevice(0).port(1);

fn ask(pair: &mut Pair, request: Request) -> Result<Reply, Error> {
    let job = pair.client.submit(Call::request(request)).id();
    match pair.next_event() {
        Some(Event::Reply { job: ended, result, .. }) if ended == job => result,
        other => panic!("{other:?}"),
    }
}

fn list(pair: &mut Pair, device: Option<FabricId>) -> Result<Listing, Error> {
    let job = pair.client.submit(Call::list_ports(device)).id();
    match pair.next_event() {
        Some(Event::Ports { job: ended, result, .. }) if ended == job => result,
        other => panic!("{other:?}"),
    }
}

fn commands(pair: &mut Pair) -> Vec<u8> {
    pair.commands.drain(..).map(|(command, _)| command).collect()
}
