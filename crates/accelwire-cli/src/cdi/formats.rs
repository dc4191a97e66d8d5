//! Media formats as a line of text and as JSON.

use accelwire_core::cdi::media::{Audio, Format, Video};
use serde_json::{Value, json};

/// The main facts, such as `video 1920x1080 at 25, YCbCr-4:2:2 10-bit, BT709`.
pub fn describe(format: &Format) -> String {
    match format {
        Format::Video(video) => {
            let Video { width, height, rate, sampling, depth, colorimetry, .. } = video;
            let scan = if video.interlace { " interlaced" } else { "" };
            format!("video {width}x{height}{scan} at {rate}, {sampling} {depth}-bit, {colorimetry}")
        }
        Format::Audio(Audio { group, rate, .. }) => {
            format!("audio at {rate}, 24-bit, channel group {group} of {}", group.channels())
        }
        Format::Custom(custom) => format!("custom {}", custom.config.uri),
        _ => format.kind().into(),
    }
}

/// `kind`, `unit_bytes` and that kind's own fields.
pub fn fields(format: &Format) -> Value {
    let own = match format {
        Format::Video(video) => json!({
            "version": video.version.to_string(),
            "width": video.width,
            "height": video.height,
            "depth": video.depth.bits(),
            "sampling": video.sampling.to_string(),
            "rate": video.rate.to_string(),
            "colorimetry": video.colorimetry.to_string(),
            "interlace": video.interlace,
            "segmented": video.segmented,
            "tcs": video.transfer.to_string(),
            "range": video.range.to_string(),
            "par": format!("{}:{}", video.pixel_aspect.0, video.pixel_aspect.1),
            "alpha": video.alpha,
            "partial_frame": video.partial_frame.map(|part| part.to_string()),
            "frame_bytes": video.frame_bytes(),
        }),
        Format::Audio(audio) => json!({
            "version": audio.version.to_string(),
            "group": audio.group.to_string(),
            "channels": audio.group.channels(),
            "sample_rate": audio.rate.hertz(),
            "language": audio.language,
        }),
        Format::Ancillary(ancillary) => json!({ "version": ancillary.version.to_string() }),
        Format::Custom(custom) => json!({
            "uri": custom.config.uri,
            "data": String::from_utf8_lossy(&custom.config.data),
        }),
        _ => json!({}),
    };
    joined(json!({ "kind": format.kind(), "unit_bytes": format.unit_bytes() }), own)
}

/// One object with the fields of both.
pub fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
