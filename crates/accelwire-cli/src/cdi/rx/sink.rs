//! A file or a pipe that a recording grows in. A file holds only whole pieces, whatever fails.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::input::{is_same_file, is_standard, metadata_of};

/// What to do with a file that has something in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Replace,
    Append,
}

pub struct Sink {
    pub path: PathBuf,
    /// A named pipe is opened at the first write, since that waits for its reader.
    file: Option<File>,
    /// Whether it is a regular file that was opened by its name.
    is_named_file: bool,
    /// Where the next piece goes. Anything after that is cut off by the first write.
    pub length: u64,
    has_written: bool,
    was_created: bool,
}

impl Sink {
    pub fn is_standard_output(path: &Path) -> bool {
        let both = path.metadata().ok().zip(metadata_of(io::stdout()).ok());
        is_standard(path)
            || both.is_some_and(|(a, b)| is_same_file(&a, &b)) && path != Path::new("/dev/null")
    }

    /// Everything that is printed goes to standard error from now on.
    pub fn take_standard_output() -> Result<Self> {
        ensure!(!io::stdout().is_terminal(), "a recording is not for a terminal; add a pipe");
        let file = io::stdout().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdout(io::stderr())?;
        Ok(Self::pipe("standard output".as_ref(), Some(file.into())))
    }

    /// An older file is not changed before the first write.
    pub fn open(path: &Path, existing: Existing) -> Result<Self> {
        let (name, old) = (path.display(), path.metadata().ok());
        ensure!(!path.is_dir(), "{name} is a folder; name a file");
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok(Self::pipe(path, None));
        }
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.with_context(|| format!("cannot create {name}"))?;
        // Not every file system has locks, and they only guard against a mistake.
        let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        ensure!(!is_taken, "{name} is already being recorded to");
        let length = match (file.metadata()?.len(), existing) {
            (0, _) | (_, Existing::Replace) => 0,
            (length, Existing::Append) => length,
            (_, Existing::Refuse) => bail!("{name} exists; add --force to replace it, or --append"),
        };
        let (path, file, was_created) = (path.into(), Some(file), old.is_none());
        Ok(Self { path, file, is_named_file: true, length, has_written: false, was_created })
    }

    /// For `out.y4m`: `out.2.y4m`, or the first higher number that is free. It gives that number.
    pub fn open_part(first: &Path, lowest: u32) -> Result<(Self, u32)> {
        let name = |number| {
            let mut extension = std::ffi::OsString::from(format!("{number}"));
            extension.extend(first.extension().into_iter().flat_map(|end| [".".as_ref(), end]));
            first.with_extension(extension)
        };
        let number = (lowest..u32::MAX).find(|&it| !name(it).exists()).unwrap_or(u32::MAX);
        Ok((Self::open(&name(number), Existing::Refuse)?, number))
    }

    fn pipe(path: &Path, file: Option<File>) -> Self {
        let (path, length) = (path.into(), 0);
        Self { path, file, is_named_file: false, length, has_written: false, was_created: false }
    }

    /// The file, if it may be read, and written at any place.
    pub fn named_file(&self) -> Option<&File> {
        self.file.as_ref().filter(|_| self.is_named_file)
    }

    /// Writes all of `pieces`, or to a regular file none of them.
    pub fn write(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        let mut file = match &self.file {
            Some(file) => file,
            None => &*self.file.insert(File::options().append(true).open(&self.path)?),
        };
        if !std::mem::replace(&mut self.has_written, true) {
            if self.is_named_file {
                file.set_len(self.length)?;
                file.seek(SeekFrom::Start(self.length))?;
            }
            self.length = file.metadata()?.len();
        }
        if let Err(error) = pieces.iter().try_for_each(|piece| file.write_all(piece)) {
            // This fails on a pipe, where nothing can be taken back.
            _ = file.set_len(self.length);
            return Err(error);
        }
        self.length += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        Ok(())
    }

    /// Some file systems report a full disk only now.
    pub fn finish(&self) -> io::Result<()> {
        match self.named_file().filter(|_| self.has_written).map(File::sync_data) {
            Some(Err(error)) if error.kind() != ErrorKind::InvalidInput => Err(error),
            _ => Ok(()),
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if self.was_created && self.length == 0 {
            _ = fs::remove_file(&self.path);
        } else if self.file.is_none() {
            // A reader that waits at a named pipe gets its end.
            use std::os::unix::fs::OpenOptionsExt;
            _ = File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(&self.path);
        }
    }
}
