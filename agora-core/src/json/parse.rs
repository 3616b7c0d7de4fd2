//! The strict reader.
//!
//! `serde_json` will not do: it keeps the last of two equal names, hides the digits of a large
//! integer, and gives one member name a meaning of its own when its `raw_value` feature is on.

use std::fmt::Display;

use serde_json::Value;
use serde_json::map::Entry;

use super::{EXACT_INTEGERS, Object, canonical, literal_run, nfc};
use crate::{Code, Refusal, quoted};

/// The deepest nesting of arrays and objects. The outermost is level 1.
pub const MAX_DEPTH: usize = 128;

/// Reads one JSON value from UTF-8, with or without a BOM, and puts its text into NFC.
///
/// Refuses duplicate member names (also after NFC), lone surrogates, nesting past
/// [`MAX_DEPTH`], and integers that the canonical form would print with other digits.
pub fn parse(bytes: &[u8]) -> Result<Value, Refusal> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Code::MalformedJson.because(format!("the text is not UTF-8: {error}")))?;
    let mut reader = Reader { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0 };
    let value = reader.value(1)?;
    match reader.peek_token() {
        None => Ok(value),
        Some(_) => Err(reader.malformed("unexpected text after the value")),
    }
}

/// As [`parse`], for a text of `most_bytes` at most. A value can take a hundred times the memory
/// of its text, so the size is checked first.
pub fn parse_within(bytes: &[u8], most_bytes: usize) -> Result<Value, Refusal> {
    if bytes.len() > most_bytes {
        let message = format!("the text is too large: it may take {most_bytes} bytes at most");
        return Err(Code::PayloadTooLarge.because(message));
    }
    parse(bytes)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl Reader<'_> {
    fn value(&mut self, level: usize) -> Result<Value, Refusal> {
        match self.peek_token() {
            Some(b'{' | b'[') if level > MAX_DEPTH => {
                Err(self.malformed(format!("nesting deeper than {MAX_DEPTH} levels")))
            }
            Some(b'{') => self.object(level),
            Some(b'[') => self.array(level),
            Some(b'"') => self.string().map(Value::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.eat("true") => Ok(Value::Bool(true)),
            _ if self.eat("false") => Ok(Value::Bool(false)),
            _ if self.eat("null") => Ok(Value::Null),
            _ => Err(self.expected("a value")),
        }
    }

    fn object(&mut self, level: usize) -> Result<Value, Refusal> {
        let mut members = Object::new();
        self.list("}", |reader| {
            if reader.peek_token() != Some(b'"') {
                return Err(reader.expected("a member name in double quotes"));
            }
            let slot = match members.entry(reader.string()?) {
                Entry::Vacant(slot) => slot,
                Entry::Occupied(taken) => {
                    let name = quoted(taken.key());
                    return Err(reader.malformed(format!("a second member named {name}")));
                }
            };
            if !reader.eat_token(":") {
                return Err(reader.expected("':'"));
            }
            slot.insert(reader.value(level + 1)?);
            Ok(())
        })?;
        Ok(Value::Object(members))
    }

    fn array(&mut self, level: usize) -> Result<Value, Refusal> {
        let mut items = Vec::new();
        self.list("]", |reader| reader.value(level + 1).map(|item| items.push(item)))?;
        Ok(Value::Array(items))
    }

    /// Reads from an opening bracket to `close`.
    fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.at += 1;
        if self.eat_token(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.eat_token(close) {
                return Ok(());
            }
            if !self.eat_token(",") {
                return Err(self.expected(format!("',' or '{close}'")));
            }
        }
    }

    fn string(&mut self) -> Result<String, Refusal> {
        self.at += 1;
        let mut string = String::new();
        loop {
            let run = literal_run(self.rest());
            string.push_str(&self.text[self.at..self.at + run]);
            self.at += run;
            if self.eat("\"") {
                return Ok(if string.is_ascii() { string } else { nfc(&string).into_owned() });
            } else if self.eat("\\") {
                string.push(self.escape()?);
            } else if self.rest().is_empty() {
                return Err(self.expected("the end of the string"));
            } else {
                return Err(self.malformed("an unescaped control character in a string"));
            }
        }
    }

    fn escape(&mut self) -> Result<char, Refusal> {
        let character = match self.rest().first() {
            Some(&letter @ (b'"' | b'\\' | b'/')) => letter.into(),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.expected("an escape sequence")),
        };
        self.at += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char, Refusal> {
        let first = self.code_unit()?;
        let paired = (0xD800..0xDC00).contains(&first) && self.eat("\\");
        let second = paired.then(|| self.code_unit()).transpose()?;
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        decoded.and_then(Result::ok).ok_or_else(|| self.malformed("a lone surrogate"))
    }

    fn code_unit(&mut self) -> Result<u16, Refusal> {
        let unit = self.text[self.at..]
            .strip_prefix('u')
            .and_then(|rest| rest.get(..4))
            .filter(|digits| !digits.starts_with('+'))
            .and_then(|digits| u16::from_str_radix(digits, 16).ok())
            .ok_or_else(|| self.expected("'u' and four hexadecimal digits"))?;
        self.at += 5;
        Ok(unit)
    }

    fn number(&mut self) -> Result<Value, Refusal> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        let integer_end = self.at;
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let literal = &self.text[start..self.at];
        let refusal = |problem: &str| {
            let message = format!("the number {} {problem}; send it as a string", quoted(literal));
            self.located(Code::NumberNotInteroperable, message)
        };
        let double = literal.parse::<f64>().ok().filter(|double| double.is_finite());
        let value = number_value(double.ok_or_else(|| refusal("is too large for a double"))?);
        // No integer of 15 digits or fewer changes.
        if self.at == integer_end && literal.len() > 15 && canonical(&value) != literal {
            return Err(refusal(&format!("would be read elsewhere as {}", canonical(&value))));
        }
        Ok(value)
    }

    fn digits(&mut self) -> Result<(), Refusal> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Skips white space, and shows the byte after it.
    fn peek_token(&mut self) -> Option<u8> {
        let blank = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        self.at += self.rest().iter().take_while(blank).count();
        self.rest().first().copied()
    }

    #[inline]
    fn eat_token(&mut self, token: &str) -> bool {
        self.peek_token();
        self.eat(token)
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expected(&self, what: impl Display) -> Refusal {
        match self.text[self.at..].chars().next() {
            Some(found) => self.malformed(format!("expected {what} but found {found:?}")),
            None => self.malformed(format!("expected {what} but the text ends")),
        }
    }

    fn malformed(&self, problem: impl Display) -> Refusal {
        self.located(Code::MalformedJson, format!("bad JSON: {problem}"))
    }

    fn located(&self, code: Code, message: impl Display) -> Refusal {
        let before = &self.text[..self.at];
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        match before.matches('\n').count() {
            0 => code.because(format!("{message}, at column {column}")),
            breaks => code.because(format!("{message}, at line {} column {column}", breaks + 1)),
        }
    }
}

/// Whole numbers become integers however they were spelt, so that `4.0` equals `4`.
#[expect(clippy::cast_possible_truncation, reason = "the cast saturates, and is then compared")]
fn number_value(double: f64) -> Value {
    let whole = double as i64;
    if double.fract() == 0.0 && whole.unsigned_abs() <= EXACT_INTEGERS {
        whole.into()
    } else {
        double.into()
    }
}
