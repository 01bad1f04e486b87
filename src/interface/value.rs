//! An option's value as a user gave it, before the option has made sense of it.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use ndarray::ArrayD;

use crate::{Result, Values};

/// The value of an option. The command has only switches and text; Python has all of these.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// On or off.
    Switch(bool),
    /// As on the command line, where commas separate items and `=` a key from its value.
    Text(String),
    /// A file, whatever its name looks like.
    Path(PathBuf),
    /// Items, each of which is taken whole.
    List(Vec<Value>),
    /// Keys, each of which is taken whole, with their values.
    Map(Vec<(String, Value)>),
    /// Numbers in any shape.
    Array(ArrayD<f32>),
}

impl Value {
    pub(super) fn text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Switch(_) => bail!("it takes a value, and is no switch"),
            _ => bail!("it takes one word or number"),
        }
    }

    /// `wanted` describes a `T`, for the error.
    pub(super) fn number<T: FromStr>(&self, wanted: &str) -> Result<T> {
        let text = self.text()?;
        text.trim().parse().map_err(|_| error!("\"{text}\" is not {wanted}"))
    }

    pub(super) fn items(&self) -> Result<Vec<&str>> {
        match self {
            Self::Text(text) => Ok(text.split(',').collect()),
            Self::List(items) => items.iter().map(Self::text).collect(),
            _ => bail!("it takes one item or a list"),
        }
    }

    pub(super) fn pairs(&self) -> Result<Vec<(String, Value)>> {
        match self {
            Self::Map(pairs) => Ok(pairs.clone()),
            Self::Text(text) => match text.split_once('=') {
                Some((key, value)) if !key.is_empty() && !value.is_empty() => {
                    Ok(vec![(key.to_owned(), Self::Text(value.to_owned()))])
                }
                _ => bail!("it needs two parts, with `=` between them"),
            },
            Self::List(items) => Ok(items.iter().map(Self::pairs).collect::<Result<Vec<_>>>()?.concat()),
            _ => bail!("it takes a mapping"),
        }
    }

    /// A relative path starts at `folder`.
    pub(super) fn path(&self, folder: &Path) -> Result<PathBuf> {
        match self {
            Self::Text(path) => Ok(folder.join(path)),
            Self::Path(path) => Ok(folder.join(path)),
            _ => bail!("it takes a path"),
        }
    }

    pub(super) fn array_or_file(&self, folder: &Path) -> Result<Values> {
        match self {
            Self::Array(array) => Ok(Values::Array(array.clone())),
            _ => self.path(folder).map(Values::File),
        }
    }
}
