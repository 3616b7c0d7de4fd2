//! Cutting a file into its JSON documents, as it is read.
//!
//! The file may hold JSON Lines, indented documents one after another, or an array. `serde_json`
//! finds where each ends. After a bad one, reading goes on from the line after its first, however
//! far the parser got, so it cannot swallow its neighbours.

use std::collections::VecDeque;
use std::io::{self, Read};

use agora_core::{Code, MAX_RECORD_TEXT_BYTES, Refusal, json};
use anyhow::{bail, ensure};
use bytes::{Buf, BytesMut};
use serde::de::IgnoredAny;

const READ_BYTES: usize = 64 << 10;
/// A file that starts with so many bad lines is of some other kind.
const MAX_LEADING_FAULTS: usize = 1000;
/// How far the end of a bad document is looked for.
const MAX_SKIPPED_BYTES: usize = 16 << 20;
const NOT_UTF8: &str = "the text is not UTF-8";
const NEEDED: &str =
    "it must be JSON in UTF-8: one document, JSON Lines or an array (for a table, `import --csv`)";

#[derive(Debug)]
pub(super) struct Document<Fault = Refusal> {
    /// The line on which it starts.
    pub(super) line: usize,
    /// Well-formed JSON, or why there is none.
    pub(super) text: Result<Vec<u8>, Fault>,
}

/// The documents of a file. An error is about the file as a whole, and is the last item.
pub(super) struct Documents<R> {
    cutter: Cutter<R>,
    /// Until the file has shown that it is JSON, faults wait here.
    held: VecDeque<Document>,
    is_json: bool,
    has_failed: bool,
}

impl<R: Read> Documents<R> {
    pub(super) fn new(input: R) -> Self {
        let cutter = Cutter {
            input,
            chunk: vec![0; READ_BYTES],
            unread: BytesMut::new(),
            line: 1,
            column: 0,
            indentation: 0,
            in_array: false,
            bad: None,
        };
        Self { cutter, held: VecDeque::new(), is_json: false, has_failed: false }
    }

    fn read(&mut self) -> anyhow::Result<Option<Document>> {
        while !self.is_json {
            let document = match (self.cutter.next(), self.held.front()) {
                (Ok(Some(document)), _) if self.held.len() < MAX_LEADING_FAULTS => document,
                (_, Some(Document { line, text: Err(first) })) => {
                    bail!("{NEEDED}; line {line}: {first}")
                }
                (Err(error), _) => return Err(error),
                _ => bail!("it is empty; {NEEDED}"),
            };
            self.is_json =
                !matches!(&document.text, Err(fault) if fault.code() == Code::MalformedJson);
            self.held.push_back(document);
        }
        self.held.pop_front().map_or_else(|| self.cutter.next(), |held| Ok(Some(held)))
    }
}

impl<R: Read> Iterator for Documents<R> {
    type Item = anyhow::Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = if self.has_failed { None } else { self.read().transpose() };
        self.has_failed |= matches!(item, Some(Err(_)));
        item
    }
}

struct Cutter<R> {
    input: R,
    chunk: Vec<u8>,
    unread: BytesMut,
    line: usize,
    column: usize,
    /// Of this line.
    indentation: usize,
    in_array: bool,
    /// A document that was reported and is not skipped yet, since its end may never come.
    bad: Option<Layout>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    OneLine,
    /// Its opening brace stands alone.
    Indented,
}

impl<R: Read> Cutter<R> {
    fn next(&mut self) -> anyhow::Result<Option<Document>> {
        if let Some(layout) = self.bad.take() {
            self.skip(layout)?;
        }
        if !self.find_start()? {
            return Ok(None);
        }
        let line = self.line;
        let text = match self.find_end()? {
            Ok(end) => {
                let text = String::from_utf8(self.unread[..end].to_vec()).map(String::into_bytes);
                self.advance(end);
                text.map_err(|_| Code::MalformedJson.because(NOT_UTF8))
            }
            Err(fault) => Err(fault),
        };
        Ok(Some(Document { line, text }))
    }

    /// Skips what lies between documents. False at the end of the input.
    fn find_start(&mut self) -> anyhow::Result<bool> {
        while let Some(byte) = self.peek(0)? {
            match byte {
                // The last three are a BOM's, which joined files have in the middle.
                b' ' | b'\t' | b'\r' | b'\n' | 0x0c | b',' | 0xef | 0xbb | 0xbf => {}
                b'[' => self.in_array = true,
                b']' => self.in_array = false,
                _ => return Ok(true),
            }
            self.advance(1);
        }
        ensure!(!self.in_array, "it ends inside its array, so it may be cut short");
        Ok(false)
    }

