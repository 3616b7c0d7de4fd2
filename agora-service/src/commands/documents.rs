//! Cutting a file into its JSON documents, as it is read.
//!
//! The file may hold JSON Lines, indented documents one after another, or an array. A JSON parser
//! would stop at the first bad document; this only counts brackets, so it finds the next one.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use agora_core::MAX_RECORD_TEXT_BYTES;

use crate::files;

/// One document, which may be malformed.
#[derive(Debug)]
pub(super) struct Document {
    /// The line on which it starts.
    pub(super) line: usize,
    /// Cut off just past the size that a record's text may have.
    pub(super) text: Vec<u8>,
}

pub(super) struct Documents<R> {
    input: R,
    line: usize,
    column: usize,
    in_array: bool,
}

impl Documents<BufReader<Box<dyn Read + Send>>> {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        Ok(Self::new(BufReader::new(files::open(path)?)))
    }
}

impl<R: BufRead> Documents<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, line: 1, column: 0, in_array: false }
    }

    /// Skips what lies between documents. False at the end of the input.
    fn find_start(&mut self) -> io::Result<bool> {
        while let Some(byte) = self.peek()? {
            match byte {
                // The last three are a BOM's, which joined files have in the middle.
                b' ' | b'\t' | b'\r' | b'\n' | 0x0c | b',' | 0xef | 0xbb | 0xbf => {}
                b'[' if !self.in_array => self.in_array = true,
                b']' if self.in_array => self.in_array = false,
                _ => return Ok(true),
            }
            self.advance(byte);
        }
        if std::mem::take(&mut self.in_array) {
            return Err(io::Error::other("the file ends inside its array, so it may be cut short"));
        }
        Ok(false)
    }

    fn read_document(&mut self) -> io::Result<Document> {
        let (line, column) = (self.line, self.column);
        let (mut text, mut scanner) = (Vec::new(), Scanner::default());
        // Whether the text is laid out on many lines, and whether this line has begun.
        let (mut is_indented, mut at_line_start) = (false, false);
        while let Some(byte) = self.peek()? {
            let ends_before = match byte {
                b'\n' => scanner.in_string || scanner.depth == 0,
                b',' | b']' => self.in_array && !scanner.in_string && scanner.depth == 0,
                // The line before was cut short, and here is the next record.
                b'{' => at_line_start && !is_indented && self.column <= column,
                _ => false,
            };
            if ends_before {
                break;
            }
            is_indented |= byte == b'\n' && self.line == line && text.trim_ascii() == b"{";
            at_line_start = byte == b'\n' || (at_line_start && byte.is_ascii_whitespace());
            self.advance(byte);
            if text.len() <= MAX_RECORD_TEXT_BYTES {
                text.push(byte);
            }
            if scanner.closes_with(byte) {
                break;
            }
        }
        Ok(Document { line, text })
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    fn advance(&mut self, byte: u8) {
        self.input.consume(1);
        (self.line, self.column) =
            if byte == b'\n' { (self.line + 1, 0) } else { (self.line, self.column + 1) };
    }
}

impl<R: BufRead> Iterator for Documents<R> {
    type Item = io::Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        self.find_start()
            .and_then(|found| found.then(|| self.read_document()).transpose())
            .transpose()
    }
}

#[derive(Default)]
struct Scanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Scanner {
    /// Takes a byte. True if it closes the outermost bracket.
    fn closes_with(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' => self.escaped = self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' if self.depth > 0 => {
                self.depth -= 1;
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> Vec<(usize, String)> {
        let documents = Documents::new(text.as_bytes()).map(Result::unwrap);
        documents
            .map(|one| (one.line, String::from_utf8(one.text).unwrap().trim().to_owned()))
            .collect()
    }

    #[test]
    fn each_layout_gives_its_documents() {
        let (first, second) = (r#"{"a":"}\"]"}"#, r#"{"b":[{}]}"#);
        for (text, lines) in [
            (format!("{first}\n{second}"), [1, 2]),
            (format!("\u{feff}\r\n  {first}\r\n\r\n\u{feff}{second}\r\n"), [2, 4]),
            (format!("[{first},{second}]"), [1, 1]),
            (format!("[\n  {first},\n  {second}\n]\n"), [2, 3]),
        ] {
            assert_eq!(cut(&text), [(lines[0], first.to_owned()), (lines[1], second.to_owned())]);
        }
        let unindented = "{\n\"a\": [\n{\n}\n]\n}";
        assert_eq!(cut(unindented), [(1, unindented.to_owned())]);
    }

    #[test]
    fn a_line_cut_anywhere_spares_the_next() {
        let whole = r#"{"a":[{"b":"c\"d"},1],"e":{"f":null}}"#;
        for end in 2..whole.len() {
            let text = format!("{}\n{whole}\n", &whole[..end]);
            assert_eq!(cut(&text), [(1, whole[..end].to_owned()), (2, whole.to_owned())]);
        }
    }

    #[test]
    fn stray_text_is_a_document_of_its_own() {
        assert_eq!(cut("oops, twice\n{}"), [(1, "oops, twice".to_owned()), (2, "{}".to_owned())]);
        assert_eq!(cut("[null,{}]"), [(1, "null".to_owned()), (1, "{}".to_owned())]);
    }

    #[test]
    fn an_array_that_never_closes_is_reported() {
        let results: Vec<_> = Documents::new(&b"[{},"[..]).map(|result| result.is_ok()).collect();
        assert_eq!(results, [true, false]);
    }
}
