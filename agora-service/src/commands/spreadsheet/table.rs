//! Cutting a CSV file into its header and its rows, as it is read.

use std::collections::{HashSet, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Take};

use agora_core::{MAX_RECORD_TEXT_BYTES, json, quoted};
use anyhow::{Context, anyhow, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::quoting::{self, Recording};
use super::text::{is_digits, unguarded};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How much is looked at to find the delimiter, and to see that this is text.
const SAMPLE_BYTES: u64 = 64 << 10;
/// How many rows are held against the header before any is used.
const SAMPLE_ROWS: usize = 20;
/// Follows the file. If it does not come out as a row of its own, a quote was left open.
const END: &str = "\n\0\n";
const UNNAMED_FIRST_COLUMN: &str = "column 1";
const NOT_UTF8: &str = "the text is not UTF-8; in a spreadsheet, save it as \"CSV UTF-8\"";
const HEADER_FIRST: &str =
    "the first line must name the columns, and --skip-lines passes over a title";

/// A row that is not blank.
pub(super) struct Row {
    /// The line on which it starts.
    pub(super) line: usize,
    /// One for each column, or why not.
    pub(super) cells: anyhow::Result<Vec<String>>,
}

pub(super) struct Table {
    pub(super) columns: Vec<String>,
    pub(super) delimiter: u8,
    reader: Reader<Take<Recording<Box<dyn Read + Send>>>>,
    skipped_lines: usize,
    /// Read ahead, to see that the header is one.
    ahead: VecDeque<Row>,
}

impl Table {
    pub(super) fn open(
        input: impl Read + Send + 'static,
        mut delimiter: Option<u8>,
        mut skipped_lines: usize,
    ) -> anyhow::Result<Self> {
        let mut input = BufReader::new(UnixLines { input, after_return: false });
        for _ in 0..skipped_lines {
            ensure!(input.skip_until(b'\n')? > 0, "it ends within the lines to skip");
        }
        let mut sample = Vec::new();
        input.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let is_broken = str::from_utf8(&sample).is_err_and(|error| error.error_len().is_some());
        ensure!(!is_broken, NOT_UTF8);
        ensure!(!sample.contains(&0), "it has NUL bytes, so {NOT_UTF8}");
        let mut sample = sample.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&sample);
        // Excel's way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named, b'\n', rest @ ..]
        | [b'"', b's', b'e', b'p', b'=', named, b'"', b'\n', rest @ ..] = sample
        {
            (delimiter, sample, skipped_lines) =
                (delimiter.or(Some(*named)), rest, skipped_lines + 1);
        }
        let delimiter = delimiter.map_or_else(|| find_delimiter(sample), Ok)?;
        let whole = io::Cursor::new(sample.to_vec()).chain(input).chain(END.as_bytes());
        let reader =
            reader(delimiter, Recording::new(Box::new(whole) as Box<dyn Read + Send>).take(0));
        let mut table =
            Self { columns: Vec::new(), delimiter, reader, skipped_lines, ahead: VecDeque::new() };

        let header = table.next_cells()?.context("it is empty")?;
        table.columns = (header.cells.and_then(columns))
            .map_err(|error| anyhow!("line {}: {error}; {HEADER_FIRST}", header.line))?;
        let rows = std::iter::from_fn(|| table.next_row().transpose()).take(SAMPLE_ROWS);
        let ahead = rows.collect::<anyhow::Result<VecDeque<_>>>()?;
        let first = ahead.front().context("it has no rows below its header")?;
        let misfits: Vec<_> =
            ahead.iter().filter_map(|row| Some((row.line, row.cells.as_ref().err()?))).collect();
        if first.cells.is_err() || misfits.len() * 2 > ahead.len() {
            let (line, error) = misfits[0];
            bail!("line {line}: {error}; {HEADER_FIRST}");
        }
        Ok(Self { ahead, ..table })
    }

    /// The place of the column that an option names, in whichever case.
    pub(super) fn find(&self, name: &str) -> anyhow::Result<usize> {
        let (wanted, columns) = (json::nfc(name), || self.columns.iter());
        let alike = || columns().position(|column| column.to_lowercase() == wanted.to_lowercase());
        columns().position(|column| *column == wanted).or_else(alike).with_context(|| {
            let names: Vec<_> = self.columns.iter().map(|column| quoted(column)).collect();
            format!("it has no column {}, but {:.1000}", quoted(name), names.join(", "))
        })
    }

    /// An error is about the rest of the file.
    pub(super) fn next_row(&mut self) -> anyhow::Result<Option<Row>> {
        if let Some(row) = self.ahead.pop_front() {
            return Ok(Some(row));
        }
        while let Some(Row { line, cells }) = self.next_cells()? {
            let cells = cells.and_then(|cells| self.fit(cells));
            // Files that were joined each bring their header. A lone cell may be a value, though.
            if !cells.as_ref().is_ok_and(|cells| cells.len() > 1 && *cells == self.columns) {
                return Ok(Some(Row { line, cells }));
            }
        }
        Ok(None)
    }

    fn fit(&self, mut cells: Vec<String>) -> anyhow::Result<Vec<String>> {
        let (found, wanted) = (cells.len(), self.columns.len());
        let fits = cells.get(wanted..).is_some_and(|rest| rest.iter().all(String::is_empty));
        ensure!(fits, "the row's cells number {found}, and the header's names {wanted}");
        cells.truncate(wanted);
        Ok(cells)
    }

    fn next_cells(&mut self) -> anyhow::Result<Option<Row>> {
        let mut record = ByteRecord::new();
        loop {
            // The reader would hold a row of any length.
            self.reader.get_mut().set_limit(MAX_RECORD_TEXT_BYTES as u64);
            let is_row = self.reader.read_byte_record(&mut record)?;
            let (text, next_line) = (record.as_slice(), self.reader.position().line());
            let breaks = text.split(|byte| *byte == b'\n').count() - 1;
            // Its own position is that of any blank lines before it.
            let past = self.skipped_lines + usize::try_from(next_line)? - breaks;
            if self.reader.get_ref().limit() == 0 {
                bail!("line {past}: the row has no end within 256 KiB; a quote may be left open");
            }
            ensure!(!text.ends_with(END.as_bytes()), "line {past}: a quote is never closed");
            if !is_row {
                return Ok(None);
            }
            let end = self.reader.position().byte();
            let written = self.reader.get_mut().get_mut().take_until(end)?;
            let cells: anyhow::Result<Vec<_>> = quoting::check(&written, self.delimiter.into())
                .and_then(|()| record.iter().map(cell).collect());
            let is_blank = cells.as_ref().is_ok_and(|cells| cells.iter().all(String::is_empty));
            if !is_blank && text != END.trim().as_bytes() {
                return Ok(Some(Row { line: past - 1, cells }));
            }
        }
    }
}

