//! The workloads of CDI, Arm NN, `mpi inspect` and netlink.

use std::collections::VecDeque;
use std::hint::black_box;
use std::io::Read;

use accelwire_capture::Capture;
use accelwire_core::Time;
use accelwire_core::armnn::host::{self, Host};
use accelwire_core::armnn::timeline::Timeline;
use accelwire_core::cdi::payload::{self, Cutter, Reassembler};
use accelwire_core::cdi::wire::{Layout, Metadata};
use accelwire_core::iaf::client::{self, Call, Client};
use accelwire_core::iaf::device::{self, Emulator, Topology};
use accelwire_core::netlink::wire::Messages;

use crate::{counted, recording, when_warm};

/// A frame of 4:2:2 at 10 bits is cut into packets, and put together again.
pub fn cdi_frames() -> u64 {
    let (frame, mut packets) = (vec![7; 1920 * 1080 * 5 / 2], Vec::new());
    let mut cutter = Cutter::new(Layout::V2, Default::default());
    let mut reassembler = Reassembler::new(Layout::V2, Default::default());
    when_warm(2, || {
        cutter.start(Metadata::default(), frame.len()).unwrap();
        while let Some((header, range)) = cutter.next_packet() {
            // The bytes of a packet are all alike, so only its header need be written.
            packets.resize(packets.len().max(header.len() + range.len()), 7);
            packets[..header.len()].copy_from_slice(header);
            reassembler.push(&packets[..header.len() + range.len()]).unwrap();
        }
        let payload::Step::Event(payload::Event::Payload { payload, .. }) =
            reassembler.poll(Time(0))
        else {
            panic!("the frame is not whole")
        };
        assert_eq!(payload.data.len(), frame.len());
        reassembler.recycle(payload.data);
    })
}

/// A real stream is framed and decoded, and its timeline records are joined into inferences.
pub fn armnn_records() -> u64 {
    let stream = recording("armnn/busy-30-layers-1.device.bin.gz");
    let (mut host, mut timeline) =
        (Host::new(Default::default()), Timeline::new(1, Default::default()));
    let (mut input, mut inferences) = (&stream[..], 0);
    counted(&mut || {
        loop {
            match host.poll(Time(0)) {
                host::Step::Event(host::Event::Timeline { packet, .. }) => {
                    inferences += timeline.push(packet.records()).count();
                }
                host::Step::Event(_) => {}
                host::Step::Write => host.write_done(host.write_buf().len()),
                host::Step::Wait(_) => {
                    let len = input.read(host.read_buf().unwrap()).unwrap();
                    host.read_done(len);
                }
                host::Step::Close(result) => break result.unwrap(),
            }
        }
    });
    assert_eq!(inferences, 41);
    timeline.stats().records
}

/// A real job with tiny messages, from the bytes of its file to its events.
pub fn captured_packets() -> u64 {
    let file = recording("capture/v41-comms.pcap.gz");
    let mut capture = Capture::new(&file[..], Default::default()).unwrap();
    counted(&mut || while capture.read(|event| _ = black_box(event)).unwrap() {});
    assert!(capture.flaws().is_empty() && capture.stats().observer.messages > 0);
    capture.stats().packets
}

/// The client's side of listing Xe Link ports. The emulator that answers is not counted.
pub fn netlink_requests() -> u64 {
    let mut emulator = Emulator::new(Topology::mesh(2), Default::default());
    let (mut client, mut answers) = (Client::new(Default::default()), VecDeque::<Vec<u8>>::new());
    let (mut requests, mut step) = (0, client::Step::Write);
    for _ in 0..20 {
        let job = client.submit(Call::list_ports(None));
        loop {
            counted(&mut || step = client.poll(Time(0)));
            match std::mem::replace(&mut step, client::Step::Write) {
                client::Step::Event(end) => {
                    job.result(end).unwrap();
                    break;
                }
                client::Step::Write => {
                    let len = client.write_buf().len();
                    requests += Messages::new(client.write_buf()).count() as u64;
                    emulator.read_buf().unwrap()[..len].copy_from_slice(client.write_buf());
                    emulator.read_done(len, 100);
                    take_answers(&mut emulator, &mut answers);
                    counted(&mut || client.write_done(len));
                }
                client::Step::Wait(_) => {
                    let answer = answers.pop_front().unwrap();
                    client.read_buf().unwrap()[..answer.len()].copy_from_slice(&answer);
                    counted(&mut || client.read_done(answer.len()));
                }
            }
        }
    }
    requests
}

fn take_answers(emulator: &mut Emulator, answers: &mut VecDeque<Vec<u8>>) {
    loop {
        match emulator.poll(Time(0)) {
            device::Step::Event(_) => {}
            device::Step::Write => {
                answers.push_back(emulator.write_buf().to_vec());
                emulator.write_done(emulator.write_buf().len());
            }
            device::Step::Wait(_) => return,
        }
    }
}
