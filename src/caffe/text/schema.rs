//! The messages of `proto/` as static tables, which `build.rs` writes.

use crate::words::join;

/// A message that a block of a prototxt can be bound to.
pub trait Parameter: prost::Message + Default {
    const SCHEMA: &'static Schema;
}

pub struct Schema {
    pub name: &'static str,
    pub(super) fields: &'static [Slot],
}

pub(super) struct Slot {
    pub name: &'static str,
    pub number: u32,
    pub repeated: bool,
    pub kind: Kind,
}

pub(super) enum Kind {
    Bool,
    Int32,
    Int64,
    Uint32,
    Float,
    Double,
    String,
    Enum(&'static [(&'static str, i32)]),
    Message(&'static Schema),
}

#[allow(non_upper_case_globals)]
mod tables {
    use super::{Kind, Parameter, Schema, Slot};
    use crate::caffe::proto;
    include!(concat!(env!("OUT_DIR"), "/caffe_tables.rs"));
}

impl Schema {
    pub(super) fn slot(&self, name: &str) -> Option<&'static Slot> {
        self.fields.iter().find(|slot| slot.name == name)
    }

    pub fn has(&self, field: &str) -> bool {
        self.slot(field).is_some()
    }
}

impl Kind {
    /// What a value must be, for messages.
    pub fn wanted(&self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Int32 | Self::Int64 => "a whole number".into(),
            Self::Uint32 => "a whole number from 0 to 4294967295".into(),
            Self::Float | Self::Double => "a number".into(),
            Self::String => "a string in quotes".into(),
            Self::Enum(values) => format!("one of {}, without quotes", join(values.iter().map(|value| value.0), ", ")),
            Self::Message(_) => "a block in braces".into(),
        }
    }
}
