//! Streams: formats that are named once, and cuts on whole units.

use accelwire_core::cdi::connection::{Error, Event};
use accelwire_core::cdi::media::{Ancillary, Audio, ChannelGroup, Format, Video};
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::{Avm, AvmConfig, Layout, Metadata, Packet, Position};
use accelwire_testkit::cdi::pair::{Pair, SIZE};
use accelwire_testkit::cdi::{short_probe, tagged};

use crate::ms;

pub const FRAME_BYTES: usize = 160 * 90 * 5 / 2;

pub fn video() -> Format {
    Video::new(160, 90, "25".parse().unwrap()).into()
}

fn audio() -> Format {
    Audio::new(ChannelGroup::Surround51).into()
}

fn send(pair: &mut Pair, stream: u16, size: usize) {
    pair.tx.send(Metadata::for_stream(StreamId(stream)), vec![0; size]);
}

fn with_video() -> Pair {
    let mut pair = Pair::connected(short_probe());
    pair.tx.set_format(StreamId(1), &video()).unwrap();
    pair
}

/// For each payload: its stream, its kind, `*` if the format came with it, and `!` if that is news.
fn received(pair: &mut Pair) -> String {
    pair.carry();
    let brief = pair.payloads().into_iter().map(|payload| {
        let Some(stream) = payload.stream else { return "raw".into() };
        let kind = match &stream.format {
            Some(Ok(format)) => format.kind(),
            Some(Err(_)) => "unreadable",
            None => "unknown",
        };
        let attached = if payload.metadata.extra.len() > 2 { "*" } else { "" };
        format!("{} {kind}{attached}{}", stream.id.0, if stream.format_changed { "!" } else { "" })
    });
    brief.collect::<Vec<String>>().join(", ")
}

#[test]
fn a_format_goes_with_the_first_payload_on_a_change_and_after_every_connect() {
    let mut pair = with_video();
    pair.tx.set_format(StreamId(2), &audio()).unwrap();
    pair.tx.set_format(StreamId(3), &Ancillary::default().into()).unwrap();
    let round = |pair: &mut Pair| {
        [(1, FRAME_BYTES), (2, 864), (3, 4)]
            .into_iter()
            .for_each(|(id, size)| send(pair, id, size));
        received(pair)
    };
    assert_eq!(round(&mut pair), "2 audio*!, 1 video*!, 3 ancillary*!");
    assert_eq!(round(&mut pair), "2 audio, 1 video, 3 ancillary");
    pair.tx.set_format(StreamId(1), &video()).unwrap();
    pair.tx.set_format(StreamId(2), &Audio::new(ChannelGroup::Stereo).into()).unwrap();
    assert_eq!(round(&mut pair), "2 audio*!, 1 video, 3 ancillary");
    pair.reconnect();
    assert_eq!(round(&mut pair), "2 audio*!, 1 video*!, 3 ancillary*!");
}

#[test]
fn sound_overtakes_pictures_that_have_not_begun_and_is_timed_by_itself() {
    let mut pair = with_video();
    pair.tx.set_format(StreamId(2), &audio()).unwrap();
    (0..2).for_each(|_| send(&mut pair, 1, FRAME_BYTES));
    let first = pair.tx.next_message(pair.tx_link, pair.now).unwrap();
    let first = (first.number, [first.header, first.data].concat());
    pair.deliver(&[first]);
    (0..2).for_each(|_| send(&mut pair, 2, 864));
    let messages = pair.take_messages();
    let (ahead, last) = messages.split_at(messages.len() - 1);
    pair.deliver(ahead);
    pair.wait(ms(30));
    pair.deliver(last);
    assert_eq!(received(&mut pair), "1 video*!, 2 audio*!, 2 audio, 1 video");
    let times = pair.tx_events.iter().map(|event| match event {
        Event::Sent { id, result: Ok(()), transfer_time, .. } => (id.0, *transfer_time),
        _ => panic!("{event:?}"),
    });
    assert!(times.eq([(0, ms(0)), (1, ms(30)), (2, ms(0)), (3, ms(0))]));
}

