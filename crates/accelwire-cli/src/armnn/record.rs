//! `armnn record`: one thread reads every connection, and others write the files.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use accelwire_os::{Clock, Watch};
use accelwire_socket::armnn::{Error, Listener, SOCKET_NAME};
use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Limits;
use super::recording::Files;
use super::session::{Session, Turn};
use super::spool::{Spool, spool};
use crate::output::{Output, note};

/// How often to look at the command and at signals.
const TICK: Duration = Duration::from_millis(25);

/// `timeout` signals a process and then its group, which is one request and not two.
const SAME_INTERRUPT: Duration = Duration::from_millis(100);

/// Connections that have not introduced themselves. Beyond it, the oldest is dropped.
const MAX_STRANGERS: usize = 128;

const HOW_TO_CONNECT: &str = "no Arm NN runtime connected, so nothing was saved. An application \
    turns profiling on by setting m_ProfilingOptions.m_EnableProfiling and m_TimelineEnabled in \
    the IRuntime::CreationOptions that it creates its runtime with (ExecuteNetwork: \
    --enable-external-profiling --timeline-profiling). It must start after this command, in the \
    same network namespace";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the first runtime's stream goes; later ones go to numbered files beside it
    #[arg(short, long, value_name = "FILE", default_value = "armnn.bin")]
    output: PathBuf,
    /// Counters to sample: ids, names or `all`. Sampling can abort a very busy application
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub counters: Vec<String>,
    /// Microseconds between samples; Arm NN allows no fewer than 10000
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub period_us: u32,
    /// Dump every packet to standard error, as hex
    #[arg(long)]
    echo: bool,
    /// The abstract socket to listen on
    #[arg(long, value_name = "NAME", default_value = SOCKET_NAME)]
    socket: String,
    #[command(flatten)]
    limits: Limits,
    /// The application to start
    #[arg(last = true)]
    command: Vec<OsString>,
}

struct Recorder<'a> {
    arguments: &'a Arguments,
    listener: Listener,
    files: Files,
    echo: Option<Spool>,
    sessions: Vec<Session>,
    interrupted_at: Option<Instant>,
    failed: bool,
}

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<ExitCode> {
    ensure!(arguments.output.as_os_str() != "-", "a recording needs a file name, and not `-`");
    let listener = Listener::bind(&arguments.socket)?;
    let files = Files::open(&arguments.output)?;
    let interrupt = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupt))?;
    }
    let child = start(&arguments.command)?;
    let (echo, echo_drain) = arguments.echo.then(spool).unzip();
    let echo_writer = echo_drain.map(|drain| thread::spawn(|| drain.feed(io::stderr())));

    let sessions = Vec::new();
    let mut recorder = Recorder {
        arguments,
        listener,
        files,
        echo,
        sessions,
        interrupted_at: None,
        failed: false,
    };
    let status = recorder.record(child, &interrupt);
    let (files, failed) = recorder.stop();
    echo_writer.into_iter().for_each(|writer| _ = writer.join());

    if files.is_empty() {
        note(HOW_TO_CONNECT);
    }
    let failed = !files.finish(output)? || failed;
    // A shell reports death by a signal in the same way.
    let code = status?.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
    Ok(ExitCode::from(code.filter(|&code| code != 0).map_or(failed.into(), |code| code as u8)))
}

fn start(command: &[OsString]) -> Result<Option<Child>> {
    let Some((program, rest)) = command.split_first() else {
        note("listening; start the application now, and press Ctrl-C to stop");
        return Ok(None);
    };
    let child = Command::new(program).args(rest).spawn();
    Ok(Some(child.with_context(|| format!("cannot start {}", program.display()))?))
}

impl Recorder<'_> {
    /// Runs until the command and the devices are done, and gives the command's status.
    fn record(
        &mut self,
        mut child: Option<Child>,
        interrupt: &AtomicBool,
    ) -> Result<Option<ExitStatus>> {
        let clock = Clock::new();
        loop {
            // Asked first, so that whatever the command sent before its end is read below.
            let status = child.as_mut().map(Child::try_wait).transpose()?;
            if interrupt.swap(false, Relaxed) && self.interrupt() {
                return Ok(status.flatten());
            }
            let backlog_is_empty = self.accept();
            let busy = self.serve();
            let is_over = status.map_or(self.interrupted_at.is_some(), |status| status.is_some());
            if is_over && backlog_is_empty && !self.sessions.iter().any(Session::is_device) {
                return Ok(status.flatten());
            }
            if !busy {
                let mut watches: Vec<_> = self.sessions.iter().map(Session::watch).collect();
                watches.push(Watch::new(self.listener.as_fd(), backlog_is_empty, false));
                accelwire_os::poll(&mut watches, &clock, clock.after(Some(TICK)))?;
            }
        }
    }

    /// Acts on Ctrl-C, and says whether to leave at once.
    fn interrupt(&mut self) -> bool {
        if let Some(first) = self.interrupted_at {
            let insists = first.elapsed() > SAME_INTERRUPT;
            self.failed |= insists;
            return insists;
        }
        self.interrupted_at = Some(Instant::now());
        self.sessions.iter_mut().for_each(Session::quiesce);
        if !self.arguments.command.is_empty() || self.sessions.iter().any(Session::is_device) {
            note(
                "profiling is off; waiting for the application to end. \
                 Another Ctrl-C leaves at once, which can abort the application",
            );
        }
        false
    }

    /// Takes some waiting connections, and says whether that was all.
    fn accept(&mut self) -> bool {
        for _ in 0..MAX_STRANGERS / 2 {
            let mut session = match self.listener.accept(Some(Duration::ZERO)) {
                Ok(socket) => Session::new(socket, self.arguments.limits.host(), self.echo.clone()),
                Err(Error::TimedOut) => return true,
                // Out of descriptors. Leaving would abort the applications that are connected.
                Err(error) => {
                    log::debug!("cannot accept a connection yet: {error:?}");
                    return false;
                }
            };
            if self.interrupted_at.is_some() {
                session.quiesce();
            }
            self.sessions.push(session);
        }
        false
    }

    /// Gives each connection a turn, and says whether any has more to read.
    fn serve(&mut self) -> bool {
        let strangers = self.sessions.iter().filter(|session| !session.is_device()).count();
        let (mut excess, mut busy) = (strangers.saturating_sub(MAX_STRANGERS), false);
        self.sessions.retain_mut(|session| {
            let turn = session.serve(self.arguments, &mut self.files);
            busy |= turn == Turn::Busy;
            self.failed |= session.lost_data;
            if excess > 0 && !session.is_device() {
                log::info!("dropped the oldest of {strangers} silent connections");
                excess -= 1;
                return false;
            }
            turn != Turn::Closed
        });
        busy
    }

    /// Closes every socket and spool, so that the writers can end.
    fn stop(self) -> (Files, bool) {
        (self.files, self.failed)
    }
}
