//! Any table and its indexes, a slice at a time. SQLite's own check can only take a whole table,
//! and its snapshot would keep the log from being emptied for as long.

use sqlx::{AssertSqlSafe, SqliteConnection};

use crate::findings::Audit;

/// A table that has rows left to check. The members are SQL, made from the schema.
pub(super) struct Table {
    name: String,
    /// The columns that order its rows.
    key: String,
    /// A row's key, as the text of literals.
    literal: String,
    /// An expression that makes SQLite read every byte of a row.
    whole_row: String,
    /// Each index's name, and the condition that the row `t` is missing from it.
    indexes: Vec<(String, String)>,
    /// The key of the last row that was checked.
    after: Option<String>,
    /// The last key at the start, or a busy relay could add rows faster than they are checked.
    last: String,
}

impl Table {
    /// Those that have rows. A virtual table keeps its own in tables that are among these.
    pub(super) async fn all(db: &mut SqliteConnection) -> sqlx::Result<Vec<Self>> {
        let list = sqlx::query_as::<_, (String, bool)>(
            "SELECT name, wr FROM pragma_table_list
             WHERE schema = 'main' AND type IN ('table', 'shadow') ORDER BY name",
        );
        let mut tables = Vec::new();
        for (name, has_own_key) in list.fetch_all(&mut *db).await? {
            tables.extend(Self::describe(db, &name, has_own_key).await?);
        }
        Ok(tables)
    }

    async fn describe(
        db: &mut SqliteConnection,
        table: &str,
        has_own_key: bool,
    ) -> sqlx::Result<Option<Self>> {
        let columns = sqlx::query_as("SELECT name, pk > 0 FROM pragma_table_xinfo(?) ORDER BY pk");
        let columns: Vec<(String, bool)> = columns.bind(table).fetch_all(&mut *db).await?;
        let own_key = columns.iter().filter(|(_, is_key)| *is_key).map(|(name, _)| quoted(name));
        let key: Vec<_> = if has_own_key { own_key.collect() } else { vec!["rowid".to_owned()] };
        let literal = joined(&key, " || ',' || ", |column| format!("quote({column})"));
        let whole_row = joined(&columns, " + ", |(column, _)| {
            format!("ifnull(octet_length({} || ''), 0)", quoted(column))
        });
        let (name, backwards) = (quoted(table), joined(&key, ", ", |one| format!("{one} DESC")));
        let last = format!("SELECT {literal} FROM {name} NOT INDEXED ORDER BY {backwards} LIMIT 1");
        let Some(last) = sqlx::query_scalar(AssertSqlSafe(last)).fetch_optional(&mut *db).await?
        else {
            return Ok(None);
        };
        let indexes = describe_indexes(db, table, has_own_key).await?;
        Ok(Some(Self { name, key: key.join(", "), literal, whole_row, indexes, after: None, last }))
    }

    /// Checks the next `rows`. `None` if there were no more.
    pub(super) async fn check_next(
        self,
        db: &mut SqliteConnection,
        rows: u32,
        audit: &mut Audit,
    ) -> sqlx::Result<Option<Self>> {
        let Self { name, key, literal, whole_row, last, .. } = &self;
        let lower = self.after.as_ref().map_or("true".to_owned(), |at| format!("({key}) > ({at})"));
        let missing = self.indexes.iter().enumerate();
        let missing =
            missing.map(|(number, (_, is_missing))| format!("WHEN {is_missing} THEN {number}"));
        let missing = missing.collect::<Vec<_>>().join(" ");
        let select = format!(
            "SELECT {literal}, CASE {missing} WHEN {whole_row} < 0 THEN NULL END
             FROM {name} AS t NOT INDEXED WHERE {lower} AND ({key}) <= ({last})
             ORDER BY {key} LIMIT {rows}"
        );
        let mut read: Vec<(String, Option<u32>)> =
            sqlx::query_as(AssertSqlSafe(select)).fetch_all(db).await?;
        if let Some(number) = read.iter().find_map(|(_, missing_from)| *missing_from) {
            let (index, _) = &self.indexes[number as usize];
            audit.report(format!("a row of {name} is missing from the index {index}"));
        }
        let next = read.pop().map(|(key, _)| key).filter(|key| Some(key) != self.after.as_ref());
        Ok(next.map(|after| Self { after: Some(after), ..self }))
    }
}

async fn describe_indexes(
    db: &mut SqliteConnection,
    table: &str,
    has_own_key: bool,
) -> sqlx::Result<Vec<(String, String)>> {
    // A table without rowids is its own primary index. An expression's text is not at hand.
    let list = sqlx::query_as::<_, (String, Option<String>)>(
        "SELECT name, iif(partial, substr(sql, instr(upper(sql), 'WHERE') + 5), NULL)
         FROM pragma_index_list(?1) AS list LEFT JOIN sqlite_schema USING (name)
         WHERE NOT (?2 AND origin = 'pk')
             AND NOT EXISTS (SELECT 1 FROM pragma_index_xinfo(list.name) WHERE cid = -2)",
    );
    let mut indexes = Vec::new();
    for (index, condition) in list.bind(table).bind(has_own_key).fetch_all(&mut *db).await? {
        let columns = sqlx::query_scalar("SELECT ifnull(name, 'rowid') FROM pragma_index_xinfo(?)");
        let columns: Vec<String> = columns.bind(&index).fetch_all(&mut *db).await?;
        let same = joined(&columns, " AND ", |one| format!("i.{0} IS t.{0}", quoted(one)));
        let (name, index) = (quoted(table), quoted(&index));
        let condition = condition.as_deref().unwrap_or("true");
        let is_missing = format!(
            "({condition}) AND NOT EXISTS
                 (SELECT 1 FROM {name} AS i INDEXED BY {index} WHERE ({condition}) AND {same})"
        );
        indexes.push((index, is_missing));
    }
    Ok(indexes)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn joined<T>(items: &[T], separator: &str, write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect::<Vec<_>>().join(separator)
}
