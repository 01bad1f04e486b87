//! How a field of `Options` takes a [`Value`]. The field's type decides.

use std::path::{Path, PathBuf};

use super::value::Value;
use crate::words::{file_name, join, list};
use crate::{Dialect, InputShape, InputType, Layout, Phase, Result, SetWeight, Size, Target, Values};

/// What an option takes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Form {
    /// Nothing: it is on or off.
    Switch,
    /// One number.
    Number,
    /// One of these words.
    Choice(Vec<&'static str>),
    /// A list of numbers or fractions.
    Factors,
    /// An array, or the file that holds it.
    Array,
    /// A list of names.
    Names,
    /// Sizes, with or without the name of their input.
    Shapes,
    /// Names, each with a word or a file.
    Pairs,
    /// `LAYER:INDEX` keys, each with an array or its file.
    Weights,
}

impl Form {
    /// Whether a second value adds to the first, instead of replacing it.
    pub fn is_repeatable(&self) -> bool {
        matches!(self, Self::Names | Self::Shapes | Self::Pairs | Self::Weights)
    }
}

pub(super) trait Setting {
    fn form(&self) -> Form;

    /// Takes a value in, in which relative paths start at `folder`.
    fn add(&mut self, value: &Value, folder: &Path) -> Result<()>;

    /// Empties a field that `add` appends to.
    fn clear(&mut self) {}

    /// The value as the help shows it, if it is worth showing.
    fn shown(&self) -> Option<String> {
        None
    }

    /// The values that the command would be given for it, with files under their bare names.
    fn words(&self) -> Vec<String> {
        self.shown().into_iter().collect()
    }
}

impl Setting for bool {
    fn form(&self) -> Form {
        Form::Switch
    }

    fn words(&self) -> Vec<String> {
        vec![self.to_string()]
    }

    fn add(&mut self, value: &Value, _: &Path) -> Result<()> {
        let Value::Switch(is_on) = value else { bail!("it is a switch, which is on or off") };
        *self = *is_on;
        Ok(())
    }
}

