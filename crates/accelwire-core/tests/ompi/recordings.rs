//! The endpoint in the place of a real receiver.

use std::collections::{BTreeMap, VecDeque};

use accelwire_core::ompi::endpoint::{Cause, Error, Event, Link, Request};
use accelwire_core::ompi::wire::ob1::{Frame, Header, Hello};
use accelwire_core::ompi::wire::{ByteOrder, Handle};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_testkit::ompi::{Harness, OB1, frame, frames};
use accelwire_testkit::{recording, recording_json};
use serde_json::Value;

use crate::script::{config, gone};

/// A recorded sender. Its frames go as they were recorded, but for the receiver's handles.
struct Sender {
    link: Link,
    frames: VecDeque<(Frame, Vec<u8>)>,
    /// What the real receiver wrote, and we have not yet.
    answers: Vec<Header>,
    /// From the real receiver's handles to ours.
    handles: BTreeMap<Handle, Handle>,
    /// Our handles for synchronous sends. The real receiver used one twice.
    our_sends: VecDeque<Handle>,
}

impl Sender {
    fn connect(us: &mut Harness, release: &str, rank: u32) -> Self {
        let stream = recording(&format!("ompi/{release}-matching-{rank}-to-0.bin.gz"));
        let back = recording(&format!("ompi/{release}-matching-0-to-{rank}.bin.gz"));
        let link = us.accept();
        us.feed(link, &stream[..Hello::LEN]);
        assert_eq!(us.output(link)[..21], back[..21]);
        let mut answers = Vec::new();
        for (Frame { header, .. }, payload) in frames(&back[Hello::LEN..]) {
            // Its own messages are its part in the barriers.
            let to = |tag| Envelope::new(Rank(rank), tag);
            match header {
                Header::Match { envelope } => _ = us.endpoint.send(to(envelope.tag), payload),
                Header::Rendezvous { envelope, .. } => {
                    us.endpoint.send_synchronous(to(envelope.tag), payload);
                }
                Header::Goodbye => continue,
                _ => {}
            }
            answers.push(header);
        }
        let (frames, handles) = (frames(&stream[Hello::LEN..]).into(), BTreeMap::new());
        Self { link, frames, answers, handles, our_sends: VecDeque::new() }
    }

    /// Sends as far as the first frame that needs an answer which we have not given.
    fn play(&mut self, us: &mut Harness) {
        loop {
            for (ours, _) in frames(&us.output(self.link)) {
                self.compare(ours.header);
            }
            let Some((next, payload)) = self.frames.front() else { return };
            let mut header = next.header;
            match &mut header {
                Header::PutData { address: handle } | Header::Fin { transfer: handle, .. } => {
                    let Some(ours) = self.handles.get(handle) else { return };
                    *handle = *ours;
                }
                Header::Ack { send, .. } => *send = self.our_sends.pop_front().unwrap(),
                Header::Goodbye if !self.answers.is_empty() => return,
                _ => {}
            }
            us.feed(self.link, &frame(header, payload));
            self.frames.pop_front();
        }
    }

    /// But for its handles, each frame of ours must be one that the real receiver wrote.
    fn compare(&mut self, ours: Header) {
        let at =
            self.answers.iter().position(|&real| without_handles(real) == without_handles(ours));
        let real = self.answers.remove(at.unwrap_or_else(|| panic!("{ours:?} was not recorded")));
        if let [
            Header::Put { address, transfer, .. },
            Header::Put { address: to, transfer: fin, .. },
        ] = [real, ours]
        {
            self.handles.extend([(address, to), (transfer, fin)]);
        } else if let Header::Rendezvous { send, .. } = ours {
            self.our_sends.push_back(send);
        }
    }
}

fn without_handles(mut header: Header) -> Header {
    match &mut header {
        // 0x20 means nothing on TCP.
        Header::Rendezvous { send, flags, .. } => (*send, *flags) = (Handle(0), *flags & !0x20),
        Header::Ack { receive, .. } => *receive = Handle(0),
        Header::Put { receive, transfer, address, .. } => {
            [*receive, *transfer, *address] = [Handle(0); 3]
        }
        _ => {}
    }
    header
}

fn recorded_name(stream: &[u8], rank: u32) -> Name {
    Name { rank: Rank(rank), ..Hello::decode(stream, ByteOrder::Little).unwrap().unwrap().name }
}

fn pattern(listed: &Value) -> Pattern {
    let (source, tag) = (listed["want_src"].as_u64(), listed["want_tag"].as_u64());
    Pattern {
        source: source.map(|n| Rank(n as u32)),
        tag: tag.map(|n| Tag(n as i32)),
        ..Pattern::ANY
    }
}

fn post(us: &mut Harness, listed: &Value) -> Request {
    us.endpoint.receive(pattern(listed), vec![0; listed["capacity"].as_u64().unwrap() as usize])
}

