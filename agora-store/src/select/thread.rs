//! Threads, which no index holds: a parent can arrive after its replies.

use agora_core::RecordId;

use super::values::Values;

/// A record is traced this far towards its root. Deeper ones are looked for from the root down,
/// among this many.
const STEPS_UP: usize = 8;
const MOST_MEMBERS: usize = 100_000;

pub(super) struct Roots {
    /// What follows a column of ids, and one of their prefixes.
    ids: String,
    prefixes: String,
}

impl Roots {
    pub(super) fn bind(roots: &[RecordId], values: &mut Values) -> Self {
        let prefixes = values.any_blob(roots.iter().map(|id| &id.0[..6]));
        Self { ids: values.any_blob(roots.iter().map(|id| id.0)), prefixes }
    }

    /// Selects the `record` of each member, or of `most` of them.
    pub(super) fn members(&self, most: &str) -> String {
        let Self { ids, prefixes } = self;
        format!(
            "WITH RECURSIVE thread (record, topic) AS (
                 SELECT record, topic FROM bodies CROSS JOIN records USING (record)
                 WHERE prefix {prefixes} AND id {ids}
                 UNION SELECT reply.record, thread.topic FROM thread CROSS JOIN bodies AS own USING (record)
                 CROSS JOIN records AS reply ON reply.record IN (
                     SELECT record FROM records INDEXED BY records_by_parent
                     WHERE parent = own.id AND topic = thread.topic LIMIT {most})
                 LIMIT {most})
             SELECT record FROM thread"
        )
    }

    /// Whether the record `r` is a member.
    pub(super) fn condition(&self) -> String {
        let (ids, members) = (&self.ids, self.members(&MOST_MEMBERS.to_string()));
        format!(
            "CASE (WITH RECURSIVE up (id, parent, steps) AS (
                       SELECT id, r.parent, 0 FROM bodies WHERE record = r.record
                       UNION ALL SELECT up.parent, p.parent, steps + 1 FROM up
                       CROSS JOIN bodies AS pb ON prefix = substr(up.parent, 1, 6) AND pb.id = up.parent
                       CROSS JOIN records AS p NOT INDEXED ON p.record = pb.record AND p.topic = r.topic
                       WHERE steps < {STEPS_UP} AND NOT (up.id {ids}))
                   SELECT max(iif(id {ids}, 2, steps = {STEPS_UP})) FROM up)
             WHEN 2 THEN 1 WHEN 1 THEN +r.record IN ({members}) ELSE 0 END"
        )
    }
}
