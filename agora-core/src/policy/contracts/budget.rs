//! A limit on the steps of one validation, which come out the same on every relay.
//!
//! The validator has no limit of its own, and calls out only to check a `format`. So each
//! subschema is given a format that is a meter: it charges for the work that the subschema is about
//! to do, and unwinds out of the validator once the budget is spent.

use std::cell::Cell;
use std::error::Error;
use std::panic::{self, AssertUnwindSafe};

use boon::Format;
use serde_json::{Map, Value, json};

thread_local! {
    static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Of a value with those of an `enum`.
const COMPARISONS_IN_A_STEP: usize = 16;

/// A validation was stopped.
pub(super) struct Exhausted;

/// Runs `validate`, unless its meters charge more than `steps`.
pub(super) fn within<T>(steps: usize, validate: impl FnOnce() -> T) -> Result<T, Exhausted> {
    STEPS_LEFT.set(Some(steps));
    // The validator only reads what it is given, so stopping it leaves nothing half done.
    let outcome = panic::catch_unwind(AssertUnwindSafe(validate));
    STEPS_LEFT.set(None);
    outcome.map_err(
        |cause| if cause.is::<Exhausted>() { Exhausted } else { panic::resume_unwind(cause) },
    )
}

#[expect(clippy::unnecessary_wraps, reason = "it is what a format returns")]
fn charge(steps: usize) -> Result<(), Box<dyn Error>> {
    if let Some(left) = STEPS_LEFT.get() {
        // Unlike a panic, this calls no hook and prints nothing.
        let left =
            left.checked_sub(steps).unwrap_or_else(|| panic::resume_unwind(Box::new(Exhausted)));
        STEPS_LEFT.set(Some(left));
    }
    Ok(())
}

/// A format is a plain function, so each width of subschema needs its own: powers of two.
const BY_WIDTH: [Format; 11] = [
    Format { name: "steps:1", func: visit::<1> },
    Format { name: "steps:2", func: visit::<2> },
    Format { name: "steps:4", func: visit::<4> },
    Format { name: "steps:8", func: visit::<8> },
    Format { name: "steps:16", func: visit::<16> },
    Format { name: "steps:32", func: visit::<32> },
    Format { name: "steps:64", func: visit::<64> },
    Format { name: "steps:128", func: visit::<128> },
    Format { name: "steps:256", func: visit::<256> },
    Format { name: "steps:512", func: visit::<512> },
    Format { name: "steps:1024", func: visit::<1024> },
];
const REGEXES: Format = Format { name: "steps:regexes", func: |value| charge(regex_steps(value)) };
const UNIQUENESS: Format =
    Format { name: "steps:uniqueness", func: |value| charge(uniqueness_steps(value)) };

/// The formats that [`install`] uses.
pub(super) fn meters() -> impl Iterator<Item = Format> {
    BY_WIDTH.into_iter().chain([REGEXES, UNIQUENESS])
}

/// A subschema that fails on its type or value never reaches its meter. So its parent pays for
/// each that it may try: `WIDTH` on the value itself, and one on each member.
fn visit<const WIDTH: usize>(value: &Value) -> Result<(), Box<dyn Error>> {
    charge(WIDTH + own_steps(value))
}

fn own_steps(value: &Value) -> usize {
    let text_steps = |text: &String| text.len() / 16;
    match value {
        Value::String(text) => text_steps(text),
        Value::Array(items) => items.len(),
        Value::Object(members) => members.keys().map(|name| 1 + text_steps(name)).sum(),
        _ => 0,
    }
}

/// For reading every text in `value` as a regex. The validator spells out one class such as `\d`
/// at a time, and parses the whole text again after each.
fn regex_steps(value: &Value) -> usize {
    let text_steps = |text: &String| {
        let is_class = |pair: &&[u8]| pair[0] == b'\\' && b"cdDsSwW".contains(&pair[1]);
        let classes = text.as_bytes().windows(2).filter(is_class).count();
        (1 + classes) * (text.len() + 8 * classes) / 4
    };
    let own = match value {
        Value::String(text) => text_steps(text),
        Value::Object(members) => members.keys().map(text_steps).sum(),
        _ => 0,
    };
    8 + own + children(value).map(regex_steps).sum::<usize>()
}

/// Every item is hashed whole. Arrays and objects can be made to collide, and are then compared
/// in pairs.
fn uniqueness_steps(value: &Value) -> usize {
    let containers = children(value).filter(|item| item.is_array() || item.is_object()).count();
    whole(value) + containers * containers / 256
}

fn whole(value: &Value) -> usize {
    own_steps(value) + children(value).map(whole).sum::<usize>()
}

pub(super) fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(Map::values);
    value.as_array().into_iter().flatten().chain(members)
}

/// Gives every subschema its meter, without changing what it accepts or where a `$ref` finds it.
/// `detours` gains the resources that the schema then refers to, each after its location.
pub(super) fn install(schema: &mut Value, detours: &mut Vec<(String, Value)>) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| install(schema, detours)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut() {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "dependentRequired" | "$vocabulary", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "dependencies"
                        | "$defs" | "definitions",
                        Value::Object(by_name),
                    ) => by_name.values_mut().for_each(|schema| install(schema, detours)),
                    // The validator's own metaschemas have no meters. They are linear, but for regexes.
                    ("$ref" | "$dynamicRef", Value::String(target))
                        if target.contains("://json-schema.org/") =>
                    {
                        let detour = json!({ "format": REGEXES.name, "$ref": target });
                        *target = format!("metered:///{}", detours.len());
                        detours.push((target.clone(), detour));
                    }
                    // A `$ref` may lead into an unknown keyword too.
                    (_, value) => install(value, detours),
                }
            }
            install_one(keywords);
        }
        _ => {}
    }
}

fn install_one(keywords: &mut Map<String, Value>) {
    if keywords.get("format").is_some_and(|format| !format.is_string()) {
        return; // It is no schema.
    }
    let behind = |meter: Format, check: Value| json!({ "format": meter.name, "allOf": [check] });
    let mut moved = Vec::new();
    match keywords.remove("format") {
        Some(format) if format == "regex" => {
            moved.push(behind(REGEXES, json!({ "format": format })));
        }
        Some(format) => moved.push(json!({ "format": format })),
        None => {}
    }
    if keywords.get("uniqueItems") == Some(&Value::Bool(true)) {
        keywords.remove("uniqueItems");
        moved.push(behind(UNIQUENESS, json!({ "uniqueItems": true })));
    }
    for keyword in ["enum", "const"] {
        let width = keywords.get(keyword).map_or(0, whole) / COMPARISONS_IN_A_STEP;
        if width > 1 {
            moved.push(behind(meter_for(width), json!({ keyword: keywords.remove(keyword) })));
        }
    }
    if !moved.is_empty()
        && let Value::Array(all) = keywords.entry("allOf").or_insert_with(|| json!([]))
    {
        all.extend(moved);
    }
    let lists = ["allOf", "anyOf", "oneOf", "required", "dependentSchemas", "dependencies"];
    let width = lists.into_iter().filter_map(|list| keywords.get(list)).flat_map(children).count();
    keywords.insert("format".into(), meter_for(width).name.into());
}

fn meter_for(width: usize) -> Format {
    BY_WIDTH[((1 + width).ilog2() as usize).min(BY_WIDTH.len() - 1)]
}
