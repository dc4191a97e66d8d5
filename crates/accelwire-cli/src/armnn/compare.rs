//! `armnn compare`: prints the library's comparison of two recordings, and can fail a CI job.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use accelwire_core::armnn::compare::{Change, Comparison, Config, NetworkChanges, Verdict};
use accelwire_core::armnn::summary::Summary;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::report::{Reading, Report, counted, duration};
use crate::output::{Output, note};

/// As with `diff`, 1 is an answer and 2 means that there is none.
const CANNOT_COMPARE: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording from before the change
    base: PathBuf,
    /// The recording from after it
    new: PathBuf,
    /// Exit with 1 if an inference became slower by more than PCT percent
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
        Ok(is_too_slow) => u8::from(is_too_slow).into(),
        Err(error) => {
            note(format_args!("{error:#}"));
            CANNOT_COMPARE.into()
        }
    }
}

fn compare(arguments: &Arguments, output: &mut Output) -> Result<bool> {
    let base = summarize(&arguments.base, &arguments.reading, output)?;
    let new = summarize(&arguments.new, &arguments.reading, output)?;
    let limit = arguments.fail_over.map(|percent| percent / 100.0);
    let mut config = Config::default();
    config.min_change = config.min_change.min(limit.unwrap_or(f64::INFINITY));
    let Comparison { networks, .. } = Comparison::new(&base, &new, &config);
    for network in &networks {
        print_network(network, arguments.top, output)?;
    }
    // Last, so that it is still on the screen after hundreds of layers.
    networks.iter().try_for_each(|network| output.text(conclusion(&network.inference)))?;
    output.flush()?;

    let inferences = || networks.iter().map(|network| &network.inference);
    if inferences().any(|inference| inference.verdict == Verdict::TooFew) {
        note(
            "warning: too few inferences to tell a change from noise; each side needs five or more",
        );
    }
    let Some(limit) = limit else { return Ok(false) };
    ensure!(inferences().any(|it| it.fraction().is_some()), "no network ran in both recordings");
    let mut is_too_slow = false;
    for inference in inferences().filter(|it| it.fraction().is_some_and(|change| change > limit)) {
        let (label, change) = (&inference.label, signed_percent(inference));
        if inference.is_slower_by_more_than(limit) {
            note(format_args!("{label} is slower ({change}) than --fail-over allows"));
            is_too_slow = true;
        } else {
            note(format_args!(
                "warning: {label} passes although its median is {change}, since that is within \
                 the noise. Record more inferences, or on a quieter machine"
            ));
        }
    }
    Ok(is_too_slow)
}

fn summarize(file: &Path, reading: &Reading, output: &mut Output) -> Result<Summary> {
    let mut report = Report::with(reading);
    report.lists_inferences = false;
    let damage = report.read(file, reading, output)?;
    damage.map_or(Ok(()), Err)?;
    let summary = report.into_summary();
    ensure!(
        summary.inferences > summary.unfinished,
        "{} has no finished inference, which is too few to compare",
        file.display()
    );
    Ok(summary)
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
    output.table([heading, ">base p50", ">new p50", ">change", ">", ""], rows)?;
    output.text("")
}

fn row(label: &str, change: &Change) -> [String; 6] {
    let sides = [&change.base, &change.new].map(Option::as_ref);
    let [base, new] = sides.map(|side| duration(side.map(|side| side.median_ns)));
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
        Verdict::TooFew => format!("{label}: too few inferences to tell ({counts})"),
        _ => format!("{label}: {} ({counts})", verdict(inference)),
    }
}

fn to_json(change: &Change, scope: &str, network: &str) -> Value {
    let (base, new) = (change.base.as_ref(), change.new.as_ref());
    let [base_backend, new_backend] = backends(change);
    json!({
        "type": "change", "scope": scope, "network": network, "name": change.label,
        "base_ns": base.map(|side| side.median_ns), "new_ns": new.map(|side| side.median_ns),
        "difference_ns": change.difference_ns(),
        "percent": change.fraction().map(|fraction| 100.0 * fraction),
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

fn verdict(change: &Change) -> &'static str {
    match change.verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Noise => "noise",
        Verdict::TooFew => "too_few",
        Verdict::Added => "added",
        Verdict::Removed => "removed",
        _ => "unknown",
    }
}
