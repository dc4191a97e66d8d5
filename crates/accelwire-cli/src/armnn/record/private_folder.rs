//! A folder for `--preload` whose name can never come to be another user's.
//!
//! `LD_PRELOAD` stays in whatever the application leaves running, and is obeyed at each `exec`, long
//! after `record` has ended. By then a name under `/tmp` or `/proc/PID` may be anybody's.
//!
//! That rules out sealing the object. Linux seals only a `memfd`, which cannot be linked into a
//! folder, so its only names are under `/proc`, by a process or descriptor number that is used again.
//! A link to such a name would outlast a killed `record`. The object is instead a read-only file that
//! nobody has open for writing, in a folder that only our user can enter. So only that user and root
//! can change it, and they can change the application itself.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use tempfile::TempDir;

pub const PREFIX: &str = ".accelwire-preload-";

/// Makes one in `chosen`, for which the user vouches, or else in the first usual place that is safe.
pub fn create(chosen: Option<&Path>) -> Result<TempDir> {
    if let Some(chosen) = chosen {
        let create = || create_in(&chosen.canonicalize()?);
        return create().with_context(|| format!("cannot use {}", chosen.display()));
    }
    let named = |variable| env::var_os(variable).map(PathBuf::from);
    let places = [
        named("XDG_RUNTIME_DIR"),
        named("XDG_CACHE_HOME"),
        env::home_dir().map(|home| home.join(".cache")),
        env::home_dir(),
        Some("/run".into()),
        Some(".".into()),
    ];
    let places = places.into_iter().flatten().flat_map(|place| place.canonicalize());
    let mut safe = places.filter(|place| is_out_of_others_reach(place).unwrap_or(false));
    safe.find_map(|place| create_in(&place).ok()).context(
        "it needs a folder that allows execution, and in or above which no other user can write. \
         None of $XDG_RUNTIME_DIR, $XDG_CACHE_HOME, $HOME, /run and the current folder is one. \
         On a machine or in a container with no other users, name any with --preload-dir",
    )
}

fn create_in(place: &Path) -> Result<TempDir> {
    // The dynamic linker splits at the first two, expands the third, and has no escape.
    let is_plain = !place.to_string_lossy().contains([' ', ':', '$']);
    ensure!(is_plain, "LD_PRELOAD cannot hold a path with a space, `:` or `$`");
    ensure!(!statvfs(place)?.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    let private = Permissions::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(place)?)
}

/// A sticky folder is not enough, as anybody can take a name there once it is free.
fn is_out_of_others_reach(place: &Path) -> io::Result<bool> {
    // In a user namespace, root's folders can show another number.
    let trusted = [0, Path::new("/").metadata()?.uid(), geteuid().as_raw()];
    for folder in place.ancestors() {
        let folder = folder.metadata()?;
        // The group's bits also show what an access list allows.
        if !trusted.contains(&folder.uid()) || folder.mode() & 0o022 != 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
