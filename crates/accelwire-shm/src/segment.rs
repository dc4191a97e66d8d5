//! Our own segment's file, and the way from the other ranks' keys to their mappings.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::endpoint::shm::{Config, Neighbour};
use accelwire_core::ompi::wire::shm::{Extension, Key};
use memmap2::MmapRaw;
use nix::libc;

use crate::doorbell::Bell;
use crate::host::Member;
use crate::process::Process;
use crate::{Error, Host};

/// No rank's segment is shorter.
const LEAST_LEN: u64 = 4096;

/// This rank's file of shared memory, which only its user can open.
///
/// Dropping it deletes the file. Do that once every rank has attached: the memory lasts for as long
/// as one has it mapped, so nothing is left behind however the job ends.
#[derive(Debug)]
pub struct Segment {
    path: PathBuf,
    len: usize,
    config: Config,
    bell: Arc<Bell>,
}

impl Segment {
    /// Makes one in `folder`, for a host with that many ranks. All of it is allocated now, so a full
    /// file system is an error here and never a `SIGBUS` later.
    pub fn create(folder: &Path, ranks: usize, config: Config) -> Result<Self, Error> {
        let (len, start) = config.new_segment(ranks);
        let create = || {
            let bell = Arc::new(Bell::new()?);
            let name = format!("accelwire_segment.{}.{:016x}", std::process::id(), bell.token());
            let path = std::path::absolute(folder)?.join(name);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            let segment = Self { path, len, config, bell };
            let size = len.try_into().map_err(io::Error::other)?;
            // A signal makes tmpfs give up, and take back what it had allocated.
            while let Err(errno) = nix::fcntl::posix_fallocate(&file, 0, size) {
                if errno != nix::Error::EINTR {
                    return Err(errno.into());
                }
            }
            file.write_all(&start).map(|()| segment)
        };
        create().map_err(|source| Error::Create { folder: folder.into(), len, source })
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What to publish, with [`Key::encode`].
    pub fn key(&self) -> Key {
        Key {
            user_namespace: namespace("user"),
            pid: std::process::id(),
            len: self.len as u64,
            path: self.path.as_os_str().as_bytes().into(),
            extension: Some(Extension {
                token: self.bell.token(),
                token_address: self.bell.token_address(),
                network_namespace: namespace("net"),
            }),
        }
    }

    /// Maps the segment of every rank of the host. `keys` is in the order of their local indexes,
    /// and includes ours.
    pub fn attach(&self, keys: &[(Rank, Key)]) -> Result<Host, Error> {
        let network = namespace("net");
        let member = |&(rank, ref key): &(Rank, Key)| {
            let path = Path::new(OsStr::from_bytes(&key.path));
            let mapping = map(path).map_err(|source| match source.raw_os_error() {
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => Error::Resources { source },
                _ => Error::Unreachable { rank, path: path.into(), source },
            })?;
            let bell =
                key.extension.filter(|ours| network != 0 && ours.network_namespace == network);
            Ok(Member {
                neighbour: Neighbour::new(rank, key.extension.is_some(), bell.is_some()),
                mapping,
                token: bell.map_or(0, |ours| ours.token),
                process: Process::find(key),
            })
        };
        let members = keys.iter().map(member).collect::<Result<_, Error>>()?;
        Host::new(members, self.bell.clone(), self.config.clone())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.path) {
            log::debug!("cannot delete {:?}: {error}", self.path);
        }
    }
}

fn map(path: &Path) -> io::Result<MmapRaw> {
    // Opening a device or a pipe may itself do something, so look first.
    let check = |metadata: fs::Metadata| {
        let is_ours = metadata.uid() == nix::unistd::geteuid().as_raw();
        match metadata.is_file() && is_ours && metadata.len() >= LEAST_LEN {
            true => Ok(()),
            false => Err(io::Error::other("it is not a segment of this user")),
        }
    };
    check(fs::metadata(path)?)?;
    let file = File::options().read(true).write(true).open(path)?;
    check(file.metadata()?)?;
    MmapRaw::map_raw(&file)
}

/// 0 without `/proc`, as in Open MPI.
fn namespace(kind: &str) -> u64 {
    fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |metadata| metadata.ino())
}
