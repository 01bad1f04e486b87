//! Many repositories publish a prototxt with placeholders, which a script of theirs fills in before Caffe reads it.

use std::ops::Range;

use super::error::TextError;
use crate::words::join;

const MAX_LISTED: usize = 12;
const MAX_LENGTH: usize = 64;

/// The error that calls the text a template, if a placeholder stands on the line of `offset`.
pub fn explain(text: &[u8], offset: usize) -> Option<TextError> {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let line_start = text[..offset].iter().rposition(is_break).map_or(0, |at| at + 1);
    let line = text[line_start..].split(is_break).next()?;
    let first = placeholders(line).into_iter().next()?;

    let mut names = Vec::new();
    for line in text.split(is_break) {
        for place in placeholders(line) {
            let name = String::from_utf8_lossy(&line[place]);
            if names.len() < MAX_LISTED && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    Some(TextError::new(
        line_start + first.start,
        format!("this is a template whose placeholders are not filled in: {}", join(names, ", ")),
        "replace each with its value, as the script beside the template does",
    ))
}

/// The placeholders of a line, outside its strings and its comment.
fn placeholders(line: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    let mut follows_colon = false;
    while let Some(&byte) = line.get(at).filter(|byte| **byte != b'#') {
        let rest = &line[at..];
        if let Some(length) = placeholder_length(&rest[..rest.len().min(MAX_LENGTH)], follows_colon) {
            found.push(at..at + length);
            at += length;
        } else if matches!(byte, b'"' | b'\'') {
            at += 2 + rest[1..].iter().take_while(|other| **other != byte).count();
        } else {
            at += 1;
        }
        if !byte.is_ascii_whitespace() {
            follows_colon = byte == b':';
        }
    }
    found
}

/// The length of the placeholder at the start of `text`, if there is one. Braces and angle brackets also open
/// blocks, so they count only as a value, and only around one word.
fn placeholder_length(text: &[u8], is_value: bool) -> Option<usize> {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.$#@%()".contains(byte);
    let enclosed = |open: u8, close: u8| {
        let depth = text.iter().take_while(|byte| **byte == open).count();
        let inner = text[depth..].iter().take_while(|byte| **byte != close).count();
        let word = text[depth..depth + inner].trim_ascii();
        let is_closed = text.get(2 * depth + inner - 1) == Some(&close);
        (is_closed && word.iter().all(|byte| is_part(&byte))).then_some(2 * depth + inner)
    };
    match text {
        [b'$', b'{', ..] => text.iter().position(|byte| *byte == b'}').map(|at| at + 1),
        [b'$' | b'%' | b'@', ..] => Some(text.iter().take_while(is_part).count()).filter(|length| *length > 1),
        [b'{', ..] if is_value => enclosed(b'{', b'}'),
        [b'<', ..] if is_value => enclosed(b'<', b'>'),
        _ => None,
    }
}
