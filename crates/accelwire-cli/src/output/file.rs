//! Writes a command's output files, so that an old file is replaced only by a whole new one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::input::{is_same_file, metadata_of, refuse_to_overwrite};

/// A buffered output that takes the place of the named file only in [`finish`](Self::finish).
///
/// Until then the data is in a file without a name, so an error or a signal leaves the folder as it
/// was. A device or a pipe, such as `/dev/stdout`, is written directly. Create it once the input
/// has been recognised.
pub struct OutputFile {
    file: BufWriter<File>,
    path: PathBuf,
    /// The regular file to replace, with links followed.
    target: Option<PathBuf>,
}

impl OutputFile {
    /// Fails if `path` cannot be written, or is one of `inputs`, where `-` is standard input.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        inputs.iter().try_for_each(|input| refuse_to_overwrite(path, input))?;
        let (file, target) =
            open(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), path: path.into(), target })
    }

    /// Puts the file in place.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let Some(target) = &self.target else { return Ok(()) };
        Ok(replace(target, self.file.get_mut()).map_err(|error| self.explain(error))?)
    }

    /// A pipe whose reader has gone takes everything, as standard output does.
    fn outcome<T>(&self, result: io::Result<T>, if_closed: T) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(if_closed),
            result => result.map_err(|error| self.explain(error)),
        }
    }

    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display()))
    }
}

/// Errors name the file.
impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes);
        self.outcome(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.file.flush();
        self.outcome(flushed, ())
    }
}

/// Gives the file to write now, and the one that it replaces later, if any.
fn open(path: &Path) -> io::Result<(File, Option<PathBuf>)> {
    let existing = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let target = follow_links(path);
            return Ok((tempfile::tempfile_in(folder(&target))?, Some(target)));
        }
        existing => existing?,
    };
    // With `> FILE`, a new file in its place would lose all that is printed.
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        if metadata_of(stream).is_ok_and(|stream| is_same_file(&stream, &existing)) {
            return Ok((stream.try_clone_to_owned()?.into(), None));
        }
    }
    let file = File::options().write(true).open(path)?;
    if !existing.is_file() {
        return Ok((file, None));
    }
    let target = follow_links(path);
    let draft = tempfile::tempfile_in(folder(&target)).or_else(|_| tempfile::tempfile())?;
    Ok((draft, Some(target)))
}

fn replace(target: &Path, draft: &mut File) -> io::Result<()> {
    let old = target.metadata().ok();
    // The umask applies to these, as it does to any new file.
    let beside = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder(target));
    if let Ok(mut new) = beside {
        old.map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions()))?;
        draft.rewind()?;
        io::copy(draft, new.as_file_mut())?;
        if new.persist(target).is_ok() {
            return Ok(());
        }
    }
    // A file in a read-only folder, or one mounted into a container, can only be rewritten.
    draft.rewind()?;
    io::copy(draft, &mut File::create(target)?).map(drop)
}

/// Where `path` leads, even if no file is there yet. A name under `/proc` is kept, since it stands
/// for a file that some process has open.
fn follow_links(path: &Path) -> PathBuf {
    let is_open_file =
        |path: &Path| folder(path).canonicalize().is_ok_and(|f| f.starts_with("/proc"));
    let mut path = path.to_owned();
    while let Some(next) = fs::read_link(&path).ok().filter(|_| !is_open_file(&path)) {
        path = folder(&path).join(next);
    }
    path
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