macro_rules! numbers {
    ($($number:ty: $wanted:literal),*) => {$(
        impl Setting for $number {
            fn form(&self) -> Form {
                Form::Number
            }

            fn add(&mut self, value: &Value, _: &Path) -> Result<()> {
                *self = value.number($wanted)?;
                Ok(())
            }

            fn shown(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}

numbers!(i32: "a whole number", i64: "a whole number", u32: "a count", f32: "a number");

impl Setting for Option<f64> {
    fn form(&self) -> Form {
        Form::Number
    }

    fn add(&mut self, value: &Value, _: &Path) -> Result<()> {
        *self = Some(value.number("a number")?);
        Ok(())
    }
}

/// A field that holds one of a few values, each of which has a word.
trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];
}

impl Choice for Phase {
    const WORDS: &[(&str, Self)] = &[("test", Self::Test), ("train", Self::Train)];
}

impl Choice for Layout {
    const WORDS: &[(&str, Self)] = &[("nchw", Self::Nchw), ("nhwc", Self::Nhwc)];
}

impl Choice for InputType {
    const WORDS: &[(&str, Self)] = &[("float32", Self::Float32), ("uint8", Self::Uint8)];
}

impl Choice for Option<Dialect> {
    const WORDS: &[(&str, Self)] = &[
        ("faceboxes", Some(Dialect::Faceboxes)),
        ("openvino", Some(Dialect::Openvino)),
        ("darknet", Some(Dialect::Darknet)),
    ];
}

impl Choice for Option<Target> {
    const WORDS: &[(&str, Self)] = &[
        ("opencv4", Some(Target::Opencv4)),
        ("ncnn", Some(Target::Ncnn)),
        ("mnn", Some(Target::Mnn)),
        ("tensorrt", Some(Target::Tensorrt)),
        ("rknn", Some(Target::Rknn)),
        ("litert", Some(Target::Litert)),
    ];
}

impl<T: Choice> Setting for T {
    fn form(&self) -> Form {
        Form::Choice(T::WORDS.iter().map(|(word, _)| *word).collect())
    }

    fn add(&mut self, value: &Value, _: &Path) -> Result<()> {
        let text = value.text()?;
        let Some((_, chosen)) = T::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) else {
            bail!("\"{text}\" is none of {}", join(T::WORDS.iter().map(|(word, _)| word), ", "));
        };
        *self = *chosen;
        Ok(())
    }

    fn shown(&self) -> Option<String> {
        T::WORDS.iter().find(|(_, choice)| choice == self).map(|(word, _)| word.to_string())
    }
}

impl Setting for Vec<f32> {
    fn form(&self) -> Form {
        Form::Factors
    }

    fn words(&self) -> Vec<String> {
        vec![join(self, ",")]
    }

    fn add(&mut self, value: &Value, _: &Path) -> Result<()> {
        *self = value.items()?.into_iter().map(factor).collect::<Result<_>>()?;
        Ok(())
    }
}

/// A number, or a fraction such as 1/255.
fn factor(text: &str) -> Result<f32> {
    let number = |part: &str| part.trim().parse::<f64>().map_err(|_| error!("\"{text}\" is not a number"));
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    Ok((number(above)? / number(below)?) as f32)
}

impl Setting for Option<Values> {
    fn form(&self) -> Form {
        Form::Array
    }

    fn words(&self) -> Vec<String> {
        self.iter().map(array_word).collect()
    }

    fn add(&mut self, value: &Value, folder: &Path) -> Result<()> {
        *self = Some(match value {
            Value::Text(text) => text.parse::<Values>()?.starting_at(folder),
            _ => value.array_or_file(folder)?,
        });
        Ok(())
    }
}

/// A short list is spelt out. Of any other array, the shape must do.
fn array_word(values: &Values) -> String {
    match values {
        Values::File(path) => file_name(path),
        Values::Array(array) if array.ndim() <= 1 && array.len() <= 64 => join(array, ","),
        Values::Array(array) => format!("<array {}>", list(array.shape())),
    }
}

/// A list that is empty differs from none: no passes are not the default ones.
impl Setting for Option<Vec<String>> {
    fn form(&self) -> Form {
        Form::Names
    }

    fn words(&self) -> Vec<String> {
        self.iter().map(|names| join(names, ",")).collect()
    }

    fn add(&mut self, value: &Value, folder: &Path) -> Result<()> {
        self.get_or_insert_default().add(value, folder)
    }

    fn clear(&mut self) {
        *self = None;
    }
}

/// An item of a field that each value adds to.
trait Item: Sized {
    const FORM: Form;

    fn word(&self) -> String;

    fn read(value: &Value, folder: &Path) -> Result<Vec<Self>>;
}

impl<T: Item> Setting for Vec<T> {
    fn form(&self) -> Form {
        T::FORM
    }

    fn words(&self) -> Vec<String> {
        self.iter().map(T::word).collect()
    }

    fn add(&mut self, value: &Value, folder: &Path) -> Result<()> {
        self.extend(T::read(value, folder)?);
        Ok(())
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }
}

impl Item for String {
    const FORM: Form = Form::Names;

    fn word(&self) -> String {
        self.clone()
    }

    fn read(value: &Value, _: &Path) -> Result<Vec<Self>> {
        Ok(value.items()?.into_iter().map(str::to_owned).collect())
    }
}

impl Item for (String, String) {
    const FORM: Form = Form::Pairs;

    fn word(&self) -> String {
        format!("{}={}", self.0, self.1)
    }

    fn read(value: &Value, _: &Path) -> Result<Vec<Self>> {
        value.pairs()?.into_iter().map(|(key, word)| Ok((key, word.text()?.to_owned()))).collect()
    }
}

impl Item for (String, PathBuf) {
    const FORM: Form = Form::Pairs;

    fn word(&self) -> String {
        format!("{}={}", self.0, file_name(&self.1))
    }

    fn read(value: &Value, folder: &Path) -> Result<Vec<Self>> {
        value.pairs()?.into_iter().map(|(key, file)| Ok((key, file.path(folder)?))).collect()
    }
}

impl Item for SetWeight {
    const FORM: Form = Form::Weights;

    fn word(&self) -> String {
        format!("{}:{}={}", self.layer, self.index, array_word(&self.values))
    }

    fn read(value: &Value, folder: &Path) -> Result<Vec<Self>> {
        if let Value::Text(text) = value {
            let weight: Self = text.parse()?;
            return Ok(vec![Self { values: weight.values.starting_at(folder), ..weight }]);
        }
        value.pairs()?.iter().map(|(key, values)| Self::new(key, values.array_or_file(folder)?)).collect()
    }
}

impl Item for InputShape {
    const FORM: Form = Form::Shapes;

    fn word(&self) -> String {
        let word = |size: &Size| match size {
            Size::Fixed(size) => size.to_string(),
            Size::Named(name) => name.clone(),
        };
        let sizes = join(self.sizes.iter().map(word), ",");
        match &self.name {
            Some(name) => format!("{name}={sizes}"),
            None => sizes,
        }
    }

    fn read(value: &Value, _: &Path) -> Result<Vec<Self>> {
        match value {
            Value::Text(text) => Ok(vec![text.parse()?]),
            Value::Map(shapes) => {
                shapes.iter().map(|(name, shape)| Ok(Self { name: Some(name.clone()), sizes: sizes(shape)? })).collect()
            }
            Value::List(sizes) if sizes.is_empty() => Ok(Vec::new()),
            _ => Ok(vec![Self { name: None, sizes: sizes(value)? }]),
        }
    }
}

fn sizes(shape: &Value) -> Result<Vec<Size>> {
    match shape {
        Value::Text(text) => Size::parse_list(text),
        _ => shape.items()?.into_iter().map(str::parse).collect(),
    }
}
