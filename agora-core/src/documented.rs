//! The manual's test vectors, so that tests check what readers see.

use serde_json::Value;

use crate::{SecretKey, json};

/// The code blocks under the heading "Test vector" of a page.
pub(crate) fn vector_blocks(page: &str) -> Vec<&str> {
    let (_, section) = page.split_once("## Test vector").unwrap();
    let blocks = section.split("```").skip(1).step_by(2);
    blocks.map(|block| block.split_once('\n').unwrap().1.trim()).collect()
}

/// The first of them, as JSON.
pub(crate) fn vector(page: &str) -> Value {
    json::parse(vector_blocks(page)[0].as_bytes()).unwrap()
}

/// The key whose seed is `byte` repeated.
pub(crate) fn key(byte: u8) -> SecretKey {
    SecretKey::from_seed(&[byte; 32])
}

/// `value` with `new` at a path such as `encryption.key-envelopes.0`. Null removes a member.
pub(crate) fn changed(mut value: Value, path: &str, new: Value) -> Value {
    let mut steps: Vec<_> = path.split('.').collect();
    let last = steps.pop().unwrap();
    let parent = steps.into_iter().fold(&mut value, |place, step| match step.parse::<usize>() {
        Ok(index) => &mut place[index],
        Err(_) => &mut place[step],
    });
    match new {
        Value::Null => drop(parent.as_object_mut().unwrap().remove(last).unwrap()),
        new => parent[last] = new,
    }
    value
}
