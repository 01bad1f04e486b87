//! Binds a tree to the schema: encodes the fields that fit for prost to decode, and lists those that do not.

use prost::encoding::{WireType, encode_key};

use super::harmless::is_harmless;
use super::{Fault, Field, Value};
use crate::files::wire::{put_bytes, put_integer};
use crate::words::{did_you_mean, join, name_from_bytes};

/// A message of `proto/caffe.proto`.
pub struct Schema {
    name: &'static str,
    fields: &'static [Slot],
}

struct Slot {
    name: &'static str,
    number: u32,
    repeated: bool,
    kind: Kind,
}

enum Kind {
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

/// One `Schema` per message, from `build.rs`.
#[allow(non_upper_case_globals)]
pub mod tables {
    use super::{Kind, Schema, Slot};
    include!(concat!(env!("OUT_DIR"), "/caffe_tables.rs"));
}

/// A field that the schema lacks, or whose value does not fit. It matters only if its layer is used.
#[derive(Clone, Debug)]
pub struct Misfit {
    pub field: String,
    /// The field that holds it.
    pub parent: String,
    pub fault: Fault,
}

/// The message that `fields`, the contents of `parent`, spell out.
pub fn bind<M: prost::Message + Default>(
    schema: &Schema,
    parent: &str,
    fields: &[Field],
    misfits: &mut Vec<Misfit>,
) -> Result<M, Fault> {
    let mut bytes = Vec::with_capacity(128);
    encode(schema, parent, fields, &mut bytes, misfits);
    M::decode(&bytes[..]).map_err(|error| Fault { offset: fields[0].offset, error: error!("{error}") })
}

fn encode(schema: &Schema, parent: &str, fields: &[Field], out: &mut Vec<u8>, misfits: &mut Vec<Misfit>) {
    let mut seen: Vec<&Field> = Vec::new();
    for field in fields {
        let Field { name, offset, value } = field;
        let fault = match schema.fields.iter().find(|slot| slot.name == *name) {
            None if is_harmless(schema.name, name) => continue,
            None => {
                let near = did_you_mean(name, schema.fields.iter().map(|slot| slot.name));
                let remedy = format!("{near}If it cannot change the result, pass --ignore-field {name}");
                Fault::new(*offset, format!("unknown field `{name}` in `{parent}`"), remedy)
            }
            Some(slot) => match seen.iter().find(|earlier| earlier.name == *name) {
                Some(earlier) if earlier.value == *value => continue,
                Some(_) => Fault::new(*offset, format!("`{name}` is given twice, differently"), "keep one of them"),
                None => {
                    seen.extend((!slot.repeated).then_some(field));
                    if encode_value(slot, value, out, misfits).is_some() {
                        continue;
                    }
                    let found = match value {
                        Value::Word(word) => format!("{word:.40}"),
                        Value::Text(bytes) => format!("\"{:.40}\"", name_from_bytes(bytes)),
                        Value::Message(_) => "a block".into(),
                    };
                    Fault::new(*offset, format!("`{name}` cannot be {found}"), format!("give {}", slot.kind.wanted()))
                }
            },
        };
        misfits.push(Misfit { field: name.to_string(), parent: parent.to_owned(), fault });
    }
}

fn encode_value(slot: &Slot, value: &Value, out: &mut Vec<u8>, misfits: &mut Vec<Misfit>) -> Option<()> {
    let number = slot.number;
    match (&slot.kind, value) {
        (Kind::Message(schema), Value::Message(fields)) => {
            let mut inner = Vec::new();
            encode(schema, slot.name, fields, &mut inner, misfits);
            put_bytes(number, &inner, out);
        }
        (Kind::String, Value::Text(bytes)) => put_bytes(number, name_from_bytes(bytes).as_bytes(), out),
        (Kind::Bool, Value::Word(word)) => match &**word {
            "true" | "True" | "t" => put_integer(number, 1, out),
            "false" | "False" | "f" => put_integer(number, 0, out),
            _ => put_integer(number, integer(word).filter(|value| (0..=1).contains(value))?, out),
        },
        (Kind::Int32, Value::Word(word)) => put_integer(number, i32::try_from(integer(word)?).ok()?.into(), out),
        (Kind::Uint32, Value::Word(word)) => put_integer(number, u32::try_from(integer(word)?).ok()?.into(), out),
        (Kind::Int64, Value::Word(word)) => put_integer(number, integer(word)?, out),
        (Kind::Enum(values), Value::Word(word)) => {
            let found = values.iter().find(|(name, value)| name == word || integer(word) == Some((*value).into()))?;
            put_integer(number, found.1.into(), out);
        }
        (Kind::Float, Value::Word(word)) => {
            let value = real(word)? as f32;
            encode_key(number, WireType::ThirtyTwoBit, out);
            out.extend(value.to_le_bytes());
        }
        (Kind::Double, Value::Word(word)) => {
            let value = real(word)?;
            encode_key(number, WireType::SixtyFourBit, out);
            out.extend(value.to_le_bytes());
        }
        _ => return None,
    }
    Some(())
}

impl Kind {
    fn wanted(&self) -> String {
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

/// Decimal, `0x` hexadecimal or `0` octal.
fn integer(word: &str) -> Option<i64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    i64::try_from(sign * i128::from(magnitude.ok()?)).ok()
}

fn real(word: &str) -> Option<f64> {
    word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
}
