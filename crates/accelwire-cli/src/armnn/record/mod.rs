//! `armnn record`: starts the application, and saves each runtime's stream. One thread reads every
//! connection, and others write the files.

mod application;
mod files;
mod preload;
mod recorder;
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
use files::Files;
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
    /// Where the first runtime's stream goes, or `-` for a pipe; later ones go to numbered files
    #[arg(short, long, value_name = "FILE", default_value = files::DEFAULT_NAME)]
    output: PathBuf,
    /// Turn profiling on in an unchanged application, and keep it from running out of buffers
    #[arg(long, requires = "command")]
    preload: bool,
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
    let listener = Listener::bind(&arguments.socket)?;
    let files = Files::open(&arguments.output, arguments.limits)?;
    let mut preload = arguments.preload.then(Preload::new).transpose()?;
    let interrupt = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupt))?;
    }
    let child = application::start(&arguments.command, preload.as_ref(), is_piped)?;
    let (echo, echo_drain) = arguments.echo.then(spool::spool).unzip();
    let echo_writer = echo_drain.map(|drain| thread::spawn(|| drain.feed(io::stderr())));

    let mut recorder = Recorder::new(listener, files, echo, &arguments.sampling, arguments.limits);
    let status = recorder.run(child, &interrupt, preload.as_mut());
    let (files, has_failed) = recorder.stop();
    echo_writer.into_iter().for_each(|writer| _ = writer.join());
    let saved = files.finish(output)?;

    if saved.count == 0 {
        let advice = preload.as_ref().map_or(HOW_TO_CONNECT, Preload::why_nothing_connected);
        note(format_args!("no Arm NN runtime connected, so nothing was saved. {advice}"));
    }
    preload.iter().flat_map(Preload::warnings).for_each(note);
    let Some(status) = status?.filter(|status| !status.success()) else {
        return Ok(u8::from(has_failed || !saved.is_whole).into());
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
