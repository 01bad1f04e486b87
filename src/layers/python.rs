//! What the well-known Python layers share.

use super::Layer;
use crate::Result;

/// A `param_str`: keys with one value or a list each, in YAML or as a Python dictionary.
pub struct Arguments(Vec<(String, Vec<String>)>);

impl Arguments {
    /// Fails on a key outside `known`, since it would mean that the class has been changed.
    pub fn parse(layer: &Layer, known: &[&str]) -> Result<Self> {
        let text = layer.proto.python_param.as_ref().map_or("", |python| python.param_str());
        let text = text.replace("!!python/tuple", "").replace(':', " : ");
        let is_separator = |c: char| c.is_whitespace() || "{}[](),'\"".contains(c);
        let mut words = text.split(is_separator).filter(|word| !["", "-"].contains(word)).peekable();
        let mut entries: Vec<(String, Vec<String>)> = Vec::new();
        while let Some(word) = words.next() {
            if words.next_if_eq(&":").is_some() {
                ensure!(known.contains(&word), "`param_str` has the key \"{word}\", which the known layer lacks");
                entries.push((word.to_owned(), Vec::new()));
            } else {
                let entry = entries.last_mut().ok_or_else(|| error!("`param_str` must hold keys with values"))?;
                entry.1.push(word.to_owned());
            }
        }
        Ok(Self(entries))
    }

    pub fn words(&self, key: &str) -> Option<&[String]> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, words)| &words[..])
    }

    pub fn numbers(&self, key: &str) -> Result<Option<Vec<f32>>> {
        let parse = |word: &String| word.parse().map_err(|_| error!("in `param_str`, {key} cannot be \"{word}\""));
        self.words(key).map(|words| words.iter().map(parse).collect()).transpose()
    }

    pub fn number(&self, key: &str) -> Result<f32> {
        match self.numbers(key)?.as_deref() {
            Some(&[number]) => Ok(number),
            _ => bail!("`param_str` must give one number for {key}"),
        }
    }
}
