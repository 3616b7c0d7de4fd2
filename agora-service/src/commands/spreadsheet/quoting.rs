//! Noticing stray quotes. The CSV reader takes each as it comes, so one would swallow the rows up
//! to the next, or drop out of its cell.

use std::io::{self, Read};

use anyhow::{Context, ensure};

/// Keeps what is read through it, until [`Recording::take_until`] asks for that.
pub(super) struct Recording<R> {
    input: R,
    bytes: Vec<u8>,
    taken: u64,
}

impl<R> Recording<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, bytes: Vec::new(), taken: 0 }
    }

    /// The text from the last call's `offset` up to this one's.
    pub(super) fn take_until(&mut self, offset: u64) -> anyhow::Result<String> {
        let count = usize::try_from(offset - std::mem::replace(&mut self.taken, offset))?;
        Ok(String::from_utf8_lossy(self.bytes.drain(..count).as_slice()).into_owned())
    }
}

impl<R: Read> Read for Recording<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}

/// Refuses the text of a row in which a cell opens with a quote, but is not read as ending with it.
pub(super) fn check(row: &str, delimiter: char) -> anyhow::Result<()> {
    let is_padding = |one: char| one != delimiter && (one.is_whitespace() || one == '\u{feff}');
    let row = row.trim_matches('\n');
    let stray = || {
        let swallowed = match row.matches('\n').count() {
            0 => String::new(),
            lines => format!(", and takes the next {lines} lines with it"),
        };
        format!("a cell's quotes close before its end{swallowed}; write a quote in a cell twice")
    };
    let mut rest = row;
    loop {
        let cell = rest.trim_start_matches(is_padding);
        if let Some(inside) = cell.strip_prefix('"') {
            let (text, after) = cut_at_closing_quote(inside).with_context(stray)?;
            ensure!(
                cell.len() == rest.len() || !text.contains(delimiter),
                "a quoted cell holds the separator, and has a space before its quote; remove that"
            );
            rest = after.trim_start_matches(is_padding);
            ensure!(rest.is_empty() || rest.starts_with(delimiter), stray());
        }
        let Some((_, next)) = rest.split_once(delimiter) else { return Ok(()) };
        rest = next;
    }
}

fn cut_at_closing_quote(inside: &str) -> Option<(&str, &str)> {
    let mut end = inside.find('"')?;
    while inside[end..].starts_with("\"\"") {
        end += 2 + inside[end + 2..].find('"')?;
    }
    Some((&inside[..end], &inside[end + 1..]))
}
