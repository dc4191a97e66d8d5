//! Gives `libpmix` an environment of its own, so that it never changes the process's.
//!
//! `PMIx_Init` calls `setenv` for `PMIX_MCA_psec` (before 4.0 for `PMIX_MCA_ptl` and `PMIX_MCA_gds`
//! too), and from 4.0 on removes `PMIX_MCA_ptl` by editing `environ`. Another thread's `getenv`
//! could read freed memory meanwhile. So we point the library's imports of those names at a copy,
//! through its global offset table, as Open MPI's own `patcher` does for `munmap`.
//! That is too late for what runs while the library loads, so [`check_loading`] comes first.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::error::Error;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io, mem, ptr};

use elf::ElfBytes;
use elf::abi::{PT_GNU_RELRO, SHT_REL, SHT_RELA};
use elf::endian::AnyEndian;
use nix::libc;

/// The library's `environ`: null, or a list of `NAME=VALUE` that ends with null. No list or entry is
/// ever freed, so a reader needs no lock.
static ENVIRON: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());
static WRITING: Mutex<()> = Mutex::new(());

/// Fails if the process has other threads, and merely loading `library` would set a variable.
///
/// An hwloc that was built for Level Zero sets `ZES_ENABLE_SYSMAN` then. As a rule the launcher has
/// loaded the same, and so we have inherited that. To know, we have `env` load the library.
pub(crate) fn check_loading(library: &OsStr) -> Result<(), String> {
    if fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        return Ok(());
    }
    let list = |preloaded| {
        let mut env = Command::new("/usr/bin/env");
        env.arg("-0").env("LD_PRELOAD", preloaded).stdin(Stdio::null());
        env.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let (Ok(before), Ok(after)) = (list(OsStr::new("")), list(library)) else { return Ok(()) };
    let before: Vec<_> = before.split_terminator('\0').collect();
    // Whatever the library prints comes before the first entry.
    let is_new = |entry: &&str| {
        !entry.contains("LD_PRELOAD=") && !before.iter().any(|old| entry.ends_with(old))
    };
    match after.split_terminator('\0').find(is_new) {
        Some(entry) => Err(entry.into()),
        None => Ok(()),
    }
}

/// Makes the library that has `function` use a copy of the environment. Those of `defaults` that
/// are not set are added to it.
///
/// # Safety
///
/// The library must be loaded with `RTLD_NOW` and stay so, and none of its code may be running.
pub(crate) unsafe fn isolate(
    function: *const c_void,
    defaults: &[(&str, &str)],
) -> Result<(), Box<dyn Error>> {
    let unset = defaults.iter().filter(|(name, _)| env::var_os(name).is_none());
    let variables = env::vars_os().chain(unset.map(|&(name, value)| (name.into(), value.into())));
    publish(variables.map(|(name, value)| entry(name.as_bytes(), value.as_bytes())));

    // SAFETY: all zeros are a `Dl_info`, and the loader keeps the name while the library is loaded.
    let (path, base) = unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        if libc::dladdr(function, &raw mut found) == 0 {
            return Err("the loader does not know its file".into());
        }
        (CStr::from_ptr(found.dli_fname), found.dli_fbase)
    };
    for import in imports(&fs::read(OsStr::from_bytes(path.to_bytes()))?)? {
        // SAFETY: the library's relocations say that this word of it holds the import's address,
        // and the replacement has the import's C type.
        unsafe { import.redirect(base)? };
    }
    Ok(())
}

/// A word in which the loader has put the address of one of the environment's names.
struct Import {
    offset: usize,
    /// The part of the library that the loader has made read-only, down to whole pages.
    read_only: std::ops::Range<usize>,
    replacement: *const c_void,
}

