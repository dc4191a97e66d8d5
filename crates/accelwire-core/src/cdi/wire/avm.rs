//! The extra data of audio, video and metadata (AVM) connections.

use alloc::string::String;
use alloc::vec::Vec;

use super::fields::put_padded;
use super::{Error, check_length};
use crate::support::Reader;

const URI_SIZE: usize = 257;
const DATA_SIZE: usize = 1024;
const PADDING: usize = 3;
const SHORT_SIZE: usize = 2;
pub(super) const LONG_SIZE: usize = SHORT_SIZE + URI_SIZE + DATA_SIZE + PADDING + 4;

/// What [`Metadata::extra`](super::Metadata::extra) holds on an AVM connection.
///
/// The handshake does not say whether a connection is RAW or AVM; both applications have to know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Avm {
    /// Which of the connection's streams the payload belongs to.
    pub stream_id: u16,
    /// The stream's format. It is sent with the first payload, and when it changes.
    pub config: Option<AvmConfig>,
}

/// The format of an AVM stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct AvmConfig {
    /// Names the specification that `data` follows, in up to 256 bytes.
    pub uri: String,
    /// Up to 1024 bytes.
    pub data: Vec<u8>,
}

impl Avm {
    /// Reads a payload's extra data.
    pub fn decode(extra: &[u8]) -> Result<Self, Error> {
        let mut fields = Reader::little_endian(extra);
        match extra.len() {
            SHORT_SIZE => Ok(Self { stream_id: fields.u16()?, config: None }),
            LONG_SIZE => {
                Ok(Self { stream_id: fields.u16()?, config: Some(AvmConfig::decode(fields)?) })
            }
            length => Err(Error::Length { length: length as u64 }),
        }
    }

    /// Appends the extra data, or nothing if the configuration does not fit.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(config) = &self.config {
            AvmConfig::check(&config.uri, config.data.len())?;
        }
        out.extend(self.stream_id.to_le_bytes());
        if let Some(config) = &self.config {
            put_padded(out, config.uri.as_bytes(), URI_SIZE);
            put_padded(out, &config.data, DATA_SIZE + PADDING);
            out.extend((config.data.len() as u32).to_le_bytes());
        }
        Ok(())
    }
}

impl AvmConfig {
    fn decode(mut fields: Reader<'_>) -> Result<Self, Error> {
        let uri = str::from_utf8(fields.text(URI_SIZE)?).map_err(|_| Error::Uri)?;
        let data = fields.bytes(DATA_SIZE + PADDING)?;
        let data_size = fields.u32()? as usize;
        Self::check(uri, data_size)?;
        Ok(Self { uri: uri.into(), data: data[..data_size].to_vec() })
    }

    fn check(uri: &str, data_size: usize) -> Result<(), Error> {
        if uri.contains('\0') {
            return Err(Error::Uri);
        }
        check_length("AVM URI", uri.len(), URI_SIZE - 1)?;
        check_length("AVM configuration", data_size, DATA_SIZE)
    }
}
