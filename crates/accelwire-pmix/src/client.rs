//! The few calls that we make into `libpmix`.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::error::Error as _;
use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::mca::Fence;
use nix::libc::_exit;

use crate::ffi::{
    BAD_PARAMETER, ByteObject, Functions, Info, MAX_KEY_LEN, OPERATION_SUCCEEDED, OwnedValue, Proc,
    RANK_WILDCARD, SUCCESS, TYPE_BYTE_OBJECT, TYPE_INT, TYPE_MISMATCH, TYPE_STRING, Value,
};
use crate::{Error, environment, library};

/// For a value that exists already, though perhaps on another host.
pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// A second membership would put this process's fences out of step with the job's.
static CONNECTED: AtomicBool = AtomicBool::new(false);

/// A connection to the launcher.
#[derive(Debug)]
pub(crate) struct Client {
    functions: Functions,
    us: Proc,
}

/// Who may read a published value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope {
    ThisHost = 1,
    Job = 3,
}

/// How far to look for a value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Search {
    /// In what this process has fetched. Fetching one of a rank's keys brings them all.
    Fetched,
    /// In what this host's launcher has.
    ThisHost,
    /// On the rank's host. A key that is not there is waited for, this long.
    Anywhere(Duration),
}

/// What a fence needs until the library calls back.
struct PendingFence {
    ranks: Proc,
    option: Info,
    status: Sender<c_int>,
}

impl Client {
    /// Connects through the first of `libraries` that can be loaded. The library sees the variables
    /// of `defaults` too, where the environment lacks them.
    pub(crate) fn connect(
        libraries: &[OsString],
        defaults: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let functions = load_first(libraries)?;
        if CONNECTED.swap(true, Ordering::Relaxed) {
            return Err(Error::AlreadyJoined);
        }
        // SAFETY: `load` has loaded it as this asks, and nobody has called it yet.
        unsafe { environment::isolate(functions.init as *const c_void, defaults) }.map_err(
            |why| Error::NoLibrary {
                reason: format!("it cannot be kept off the environment: {why}"),
            },
        )?;
        let mut client = Self { functions, us: Proc { namespace: [0; 256], rank: 0 } };
        // SAFETY: it fills in one `pmix_proc_t`, and an empty list of options may be null.
        let status = unsafe { (client.functions.init)(&raw mut client.us, ptr::null(), 0) };
        client.check("PMIx_Init", status)?;
        Ok(client)
    }

    pub(crate) fn rank(&self) -> Rank {
        Rank(self.us.rank)
    }

    pub(crate) fn put(&self, key: &str, bytes: &[u8], scope: Scope) -> Result<(), Error> {
        let key = c_key(key).ok_or_else(|| self.error("PMIx_Put", BAD_PARAMETER))?;
        let mut value = Value::new(TYPE_BYTE_OBJECT);
        value.data.bytes = ByteObject { start: bytes.as_ptr(), len: bytes.len() };
        // SAFETY: the key and the bytes outlive the call, which copies them.
        let status = unsafe { (self.functions.put)(scope as u8, key.as_ptr(), &raw const value) };
        self.check("PMIx_Put", status)
    }

    pub(crate) fn commit(&self) -> Result<(), Error> {
        // SAFETY: it takes no arguments, and the library is initialised.
        self.check("PMIx_Commit", unsafe { (self.functions.commit)() })
    }