#[test]
fn repeats_are_marked_though_sound_overtakes_only_the_second_time() {
    let mut pair = with_video();
    pair.tx.set_format(StreamId(2), &audio()).unwrap();
    let payloads = [(1, FRAME_BYTES), (2, 864)];
    for (stream, size) in payloads {
        send(&mut pair, stream, size);
        for (_, message) in pair.take_messages() {
            pair.rx.receive(pair.rx_link, &message, pair.now);
        }
    }
    pair.reconnect();
    payloads.into_iter().for_each(|(stream, size)| send(&mut pair, stream, size));
    pair.carry();
    let seen: Vec<_> = pair.payloads().iter().map(|it| (it.data.len(), it.repeated)).collect();
    assert_eq!(seen, [(FRAME_BYTES, false), (864, false), (864, true), (FRAME_BYTES, true)]);
}

#[test]
fn a_change_leaves_the_payloads_that_are_queued_alone() {
    let mut pair = with_video();
    send(&mut pair, 1, FRAME_BYTES);
    pair.tx.set_format(StreamId(1), &audio()).unwrap();
    send(&mut pair, 1, 864);
    assert_eq!(received(&mut pair), "1 video*!, 1 audio*!");
}

#[test]
fn every_packet_holds_whole_units() {
    for (format, size, unit) in [(video(), FRAME_BYTES, 5), (audio(), 18 * 2400, 18)] {
        let mut pair = Pair::connected(short_probe());
        pair.tx.set_format(StreamId(1), &format).unwrap();
        (0..2).for_each(|_| send(&mut pair, 1, size));
        let messages = pair.take_messages();
        assert!(messages.len() >= 2 * size / SIZE.max_message_bytes);
        for (_, message) in &messages {
            let packet = Packet::decode(&message[SIZE.prefix_bytes..], Layout::V2).unwrap();
            let offset =
                if let Position::Offset(offset) = packet.position { offset as usize } else { 0 };
            let is_last = offset + packet.data.len() == size;
            assert_eq!(packet.data.len() % unit, 0);
            assert!(message.len() <= SIZE.max_message_bytes);
            assert!(is_last || message.len() + unit > SIZE.max_message_bytes);
        }
    }
}

#[test]
fn a_payload_that_is_refused_or_stale_does_not_take_the_format_with_it() {
    let mut config = short_probe();
    config.stale_after = Some(ms(40));
    let mut pair = Pair::connected(config);
    pair.tx.set_format(StreamId(1), &video()).unwrap();
    send(&mut pair, 1, FRAME_BYTES);
    pair.wait(ms(41));
    send(&mut pair, 1, FRAME_BYTES - 5);
    send(&mut pair, 1, FRAME_BYTES);
    assert_eq!(received(&mut pair), "1 video*!");
    let [_, Event::Sent { result: Err(error @ Error::Media { .. }), .. }, _] = &pair.tx_events[..]
    else {
        panic!("{:?}", pair.tx_events)
    };
    assert_eq!(
        error.to_string(),
        "the payload has 35995 bytes, but a frame of its format has 36000"
    );
}

#[test]
fn payloads_with_a_missing_foreign_or_unreadable_format_are_still_delivered() {
    let mut config = short_probe();
    config.payload.max_streams = 2;
    let mut pair = Pair::connected(config);
    pair.tx.send(tagged(0), vec![0]);
    send(&mut pair, 9, 1);
    let video_uri = video().encode().unwrap().uri;
    for (stream_id, uri) in [(1, "urn:other"), (2, &video_uri), (3, "urn:other")] {
        let (config, mut extra) = (Some(AvmConfig { uri: uri.into(), data: vec![] }), Vec::new());
        Avm { stream_id, config }.encode(&mut extra).unwrap();
        pair.tx.send(Metadata { extra, ..Metadata::default() }, vec![0]);
    }
    assert_eq!(received(&mut pair), "raw, 9 unknown, 1 custom*!, 2 unreadable*!, 3 unknown*");
}
