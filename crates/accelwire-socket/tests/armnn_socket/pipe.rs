//! What `BasePipeServer` does, without its defects.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use accelwire_core::armnn::wire::{ByteOrder, Kind, Message, Metadata, Packet};
use accelwire_core::armnn::{framing, handshake};
use accelwire_os::{Clock, Watch};
use accelwire_socket::armnn::{Error, Pipe};
use accelwire_testkit::armnn::{device_stream, packets, stream_of};
use accelwire_testkit::split;

use crate::{AT_ONCE, Shared, TIMEOUT};

const ACKNOWLEDGE: Packet<'_> = Packet { kind: Kind::ACKNOWLEDGE, body: &[] };

fn pair() -> (UnixStream, Pipe) {
    let (device, host) = UnixStream::pair().unwrap();
    (device, Pipe::new(host, Default::default()))
}

fn introduced() -> (UnixStream, Pipe) {
    let (mut device, pipe) = pair();
    device.write_all(&stream_of(&[Message::Metadata(Metadata::default())])).unwrap();
    (device, pipe)
}

#[test]
fn short_reads_over_tcp_lose_nothing_even_if_the_peer_then_closes() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut device = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut pipe = Pipe::new(listener.accept().unwrap().0, Default::default());
    let stream = &device_stream("basic");
    thread::scope(|scope| {
        scope.spawn(move || {
            device.set_nodelay(true).unwrap();
            split(stream, 7, 1).for_each(|piece| device.write_all(piece).unwrap());
        });
        assert_eq!(pipe.wait_for_metadata(TIMEOUT).unwrap().process_name, "tiny_device");
        for packet in packets(stream, ByteOrder::Little).skip(1) {
            assert_eq!(pipe.wait_for_packet(TIMEOUT).unwrap(), Some(packet));
        }
    });
    assert_eq!(pipe.wait_for_packet(TIMEOUT).unwrap(), None);
    assert_eq!(pipe.stats().bytes, stream.len() as u64);
    assert!(!pipe.into_parts().1.has_packet());
}

#[test]
fn a_lone_empty_packet_ends_an_endless_wait() {
    let (mut device, mut pipe) = introduced();
    assert!(matches!(pipe.wait_for_packet(Some(Duration::from_millis(5))), Err(Error::TimedOut)));
    thread::scope(|scope| {
        scope.spawn(|| device.write_all(&stream_of(&[Message::Acknowledge])).unwrap());
        assert_eq!(pipe.wait_for_packet(Some(Duration::MAX)).unwrap(), Some(ACKNOWLEDGE));
    });
}

#[test]
fn non_blocking_calls_return_at_once_and_keep_half_a_packet() {
    let (mut device, mut pipe) = introduced();
    let bytes = stream_of(&[Message::Timeline(vec![1, 2, 3])]);
    pipe.set_nonblocking(true);
    device.write_all(&bytes[..9]).unwrap();
    assert!(matches!(pipe.wait_for_packet(None), Err(Error::TimedOut)));
    device.write_all(&bytes[9..]).unwrap();
    assert_eq!(pipe.wait_for_packet(None).unwrap().unwrap().body, [1, 2, 3]);
}

#[test]
fn bad_streams_are_typed_errors() {
    let (mut stranger, mut pipe) = pair();
    stranger.write_all(b"GET / HTTP/1.1\r\n").unwrap();
    let refused = pipe.wait_for_metadata(TIMEOUT);
    assert!(matches!(refused, Err(Error::Handshake { source: handshake::Error::BadMagic, .. })));

    let fault = |bytes: &[u8]| {
        let (mut device, mut pipe) = introduced();
        device.write_all(bytes).unwrap();
        drop(device);
        match pipe.wait_for_packet(TIMEOUT) {
            Err(Error::Framing { source, .. }) => source,
            other => panic!("{other:?}"),
        }
    };
    assert!(matches!(fault(&[0xff; 8]), framing::Error::TooLong { .. }));
    assert!(matches!(fault(&[0; 5]), framing::Error::Cut { .. }));
}

