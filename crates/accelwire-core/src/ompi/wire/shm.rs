//! What a rank publishes about its segment of shared memory: `vader` in 4.1, and `sm` in 5.0.
//!
//! It is in host byte order. Open MPI ignores what follows the path, and there our ranks show
//! themselves to each other.
//!
//! ```
//! use accelwire_core::ompi::wire::modex::Release;
//! use accelwire_core::ompi::wire::shm::Key;
//!
//! let path = b"/dev/shm/segment".to_vec();
//! let key = Key { user_namespace: 1, pid: 77, len: 4 << 20, path, extension: None };
//! let [(name, value), ..] = &key.encode(Release::V4_1)[..] else { unreachable!() };
//! assert_eq!((*name, Key::decode(value)), ("btl.vader.4.1", Some(key)));
//! ```

use alloc::vec::Vec;

use super::ByteOrder;
use super::fields::{Fields, Writer};
use super::modex::Release;

const PATH_AT: usize = 48;

/// Its last byte is the version of what our ranks add to the protocol. To a rank of another
/// version, we are a real one.
const MAGIC: &[u8; 16] = b"accelwire-shm\0\0\x01";
const EXTENSION_LEN: usize = 40;

/// Where a rank's segment is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Key {
    /// The inode of `/proc/self/ns/user`. If one rank's differs, the real ranks stop using CMA.
    pub user_namespace: u64,
    /// The process.
    pub pid: u32,
    /// The size of the file.
    pub len: u64,
    /// The file, without a NUL.
    pub path: Vec<u8>,
    /// Only our ranks have it.
    pub extension: Option<Extension>,
}

/// What our ranks tell each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Extension {
    /// A random number, which names the rank's doorbell.
    pub token: u64,
    /// Where its process keeps that number. Finding it there shows that a direct copy works.
    pub token_address: u64,
    /// The inode of `/proc/self/ns/net`, outside which the doorbell cannot be rung.
    pub network_namespace: u64,
}

impl Key {
    /// The name under which it is published.
    pub fn name(release: Release) -> &'static str {
        match release {
            Release::V4_1 => "btl.vader.4.1",
            Release::V5_0 => "btl.sm.5.0",
        }
    }

    /// `None` if it names no file, as when its rank uses XPMEM.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (head, rest) = bytes.split_at_checked(PATH_AT)?;
        let (path, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let ours = rest[1..].get(..EXTENSION_LEN).filter(|rest| rest.starts_with(MAGIC));
        let extension = ours.map(|rest| Fields(rest, ByteOrder::NATIVE)).map(|f| Extension {
            token: f.u64(16),
            token_address: f.u64(24),
            network_namespace: f.u64(32),
        });
        let (f, path) = (Fields(head, ByteOrder::NATIVE), path.to_vec());
        Some(Self { user_namespace: f.u64(0), pid: f.u32(16), len: f.u64(32), path, extension })
    }

    /// Each name and value to publish. 5.0 has a second, without which its ranks lose CMA.
    pub fn encode(&self, release: Release) -> Vec<(&'static str, Vec<u8>)> {
        let (mut value, path_len) = (Vec::new(), self.path.len() + 1);
        Writer::append(&mut value, PATH_AT + path_len, ByteOrder::NATIVE)
            .u64(0, self.user_namespace)
            .u32(8, 32 + path_len as u32)
            .u32(16, self.pid)
            .bytes(20, &[1])
            .u64(32, self.len)
            .bytes(PATH_AT, &self.path);
        if let Some(ours) = self.extension {
            Writer::append(&mut value, EXTENSION_LEN, ByteOrder::NATIVE)
                .bytes(0, MAGIC)
                .u64(16, ours.token)
                .u64(24, ours.token_address)
                .u64(32, ours.network_namespace);
        }
        let mut keys = alloc::vec![(Self::name(release), value)];
        if release == Release::V5_0 {
            let mut cma = Vec::new();
            Writer::append(&mut cma, 16, ByteOrder::NATIVE)
                .u32(0, self.pid)
                .u64(8, self.user_namespace);
            keys.push(("smsc.cma.5.0", cma));
        }
        keys
    }
}
