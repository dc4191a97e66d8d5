//! The netlink client, with any timers, against a model of the kernel: multicast groups, a family
//! that is registered again, a socket that overflows, and dumps that are made as they are read.
//!
//! Each request ends once, no dump is sent while another is unread, and a subscriber either gets
//! every notification or is told of the gap. In the end each subscription still works.

#![no_main]

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use accelwire_core::Time;
use accelwire_core::netlink::client::{Client, Config, Event, GroupId, Request, RequestId, Step};
use accelwire_core::netlink::wire::control::{self, Family, Group};
use accelwire_core::netlink::wire::{Ack, Generic, Message};
use accelwire_testkit::iaf::OVERRUN;
use accelwire_testkit::iaf::messages;
use arbitrary::Arbitrary;

const NAMES: [&str; 2] = ["first", "second"];
const SOCKET_DATAGRAMS: usize = 8;
const DUMP_PARTS: u8 = 6;

#[derive(Arbitrary, Debug)]
enum Action {
    Subscribe(bool),
    Unsubscribe(bool),
    Query,
    Dump,
    Cancel(u8),
    Notify { second: bool, seq: u8 },
    Register,
    Unregister,
    Read(u8),
    Pass { millis: u16, resume: bool },
}

libfuzzer_sys::fuzz_target!(|input: (Config, Vec<Action>)| {
    let (given, actions) = input;
    let mut config = Config::default();
    config.request_timeout = Duration::from_millis(given.request_timeout.as_secs() % 50_000);
    (config.max_datagram_bytes, config.max_dump_retries) = (512, given.max_dump_retries);
    let mut world = World {
        client: Client::new("test", config),
        kernel: Kernel::default(),
        user: User::default(),
    };
    world.kernel.register();
    actions.into_iter().take(100).for_each(|action| world.act(action));

    world.kernel.register();
    world.run_until_idle();
    assert!(world.user.open.is_empty() && world.user.untold_gap == [false; 2]);
    for group in 0..NAMES.len() {
        world.kernel.notify(group, 0);
        world.run_until_idle();
        if world.user.subscribed[group] {
            assert_eq!(world.user.expected[group], Some(world.kernel.sent[group]));
        }
    }
});

struct World {
    client: Client,
    kernel: Kernel,
    user: User,
}

#[derive(Default)]
struct User {
    now: Time,
    open: BTreeSet<RequestId>,
    subscribing: Vec<(RequestId, usize)>,
    subscribed: [bool; 2],
    /// The number that each group's next notification must have, if that is known.
    expected: [Option<u32>; 2],
    untold_gap: [bool; 2],
}

#[derive(Default)]
struct Kernel {
    family: Option<Family>,
    registrations: u16,
    memberships: BTreeSet<GroupId>,
    socket: VecDeque<(Option<GroupId>, Vec<u8>)>,
    /// From an overflow until the socket has been read empty, all but a dump's parts is dropped.
    congested: bool,
    has_error: bool,
    /// The running dump's type and sequence number, and how many parts are left.
    dump: Option<(u16, u32, u8)>,
    sent: [u32; 2],
}

impl World {
    fn act(&mut self, action: Action) {
        let Self { client, kernel, user } = self;
        match action {
            Action::Subscribe(second) => {
                let request = client.subscribe(NAMES[usize::from(second)]);
                user.open.insert(request);
                user.subscribing.push((request, second.into()));
            }
            Action::Unsubscribe(second) => {
                let group = usize::from(second);
                client.unsubscribe(NAMES[group]);
                (user.subscribed[group], user.expected[group]) = (false, None);
                user.untold_gap[group] = false;
            }
            Action::Query => _ = user.open.insert(client.request(Request::query(1, 1), vec![])),
            Action::Dump => _ = user.open.insert(client.request(Request::dump(1, 1), vec![])),
            Action::Cancel(n) => _ = client.cancel(RequestId::new(n.into())),
            Action::Notify { second, seq } => kernel.notify(second.into(), seq.into()),
            Action::Register => kernel.register(),
            Action::Unregister => kernel.unregister(),
            Action::Read(count) => (0..count % 8).for_each(|_| _ = (self.read(), self.poll())),
            Action::Pass { millis, resume } => {
                user.now = user.now + Duration::from_millis(millis.into());
                if resume {
                    client.resume(user.now);
                }
            }
        }
        self.poll();
    }

    fn run_until_idle(&mut self) {
        for _ in 0..10_000 {
            let deadline = self.poll();
            if !self.read() {
                let Some(deadline) = deadline else { return };
                self.user.now = deadline;
            }
        }
        panic!("the client never comes to rest");
    }

