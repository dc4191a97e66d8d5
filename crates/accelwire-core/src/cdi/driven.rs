//! [`Driven`] for every CDI machine. Each method forwards to the machine's own.

use core::net::SocketAddrV4;

use super::endpoint::{Channel, Source};
use super::{connection, endpoint, probe, udp};
use crate::support::check_offered;
use crate::{Driven, Failure, Operation, Time};

/// For a machine whose only socket is the control channel's.
macro_rules! on_control_socket {
    ($($machine:ty => $step:ty),*) => {$(
        impl Driven for $machine {
            type Step = $step;
            type Channel = ();
            type Source = SocketAddrV4;

            fn poll(&mut self, now: Time) -> $step {
                self.poll(now)
            }
            fn resume(&mut self, now: Time) {
                self.resume(now);
            }
            fn read_buf(&mut self, (): ()) -> Option<&mut [u8]> {
                self.read_buf()
            }
            #[track_caller]
            fn read_done(&mut self, from: SocketAddrV4, n: usize) {
                self.read_done(n, from);
            }
            fn write_buf(&self, (): ()) -> &[u8] {
                self.write_buf()
            }
            fn write_to(&self) -> Option<SocketAddrV4> {
                self.write_to()
            }
            #[track_caller]
            fn write_done(&mut self, (): (), n: usize) {
                self.write_done(n);
            }
            /// A datagram that cannot be sent counts as lost, and the next may be written.
            fn failed(&mut self, (): (), failure: Failure) {
                if failure.operation == Operation::Write {
                    self.write_done(0);
                }
            }
        }
    )*};
}

on_control_socket!(
    probe::Transmitter => probe::Step,
    probe::Receiver => probe::Step,
    connection::Transmitter => connection::Step,
    connection::Receiver => connection::Step
);

macro_rules! endpoint_methods {
    () => {
        type Step = endpoint::Step;
        type Channel = Channel;
        type Source = Source;

        fn poll(&mut self, now: Time) -> endpoint::Step {
            self.poll(now)
        }
        fn resume(&mut self, now: Time) {
            self.resume(now);
        }
        fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
            self.read_buf(channel)
        }
        #[track_caller]
        fn read_done(&mut self, source: Source, n: usize) {
            self.read_done(source, n);
        }
        fn write_buf(&self, channel: Channel) -> &[u8] {
            self.write_buf(channel)
        }
        fn write_to(&self) -> Option<SocketAddrV4> {
            self.write_to()
        }
        #[track_caller]
        fn write_done(&mut self, channel: Channel, n: usize) {
            self.write_done(channel, n);
        }
        fn failed(&mut self, channel: Channel, failure: Failure) {
            self.failed(channel, failure);
        }
    };
}

impl Driven for endpoint::Transmitter {
    endpoint_methods!();

    fn write_bufs<'a>(&'a self, channel: Channel, bufs: &mut [&'a [u8]]) -> usize {
        self.write_bufs(channel, bufs)
    }
}

impl Driven for endpoint::Receiver {
    endpoint_methods!();
}

impl Driven for udp::Transmitter {
    type Step = udp::TransmitStep;
    type Channel = ();
    type Source = SocketAddrV4;

    fn poll(&mut self, now: Time) -> udp::TransmitStep {
        self.poll(now)
    }
    /// No timer waits on a peer.
    fn resume(&mut self, _: Time) {}
    fn read_buf(&mut self, (): ()) -> Option<&mut [u8]> {
        None
    }
    #[track_caller]
    fn read_done(&mut self, _: SocketAddrV4, n: usize) {
        check_offered("read_done", n, 0);
    }
    fn write_buf(&self, (): ()) -> &[u8] {
        self.write_buf()
    }
    fn write_to(&self) -> Option<SocketAddrV4> {
        self.write_to()
    }
    #[track_caller]
    fn write_done(&mut self, (): (), n: usize) {
        self.write_done(n);
    }
    fn failed(&mut self, (): (), failure: Failure) {
        self.write_failed(failure);
    }
}

impl Driven for udp::Receiver {
    type Step = udp::Step;
    type Channel = ();
    type Source = SocketAddrV4;

    fn poll(&mut self, now: Time) -> udp::Step {
        self.poll(now)
    }
    fn resume(&mut self, now: Time) {
        self.resume(now);
    }
    fn read_buf(&mut self, (): ()) -> Option<&mut [u8]> {
        self.read_buf()
    }
    #[track_caller]
    fn read_done(&mut self, from: SocketAddrV4, n: usize) {
        self.read_done(n, from);
    }
    fn write_buf(&self, (): ()) -> &[u8] {
        &[]
    }
    #[track_caller]
    fn write_done(&mut self, (): (), n: usize) {
        check_offered("write_done", n, 0);
    }
    /// A datagram that cannot be read is a lost one.
    fn failed(&mut self, (): (), _: Failure) {}
}
