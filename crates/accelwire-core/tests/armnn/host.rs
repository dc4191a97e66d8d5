//! The host's commands, timers and failures.

use std::time::Duration;

use accelwire_core::armnn::host::{Config, Error, Event, Host, Step};
use accelwire_core::armnn::wire::{self, *};
use accelwire_core::{Failure, FailureKind, Operation, Time};
use accelwire_testkit::armnn::{
    RECORDINGS, device_stream, host_events, host_stream, packets, run_host, stream_of,
};

use crate::recordings::{command_positions, order_of};

fn hello() -> Vec<u8> {
    stream_of(&[Message::Metadata(Metadata::default())])
}

/// Gives the host `input`, and collects its events and writes until it waits or closes.
fn feed(host: &mut Host, input: &[u8]) -> (Vec<Event>, Vec<Vec<u8>>) {
    if !input.is_empty() {
        host.read_buf().unwrap()[..input.len()].copy_from_slice(input);
        host.read_done(input.len());
    }
    let (mut events, mut writes) = (Vec::new(), Vec::new());
    loop {
        match host.poll(Time(0)) {
            Step::Event(event) => events.push(event),
            Step::Write => {
                writes.push(host.write_buf().to_vec());
                host.write_done(host.write_buf().len());
            }
            Step::Wait(_) | Step::Close(_) => return (events, writes),
        }
    }
}

#[test]
fn commands_are_the_bytes_that_the_real_runtime_obeyed() {
    for name in RECORDINGS.into_iter().filter(|&name| name != "file-only") {
        let (stream, commands) = (device_stream(name), host_stream(name));
        let mut config = Config::default();
        config.acknowledge_at_once = false;
        let (mut host, mut given, mut written) = (Host::new(config), 0, Vec::new());
        for (packet, upto) in packets(&commands, order_of(name)).zip(command_positions(name)) {
            assert!(feed(&mut host, &stream[given..upto]).1.is_empty());
            given = upto;
            match Message::decode(packet, order_of(name)).unwrap() {
                Message::Acknowledge => host.acknowledge(),
                Message::RequestDirectory => host.request_directory(),
                Message::Selection(selection) => host.select(selection),
                Message::JobSelection(selection) => host.select_for_job(selection),
                other => host.set_timeline(other == Message::ActivateTimeline),
            }
            written.extend(feed(&mut host, &[]).1.concat());
        }
        assert_eq!(written, commands, "{name}");
    }
}

#[test]
fn early_commands_follow_the_one_acknowledgement_in_one_write() {
    let mut host = Host::new(Config::default());
    host.set_timeline(true);
    host.acknowledge();
    assert!(feed(&mut host, &[]).1.is_empty());
    let (events, writes) = feed(&mut host, &hello().repeat(2));
    assert!(matches!(events[..], [Event::Metadata { .. }]));
    assert_eq!(writes, [stream_of(&[Message::Acknowledge, Message::ActivateTimeline])]);
    host.acknowledge();
    assert_eq!(feed(&mut host, &hello()), (vec![], vec![]));
    assert_eq!(host.stats().dropped_repeats, 2);
}

#[test]
fn a_blocked_write_is_announced_once_and_stops_no_input() {
    let mut host = Host::new(Config::default());
    feed(&mut host, &hello());
    host.quiesce();
    assert_eq!([host.poll(Time(0)), host.poll(Time(0))], [Step::Write, Step::Wait(None)]);
    assert_eq!(feed(&mut host, &stream_of(&[Message::Timeline(vec![])])).0.len(), 1);
    host.write_done(8);
    assert_eq!(feed(&mut host, &[]).1, [stream_of(&[Message::Selection(None)])]);
}

#[test]
fn a_silent_peer_is_closed_at_its_deadline() {
    let mut host = Host::new(Config::default());
    let deadline = Time(5) + Duration::from_secs(30);
    assert_eq!(host.poll(Time(5)), Step::Wait(Some(deadline)));
    feed(&mut host, &hello()[..20]);
    assert_eq!(host.poll(Time(deadline.0 - 1)), Step::Wait(Some(deadline)));
    assert_eq!(host.poll(deadline), Step::Close(Err(Error::Silent)));
    assert!(host.read_buf().is_none());
}

#[test]
fn bad_packets_are_skipped_and_whole_records_kept() {
    let (mut stream, order) = (hello(), ByteOrder::Little);
    let start = stream.len() as u64;
    let entity_then_junk = [&[1][..], &[0; 11], &[9; 4]].concat();
    for (kind, body) in [
        (Kind::new(9, 9).unwrap(), &[1, 2, 3][..]),
        (Kind::ACKNOWLEDGE, &[]),
        (Kind::CAPTURE, &[0; 9]),
        (Kind::TIMELINE, &entity_then_junk),
        (Kind::CAPTURE_AFTER_JOB, &[0; 16]),
        (Kind::JOB_SELECTION, &[]),
    ] {
        Packet { kind, body }.encode(order, &mut stream).unwrap();
    }
    let hosted = run_host(Config::default(), [&stream[..]]);
    let [
        Event::Metadata { .. },
        Event::Skipped { position: first, error: wire::Error::UnknownPacket { .. }, .. },
        Event::Skipped { kind: Kind::ACKNOWLEDGE, .. },
        Event::Skipped { error: wire::Error::Truncated { at: 8, .. }, .. },
        Event::Timeline { packet, .. },
        Event::Skipped { position: last, error: wire::Error::UnknownRecord { at: 12, .. }, .. },
        Event::JobCapture { .. },
        Event::JobSelection { selection: None, .. },
    ] = &hosted.events[..]
    else {
        panic!("{:?}", hosted.events);
    };
    assert_eq!((*first, *last), (start, start + 11 + 8 + 17));
    assert_eq!(Vec::from_iter(packet.records()), [Record::Entity { guid: Guid(0) }]);
    assert_eq!((hosted.stats.dropped_unknown, hosted.stats.dropped_damaged), (2, 2));
    assert_eq!(hosted.result, Ok(()));
}