    fn poll(&mut self) -> Option<Time> {
        loop {
            match self.client.poll(self.user.now) {
                Step::Event(event) => self.handle(event),
                Step::Join(group) => {
                    self.kernel.memberships.insert(group);
                    self.client.joined(group, Ok(()));
                }
                Step::Leave(group) => _ = self.kernel.memberships.remove(&group),
                Step::Write => {
                    let datagram = self.client.write_buf();
                    messages(datagram).iter().for_each(|request| self.kernel.execute(request));
                    self.client.write_done(datagram.len());
                }
                Step::Wait(deadline) => {
                    assert!(
                        deadline.map_or(self.user.open.is_empty(), |time| time > self.user.now)
                    );
                    return deadline;
                }
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let user = &mut self.user;
        match event {
            Event::Done { request, result, .. } => {
                assert!(user.open.remove(&request));
                for (_, group) in user.subscribing.extract_if(.., |(id, _)| *id == request) {
                    user.subscribed[group] |= result.is_ok();
                }
            }
            Event::Notification { notification, .. } => {
                let group = usize::from(notification.command);
                let number = u32::from_ne_bytes(notification.body.try_into().unwrap());
                assert_eq!(notification.group, NAMES[group]);
                user.untold_gap[group] |= user.expected[group].is_some_and(|next| next != number);
                user.expected[group] = Some(number + 1);
            }
            Event::NotificationsLost { .. } => {
                (user.expected, user.untold_gap) = ([None; 2], [false; 2])
            }
            other => panic!("{other:?}"),
        }
    }

    fn read(&mut self) -> bool {
        if std::mem::take(&mut self.kernel.has_error) {
            self.client.failed(OVERRUN);
            return true;
        }
        let Some((group, datagram)) = self.kernel.socket.pop_front() else { return false };
        self.kernel.congested &= !self.kernel.socket.is_empty();
        self.kernel.continue_dump();
        self.client.read_buf().unwrap()[..datagram.len()].copy_from_slice(&datagram);
        self.client.read_done_from(group, datagram.len());
        true
    }
}

impl Kernel {
    fn register(&mut self) {
        if self.family.is_some() {
            return;
        }
        self.registrations += 1;
        let mut family = Family::default();
        (family.name, family.id) = ("test".into(), 20 + self.registrations);
        for (id, name) in (20 + 2 * u32::from(self.registrations)..).zip(NAMES) {
            let mut group = Group::default();
            (group.name, group.id) = (name.into(), id);
            family.groups.push(group);
        }
        self.announce(control::NEW_FAMILY, &family);
        self.family = Some(family);
    }

    fn unregister(&mut self) {
        let Some(family) = self.family.take() else { return };
        self.memberships.retain(|group| group.0 == u32::from(control::ID));
        self.announce(control::DELETE_FAMILY, &family);
    }

    fn announce(&mut self, command: u8, family: &Family) {
        self.deliver(Some(GroupId(control::ID.into())), description(0, command, family));
    }

    fn notify(&mut self, group: usize, seq: u32) {
        let Some(family) = &self.family else { return };
        let datagram = message(family.id, 0, seq, group as u8, &self.sent[group].to_ne_bytes());
        self.sent[group] += 1;
        self.deliver(Some(GroupId(family.groups[group].id)), datagram);
    }

    fn execute(&mut self, request: &Message<'_>) {
        let Message { kind, seq, flags, .. } = *request;
        let answer = match &self.family {
            Some(family) if kind == control::ID => description(seq, control::NEW_FAMILY, family),
            Some(family) if kind == family.id && flags & Message::DUMP != 0 => {
                assert!(self.dump.replace((kind, seq, DUMP_PARTS)).is_none(), "EBUSY");
                return self.continue_dump();
            }
            Some(family) if kind == family.id => message(kind, 0, seq, 1, &[]),
            _ => end(seq, 2, &[0; 16]),
        };
        self.deliver(None, answer);
    }

    fn continue_dump(&mut self) {
        let has_room = self.socket.len() <= SOCKET_DATAGRAMS / 2;
        let Some((kind, seq, left)) = self.dump.take_if(|_| has_room) else { return };
        self.dump = left.checked_sub(1).map(|left| (kind, seq, left));
        let part =
            if left == 0 { end(seq, 0, &[]) } else { message(kind, Message::MULTI, seq, 1, &[]) };
        self.socket.push_back((None, part));
    }

    fn deliver(&mut self, group: Option<GroupId>, datagram: Vec<u8>) {
        if group.is_some_and(|group| !self.memberships.contains(&group)) {
            return;
        }
        if self.congested || self.socket.len() >= SOCKET_DATAGRAMS {
            self.has_error |= !std::mem::replace(&mut self.congested, true);
        } else {
            self.socket.push_back((group, datagram));
        }
    }
}

fn description(seq: u32, command: u8, family: &Family) -> Vec<u8> {
    let mut body = Vec::new();
    family.encode(&mut body).unwrap();
    message(control::ID, 0, seq, command, &body)
}

fn message(kind: u16, flags: u16, seq: u32, command: u8, body: &[u8]) -> Vec<u8> {
    let (mut out, generic) = (Vec::new(), Generic { command, version: 1, reserved: 0, body });
    Message { kind, flags, seq, ..Message::default() }
        .encode_with(&mut out, |out| generic.encode(out));
    out
}

/// An error, or with no request the end of a dump.
fn end(seq: u32, errno: i32, request: &[u8]) -> Vec<u8> {
    let (mut ack, mut out) = (Ack::default(), Vec::new());
    (ack.errno, ack.request, ack.capped) = (errno, request, true);
    ack.encode(seq, 0, &mut out).unwrap();
    out
}