#[test]
fn sending_uses_the_devices_order_and_survives_short_writes() {
    let (mut device, mut pipe) = pair();
    device.write_all(&device_stream("backend-counters-be")).unwrap();
    let large = Packet { kind: Kind::SELECTION, body: &vec![7; 3 << 20] };
    pipe.send_packet(large, AT_ONCE).unwrap();
    // A send that timed out has queued nothing, so its retry below is no repeat.
    assert!(matches!(pipe.send_packet(ACKNOWLEDGE, AT_ONCE), Err(Error::TimedOut)));
    let reader = thread::spawn(move || {
        let mut received = vec![0; 16 + (3 << 20)];
        device.read_exact(&mut received).unwrap();
        received
    });
    pipe.send_packet(ACKNOWLEDGE, TIMEOUT).unwrap();
    assert!(packets(&reader.join().unwrap(), ByteOrder::Big).eq([large, ACKNOWLEDGE]));
    assert!(matches!(pipe.send_packet(ACKNOWLEDGE, TIMEOUT), Err(Error::Closed)));
    assert_eq!(pipe.wait_for_packet(TIMEOUT).unwrap().unwrap().kind, Kind::DIRECTORY);
}

#[test]
fn closing_silences_the_device_and_waits_for_it() {
    let (mut device, mut pipe) = introduced();
    pipe.wait_for_metadata(TIMEOUT).unwrap();
    assert!(matches!(pipe.close(AT_ONCE), Err(Error::TimedOut)));
    let mut commands = [0; 16];
    device.read_exact(&mut commands).unwrap();
    assert_eq!(commands[..], stream_of(&[Message::DeactivateTimeline, Message::Selection(None)]));
    let flood = thread::spawn(move || device.write_all(&vec![0xee; 1 << 20]));
    pipe.close(TIMEOUT).unwrap();
    flood.join().unwrap().unwrap();
    assert!(matches!(pipe.wait_for_metadata(AT_ONCE), Err(Error::Closed)));
}

#[test]
fn the_echo_shows_each_packet_in_each_direction() {
    let ((mut device, mut pipe), echo) = (introduced(), Shared::default());
    pipe.echo_to(echo.clone());
    pipe.send_packet(ACKNOWLEDGE, TIMEOUT).unwrap();
    device.write_all(&stream_of(&[Message::Timeline((1..=11).collect())])).unwrap();
    device.write_all(&[0xab]).unwrap();
    drop(device);
    pipe.close(TIMEOUT).unwrap();
    let echo = String::from_utf8(echo.bytes()).unwrap();
    assert!(
        echo.starts_with("RX Header 8 bytes:\n0x00 0x00 0x00 0x00 0x98 0x00 0x00 0x00\nRX Data")
    );
    assert_eq!(
        &echo[echo.find("TX").unwrap()..],
        "TX Header 8 bytes:\n0x00 0x00 0x01 0x00 0x00 0x00 0x00 0x00\n\
         RX Header 8 bytes:\n0x00 0x00 0x01 0x04 0x0b 0x00 0x00 0x00\n\
         RX Data 11 bytes:\n0x01 0x02 0x03 0x04 0x05 0x06 0x07 0x08 0x09 0x0a\n0x0b\n\
         RX Cut 1 bytes:\n0xab\n"
    );
}

#[test]
fn the_rest_of_a_packet_is_written_by_the_drop_or_missed_by_close() {
    let large = Packet { kind: Kind::SELECTION, body: &vec![7; 3 << 20] };
    let (mut device, mut pipe) = introduced();
    pipe.send_packet(large, AT_ONCE).unwrap();
    let reader = thread::spawn(move || device.read_exact(&mut vec![0; 8 + (3 << 20)]));
    drop(pipe);
    reader.join().unwrap().unwrap();

    let (device, mut pipe) = introduced();
    pipe.send_packet(large, AT_ONCE).unwrap();
    drop(device);
    assert!(matches!(pipe.close(TIMEOUT), Err(Error::Closed)));
}

#[test]
fn the_socket_signals_a_packet_that_came_with_the_metadata() {
    let (mut device, mut pipe) = introduced();
    device.write_all(&stream_of(&[Message::Acknowledge])).unwrap();
    pipe.send_packet(ACKNOWLEDGE, TIMEOUT).unwrap();
    let (mut watch, clock) = ([Watch::new(pipe.as_fd(), true, false)], Clock::new());
    assert_eq!(accelwire_os::poll(&mut watch, &clock, clock.after(AT_ONCE)).unwrap(), 1);
}