#[test]
fn announced_thread_id_sizes_are_applied() {
    let thread_id_size = ThreadIdSize::Eight;
    let event = Record::Event { guid: Guid(1), timestamp_ns: 2, thread_id: 1 << 40 };
    let mut body = Vec::new();
    event.encode(ByteOrder::Little, thread_id_size, &mut body).unwrap();
    let directory = TimelineDirectory { thread_id_size, ..TimelineDirectory::default() };
    let rest = stream_of(&[Message::TimelineDirectory(directory), Message::Timeline(body)]);
    let events = run_host(Config::default(), [&hello()[..], &rest]).events;
    let Event::Timeline { packet, .. } = &events[2] else { panic!("{events:?}") };
    assert_eq!(Vec::from_iter(packet.records()), [event]);
}

#[test]
fn after_a_framing_error_the_device_is_silenced_and_never_closed_first() {
    let mut host = Host::new(Config::default());
    feed(&mut host, &hello());
    let (events, writes) = feed(&mut host, &[0xee; 100]);
    let [Event::Failed { error, .. }] = &events[..] else { panic!("{events:?}") };
    assert_eq!(writes, [stream_of(&[Message::DeactivateTimeline, Message::Selection(None)])]);
    host.set_timeline(true);
    for _ in 0..10 {
        assert_eq!(feed(&mut host, &[0xee; 100_000]), (vec![], vec![]));
        assert_eq!(host.poll(Time(u64::MAX)), Step::Wait(None));
    }
    host.read_done(0);
    assert_eq!(host.poll(Time(0)), Step::Close(Err(error.clone())));
    assert_eq!(host.stats().dropped_bytes, 1_000_100);
}

#[test]
fn a_stream_cut_anywhere_keeps_every_whole_packet() {
    let stream = device_stream("backend-counters");
    let whole = run_host(Config::default(), [&stream[..]]).events;
    for cut in 1..stream.len() {
        let mut hosted = run_host(Config::default(), [&stream[..cut]]);
        assert_eq!(hosted.result.is_ok(), hosted.stats.bytes == cut as u64);
        hosted.events.retain(|event| !matches!(event, Event::Failed { .. }));
        assert_eq!(hosted.events, whole[..packets(&stream[..cut], ByteOrder::Little).count()]);
    }
}

#[test]
fn the_handshake_timer_may_be_zero_or_endless_and_excuses_an_absence() {
    let host = |handshake_timeout| {
        let mut config = Config::default();
        config.handshake_timeout = handshake_timeout;
        Host::new(config)
    };
    assert_eq!(host(Duration::ZERO).poll(Time(0)), Step::Wait(Some(Time(1_000_000))));
    assert_eq!(host(Duration::MAX).poll(Time(0)), Step::Wait(None));

    let (mut host, late) = (host(Duration::from_secs(30)), Time(0) + Duration::from_secs(600));
    host.poll(Time(0));
    host.resume(late);
    assert!(matches!(host.poll(late), Step::Wait(Some(deadline)) if deadline > late));
}

#[test]
fn after_a_failed_write_the_input_is_still_read() {
    let mut host = Host::new(Config::default());
    host.failed(Failure::new(Operation::Write, FailureKind::Reset));
    let (events, writes) = feed(&mut host, &device_stream("basic"));
    assert_eq!((events, writes.len()), (host_events("basic"), 0));
    host.read_done(0);
    assert_eq!(host.poll(Time(0)), Step::Close(Ok(())));
    assert_eq!(host.stats().dropped_unsent_bytes, 8);
}

#[test]
fn a_late_acknowledgement_asks_for_the_networks_again() {
    let mut host = Host::new(Config::default());
    host.set_timeline(true);
    let (on, off) = (Message::ActivateTimeline, Message::DeactivateTimeline);
    let commands = stream_of(&[Message::Acknowledge, on.clone(), off, on]);
    assert_eq!(feed(&mut host, &device_stream("late-ack")).1, [commands]);
}

#[test]
fn debug_shows_the_length_of_a_packet_and_not_its_bytes() {
    let stream = [hello(), stream_of(&[Message::Timeline(vec![0; 4000])])].concat();
    let events = run_host(Config::default(), [&stream[..]]).events;
    let shown = format!("{:?}", events[1]);
    assert!(shown.contains("4000") && shown.len() < 100, "{shown}");
}

#[test]
#[should_panic = "`read_done` was given 1 bytes, but only 0 were offered"]
fn reporting_a_read_that_was_not_offered_panics() {
    Host::new(Config::default()).read_done(1);
}

#[test]
#[should_panic = "`write_done` was given 1 bytes, but only 0 were offered"]
fn reporting_a_write_that_was_not_offered_panics() {
    Host::new(Config::default()).write_done(1);
}
