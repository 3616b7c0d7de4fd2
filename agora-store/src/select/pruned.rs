//! Whether retention took records that a reader had not reached.

use agora_core::Scope;
use agora_core::ports::Position;

use super::values::Values;
use crate::columns::{bucket, list};

/// How many of the topics that were pruned last are looked at for a prefix.
const MOST_TOPICS: usize = 1000;

/// The last position that retention may have taken from `scope`, if that is past `after`. Of what
/// was forgotten, only what its bucket knows is left, which errs towards a warning.
pub(super) fn through(scope: &Scope, after: Position, values: &mut Values) -> String {
    match scope {
        Scope::Topic(_) | Scope::Topics(_) => {
            let topics = scope.topics().iter().map(|topic| (topic, bucket(topic.fingerprint())));
            format!(
                "(SELECT max(max(ifnull(pruned_through, 0), min(ifnull(through, 0), ifnull(born, ifnull(through, 0)))))
                  FROM json_each({}) LEFT JOIN topics AS t ON t.key = value ->> 0
                  LEFT JOIN forgotten ON bucket = unhex(value ->> 1))",
                values.text(list(topics))
            )
        }
        Scope::Prefix(prefix) => format!(
            "max((SELECT max(through) FROM forgotten),
                 (SELECT ifnull(max(iif({}, pruned_through, NULL)),
                                iif(count(*) = {MOST_TOPICS}, min(pruned_through), 0))
                  FROM (SELECT key, pruned_through FROM topics INDEXED BY pruned_topics
                        WHERE pruned_through >= {}
                        ORDER BY pruned_through DESC LIMIT {MOST_TOPICS})))",
            values.key_begins(prefix),
            values.integer(after + 1)
        ),
        Scope::Subject(_) | Scope::Author(_) => {
            let key = values.blob(scope.fingerprint().0);
            format!(
                "max(ifnull((SELECT through FROM pruned WHERE key = {key}), 0),
                     (SELECT max(through) FROM forgotten WHERE bucket IN (x'', substr({key}, 1, 2))))"
            )
        }
    }
}
