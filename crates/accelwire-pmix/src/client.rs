//! The few calls that we make into `libpmix`. Layouts and numbers are those of `pmix_common.h`.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::error::Error as _;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{ptr, slice};

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::mca::Fence;
use libloading::Library;

use crate::{Error, library};

const SUCCESS: c_int = 0;
const TYPE_MISMATCH: c_int = -18;
/// A non-blocking call has finished at once, and will not call back.
const OPERATION_SUCCEEDED: c_int = -157;
const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_INT: u16 = 6;
const TYPE_UINT32: u16 = 14;
const TYPE_BYTE_OBJECT: u16 = 27;

/// For a value that exists already, though perhaps on another host.
pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// A second membership would put this process's fences out of step with the job's.
static CONNECTED: AtomicBool = AtomicBool::new(false);

/// `pmix_proc_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    int: c_int,
    number: u32,
    string: *const c_char,
    bytes: ByteObject,
    /// The members that set the union's size and alignment: `pmix_envar_t` and `uint64_t`.
    widest: [usize; 3],
    wide: u64,
}

/// `pmix_byte_object_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct ByteObject {
    start: *const u8,
    len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

/// A loaded `libpmix`.
#[derive(Debug)]
pub(crate) struct Functions {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    start_fence: unsafe extern "C" fn(
        *const Proc,
        usize,
        *const Info,
        usize,
        extern "C" fn(c_int, *mut c_void),
        *mut c_void,
    ) -> c_int,
    get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// A connection to the launcher.
#[derive(Debug)]
pub(crate) struct Client {
    functions: Functions,
    us: Proc,
}

/// What a fence needs until the library calls back.
struct PendingFence {
    ranks: Proc,
    option: Info,
    status: Sender<c_int>,
}

/// A value that the library allocated for us.
struct OwnedValue(*mut Value);

unsafe extern "C" {
    fn free(pointer: *mut c_void);
}

impl Client {
    pub(crate) fn rank(&self) -> Rank {
        Rank(self.us.rank)
    }

    pub(crate) fn put(&self, key: &CStr, bytes: &[u8]) -> Result<(), Error> {
        let mut value = Value::new(TYPE_BYTE_OBJECT);
        value.data.bytes = ByteObject { start: bytes.as_ptr(), len: bytes.len() };
        // SAFETY: the key and the bytes outlive the call, which copies them.
        let status = unsafe { (self.functions.put)(SCOPE_GLOBAL, key.as_ptr(), &raw const value) };
        self.check("PMIx_Put", status)
    }

    pub(crate) fn commit(&self) -> Result<(), Error> {
        // SAFETY: it takes no arguments, and the library is initialised.
        self.check("PMIx_Commit", unsafe { (self.functions.commit)() })
    }

    /// Enters a fence of the whole job. Its status arrives once every rank has, for [`Self::check`].
    pub(crate) fn start_fence(&self, fence: Fence) -> Receiver<c_int> {
        let (status, receiver) = mpsc::channel();
        let mut option = Info::new(c"pmix.collect", TYPE_BOOL);
        option.value.data.flag = fence == Fence::Collect;
        let ranks = Proc { rank: RANK_WILDCARD, ..self.us };
        let pending = Box::into_raw(Box::new(PendingFence { ranks, option, status }));
        // SAFETY: each list has the one element that its count says, and lives until the callback.
        let status = unsafe {
            let (ranks, option) = (&raw const (*pending).ranks, &raw const (*pending).option);
            (self.functions.start_fence)(ranks, 1, option, 1, fence_ended, pending.cast())
        };
        match status {
            SUCCESS => {}
            OPERATION_SUCCEEDED => fence_ended(SUCCESS, pending.cast()),
            error => fence_ended(error, pending.cast()),
        }
        receiver
    }

    /// A number that the launcher gives for the whole job.
    pub(crate) fn job_number(&self, key: &CStr) -> Result<u32, Error> {
        self.fact(RANK_WILDCARD, key, OwnedValue::number)
    }

    /// The name of `rank`'s host. `pmix.nodeid` would be simpler, but a 4.2 library cannot get that
    /// from a 5.0 launcher for ranks on other hosts.
    pub(crate) fn host_name(&self, rank: Rank) -> Result<CString, Error> {
        self.fact(rank.0, c"pmix.hname", |value| value.string().map(CStr::to_owned))
    }

    /// What `rank` published under `key`. The launcher may have to ask another host, and waits for
    /// up to `timeout` for what has not been published.
    pub(crate) fn bytes(&self, rank: Rank, key: &CStr, timeout: Duration) -> Option<Vec<u8>> {
        Some(self.get(rank.0, key, timeout).ok()?.bytes()?.to_vec())
    }

    pub(crate) fn finalize(self) -> Result<(), Error> {
        // SAFETY: an empty list of options may be null, and no call can follow this one.
        self.check("PMIx_Finalize", unsafe { (self.functions.finalize)(ptr::null(), 0) })
    }

    /// Something that the launcher knew before any rank started.
    fn fact<T>(
        &self,
        rank: u32,
        key: &CStr,
        read: impl FnOnce(&OwnedValue) -> Option<T>,
    ) -> Result<T, Error> {
        let value = self.get(rank, key, LOOKUP_TIMEOUT);
        let value = value.map_err(|status| self.error("PMIx_Get", status))?;
        read(&value).ok_or_else(|| self.error("PMIx_Get", TYPE_MISMATCH))
    }

