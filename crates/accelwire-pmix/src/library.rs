//! Checks that a library is `libpmix` before the loader runs any of its code.
//!
//! Loading a library runs its initialisers, and we then call it through our own declarations. That
//! is sound only for the ABI that the name `libpmix.so.2` promises.

use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use elf::ElfBytes;
use elf::abi::DT_SONAME;
use elf::endian::AnyEndian;

pub(crate) const SONAME: &str = "libpmix.so.2";

/// Passes a path to a file whose `SONAME` is libpmix's, and one of libpmix's own file names, which
/// the loader looks for in the system's folders and `LD_LIBRARY_PATH`.
pub(crate) fn check(library: &OsStr) -> Result<(), Box<dyn Error>> {
    let name = library.to_string_lossy();
    if !name.contains('/') {
        let is_version = |end: &str| end.split('.').all(|part| part.parse::<u32>().is_ok());
        let is_libpmix = matches!(&*name, "libpmix.so" | SONAME)
            || name.strip_prefix("libpmix.so.2.").is_some_and(is_version);
        return if is_libpmix { Ok(()) } else { Err(format!("its name is not {SONAME}").into()) };
    }
    // The loader would replace `$ORIGIN` or `$LIB`, and so open another file than we check.
    if name.contains('$') {
        return Err("its path has a $ in it".into());
    }
    if !fs::metadata(library)?.is_file() {
        return Err("it is not a file".into());
    }
    match soname(Path::new(library))? {
        Some(soname) if soname == SONAME => Ok(()),
        _ => Err(format!("its SONAME is not {SONAME}").into()),
    }
}

fn soname(path: &Path) -> Result<Option<String>, Box<dyn Error>> {
    let bytes = fs::read(path)?;
    let tables = ElfBytes::<AnyEndian>::minimal_parse(&bytes)?.find_common_data()?;
    let entry = tables.dynamic.into_iter().flatten().find(|entry| entry.d_tag == DT_SONAME);
    let (Some(entry), Some(strings)) = (entry, tables.dynsyms_strs) else { return Ok(None) };
    Ok(Some(strings.get(entry.d_val().try_into()?)?.to_owned()))
}
