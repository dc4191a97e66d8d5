//! Prints what the endpoints tell.

use std::net::SocketAddrV4;

use accelwire_core::cdi::endpoint::Event;
use accelwire_core::cdi::media::{self, Format};
use accelwire_core::cdi::payload::{Loss, Payload};
use accelwire_core::cdi::probe::Reason;
use accelwire_core::cdi::stream::StreamId;
use anyhow::Result;
use serde_json::json;

use super::formats;
use crate::output::Output;

/// Prints an event, unless it is a payload or the end of a send.
pub fn event(output: &mut Output, event: &Event) -> Result<()> {
    match event {
        // Our own close is no news.
        Event::Down { reason: Reason::Closed, .. }
        | Event::Failed { reason: Reason::Closed, .. } => Ok(()),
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
        Event::Lost { peer, loss: lost, .. } => loss(output, *peer, lost),
        _ => Ok(()),
    }
}

/// With `avm`, it also gives the stream, the time stamp and whether it is `late`.
pub fn payload(
    output: &mut Output,
    peer: SocketAddrV4,
    payload: &Payload,
    data: &[u8],
    avm: bool,
    late: bool,
) -> Result<()> {
    let (user_data, length) = (payload.metadata.user_data, data.len());
    let crc32 = crc32fast::hash(data);
    let stream = payload.stream.as_ref().filter(|_| avm).map(|stream| stream.id.0);
    let place = stream.map(|id| format!(" in stream {id}")).unwrap_or_default();
    output.text(format_args!(
        "payload {user_data} from {peer}{place}: {length} bytes, crc32 {crc32:08x}"
    ))?;
    output.json(|| {
        let mut object = json!({
            "type": "payload",
            "peer": peer.to_string(),
            "user_data": user_data,
            "length": length,
            "crc32": crc32,
        });
        if avm {
            object["stream"] = json!(stream);
            object["ptp_seconds"] = json!(payload.metadata.ptp_seconds);
            object["ptp_nanoseconds"] = json!(payload.metadata.ptp_nanoseconds);
            object["transfer_us"] = json!(payload.transfer_time.as_micros() as u64);
            object["late"] = json!(late);
        }
        object
    })
}

pub fn repeat(output: &mut Output, peer: SocketAddrV4, payload: &Payload) -> Result<()> {
    let user_data = payload.metadata.user_data;
    output.text(format_args!("{peer} sent payload {user_data} again after a reconnect"))?;
    output.json(|| json!({ "type": "repeated", "peer": peer.to_string(), "user_data": user_data }))
}

/// A format that is new or has changed, or why it cannot be read.
pub fn format(
    output: &mut Output,
    peer: SocketAddrV4,
    StreamId(stream): StreamId,
    format: Result<&Format, &media::Error>,
) -> Result<()> {
    let (kind, text, fields) = match format {
        Ok(format) => ("format", formats::describe(format), formats::fields(format)),
        Err(error) => ("format_error", error.to_string(), json!({ "reason": error.to_string() })),
    };
    output.text(format_args!("stream {stream} from {peer}: {text}"))?;
    let object = json!({ "type": kind, "peer": peer.to_string(), "stream": stream });
    output.json(|| formats::joined(object, fields))
}

/// A payload whose size does not fit its stream's format.
pub fn wrong_size(
    output: &mut Output,
    peer: SocketAddrV4,
    StreamId(stream): StreamId,
    payload: &Payload,
    error: &media::Error,
) -> Result<()> {
    let user_data = payload.metadata.user_data;
    output.text(format_args!("wrong size in stream {stream} from {peer}: {error}"))?;
    output.json(|| {
        json!({
            "type": "wrong_size",
            "peer": peer.to_string(),
            "stream": stream,
            "user_data": user_data,
            "length": payload.data.len(),
            "reason": error.to_string(),
        })
    })
}

fn loss(output: &mut Output, peer: SocketAddrV4, loss: &Loss) -> Result<()> {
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
        Reason::PeerClosed => "peer_closed",
        Reason::Timeout => "timeout",
        Reason::Fabric => "fabric",
        _ => "other",
    }
}
