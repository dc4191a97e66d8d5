//! The timeline directory, which describes the kinds of timeline record.

use alloc::string::String;
use alloc::vec::Vec;

use super::cursor::{Fields, Writer, lossy, narrow};
use super::{Error, ThreadIdSize};
use crate::support::{Reader, before_nul};

const GUID_SIZE: u8 = 8;

const ARM_NN_DECLARATIONS: [[&str; 4]; 5] = [
    ["declareLabel", "declare label", "ps", "guid,value"],
    ["declareEntity", "declare entity", "p", "guid"],
    ["declareEventClass", "declare event class", "pp", "guid,nameGuid"],
    [
        "declareRelationship",
        "declare relationship",
        "Ipppp",
        "relationshipType,relationshipGuid,headGuid,tailGuid,attributeGuid",
    ],
    ["declareEvent", "declare event", "@tp", "timestamp,threadId,eventGuid"],
];

/// The layout of timeline records. The default is what Arm NN sends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct TimelineDirectory {
    /// 4, from Arm NN.
    pub stream_version: u8,
    /// The size of the thread id in an event record.
    pub thread_id_size: ThreadIdSize,
    /// The kinds of record.
    pub declarations: Vec<Declaration>,
    /// The last string lacks its NUL and padding. Arm NN always cuts them off, so this is the
    /// only form that other hosts are known to accept.
    pub cut_short: bool,
}

/// One kind of timeline record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Declaration {
    /// The word that each such record starts with.
    pub id: u32,
    /// A name for programs.
    pub name: String,
    /// A name for people.
    pub ui_name: String,
    /// One letter for each field.
    pub arg_types: String,
    /// The names of the fields, with commas between them.
    pub arg_names: String,
}

impl Default for TimelineDirectory {
    fn default() -> Self {
        let declarations = (0..).zip(ARM_NN_DECLARATIONS).map(|(id, texts)| {
            let [name, ui_name, arg_types, arg_names] = texts.map(String::from);
            Declaration { id, name, ui_name, arg_types, arg_names }
        });
        Self {
            stream_version: 4,
            thread_id_size: ThreadIdSize::Four,
            declarations: declarations.collect(),
            cut_short: true,
        }
    }
}

impl TimelineDirectory {
    pub(super) fn read(mut reader: Reader<'_>) -> Result<Self, Error> {
        let stream_version = reader.u8()?;
        let thread_id_size = match (reader.u8()?, reader.u8()?) {
            (GUID_SIZE, 4) => ThreadIdSize::Four,
            (GUID_SIZE, 8) => ThreadIdSize::Eight,
            (guid, thread_id) => return Err(Error::FieldSizes { guid, thread_id }),
        };
        let (mut declarations, mut cut_short) = (Vec::new(), false);
        for _ in 0..reader.u32()? {
            let id = reader.u32()?;
            let [name, ui_name, arg_types] = [(); 3].map(|()| reader.counted_text().map(lossy));
            let (name, ui_name, arg_types) = (name?, ui_name?, arg_types?);
            let mut from_count = reader;
            let arg_names = reader.counted_text().or_else(|_| {
                // This leaves under four bytes, so it can only succeed for the last declaration.
                cut_short = true;
                let characters = from_count.u32()?.saturating_sub(1);
                reader.bytes(characters as usize).map(before_nul)
            })?;
            let arg_names = lossy(arg_names);
            declarations.push(Declaration { id, name, ui_name, arg_types, arg_names });
        }
        Ok(Self { stream_version, thread_id_size, declarations, cut_short })
    }

    pub(super) fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.out.extend([self.stream_version, GUID_SIZE, self.thread_id_size as u8]);
        writer.u32(narrow(self.declarations.len())?);
        let mut last_character_end = writer.at();
        for Declaration { id, name, ui_name, arg_types, arg_names } in &self.declarations {
            writer.u32(*id);
            for text in [name, ui_name, arg_types, arg_names] {
                last_character_end = writer.at() + 4 + text.len();
                writer.counted_text(text.as_bytes())?;
            }
        }
        if self.cut_short {
            writer.out.truncate(last_character_end);
        }
        Ok(())
    }
}
