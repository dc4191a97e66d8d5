//! What the ranks of a job publish through their launcher: the "modex". It is in host byte order.
//!
//! ```
//! use accelwire_core::ompi::wire::ByteOrder;
//! use accelwire_core::ompi::wire::modex::{Address, Release};
//!
//! let (release, job) = Release::of_namespace("2382823425").expect("Open MPI started the job");
//! assert_eq!((release, job), (Release::V4_1, 0x8e07_0001));
//!
//! let address = Address { socket: "127.0.0.1:20000".parse()?, interface: 1, prefix_len: 0, bandwidth: 0 };
//! let mut value = Vec::new();
//! address.encode(release, ByteOrder::NATIVE, &mut value);
//! assert_eq!(Address::decode_all(&value, release, ByteOrder::NATIVE), Ok(vec![address]));
//! # Ok::<(), core::net::AddrParseError>(())
//! ```

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};

use super::fields::{Fields, Writer};
use super::{ByteOrder, Error};

/// Under this key a rank names its messaging layer, which the others compare with their own.
pub const PML_KEY: &str = "pml.base.2.0";

/// What we publish there.
pub const OUR_PML: &[u8] = b"ob1\0";

/// The series of Open MPI that started a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Release {
    /// 4.1.
    V4_1,
    /// 5.0.
    V5_0,
}

/// One address on which a rank listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Address {
    /// The IP address and the port.
    pub socket: SocketAddr,
    /// The kernel's index of the interface. 4.1 keeps 16 bits of it.
    pub interface: u32,
    /// The length of the network's prefix. 4.1 has none, and gives 0.
    pub prefix_len: u32,
    /// In Mbit/s, to rank interfaces by. 4.1 has none, and gives 0.
    pub bandwidth: u32,
}

impl Release {
    /// The release, and the job number for hellos, that a PMIx namespace of `mpirun` stands for.
    pub fn of_namespace(namespace: &str) -> Option<(Self, u32)> {
        let Some((launcher, job)) = namespace.rsplit_once('@') else {
            return Some((Self::V4_1, namespace.parse().ok()?));
        };
        Some((Self::V5_0, job_family(launcher) | job.parse::<u32>().ok()? & 0xffff))
    }

    /// The job number for hellos, in a namespace that [is Slurm's](is_slurm).
    pub fn job_under_slurm(self, namespace: &str) -> u32 {
        match self {
            Self::V4_1 => one_at_a_time(namespace) & !0x8000,
            Self::V5_0 => job_family(namespace),
        }
    }

    /// The key under which a component publishes, such as `btl.tcp.4.1` for `btl.tcp`.
    pub fn key(self, component: &str) -> String {
        match self {
            Self::V4_1 => format!("{component}.4.1"),
            Self::V5_0 => format!("{component}.5.0"),
        }
    }

    /// The length of an address record, and the offsets of its port and its family.
    fn record(self) -> (usize, usize, usize) {
        match self {
            Self::V4_1 => (24, 16, 22),
            Self::V5_0 => (32, 28, 30),
        }
    }
}

impl Address {
    /// Reads all that one rank published: a record for each interface and link.
    pub fn decode_all(
        bytes: &[u8],
        release: Release,
        order: ByteOrder,
    ) -> Result<Vec<Self>, Error> {
        let (len, port_at, family_at) = release.record();
        let decode = |record: &[u8]| {
            let f = Fields(record, order);
            let ip = match record.get(family_at).filter(|_| record.len() == len) {
                Some(0) => IpAddr::from(f.bytes::<4>(0)),
                Some(1) => IpAddr::from(f.bytes::<16>(0)),
                _ => return Err(Error::BadAddress),
            };
            let (interface, prefix_len, bandwidth) = match release {
                Release::V4_1 => (f.u16(18).into(), 0, 0),
                Release::V5_0 => (f.u32(16), f.u32(20), f.u32(24)),
            };
            let socket = SocketAddr::new(ip, u16::from_be_bytes(f.bytes(port_at)));
            Ok(Self { socket, interface, prefix_len, bandwidth })
        };
        bytes.chunks(len).map(decode).collect()
    }

    /// Appends its record to `out`.
    pub fn encode(&self, release: Release, order: ByteOrder, out: &mut Vec<u8>) {
        let (len, port_at, family_at) = release.record();
        let mut f = Writer::append(out, len, order);
        match self.socket.ip() {
            IpAddr::V4(ip) => f.bytes(0, &ip.octets()),
            IpAddr::V6(ip) => f.bytes(0, &ip.octets()).bytes(family_at, &[1]),
        };
        f.bytes(port_at, &self.socket.port().to_be_bytes());
        match release {
            Release::V4_1 => f.u16(18, self.interface as u16),
            Release::V5_0 => {
                f.u32(16, self.interface).u32(20, self.prefix_len).u32(24, self.bandwidth)
            }
        };
    }
}

/// Whether a PMIx namespace is one of `srun --mpi=pmix`. It is the same for both series.
pub fn is_slurm(namespace: &str) -> bool {
    namespace.starts_with("slurm.pmix.")
}

/// The upper half of a job number in 5.0.
fn job_family(name: &str) -> u32 {
    let hash = one_at_a_time(name);
    (hash ^ hash >> 16) << 16
}

/// Bob Jenkins's hash.
fn one_at_a_time(text: &str) -> u32 {
    let mut hash = 0_u32;
    for byte in text.bytes() {
        hash = hash.wrapping_add(byte.into());
        hash = hash.wrapping_add(hash << 10);
        hash ^= hash >> 6;
    }
    hash = hash.wrapping_add(hash << 3);
    hash ^= hash >> 11;
    hash.wrapping_add(hash << 15)
}
