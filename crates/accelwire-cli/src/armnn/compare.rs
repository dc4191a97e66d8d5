//! `armnn compare`: prints the library's comparison of two sets of recordings, and can fail a CI job.

use std::path::PathBuf;
use std::process::ExitCode;

use accelwire_core::armnn::compare::{Change, Comparison, Config, Gate, NetworkChanges, Verdict};
use accelwire_core::armnn::summary::Summary;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::report::{Reading, Report, counted, duration};
use crate::output::{Output, note};

/// As with `diff`, 1 is an answer and 2 means that there is none.
const CANNOT_COMPARE: u8 = 2;

/// The recordings are sound, and do not show on which side of the limit the change is.
const CANNOT_TELL: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording from before the change
    #[arg(required_unless_present_any = ["bases", "news"], conflicts_with_all = ["bases", "news"])]
    base: Option<PathBuf>,
    /// The recording from after it
    #[arg(required_unless_present_any = ["bases", "news"])]
    new: Option<PathBuf>,
    /// Instead of BASE: several runs from before the change
    #[arg(long = "base", value_name = "FILE", num_args = 1.., requires = "news")]
    bases: Vec<PathBuf>,
    /// Instead of NEW: several runs from after it
    #[arg(long = "new", value_name = "FILE", num_args = 1.., requires = "bases")]
    news: Vec<PathBuf>,
    /// Exit with 1 if an inference became slower by more than PCT percent, and 3 if it cannot tell
    #[arg(long, value_name = "PCT", value_parser = parse_percent)]
    fail_over: Option<f64>,
    /// Show only the N layers of each network that changed most
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    reading: Reading,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent.filter(|n| (0.0..f64::INFINITY).contains(n)).ok_or("give a percentage, such as 5")
}

pub fn run(arguments: &Arguments, output: &mut Output) -> ExitCode {
    match compare(arguments, output) {
        Ok(Gate::Pass) => ExitCode::SUCCESS,
        Ok(Gate::Fail) => ExitCode::FAILURE,
        Ok(Gate::CannotTell) => CANNOT_TELL.into(),
        Err(error) => {
            note(format_args!("{error:#}"));
            CANNOT_COMPARE.into()
        }
    }
}

fn compare(arguments: &Arguments, output: &mut Output) -> Result<Gate> {
    let Arguments { base, bases, new, news, reading, .. } = arguments;
    let base = summarize(&[base.as_slice(), bases].concat(), reading, output)?;
    let new = summarize(&[new.as_slice(), news].concat(), reading, output)?;
    let limit = arguments.fail_over.map(|percent| percent / 100.0);
    let mut config = Config::default();
    config.min_change = config.min_change.min(limit.unwrap_or(f64::INFINITY));
    let comparison = Comparison::new(&base, &new, &config);
    for network in &comparison.networks {
        print_network(network, arguments.top, output)?;
    }
    // Last, so that it is still on the screen after hundreds of layers.
    let inferences = || comparison.networks.iter().map(|network| &network.inference);
    inferences().try_for_each(|inference| output.text(conclusion(inference)))?;
    output.flush()?;

    let Some(limit) = limit else { return Ok(Gate::Pass) };
    ensure!(inferences().any(|it| it.fraction().is_some()), "no network ran on both sides");
    inferences().try_for_each(|inference| print_gate(inference, limit, output))?;
    Ok(comparison.gate(limit))
}

fn summarize(files: &[PathBuf], reading: &Reading, output: &mut Output) -> Result<Summary> {
    let mut report = Report::with(reading);
    report.lists_inferences = false;
    for file in files {
        report.read(file, reading, output)?.map_or(Ok(()), Err)?;
    }
    let summary = report.into_summary();
    let names = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
    ensure!(
        summary.inferences > summary.unfinished,
        "there is no finished inference to compare in {}",
        names.join(", ")
    );
    Ok(summary)
}

fn print_gate(inference: &Change, limit: f64, output: &mut Output) -> Result<()> {
    let label = &inference.label;
    let result = match inference.gate(limit) {
        Gate::Pass => "pass",
        Gate::Fail => {
            let change = signed_percent(inference);
            note(format_args!("{label} is slower ({change}) than --fail-over allows"));
            "fail"
        }
        Gate::CannotTell => {
            let reason = match inference.verdict {
                Verdict::Added | Verdict::Removed => "only one side ran it".into(),
                Verdict::TooFew => "each side needs five inferences or more".into(),
                _ => format!(
                    "the change may be {}. Record more inferences, or more runs for --base and --new",
                    percent_range(inference)
                ),
            };
            note(format_args!("cannot tell whether {label} is within --fail-over: {reason}"));
            "cannot_tell"
        }
    };
    output.json(|| json!({ "type": "gate", "network": label, "result": result }))
}

