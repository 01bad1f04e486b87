//! Finds where a message mentions an option, and the value that it proposes for it.
//!
//! Users' names and paths stand in quotes, in brackets or in a list to choose among. Those are passed over.

use std::ops::Range;

use super::setting::Form;

/// What `unknown_name` puts before a list of names, which runs to the end of the text.
const LIST_OF_NAMES: &str = "choose among ";
/// Words that can end a sentence about an option without being its value.
const ADVERBS: [&str; 7] = ["instead", "too", "first", "again", "alone", "only", "out"];

pub struct Mention<'a> {
    /// Of the option together with its value.
    pub span: Range<usize>,
    pub name: &'a str,
    pub value: Option<&'a str>,
}

/// `form_of` knows the options by name.
pub fn mentions(text: &str, form_of: impl Fn(&str) -> Option<Form>) -> Vec<Mention<'_>> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let starts_word = at == 0 || text[..at].ends_with([' ', '(', '`', '\n']);
        let mut length = first.len_utf8();
        if starts_word {
            if rest.starts_with(LIST_OF_NAMES) {
                break;
            } else if let Some(enclosed) = enclosed_length(rest) {
                length = enclosed;
            } else if let Some(mention) = mention_at(text, at, &form_of) {
                length = mention.span.len();
                found.push(mention);
            }
        }
        at += length;
    }
    found
}

/// The length of the quotation or bracket with which `text` starts, if it does.
fn enclosed_length(text: &str) -> Option<usize> {
    let closer = match text.chars().next()? {
        '"' => '"',
        '[' => ']',
        _ => return None,
    };
    // The text inside may hold a closer of its own, but hardly at the end of a word.
    let ends_word = |end: &usize| text[*end..].chars().next().is_none_or(|next| " ,.;:?)=`\n".contains(next));
    let end = text.match_indices(closer).map(|(at, _)| at + 1).filter(|end| *end > 1).find(ends_word);
    Some(end.unwrap_or(text.len()))
}

fn mention_at(text: &str, start: usize, form_of: impl Fn(&str) -> Option<Form>) -> Option<Mention<'_>> {
    let rest = text[start..].strip_prefix("--")?;
    let name = word(rest);
    let form = form_of(name)?;
    let value = rest[name.len()..].strip_prefix(' ').and_then(|after| value(&form, after));
    let length = "--".len() + name.len() + value.map_or(0, |value| 1 + value.len());
    Some(Mention { span: start..start + length, name, value })
}

/// The word with which `text` starts, without the punctuation after it.
fn word(text: &str) -> &str {
    if text.starts_with('"') {
        return &text[..enclosed_length(text).unwrap_or_default()];
    }
    let end = text.find([' ', '\n', '`']).unwrap_or(text.len());
    text[..end].trim_end_matches([',', '.', ';', ':', ')', '?'])
}

/// The value with which `text` starts, unless the sentence just goes on.
fn value<'a>(form: &Form, text: &'a str) -> Option<&'a str> {
    let word = word(text);
    let is_numeric = word.trim_start_matches(['-', '.']).starts_with(|c: char| c.is_ascii_digit());
    let after = &text[word.len()..];
    let ends_clause = !after.starts_with(' ') || after.starts_with(" --");
    let is_prose = word.chars().all(|c| c.is_ascii_lowercase()) && (!ends_clause || ADVERBS.contains(&word));
    let is_value = match form {
        Form::Switch => false,
        Form::Number | Form::Factors => is_numeric,
        Form::Choice(words) => words.contains(&word),
        Form::Pairs | Form::Weights => word.contains('='),
        Form::Shapes => word.contains(['=', ',']),
        Form::Array | Form::Names => !is_prose,
    };
    (is_value && !word.is_empty() && !word.starts_with("--")).then_some(word)
}
