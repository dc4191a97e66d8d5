//! Arm NN in memory: framing beside `tokio-util`'s codec, and timeline records beside `memcpy`.

use std::hint::black_box;

use accelwire_core::armnn::framing::{Config, Framer};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_core::armnn::wire::{ByteOrder, Kind, Message, Records, ThreadIdSize};
use accelwire_testkit::Pieces;
use accelwire_testkit::armnn::{device_stream, packets, stream_of};
use accelwire_testkit::ratio::{Target, report, rounds, seconds};
use bytes::BytesMut;
use criterion::{Criterion, Throughput};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

const ORDER: ByteOrder = ByteOrder::Little;
const READ_SIZE: usize = 64 << 10;
const REPEATS: usize = 20;

fn main() {
    compare_framing(16);
    compare_framing(256);
    compare_records();
    time_joining();
}

/// Both get the stream copied into their buffer 64 KiB at a time, as a `read` would.
fn compare_framing(size: usize) {
    let count = (256 << 10) / (size + 8);
    let stream = stream_of(&vec![Message::Timeline(vec![1; size]); count]);
    let rate = |frame: &mut dyn FnMut() -> usize| {
        let time = seconds(|| (0..REPEATS).for_each(|_| assert_eq!(frame(), count * size)));
        (REPEATS * count) as f64 / time / 1e6
    };

    let mut framer = Framer::new(ORDER, Config::default());
    let mut ours = || {
        let (mut input, mut left, mut total) =
            (Pieces::new(stream.chunks(READ_SIZE)), stream.len(), 0);
        while left > 0 {
            let n = input.read(framer.read_buf().unwrap());
            framer.read_done(n);
            left -= n;
            while let Some(packet) = framer.next_packet().unwrap() {
                total += black_box(packet.body).len();
            }
        }
        total
    };

    let mut codec =
        LengthDelimitedCodec::builder().little_endian().length_field_offset(4).new_codec();
    let mut buffer = BytesMut::with_capacity(2 * READ_SIZE);
    let mut theirs = || {
        let mut total = 0;
        for chunk in stream.chunks(READ_SIZE) {
            buffer.extend_from_slice(chunk);
            while let Some(frame) = codec.decode(&mut buffer).unwrap() {
                total += black_box(&frame[..]).len();
            }
        }
        total
    };

    let [ours, theirs] = rounds(31, [&mut || rate(&mut ours), &mut || rate(&mut theirs)]);
    let name = format!("armnn: framing {size} B, rate to LengthDelimitedCodec");
    report(&name, &ours, &theirs, "M packets/s", Target::AtLeast(3.0));
}

fn timeline_bodies(stream: &[u8]) -> Vec<&[u8]> {
    packets(stream, ORDER).filter(|p| p.kind == Kind::TIMELINE).map(|p| p.body).collect()
}

/// Over 11 MB of real records.
fn compare_records() {
    let stream = device_stream("stalled-host").repeat(100);
    let bodies = timeline_bodies(&stream);
    let gigabytes = bodies.iter().map(|body| body.len()).sum::<usize>() as f64 / 1e9;
    let mut parse = || {
        let records = |body| Records::new(body, black_box(ORDER), black_box(ThreadIdSize::Four));
        let parse_all = || {
            bodies.iter().for_each(|&body| records(body).for_each(|r| _ = black_box(r.unwrap())));
        };
        gigabytes / seconds(parse_all)
    };
    let mut copy = vec![1; stream.len()];
    let mut memcpy =
        || stream.len() as f64 / 1e9 / seconds(|| black_box(&mut copy).copy_from_slice(&stream));
    let [ours, memcpy] = rounds(31, [&mut parse, &mut memcpy]);
    report(
        "armnn: timeline records, speed to memcpy",
        &ours,
        &memcpy,
        "GB/s",
        Target::AtLeast(0.1),
    );
}

fn time_joining() {
    let stream = device_stream("stalled-host");
    let bodies = timeline_bodies(&stream);
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("armnn");
    group.throughput(Throughput::Bytes(stream.len() as u64));
    group.bench_function("join", |bencher| {
        bencher.iter(|| {
            let mut timeline = Timeline::new(1, Default::default());
            let records = |body| Records::new(body, ORDER, ThreadIdSize::Four).flatten();
            bodies.iter().map(|&body| timeline.push(records(body)).count()).sum::<usize>()
        });
    });
}
