//! What a check of a data directory has found.

use sqlx::SqliteConnection;

const MAX_LISTED: usize = 100;

/// What an audit found.
#[derive(Debug, Default, serde::Serialize)]
pub struct Audit {
    /// How many records it verified.
    pub records: u64,
    /// How many vault entries it verified, deleted ones included.
    pub vault_entries: u64,
    /// How many things are wrong.
    pub problem_count: u64,
    /// The first hundred of them.
    pub problems: Vec<String>,
}

impl Audit {
    /// Adds something that is wrong.
    pub fn report(&mut self, problem: String) {
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            self.problems.push(problem);
        }
    }

    /// Reports each rule whose statement counts any rows.
    pub(crate) async fn check_rules(
        &mut self,
        db: &mut SqliteConnection,
        rules: &[(&str, &'static str)],
    ) -> sqlx::Result<()> {
        for &(rule, statement) in rules {
            let broken: u64 = sqlx::query_scalar(statement).fetch_one(&mut *db).await?;
            if broken > 0 {
                self.report(format!("{rule} (rows: {broken})"));
            }
        }
        Ok(())
    }
}
