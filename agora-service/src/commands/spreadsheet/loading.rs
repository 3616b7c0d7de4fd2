//! A signed record for each row. The same row and options always give the same record.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use agora_core::{Digest, Draft, Subject, Topic, json, quoted};
use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::number::{self, DecimalMark};
use super::table::{Row, Table};
use super::time::TimeStyle;
use crate::commands::documents::Document;
use crate::commands::sign::Signer;

/// If so many rows fail before one is sound, the options are at fault.
const MAX_LEADING_FAULTS: usize = 20;

/// How rows become records.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "CSV")]
pub(in crate::commands) struct Loading {
    /// Sign each row of a CSV file as a record, whose content has a member for each column
    #[arg(long, requires = "topic", conflicts_with = "claim_for")]
    csv: bool,
    /// The records' topic
    #[arg(long, requires = "csv")]
    topic: Option<Topic>,
    /// Their `record/kind`
    #[arg(long, requires = "csv", default_value = "row")]
    kind: String,
    /// Their `content/schema`
    #[arg(long, requires = "csv", default_value = "csv-row.v1")]
    schema: String,
    /// A column of numbers. All others are text. Repeat it for more
    #[arg(long, requires = "csv", value_name = "NAME")]
    number_column: Vec<String>,
    /// How those numbers are written. Without it, one that could be read two ways is refused
    #[arg(long, requires = "number_column", value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// The column that gives `authored/at`
    #[arg(long, requires = "csv", value_name = "NAME")]
    time_column: Option<String>,
    #[command(flatten)]
    time_style: TimeStyle,
    /// Or one `authored/at` for all. It is not the present, so that loading again adds nothing
    #[arg(long, requires = "csv", conflicts_with = "time_column")]
    #[arg(default_value = "1970-01-01T00:00:00Z")]
    time: Timestamp,
    /// A column that gives a tag. Repeat it for more
    #[arg(long, requires = "csv", value_name = "NAME")]
    tag_column: Vec<String>,
    /// A column that gives the id of a subject. Repeat it for more
    #[arg(long, requires = "csv", value_name = "NAME")]
    subject_column: Vec<String>,
    /// The kind of those subjects [default: the column's name, in lower case with hyphens]
    #[arg(long, requires = "subject_column", value_name = "KIND")]
    subject_kind: Option<String>,
    /// What separates cells: one sign, or `tab` [default: the one of , ; | and tab that the header has]
    #[arg(long, requires = "csv", value_name = "SIGN", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Pass over so many lines above the header
    #[arg(long, requires = "csv", default_value_t = 0, value_name = "N")]
    skip_lines: usize,
}

fn delimiter(text: &str) -> anyhow::Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[sign] if !b"\"\r\n".contains(&sign) => Ok(sign),
        _ => bail!("give one ASCII sign, or tab"),
    }
}

/// The records of a file. An error is about the rest of the file, so stop at it.
struct Records {
    table: Table,
    topic: Topic,
    options: Loading,
    signer: Signer,
    number_columns: Vec<usize>,
    time_column: Option<usize>,
    tag_columns: Vec<usize>,
    /// Each with its subjects' kind.
    subject_columns: Vec<(usize, String)>,
    /// How often each row has come, by half of its digest.
    seen: HashMap<[u8; 16], u32>,
    /// `None` once a row was sound.
    leading_faults: Option<usize>,
}

impl Loading {
    pub(in crate::commands) fn is_wanted(&self) -> bool {
        self.csv
    }

