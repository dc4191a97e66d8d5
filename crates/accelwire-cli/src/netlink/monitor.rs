//! `accelwire netlink monitor`: prints a family's notifications as they come.

use std::time::SystemTime;

use accelwire_core::netlink::client::{Event, Notification};
use accelwire_core::netlink::wire::{Attribute, Attributes, Guess};
use accelwire_netlink::Client;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::output::{Output, note};

/// Deeper nests are shown as bytes. The kernel's own validation stops at 10.
const MAX_DEPTH: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// A family of `accelwire netlink families`, such as ethtool
    family: String,
    /// Its multicast groups, such as monitor
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,
    /// Stop after this many notifications
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

pub fn run(Arguments { family, groups, count }: &Arguments, output: &mut Output) -> Result<()> {
    let mut client = Client::open(family)?;
    for group in groups {
        let joined = client.subscribe(group);
        joined.with_context(|| format!("cannot join the group {group} of {family}"))?;
    }
    let plural = if groups.len() == 1 { "" } else { "s" };
    note(format_args!("listening to the group{plural} {} of {family}", groups.join(", ")));

    let mut shown = 0;
    while Some(shown) != *count {
        let event = client.next_event(None)?.context("the subscription has ended")?;
        // Netlink has no time stamps, so this is when the message was read.
        let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        match event {
            Event::Notification { notification, .. } => {
                show(&time, family, &notification, output)?;
                shown += 1;
            }
            Event::NotificationsLost { cause, .. } => {
                output
                    .json(|| json!({ "type": "lost", "time": time, "cause": cause.to_string() }))?;
                output.text(format_args!("{time} notifications were lost here: {cause}"))?;
            }
            Event::Unsubscribed { group, error, .. } => {
                bail!("the subscription to {group} has ended: {error}")
            }
            _ => {}
        }
        output.flush()?;
        output.stop_if_closed()?;
    }
    Ok(())
}

fn show(time: &str, family: &str, notification: &Notification, output: &mut Output) -> Result<()> {
    let Notification { group, command, version, header, .. } = notification;
    let attributes = notification.attributes();
    let malformed = attributes.clone().find_map(Result::err).map(|error| error.to_string());
    output.json(|| {
        json!({
            "type": "notification", "time": time, "family": family, "group": group,
            "command": command, "version": version, "header": hex::encode(header),
            "attributes": objects(attributes.clone(), 0), "malformed": malformed,
        })
    })?;
    if output.is_json() {
        return Ok(());
    }
    let header = (!header.is_empty()).then(|| format!(" header=<{}>", hex::encode(header)));
    let malformed = malformed.map(|error| format!(" (the rest is malformed: {error})"));
    let [header, malformed] = [header, malformed].map(Option::unwrap_or_default);
    let words = words(attributes, 0);
    output.text(format_args!("{time} {group} command {command}:{header} {words}{malformed}"))
}

/// A guess can be wrong, so whatever is no nest also has its bytes, and its value as an integer.
fn objects(attributes: Attributes<'_>, depth: usize) -> Vec<Value> {
    let object = |attribute: Attribute<'_>| match attribute.guess() {
        Guess::Nest(children) if depth < MAX_DEPTH => {
            json!({ "number": attribute.kind, "attributes": objects(children, depth + 1) })
        }
        guess => json!({
            "number": attribute.kind, "hex": hex::encode(attribute.payload),
            "uint": attribute.unsigned(),
            "text": if let Guess::Text(text) = guess { Some(text) } else { None },
        }),
    };
    attributes.flatten().map(object).collect()
}

/// As in `1={1=7 2="eth0"} 3`.
fn words(attributes: Attributes<'_>, depth: usize) -> String {
    let word = |attribute: Attribute<'_>| {
        let number = attribute.kind;
        match attribute.guess() {
            Guess::Flag => number.to_string(),
            Guess::Nest(children) if depth < MAX_DEPTH => {
                format!("{number}={{{}}}", words(children, depth + 1))
            }
            Guess::Text(text) => format!("{number}={text:?}"),
            Guess::Unsigned(value) => format!("{number}={value}"),
            _ => format!("{number}=<{}>", hex::encode(attribute.payload)),
        }
    };
    attributes.flatten().map(word).collect::<Vec<_>>().join(" ")
}
