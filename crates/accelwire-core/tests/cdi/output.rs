//! What a transmitting endpoint writes: lent payloads, and writes that cannot hang libfabric.

use std::io::Read;

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{Channel, Event, Source, Step, Transmitter};
use accelwire_core::cdi::probe::Link;
use accelwire_core::cdi::wire::{Body, Command, Frame, Gid, Version};
use accelwire_testkit::cdi::network::Side;
use accelwire_testkit::cdi::script::Script;
use accelwire_testkit::cdi::{RX, TX, pattern, short_probe, tagged};

use crate::endpoint::{brief, connected, send, told};

const LINK: Channel = Channel::Link(Link(1));

/// A transmitter whose receiver is played by the test, as an SDK on libfabric.
struct ToLibfabric {
    transmitter: Transmitter,
    events: Vec<Event>,
}

impl ToLibfabric {
    fn connected() -> Self {
        let mut this =
            Self { transmitter: Transmitter::new(TX, RX, short_probe()), events: vec![] };
        let mut script = Script { version: Version::new(1, 0, 0), ..Script::new(RX) };
        this.settle();
        this.feed(
            Source::Control(RX),
            &script.say(Body::Ack { command: Command::Reset, number: 1 }),
        );
        let probe = this.writes().concat();
        assert!(matches!(frames(&probe)[..], [Frame::Send { id: 0, .. }, _]), "no greeting");
        this.complete(&probe);
        this.feed(Source::Control(RX), &script.command(Command::Connected));
        assert_eq!(brief(this.events.drain(..)), "Up");
        this
    }

    fn settle(&mut self) {
        loop {
            match self.transmitter.poll(Time(0)) {
                Step::Event(event) => self.events.push(event),
                Step::Write(Channel::Control) => self.transmitter.write_done(Channel::Control, 0),
                Step::Wait(_) => return,
                _ => {}
            }
        }
    }

    fn feed(&mut self, source: Source, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let n = bytes.read(self.transmitter.read_buf(source.into()).unwrap()).unwrap();
            self.transmitter.read_done(source, n);
            self.settle();
        }
    }

    /// Each write, until the transmitter waits for completions.
    fn writes(&mut self) -> Vec<Vec<u8>> {
        let next = || {
            self.settle();
            let mut pieces = [&[][..]; 128];
            let count = self.transmitter.write_bufs(LINK, &mut pieces);
            let bytes = pieces[..count].concat();
            self.transmitter.write_done(LINK, bytes.len());
            (count > 0).then_some(bytes)
        };
        std::iter::from_fn(next).collect()
    }

    fn complete(&mut self, stream: &[u8]) {
        let mut completions = Vec::new();
        for frame in frames(stream) {
            let Frame::Send { id, .. } = frame else { panic!("{frame:?}") };
            Frame::Complete { id }.encode(&mut completions);
        }
        self.feed(Source::Link(Link(1)), &completions);
    }
}

fn frames(mut stream: &[u8]) -> Vec<Frame<'_>> {
    let next = || {
        let length = Frame::length(stream, 8961).unwrap()?;
        Some(Frame::decode(stream.split_off(..length).unwrap()).unwrap())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn under_64_kib_are_ever_open_to_libfabric() {
    for (count, size) in [(2000, 288), (1, 500_000)] {
        let mut rig = ToLibfabric::connected();
        (0..count).for_each(|n| _ = rig.transmitter.send(tagged(n), vec![0; size]));
        while rig.transmitter.pending() > 0 {
            let open = rig.writes().concat();
            assert!((1..64 << 10).contains(&open.len()));
            assert_eq!(open[8..16], (1_u64 << 27).to_be_bytes(), "only libfabric's own flag");
            rig.complete(&open);
        }
        assert_eq!(rig.transmitter.stats().payloads, count);
    }
}

#[test]
fn a_greeting_of_any_length_is_read() {
    for length in [0, 32, 48] {
        let mut greeting = Vec::new();
        Frame::Hello { gid: Gid::default() }.encode(&mut greeting);
        greeting.truncate(24 + length);
        greeting[23] = greeting.len() as u8;
        assert_eq!(frames(&greeting), [Frame::Hello { gid: Gid::default() }]);
    }
}

#[test]
fn a_lent_payload_is_offered_where_it_lies_and_may_be_written_in_any_pieces() {
    let (mut rig, payload) = (ToLibfabric::connected(), pattern(0, 5000));
    let place = payload.as_ptr_range();
    rig.transmitter.send(tagged(0), payload);
    rig.settle();
    let mut pieces = [&[][..]; 4];
    assert_eq!(rig.transmitter.write_bufs(LINK, &mut pieces), 2);
    assert_eq!(pieces[1].as_ptr_range(), place);
    let whole = pieces.concat();
    let mut written = Vec::new();
    while let piece @ [_, ..] = rig.transmitter.write_buf(LINK) {
        let n = piece.len().min(7);
        written.extend_from_slice(&piece[..n]);
        rig.transmitter.write_done(LINK, n);
    }
    assert_eq!(written, whole);
}

#[test]
fn a_loop_that_writes_one_piece_at_a_time_gets_the_rest_of_a_batch_in_one() {
    let mut rig = ToLibfabric::connected();
    rig.transmitter.send(tagged(0), pattern(0, 50_000));
    rig.settle();
    let mut pieces = [&[][..]; 128];
    let count = rig.transmitter.write_bufs(LINK, &mut pieces);
    let (whole, mut writes) = (pieces[..count].concat(), Vec::new());
    while let piece @ [_, ..] = rig.transmitter.write_buf(LINK) {
        writes.push(piece.to_vec());
        rig.transmitter.write_done(LINK, piece.len());
    }
    assert!((count, writes.len()) == (12, 2) && writes.concat() == whole);
}

#[test]
fn a_completion_of_what_was_not_yet_written_ends_the_link() {
    let mut rig = ToLibfabric::connected();
    rig.transmitter.send(tagged(0), vec![0; 5000]);
    rig.settle();
    let mut completion = Vec::new();
    Frame::Complete { id: 2 }.encode(&mut completion);
    rig.feed(Source::Link(Link(1)), &completion);
    assert!(rig.transmitter.write_buf(LINK).is_empty());
    assert_eq!(
        brief(rig.events),
        "Fabric { source: Unexpected }, 0 Err(Interrupted), Down(Fabric)"
    );
}

#[test]
fn our_own_receiver_gets_many_frames_in_a_write() {
    let mut network = connected(short_probe());
    [(0, 1_000_000), (1, 10), (2, 0)].into_iter().for_each(|(n, size)| send(&mut network, n, size));
    let transmitter = network.tx.as_mut().unwrap();
    assert_eq!(transmitter.poll(network.now), Step::Write(LINK));
    assert_eq!(transmitter.write_bufs(LINK, &mut [&[][..]; 200]), 128);
    transmitter.write_done(LINK, 0);
    assert_eq!(told(&mut network, Side::Rx), "0, 1, 2");
}

#[test]
#[should_panic = "`write_done` was given 1 bytes, but only 0 were offered"]
fn writing_more_than_a_link_offered_is_loud() {
    ToLibfabric::connected().transmitter.write_done(LINK, 1);
}

#[test]
#[should_panic = "`read_done` was given"]
fn reading_more_than_a_link_offered_is_loud() {
    let mut transmitter = ToLibfabric::connected().transmitter;
    let offered = transmitter.read_buf(LINK).unwrap().len();
    transmitter.read_done(Source::Link(Link(1)), offered + 1);
}
