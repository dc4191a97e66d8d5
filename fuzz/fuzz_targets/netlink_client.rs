//! Both clients against a peer that answers, lies, repeats itself and stalls.
//!
//! The input is a list of steps: an action byte, a 16-bit length and that many bytes. Whatever
//! happens, deadlines lie ahead, each request or job ends exactly once, and the client still works.

#![no_main]

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::iaf::wire::{FAMILY, FabricId, Request};
use accelwire_core::netlink::wire::{Attributes, Message, control};
use accelwire_core::{Time, iaf, netlink};
use accelwire_testkit::iaf::{OVERRUN, PEER_GONE};
use accelwire_testkit::iaf::{exchange, messages};

const FAMILY_ID: u16 = 32;
const MAX_DATAGRAM_BYTES: usize = 4096;
const MAX_REPLY_BYTES: usize = 8192;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut rest, mut steps) = (data, Vec::new());
    while let Some((&[action, low, high], tail)) = rest.split_first_chunk() {
        let bytes;
        (bytes, rest) = tail.split_at(tail.len().min(u16::from_le_bytes([low, high]).into()));
        steps.push((action, bytes));
    }
    steps.truncate(64);
    netlink_client(&steps);
    iaf_client(&steps);
    if let Some((_, datagram)) = steps.last().filter(|(_, d)| d.len() <= MAX_DATAGRAM_BYTES) {
        split_changes_nothing(datagram);
    }
});

fn config() -> netlink::client::Config {
    let mut config = netlink::client::Config::default();
    (config.max_datagram_bytes, config.max_reply_bytes) = (MAX_DATAGRAM_BYTES, MAX_REPLY_BYTES);
    (config.max_window_bytes, config.max_requests) = (80 << 10, 48);
    config
}

/// The other end of the socket.
struct Peer {
    emulator: Emulator,
    answers: VecDeque<Vec<u8>>,
    /// The type and sequence number of each message sent.
    sent: Vec<(u16, u32)>,
    now: Time,
}

impl Peer {
    fn new() -> Self {
        let mut config = device::Config::default();
        (config.max_datagram_bytes, config.family_id) = (40 << 10, FAMILY_ID);
        let emulator = Emulator::new(Topology::mesh(1), config);
        Self { emulator, answers: VecDeque::new(), sent: Vec::new(), now: Time(0) }
    }

    fn take(&mut self, datagram: &[u8]) {
        self.sent.extend(messages(datagram).iter().map(|message| (message.kind, message.seq)));
        self.answers.extend(exchange(&mut self.emulator, self.now, 7, datagram));
    }

    /// What the client reads next, if the action is one of the peer's.
    fn act(&mut self, action: u8, bytes: &[u8]) -> Option<Vec<u8>> {
        let choice = action >> 3;
        match action % 8 {
            // The true answer, with bytes changed at the offsets given.
            1 => self.answers.pop_front().map(|mut answer| {
                for edit in bytes.chunks_exact(3) {
                    let at = usize::from(u16::from_le_bytes([edit[0], edit[1]])) % answer.len();
                    answer[at] ^= edit[2];
                }
                answer
            }),
            // Any messages, addressed to a recent request.
            2 => {
                let (kind, seq) = *self.sent.iter().rev().nth(choice.into())?;
                let (mut rest, mut datagram) = (bytes, Vec::new());
                while let Ok(message) = Message::decode(&mut rest) {
                    let kind = if message.kind < control::ID { message.kind } else { kind };
                    Message { kind, seq, ..message }.encode(&mut datagram);
                }
                Some([&datagram, rest].concat())
            }
            3 => Some(bytes.into()),
            4 => {
                self.now = self.now + Duration::from_millis(u64::from(choice).pow(3));
                None
            }
            5 => {
                match choice {
                    0 => self.emulator.reload(),
                    _ => _ = self.answers.pop_front(),
                }
                None
            }
            _ => None,
        }
    }
}