    fn get(&self, rank: u32, key: &CStr, timeout: Duration) -> Result<OwnedValue, c_int> {
        let mut option = Info::new(c"pmix.timeout", TYPE_INT);
        option.value.data.int = timeout.as_secs().max(1).try_into().unwrap_or(c_int::MAX);
        let (whose, mut value) = (Proc { rank, ..self.us }, ptr::null_mut());
        // SAFETY: all four pointers are to live values of the declared types.
        let status = unsafe {
            (self.functions.get)(
                &raw const whose,
                key.as_ptr(),
                &raw const option,
                1,
                &raw mut value,
            )
        };
        if status == SUCCESS && !value.is_null() { Ok(OwnedValue(value)) } else { Err(status) }
    }

    pub(crate) fn check(&self, call: &'static str, status: c_int) -> Result<(), Error> {
        if status == SUCCESS { Ok(()) } else { Err(self.error(call, status)) }
    }

    fn error(&self, call: &'static str, status: c_int) -> Error {
        // SAFETY: it returns a static string for any number.
        let text = unsafe { CStr::from_ptr((self.functions.error_string)(status)) };
        Error::Call { call, status, text: text.to_string_lossy().into() }
    }
}

impl Functions {
    /// Loads the first of `libraries` that can be loaded.
    pub(crate) fn load_first(libraries: &[OsString]) -> Result<Self, Error> {
        let mut reasons = Vec::new();
        let mut load = |name| Self::load(name).map_err(|reason| reasons.push(reason)).ok();
        let functions = libraries.iter().find_map(|name| load(name));
        functions.ok_or_else(|| Error::NoLibrary { reason: reasons.join("; ") })
    }

    pub(crate) fn connect(self) -> Result<Client, Error> {
        if CONNECTED.swap(true, Ordering::Relaxed) {
            return Err(Error::AlreadyJoined);
        }
        let mut client = Client { functions: self, us: Proc { namespace: [0; 256], rank: 0 } };
        // SAFETY: it fills in one `pmix_proc_t`, and an empty list of options may be null.
        let status = unsafe { (client.functions.init)(&raw mut client.us, ptr::null(), 0) };
        client.check("PMIx_Init", status)?;
        Ok(client)
    }

    /// The error is the reason, with the library's name in it.
    fn load(name: &OsStr) -> Result<Self, String> {
        library::check(name)
            .map_err(|why| format!("{}: {why}", name.to_string_lossy().escape_debug()))?;
        // SAFETY: we have just checked that.
        let loaded = unsafe { Self::load_unchecked(name) };
        loaded.map_err(|error| error.source().map_or(error.to_string(), ToString::to_string))
    }

    /// # Safety
    ///
    /// `name` must be a `libpmix.so.2`.
    unsafe fn load_unchecked(name: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: its initialisers are harmless and its functions have these signatures. It is
        // never unloaded, so the pointers and its thread stay valid.
        unsafe {
            let library = Box::leak(Box::new(Library::new(name)?));
            Ok(Self {
                init: *library.get("PMIx_Init")?,
                put: *library.get("PMIx_Put")?,
                commit: *library.get("PMIx_Commit")?,
                start_fence: *library.get("PMIx_Fence_nb")?,
                get: *library.get("PMIx_Get")?,
                finalize: *library.get("PMIx_Finalize")?,
                error_string: *library.get("PMIx_Error_string")?,
            })
        }
    }
}

impl Value {
    fn new(kind: u16) -> Self {
        Self { kind, data: Data { widest: [0; 3] } }
    }
}

impl Info {
    fn new(key: &CStr, kind: u16) -> Self {
        let mut info = Self { key: [0; 512], flags: 0, value: Value::new(kind) };
        info.key[..key.count_bytes()].copy_from_slice(key.to_bytes());
        info
    }
}

impl OwnedValue {
    fn value(&self) -> &Value {
        // SAFETY: `PMIx_Get` gave us this value, and it lives until we drop it.
        unsafe { &*self.0 }
    }

    fn number(&self) -> Option<u32> {
        // SAFETY: the type says which member of the union is set.
        (self.value().kind == TYPE_UINT32).then(|| unsafe { self.value().data.number })
    }

    fn string(&self) -> Option<&CStr> {
        // SAFETY: the type says which member of the union is set.
        let start = (self.value().kind == TYPE_STRING).then(|| unsafe { self.value().data.string });
        // SAFETY: the value owns this C string until we drop it.
        Some(unsafe { CStr::from_ptr(start.filter(|start| !start.is_null())?) })
    }

    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: the type says which member of the union is set.
        let object =
            (self.value().kind == TYPE_BYTE_OBJECT).then(|| unsafe { self.value().data.bytes });
        let ByteObject { start, len } = object.filter(|object| !object.start.is_null())?;
        // SAFETY: a byte object owns `len` bytes at `start`, until we drop the value.
        Some(unsafe { slice::from_raw_parts(start, len) })
    }
}

impl Drop for OwnedValue {
    fn drop(&mut self) {
        let contents = self.bytes().or_else(|| self.string().map(CStr::to_bytes));
        let contents = contents.map_or(ptr::null(), <[u8]>::as_ptr);
        // SAFETY: both came from `malloc`, and this is what `PMIX_VALUE_RELEASE` does with them.
        // Older libraries have that only as a macro.
        unsafe {
            free(contents.cast_mut().cast());
            free(self.0.cast());
        }
    }
}

/// Runs once for each fence, usually on the library's thread.
extern "C" fn fence_ended(status: c_int, pending: *mut c_void) {
    // SAFETY: `start_fence` leaked this box, and the library has finished with it.
    let pending = unsafe { Box::from_raw(pending.cast::<PendingFence>()) };
    // After a timeout, nobody listens.
    _ = pending.status.send(status);
}
