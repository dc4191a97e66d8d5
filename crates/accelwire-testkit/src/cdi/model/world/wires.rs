//! The model's I/O: carries out each machine's steps, and moves its datagrams, bytes and messages.

use std::collections::VecDeque;
use std::net::SocketAddrV4;

use accelwire_core::Driven;
use accelwire_core::cdi::endpoint::{self, Channel, Source};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::transport::{MessageSize, Step};

use super::{End, Kind, SENDERS, World};
use crate::cdi::{BROKEN, TX, read_into};

/// What a stream holds, and what one read takes of it.
const STREAM_BYTES: usize = 16_000;
const READ_BYTES: usize = 7001;

/// How many messages a provider confirms before the receiver has taken them.
pub(super) const READ_AHEAD: usize = 6;

/// One link. Index 0 is the transmitter's side, and 1 the receiver's.
#[derive(Default)]
pub(super) struct Wire {
    pub(super) sender: Option<usize>,
    pub(super) links: [Option<Link>; 2],
    /// What each side has yet to read, and whether that is all.
    bytes: [Vec<u8>; 2],
    pub(super) has_ended: [bool; 2],
    messages: VecDeque<(u64, Vec<u8>)>,
    /// How many of those the provider has confirmed, and the completions on their way back.
    pub(super) confirmed_count: usize,
    completions: Vec<u64>,
}

/// Runs one of two bodies on a process's machine, whichever role that has.
macro_rules! on_machine {
    ($world:ident, $process:ident, $it:ident => $tcp:expr, $messages:expr) => {
        match ($world.senders.get_mut($process).map(|it| &mut it.machine), &mut $world.rx) {
            (Some(End::Tcp($it)), _) => $tcp,
            (None, End::Tcp($it)) => $tcp,
            (Some(End::Messages($it)), _) => $messages,
            (None, End::Messages($it)) => $messages,
        }
    };
}

impl World {
    pub(super) fn read_datagram(&mut self, process: usize, from: SocketAddrV4, bytes: &[u8]) {
        on_machine!(self, process, it => _ = read_into(it, Source::Control(from), bytes, false), {
            it.read_buf().expect("it has been polled")[..bytes.len()].copy_from_slice(bytes);
            it.read_done(bytes.len(), from);
        });
    }

    /// Does what a machine asks until it waits, and gives whether it asked for anything.
    pub(super) fn settle(&mut self, process: usize) -> bool {
        let (now, side) = (self.now, usize::from(process == SENDERS));
        for count in 0.. {
            assert!(count < 10_000, "a machine spins");
            match on_machine!(self, process, it => it.poll(now), like_tcp(it.poll(now), side)) {
                endpoint::Step::Event(event) => self.note(process, event),
                endpoint::Step::Write(Channel::Control) => self.write_datagram(process),
                endpoint::Step::Write(Channel::Link(_)) => {}
                endpoint::Step::Listen { link, .. } => {
                    let address = self.next_address();
                    self.wires.entry(address.port()).or_default().links[1] = Some(link);
                    match &mut self.rx {
                        End::Tcp(rx) => rx.listening(link, address),
                        End::Messages(rx) => rx.opened(link, address.into(), SIZE),
                    }
                }
                endpoint::Step::Dial { link, address } => self.dial(process, link, address.port()),
                step @ (endpoint::Step::CloseOutput(link) | endpoint::Step::Close(link)) => {
                    let wires = self.wires.values_mut();
                    let mut own = wires.filter(|it| side == 1 || it.sender == Some(process));
                    let Some(wire) = own.find(|it| it.links[side] == Some(link)) else { continue };
                    wire.has_ended[1 - side] = true;
                    wire.links[side].take_if(|_| step == endpoint::Step::Close(link));
                }
                endpoint::Step::Wait(deadline) => {
                    assert!(deadline.is_none_or(|deadline| deadline > now));
                    self.next_deadline = self.next_deadline.into_iter().chain(deadline).min();
                    self.wires.retain(|_, wire| wire.links != [None; 2]);
                    return count > 0;
                }
            }
        }
        unreachable!("the count has no end")
    }

