//! Records as the rows of one table.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};

use agora_core::{Record, json};
use anyhow::{Context, ensure};
use csv::{QuoteStyle, Terminator, WriterBuilder};
use serde_json::Value;

use super::text::guarded;
use crate::output;

/// Those that any record has a value for come before the content's columns.
const ENVELOPE: [&str; 10] = [
    "record/id",
    "topic/key",
    "authored/at",
    "author/participant-id",
    "record/kind",
    "content/schema",
    "record/tags",
    "record/about",
    "record/parent",
    "record/supersedes",
];
const MAX_COLUMNS: usize = 1000;
const SPOOL: &str = "cannot use a temporary file; set TMPDIR to a folder with room";

/// The header depends on every record, so they wait in a temporary file.
pub(in crate::commands) struct Sheet {
    spool: BufWriter<File>,
    is_used: [bool; ENVELOPE.len()],
    members: BTreeSet<String>,
}

impl Sheet {
    pub(in crate::commands) fn new() -> anyhow::Result<Self> {
        let spool = BufWriter::new(tempfile::tempfile().context(SPOOL)?);
        Ok(Self { spool, is_used: Default::default(), members: BTreeSet::new() })
    }

    pub(in crate::commands) fn add(&mut self, record: &Record) -> anyhow::Result<()> {
        for (is_used, name) in self.is_used.iter_mut().zip(ENVELOPE) {
            *is_used |= !record.members()[name].is_null();
        }
        self.members
            .extend(record.content().as_object().into_iter().flat_map(|all| all.keys().cloned()));
        ensure!(
            self.members.len() <= MAX_COLUMNS,
            "these records' contents have over {MAX_COLUMNS} different members; export fewer topics"
        );
        writeln!(self.spool, "{}", record.canonical()).context(SPOOL)
    }

    pub(in crate::commands) fn print(self) -> anyhow::Result<()> {
        let mut spool = self.spool.into_inner().context(SPOOL)?;
        spool.rewind()?;
        let used = ENVELOPE.into_iter().zip(self.is_used).filter(|(_, is_used)| *is_used);
        let envelope: Vec<_> = used.map(|(name, _)| name).collect();
        if envelope.is_empty() {
            return Ok(());
        }
        let names = envelope.iter().map(|name| (*name).to_owned());
        let names = names.chain(self.members.iter().map(|member| column_for(member)));
        // Without a BOM, Excel reads the file in a legacy encoding.
        print_row("\u{feff}", names.map(|name| guarded(&name).into_owned()))?;
        for line in BufReader::new(spool).lines() {
            let record: Value = serde_json::from_str(&line?)?;
            let content = self.members.iter().map(|member| &record["content"][member]);
            print_row("", envelope.iter().map(|name| &record[name]).chain(content).map(cell))?;
        }
        Ok(())
    }
}

/// A member's own name, unless the envelope's columns could have that.
fn column_for(member: &str) -> String {
    let is_taken =
        ENVELOPE.contains(&member) || member.is_empty() || member.starts_with("content/");
    if is_taken { format!("content/{member}") } else { member.to_owned() }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => guarded(text).into_owned(),
        other => json::canonical(other),
    }
}

/// All text is quoted, so that a spreadsheet that expects semicolons finds no formula after one.
fn print_row(start: &str, cells: impl Iterator<Item = String>) -> anyhow::Result<()> {
    let mut row = (WriterBuilder::new().quote_style(QuoteStyle::NonNumeric))
        .terminator(Terminator::Any(b'\n'))
        .from_writer(Vec::new());
    row.write_record(cells)?;
    let row = String::from_utf8(row.into_inner()?)?;
    let row = row.strip_suffix('\n').unwrap_or(&row);
    let row =
        if io::stdout().is_terminal() { output::printable_lines(row) } else { Cow::from(row) };
    Ok(output::line(format_args!("{start}{row}\r"))?)
}
