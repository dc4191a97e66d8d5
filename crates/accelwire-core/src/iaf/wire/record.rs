//! Structs whose fields are attributes, and enums that keep unknown values.

use alloc::string::String;
use alloc::vec::Vec;

use crate::netlink::wire::{Attribute, Attributes, Error, Writer};

/// A struct that is a run of attributes.
pub(super) trait Record: Sized {
    fn decode(attributes: Attributes<'_>) -> Result<Self, Error>;
    fn encode(&self, w: &mut Writer<'_>);
}

/// The value of one attribute. A record is a nest.
pub(super) trait Value: Sized {
    fn read(attribute: Attribute<'_>) -> Result<Self, Error>;
    fn write(&self, kind: u16, w: &mut Writer<'_>);
}

impl<T: Record> Value for T {
    fn read(attribute: Attribute<'_>) -> Result<Self, Error> {
        T::decode(attribute.children())
    }

    fn write(&self, kind: u16, w: &mut Writer<'_>) {
        w.nest(kind, |w| self.encode(w));
    }
}

macro_rules! value {
    (
        $type:ty,
        |$attribute:ident| $read:expr,
        |$value:ident, $kind:ident, $w:ident| $write:expr
    ) => {
        impl $crate::iaf::wire::record::Value for $type {
            fn read(
                $attribute: $crate::netlink::wire::Attribute<'_>,
            ) -> Result<Self, $crate::netlink::wire::Error> {
                $read
            }

            fn write(&self, $kind: u16, $w: &mut $crate::netlink::wire::Writer<'_>) {
                let $value = self;
                $write
            }
        }
    };
}

value!(u8, |attribute| attribute.u8(), |value, kind, w| w.u8(kind, *value));
value!(u32, |attribute| attribute.u32(), |value, kind, w| w.u32(kind, *value));
value!(u64, |attribute| attribute.u64(), |value, kind, w| w.u64(kind, *value));
value!(bool, |attribute| Ok(attribute.u8()? != 0), |value, kind, w| w.u8(kind, (*value).into()));
value!(String, |attribute| Ok(attribute.text()?.into()), |value, kind, w| w.text(kind, value));

/// Every attribute numbered `kind`, in order.
pub(super) fn read_all<T: Value>(attributes: Attributes<'_>, kind: u16) -> Result<Vec<T>, Error> {
    let wanted = attributes.filter(|attribute| !attribute.is_ok_and(|a| a.kind != kind));
    wanted.map(|attribute| T::read(attribute?)).collect()
}

pub(super) fn write_all<T: Value>(values: &[T], kind: u16, w: &mut Writer<'_>) {
    values.iter().for_each(|value| value.write(kind, w));
}

/// Declares a struct from its attribute numbers, in the order in which the driver writes them.
/// Plain fields must be there. `flags` are there only when set, and `lists` any number of times.
macro_rules! record {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $kind:expr,)* }
        $(flags { $($(#[$flag_doc:meta])* $flag:ident = $flag_kind:expr,)* })?
        $(lists { $($(#[$list_doc:meta])* $list:ident: $item:ty = $list_kind:expr,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
            $($($(#[$flag_doc])* pub $flag: bool,)*)?
            $($($(#[$list_doc])* pub $list: alloc::vec::Vec<$item>,)*)?
        }

        const _: () = {
            use $crate::iaf::wire::record::*;
            use $crate::netlink::wire::{Attributes, Error, Writer};

            impl Record for $name {
                fn decode(attributes: Attributes<'_>) -> Result<Self, Error> {
                    $(let mut $field = Err(Error::Missing { attribute: $kind });)*
                    $($(let mut $flag = false;)*)?
                    for attribute in attributes.clone() {
                        let attribute = attribute?;
                        match attribute.kind {
                            $(kind if kind == $kind => $field = Ok(Value::read(attribute)?),)*
                            $($(kind if kind == $flag_kind => $flag = Value::read(attribute)?,)*)?
                            _ => {}
                        }
                    }
                    Ok(Self {
                        $($field: $field?,)*
                        $($($flag,)*)?
                        $($($list: read_all(attributes.clone(), $list_kind)?,)*)?
                    })
                }

                fn encode(&self, w: &mut Writer<'_>) {
                    $(self.$field.write($kind, w);)*
                    $($(if self.$flag { true.write($flag_kind, w) })*)?
                    $($(write_all(&self.$list, $list_kind, w);)*)?
                }
            }
        };
    };
}

/// Declares a one-byte enum with an `Other` variant, whose default is the value 0.
macro_rules! open_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $value:literal $text:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
            /// A value that this library does not know.
            Other(u8),
        }

        impl $name {
            /// A lower-case name, or `None` for a value that this library does not know.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => Some($text),)*
                    Self::Other(_) => None,
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                0.into()
            }
        }

        byte_enum!($name { $($variant = $value,)* });
        value!($name, |a| Ok(a.u8()?.into()), |value, kind, w| w.u8(kind, (*value).into()));
    };
}

/// Converts between a byte and an enum with an `Other` variant.
macro_rules! byte_enum {
    ($name:ident { $($variant:ident = $value:literal,)* }) => {
        impl From<u8> for $name {
            fn from(value: u8) -> Self {
                match value {
                    $($value => Self::$variant,)*
                    other => Self::Other(other),
                }
            }
        }

        /// By way of the byte, so that `Other` never holds a value that has a name.
        #[cfg(feature = "arbitrary")]
        impl arbitrary::Arbitrary<'_> for $name {
            fn arbitrary(input: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
                input.arbitrary::<u8>().map(Self::from)
            }
        }

        impl From<$name> for u8 {
            fn from(value: $name) -> u8 {
                match value {
                    $($name::$variant => $value,)*
                    $name::Other(other) => other,
                }
            }
        }
    };
}
