//! Who can take records out of a room, by its power levels.

use serde_json::Value;

use crate::text::excerpt;

const MAX_NAMED: usize = 8;

/// The accounts besides `own` that can redact others' events, upgrade the room, or give themselves
/// that power. `*` stands for any member.
pub(crate) fn controllers(levels: &Value, own: &str) -> Vec<String> {
    let level = |value: &Value, default: i64| value.as_i64().unwrap_or(default);
    let state = |kind: &str| level(&levels["events"][kind], level(&levels["state_default"], 50));
    let to_send = level(&levels["events"]["m.room.redaction"], level(&levels["events_default"], 0));
    let to_redact = to_send.max(level(&levels["redact"], 50));
    let least = to_redact.min(state("m.room.tombstone")).min(state("m.room.power_levels"));
    if level(&levels["users_default"], 0) >= least {
        return vec!["*".to_owned()];
    }
    let users = levels["users"].as_object().into_iter().flatten();
    let able = users.filter(|(user, power)| *user != own && level(power, 0) >= least);
    able.take(MAX_NAMED).map(|(user, _)| excerpt(user)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn whoever_reaches_one_of_the_three_levels_controls_the_room() {
        let locked = json!({"events_default": 101, "state_default": 101, "redact": 101});
        let table: [(_, _, &[&str]); _] = [
            (json!({}), json!({}), &["@admin:a", "@mod:a"]),
            (json!({}), json!({"users_default": 50}), &["*"]),
            (locked.clone(), json!({}), &[]),
            (locked.clone(), json!({"redact": 0}), &[]),
            (locked.clone(), json!({"events": {"m.room.tombstone": 100}}), &["@admin:a"]),
            (locked, json!({"events": {"m.room.power_levels": 50}}), &["@admin:a", "@mod:a"]),
        ];
        for (mut levels, changes, expected) in table {
            levels["users"] = json!({"@admin:a": 100, "@guest:a": 10, "@mod:a": 50, "@own:a": 100});
            levels.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            assert_eq!(controllers(&levels, "@own:a"), expected, "{levels}");
        }
    }
}
