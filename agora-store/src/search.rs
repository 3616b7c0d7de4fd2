//! The index of words. It keeps no text, so a record's terms are made anew to take it out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agora_core::plan::Changes;
use agora_core::policy::Rules;
use agora_core::ports::{Key, StoreError};
use agora_core::{Term, Topic, TopicPattern, Words};
use serde_json::{Value, json};
use sqlx::SqliteConnection;

use crate::columns::{self, list};
use crate::ledger::Ledger;
use crate::rows;
use crate::script::Script;
use crate::writer::Session;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The topics whose words are indexed.
#[derive(Default)]
pub(crate) struct Search {
    topics: Rules<TopicPattern>,
    /// As the column `searching` has it.
    setting: Option<String>,
}

impl Search {
    /// An index that is unfinished, or was made by another recipe, counts as none.
    pub(crate) async fn load(db: &mut SqliteConnection) -> sqlx::Result<Self> {
        let setting: Option<String> =
            sqlx::query_scalar("SELECT searching FROM store").fetch_one(db).await?;
        let read =
            setting.as_deref().and_then(|text| serde_json::from_str::<(Value, _)>(text).ok());
        let topics = read.filter(|(recipe, _)| *recipe == json!(Term::RECIPE));
        Ok(Self { topics: topics.map(|(_, topics)| topics).unwrap_or_default(), setting })
    }

    /// Adds to `script` what `changes` do to the index.
    pub(crate) async fn amend(
        &self,
        db: &mut SqliteConnection,
        script: &mut Script,
        changes: &Changes,
    ) -> sqlx::Result<()> {
        let (mut leaving, mut coming) = (Vec::new(), Vec::new());
        for change in &changes.records {
            match (&change.before, &change.after, &change.content) {
                (Some(held), None, _) if self.topics.covers(&held.entry.topic) => {
                    leaving.push(held.key);
                }
                (None, Some(held), Some(content)) => {
                    coming.extend(self.document(held.key, &held.entry.topic, &content.body));
                }
                _ => {}
            }
        }
        let leaving = rows::by_key(db, &leaving).await?;
        let delete = "INSERT INTO words (words, rowid, terms)
                      SELECT 'delete', value ->> 0, value ->> 1 FROM jsonb_each($1)";
        // Rewriting the pages of each term at once is dear, so evictions wait for a merge.
        let secure = |is_on: u8| {
            format!("INSERT INTO words (words, rank) VALUES ('secure-delete', {is_on})")
        };
        script.for_each(
            leaving.iter().filter_map(|(key, row)| self.document(*key, &row.topic, &row.body)),
            &if changes.erases() {
                [&secure(1), delete, &secure(0)].join(";")
            } else {
                delete.to_owned()
            },
        );
        insert(script, coming);
        Ok(())
    }

    /// How many topics have other numbers of records in the index than they should.
    pub(crate) async fn miscounted(&self, db: &mut SqliteConnection) -> sqlx::Result<u64> {
        let (mut after, mut wrong) = (String::new(), 0);
        loop {
            let select =
                sqlx::query_scalar("SELECT key FROM topics WHERE key > ? ORDER BY key LIMIT 1024");
            let keys: Vec<String> = select.bind(&after).fetch_all(&mut *db).await?;
            let topics =
                keys.iter().map(|key| columns::topic(key)).collect::<Result<Vec<_>, _>>()?;
            let searched = topics.iter().filter(|topic| self.topics.covers(topic));
            let count = sqlx::query_scalar::<_, u64>(
                "SELECT count(*) FROM json_each(?) CROSS JOIN topics AS t ON t.key = value ->> 0
                 WHERE records <> (SELECT count(*) FROM words WHERE words MATCH (value ->> 1))",
            );
            let terms = list(searched.map(|topic| (topic, spelt(&[Term::of_topic(topic)]))));
            wrong += count.bind(terms).fetch_one(&mut *db).await?;
            let Some(last) = keys.last() else { return Ok(wrong) };
            after.clone_from(last);
        }
    }

    fn document(&self, key: Key, topic: &Topic, body: &[u8]) -> Option<(Key, String)> {
        self.topics.covers(topic).then(|| {
            let mut terms = Term::all_in(body);
            terms.push(Term::of_topic(topic));
            (key, spelt(&terms))
        })
    }
}

/// FTS5's query for `words` in any of `topics`, or anywhere if there are none.
pub(crate) fn expression(words: &Words, topics: &[Topic]) -> String {
    let phrase = |terms: &[Term]| format!("\"{}\"", spelt(terms));
    let mut parts: Vec<_> = words.phrases().iter().map(|terms| phrase(terms)).collect();
    if !topics.is_empty() {
        let any: Vec<_> = topics.iter().map(|topic| phrase(&[Term::of_topic(topic)])).collect();
        parts.push(format!("({})", any.join(" OR ")));
    }
    parts.join(" AND ")
}

/// Builds the index anew, unless it is the one for `topics`. The setting is written last.
pub(crate) async fn adopt(
    session: &mut Session<Ledger>,
    topics: Rules<TopicPattern>,
) -> Result<(), StoreError> {
    let setting = Some(json!(topics)).filter(|patterns| *patterns != json!([]));
    let setting = setting.map(|patterns| json!([Term::RECIPE, patterns]).to_string());
    if setting == session.state.search.setting {
        return Ok(());
    }
    let search = Search { topics, setting };
    session.state.search = Arc::default();
    let mut script = Script::default();
    script.add("UPDATE store SET searching = 'unfinished'; INSERT INTO words (words) VALUES ('delete-all')");
    session.commit(script).await?;

    let (mut after, mut records, mut told) = (0, 0, Instant::now());
    while search.setting.is_some()
        && let Some((last, stored)) =
            session.attempt(async |db| rows::in_bulk(db, after).await).await?
    {
        if records == 0 || told.elapsed() > PROGRESS_INTERVAL {
            tracing::info!(records, "indexing words for search; it is safe to interrupt");
            told = Instant::now();
        }
        let mut script = Script::default();
        insert(
            &mut script,
            stored.iter().filter_map(|(key, row)| search.document(*key, &row.topic, &row.body)),
        );
        session.commit(script).await?;
        (after, records) = (last, records + stored.len());
    }
    let mut script = Script::default();
    script.add("UPDATE store SET searching = $1").bind(search.setting.clone());
    session.commit(script).await?;
    session.state.search = Arc::new(search);
    Ok(())
}

fn insert(script: &mut Script, documents: impl IntoIterator<Item = (Key, String)>) {
    script.for_each(
        documents,
        "INSERT INTO words (rowid, terms) SELECT value ->> 0, value ->> 1 FROM jsonb_each($1)",
    );
}

fn spelt(terms: &[Term]) -> String {
    let mut text = Vec::with_capacity(terms.len() * 13);
    for term in terms {
        let mut word = [b' '; 13];
        hex::encode_to_slice(term.0, &mut word[..12]).expect("six bytes take twelve digits");
        text.extend(word);
    }
    String::from_utf8(text).expect("it is ASCII")
}