impl Import {
    /// # Safety
    ///
    /// `base` must be where the library of this import is loaded.
    unsafe fn redirect(&self, base: *mut c_void) -> io::Result<()> {
        // SAFETY: it takes no pointer.
        let page_len = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = self.offset / page_len;
        let pages = self.read_only.start / page_len..self.read_only.end / page_len;
        let protect = |access| {
            let start = base.wrapping_byte_add(page * page_len);
            // SAFETY: the page is the library's, and stays readable.
            if pages.contains(&page) && unsafe { libc::mprotect(start, page_len, access) } != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        // SAFETY: the word is in a page of data, which is writable now.
        unsafe { base.byte_add(self.offset).cast::<*const c_void>().write(self.replacement) };
        protect(libc::PROT_READ)
    }
}

fn imports(file: &[u8]) -> Result<Vec<Import>, Box<dyn Error>> {
    let elf = ElfBytes::<AnyEndian>::minimal_parse(file)?;
    let (symbols, names) = elf.dynamic_symbol_table()?.ok_or("it has no section of symbols")?;
    let relro = elf.segments().into_iter().flatten().find(|part| part.p_type == PT_GNU_RELRO);
    let read_only = relro.map_or(0..0, |part| {
        part.p_vaddr as usize..part.p_vaddr.saturating_add(part.p_memsz) as usize
    });
    let mut relocations = Vec::new();
    for section in elf.section_headers().into_iter().flatten() {
        match section.sh_type {
            SHT_RELA => relocations
                .extend(elf.section_data_as_relas(&section)?.map(|r| (r.r_sym, r.r_offset))),
            SHT_REL => relocations
                .extend(elf.section_data_as_rels(&section)?.map(|r| (r.r_sym, r.r_offset))),
            _ => {}
        }
    }
    let mut imports = Vec::new();
    for (symbol, offset) in relocations {
        let replacement = match names.get(symbols.get(symbol as usize)?.st_name as usize)? {
            "environ" | "_environ" | "__environ" => ENVIRON.as_ptr().cast_const().cast(),
            "getenv" => getenv as *const c_void,
            "putenv" => putenv as *const c_void,
            "setenv" => setenv as *const c_void,
            "unsetenv" => unsetenv as *const c_void,
            _ => continue,
        };
        imports.push(Import { offset: offset as usize, read_only: read_only.clone(), replacement });
    }
    Ok(imports)
}

fn entry(name: &[u8], value: &[u8]) -> &'static CStr {
    Box::leak(CString::new([name, b"=", value].concat()).unwrap_or_default().into_boxed_c_str())
}

fn publish(entries: impl Iterator<Item = &'static CStr>) {
    let list: Vec<_> = entries.map(CStr::as_ptr).chain([ptr::null()]).collect();
    ENVIRON.store(list.leak().as_mut_ptr(), Ordering::Release);
}

fn entries() -> impl Iterator<Item = &'static CStr> {
    let list = ENVIRON.load(Ordering::Acquire);
    // SAFETY: `isolate` has published a list before the library can call us. We stop at its end.
    (0..).map_while(move |at| unsafe { (*list.add(at)).as_ref().map(|text| CStr::from_ptr(text)) })
}

fn value_in(entry: &'static CStr, name: &[u8]) -> Option<&'static [u8]> {
    entry.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=")
}

fn replace(name: &[u8], value: Option<&[u8]>) -> c_int {
    let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    let others = entries().filter(|entry| value_in(entry, name).is_none());
    publish(others.chain(value.map(|value| entry(name, value))));
    0
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const u8 {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    entries().find_map(|entry| value_in(entry, name)).map_or(ptr::null(), <[u8]>::as_ptr)
}

unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int {
    // SAFETY: the caller passes two C strings.
    unsafe {
        if overwrite == 0 && !getenv(name).is_null() {
            return 0;
        }
        replace(CStr::from_ptr(name).to_bytes(), Some(CStr::from_ptr(value).to_bytes()))
    }
}

unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    replace(unsafe { CStr::from_ptr(name) }.to_bytes(), None)
}

unsafe extern "C" fn putenv(entry: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    let mut parts = unsafe { CStr::from_ptr(entry) }.to_bytes().splitn(2, |&byte| byte == b'=');
    replace(parts.next().unwrap_or_default(), parts.next())
}
