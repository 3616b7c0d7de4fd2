use serde_json::{Value, json};

use super::Contracts;

fn judge(schema: &Value, content: &Value) -> Result<(), String> {
    let contracts = Contracts::compile(vec![("own.v1.json".into(), schema.clone())]).unwrap();
    contracts.own["own.v1"].check(&contracts.compiled, content)
}

#[track_caller]
fn assert_refused(schema: &Value, content: &Value, told: &str) {
    let problem = judge(schema, content).unwrap_err();
    assert!(problem.contains(told), "{problem}");
}

fn nested(depth: usize, leaf: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..depth).fold(leaf, |inner, _| wrap(inner))
}

fn filter(depth: usize, leaf: Value) -> Value {
    nested(depth, leaf, |inner| json!({ "op": "and", "args": [inner] }))
}

#[test]
fn a_schema_that_doubles_with_each_level_is_stopped_in_every_draft_and_place() {
    for (draft, place) in [
        ("https://json-schema.org/draft/2020-12/schema", "$defs"),
        ("https://json-schema.org/draft/2019-09/schema", "components"),
        ("http://json-schema.org/draft-07/schema#", "definitions"),
        ("http://json-schema.org/draft-04/schema#", "definitions"),
    ] {
        let again = json!({ "$ref": format!("#/{place}/filter") });
        let node = |op| {
            let members = json!({ "op": { "enum": [op] }, "args": { "items": again } });
            json!({ "required": ["op"], "properties": members })
        };
        let choice = json!({ "oneOf": [node("and"), node("or"), { "required": ["field"] }] });
        let schema = json!({ "$schema": draft, "allOf": [again], place: { "filter": choice } });

        assert_refused(&schema, &filter(60, json!({ "field": 1 })), "500000 steps");
        assert_eq!(judge(&schema, &filter(10, json!({ "field": 1 }))), Ok(()));
        assert_refused(&schema, &filter(4, json!({})), "content/args/0/args/0");
    }
}

#[test]
fn work_that_grows_faster_than_the_content_is_stopped() {
    let regex = json!(r"\d".repeat(10_000));
    let constants: Vec<_> = (1..1000).map(|number| json!({ "const": number })).collect();
    let twice = json!({ "allOf": [{ "items": { "$ref": "#" } }, { "contains": { "$ref": "#" } }] });
    let metaschema = json!({ "$ref": "http://json-schema.org/draft-07/schema#" });
    for (schema, content) in [
        (json!({ "format": "regex" }), regex.clone()),
        (metaschema, json!({ "not": { "pattern": regex } })),
        (json!({ "items": { "oneOf": constants } }), json!(vec![0; 20_000])),
        (json!({ "uniqueItems": true }), json!(vec![json!([]); 15_000])),
        (twice, nested(100, json!(0), |inner| json!([inner]))),
    ] {
        assert_refused(&schema, &content, "500000 steps");
    }
}

#[test]
fn a_long_enum_is_paid_for_by_each_value_that_it_is_tried_on() {
    let schema = json!({ "items": { "enum": (0..8000).collect::<Vec<_>>() } });
    assert_eq!(judge(&schema, &json!(vec![7999; 100])), Ok(()));
    assert_refused(&schema, &json!([8000]), "must be");
    assert_refused(&schema, &json!(vec![7999; 5000]), "500000 steps");
}

#[test]
fn ordinary_content_passes_at_full_size_and_depth() {
    let any_json = json!({ "oneOf": [
        { "type": "null" }, { "type": "boolean" }, { "type": "number" }, { "type": "string" },
        { "type": "array", "items": { "$ref": "#" } },
        { "type": "object", "additionalProperties": { "$ref": "#" } },
    ] });
    let case = |op| {
        let then = json!({ "properties": { "args": { "items": { "$ref": "#" } } } });
        json!({ "if": { "properties": { "op": { "const": op } } }, "then": then })
    };
    let rows: Vec<_> = (0..4000).map(|id| json!({ "id": id })).collect();
    let row = json!({ "required": ["id"], "properties": { "id": { "type": "integer" } } });
    for (schema, content) in [
        (any_json, nested(120, json!(vec![0; 24_000]), |inner| json!([inner]))),
        (json!({ "allOf": [case("and"), case("or"), case("not")] }), filter(60, json!({}))),
        (json!({ "items": row, "uniqueItems": true }), json!(rows)),
        (json!({ "pattern": "^[a-z]+$", "maxLength": 48_000 }), json!("a".repeat(48_000))),
        (json!({ "items": { "format": "regex" } }), json!(vec![r"^\d{4}-\d\d-\w+\s*$"; 1500])),
    ] {
        assert_eq!(judge(&schema, &content), Ok(()), "{schema}");
    }
}

#[test]
fn meters_change_no_verdict() {
    let named =
        json!({ "properties": { "format": { "type": "null" }, "enum": { "format": "date" } } });
    let metaschema = json!({ "$ref": "https://json-schema.org/draft/2020-12/schema" });
    let closed =
        json!({ "allOf": [{ "properties": { "a": {} } }], "unevaluatedProperties": false });
    for (schema, good, bad) in [
        (json!({ "format": "regex" }), json!(r"\d+"), json!("(")),
        (json!({ "format": "uuid", "allOf": [{ "type": "number" }] }), json!(1), json!(null)),
        (json!({ "uniqueItems": true }), json!([1, 2]), json!([1, 1])),
        (json!({ "const": { "a": {} } }), json!({ "a": {} }), json!({})),
        (json!({ "enum": [{}] }), json!({}), json!([])),
        (named.clone(), json!({ "format": null }), json!({ "format": 1 })),
        (named, json!({ "enum": "2026-01-31" }), json!({ "enum": "2026-01-32" })),
        (metaschema, json!({ "type": "null" }), json!({ "type": "nil" })),
        (closed, json!({ "a": 1 }), json!({ "b": 1 })),
    ] {
        assert_eq!(judge(&schema, &good), Ok(()), "{schema}");
        assert_refused(&schema, &bad, "content");
    }
}

#[test]
fn a_violation_too_costly_to_find_again_is_still_refused_as_one() {
    let schema = json!({ "type": "array", "items": { "$ref": "#" } });
    let content = nested(120, json!(vec![0; 24_000]), |inner| json!([inner]));
    assert_refused(&schema, &content, "does not satisfy the schema");
}

#[test]
fn the_schema_is_listed_as_the_operator_wrote_it() {
    let schema = json!({ "format": "date" });
    let contracts = Contracts::compile(vec![("own.v1.json".into(), schema.clone())]).unwrap();
    assert_eq!(contracts.names().last(), Some(("own.v1", Some(&schema))));
}
