//! The scope and the filters that `query`, `count` and `tail` share.

use std::path::PathBuf;

use agora_core::{
    Author, Clock, Filter, Query, RecordId, Scope, Subject, SystemClock, Topic, Words,
};
use agora_http::client::Client;
use anyhow::{Context, bail};
use jiff::Timestamp;

use super::key_file::KeyFile;
use crate::output;

#[derive(Debug, clap::Args)]
pub(super) struct Selection {
    /// One topic key, or up to 32
    topics: Vec<Topic>,
    /// Every topic whose key begins with this. '' is all
    #[arg(long, conflicts_with = "topics")]
    prefix: Option<String>,
    /// Records about this subject: in the topics, or else in all
    #[arg(long, num_args = 2, value_names = ["KIND", "ID"], action = clap::ArgAction::Set)]
    about: Option<Vec<String>>,
    /// Records by this author: in the topics, or else, with the operator token, in all. Repeat it for any of several
    #[arg(long, value_name = "ID")]
    author: Vec<Author>,
    /// Records by the owner of this key, or of your default key: in the topics, or else in all
    #[arg(long, value_name = "KEY_FILE", conflicts_with = "author")]
    #[expect(
        clippy::option_option,
        reason = "it is how clap spells a flag whose value is optional"
    )]
    mine: Option<Option<PathBuf>>,
    /// Records of this `record/kind`. Repeat it for any of several
    #[arg(long)]
    kind: Vec<String>,
    /// Records with this tag. Repeat it for any of several
    #[arg(long)]
    tag: Vec<String>,
    /// Direct replies to this record, or with `none`, records that are no reply
    #[arg(long, value_name = "ID")]
    parent: Vec<String>,
    /// This record, and its replies at any depth
    #[arg(long, value_name = "ID")]
    thread: Vec<RecordId>,
    /// Records with all of these words
    #[arg(long, short = 'q', value_name = "WORDS", allow_hyphen_values = true)]
    search: Option<Words>,
    /// Neither replaced records nor withdrawals
    #[arg(long)]
    current: bool,
    /// Records authored since then: 1h (ago), 2026-01-31 (UTC) or 2026-01-31T12:00:00+01:00
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub(super) from: Option<Timestamp>,
    /// Records authored before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// What came after this cursor; or as --from, such as 1h
    #[arg(long, value_name = "CURSOR|TIME", allow_hyphen_values = true)]
    since: Option<String>,
}

impl Selection {
    /// The query, and `client` with the key that it may need.
    pub(super) fn open(self, mut client: Client) -> anyhow::Result<(Query, Client)> {
        let keys = self.topics.iter().map(Topic::as_str).chain(self.prefix.as_deref());
        warn_of_wildcards(keys, "; for every topic that begins alike, use --prefix without it");
        let mut authors = self.author;
        if let Some(key) = self.mine {
            let key =
                KeyFile { key: key.or_else(|| std::env::var_os("AGORA_KEY").map(Into::into)) }
                    .read()?;
            authors.push(Author::participant(key.public()));
            client = client.with_author_key(key);
        }
        let since_time = self.since.as_deref().and_then(|since| time(since).ok());
        let parent = |text: &String| (text != "none").then(|| text.parse()).transpose();
        let mut filter = Filter {
            kinds: self.kind,
            authors,
            tags: self.tag.iter().map(|tag| agora_core::json::nfc(tag).into_owned()).collect(),
            about: self.about.as_deref().map(subject).transpose()?,
            parents: self
                .parent
                .iter()
                .map(parent)
                .collect::<Result<_, _>>()
                .context("--parent")?,
            threads: self.thread,
            from: self.from.max(since_time),
            until: self.until,
            words: self.search,
            current: self.current,
        };
        let scope = match (self.prefix, filter.authors.len()) {
            _ if !self.topics.is_empty() => Scope::of_topics(self.topics)?,
            (Some(prefix), _) => Scope::of_prefix(&prefix)?,
            _ if let Some(about) = filter.about.take() => Scope::Subject(about),
            (_, 0) => bail!("give a topic, --prefix, --about, --author or --mine"),
            (_, 1) => Scope::Author(filter.authors.remove(0)),
            _ => Scope::Prefix(String::new()),
        };
        let since = self.since.filter(|_| since_time.is_none());
        Ok((Query { filter, since, ..Query::new(scope) }, client))
    }
}

/// The two values of `--about`.
pub(super) fn subject(values: &[String]) -> anyhow::Result<Subject> {
    let [kind, id] = values else { bail!("--about takes a kind and an id") };
    Subject::new(kind, id).context("--about")
}

pub(super) fn warn_of_wildcards<'a>(keys: impl IntoIterator<Item = &'a str>, advice: &str) {
    if let Some(key) = keys.into_iter().find(|key| key.contains('*')) {
        output::notice(format_args!("warning: the * in {key:?} is an ordinary character{advice}"));
    }
}

fn time(text: &str) -> anyhow::Result<Timestamp> {
    if let Ok(span) = humantime::parse_duration(text) {
        return Ok(SystemClock.now().checked_sub(span)?);
    }
    let midnight = || format!("{text}T00:00:00Z").parse();
    text.parse()
        .or_else(|_| midnight())
        .ok()
        .context("give a time such as 1h, 2026-01-31 or 2026-01-31T12:00:00Z")
}
