//! Ancillary and custom payloads as JSON Lines, each with its stream, format and time.

use std::io::{BufRead, Read};
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::cdi::media::playout::Cue;
use accelwire_core::cdi::media::recorder::Arrival;
use accelwire_core::cdi::media::{Ancillary, Custom, Format, ProfileVersion, StreamId};
use accelwire_core::cdi::wire::{AvmConfig, Metadata};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// What a line may have beside its payload.
const FIELD_BYTES: usize = 8192;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    stream: u16,
    time_ns: u64,
    #[serde(default)]
    ptp_seconds: u32,
    #[serde(default)]
    ptp_nanoseconds: u32,
    #[serde(default)]
    user_data: u64,
    /// A custom format's. Without it, the payload is ancillary data.
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    config_hex: String,
    length: Option<usize>,
    hex: String,
}

pub fn encode(
    arrival: &Arrival<impl AsRef<[u8]>>,
    position: Duration,
    out: &mut Vec<u8>,
) -> Result<()> {
    let Metadata { ptp_seconds, ptp_nanoseconds, user_data, .. } = arrival.metadata;
    let custom = match arrival.format.as_deref() {
        Some(Format::Custom(custom)) => Some(&custom.config),
        _ => None,
    };
    let line = Line {
        stream: arrival.metadata.stream().unwrap_or_default().0,
        time_ns: position.as_nanos() as u64,
        ptp_seconds,
        ptp_nanoseconds,
        user_data,
        uri: custom.map(|config| config.uri.clone()),
        config_hex: custom.map(|config| hex::encode(&config.data)).unwrap_or_default(),
        length: Some(arrival.data.as_ref().len()),
        hex: hex::encode(&arrival.data),
    };
    serde_json::to_writer(&mut *out, &line)?;
    out.push(b'\n');
    Ok(())
}

pub struct Reader<R> {
    input: R,
    version: ProfileVersion,
    max_payload_bytes: usize,
    lines: u64,
    /// The bytes of the lines that have been read without an error.
    pub whole_bytes: u64,
    /// Whether the last line that was read has its newline.
    pub has_newline: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R, version: ProfileVersion, max_payload_bytes: usize) -> Self {
        Self { input, version, max_payload_bytes, lines: 0, whole_bytes: 0, has_newline: true }
    }

    pub fn next(&mut self) -> Result<Option<Cue>> {
        let limit = self.max_payload_bytes.saturating_mul(2).saturating_add(FIELD_BYTES);
        loop {
            let mut line = Vec::new();
            let length = self.input.by_ref().take(limit as u64).read_until(b'\n', &mut line)?;
            if length == 0 {
                return Ok(None);
            }
            (self.lines, self.has_newline) = (self.lines + 1, line.ends_with(b"\n"));
            ensure!(length < limit, "line {} is too long; see --max-payload-bytes", self.lines);
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let cue = (!text.is_empty()).then(|| self.decode(text)).transpose();
            let cue = cue.with_context(|| format!("line {} is not a payload", self.lines))?;
            self.whole_bytes += length as u64;
            if cue.is_some() {
                return Ok(cue);
            }
        }
    }

    fn decode(&self, text: &[u8]) -> Result<Cue> {
        let line: Line = serde_json::from_slice(text)?;
        let data = hex::decode(line.hex).context("`hex` is wrong")?;
        let length = line.length.unwrap_or(data.len());
        ensure!(length == data.len(), "`length` is {length}, but `hex` has {} bytes", data.len());
        let format: Format = match line.uri {
            Some(uri) => {
                let data = hex::decode(line.config_hex).context("`config_hex` is wrong")?;
                Custom::new(AvmConfig { uri, data }).into()
            }
            None => {
                let mut ancillary = Ancillary::default();
                ancillary.version = self.version;
                ancillary.into()
            }
        };
        format.encode()?;
        format.check_size(length)?;
        let metadata =
            Metadata { user_data: line.user_data, ..Metadata::for_stream(StreamId(line.stream)) };
        let mut cue = Cue::new(metadata, Some(Arc::new(format)), data);
        cue.position = Some(Duration::from_nanos(line.time_ns));
        Ok(cue)
    }
}
