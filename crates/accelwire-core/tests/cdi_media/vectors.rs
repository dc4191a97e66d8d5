//! Every recorded result of the SDK's own functions. Where we differ on purpose, the case is named.

use accelwire_core::cdi::media::{
    Ancillary, AncillaryPacket, AncillaryPayload, Audio, Error, Field, Format, Rate, Rectangle,
    Video,
};
use serde_json::Value;

use crate::{decode, key_of};

const FIELDS: [Field; 4] = [Field::Unspecified, Field::Invalid, Field::First, Field::Second];

fn vectors(op: &str, count: usize) -> Vec<Value> {
    let bytes = accelwire_testkit::recording("cdi-media/avm-vectors.jsonl.gz");
    let all = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>();
    let vectors: Vec<_> = all.map(Result::unwrap).filter(|vector| vector["op"] == op).collect();
    assert_eq!(vectors.len(), count);
    vectors
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn int<T: TryFrom<u64>>(value: &Value) -> T {
    value.as_u64().and_then(|n| n.try_into().ok()).unwrap()
}

fn format_of(config: &Value) -> Result<Format, Error> {
    let [major, minor] = [0, 1].map(|i| int::<u8>(&config["version"][i]));
    let version = format!("{major:02}.{minor:02}").parse()?;
    Ok(match text(&config["kind"]) {
        "video" => {
            let rate = Rate::new(int(&config["rate"][0]), int(&config["rate"][1])).unwrap();
            let mut video = Video::new(int(&config["width"]), int(&config["height"]), rate);
            let [width, height, x, y] = [0, 1, 2, 3].map(|i| int(&config["partial"][i]));
            let part = Rectangle { width, height, x, y };
            video.version = version;
            video.sampling = text(&config["sampling"]).parse()?;
            video.depth = config["depth"].to_string().parse()?;
            video.colorimetry = text(&config["colorimetry"]).parse()?;
            video.transfer = text(&config["tcs"]).parse()?;
            video.range = text(&config["range"]).parse()?;
            video.interlace = config["interlace"] == true;
            video.segmented = config["segmented"] == true;
            video.alpha = config["alpha"] == true;
            video.pixel_aspect = (int(&config["par"][0]), int(&config["par"][1]));
            video.partial_frame = (part != Rectangle::default()).then_some(part);
            video.into()
        }
        "audio" => {
            let mut audio = Audio::new(text(&config["order"]).parse()?);
            audio.version = version;
            audio.rate = config["rate"].to_string().parse()?;
            audio.language = Some(text(&config["language"]).to_owned()).filter(|l| !l.is_empty());
            audio.into()
        }
        _ => {
            let mut ancillary = Ancillary::default();
            ancillary.version = version;
            ancillary.into()
        }
    })
}

#[test]
fn formats_are_written_as_the_sdk_writes_them() {
    for vector in vectors("make", 48) {
        let config = &vector["config"];
        let written = format_of(config).and_then(|format| format.encode());
        if vector["ok"] == false {
            assert!(matches!(key_of(written.unwrap_err()), "PAR" | "cdi_profile_version"));
            continue;
        }
        let (format, uri, sdk_text) =
            (format_of(config), text(&vector["uri"]), text(&vector["text"]));
        assert_eq!(decode(uri, sdk_text), format, "{vector}");
        assert_eq!(format.unwrap().unit_bytes() * 8, vector["unit_bits"], "{vector}");
        if config["segmented"] == true && config["interlace"] == false {
            assert_eq!(key_of(written.unwrap_err()), "segmented");
        } else {
            let written = written.unwrap();
            assert_eq!((&*written.uri, str::from_utf8(&written.data).unwrap()), (uri, sdk_text));
        }
    }
}

/// The SDK guesses at these. We refuse them, and name this key.
fn refused_by_us(note: &str, uri: &str) -> Option<&'static str> {
    Some(match note {
        "only the version" if uri.ends_with("video") => "sampling",
        "only the version" | "video text under the audio URI" => "order",
        "depth with a suffix" => "depth",
        "width past 16 bits" | "negative width" | "width not a number" => "width",
        "decimal rate" | "zero denominator" => "exactframerate",
        "interlace=1;" => "interlace",
        "alpha_included=yes;" => "alpha_included",
        "partial_frame=4000x4000+9+9;" => "partial_frame",
        _ => return None,
    })
}