    /// Reads and writes once on each of a process's links, and gives whether anything moved.
    pub(super) fn transfer(&mut self, process: usize) -> bool {
        let (now, side, mut moved) = (self.now, usize::from(process == SENDERS), false);
        let vectored = self.kind == Kind::Tcp { vectored: true };
        for wire in self.wires.values_mut().filter(|it| side == 1 || it.sender == Some(process)) {
            let Some(link) = wire.links[side] else { continue };
            match (self.senders.get_mut(process).map(|it| &mut it.machine), &mut self.rx) {
                (Some(End::Tcp(tx)), _) => moved |= wire.stream(tx, link, side, vectored),
                (None, End::Tcp(rx)) => moved |= wire.stream(rx, link, side, vectored),
                (Some(End::Messages(tx)), _) => {
                    moved |= !wire.completions.is_empty();
                    wire.completions.drain(..).rev().for_each(|number| tx.completed(link, number));
                    while wire.messages.len() < 2 * READ_AHEAD
                        && let Some(it) = tx.next_message(link, now)
                    {
                        wire.messages.push_back((it.number, [it.header, it.data].concat()));
                        moved = true;
                    }
                }
                (None, End::Messages(rx)) => {
                    // A message shows one read after it was confirmed. While a link drains it shows
                    // at once, since one that comes at the very end is lost on any provider.
                    let (shown, count) =
                        (wire.confirmed_count, wire.messages.len().min(READ_AHEAD));
                    let new = wire.messages.range(shown..count);
                    wire.completions.extend(new.map(|(number, _)| number));
                    let shown = if rx.is_draining(link) { count } else { shown };
                    let taken = if rx.wants_messages(link) { shown } else { 0 };
                    wire.messages.drain(..taken).for_each(|it| _ = rx.receive(link, &it.1, now));
                    moved |= count > wire.confirmed_count || taken > 0;
                    wire.confirmed_count = count - taken;
                }
            }
        }
        moved
    }

    fn write_datagram(&mut self, process: usize) {
        let (to, bytes) = on_machine!(self, process, it => take_datagram(it, Channel::Control), take_datagram(it, ()));
        match self.datagrams_to_lose.checked_sub(1) {
            Some(left) => self.datagrams_to_lose = left,
            None => self.datagrams.push((self.address(process), to, bytes)),
        }
    }

    fn dial(&mut self, process: usize, link: Link, port: u16) {
        let wire = self.wires.get_mut(&port).filter(|wire| wire.sender.is_none());
        let accepts = |wire: &&mut Wire| match (wire.links[1], &mut self.rx) {
            (Some(link), End::Tcp(rx)) => rx.accept(link, *TX.ip()),
            (link, _) => link.is_some(),
        };
        let wire =
            wire.filter(accepts).map(|it| (it.sender, it.links[0]) = (Some(process), Some(link)));
        match (&mut self.senders[process].machine, wire) {
            (End::Tcp(_), Some(())) => {}
            (End::Tcp(tx), None) => tx.failed(link.into(), BROKEN),
            (End::Messages(tx), Some(())) => tx.opened(link, TX.into(), SIZE),
            (End::Messages(tx), None) => tx.failed(link, BROKEN),
        }
    }
}

impl Wire {
    fn stream<M>(&mut self, machine: &mut M, link: Link, side: usize, vectored: bool) -> bool
    where
        M: Driven<Channel = Channel, Source = Source>,
    {
        let mut pieces = [&[][..]; 16];
        let count = machine.write_bufs(link.into(), &mut pieces[..if vectored { 16 } else { 1 }]);
        let (mut output, stream) = (pieces[..count].concat(), &mut self.bytes[1 - side]);
        output.truncate(STREAM_BYTES - stream.len());
        if !output.is_empty() {
            assert!(!self.has_ended[1 - side], "output came after CloseOutput");
            stream.extend_from_slice(&output);
            machine.write_done(link.into(), output.len());
        }
        let input = &self.bytes[side][..self.bytes[side].len().min(READ_BYTES)];
        let is_readable = !input.is_empty() || self.has_ended[side];
        let read = is_readable.then(|| read_into(machine, link.into(), input, vectored)).flatten();
        self.bytes[side].drain(..read.unwrap_or(0));
        !output.is_empty() || read.is_some()
    }
}

const SIZE: MessageSize = MessageSize::new(2000, 0);

fn take_datagram<M: Driven>(machine: &mut M, channel: M::Channel) -> (SocketAddrV4, Vec<u8>) {
    let (to, bytes) = (machine.write_to(), machine.write_buf(channel).to_vec());
    machine.write_done(channel, bytes.len());
    (to.expect("there is a datagram"), bytes)
}

fn like_tcp(step: Step, side: usize) -> endpoint::Step {
    match step {
        Step::Event(event) => endpoint::Step::Event(event),
        Step::Write => endpoint::Step::Write(Channel::Control),
        Step::Open { link, remote } if side == 1 => {
            endpoint::Step::Listen { link, peer: remote.peer }
        }
        Step::Open { link, remote } => {
            endpoint::Step::Dial { link, address: remote.fabric_addr().expect("it has one") }
        }
        Step::Close(link) => endpoint::Step::Close(link),
        Step::Wait(deadline) => endpoint::Step::Wait(deadline),
    }
}
