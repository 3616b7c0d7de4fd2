//! Which topics a scope has, as far as indexes can use that.

use agora_core::{Scope, Topic};
use sqlx::{Row, SqliteConnection};

use super::values::Values;
use crate::columns;

/// An index holds a list for each topic or value, and reading merges them. It always may merge
/// this many, and more as a walk grows dear, up to the most.
pub(super) const FEW_LISTS: usize = 64;
pub(super) const MOST_LISTS: usize = 1024;

#[derive(Default)]
pub(super) struct Reach {
    /// What follows a column of topic ids, and how many it allows. `None` if they are too many.
    pub(super) ids: Option<(String, usize)>,
    /// The topics, if they are few.
    pub(super) names: Option<Vec<Topic>>,
    /// The condition on the record `r`, unless every topic is in reach.
    pub(super) condition: Option<String>,
}

impl Reach {
    pub(super) async fn of(
        db: &mut SqliteConnection,
        scope: &Scope,
        window: usize,
        values: &mut Values,
    ) -> sqlx::Result<Self> {
        match scope {
            Scope::Prefix(prefix) => Self::under(db, prefix, window, values).await,
            Scope::Subject(_) | Scope::Author(_) => Ok(Self::default()),
            Scope::Topic(_) | Scope::Topics(_) => {
                let names = scope.topics();
                let keys = values.any_text(names.iter().map(Topic::as_str));
                let operator = if names.len() == 1 { "=" } else { "IN" };
                let ids = format!("{operator} (SELECT id FROM topics WHERE key {keys})");
                let condition = Some(format!("r.topic {ids}"));
                Ok(Self { ids: Some((ids, names.len())), names: Some(names.to_vec()), condition })
            }
        }
    }

    /// A topic that is made after this look has only records past the selection's end.
    async fn under(
        db: &mut SqliteConnection,
        prefix: &str,
        window: usize,
        values: &mut Values,
    ) -> sqlx::Result<Self> {
        let (keys, most) = (values.key_begins(prefix), window.clamp(FEW_LISTS, MOST_LISTS));
        let limit = values.integer(most + 1);
        let select = format!(
            "SELECT group_concat(key, char(10)) FROM (SELECT key FROM topics WHERE {keys} LIMIT {limit})"
        );
        let found: Option<String> = values.query(select).fetch_one(db).await?.try_get(0)?;
        let found: Vec<_> = found.iter().flat_map(|keys| keys.split('\n')).collect();
        let ids = format!("IN (SELECT id FROM topics WHERE {keys})");
        let names = || found.iter().map(|key| columns::topic(key)).collect::<Result<_, _>>();
        let condition = format!("(SELECT {keys} FROM topics WHERE id = r.topic)");
        Ok(Self {
            ids: (found.len() <= most).then_some((ids, found.len())),
            names: (found.len() <= FEW_LISTS).then(names).transpose()?,
            condition: (!prefix.is_empty()).then_some(condition),
        })
    }

    /// The topic ids, if an index with `each` lists in every topic is worth merging.
    pub(super) fn ids_for(&self, each: usize) -> Option<&str> {
        let ids = self.ids.as_ref().filter(|(_, count)| count * each <= MOST_LISTS);
        ids.map(|(ids, _)| ids.as_str())
    }
}
