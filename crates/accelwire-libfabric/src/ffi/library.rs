//! Loads libfabric, and asks it about providers (`fi_getinfo`).

use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::{CStr, CString, c_int};
use std::mem::MaybeUninit;
use std::net::SocketAddrV4;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use nix::libc;

use super::abi::{self, fi_info};

/// Debian's build links a library that takes these over as it loads.
const STOLEN_SIGNALS: [c_int; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV];

/// The functions that `libfabric.so.1` exports. It is never unloaded.
#[derive(Debug)]
pub(crate) struct Library {
    version: abi::fi_version,
    strerror: abi::fi_strerror,
    dupinfo: abi::fi_dupinfo,
    freeinfo: abi::fi_freeinfo,
    getinfo: abi::fi_getinfo,
    pub(super) fabric: abi::fi_fabric,
    _handle: libloading::Library,
}

/// A libfabric call that failed.
#[derive(Debug, thiserror::Error)]
#[error("{call} failed: {text}")]
pub(crate) struct CallError {
    call: &'static str,
    code: c_int,
    pub(super) text: String,
}

impl CallError {
    /// Whether a message was longer than its receive buffer.
    pub(crate) fn is_truncation(&self) -> bool {
        self.code == abi::FI_ETRUNC
    }
}

/// What to ask of a provider, besides reliable messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hints<'a> {
    /// Its name, or `None` for any.
    pub(crate) provider: Option<&'a CStr>,
    /// Ask as the SDK does on EFA. Otherwise addresses are IPv4, and progress is ours to drive.
    pub(crate) efa: bool,
    /// Offer room for the provider's header in each buffer (`FI_MSG_PREFIX`).
    pub(crate) prefix: bool,
    /// The address to bind. With port 0 the system picks one.
    pub(crate) local: Option<SocketAddrV4>,
}

impl Library {
    /// Loads it the first time, or gives the loader's message.
    pub(crate) fn get() -> Result<&'static Self, &'static str> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        let explain = |error: libloading::Error| error.source().unwrap_or(&error).to_string();
        let library = LIBRARY.get_or_init(|| keeping_signal_handlers(Self::load).map_err(explain));
        library.as_ref().map_err(String::as_str)
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: libfabric's initialisers ask nothing of the process, and the symbols have the
        // types of rdma/fabric.h. They stay valid because the handle is kept.
        let library = unsafe {
            let handle = libloading::Library::new("libfabric.so.1")?;
            Self {
                version: *handle.get("fi_version")?,
                strerror: *handle.get("fi_strerror")?,
                dupinfo: *handle.get("fi_dupinfo")?,
                freeinfo: *handle.get("fi_freeinfo")?,
                getinfo: *handle.get("fi_getinfo")?,
                fabric: *handle.get("fi_fabric")?,
                _handle: handle,
            }
        };
        // The first query loads the providers, and whatever they link.
        _ = library.find(Hints {
            provider: Some(c"sockets"),
            efa: false,
            prefix: false,
            local: None,
        });
        Ok(library)
    }

    /// The major and minor version.
    pub(crate) fn version(&self) -> (u32, u32) {
        // SAFETY: it has no preconditions.
        let version = unsafe { (self.version)() };
        (version >> 16, version & 0xffff)
    }

    /// Describes the endpoints that match, best first.
    pub(crate) fn find(&self, wanted: Hints<'_>) -> Result<Info, CallError> {
        let node = wanted.local.and_then(|local| CString::new(local.ip().to_string()).ok());
        let port = wanted.local.map(|local| local.port()).filter(|&port| port != 0);
        let service = port.and_then(|port| CString::new(port.to_string()).ok());
        let flags = if node.is_some() { abi::FI_SOURCE } else { 0 };
        let [node, service] =
            [&node, &service].map(|text| text.as_deref().map_or(null(), CStr::as_ptr));
        let mut found = null_mut();
        // SAFETY: `fi_dupinfo(NULL)` gives zeroed hints with every attribute but `nic`. Our own
        // string is taken out again before libfabric frees them.
        let status = unsafe {
            let Some(hints) = (self.dupinfo)(null()).as_mut() else {
                return Err(self.error("fi_allocinfo", abi::FI_ENOMEM));
            };
            let domain = &mut *hints.domain_attr;
            (hints.caps, hints.mode) = (abi::FI_MSG, abi::FI_CONTEXT | abi::FI_CONTEXT2);
            (*hints.ep_attr).r#type = abi::FI_EP_RDM;
            (domain.threading, domain.resource_mgmt) = (abi::FI_THREAD_DOMAIN, abi::FI_RM_ENABLED);
            domain.mr_mode = abi::FI_MR_LOCAL
                | abi::FI_MR_ALLOCATED
                | abi::FI_MR_VIRT_ADDR
                | abi::FI_MR_PROV_KEY;
            if !wanted.efa {
                // Left to its own thread, `sockets` spins, and buffers without limit for a receiver
                // that has stopped reading.
                domain.data_progress = abi::FI_PROGRESS_MANUAL;
                hints.addr_format = abi::FI_SOCKADDR_IN;
            } else if wanted.prefix {
                hints.mode = abi::FI_MSG_PREFIX;
            }
            (*hints.fabric_attr).prov_name = wanted.provider.map_or(null(), CStr::as_ptr);
            let status = (self.getinfo)(abi::API_VERSION, node, service, flags, hints, &mut found);
            (*hints.fabric_attr).prov_name = null();
            (self.freeinfo)(hints);
            status
        };
        self.check("fi_getinfo", status)?;
        Ok(Info { first: found, free: self.freeinfo })
    }

    /// Calls give a negative error code, or success.
    pub(super) fn check(&self, call: &'static str, status: c_int) -> Result<(), CallError> {
        if status < 0 { Err(self.error(call, status.saturating_neg())) } else { Ok(()) }
    }

    pub(super) fn error(&self, call: &'static str, code: c_int) -> CallError {
        // SAFETY: it gives a C string for any code.
        let text = unsafe { CStr::from_ptr((self.strerror)(code)) };
        CallError { call, code, text: text.to_string_lossy().into() }
    }
}

fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    let saved = STOLEN_SIGNALS.map(|signal| {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: this only reads the present action, into room for one.
        unsafe { libc::sigaction(signal, null(), action.as_mut_ptr()) };
        (signal, action)
    });
    let loaded = load();
    for (signal, action) in saved {
        // SAFETY: this puts back what the process had.
        unsafe { libc::sigaction(signal, action.as_ptr(), null_mut()) };
    }
    loaded
}

/// A list from `fi_getinfo`. Its first entry is the one to open.
#[derive(Debug)]
pub(crate) struct Info {
    pub(super) first: *mut fi_info,
    free: abi::fi_freeinfo,
}

/// What a provider reports of itself.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) max_message_bytes: usize,
    /// 0 unless it needs a prefix.
    pub(crate) prefix_bytes: usize,
    /// 0 unless it names a network card.
    pub(crate) mtu: usize,
    pub(crate) send_queue: usize,
    pub(crate) receive_queue: usize,
}

impl Info {
    pub(crate) fn limits(&self) -> Limits {
        // SAFETY: a result has every attribute; only `nic` and its parts may be null.
        unsafe {
            let info = &*self.first;
            let link = info.nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
            let has_prefix = info.mode & abi::FI_MSG_PREFIX != 0;
            Limits {
                max_message_bytes: (*info.ep_attr).max_msg_size,
                prefix_bytes: if has_prefix { (*info.ep_attr).msg_prefix_size } else { 0 },
                mtu: link.map_or(0, |link| link.mtu),
                send_queue: (*info.tx_attr).size,
                receive_queue: (*info.rx_attr).size,
            }
        }
    }

    /// Gives up order, and messages longer than `max_message_bytes`, as the SDK does on EFA.
    pub(crate) fn relax(&mut self, max_message_bytes: usize) {
        // SAFETY: a result has these attributes, and is the caller's to edit.
        unsafe {
            (*(*self.first).tx_attr).msg_order = abi::FI_ORDER_NONE;
            (*(*self.first).rx_attr).msg_order = abi::FI_ORDER_NONE;
            (*(*self.first).ep_attr).max_msg_size = max_message_bytes;
        }
    }

    /// The providers of all entries.
    pub(crate) fn provider_names(&self) -> BTreeSet<String> {
        // SAFETY: the list ends in null, and each entry names its provider in a C string.
        unsafe {
            std::iter::successors(self.first.as_ref(), |info| info.next.as_ref())
                .map(|info| CStr::from_ptr((*info.fabric_attr).prov_name).to_string_lossy().into())
                .collect()
        }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list came from `fi_getinfo`, and is freed once.
        unsafe { (self.free)(self.first) }
    }
}
