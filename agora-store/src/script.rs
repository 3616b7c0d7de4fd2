//! Several statements in one call, since sqlx costs by the call.

use std::fmt::Write;

use serde::Serialize;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Arguments, AssertSqlSafe, Encode, Sqlite, SqliteConnection, Type};

/// Lists are bound as JSON, so a script's text does not vary with their lengths, and stays
/// prepared.
#[derive(Default, Clone)]
pub(crate) struct Script {
    text: String,
    values: SqliteArguments,
}

impl Script {
    /// Adds statements whose `$1` to `$9` are the values that are bound next.
    pub(crate) fn add(&mut self, statements: &str) -> &mut Self {
        let mut parts = statements.split('$');
        self.text.extend(parts.next());
        for part in parts {
            let number = usize::from(part.as_bytes()[0] - b'0') + self.values.len();
            let _ = write!(self.text, "${number}{}", &part[1..]);
        }
        self.text.push_str(";\n");
        self
    }

    pub(crate) fn bind<'a>(&mut self, value: impl Encode<'a, Sqlite> + Type<Sqlite>) -> &mut Self {
        self.values.add(value).expect("the store binds only plain values");
        self
    }

    /// Adds `statements` with `items` as `$1`, unless there are none.
    pub(crate) fn for_each(
        &mut self,
        items: impl IntoIterator<Item: Serialize>,
        statements: &str,
    ) -> Option<&mut Self> {
        let items: Vec<_> = items.into_iter().collect();
        (!items.is_empty()).then(|| self.add(statements).bind(crate::columns::list(items)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// The same, between `first` and `last`.
    pub(crate) fn between(self, first: &str, last: &str) -> Self {
        Self { text: format!("{first};\n{}{last}", self.text), ..self }
    }

    /// The rows of all its statements.
    pub(crate) async fn run(self, db: &mut SqliteConnection) -> sqlx::Result<Vec<SqliteRow>> {
        sqlx::query_with(AssertSqlSafe(self.text), self.values).fetch_all(db).await
    }
}