/// The two clients share their method names, but no trait.
macro_rules! play {
    ($protocol:ident, $client:ident, $steps:ident, $start:expr, $ended:expr) => {{
        use $protocol::client::Step;
        let (mut peer, mut open) = (Peer::new(), BTreeSet::new());
        let mut steps = $steps.iter();
        let mut last_chances = 0..3;
        let mut succeeded = false;
        loop {
            let deadline = match $client.poll(peer.now) {
                Step::Event(event) => {
                    if let Some((id, ok)) = $ended(event) {
                        assert!(open.remove(&id));
                        succeeded = ok;
                    }
                    continue;
                }
                Step::Write => {
                    peer.take($client.write_buf());
                    $client.write_done($client.write_buf().len());
                    continue;
                }
                Step::Wait(deadline) => deadline,
                #[allow(unreachable_patterns, reason = "only the netlink client has other steps")]
                _ => unreachable!("nothing subscribes"),
            };
            assert!(deadline.map_or(open.is_empty(), |deadline| deadline > peer.now));
            let input = match steps.next() {
                Some(&(action, bytes)) => {
                    match action % 8 {
                        0 => _ = open.insert($start(&mut $client, action >> 3, bytes)),
                        6 => $client.failed(OVERRUN),
                        7 => $client.failed(PEER_GONE),
                        _ => {}
                    }
                    peer.act(action, bytes)
                }
                // From here on the peer is honest.
                None if !peer.answers.is_empty() => peer.answers.pop_front(),
                None => {
                    match deadline {
                        Some(deadline) => peer.now = deadline,
                        None if succeeded && last_chances.start > 0 => break,
                        None => {
                            // One request may be lost to what a lie has left in the client.
                            last_chances.next().expect("the client recovers");
                            open.insert($start(&mut $client, 0, &[]));
                        }
                    }
                    None
                }
            };
            if let Some(datagram) = input {
                let fits = datagram.len().min(MAX_DATAGRAM_BYTES);
                $client.read_buf().unwrap()[..fits].copy_from_slice(&datagram[..fits]);
                $client.read_done(datagram.len());
            }
        }
    }};
}

fn start_request(
    client: &mut netlink::client::Client,
    choice: u8,
    bytes: &[u8],
) -> netlink::client::RequestId {
    use netlink::client::Request as Shape;
    let mut buf = bytes.to_vec();
    Request::Generation.encode(&mut buf);
    let shape = [Shape::query, Shape::action, Shape::dump][usize::from(choice % 3)];
    client.request(shape(13, 1).reply_bytes(usize::from(choice) << 11), buf)
}

fn netlink_client(steps: &[(u8, &[u8])]) {
    let mut client = netlink::client::Client::new(FAMILY, config());
    play!(netlink, client, steps, start_request, |event| match event {
        netlink::client::Event::Done { request, buf, result, .. } => {
            assert!(result.is_err() || buf.len() <= MAX_REPLY_BYTES && messages(&buf).len() < 512);
            Some((request, result.is_ok()))
        }
        _ => None,
    });
}

fn start_job(client: &mut iaf::client::Client, choice: u8, bytes: &[u8]) -> iaf::client::JobId {
    let port = |byte: &u8| FabricId(0x10000).subdevice(byte >> 6).port(byte & 0xf);
    let request = || Request::decode(choice, Attributes::new(bytes)).unwrap_or(Request::Devices);
    let ports = Vec::from_iter(bytes.iter().take(12).map(port));
    match choice {
        21 => client.submit(Call::list_ports(None)).id(),
        22 => client.submit(Call::list_ports(Some(FabricId(0x10000)))).id(),
        23 => client.submit(Call::links(&[])).id(),
        24 => client.submit(Call::throughput(&ports)).id(),
        25 => client.submit(Call::take_down(port(bytes.first().unwrap_or(&1)))).id(),
        26 => client.submit(Call::sweep()).id(),
        _ => client.submit(Call::request(request())).id(),
    }
}

fn iaf_client(steps: &[(u8, &[u8])]) {
    let mut settings = iaf::client::Config::default();
    (settings.netlink, settings.max_ports_per_request, settings.max_subdevices) = (config(), 5, 8);
    settings.sweep_interval = Duration::from_secs(25);
    let mut client = iaf::client::Client::new(settings);
    play!(iaf, client, steps, start_job, |event: iaf::client::Event| {
        Some((event.job(), matches!(event, iaf::client::Event::Reply { result: Ok(_), .. })))
    });
}

/// Three requests are under way, and their answers come in one datagram or in one each.
fn split_changes_nothing(datagram: &[u8]) {
    use netlink::client::{Client, Step};
    let run = |pieces: &[&[u8]]| {
        let (mut client, mut peer, mut events) =
            (Client::new(FAMILY, config()), Peer::new(), vec![]);
        (0..3).for_each(|choice| _ = start_request(&mut client, choice % 2, &[]));
        assert_eq!(client.poll(Time(0)), Step::Write);
        peer.take(client.write_buf());
        client.write_done(0);
        for piece in [&peer.answers[0][..]].iter().chain(pieces) {
            client.read_buf().unwrap()[..piece.len()].copy_from_slice(piece);
            client.read_done(piece.len());
            // The requests are never marked as written, so that nothing new is staged.
            loop {
                match client.poll(Time(0)) {
                    Step::Join(_) | Step::Leave(_) => unreachable!("nothing subscribes"),
                    Step::Event(event) => events.push(event),
                    Step::Write => {}
                    Step::Wait(_) => break,
                }
            }
        }
        (events, client.stats())
    };
    let (mut rest, mut pieces) = (datagram, Vec::new());
    while !rest.is_empty() {
        let before = rest;
        rest = Message::decode(&mut rest).map_or(&[], |_| rest);
        pieces.push(&before[..before.len() - rest.len()]);
    }
    assert_eq!(run(&[datagram]), run(&pieces));
}
