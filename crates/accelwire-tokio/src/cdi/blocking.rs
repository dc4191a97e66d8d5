//! The calls that the blocking roles have in common, so that one handle serves every fabric.

use std::fmt::Debug;
use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::time::Duration;

use accelwire_core::cdi::endpoint::{Event, PeerStats, SendId, Stats};
use accelwire_core::cdi::media::Format;
use accelwire_core::cdi::probe::State;
use accelwire_core::cdi::stream::StreamId;
use accelwire_core::cdi::wire::Metadata;
use bytes::Bytes;

use super::Error;

/// Declares a trait, and implements it for each fabric's type of that name by the inherent methods.
macro_rules! role {
    ($role:ident { $(fn $method:ident($this:ty $(, $arg:ident: $kind:ty)*) $(-> $output:ty)?;)* }) => {
        pub(super) trait $role: AsRawFd + Debug + Send {
            $(fn $method(self: $this $(, $arg: $kind)*) $(-> $output)?;)*
        }

        impl $role for accelwire_socket::cdi::$role {
            $(fn $method(self: $this $(, $arg: $kind)*) $(-> $output)? { self.$method($($arg),*) })*
        }
    };
}

role!(Transmitter {
    fn next_event(&mut Self, timeout: Option<Duration>) -> Result<Option<Event>, Error>;
    fn set_format(&mut Self, stream: StreamId, format: &Format) -> Result<(), Error>;
    fn send(&mut Self, metadata: Metadata, buf: Vec<u8>) -> Result<SendId, Error>;
    fn send_shared(&mut Self, metadata: Metadata, buf: Bytes) -> Result<SendId, Error>;
    fn flush(&mut Self, timeout: Option<Duration>) -> Result<(), Error>;
    fn start_close(&mut Self);
    fn close(&mut Self) -> Result<(), Error>;
    fn abort(&mut Self);
    fn is_closed(&Self) -> bool;
    fn pending(&Self) -> usize;
    fn has_room(&Self) -> bool;
    fn state(&Self) -> State;
    fn local_addr(&Self) -> SocketAddrV4;
    fn stats(&Self) -> Stats;
    fn peer_stats(&Self) -> PeerStats;
    fn restart_latencies(&mut Self);
});

role!(Receiver {
    fn next_event(&mut Self, timeout: Option<Duration>) -> Result<Option<Event>, Error>;
    fn recycle(&mut Self, peer: SocketAddrV4, buf: Vec<u8>);
    fn supply(&mut Self, buf: Vec<u8>);
    fn set_paused(&mut Self, paused: bool);
    fn start_close(&mut Self, linger: Option<Duration>);
    fn close(&mut Self, linger: Option<Duration>) -> Result<(), Error>;
    fn abort(&mut Self);
    fn is_closed(&Self) -> bool;
    fn local_addr(&Self) -> SocketAddrV4;
    fn stats(&Self) -> Stats;
    fn peer_stats(&Self, peer: SocketAddrV4) -> Option<PeerStats>;
    fn restart_latencies(&mut Self);
});
