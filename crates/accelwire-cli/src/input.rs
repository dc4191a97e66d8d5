//! File arguments that are read.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Opens `path`, or standard input for `-`. Reading a file shows progress on a terminal.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(open_all(&[path])?.remove(0))
}

/// As [`open`], with one progress bar for all the files.
pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Box<dyn Read>>> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let open = |path: &Path| -> Result<Box<dyn Read>> {
        if is_standard(path) {
            return Ok(Box::new(io::stdin()));
        }
        ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        bar.update(|state| {
            let len = file.metadata().map_or(0, |file| file.len());
            state.set_len(state.len().unwrap_or(0) + len);
        });
        Ok(Box::new(bar.wrap_read(file)))
    };
    paths.iter().map(|path| open(path.as_ref())).collect()
}

/// Whether `path` stands for standard input.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Fails if writing `output` would destroy `input`, under whatever names the two go: a link, or
/// `-` with the file on standard input.
pub fn refuse_to_overwrite(output: &Path, input: &Path) -> Result<()> {
    let input = if is_standard(input) { metadata_of(io::stdin()) } else { input.metadata() };
    // A terminal, a socket or `/dev/null` can be both, and loses nothing by it.
    let is_stored =
        |file: &Metadata| !file.file_type().is_char_device() && !file.file_type().is_socket();
    let is_input = output.metadata().ok().filter(is_stored).zip(input.ok());
    ensure!(
        !is_input.is_some_and(|(output, input)| is_same_file(&output, &input)),
        "writing {} would overwrite the input; name another file",
        output.display()
    );
    Ok(())
}

/// What an open descriptor refers to.
pub fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}
