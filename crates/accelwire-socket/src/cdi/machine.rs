//! What the driver needs of either role's endpoint.

use std::net::{Ipv4Addr, SocketAddrV4};

use accelwire_core::Time;
use accelwire_core::cdi::endpoint::{Channel, Receiver, Source, Step, Transmitter};
use accelwire_core::cdi::probe::Link;

pub(super) trait Machine {
    fn poll(&mut self, now: Time) -> Step;
    fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]>;
    fn read_done(&mut self, source: Source, n: usize);
    fn write_buf(&self, channel: Channel) -> &[u8];
    fn write_to(&self) -> Option<SocketAddrV4>;
    fn write_done(&mut self, channel: Channel, n: usize);
    fn link_lost(&mut self, link: Link);
    fn close(&mut self);

    /// A transmitter has no listeners.
    fn listening(&mut self, _: Link, _: SocketAddrV4) {}
    fn accept(&mut self, _: Link, _: Ipv4Addr) -> bool {
        false
    }
}

/// Forwards to the inherent methods of the same names.
macro_rules! common_methods {
    () => {
        fn poll(&mut self, now: Time) -> Step {
            self.poll(now)
        }
        fn read_buf(&mut self, channel: Channel) -> Option<&mut [u8]> {
            self.read_buf(channel)
        }
        fn read_done(&mut self, source: Source, n: usize) {
            self.read_done(source, n);
        }
        fn write_buf(&self, channel: Channel) -> &[u8] {
            self.write_buf(channel)
        }
        fn write_to(&self) -> Option<SocketAddrV4> {
            self.write_to()
        }
        fn write_done(&mut self, channel: Channel, n: usize) {
            self.write_done(channel, n);
        }
        fn link_lost(&mut self, link: Link) {
            self.link_lost(link);
        }
        fn close(&mut self) {
            self.close();
        }
    };
}

impl Machine for Transmitter {
    common_methods!();
}

impl Machine for Receiver {
    common_methods!();

    fn listening(&mut self, link: Link, address: SocketAddrV4) {
        self.listening(link, address);
    }

    fn accept(&mut self, link: Link, from: Ipv4Addr) -> bool {
        self.accept(link, from)
    }
}
