//! Splits a prototxt into tokens. It works on bytes, as Caffe does, so comments may be in any encoding.

use std::borrow::Cow;

use super::error::TextError;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name or an unsigned number.
    Word(&'a str),
    /// A quoted string, with its escapes resolved.
    Text(Cow<'a, [u8]>),
    Mark(u8),
    End,
}

pub struct Lexer<'a> {
    text: &'a [u8],
    pub position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], position: usize) -> Self {
        Self { text, position }
    }

    /// The next token and its offset.
    pub fn next(&mut self) -> Result<(usize, Token<'a>), TextError> {
        self.skip_blanks();
        let start = self.position;
        let token = match self.text.get(start) {
            None => Token::End,
            Some(&quote @ (b'"' | b'\'')) => Token::Text(self.string(quote)?),
            Some(&mark @ (b'{' | b'}' | b'<' | b'>' | b'[' | b']' | b':' | b',' | b';' | b'-')) => {
                self.position += 1;
                Token::Mark(mark)
            }
            Some(byte) if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.') => Token::Word(self.word()),
            Some(_) => return Err(self.stray()),
        };
        Ok((start, token))
    }

    fn char_here(&self) -> Option<char> {
        let rest = &self.text[self.position..];
        rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next()
    }

    fn skip_blanks(&mut self) {
        while let Some(&byte) = self.text.get(self.position) {
            self.position += match byte {
                b' ' | b'\t'..=b'\r' => 1,
                b'#' => self.text[self.position..].iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count(),
                // Text pasted from a web page has no-break and zero-width spaces; 0xA0 is the former in Latin-1.
                0xA0 => 1,
                0x80.. => match self.char_here() {
                    Some(c) if c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}') => c.len_utf8(),
                    _ => return,
                },
                _ => return,
            };
        }
    }

    fn stray(&self) -> TextError {
        let found = self.char_here().unwrap_or(char::REPLACEMENT_CHARACTER);
        let remedy = match found {
            '“' | '”' | '‘' | '’' => "use plain quotes: \"",
            '/' => "comments start with #",
            '=' | '：' => "write `name: value`, with a plain colon",
            _ => "remove it, or put it inside quotes or a # comment",
        };
        TextError::new(self.position, format!("unexpected character `{found}`"), remedy)
    }

    fn word(&mut self) -> &'a str {
        let start = self.position;
        let number = !self.text[start].is_ascii_alphabetic() && self.text[start] != b'_';
        while let Some(&byte) = self.text.get(self.position) {
            let exponent = number && matches!(byte, b'+' | b'-') && self.text[self.position - 1] | 0x20 == b'e';
            if !(byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.') || exponent) {
                break;
            }
            self.position += 1;
        }
        std::str::from_utf8(&self.text[start..self.position]).unwrap_or_default()
    }

    fn string(&mut self, quote: u8) -> Result<Cow<'a, [u8]>, TextError> {
        let start = self.position;
        let mut bytes = Cow::Borrowed(&[][..]);
        self.position += 1;
        loop {
            let rest = &self.text[self.position..];
            let plain = &rest[..rest.iter().take_while(|&&byte| ![quote, b'\\', b'\n'].contains(&byte)).count()];
            if bytes.is_empty() {
                bytes = plain.into();
            } else {
                bytes.to_mut().extend_from_slice(plain);
            }
            self.position += plain.len() + 1;
            match rest.get(plain.len()) {
                Some(b'\\') => self.escape(bytes.to_mut()),
                Some(&byte) if byte == quote => return Ok(bytes),
                _ => {
                    return Err(TextError::new(
                        start,
                        "this string is not closed on its line",
                        "add the closing quote",
                    ));
                }
            }
        }
    }

    /// Reads what follows a backslash. One that starts no escape, as in a Windows path, stays a backslash.
    fn escape(&mut self, out: &mut Vec<u8>) {
        let rest = &self.text[self.position..];
        let digits = |skip: usize, radix: u32, most: usize| {
            let digits = rest[skip..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
            digits.fold((0, 0u32), |(count, value), digit| (count + 1, value * radix + digit))
        };
        let (used, byte) = match rest.first() {
            Some(b'0'..=b'7') => digits(0, 8, 3),
            Some(b'x' | b'X') if digits(1, 16, 2).0 > 0 => (1 + digits(1, 16, 2).0, digits(1, 16, 2).1),
            Some(&letter @ (b'u' | b'U')) => {
                let length = if letter == b'u' { 4 } else { 8 };
                let (count, code) = digits(1, 16, length);
                if let Some(c) = char::from_u32(code).filter(|_| count == length) {
                    self.position += 1 + length;
                    return out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                }
                (0, b'\\'.into())
            }
            letter => match b"abfnrtv\\'\"?".iter().position(|known| Some(known) == letter) {
                Some(index) => (1, b"\x07\x08\x0c\n\r\t\x0b\\'\"?"[index].into()),
                None => (0, b'\\'.into()),
            },
        };
        self.position += used;
        out.push(byte as u8);
    }
}
