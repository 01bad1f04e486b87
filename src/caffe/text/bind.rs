//! Binds a tree to a schema: encodes the fields that fit for prost to decode, and lists those that do not.

use prost::encoding::{WireType, encode_key};

use super::error::TextError;
use super::harmless::is_harmless;
use super::parser::{Field, Value};
use super::schema::{Kind, Parameter, Schema, Slot};
use crate::ErrorKind;
use crate::files::wire::{put_bytes, put_integer};
use crate::words::{is_slip_for, name_from_bytes};

/// A field that the schema lacks, or whose value does not fit. It matters only if its layer is used.
#[derive(Clone)]
pub struct BadField {
    pub name: String,
    /// The field that holds it.
    pub parent: String,
    offset: usize,
    complaint: Complaint,
}

#[derive(Clone)]
pub enum Complaint {
    /// With the message that lacks it.
    Unknown(&'static Schema),
    /// It is a block that the layer's type does not read.
    Foreign,
    GivenTwice,
    Value {
        found: String,
        wanted: String,
    },
}

impl BadField {
    pub fn new(field: &Field, parent: &str, complaint: Complaint) -> Self {
        Self { name: field.name.to_string(), parent: parent.to_owned(), offset: field.offset, complaint }
    }

    pub fn error(&self) -> TextError {
        let Self { name, parent, offset, complaint } = self;
        let ignore = format!("it cannot change the result, pass --ignore-field {name}");
        let (cause, remedy, kind) = match complaint {
            Complaint::Unknown(schema) => {
                let remedy = match schema.fields.iter().find(|slot| is_slip_for(name, slot.name)) {
                    Some(slot) => format!("did you mean `{}`? Correct it or, if {ignore}", slot.name),
                    None => format!("it may be a fork's: supply the layer with --layer or, if {ignore}"),
                };
                (format!("unknown field `{name}` in `{parent}`"), remedy, ErrorKind::Unsupported)
            }
            Complaint::Foreign => (
                format!("no known layer of this type reads `{name}`, so it may be another fork's layer"),
                format!("give it the type that reads this block, supply it with --layer or, if {ignore}"),
                ErrorKind::Unsupported,
            ),
            Complaint::GivenTwice => {
                (format!("`{name}` is given twice, differently"), "keep one of them".into(), ErrorKind::Invalid)
            }
            Complaint::Value { found, wanted } => {
                (format!("`{name}` cannot be {found}"), format!("give {wanted}"), ErrorKind::Invalid)
            }
        };
        TextError { offset: *offset, error: crate::Error::new(cause).remedy(remedy).with_kind(kind) }
    }
}

/// The message that `fields`, the contents of `parent`, spell out. Those that do not fit go to `bad` instead.
pub fn bind<'a, M: Parameter>(
    parent: &str,
    fields: impl IntoIterator<Item = &'a Field<'a>>,
    bad: &mut Vec<BadField>,
) -> M {
    let mut bytes = Vec::with_capacity(128);
    encode(M::SCHEMA, parent, fields, &mut bytes, bad);
    M::decode(&bytes[..]).expect("the bytes were encoded by the message's own schema")
}

/// Adds to `bad` the fields that [`bind`] would leave out.
pub fn check<'a>(
    schema: &'static Schema,
    parent: &str,
    fields: impl IntoIterator<Item = &'a Field<'a>>,
    bad: &mut Vec<BadField>,
) {
    encode(schema, parent, fields, &mut Vec::with_capacity(128), bad);
}

fn encode<'a>(
    schema: &'static Schema,
    parent: &str,
    fields: impl IntoIterator<Item = &'a Field<'a>>,
    out: &mut Vec<u8>,
    bad: &mut Vec<BadField>,
) {
    let mut singular: Vec<&Field> = Vec::new();
    for field in fields {
        let Some(slot) = schema.slot(&field.name) else {
            if !is_harmless(schema.name, &field.name) {
                bad.push(BadField::new(field, parent, Complaint::Unknown(schema)));
            }
            continue;
        };
        if let Some(earlier) = singular.iter().find(|earlier| earlier.name == field.name) {
            if earlier.value != field.value {
                bad.push(BadField::new(field, parent, Complaint::GivenTwice));
            }
            continue;
        }
        if !slot.repeated {
            singular.push(field);
        }
        if encode_value(slot, &field.value, out, bad).is_none() {
            let found = match &field.value {
                Value::Word(word) => format!("{word:.40}"),
                Value::Text(bytes) => format!("\"{:.40}\"", name_from_bytes(bytes)),
                Value::Message(_) => "a block".into(),
            };
            bad.push(BadField::new(field, parent, Complaint::Value { found, wanted: slot.kind.wanted() }));
        }
    }
}

fn encode_value(slot: &Slot, value: &Value, out: &mut Vec<u8>, bad: &mut Vec<BadField>) -> Option<()> {
    let number = slot.number;
    match (&slot.kind, value) {
        (Kind::Message(schema), Value::Message(fields)) => {
            let mut inner = Vec::new();
            encode(schema, slot.name, fields, &mut inner, bad);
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

/// Decimal, `0x` hexadecimal or `0` octal.
pub fn integer(word: &str) -> Option<i64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    i64::try_from(sign * i128::from(magnitude.ok()?)).ok()
}

pub fn real(word: &str) -> Option<f64> {
    word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
}
