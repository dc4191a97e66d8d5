//! `libpmix`'s types, numbers and functions, as `pmix_common.h` and `pmix.h` declare them.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::{ptr, slice};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use nix::libc::free;

pub(crate) const SUCCESS: c_int = 0;
pub(crate) const TYPE_MISMATCH: c_int = -18;
pub(crate) const BAD_PARAMETER: c_int = -27;
/// A non-blocking call has finished at once, and will not call back.
pub(crate) const OPERATION_SUCCEEDED: c_int = -157;
/// With its final zero.
pub(crate) const MAX_KEY_LEN: usize = 512;
pub(crate) const RANK_WILDCARD: u32 = u32::MAX - 1;
pub(crate) const TYPE_BOOL: u16 = 1;
pub(crate) const TYPE_STRING: u16 = 3;
pub(crate) const TYPE_INT: u16 = 6;
pub(crate) const TYPE_UINT16: u16 = 13;
pub(crate) const TYPE_UINT32: u16 = 14;
pub(crate) const TYPE_BYTE_OBJECT: u16 = 27;

/// `pmix_proc_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Proc {
    pub namespace: [u8; 256],
    pub rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
pub(crate) struct Value {
    kind: u16,
    pub data: Data,
}

#[repr(C)]
pub(crate) union Data {
    pub flag: bool,
    pub int: c_int,
    short: u16,
    number: u32,
    pub string: *const c_char,
    pub bytes: ByteObject,
    /// The members that set the union's size and alignment: `pmix_envar_t` and `uint64_t`.
    widest: [usize; 3],
    wide: u64,
}

/// `pmix_byte_object_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ByteObject {
    pub start: *const u8,
    pub len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
pub(crate) struct Info {
    key: [u8; MAX_KEY_LEN],
    flags: u32,
    pub value: Value,
}

/// A loaded `libpmix`.
#[derive(Debug)]
pub(crate) struct Functions {
    pub init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    pub put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    pub commit: unsafe extern "C" fn() -> c_int,
    pub start_fence: unsafe extern "C" fn(
        *const Proc,
        usize,
        *const Info,
        usize,
        extern "C" fn(c_int, *mut c_void),
        *mut c_void,
    ) -> c_int,
    pub get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    pub control: unsafe extern "C" fn(
        *const Proc,
        usize,
        *const Info,
        usize,
        *mut *mut Info,
        *mut usize,
    ) -> c_int,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    pub finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    pub error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// A value that the library allocated for us.
pub(crate) struct OwnedValue(pub *mut Value);

impl Functions {
    /// # Safety
    ///
    /// `name` must be a `libpmix.so.2` whose loading changes nothing that another thread may read.
    pub(crate) unsafe fn load(name: &OsStr) -> Result<Self, libloading::Error> {
        // SAFETY: its initialisers are harmless and its functions have these signatures. It is
        // never unloaded, so the pointers and its thread stay valid.
        unsafe {
            let library = Box::leak(Box::new(Library::open(Some(name), RTLD_NOW | RTLD_LOCAL)?));
            Ok(Self {
                init: *library.get("PMIx_Init")?,
                put: *library.get("PMIx_Put")?,
                commit: *library.get("PMIx_Commit")?,
                start_fence: *library.get("PMIx_Fence_nb")?,
                get: *library.get("PMIx_Get")?,
                control: *library.get("PMIx_Job_control")?,
                abort: *library.get("PMIx_Abort")?,
                finalize: *library.get("PMIx_Finalize")?,
                error_string: *library.get("PMIx_Error_string")?,
            })
        }
    }
}

impl Value {
    pub(crate) fn new(kind: u16) -> Self {
        Self { kind, data: Data { widest: [0; 3] } }
    }
}

impl Info {
    pub(crate) fn new(key: &CStr, kind: u16) -> Self {
        let mut info = Self { key: [0; MAX_KEY_LEN], flags: 0, value: Value::new(kind) };
        info.key[..key.count_bytes()].copy_from_slice(key.to_bytes());
        info
    }

    pub(crate) fn flag(key: &CStr, flag: bool) -> Self {
        let mut info = Self::new(key, TYPE_BOOL);
        info.value.data.flag = flag;
        info
    }
}

impl OwnedValue {
    fn value(&self) -> &Value {
        // SAFETY: `PMIx_Get` gave us this value, and it lives until we drop it.
        unsafe { &*self.0 }
    }

    pub(crate) fn number(&self) -> Option<u32> {
        // SAFETY: the type says which member of the union is set.
        unsafe {
            match self.value().kind {
                TYPE_UINT16 => Some(self.value().data.short.into()),
                TYPE_UINT32 => Some(self.value().data.number),
                _ => None,
            }
        }
    }

    pub(crate) fn string(&self) -> Option<&CStr> {
        // SAFETY: the type says which member of the union is set.
        let start = (self.value().kind == TYPE_STRING).then(|| unsafe { self.value().data.string });
        // SAFETY: the value owns this C string until we drop it.
        Some(unsafe { CStr::from_ptr(start.filter(|start| !start.is_null())?) })
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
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
