//! Prints what the endpoints tell.

use std::net::SocketAddrV4;

use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::payload::{Loss, Payload};
use accelwire_core::cdi::probe::Reason;
use anyhow::Result;
use serde_json::json;

use crate::output::Output;

/// Prints an event, unless it is the end of a send.
pub fn event(output: &mut Output, event: &Event) -> Result<()> {
    match event {
        Event::Up { peer, version, stream_name, .. } => {
            let name =
                if stream_name.is_empty() { String::new() } else { format!(" ({stream_name})") };
            output.text(format_args!("connected to {peer}{name}, protocol {version}"))?;
            output.json(|| {
                json!({
                    "type": "connected",
                    "peer": peer.to_string(),
                    "version": version.to_string(),
                    "stream_name": stream_name,
                })
            })
        }
        Event::Down { peer, reason, stage, .. } => {
            output.text(format_args!("disconnected from {peer}: {reason}"))?;
            output.json(|| {
                json!({
                    "type": "disconnected",
                    "peer": peer.to_string(),
                    "reason": reason_name(*reason),
                    "stage": stage.to_string().to_lowercase(),
                })
            })
        }
        Event::Failed { peer, reason, stage, .. } => {
            log::warn!("no connection with {peer}: {reason} (stage: {stage})");
            Ok(())
        }
        Event::Payload { peer, payload: whole, .. } => payload(output, *peer, whole),
        Event::Lost { peer, loss: lost, .. } => loss(output, *peer, lost),
        _ => Ok(()),
    }
}

pub fn payload(output: &mut Output, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
    let (user_data, length) = (payload.metadata.user_data, payload.data.len());
    let crc32 = crc32fast::hash(&payload.data);
    output
        .text(format_args!("payload {user_data} from {peer}: {length} bytes, crc32 {crc32:08x}"))?;
    output.json(|| {
        json!({
            "type": "payload",
            "peer": peer.to_string(),
            "user_data": user_data,
            "length": length,
            "crc32": crc32,
        })
    })
}

pub fn loss(output: &mut Output, peer: SocketAddrV4, loss: &Loss) -> Result<()> {
    let Loss { number, count, error, .. } = loss;
    output.text(format_args!("lost {count} from {peer}, starting at number {number}: {error}"))?;
    output.json(|| {
        json!({
            "type": "lost",
            "peer": peer.to_string(),
            "number": number,
            "count": count,
            "reason": error.to_string(),
        })
    })
}

fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::PeerReset => "peer_reset",
        Reason::PeerRestarted => "peer_restarted",
        Reason::Timeout => "timeout",
        Reason::Fabric => "fabric",
        _ => "other",
    }
}