fn reader<R: Read>(delimiter: u8, input: R) -> Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input)
}

/// The one that splits the header, or among several the one that splits most rows alike.
fn find_delimiter(sample: &[u8]) -> anyhow::Result<u8> {
    let is_blank = |record: &ByteRecord| {
        record.as_slice().iter().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(byte))
    };
    let widths = DELIMITERS.map(|delimiter| {
        let records = reader(delimiter, sample).into_byte_records().flatten();
        let mut widths = records.filter(|record| !is_blank(record)).map(|record| record.len());
        let header = widths.next().unwrap_or(0);
        let mut rows: Vec<_> = widths.take(SAMPLE_ROWS).collect();
        rows.sort_unstable();
        (delimiter, header, rows.get(rows.len() / 2).copied().unwrap_or(0))
    });
    let mut found: Vec<_> = widths.iter().filter(|(_, header, _)| *header > 1).collect();
    match found[..] {
        // One column, or a title, which the rows below it then give away.
        [] => return Ok(widths.iter().find(|(.., row)| *row > 1).map_or(b',', |found| found.0)),
        [_] => {}
        _ => found.retain(|(_, header, row)| header == row),
    }
    let [(delimiter, ..)] = found[..] else {
        bail!("more than one sign could separate its cells; give the --delimiter");
    };
    Ok(*delimiter)
}

fn cell(bytes: &[u8]) -> anyhow::Result<String> {
    let raw = str::from_utf8(bytes).ok().context(NOT_UTF8)?;
    let text = raw.trim_matches(|one: char| one.is_whitespace() || one == '\u{feff}');
    // After a space or a BOM, the reader takes quotes for text.
    let inside = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
    Ok(match inside.filter(|_| !raw.starts_with('"')) {
        Some(inside) => json::nfc(unguarded(inside.trim())).replace("\"\"", "\""),
        None => json::nfc(unguarded(text)).into_owned(),
    })
}

fn columns(mut names: Vec<String>) -> anyhow::Result<Vec<String>> {
    while names.pop_if(|name| name.is_empty()).is_some() {}
    // As pandas and R write their index.
    if let [first, _, ..] = &mut names[..]
        && first.is_empty()
    {
        UNNAMED_FIRST_COLUMN.clone_into(first);
    }
    let mut seen = HashSet::new();
    for (number, name) in (1..).zip(&names) {
        ensure!(!name.is_empty(), "column {number} has no name");
        ensure!(seen.insert(name), "two columns are named {}", quoted(name));
        let fraction = name.trim_start_matches('-').split_once(['.', ',']);
        let is_value = fraction.is_some_and(|(whole, rest)| is_digits(whole) && is_digits(rest))
            || (name.contains(':') && name.parse::<jiff::civil::Time>().is_ok())
            || name.parse::<jiff::Timestamp>().is_ok()
            // Later columns may be named for their days.
            || (number == 1 && name.parse::<jiff::civil::Date>().is_ok());
        ensure!(!is_value, "{} is a value, and no name", quoted(name));
    }
    Ok(names)
}

/// Turns CRLF and CR into LF, so that a record's id does not depend on where its file was saved.
struct UnixLines<R> {
    input: R,
    after_return: bool,
}

impl<R: Read> Read for UnixLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.input.read(buffer)?, 0);
            for index in 0..count {
                let byte = buffer[index];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
