//! Where `cdi rx -o` writes: the payloads of one stream from one transmitter, back to back.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::net::SocketAddrV4;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use accelwire_core::cdi::payload::Payload;
use accelwire_core::cdi::stream::StreamId;
use anyhow::{Context, Result, ensure};

use crate::input::{is_same_file, is_standard, metadata_of};
use crate::output::OutputFile;

pub struct Recording {
    path: PathBuf,
    sink: Sink,
    /// The transmitter and the stream that are being written.
    source: Option<(SocketAddrV4, Option<StreamId>)>,
    /// Transmitters that a newer one has taken over from.
    replaced: BTreeSet<SocketAddrV4>,
    has_skipped_a_stream: bool,
}

enum Sink {
    /// An older file of that name stays until the first payload is whole. From then on the file
    /// grows in place, since a recording is too large to copy and useful wherever it ends.
    Draft(OutputFile),
    Open(File),
    /// A pipe whose reader has gone.
    Closed,
}

impl Recording {
    /// If `path` is standard output, everything that is printed goes to standard error from now on.
    pub fn create(path: &Path) -> Result<Self> {
        let existing = path.metadata().ok();
        let stdout = metadata_of(io::stdout()).ok();
        let is_stdout = existing.as_ref().zip(stdout).is_some_and(|(a, b)| is_same_file(a, &b));
        let sink = if is_standard(path) || is_stdout && path != Path::new("/dev/null") {
            ensure!(!io::stdout().is_terminal(), "payloads are not for a terminal; add a pipe");
            let data = io::stdout().as_fd().try_clone_to_owned()?;
            nix::unistd::dup2_stdout(io::stderr())?;
            Sink::Open(data.into())
        } else if existing.is_some_and(|file| !file.is_file()) {
            Sink::Open(append_to(path)?)
        } else {
            Sink::Draft(OutputFile::create(path, &[])?)
        };
        let (source, replaced, has_skipped_a_stream) = Default::default();
        Ok(Self { path: path.into(), sink, source, replaced, has_skipped_a_stream })
    }

    /// Whether it writes to a file that nothing has been written to yet.
    pub fn is_new_file(&self) -> bool {
        matches!(self.sink, Sink::Draft(_))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.sink, Sink::Closed)
    }

    /// Writes a payload, unless it is of another stream than the first, or of an older transmitter.
    pub fn offer(&mut self, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
        let stream = payload.stream.as_ref().map(|stream| stream.id);
        let (writer, wanted) = self.source.get_or_insert((peer, stream));
        if stream != *wanted {
            if !std::mem::replace(&mut self.has_skipped_a_stream, true) {
                log::warn!("only the stream that came first is written; choose with --stream");
            }
            return Ok(());
        }
        if self.replaced.contains(&peer) {
            return Ok(());
        }
        // A transmitter that restarts has a new address, and its old one may not be known to be gone.
        if *writer != peer {
            log::info!("writing the payloads of {peer} from here on, and no more of {writer}");
            self.replaced.insert(std::mem::replace(writer, peer));
        }
        self.write(&payload.data)
    }

    /// A transmitter has left. If it was being written, any other may take over.
    pub fn forget(&mut self, peer: SocketAddrV4) {
        let was_writer = self.source.is_some_and(|(writer, _)| writer == peer);
        self.replaced.retain(|&other| !was_writer && other != peer);
    }

    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.sink = match std::mem::replace(&mut self.sink, Sink::Closed) {
            Sink::Draft(mut draft) => {
                draft.write_all(data)?;
                draft.finish()?;
                Sink::Open(append_to(&self.path)?)
            }
            Sink::Open(mut file) => match file.write_all(data) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Sink::Closed,
                written => {
                    written.with_context(|| format!("cannot write {}", self.path.display()))?;
                    Sink::Open(file)
                }
            },
            Sink::Closed => Sink::Closed,
        };
        Ok(())
    }
}

fn append_to(path: &Path) -> Result<File> {
    File::options()
        .append(true)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}