/// Source, tag, length, whether it was truncated, and the checksum of what fitted.
type Outcome = (u64, u64, u64, bool, u64);

fn outcome(us: &mut Harness, request: Request) -> Outcome {
    let (buf, result) = us.received(request).expect("it has ended");
    let (Ok(status) | Err(Error::Truncated { status, .. })) = result else { panic!("{result:?}") };
    let crc = crc32fast::hash(&buf[..buf.len().min(status.len as usize)]).into();
    (status.envelope.rank.0.into(), status.envelope.tag.0 as u64, status.len, result.is_err(), crc)
}

fn expected(listed: &Value) -> Outcome {
    let number = |name| listed[name].as_u64().unwrap();
    (number("src"), number("tag"), number("count"), listed["truncated"] == true, number("crc32"))
}

fn replay_matching(release: &str, piece: usize) {
    let name = recorded_name(&recording(&format!("ompi/{release}-matching-1-to-0.bin.gz")), 0);
    let mut us = Harness::named(name, 3, config(OB1));
    let mut senders = [1, 2].map(|rank| Sender::connect(&mut us, release, rank));
    us.piece = piece;
    let listing = recording_json(&format!("ompi/{release}-matching.json"));
    let (posted_first, rest) = listing["receives"].as_array().unwrap().split_at(5);

    let requests: Vec<_> = posted_first.iter().map(|listed| post(&mut us, listed)).collect();
    senders.iter_mut().for_each(|sender| sender.play(&mut us));
    assert!(posted_first[0]["cancelled"] == true && us.endpoint.cancel(requests[0]));
    for (listed, &request) in posted_first.iter().zip(&requests).skip(1) {
        assert_eq!(outcome(&mut us, request), expected(listed));
    }

    let (mut our_choices, mut real_choices) = (Vec::new(), Vec::new());
    for listed in rest {
        if listed["op"] == "probe" {
            let status = us.endpoint.probe(pattern(listed)).unwrap().unwrap();
            let (source, tag) = (status.envelope.rank.0.into(), status.envelope.tag.0 as u64);
            assert_eq!((source, tag, status.len, false, 0), expected(listed));
            continue;
        }
        let request = post(&mut us, listed);
        senders.iter_mut().for_each(|sender| sender.play(&mut us));
        if pattern(listed) == Pattern::ANY {
            our_choices.push(outcome(&mut us, request));
            real_choices.push(expected(listed));
        } else {
            assert_eq!(outcome(&mut us, request), expected(listed));
        }
    }
    // MPI leaves the order between senders open, but not the order of each one's messages.
    our_choices.sort_by_key(|outcome| outcome.0);
    real_choices.sort_by_key(|outcome| outcome.0);
    assert_eq!((our_choices.len(), our_choices), (8, real_choices));
    assert!(senders.iter().all(|sender| sender.frames.is_empty() && sender.answers.is_empty()));
    assert_eq!(us.endpoint.stats().messages_sent, 4);
    assert_eq!(gone(&us, 1), (release == "v50").then_some(Cause::Closed));
}

#[test]
fn receives_what_a_real_rank_received() {
    for piece in [1, 13, usize::MAX] {
        replay_matching("v41", piece);
        replay_matching("v50", piece);
    }
}

/// Each link delivers all that it can before the next starts, so the first gets as far ahead as
/// sequence numbers allow.
#[test]
fn keeps_order_across_the_wrap_on_three_real_links() {
    let streams = [0, 1, 2].map(|link| recording(&format!("ompi/v50-wrap-link{link}.bin.gz")));
    let mut us = Harness::named(recorded_name(&streams[0], 1), 2, config(OB1));
    let links = [0; 3].map(|rank| us.connect(rank));
    let listed = recording_json("ompi/v50-wrap.json");
    for _ in 0..listed["messages"].as_u64().unwrap() {
        us.endpoint.receive(Pattern::ANY, vec![0]);
    }
    for (link, stream) in links.into_iter().zip(&streams) {
        us.feed(link, &stream[Hello::LEN..]);
    }
    let mut received = BTreeMap::new();
    for event in &us.events {
        if let Event::Received { request, buf, result, .. } = event {
            let tag = result.unwrap().envelope.tag.0;
            received.insert(request, [tag.to_le_bytes(), crc32fast::hash(buf).to_le_bytes()]);
        }
    }
    let in_order: Vec<u8> = received.into_values().flatten().flatten().collect();
    assert_eq!(crc32fast::hash(&in_order), listed["digest"]);
    let stats = us.endpoint.stats();
    assert!(stats.early_messages > 40_000 && stats.pauses > 0, "{stats:?}");
    assert_eq!(gone(&us, 0), Some(Cause::Closed));
}
