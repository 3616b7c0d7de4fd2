//! `agora tail`.

use std::path::PathBuf;
use std::process::Stdio;

use agora_core::{Code, Query, Record};
use agora_http::client::{Client, ClientError, Follower, Paging, StreamEvent};
use anyhow::ensure;
use jiff::Timestamp;

use super::connection::Source;
use super::display::{Format, Remarks};
use super::selection::Selection;
use crate::{files, output, shell};

/// Print new records as they arrive, verifying each. It reconnects, and misses nothing meanwhile
#[derive(Debug, clap::Args)]
pub(crate) struct Tail {
    #[command(flatten)]
    selection: Selection,
    /// Begin with the last N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    outlet: Outlet,
    #[command(flatten)]
    source: Source,
}

/// Where records go, and where it is noted that they have.
#[derive(Debug, clap::Args)]
struct Outlet {
    /// Keep the place in this file, and go on from it. Each record then comes at least once, across restarts
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Run this shell command for each record, with its JSON on standard input. A failure stops the tail
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Where a tail begins, in a form that means the same later. It is a cursor file's text.
enum Place {
    After(String),
    /// With the last so many before the cursor.
    Before(String, usize),
    Since(Timestamp),
}

impl Place {
    fn read(text: &str) -> Self {
        if let Ok(time) = text.parse() {
            Self::Since(time)
        } else if let Some((cursor, Ok(count))) = text.split_once(' ').map(|(a, b)| (a, b.parse()))
        {
            Self::Before(cursor.to_owned(), count)
        } else {
            Self::After(text.to_owned())
        }
    }
}

impl Tail {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let file = self.outlet.cursor_file.clone();
        self.follow().await.map_err(|error| match (error.downcast_ref::<ClientError>(), file) {
            (Some(cause), Some(file)) if cause.has_code(Code::InvalidCursor) => {
                error.context(format!(
                    "the place in {} is refused; to miss nothing, delete that file and start with \
                     --since 1970-01-01, which gives the earlier records again",
                    file.display()
                ))
            }
            _ => error,
        })
    }

    async fn follow(self) -> anyhow::Result<()> {
        let Self { selection, last, outlet, source } = self;
        // A time in --since says where to begin. As a filter it would drop records that come late.
        let lasting_from = selection.from;
        let (mut query, client) = selection.open(source.unchecked_client()?)?;
        let mut earlier = Query { limit: Query::MAX_LIMIT, ..query.clone() };
        query.filter.from = lasting_from;
        let place = match (outlet.saved_place()?, last, query.since.take()) {
            (Some(saved), ..) => {
                earlier.filter.from = lasting_from;
                Some(saved)
            }
            (None, Some(count), Some(cursor)) => Some(Place::Before(cursor, count)),
            (None, Some(count), None) => {
                let present = client.page(&Query { back: Some(0), ..earlier.clone() }).await?;
                Some(Place::Before(present.resume_cursor, count))
            }
            (None, None, Some(cursor)) => Some(Place::After(cursor)),
            (None, None, None) => earlier.filter.from.map(Place::Since),
        };
        query.since = match place {
            None => None,
            Some(Place::After(cursor)) => Some(cursor),
            Some(Place::Before(cursor, count)) => {
                outlet.save_cursor(Some(&format!("{cursor} {count}")))?;
                (earlier.since, earlier.back) = (Some(cursor), Some(count));
                outlet.replay(&client, earlier).await?
            }
            Some(Place::Since(time)) => {
                outlet.save_cursor(Some(&time.to_string()))?;
                (earlier.since, earlier.filter.from) = (None, lasting_from.max(Some(time)));
                outlet.replay(&client, earlier).await?
            }
        };
        outlet.follow(client.follow_selection(query)).await
    }
}

impl Outlet {
    /// Returns the cursor at which it ended.
    async fn replay(&self, client: &Client, mut query: Query) -> anyhow::Result<Option<String>> {
        let mut paging = Paging::after(None);
        while paging.has_more() {
            let page = client.page(&query).await?;
            paging.advance(page.records.len(), page.next_cursor.clone())?;
            for record in &page.records {
                self.deliver(record, Remarks::on(record, &page)).await?;
            }
            self.save_cursor(Some(&page.resume_cursor))?;
            (query.since, query.back) = (Some(page.resume_cursor), None);
        }
        Ok(query.since)
    }

    async fn follow(&self, mut follower: Follower) -> anyhow::Result<()> {
        let mut is_interrupted = false;
        loop {
            match follower.step().await? {
                None => self.save_cursor(follower.cursor())?,
                Some(StreamEvent::Record(record)) => {
                    self.deliver(&record, Remarks::default()).await?;
                }
                Some(StreamEvent::Pruned) => {
                    output::notice("retention removed records before they were read");
                }
                Some(StreamEvent::Connected) => {
                    self.save_cursor(follower.cursor())?;
                    if std::mem::take(&mut is_interrupted) {
                        output::notice("connected");
                    }
                }
                Some(StreamEvent::Interrupted(error)) => {
                    if !std::mem::replace(&mut is_interrupted, true) {
                        output::notice(format_args!("{error}; trying again"));
                    }
                }
            }
        }
    }

    async fn deliver(&self, record: &Record, remarks: Remarks<'_>) -> anyhow::Result<()> {
        let Some(command) = &self.exec else { return Ok(self.format.record(record, remarks)?) };
        let status =
            shell::run(command, (record.to_line() + "\n").into(), Stdio::inherit()).await?.status;
        let again = if self.cursor_file.is_some() { "; the next start tries it again" } else { "" };
        ensure!(status.success(), "the command failed on {} ({status}){again}", record.id());
        Ok(())
    }

    fn saved_place(&self) -> anyhow::Result<Option<Place>> {
        let Some(path) = self.cursor_file.as_deref().filter(|path| path.exists()) else {
            return Ok(None);
        };
        Ok(Some(files::read_text(path)?.trim()).filter(|text| !text.is_empty()).map(Place::read))
    }

    fn save_cursor(&self, cursor: Option<&str>) -> anyhow::Result<()> {
        let Some((path, cursor)) = self.cursor_file.as_deref().zip(cursor) else { return Ok(()) };
        files::replace_secret(path, format!("{cursor}\n"))
    }
}
