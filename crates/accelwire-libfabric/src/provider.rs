//! Picks a libfabric provider, and works out how to open its endpoints.

use std::ffi::CString;
use std::net::SocketAddrV4;
use std::time::Duration;

use accelwire_core::cdi::transport::{Confirmation, MessageSize};
use accelwire_core::cdi::wire::Version;

use crate::ffi::{CallError, Endpoint, EndpointOptions, Hints, Library, Limits};

/// What the SDK keeps free of the MTU on EFA where libfabric asks for no prefix.
const EFA_HEADER_BYTES: usize = 64;

/// A receive buffer is this much longer than the longest message, because `udp;ofi_rxd` cuts a
/// longer one short without an error, and only its length shows that.
const OVERFLOW_BYTES: usize = 8;

/// A `sockets` receiver only peeks at a frame's header until all of it is there. If its first bytes
/// end a large merged TCP segment, that segment keeps the window shut and the rest never comes. This
/// is seven whole messages, and with their framing is under 64 KiB.
const SOCKETS_WINDOW_BYTES: usize = 63_000;

/// A libfabric provider that this host has, and settings for its endpoints.
///
/// Nothing on the wire names the provider, so both ends have to be given the same one.
#[derive(Clone, Debug)]
pub struct Provider {
    /// How many messages a transmitter keeps open at once, up to what the provider allows. Default
    /// 128, and on `efa` the SDK's 50.
    pub send_window: usize,
    /// How many bytes those messages may have together. There is no limit by default, except on
    /// `sockets`: its receiver can hang for good with more than 64 KiB on the way, so there it is
    /// 63000.
    pub send_window_bytes: usize,
    /// How many buffers a receiver posts for each transmitter, up to what the provider allows.
    /// Default 255, on `sockets` 16, and on `efa` the SDK's 10000.
    pub receive_buffers: usize,
    /// For how long after a message to keep the processor and ask for more, before sleeping. Default
    /// 250 µs. [`Duration::MAX`] never sleeps while there is a connection, as the SDK does.
    pub spin: Duration,
    name: CString,
    library: &'static Library,
}

/// Why a provider cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// `libfabric.so.1` is missing, or is not libfabric.
    #[error(
        "cannot load libfabric ({cause}); install it (`apt install libfabric1`, `dnf install libfabric`), or add its folder to LD_LIBRARY_PATH"
    )]
    #[non_exhaustive]
    Library {
        /// What the loader said.
        cause: String,
    },
    /// The library is older than 1.9.
    #[error("libfabric {major}.{minor} is too old; install 1.9 or later")]
    #[non_exhaustive]
    TooOld {
        /// Its major version.
        major: u32,
        /// Its minor version.
        minor: u32,
    },
    /// The library lacks the provider, the host lacks its hardware, or it has no reliable messages
    /// over IPv4.
    #[error(
        "libfabric has no provider {name:?} that can carry CDI on this host; {}",
        advice(name, available)
    )]
    #[non_exhaustive]
    Provider {
        /// What was asked for.
        name: String,
        /// The providers that would do.
        available: Vec<String>,
    },
}

fn advice(name: &str, available: &[String]) -> String {
    let install = if name.eq_ignore_ascii_case("efa") {
        "attach an Elastic Fabric Adapter and install libfabric with AWS's EFA installer"
    } else {
        "install a libfabric that was built with it"
    };
    match available {
        [] => format!("{install}, and check FI_PROVIDER"),
        _ => format!("{install}, or use one of: {}", available.join(", ")),
    }
}

/// Which way an endpoint's messages go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Send,
    Receive,
}

impl Provider {
    /// Loads `libfabric.so.1`, if this process has not yet, and finds a provider in it, such as
    /// `sockets`, `tcp;ofi_rxm` or `udp;ofi_rxd`.
    ///
    /// `efa` is written from the SDK's source and libfabric's manual, and **has never met a card**.
    ///
    /// Loading can take some tenths of a second. The process keeps its signal handlers.
    #[doc(alias = "CdiCoreNetworkAdapterInitialize")]
    pub fn load(name: &str) -> Result<Self, LoadError> {
        let library = Library::get().map_err(|cause| LoadError::Library { cause: cause.into() })?;
        let (major, minor) = library.version();
        if (major, minor) < (1, 9) {
            return Err(LoadError::TooOld { major, minor });
        }
        let (send_window, send_window_bytes, receive_buffers) = match &*name.to_ascii_lowercase() {
            "efa" => (50, usize::MAX, 10_000),
            // It takes in one message at each read, so a few buffers do, and those stay in the cache.
            "sockets" => (128, SOCKETS_WINDOW_BYTES, 16),
            _ => (128, usize::MAX, 255),
        };
        let spin = Duration::from_micros(250);
        // To libfabric, an empty name means any provider.
        (CString::new(name).ok().filter(|name| !name.is_empty()))
            .map(|name| Self {
                send_window,
                send_window_bytes,
                receive_buffers,
                spin,
                name,
                library,
            })
            .filter(|provider| library.find(provider.hints(Direction::Send, None)).is_ok())
            .ok_or_else(|| LoadError::Provider { name: name.into(), available: available(library) })
    }