    /// Enters a fence of the whole job. Its status arrives once every rank has, for [`Self::check`].
    pub(crate) fn start_fence(&self, fence: Fence) -> Receiver<c_int> {
        let (status, receiver) = mpsc::channel();
        let option = Info::flag(c"pmix.collect", fence == Fence::Collect);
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

    /// A text that the launcher gives for the whole job.
    pub(crate) fn job_text(&self, key: &CStr) -> Result<CString, Error> {
        self.fact(RANK_WILDCARD, key, |value| value.string().map(CStr::to_owned))
    }

    /// As [`job_text`](Self::job_text), for one that the launcher may have left out.
    pub(crate) fn optional_job_text(&self, key: &CStr) -> Option<CString> {
        self.get(RANK_WILDCARD, key, Search::Fetched).ok()?.string().map(CStr::to_owned)
    }

    /// The name of `rank`'s host. `pmix.nodeid` would be simpler, but a 4.2 library cannot get that
    /// from a 5.0 launcher for ranks on other hosts.
    pub(crate) fn host_name(&self, rank: Rank) -> Result<CString, Error> {
        self.fact(rank.0, c"pmix.hname", |value| value.string().map(CStr::to_owned))
    }

    /// The number of `rank` among those of its host.
    pub(crate) fn local_index(&self, rank: Rank) -> Result<u32, Error> {
        self.fact(rank.0, c"pmix.lrank", OwnedValue::number)
    }

    /// Asks the launcher to delete a file once this process has ended. Not every launcher will.
    pub(crate) fn delete_at_end(&self, path: &Path) {
        let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
        let mut option = Info::new(c"pmix.reg.cleanup", TYPE_STRING);
        option.value.data.string = path.as_ptr();
        let (mut results, mut count) = (ptr::null_mut(), 0);
        // SAFETY: each list has the one element that its count says, and all outlive the call.
        unsafe {
            let (us, option) = (&raw const self.us, &raw const option);
            (self.functions.control)(us, 1, option, 1, &raw mut results, &raw mut count);
        }
    }

    /// What `rank` published under `key`.
    pub(crate) fn bytes(&self, rank: Rank, key: &str, search: Search) -> Option<Vec<u8>> {
        Some(self.get(rank.0, &c_key(key)?, search).ok()?.bytes()?.to_vec())
    }

    /// Has the launcher end every rank of the job. It returns before that has happened.
    pub(crate) fn abort(&self, status: i32) {
        // SAFETY: the text is a C string, and an empty list of ranks, which means all, may be null.
        unsafe { (self.functions.abort)(status, c"accelwire".as_ptr(), ptr::null(), 0) };
    }

    /// The library answers any later call with an error.
    pub(crate) fn finalize(&self) -> Result<(), Error> {
        // SAFETY: an empty list of options may be null.
        self.check("PMIx_Finalize", unsafe { (self.functions.finalize)(ptr::null(), 0) })
    }

    /// Something that the launcher knew before any rank started.
    fn fact<T>(
        &self,
        rank: u32,
        key: &CStr,
        read: impl FnOnce(&OwnedValue) -> Option<T>,
    ) -> Result<T, Error> {
        let value = self.get(rank, key, Search::Anywhere(LOOKUP_TIMEOUT));
        let value = value.map_err(|status| self.error("PMIx_Get", status))?;
        read(&value).ok_or_else(|| self.error("PMIx_Get", TYPE_MISMATCH))
    }

    fn get(&self, rank: u32, key: &CStr, search: Search) -> Result<OwnedValue, c_int> {
        let option = match search {
            Search::Fetched => Info::flag(c"pmix.optional", true),
            Search::ThisHost => Info::flag(c"pmix.immediate", true),
            Search::Anywhere(timeout) => {
                let mut option = Info::new(c"pmix.timeout", TYPE_INT);
                option.value.data.int = timeout.as_secs().max(1).try_into().unwrap_or(c_int::MAX);
                option
            }
        };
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

fn load_first(libraries: &[OsString]) -> Result<Functions, Error> {
    let mut reasons = Vec::new();
    for name in libraries {
        if let Err(why) = library::check(name) {
            reasons.push(format!("{}: {why}", name.to_string_lossy().escape_debug()));
            continue;
        }
        environment::check_loading(name).map_err(|entry| Error::SetsVariable { entry })?;
        // SAFETY: we have just checked both.
        match unsafe { Functions::load(name) } {
            Ok(functions) => return Ok(functions),
            Err(error) => {
                reasons.push(error.source().map_or(error.to_string(), ToString::to_string))
            }
        }
    }
    Err(Error::NoLibrary { reason: reasons.join("; ") })
}

/// Ends the process as `MPI_Abort` does, with no exit handler that could wait for another rank.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { _exit(status) }
}

fn c_key(key: &str) -> Option<CString> {
    CString::new(key).ok().filter(|_| key.len() < MAX_KEY_LEN)
}

/// Runs once for each fence, usually on the library's thread.
extern "C" fn fence_ended(status: c_int, pending: *mut c_void) {
    // SAFETY: `start_fence` leaked this box, and the library has finished with it.
    let pending = unsafe { Box::from_raw(pending.cast::<PendingFence>()) };
    // After a timeout, nobody listens.
    _ = pending.status.send(status);
}
