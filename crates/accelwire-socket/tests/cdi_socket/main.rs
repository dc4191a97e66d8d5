//! The CDI adapter over loopback.

mod buffers;
mod connected;
mod contract;
mod model;
mod plain;
mod progress;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

const ANY_PORT: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);
const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));
const NO_WAIT: Option<Duration> = Some(Duration::ZERO);
