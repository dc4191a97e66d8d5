//! `armnn record`: starts the application, and saves each runtime's stream. One thread reads every
//! connection, and others write the files.

mod application;
mod descendants;
mod files;
mod peers;
mod preload;
mod private_folder;
mod recorder;
mod saving;
mod session;
mod spool;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use accelwire_socket::armnn::{Listener, SOCKET_NAME};
use anyhow::{Result, ensure};
use application::Application;
use files::Files;
use peers::Peers;
use preload::Preload;
use recorder::Recorder;
use session::Sampling;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Limits;
use crate::input;
use crate::output::{Output, note};

const HOW_TO_CONNECT: &str = "To profile an application as it is, run `accelwire armnn record \
    --preload -- APPLICATION`. Or it can turn profiling on itself, by setting \
    m_ProfilingOptions.m_EnableProfiling and m_TimelineEnabled in the IRuntime::CreationOptions \
    that it creates its runtime with (ExecuteNetwork: --enable-external-profiling \
    --timeline-profiling). It must start after this command, in the same network namespace";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the first runtime to run a network goes, or `-` for a pipe; others go to new files
    #[arg(short, long, value_name = "FILE", default_value = files::DEFAULT_NAME)]
    output: PathBuf,
    #[command(flatten)]
    preload: preload::Arguments,
    /// Whose runtimes to take, besides those that COMMAND starts: `me`, a numeric user id or
    /// `anyone` [default: nobody's, or without a command `me`]
    #[arg(long, value_name = "USER")]
    from: Option<Peers>,
    #[command(flatten)]
    sampling: Sampling,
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

pub fn run(arguments: &Arguments, output: &mut Output) -> Result<ExitCode> {
    let is_piped = input::is_standard(&arguments.output);
    if is_piped {
        ensure!(!io::stdout().is_terminal(), "a recording is binary; pipe it, or name a file");
        ensure!(!output.is_json(), "`-o -` and --json both need standard output; drop one");
    }
    let mut listener = Listener::bind(&arguments.socket)?;
    let refusals = peers::admit(&mut listener, arguments.from, !arguments.command.is_empty())?;
    let files = Files::open(&arguments.output, arguments.limits)?;
    let mut preload = Preload::new(&arguments.preload)?;
    let interrupt = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupt))?;
    }
    let application = Application::start(&arguments.command, preload.as_ref(), is_piped)?;
    let (echo, echo_drain) = arguments.echo.then(spool::spool).unzip();
    let echo_writer = echo_drain.map(|drain| thread::spawn(|| drain.feed(io::stderr())));

    let mut recorder = Recorder::new(listener, files, echo, &arguments.sampling, arguments.limits);
    let status = recorder.run(application, &interrupt, preload.as_mut());
    let (files, has_failed) = recorder.stop();
    echo_writer.into_iter().for_each(|writer| _ = writer.join());
    let saved = files.finish(output)?;

    refusals.advice().into_iter().for_each(note);
    if saved.count == 0 {
        let advice = preload.as_ref().map_or(HOW_TO_CONNECT.into(), Preload::why_nothing_connected);
        note(format_args!("no Arm NN runtime was recorded, so nothing was saved. {advice}"));
    }
    let Some(status) = status?.filter(|status| !status.success()) else {
        return Ok(u8::from(has_failed || !saved.is_good).into());
    };
    note(format_args!("the application {}", application::describe_end(status)));
    if saved.count > 0
        && !preload.is_some_and(|preload| preload.has_turned_profiling_on())
        && application::may_have_thrown(status, saved.may_have_run_out_of_buffers)
    {
        note(
            "Arm NN may have run out of send buffers, which fails a load or throws \
             BufferExhaustion (\"No free buffers left\"). Record with --preload, which prevents that",
        );
    }
    Ok(application::exit_code(status).into())
}
