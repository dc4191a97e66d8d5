//! The few calls that we make into `libpmix`. Layouts and numbers are those of `pmix_common.h`.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::error::Error as _;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{ptr, slice};

use accelwire_core::ompi::Rank;
use libloading::Library;

use crate::Error;

const SUCCESS: c_int = 0;
const TYPE_MISMATCH: c_int = -18;
const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_INT: u16 = 6;
const TYPE_UINT32: u16 = 14;
const TYPE_BYTE_OBJECT: u16 = 27;

/// Every rank has published before we ask, so this bounds only a lookup.
const GET_TIMEOUT_SECONDS: c_int = 30;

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

#[derive(Debug)]
struct Functions {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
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

/// A value that the library allocated for us.
struct Owned(*mut Value);

unsafe extern "C" {
    fn free(pointer: *mut c_void);
}

impl Client {
    pub(crate) fn connect(library: &OsStr) -> Result<Self, Error> {
        let functions = Functions::load(library).map_err(|error| Error::NoLibrary {
            reason: error.source().map_or(error.to_string(), ToString::to_string),
        })?;
        if CONNECTED.swap(true, Ordering::Relaxed) {
            return Err(Error::AlreadyJoined);
        }
        let mut client = Self { functions, us: Proc { namespace: [0; 256], rank: 0 } };
        // SAFETY: it fills in one `pmix_proc_t`, and an empty list of options may be null.
        let status = unsafe { (client.functions.init)(&raw mut client.us, ptr::null(), 0) };
        client.check("PMIx_Init", status)?;
        Ok(client)
    }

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

    /// Waits for every rank of the job. With `collect`, it also fetches what they have published.
    pub(crate) fn fence(&self, collect: bool) -> Result<(), Error> {
        let all = Proc { rank: RANK_WILDCARD, ..self.us };
        let mut option = Info::new(c"pmix.collect", TYPE_BOOL);
        option.value.data.flag = collect;
        // SAFETY: each list has the one element that its count says, and outlives the call.
        let status = unsafe { (self.functions.fence)(&raw const all, 1, &raw const option, 1) };
        self.check("PMIx_Fence", status)
    }

    /// A number that the launcher gives for the whole job.
    pub(crate) fn job_number(&self, key: &CStr) -> Result<u32, Error> {
        let value =
            self.get(RANK_WILDCARD, key).map_err(|status| self.error("PMIx_Get", status))?;
        value.number().ok_or_else(|| self.error("PMIx_Get", TYPE_MISMATCH))
    }

    /// What `rank` published under `key`.
    pub(crate) fn bytes(&self, rank: Rank, key: &CStr) -> Option<Vec<u8>> {
        Some(self.get(rank.0, key).ok()?.bytes()?.to_vec())
    }

    pub(crate) fn finalize(self) -> Result<(), Error> {
        // SAFETY: an empty list of options may be null, and no call can follow this one.
        self.check("PMIx_Finalize", unsafe { (self.functions.finalize)(ptr::null(), 0) })
    }

    fn get(&self, rank: u32, key: &CStr) -> Result<Owned, c_int> {
        // It may have to ask another host, but would wait for ever for what was never published.
        let mut option = Info::new(c"pmix.timeout", TYPE_INT);
        option.value.data.int = GET_TIMEOUT_SECONDS;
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
        if status == SUCCESS && !value.is_null() { Ok(Owned(value)) } else { Err(status) }
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<(), Error> {
        if status == SUCCESS { Ok(()) } else { Err(self.error(call, status)) }
    }

    fn error(&self, call: &'static str, status: c_int) -> Error {
        // SAFETY: it returns a static string for any number.
        let text = unsafe { CStr::from_ptr((self.functions.error_string)(status)) };
        Error::Call { call, status, text: text.to_string_lossy().into() }
    }
}

impl Functions {
    fn load(name: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: the library is a PMIx, whose initialisers are harmless and whose functions have
        // these signatures. It is never unloaded, so the pointers and its thread stay valid.
        unsafe {
            let library = Box::leak(Box::new(Library::new(name)?));
            Ok(Self {
                init: *library.get("PMIx_Init")?,
                put: *library.get("PMIx_Put")?,
                commit: *library.get("PMIx_Commit")?,
                fence: *library.get("PMIx_Fence")?,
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

impl Owned {
    fn value(&self) -> &Value {
        // SAFETY: `PMIx_Get` gave us this value, and it lives until we drop it.
        unsafe { &*self.0 }
    }

    fn number(&self) -> Option<u32> {
        // SAFETY: the type says which member of the union is set.
        (self.value().kind == TYPE_UINT32).then(|| unsafe { self.value().data.number })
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

impl Drop for Owned {
    fn drop(&mut self) {
        let bytes = self.bytes().map_or(ptr::null(), <[u8]>::as_ptr);
        // SAFETY: both came from `malloc`, and this is what `PMIX_VALUE_RELEASE` does with them.
        // Older libraries have that only as a macro.
        unsafe {
            free(bytes.cast_mut().cast());
            free(self.0.cast());
        }
    }
}
