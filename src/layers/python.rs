//! What the well-known Python layers share.

use saphyr_parser::{Event, Parser};

use super::Layer;
use crate::Result;

/// A `param_str`: keys with one value or a list each, in YAML or as a Python dictionary.
pub struct Arguments(Vec<(String, Vec<String>)>);

impl Arguments {
    /// Fails on a key outside `known`, since it would mean that the class has been changed.
    pub fn parse(layer: &Layer, known: &[&str]) -> Result<Self> {
        let arguments = Self::from_text(layer.proto.python_param.as_ref().map_or("", |python| python.param_str()))?;
        match arguments.0.iter().find(|(key, _)| !known.contains(&&**key)) {
            Some((key, _)) => bail!("`param_str` has the key \"{key}\", which the known layer lacks"),
            None => Ok(arguments),
        }
    }

    fn from_text(text: &str) -> Result<Self> {
        let yaml = as_yaml(text);
        let mut entries: Vec<(String, Vec<String>)> = Vec::new();
        let mut place = Place::Outside;
        for event in Parser::new_from_str(&yaml) {
            let (event, _) = event.map_err(|error| error!("`param_str` is not valid YAML: {}", error.info()))?;
            place = match (place, event) {
                (Place::Outside, Event::MappingStart(..)) => Place::Key,
                (Place::Key, Event::MappingEnd) => Place::Outside,
                (Place::Key, Event::Scalar(key, ..)) => {
                    entries.push((key.into_owned(), Vec::new()));
                    Place::Value { open_lists: 0 }
                }
                (Place::Value { open_lists }, Event::Scalar(value, ..)) => {
                    // Some layers take `4,8,16` as text, and split it themselves.
                    let words = value.split(',').map(str::trim).filter(|word| !word.is_empty());
                    entries.last_mut().into_iter().for_each(|(_, own)| own.extend(words.clone().map(String::from)));
                    Place::after_item(open_lists)
                }
                (Place::Value { open_lists }, Event::SequenceStart(..)) => Place::Value { open_lists: open_lists + 1 },
                (Place::Value { open_lists: open_lists @ 1.. }, Event::SequenceEnd) => {
                    Place::after_item(open_lists - 1)
                }
                (_, Event::StreamStart | Event::StreamEnd | Event::DocumentStart(_) | Event::DocumentEnd) => place,
                _ => bail!("`param_str` must hold keys, each with a value or a list"),
            };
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

/// What the next piece of YAML is.
#[derive(Clone, Copy)]
enum Place {
    Outside,
    Key,
    Value { open_lists: usize },
}

impl Place {
    fn after_item(open_lists: usize) -> Self {
        if open_lists == 0 { Self::Key } else { Self::Value { open_lists } }
    }
}

/// Some layers `eval` the text. A Python dictionary is YAML but for its tuples, and colons without a space behind.
fn as_yaml(text: &str) -> String {
    let mut yaml = String::with_capacity(text.len());
    let mut open_quote = None;
    for character in text.chars() {
        match (open_quote, character) {
            (None, '(') => yaml.push('['),
            (None, ')') => yaml.push(']'),
            (None, ':') => yaml.push_str(": "),
            _ => yaml.push(character),
        }
        open_quote = match (open_quote, character) {
            (None, '\'' | '"') => Some(character),
            (Some(quote), _) if quote == character => None,
            _ => open_quote,
        };
    }
    yaml
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_published_spelling_gives_the_same_arguments() {
        for text in [
            "'feat_stride': 16 \n'scales': !!python/tuple [8, 16]",
            "{'feat_stride': 16,'scales': [8,16,], }",
            "{'feat_stride':16, 'scales':(8, 16,)}",
            "{\"feat_stride\": \"16\", \"scales\": [8.0, 1.6e1]}",
            "'feat_stride':16\n'scales':8,16",
            "feat_stride: 16 # that's 2^4\nscales:\n  - 8\n  - 16\n",
        ] {
            let arguments = Arguments::from_text(text).unwrap();
            assert_eq!(arguments.number("feat_stride").unwrap(), 16.0, "{text}");
            assert_eq!(arguments.numbers("scales").unwrap().unwrap(), [8.0, 16.0], "{text}");
            assert_eq!(arguments.0.len(), 2, "{text}");
        }
        assert_eq!(Arguments::from_text("{'path': 'C:/a (b)'}").unwrap().words("path").unwrap(), ["C:/a (b)"]);
        assert!(["", " ", "{}"].iter().all(|text| Arguments::from_text(text).unwrap().0.is_empty()));
    }

    #[test]
    fn anything_else_is_refused() {
        let deep = format!("a: {}", "[".repeat(100_000));
        for text in ["16", "[1, 2]", "{'a': [1, 2}", "a: {b: 1}", "a: &x 1\nb: *x", &deep] {
            assert!(Arguments::from_text(text).is_err(), "{text:.40}");
        }
    }
}