    pub(in crate::commands) fn records(
        self,
        input: impl Read + Send + 'static,
        signer: Signer,
    ) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Document<String>>>> {
        let topic = self.topic.clone().context("--csv needs --topic")?;
        let table = Table::open(input, self.delimiter, self.skip_lines)?;
        let find = |names: &[String]| -> anyhow::Result<Vec<_>> {
            names.iter().map(|name| table.find(name)).collect()
        };
        let kinds = self.subject_column.iter().map(|name| {
            let kind = self.subject_kind.clone().unwrap_or_else(|| slug(name));
            let unfit = format!("{} is no kind of subject; give a --subject-kind", quoted(&kind));
            Subject::new(&kind, "any").map(|_| kind).context(unfit)
        });
        let kinds = kinds.collect::<anyhow::Result<Vec<_>>>()?;
        let mut records = Records {
            number_columns: find(&self.number_column)?,
            time_column: find(self.time_column.as_slice())?.pop(),
            tag_columns: find(&self.tag_column)?,
            subject_columns: find(&self.subject_column)?.into_iter().zip(kinds).collect(),
            seen: HashMap::new(),
            leading_faults: Some(0),
            options: self,
            table,
            topic,
            signer,
        };
        Ok(std::iter::from_fn(move || records.read().transpose()))
    }
}

impl Records {
    fn read(&mut self) -> anyhow::Result<Option<Document<String>>> {
        ensure!(
            self.leading_faults != Some(MAX_LEADING_FAULTS),
            "its first {MAX_LEADING_FAULTS} rows all failed, so the rest is not read"
        );
        let Some(Row { line, cells }) = self.table.next_row()? else { return Ok(None) };
        let text = cells.and_then(|cells| {
            let draft = self.draft(&cells)?;
            Ok(self.signer.sign(draft)?.canonical().into())
        });
        self.leading_faults = self.leading_faults.filter(|_| text.is_err()).map(|count| count + 1);
        Ok(Some(Document { line, text: text.map_err(|error| format!("{error:#}")) }))
    }

    fn draft(&mut self, cells: &[String]) -> anyhow::Result<Draft> {
        let Self { table: Table { columns, delimiter, .. }, options, .. } = &*self;
        let unfit = |at: usize, error: anyhow::Error| {
            anyhow!("{} in the column {} {error}", quoted(&cells[at]), quoted(&columns[at]))
        };
        let mut values: Vec<Value> = cells.iter().map(|cell| cell.as_str().into()).collect();
        for &at in &self.number_columns {
            let read = || number::read(&cells[at], options.decimal_mark, *delimiter);
            let number = (!cells[at].is_empty()).then(read).transpose();
            values[at] = json!(number.map_err(|error| unfit(at, error))?);
        }
        let time = self.time_column.map_or(Ok(options.time), |at| {
            options.time_style.read(&cells[at]).map_err(|error| unfit(at, error))
        })?;
        let filled = |at: &usize| Some(&cells[*at]).filter(|cell| !cell.is_empty());
        let tags: BTreeSet<_> = self.tag_columns.iter().filter_map(filled).collect();
        let named: BTreeSet<_> = self
            .subject_columns
            .iter()
            .filter_map(|(at, kind)| Some((kind, filled(at)?)))
            .collect();
        let subjects = named.into_iter().map(|(kind, id)| Subject::new(kind, id));
        let subjects = subjects.collect::<Result<Vec<_>, _>>()?;

        let content = Value::Object(columns.iter().cloned().zip(values).collect());
        let digest = Digest::of(json::canonical(&content));
        let mut draft = Draft::new(&self.topic, &options.kind, &options.schema, content)
            .with("authored/at", time.to_string());
        // Two equal rows are two records, which would otherwise share one id.
        let times = self.seen.entry(digest.0.as_chunks().0[0]).or_default();
        *times += 1;
        for (member, value) in [
            ("record/tags", (!tags.is_empty()).then(|| json!(tags))),
            ("record/about", (!subjects.is_empty()).then(|| json!(subjects))),
            ("import/occurrence", (*times > 1).then(|| json!(times))),
        ] {
            if let Some(value) = value {
                draft = draft.with(member, value);
            }
        }
        Ok(draft)
    }
}

fn slug(name: &str) -> String {
    let words = name.split(|one: char| !one.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
