//! The canonical writer.

use std::fmt::Write;
use std::ops::Range;

use serde_json::{Number, Value};

use super::{EXACT_INTEGERS, Object, literal_run, nfc};

/// The canonical form of `value`.
pub fn canonical(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value);
    out
}

/// The canonical form of an object without the named members.
pub fn canonical_without(members: &Object, left_out: &[&str]) -> String {
    let mut out = String::new();
    let kept = members.iter().filter(|(name, _)| !left_out.contains(&name.as_str()));
    write_object(&mut out, kept, &mut |_, _| {});
    out
}

/// Writes an object, and tells `written` where each `"name":value` lies in `out`.
pub(crate) fn write_object<'a>(
    out: &mut String,
    members: impl IntoIterator<Item = (&'a String, &'a Value)>,
    written: &mut dyn FnMut(&str, Range<usize>),
) {
    let mut members: Vec<_> = members.into_iter().map(|(name, value)| (nfc(name), value)).collect();
    members.sort_by(|(one, _), (other, _)| one.encode_utf16().cmp(other.encode_utf16()));
    out.push('{');
    for (index, (name, value)) in members.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        let start = out.len();
        write_string(out, name);
        out.push(':');
        write_value(out, value);
        written(name, start..out.len());
    }
    out.push('}');
}

pub(crate) fn write_string(out: &mut String, text: &str) {
    let text = nfc(text);
    let mut rest = &*text;
    out.push('"');
    loop {
        let (run, after) = rest.split_at(literal_run(rest.as_bytes()));
        out.push_str(run);
        match after.bytes().next() {
            None => break,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0c) => out.push_str("\\f"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => _ = write!(out, "\\u{control:04x}"),
        }
        rest = &after[1..];
    }
    out.push('"');
}

fn write_value(out: &mut String, value: &Value) {
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(truth) => _ = write!(out, "{truth}"),
        Value::Number(number) => write_number(out, number),
        Value::String(text) => write_string(out, text),
        Value::Object(members) => write_object(out, members, &mut |_, _| {}),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_value(out, item);
            }
            out.push(']');
        }
    }
}

fn write_number(out: &mut String, number: &Number) {
    match number.as_i64() {
        Some(whole) if whole.unsigned_abs() <= EXACT_INTEGERS => _ = write!(out, "{whole}"),
        _ => out.push_str(&serde_jcs::to_string(&number.as_f64()).expect("a Number is finite")),
    }
}
