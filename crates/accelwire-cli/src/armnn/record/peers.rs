//! Whose runtimes `record` takes. Anybody in the network namespace can connect to its socket.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use accelwire_socket::armnn::{Credentials, Listener};
use anyhow::{Context, Result};

use super::descendants::Descendants;
use crate::output::note;

/// The value of `--from`.
#[derive(Clone, Copy)]
pub enum Peers {
    Me,
    User(u32),
    Anyone,
}

/// Remembers whether the listener has refused anybody.
pub struct Refusals {
    any: Arc<AtomicBool>,
    reason: &'static str,
}

impl FromStr for Peers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "me" => Ok(Self::Me),
            "anyone" => Ok(Self::Anyone),
            uid => uid.parse().map(Self::User).or(Err("give `me`, `anyone` or a numeric user id")),
        }
    }
}

/// Admits the descendants of the command, which must not have started yet, and `peers`. With
/// neither, it admits our own user.
pub fn admit(listener: &mut Listener, peers: Option<Peers>, has_command: bool) -> Result<Refusals> {
    let descendants = has_command.then(Descendants::track).transpose();
    let descendants = descendants.context("cannot follow the command's processes in /proc")?;
    let peers = peers.or((!has_command).then_some(Peers::Me));
    let reason = match peers {
        None => "the command did not start it, or it had ended before we could tell",
        Some(_) => "it is another user's",
    };
    let any = Arc::<AtomicBool>::default();
    let refusals = Refusals { any: Arc::clone(&any), reason };
    listener.admit(move |peer| {
        let is_admitted = peers.is_some_and(|peers| peers.include(peer))
            || descendants.as_ref().zip(peer.pid).is_some_and(|(ours, pid)| ours.include(pid));
        any.fetch_or(!is_admitted, Relaxed);
        is_admitted
    });
    Ok(refusals)
}

impl Peers {
    fn include(self, peer: &Credentials) -> bool {
        match self {
            Self::Me => peer.is_own_user(),
            Self::User(uid) => peer.uid == uid,
            Self::Anyone => true,
        }
    }
}

impl Refusals {
    pub fn advice(&self) -> Option<String> {
        let reason = self.reason;
        self.any.load(Relaxed).then(|| {
            format!(
                "a process was not recorded: {reason}. `--from me`, `--from UID` or \
                 `--from anyone` takes more"
            )
        })
    }
}

/// Closing a refused runtime's socket can abort its application, and waiting for it would let a
/// stranger hold us up. So each goes to a `cat`, which ends when the application does.
pub fn release_strangers(listener: Listener) {
    for socket in listener.take_refused() {
        let mut holder = Command::new("cat");
        holder.stdin(OwnedFd::from(socket)).stdout(Stdio::null()).stderr(Stdio::null());
        if let Err(error) = holder.current_dir("/").process_group(0).spawn() {
            note(format_args!(
                "warning: cannot start `cat`, so a refused process is cut off: {error}"
            ));
        }
    }
}