fn print_network(network: &NetworkChanges, top: Option<usize>, output: &mut Output) -> Result<()> {
    let (name, layers) = (&network.inference.label, &network.layers);
    let (layers, hidden) = layers.split_at(top.unwrap_or(usize::MAX).min(layers.len()));
    let scopes = [
        ("inference", std::slice::from_ref(&network.inference)),
        ("between_layers", network.between_layers.as_slice()),
        ("kind", &network.kinds),
        ("backend", &network.backends),
        ("layer", layers),
    ];
    for (scope, changes) in scopes {
        changes.iter().try_for_each(|change| output.json(|| to_json(change, scope, name)))?;
    }
    let whole = [row("(inference)", &network.inference)];
    let between = network.between_layers.iter().map(|change| row("(between layers)", change));
    print_table(&format!("network {name}"), whole.into_iter().chain(between), output)?;
    for (scope, changes) in scopes[2..].iter().filter(|(_, changes)| !changes.is_empty()) {
        print_table(scope, changes.iter().map(|change| row(&change.label, change)), output)?;
    }
    if !hidden.is_empty() {
        output.text(format!("({} changed less)", counted(hidden.len() as u64, "other layer")))?;
    }
    Ok(())
}

fn print_table(
    heading: &str,
    rows: impl Iterator<Item = [String; 6]>,
    output: &mut Output,
) -> Result<()> {
    output.table([heading, ">base", ">new", ">change", ">", ""], rows)?;
    output.text("")
}

fn row(label: &str, change: &Change) -> [String; 6] {
    let sides = [&change.base, &change.new].map(Option::as_ref);
    let [base, new] = sides.map(|side| duration(side.map(|side| side.fastest_ns)));
    let sign = if change.difference_ns() < 0 { '-' } else { '+' };
    let difference = format!("{sign}{}", duration(Some(change.difference_ns().unsigned_abs())));
    let mut remark = verdict(change).replace('_', " ");
    if let ([Some(from), Some(to)], true) = (backends(change), change.has_moved()) {
        remark += &format!(", moved from {from} to {to}");
    }
    [label.into(), base, new, difference, signed_percent(change), remark]
}

fn conclusion(inference: &Change) -> String {
    let [base, new] = [&inference.base, &inference.new].map(|s| s.as_ref().map_or(0, |s| s.count));
    let (label, change) = (&inference.label, signed_percent(inference));
    let counts = format!("{change}, over {base} and {new} inferences");
    match inference.verdict {
        Verdict::Added => format!("{label}: added"),
        Verdict::Removed => format!("{label}: removed"),
        Verdict::Noise => format!("{label}: no change beyond noise ({counts})"),
        Verdict::CannotTell => {
            format!("{label}: cannot tell ({counts}; it may be {})", percent_range(inference))
        }
        Verdict::TooFew => format!("{label}: too few inferences to tell ({counts})"),
        _ => format!("{label}: {} ({counts})", verdict(inference)),
    }
}

fn to_json(change: &Change, scope: &str, network: &str) -> Value {
    let (base, new) = (change.base.as_ref(), change.new.as_ref());
    let ([base_backend, new_backend], range) = (backends(change), change.fraction_range());
    json!({
        "type": "change", "scope": scope, "network": network, "name": change.label,
        "base_ns": base.map(|side| side.fastest_ns), "new_ns": new.map(|side| side.fastest_ns),
        "difference_ns": change.difference_ns(),
        "percent": change.fraction().map(|fraction| 100.0 * fraction),
        "percent_low": range.as_ref().map(|range| 100.0 * range.start()),
        "percent_high": range.as_ref().map(|range| 100.0 * range.end()),
        "verdict": verdict(change),
        "base_count": base.map(|side| side.count), "new_count": new.map(|side| side.count),
        "base_backend": base_backend, "new_backend": new_backend, "moved": change.has_moved(),
    })
}

fn backends(change: &Change) -> [Option<&str>; 2] {
    [&change.base, &change.new].map(|side| side.as_ref()?.backend.as_deref())
}

fn signed_percent(change: &Change) -> String {
    change.fraction().map_or(String::new(), |fraction| format!("{:+.1}%", 100.0 * fraction))
}

fn percent_range(change: &Change) -> String {
    let Some(range) = change.fraction_range() else { return "anything".into() };
    match [range.start(), range.end()].map(|fraction| 100.0 * fraction) {
        [low, high] if high.is_finite() => format!("{low:+.1}% to {high:+.1}%"),
        [low, _] => format!("{low:+.1}% or more"),
    }
}

fn verdict(change: &Change) -> &'static str {
    match change.verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Noise => "noise",
        Verdict::CannotTell => "cannot_tell",
        Verdict::TooFew => "too_few",
        Verdict::Added => "added",
        Verdict::Removed => "removed",
        _ => "unknown",
    }
}
