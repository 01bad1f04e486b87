//! Parses the text format into a tree, without a schema, so that no field can stop it.

use std::borrow::Cow;

use super::error::TextError;
use super::lexer::{Lexer, Token};
use crate::caffe::limits::{check_field, check_name};

/// Real files nest five deep.
const MAX_DEPTH: usize = 64;
/// The fields that name a layer, a type or a blob.
const NAMING_FIELDS: &[&str] = &["name", "type", "bottom", "top", "input"];

/// `name: value` or `name { … }`. A list gives one field per item.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    pub name: Cow<'a, str>,
    pub offset: usize,
    pub value: Value<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// A number, a boolean or an enum's value.
    Word(Cow<'a, str>),
    Text(Cow<'a, [u8]>),
    Message(Vec<Field<'a>>),
}

impl PartialEq for Field<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.value == other.value
    }
}

impl<'a> Field<'a> {
    /// The first field called `name` at or below this one.
    pub fn find(&self, name: &str) -> Option<&Field<'a>> {
        match &self.value {
            _ if self.name == name => Some(self),
            Value::Message(fields) => fields.iter().find_map(|field| field.find(name)),
            _ => None,
        }
    }
}

impl Field<'_> {
    /// The same, free of the text that it was parsed from.
    pub fn into_owned(self) -> Field<'static> {
        let value = match self.value {
            Value::Word(word) => Value::Word(word.into_owned().into()),
            Value::Text(bytes) => Value::Text(bytes.into_owned().into()),
            Value::Message(fields) => Value::Message(fields.into_iter().map(Field::into_owned).collect()),
        };
        Field { name: self.name.into_owned().into(), offset: self.offset, value }
    }
}

impl<'a> Value<'a> {
    /// A block's fields. A scalar has none.
    pub fn fields(&self) -> &[Field<'a>] {
        if let Self::Message(fields) = self { fields } else { &[] }
    }

    /// A scalar's text, without quotes.
    pub fn scalar(&self) -> Option<String> {
        match self {
            Self::Word(word) => Some(word.to_string()),
            Self::Text(bytes) => Some(crate::words::name_from_bytes(bytes)),
            Self::Message(_) => None,
        }
    }
}

/// Yields the top-level fields one by one, so that only one layer's tree is in memory.
pub struct Parser<'a> {
    lexer: Lexer<'a>,
    offset: usize,
    token: Token<'a>,
    fields_read: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], start: usize) -> Result<Self, TextError> {
        let mut lexer = Lexer::new(text, start);
        let (offset, token) = lexer.next()?;
        Ok(Self { lexer, offset, token, fields_read: 0 })
    }

    /// The fields of the next top-level entry (several for a list), or `None` at the end.
    pub fn next_entry(&mut self) -> Result<Option<Vec<Field<'a>>>, TextError> {
        if self.token == Token::End {
            return Ok(None);
        }
        let mut fields = Vec::new();
        self.field(0, &mut fields)?;
        Ok(Some(fields))
    }

    fn advance(&mut self) -> Result<Token<'a>, TextError> {
        let (offset, token) = self.lexer.next()?;
        self.offset = offset;
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn take(&mut self, mark: u8) -> Result<bool, TextError> {
        let found = matches!(self.token, Token::Mark(here) if here == mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expected(&self, what: &str) -> TextError {
        let found = match &self.token {
            Token::Word(word) => format!("`{word:.40}`"),
            Token::Text(_) => "a string".into(),
            Token::Mark(mark) => format!("`{}`", char::from(*mark)),
            Token::End => "the end of the file".into(),
        };
        let remedy = "write fields as `name: value` or `name { … }`, and check that the braces pair up";
        TextError::new(self.offset, format!("expected {what}, found {found}"), remedy)
    }

    fn field(&mut self, depth: usize, out: &mut Vec<Field<'a>>) -> Result<(), TextError> {
        let offset = self.offset;
        let name = match self.token {
            Token::Word(word) if word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => word,
            _ => return Err(self.expected("a field name")),
        };
        self.advance()?;
        if !self.take(b':')? && !matches!(self.token, Token::Mark(b'{' | b'<' | b'[')) {
            return Err(self.expected(&format!("`:` or `{{` after `{name:.40}`")));
        }
        if self.take(b'[')? {
            while !self.take(b']')? {
                out.push(self.item(name, offset, depth)?);
                if !self.take(b',')? && self.token != Token::Mark(b']') {
                    return Err(self.expected("`,` or `]`"));
                }
            }
        } else {
            out.push(self.item(name, offset, depth)?);
        }
        _ = self.take(b',')? || self.take(b';')?;
        Ok(())
    }

    /// A field's value, or one of its list, if that is within the limits.
    fn item(&mut self, name: &'a str, offset: usize, depth: usize) -> Result<Field<'a>, TextError> {
        let at_field = |error| TextError { offset, error };
        self.fields_read += 1;
        check_field(name, self.fields_read).map_err(at_field)?;
        let value = self.value(name, offset, depth)?;
        let len = match &value {
            Value::Word(word) => word.len(),
            Value::Text(text) if NAMING_FIELDS.contains(&name) => text.len(),
            _ => 0,
        };
        check_name(len as u64).map_err(at_field)?;
        Ok(Field { name: name.into(), offset, value })
    }

    fn value(&mut self, name: &str, start: usize, depth: usize) -> Result<Value<'a>, TextError> {
        let negative = self.take(b'-')?;
        match self.token {
            Token::Word(word) => {
                self.advance()?;
                Ok(Value::Word(if negative { format!("-{word}").into() } else { word.into() }))
            }
            Token::Text(_) if !negative => {
                let mut joined = Cow::Borrowed(&[][..]);
                while matches!(self.token, Token::Text(_)) {
                    match self.advance()? {
                        Token::Text(more) if joined.is_empty() => joined = more,
                        Token::Text(more) => joined.to_mut().extend_from_slice(&more),
                        _ => {}
                    }
                }
                Ok(Value::Text(joined))
            }
            Token::Mark(open @ (b'{' | b'<')) if !negative => {
                if depth >= MAX_DEPTH {
                    let cause = format!("blocks are nested more than {MAX_DEPTH} deep");
                    return Err(TextError::new(start, cause, "look for a missing `}` above"));
                }
                self.advance()?;
                let close = if open == b'{' { b'}' } else { b'>' };
                let mut fields = Vec::new();
                while !self.take(close)? {
                    // No layer holds a layer, except in V0's `layers { layer { … } }`.
                    if self.token == Token::End || (name == "layer" && self.token == Token::Word("layer")) {
                        let remedy = format!("add the missing `{}`, or download the file again", char::from(close));
                        return Err(TextError::new(start, format!("this `{name:.40}` block is never closed"), remedy));
                    }
                    self.field(depth + 1, &mut fields)?;
                }
                Ok(Value::Message(fields))
            }
            _ => Err(self.expected(&format!("a value for `{name:.40}`"))),
        }
    }
}
