//! The loop of `record`. It never leaves or closes a device's socket unasked, as either can abort the
//! application.

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use accelwire_os::{Clock, Watch};
use accelwire_socket::armnn::{Error, Listener};
use anyhow::Result;

use super::application::Application;
use super::files::Files;
use super::peers;
use super::preload::Preload;
use super::session::{Sampling, Session, Turn};
use super::spool::Spool;
use crate::armnn::Limits;
use crate::output::note;

/// How often to look at the command and at signals.
const TICK: Duration = Duration::from_millis(25);

/// `timeout` signals a process and then its group, which is one request and not two.
const SAME_INTERRUPT: Duration = Duration::from_millis(100);

/// Connections that have not introduced themselves. Beyond it, the oldest is dropped.
const MAX_SILENT: usize = 128;

/// When descriptors run out, a connection that has been silent for this long gives up its own.
const SILENCE_WHEN_SHORT: Duration = Duration::from_millis(500);

/// After the command's end, a runtime that stays for this long is named.
const LONG_WAIT: Duration = Duration::from_secs(2);

pub struct Recorder<'a> {
    listener: Listener,
    files: Files,
    echo: Option<Spool>,
    sampling: &'a Sampling,
    limits: Limits,
    sessions: Vec<Session>,
    interrupted_at: Option<Instant>,
    was_short_of_descriptors: bool,
    has_failed: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(
        listener: Listener,
        files: Files,
        echo: Option<Spool>,
        sampling: &'a Sampling,
        limits: Limits,
    ) -> Self {
        Self {
            listener,
            files,
            echo,
            sampling,
            limits,
            sessions: Vec::new(),
            interrupted_at: None,
            was_short_of_descriptors: false,
            has_failed: false,
        }
    }

    /// Runs until the command and the devices are done, and gives the command's status.
    pub fn run(
        &mut self,
        mut application: Option<Application>,
        interrupt: &AtomicBool,
        mut preload: Option<&mut Preload>,
    ) -> Result<Option<ExitStatus>> {
        let (clock, mut over_since, mut has_told) = (Clock::new(), None, false);
        loop {
            // Asked first, so that whatever the command sent before its end is read below.
            let has_ended = application.as_ref().is_some_and(Application::has_ended);
            let backlog_is_empty = self.accept(&clock);
            let status = application.as_mut().map(|it| it.reap(has_ended)).transpose()?;
            if interrupt.swap(false, Relaxed) && self.interrupt(application.is_some()) {
                return Ok(status.flatten());
            }
            let is_busy = self.serve();
            if let Some(preload) = &mut preload {
                preload.read_notes();
            }
            if has_ended || application.is_none() && self.interrupted_at.is_some() {
                if backlog_is_empty && !self.sessions.iter().any(Session::is_device) {
                    return Ok(status.flatten());
                }
                if !has_told && over_since.get_or_insert_with(Instant::now).elapsed() > LONG_WAIT {
                    has_told = true;
                    for process in self.sessions.iter().filter_map(Session::process) {
                        note(format_args!("waiting for {process}, whose runtime is still open"));
                    }
                }
            }
            if !is_busy {
                let mut watches: Vec<_> = self.sessions.iter().map(Session::watch).collect();
                watches.push(Watch::new(self.listener.as_fd(), backlog_is_empty, false));
                // It fails if the limit of descriptors is lowered below the number that we watch.
                if accelwire_os::poll(&mut watches, &clock, clock.after(Some(TICK))).is_err() {
                    thread::sleep(TICK);
                }
            }
        }
    }

    /// Closes every session and spool, so that the writers can end. Also says whether data was lost.
    pub fn stop(mut self) -> (Files, bool) {
        self.sessions.into_iter().for_each(|mut session| session.save(&mut self.files, false));
        peers::release_strangers(self.listener);
        (self.files, self.has_failed)
    }

    /// Acts on Ctrl-C, and says whether to leave at once.
    fn interrupt(&mut self, has_command: bool) -> bool {
        if let Some(first) = self.interrupted_at {
            let insists = first.elapsed() > SAME_INTERRUPT;
            self.has_failed |= insists;
            return insists;
        }
        self.interrupted_at = Some(Instant::now());
        self.sessions.iter_mut().for_each(Session::quiesce);
        if has_command || self.sessions.iter().any(Session::is_device) {
            note(
                "profiling is off; waiting for the application to end. \
                 Another Ctrl-C leaves at once, which can abort the application",
            );
        }
        false
    }

    /// Takes some waiting connections, and says whether that was all.
    fn accept(&mut self, clock: &Clock) -> bool {
        for _ in 0..MAX_SILENT / 2 {
            let mut session = match self.listener.accept(Some(Duration::ZERO)) {
                Ok(socket) => Session::new(socket, self.limits.host(), self.echo.clone()),
                Err(Error::TimedOut) => return true,
                Err(error) => {
                    // With no descriptor free, `accept` fails even if nobody is waiting.
                    let watch = Watch::new(self.listener.as_fd(), true, false);
                    let now = Some(clock.now());
                    let is_empty =
                        accelwire_os::poll(&mut [watch], clock, now).is_ok_and(|n| n == 0);
                    if !is_empty {
                        self.make_room(error);
                    }
                    return is_empty;
                }
            };
            if self.interrupted_at.is_some() {
                session.quiesce();
            }
            self.sessions.push(session);
        }
        false
    }

    fn make_room(&mut self, error: Error) {
        if !std::mem::replace(&mut self.was_short_of_descriptors, true) {
            note(format_args!(
                "a connection must wait until another closes ({:#}); raise `ulimit -n`",
                anyhow::Error::new(error)
            ));
        }
        let is_idle = |it: &mut Session| !it.is_device() && it.age() >= SILENCE_WHEN_SHORT;
        self.sessions.extract_if(.., is_idle).for_each(Session::cut_off);
    }

    /// Gives each connection a turn, and says whether any has more to read.
    fn serve(&mut self) -> bool {
        let mut is_busy = false;
        self.sessions.retain_mut(|session| {
            let turn = session.serve(self.sampling, &mut self.files);
            is_busy |= turn == Turn::Busy;
            self.has_failed |= session.lost_data;
            turn != Turn::Closed
        });
        let silent = self.sessions.iter().filter(|session| !session.is_device()).count();
        let oldest = self.sessions.extract_if(.., |session| !session.is_device());
        for session in oldest.take(silent.saturating_sub(MAX_SILENT)) {
            session.cut_off();
            log::info!("dropped the oldest of {silent} silent connections");
        }
        is_busy
    }
}
