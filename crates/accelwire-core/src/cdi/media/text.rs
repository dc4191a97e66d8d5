//! The text of a baseline configuration: `key=value;` or `key;` entries, with spaces between.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};
use core::str::FromStr;

use super::{Error, ProfileVersion};

const VERSION_KEY: &str = "cdi_profile_version";

/// A configuration to read. Keys match in any case, and the last repeat of one wins.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a>(pub(super) &'a str);

impl<'a> Entries<'a> {
    /// What follows the `=` in each entry of this key, or `None` where there is no `=`.
    fn values(self, key: &str) -> impl Iterator<Item = Option<&'a str>> {
        self.0.split([';', ' ']).filter_map(move |entry| {
            let (name, value) = entry.split_once('=').unzip();
            name.unwrap_or(entry).eq_ignore_ascii_case(key).then_some(value)
        })
    }

    pub(super) fn optional(self, key: &'static str) -> Result<Option<&'a str>, Error> {
        let bare = || Error::invalid(key, "", "followed by `=` and a value");
        self.values(key).last().map(|value| value.ok_or_else(bare)).transpose()
    }

    pub(super) fn required(self, key: &'static str) -> Result<&'a str, Error> {
        self.optional(key)?.ok_or(Error::Missing { key })
    }

    pub(super) fn or_default<T: FromStr<Err = Error> + Default>(
        self,
        key: &'static str,
    ) -> Result<T, Error> {
        self.optional(key)?.map_or_else(|| Ok(T::default()), str::parse)
    }

    /// Whether a key that takes no value is there. The SDK reads `interlace=1` as off, and its
    /// sender surely meant on, so that is refused.
    pub(super) fn flag(self, key: &'static str) -> Result<bool, Error> {
        match self.values(key).flatten().next() {
            Some(value) => Err(Error::invalid(key, value, "there with no value, or absent")),
            None => Ok(self.values(key).next().is_some()),
        }
    }

    pub(super) fn version(self) -> Result<ProfileVersion, Error> {
        let last = self.required(VERSION_KEY)?;
        if let Some(other) = self.values(VERSION_KEY).flatten().find(|&other| other != last) {
            return Err(Error::invalid(VERSION_KEY, other, "the same each time it is given"));
        }
        last.parse()
    }
}

/// Digits and nothing else, within the type.
pub(super) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

impl FromStr for ProfileVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            // The SDK reads 00.00 as its first version.
            "00.00" | "01.00" => Ok(Self::V1),
            "02.00" => Ok(Self::V2),
            _ => Err(Error::invalid(VERSION_KEY, text, "01.00 or 02.00")),
        }
    }
}

impl Display for ProfileVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::V1 => "01.00",
            Self::V2 => "02.00",
        })
    }
}

/// A configuration being written. It starts with the version.
pub(super) struct Writer(String);

impl Writer {
    pub(super) fn new(version: ProfileVersion) -> Self {
        Self(format!("{VERSION_KEY}={version};"))
    }

    pub(super) fn entry(&mut self, key: &str, value: impl Display) {
        self.0 += &format!(" {key}={value};");
    }

    pub(super) fn flag(&mut self, key: &str, on: bool) {
        if on {
            self.0 += &format!(" {key};");
        }
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0.into_bytes()
    }
}

/// Defines the values of one key. Each lists its spellings: the one to show, then any others that
/// are read, in any case. `[V1 = ..]` is what profile 01.00 writes, where that differs.
macro_rules! keywords {
    (
        $(#[$meta:meta])*
        $name:ident, $key:literal, $expected:literal {
            $($(#[$doc:meta])* $variant:ident = $text:literal $(| $also:literal)* $([V1 = $old:literal])?,)*
        }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            fn spelling(self, version: ProfileVersion) -> &'static str {
                match (self, version) {
                    $($((Self::$variant, ProfileVersion::V1) => $old,)?)*
                    $((Self::$variant, _) => $text,)*
                }
            }
        }

        impl core::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let is = |spelling: &&str| spelling.eq_ignore_ascii_case(text);
                $(if [$text $(, $also)* $(, $old)?].iter().any(is) {
                    return Ok(Self::$variant);
                })*
                Err(Error::invalid($key, text, $expected))
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.spelling(ProfileVersion::V2))
            }
        }
    };
}

pub(super) use keywords;