    /// The name that it was loaded by.
    pub fn name(&self) -> &str {
        self.name.to_str().expect("it was made from a `str`")
    }

    /// `tcp` completes a send when it is in the sender's own socket, whatever is asked of it.
    pub(crate) fn confirmation(&self) -> Confirmation {
        let core = self.name().split(';').next().unwrap_or_default().to_ascii_lowercase();
        match &*core {
            "sockets" | "udp" | "ofi_rxd" | "efa" => Confirmation::OnRead,
            _ => Confirmation::OnWrite,
        }
    }

    pub(crate) fn is_efa(&self) -> bool {
        is_efa(self.name.as_bytes())
    }

    /// Opens an endpoint on `local`, and gives its number of slots and its message size.
    pub(crate) fn open(
        &self,
        direction: Direction,
        local: SocketAddrV4,
        max_message_bytes: usize,
    ) -> Result<(Endpoint, usize, MessageSize), CallError> {
        let efa = self.is_efa();
        let mut info = self.library.find(self.hints(direction, Some(local)))?;
        let limits = info.limits();
        let size = message_size(limits, efa.then_some(direction), max_message_bytes);
        if efa {
            let is_sender = direction == Direction::Send;
            info.relax(if is_sender { size.max_message_bytes } else { limits.max_message_bytes });
        }
        let slot_count = match direction {
            Direction::Send => self.send_window.min(limits.send_queue),
            Direction::Receive => self.receive_buffers.min(limits.receive_queue.saturating_sub(1)),
        };
        let options = EndpointOptions {
            slot_count: slot_count.max(1),
            buffer_bytes: size.max_message_bytes.saturating_add(OVERFLOW_BYTES),
            wait_fd: !efa,
            efa_retry: efa && direction == Direction::Send && self.library.version() > (1, 9),
        };
        Ok((Endpoint::open(self.library, info, options)?, options.slot_count, size))
    }

    /// The newest protocol that it can offer. Above 2.2 an SDK 3 picks its libfabric 1.15, which
    /// cannot talk to 1.9 on EFA.
    pub(crate) fn newest_version(&self) -> Version {
        let is_old = self.is_efa() && self.library.version() <= (1, 9);
        if is_old { Version::new(2, 2, 5) } else { Version::LATEST }
    }

    /// An EFA receiver takes no prefix, unlike the SDK's. With one, whether a completion's length
    /// counts it depends on the release, and the zero-copy receive that it allows aborts the
    /// process at an SDK's packet from 1.22 to 2.5. The prefix is never on the wire.
    fn hints(&self, direction: Direction, local: Option<SocketAddrV4>) -> Hints<'_> {
        let efa = self.is_efa();
        let prefix = efa && direction == Direction::Send && self.library.version() > (1, 9);
        Hints { provider: Some(&self.name), efa, prefix, local: local.filter(|_| !efa) }
    }
}

fn is_efa(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"efa")
}

fn available(library: &Library) -> Vec<String> {
    let found = library.find(Hints { provider: None, efa: false, prefix: false, local: None });
    found.map(|info| info.provider_names().into_iter().collect()).unwrap_or_default()
}

/// On EFA a message has to fit one packet. The software providers take any length, so there the
/// setting counts.
fn message_size(limits: Limits, efa: Option<Direction>, setting: usize) -> MessageSize {
    let Limits { prefix_bytes, mtu, .. } = limits;
    let wanted = match (efa.filter(|_| mtu > 0), prefix_bytes) {
        (None, _) => setting,
        (Some(Direction::Receive), _) => mtu,
        (_, 0) => mtu.saturating_sub(EFA_HEADER_BYTES),
        // The prefix is in the message too, so this pays for it twice. The SDK's buffers count on it.
        _ => mtu.saturating_sub(prefix_bytes),
    };
    MessageSize::new(wanted.min(limits.max_message_bytes), prefix_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_sizes_follow_the_provider_as_the_sdks_do() {
        let size = |efa, mtu, prefix_bytes, max_message_bytes| {
            let limits = Limits { mtu, prefix_bytes, max_message_bytes, ..Limits::default() };
            message_size(limits, efa, 8961).max_message_bytes
        };
        assert_eq!(size(Some(Direction::Send), 8928, 128, usize::MAX), 8800);
        assert_eq!(size(Some(Direction::Send), 8928, 0, usize::MAX), 8864);
        assert_eq!(size(Some(Direction::Receive), 8928, 0, usize::MAX), 8928);
        assert_eq!(size(None, 1500, 0, usize::MAX), 8961);
        assert_eq!(size(None, 0, 0, 4096), 4096);
    }
}
