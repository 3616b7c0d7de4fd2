//! Changing rows of the outbox, and its counts with them.

use agora_core::ports::Key;

use crate::script::Script;

fn count(sign: char) -> String {
    format!(
        "UPDATE outbox_counts SET records = records {sign} counted
         FROM (SELECT state AS of, count(*) AS counted FROM outbox
               WHERE record IN (SELECT value FROM json_each($1)) GROUP BY +state)
         WHERE state = of"
    )
}

/// Adds what `change` does to `script`. It may touch the rows of `records` only.
pub(crate) fn amend(script: &mut Script, records: &[Key], change: impl FnOnce(&mut Script)) {
    if script.for_each(records, &count('-')).is_some() {
        change(script);
        script.for_each(records, &count('+'));
    }
}
