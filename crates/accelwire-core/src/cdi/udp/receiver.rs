//! Bare datagrams as a receiver's fabric.

use alloc::vec;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};

use super::{Config, Receiver, Step};
use crate::cdi::probe::Link;
use crate::cdi::transport::{self, Fabric, Incoming, Sealed};
use crate::support::{check_offered, forward};
use crate::{Driven, Failure, Time};

/// Any UDP datagram fits, so none is ever cut short.
const READ_SIZE: usize = 1 << 16;

/// The fabric of a [`Receiver`].
#[derive(derive_more::Debug)]
pub struct Listening {
    #[debug(skip)]
    input: Vec<u8>,
    arrived: Option<(usize, SocketAddrV4)>,
    /// It names the link of a sender that is new.
    datagram_count: u64,
}

impl Receiver {
    /// A receiver that has heard nobody.
    pub fn new(config: Config) -> Self {
        let mut all = transport::Config { payload: config.payload, ..Default::default() };
        (all.probe.max_peers, all.probe.allowed) = (config.max_peers, config.allowed);
        all.probe.silence_timeout = config.silence_timeout;
        let end = Incoming::new(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0), all, None);
        Self {
            end,
            fabric: Listening { input: vec![0; READ_SIZE], arrived: None, datagram_count: 0 },
        }
    }

    /// Room for one datagram, or `None` until `poll` has taken the last one.
    pub fn read_buf(&mut self) -> Option<&mut [u8]> {
        self.fabric.arrived.is_none().then_some(&mut self.fabric.input)
    }

    /// A datagram of `n` bytes was read from `from`. A paused receiver drops it.
    #[track_caller]
    pub fn read_done(&mut self, n: usize, from: SocketAddrV4) {
        check_offered("read_done", n, self.read_buf().map_or(0, |room| room.len()));
        self.fabric.arrived = Some((n, from));
    }
}

impl Fabric<Incoming> for Listening {
    type Step = Step;

    fn serve(&mut self, _: &mut Incoming, step: transport::Step, _: Time) -> Option<Step> {
        match step {
            transport::Step::Event(event) => Some(Step::Event(event)),
            transport::Step::Wait(deadline) => Some(Step::Wait(deadline)),
            _ => None,
        }
    }

    fn transfer(&mut self, end: &mut Incoming, now: Time) {
        let Some((n, from)) = self.arrived.take().filter(|_| !end.is_closed()) else { return };
        self.datagram_count += 1;
        let taken = end.receive_plain(from, Link(self.datagram_count), &self.input[..n], now);
        taken.unwrap_or_else(|error| end.reports.dropped_packet(from, error));
    }
}

impl Driven for Receiver {
    type Step = Step;
    type Channel = ();
    type Source = SocketAddrV4;

    forward!(one_socket: poll, resume, read_buf, read_done_from);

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
