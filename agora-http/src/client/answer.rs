//! Reading JSON that a stranger wrote. A value in memory can take a hundred times its text, so
//! values are counted before any is built.

use serde::Deserialize;

use super::{ClientError, garbled};

const MAX_VALUES: usize = 200_000;

pub(super) fn read<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, ClientError> {
    read_to_depth(text, usize::MAX)
}

/// For a `T` that builds only its own members and their items, and keeps those as text.
pub(super) fn read_outline<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, ClientError> {
    read_to_depth(text, 2)
}

fn read_to_depth<'a, T: Deserialize<'a>>(text: &'a [u8], deepest: usize) -> Result<T, ClientError> {
    if count_values(text, deepest) > MAX_VALUES {
        return Err(garbled(format_args!("it holds more than {MAX_VALUES} values")));
    }
    serde_json::from_slice(text).map_err(garbled)
}

/// Strings are passed over, so that no author's text can make an honest answer fail.
fn count_values(text: &[u8], deepest: usize) -> usize {
    let (mut count, mut depth, mut in_string) = (0, 0_usize, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            b'{' | b'[' => {
                depth += 1;
                count += usize::from(depth <= deepest);
            }
            b',' => count += usize::from(depth <= deepest),
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_to_a_depth_and_not_inside_strings() {
        let text = br#"{"a":["x\",[,\\",{"b":[1,2]}],"c":0}"#;
        assert_eq!([1, 2, usize::MAX].map(|deepest| count_values(text, deepest)), [2, 4, 7]);
    }
}