    /// The length of the document that starts here.
    fn find_end(&mut self) -> io::Result<Result<usize, Refusal>> {
        if !self.in_array && !self.unread.starts_with(b"{") {
            return Ok(Err(self.fault(false)));
        }
        loop {
            // The parser takes half a number for a syntax error, and not for an early end.
            let whole = self.window().iter().rposition(|byte| !b"-+.eE".contains(byte));
            let text = &self.unread[..whole.map_or(0, |last| last + 1)];
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Ok(_)) => return Ok(Ok(values.byte_offset())),
                Some(Err(error)) if !error.is_eof() => return Ok(Err(self.fault(false))),
                _ => {}
            }
            let is_full = self.unread.len() >= MAX_RECORD_TEXT_BYTES;
            if is_full || !self.fill()? {
                return Ok(Err(self.fault(is_full)));
            }
        }
    }

    /// As much of what is unread as a document may take.
    fn window(&self) -> &[u8] {
        &self.unread[..self.unread.len().min(MAX_RECORD_TEXT_BYTES)]
    }

    /// Says what is wrong with the document that starts here, and marks it for skipping.
    fn fault(&mut self, fills_window: bool) -> Refusal {
        let window = self.window();
        let first_line = window.split(|&byte| is_line_end(byte)).next().unwrap_or_default();
        let (layout, text) = match first_line.trim_ascii() {
            b"{" => (Layout::Indented, window),
            _ => (Layout::OneLine, first_line),
        };
        let (code, mut cause) = if fills_window && text.len() == window.len() {
            let limit = format!("it may take {MAX_RECORD_TEXT_BYTES} bytes at most");
            (Code::PayloadTooLarge, format!("the text is too large: {limit}"))
        } else {
            (Code::MalformedJson, explain(text))
        };
        if self.in_array && layout == Layout::OneLine {
            cause.push_str("; the rest of the line is left out");
        }
        // The array's end may be among what is skipped.
        (self.bad, self.in_array) = (Some(layout), false);
        code.because(cause)
    }

    /// Skips the rest of a bad document's line and, if it is indented, the lines inside it.
    fn skip(&mut self, layout: Layout) -> anyhow::Result<()> {
        let (line, column, indentation) = (self.line, self.column, self.indentation);
        let (mut at_line_start, mut has_closed) = (false, false);
        for _ in 0..MAX_SKIPPED_BYTES {
            let Some(byte) = self.peek(0)? else { return Ok(()) };
            let is_over = match layout {
                Layout::OneLine => is_line_end(byte),
                // As in `}, {`.
                Layout::Indented if has_closed && byte == b'{' => true,
                // An object inside it is indented further, and opens as it does.
                Layout::Indented if at_line_start && byte == b'{' => {
                    self.column <= column || self.peek(1)? == Some(b'"')
                }
                Layout::Indented => at_line_start && byte == b'[' && self.column <= column,
            };
            if is_over {
                return Ok(());
            }
            has_closed |= at_line_start && byte == b'}' && self.column <= indentation;
            at_line_start = is_line_end(byte) || (at_line_start && !byte.is_ascii_graphic());
            self.advance(1);
        }
        bail!("what starts on line {line} has no end within 16 MiB, so the rest is not read")
    }

    fn peek(&mut self, ahead: usize) -> io::Result<Option<u8>> {
        while self.unread.len() <= ahead && self.fill()? {}
        Ok(self.unread.get(ahead).copied())
    }

    /// Reads what the input has now. False at its end.
    fn fill(&mut self) -> io::Result<bool> {
        let count = self.input.read(&mut self.chunk)?;
        self.unread.extend_from_slice(&self.chunk[..count]);
        Ok(count > 0)
    }

    fn advance(&mut self, count: usize) {
        for &byte in &self.unread[..count] {
            if byte == b'\n' {
                (self.line, self.column, self.indentation) = (self.line + 1, 0, 0);
            } else {
                self.indentation +=
                    usize::from(self.indentation == self.column && b" \t".contains(&byte));
                self.column += 1;
            }
        }
        self.unread.advance(count);
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// In the strict reader's words, which a relay would use too. `text` may end inside a character.
fn explain(text: &[u8]) -> String {
    if str::from_utf8(text).is_err_and(|error| error.error_len().is_some()) {
        return NOT_UTF8.to_owned();
    }
    match json::parse(String::from_utf8_lossy(text).as_bytes()) {
        Ok(_) => "this is no JSON object".to_owned(),
        Err(refusal) => refusal.message().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = r#"{"a":[{"b":"}\"]ż"},-1.5e+3],"e":{"f":null}}"#;

    /// Gives one byte at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            Read::take(&mut self.0, 1).read(buffer)
        }
    }

    /// Each document as `line: text`, with `bad` for a fault, and then any error.
    fn describe(input: impl Read) -> Vec<String> {
        let describe = |item: anyhow::Result<Document>| match item {
            Ok(Document { line, text: Ok(text) }) => {
                format!("{line}: {}", String::from_utf8(text).unwrap())
            }
            Ok(Document { line, .. }) => format!("{line}: bad"),
            Err(error) => error.to_string(),
        };
        Documents::new(input).map(describe).collect()
    }

    fn cut(text: impl AsRef<[u8]>) -> Vec<String> {
        let found = describe(text.as_ref());
        assert_eq!(found, describe(Trickle(text.as_ref())));
        found
    }

    fn whole(line: usize) -> String {
        format!("{line}: {WHOLE}")
    }

    #[test]
    fn each_layout_gives_its_documents() {
        for (text, lines) in [
            (format!("{WHOLE}\n{WHOLE}"), [1, 2]),
            (format!("\u{feff}\r\n  {WHOLE}\r\n\r\n\u{feff}{WHOLE}\r\n"), [2, 4]),
            (format!("[{WHOLE},{WHOLE}]"), [1, 1]),
            (format!("[\n  {WHOLE},\n  {WHOLE}\n]\n"), [2, 3]),
        ] {
            assert_eq!(cut(&text), lines.map(whole));
        }
        let unindented = "{\n\"a\": [\n{\n}\n]\n}";
        assert_eq!(cut(unindented), [format!("1: {unindented}")]);
    }

    #[test]
    fn a_line_cut_anywhere_costs_only_itself() {
        for end in 1..WHOLE.len() {
            for (rest, lines) in [("\n#\n#\n", [2, 3]), ("\r\n\r\n  #,\r\n  #", [3, 4])] {
                let text = [&WHOLE.as_bytes()[..end], rest.replace('#', WHOLE).as_bytes()].concat();
                assert_eq!(cut(text), ["1: bad".to_owned(), whole(lines[0]), whole(lines[1])]);
            }
        }
    }

    #[test]
    fn an_indented_document_that_lost_a_line_costs_only_itself() {
        let indented = "{\n  \"a\": [\n    {\n      \"b\": 1\n    }\n  ]\n}";
        for lost in [1, 2, 4, 5, 6] {
            let mut lines: Vec<_> = indented.lines().collect();
            lines.remove(lost);
            let found = cut(format!("{}\n{indented}\n{indented}", lines.join("\n")));
            assert_eq!(
                found,
                ["1: bad".into(), format!("7: {indented}"), format!("14: {indented}")]
            );
        }
    }

    #[test]
    fn a_document_that_opens_on_a_bad_ones_last_line_is_read() {
        let (good, bad) = ("{\n  \"a\": 1\n}", "{\n  \"a\": [{\n  }, {\n  }]\n  \"b\": 1\n}");
        for text in [format!("[{good}, {bad}, {good}]"), format!("{good}{bad}{good}")] {
            assert_eq!(cut(text), [format!("1: {good}"), "3: bad".into(), format!("8: {good}")]);
        }
    }

    #[test]
    fn stray_and_outsize_lines_are_each_reported() {
        assert_eq!(cut("oops, twice\n12\n{}"), ["1: bad", "2: bad", "3: {}"]);
        assert_eq!(cut("{\n[{}]"), ["1: bad", "2: {}"]);
        assert_eq!(cut("[null,{}]"), ["1: null", "1: {}"]);
        assert_eq!(cut(b"{}\n{\"\xe9\":1}\n{}"), ["1: {}", "2: bad", "3: {}"]);
        let outsize = format!("{{\"a\":\"{}\"}}\n{{}}", "x".repeat(MAX_RECORD_TEXT_BYTES));
        assert_eq!(describe(outsize.as_bytes()), ["1: bad", "2: {}"]);
    }

    #[test]
    fn a_file_of_another_kind_gets_one_message() {
        let utf16: Vec<_> = "\u{feff}{}\n{}\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (found, told) in [
            (describe(&utf16[..]), "not UTF-8"),
            (describe("topic,text\n".repeat(2000).as_bytes()), "line 1: bad JSON"),
            (describe(io::repeat(0)), "line 1: bad JSON"),
            (cut(""), "empty"),
            (cut("\u{feff}[]\r\n"), "empty"),
        ] {
            assert!(
                matches!(&found[..], [one] if one.contains(NEEDED) && one.contains(told)),
                "{found:?}"
            );
        }
    }

    #[test]
    fn an_array_that_never_closes_is_reported() {
        assert_eq!(cut("[{},"), ["1: {}", "it ends inside its array, so it may be cut short"]);
    }
}