/// The SDK refuses these, though their meaning is plain. We read them, with this unit.
fn read_by_us(note: &str) -> Option<(&'static str, usize)> {
    Some(match note {
        "version last without its semicolon" | "version key in capitals" => ("video", 5),
        "02.00 spelling under 01.00" | "01.00 spelling under 02.00" => ("video", 5),
        "01.00 order under 02.00" | "02.00 order under 01.00" => ("audio", 6),
        "rate as the specification has it" => ("audio", 6),
        "ancillary" => ("ancillary", 4),
        "URI with a slash" | "the URI in the specification's examples" | "another URI" => {
            ("custom", 1)
        }
        _ => return None,
    })
}

#[test]
fn formats_are_read_as_the_sdk_reads_them() {
    for vector in vectors("parse", 67) {
        let (note, uri) = (text(&vector["note"]), text(&vector["uri"]));
        let ours = decode(uri, text(&vector["text"]));
        if vector["ok"] == false {
            let brief = ours.as_ref().ok().map(|format| (format.kind(), format.unit_bytes()));
            assert_eq!(brief, read_by_us(note), "{vector}");
        } else if let Some(key) = refused_by_us(note, uri) {
            assert_eq!(key_of(ours.unwrap_err()), key, "{vector}");
        } else {
            assert_eq!(ours, format_of(&vector["config"]), "{vector}");
            assert_eq!(ours.unwrap().unit_bytes() * 8, vector["unit_bits"], "{vector}");
        }
    }
}

fn payload_of(vector: &Value) -> AncillaryPayload {
    let packet_of = |fields: &Value| {
        let data = hex::decode(text(&fields["data"])).unwrap();
        let mut packet = AncillaryPacket::new(int(&fields["did"]), int(&fields["sdid"]), &data);
        packet.color_difference = fields["c"] == true;
        packet.line = int(&fields["line"]);
        packet.horizontal_offset = int(&fields["offset"]);
        packet.source_stream_valid = fields["s"] == true;
        packet.source_stream = int(&fields["stream"]);
        packet.parity_error = fields["parity_error"] == true;
        packet.checksum_error = fields["checksum_error"] == true;
        packet
    };
    let packets = vector["packets"].as_array().unwrap().iter().map(packet_of).collect();
    AncillaryPayload { field: FIELDS[int::<usize>(&vector["field"])], packets }
}

#[test]
fn ancillary_packets_are_packed_as_the_sdk_packs_them() {
    for vector in vectors("anc_pack", 27) {
        let (payload, mut bytes) = (payload_of(&vector), Vec::new());
        payload.encode(&mut bytes).unwrap();
        assert_eq!(hex::encode(&bytes), vector["bytes"]);
        assert_eq!(AncillaryPayload::decode(&bytes), Ok(payload));
    }
}

#[test]
fn ancillary_packets_are_unpacked_as_the_sdk_unpacks_them() {
    for vector in vectors("anc_unpack", 14) {
        let ours = AncillaryPayload::decode(&hex::decode(text(&vector["bytes"])).unwrap());
        match text(&vector["status"]) {
            "invalid parameter" => assert!(matches!(ours, Err(Error::PartialUnit { .. }))),
            "payload not readable" => assert!(matches!(ours, Err(Error::PacketCount { .. }))),
            _ => {
                let mut ours = ours.unwrap();
                // The SDK drops a word's top two bits. We keep them, so the damage shows.
                let damaged_word = text(&vector["note"]).starts_with("user word");
                for packet in &mut ours.packets {
                    assert_eq!(packet.data().is_none(), damaged_word, "{vector}");
                    let bytes: Vec<u8> = packet.words.iter().map(|&word| word as u8).collect();
                    packet.words = AncillaryPacket::new(0, 0, &bytes).words;
                }
                assert_eq!(ours, payload_of(&vector), "{vector}");
            }
        }
    }
}
