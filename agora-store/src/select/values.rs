//! The values of a statement that is put together from parts.

use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, AssertSqlSafe, Encode, Sqlite, Type};

use crate::columns;

/// Each method binds a value, and returns the SQL that stands for it.
#[derive(Default)]
pub(super) struct Values(SqliteArguments);

impl Values {
    pub(super) fn integer(&mut self, number: impl TryInto<i64>) -> String {
        format!("(${} + 0)", self.bind(columns::integer(number)))
    }

    pub(super) fn text(&mut self, text: impl AsRef<[u8]>) -> String {
        format!("CAST(${} AS TEXT)", self.bind(text.as_ref()))
    }

    pub(super) fn blob(&mut self, bytes: impl AsRef<[u8]>) -> String {
        format!("CAST(${} AS BLOB)", self.bind(bytes.as_ref()))
    }

    /// What follows a column that is to hold one of `texts`.
    pub(super) fn any_text(&mut self, texts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
        one_of(&texts.into_iter().map(|text| self.text(text)).collect::<Vec<_>>())
    }

    /// The same for `blobs`.
    pub(super) fn any_blob(&mut self, blobs: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
        one_of(&blobs.into_iter().map(|blob| self.blob(blob)).collect::<Vec<_>>())
    }

    /// The condition that `key` begins with `prefix`. No text holds the byte 0xff.
    pub(super) fn key_begins(&mut self, prefix: &str) -> String {
        let end = [prefix.as_bytes(), &[0xff]].concat();
        format!("key >= {} AND key < {}", self.text(prefix), self.text(end))
    }

    /// `statement` need not use every value.
    pub(super) fn query(&self, statement: String) -> Query<'static, Sqlite, SqliteArguments> {
        sqlx::query_with(AssertSqlSafe(statement), self.0.clone())
    }

    fn bind<'a>(&mut self, value: impl Encode<'a, Sqlite> + Type<Sqlite>) -> usize {
        self.0.add(value).expect("the store binds only plain values");
        self.0.len()
    }
}

fn one_of(values: &[String]) -> String {
    match values {
        [] => "= NULL".to_owned(),
        [only] => format!("= {only}"),
        several => format!("IN ({})", several.join(", ")),
    }
}
